package main

import (
	"fmt"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/terminal"
)

type directoryFlag struct {
	Directory []string `placeholder:"[DOMAIN=]FILE" help:"Directory file, YAML or *.json, for all policies or for one domain. Repeats."`
}

// policyFlags name the policy files and the directory files.
type policyFlags struct {
	Policy []string `required:"" placeholder:"PATH" help:"Policy file, or a folder of them. Repeats."`
	directoryFlag
}

func (f *policyFlags) paths() loader.Paths {
	return loader.Paths{Policy: f.Policy, Directory: f.Directory}
}

// load loads the policies for a command that decides requests offline, and prints their warnings.
// Such a command has no store to read rows from, so a policy that declares tables must have a directory file.
func (f *policyFlags) load() (*loader.Set, error) {
	set, err := f.paths().Load()
	if err != nil {
		return nil, err
	}
	for _, policy := range set.Policies {
		if lacksDirectory(policy) {
			return nil, fmt.Errorf("the policy %q declares tables and has no directory, "+
				"so every caller would be a stranger; give it one with --directory FILE", policy.Domain)
		}
	}
	terminal.PrintWarnings(set.Warnings()...)
	return set, nil
}

// lacksDirectory reports whether a policy declares tables, and has no directory file to fill them from.
func lacksDirectory(policy *loader.Policy) bool {
	return len(policy.Tables()) > 0 && len(policy.DirectoryFiles) == 0
}
