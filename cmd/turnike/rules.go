package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/plan"
	"github.com/turnike/turnike/internal/policy"
)

type directoryFlag struct {
	Directory []string `placeholder:"[DOMAIN=]FILE" help:"Directory file, YAML or *.json, for all policies or for one domain. Repeats."`
}

type policyFlags struct {
	Policy []string `required:"" placeholder:"PATH" help:"Policy file, or a folder of them. Repeats."`
	directoryFlag
}

// rules is a set of policies with their directories filled.
type rules struct {
	policies []*policy.Policy
	files    []directory.File
}

// load returns rules that are fit to decide by.
func (f *policyFlags) load() (*rules, error) {
	r, err := loadRules(f.Policy, f.Directory)
	if err != nil {
		return nil, err
	}
	for _, p := range r.policies {
		if len(p.Directory().Tables) > 0 && !r.hasFile(p) {
			return nil, fmt.Errorf("the policy %q declares tables and has no directory, so every caller would be a stranger; give it one with --directory FILE", p.Needs().Domain)
		}
	}
	return r, nil
}

func loadRules(policyPaths, directories []string) (*rules, error) {
	policies, err := policy.Load(policyPaths...)
	if err != nil {
		return nil, err
	}
	r := &rules{policies: policies}
	for _, arg := range directories {
		file, err := r.directoryFile(arg)
		if err != nil {
			return nil, err
		}
		r.files = append(r.files, file)
	}
	return r, directory.Load(r.files...)
}

func (r *rules) directoryFile(arg string) (directory.File, error) {
	domain, path, forOne := strings.Cut(arg, "=")
	shared := directory.File{Path: arg}
	var domains []string
	for _, p := range r.policies {
		if forOne && p.Needs().Domain == domain {
			return directory.File{Path: path, For: []*directory.Directory{p.Directory()}}, nil
		}
		shared.For, domains = append(shared.For, p.Directory()), append(domains, p.Needs().Domain)
	}
	if _, err := os.Stat(arg); err != nil && forOne {
		return shared, fmt.Errorf("--directory %s: there is no such file, and no policy has the domain %q; the domains are: %s", arg, domain, strings.Join(domains, ", "))
	}
	return shared, nil
}

func (r *rules) hasFile(p *policy.Policy) bool {
	return slices.ContainsFunc(r.files, func(f directory.File) bool { return slices.Contains(f.For, p.Directory()) })
}

func (r *rules) planners() []plan.Planner {
	planners := make([]plan.Planner, len(r.policies))
	for i, p := range r.policies {
		planners[i] = p
	}
	return planners
}

// warnings names the policies whose directory files gave them nothing, which are likely the wrong files.
func (r *rules) warnings() []string {
	var warnings []string
	for _, p := range r.policies {
		tables := p.Directory().Tables
		if len(tables) > 0 && r.hasFile(p) && !slices.ContainsFunc(tables, func(t *directory.Table) bool { return t.Len() > 0 }) {
			warnings = append(warnings, fmt.Sprintf("the directory has no rows for the policy %q, so every caller is a stranger", p.Needs().Domain))
		}
	}
	return warnings
}

func (r *rules) printWarnings() {
	for _, warning := range r.warnings() {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
}

// rowCounts is such as "credentials: 9, accounts: 8".
func rowCounts(p *policy.Policy) string {
	var counts []string
	for _, t := range p.Directory().Tables {
		counts = append(counts, fmt.Sprintf("%s: %d", t.Name, t.Len()))
	}
	return strings.Join(counts, ", ")
}
