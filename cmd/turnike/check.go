package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/terminal"
)

type checkCmd struct {
	Paths []string `arg:"" name:"path" help:"Policy files, or folders of them."`
	directoryFlag
	Against []string `placeholder:"OLD" help:"The policies in use, as a file or folder. Fail if the edit resets counts or needs new Envoy config. Repeats."`
}

func (*checkCmd) Help() string {
	return `Examples:
  turnike check policy.yaml --directory directory.yaml
  turnike check policies/ --against deployed/`
}

func (c *checkCmd) Run() error {
	set, err := loader.Paths{Policy: c.Paths, Directory: c.Directory}.Load()
	if err != nil {
		return err
	}
	terminal.PrintWarnings(set.Warnings()...)
	if err := set.CheckRows(); err != nil {
		return err
	}

	changes, err := c.changes(set)
	if err != nil {
		return err
	}
	brokenDomains := map[string]bool{}
	for _, change := range changes {
		if change.Breaking {
			brokenDomains[change.Domain] = true
		}
	}

	for _, policy := range set.Policies {
		if !brokenDomains[policy.Domain] {
			printPolicyOK(policy)
		}
		printUpgradeNote(policy)
	}
	for _, change := range changes {
		printChange(change)
	}
	if len(brokenDomains) > 0 {
		return errors.New("the edit resets counts or needs new Envoy config")
	}
	return nil
}

// changes returns how the edited policies differ from those of --against. Without that flag there are none.
func (c *checkCmd) changes(edited *loader.Set) ([]loader.Change, error) {
	if len(c.Against) == 0 {
		return nil, nil
	}
	old, err := loader.Paths{Policy: c.Against}.Load()
	if err != nil {
		return nil, fmt.Errorf("the policies of --against do not load:\n%w", err)
	}
	return loader.Compare(old, edited), nil
}

func printPolicyOK(policy *loader.Policy) {
	rowCounts := policy.RowCounts()
	if rowCounts == "" || len(policy.DirectoryFiles) == 0 {
		fmt.Printf("%s: ok\n", policy.Domain)
		return
	}
	fmt.Printf("%s: ok (%s)\n", policy.Domain, rowCounts)
}

func printChange(change loader.Change) {
	kind := "note"
	if change.Breaking {
		kind = "breaking"
	}
	fmt.Printf("%s: %s: %s\n", change.Domain, kind, change.Text)
}

// printUpgradeNote points to the upgrade steps that concern a policy, if there are any.
func printUpgradeNote(policy *loader.Policy) {
	if policy.Own == nil || len(policy.Own.ChangedDefaults) == 0 {
		return
	}
	fmt.Fprintf(os.Stderr, "%s: note: if you upgrade from 9baa14b, see the steps in CHANGELOG.md on %s\n",
		policy.Domain, strings.Join(policy.Own.ChangedDefaults, ", "))
}
