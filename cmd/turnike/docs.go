package main

import (
	"fmt"
	"os"
)

type docsCmd struct {
	policyFlags
}

func (*docsCmd) Help() string {
	return `Example:
  turnike docs --policy policy.yaml --directory directory.yaml > rate-limits.md`
}

func (c *docsCmd) Run() error {
	set, err := c.paths().Load()
	if err != nil {
		return err
	}
	p := set.Policies[0]
	if len(set.Policies) > 1 {
		return fmt.Errorf("a page is for one policy, and --policy names %d", len(set.Policies))
	} else if p.Own == nil {
		return fmt.Errorf("the policy %q is in envoyproxy/ratelimit's language, which names no routes or answers to publish", p.Domain)
	}
	page, wordless := p.Own.Page()
	if len(p.Tables()) > 0 && len(p.DirectoryFiles) == 0 {
		fmt.Fprintln(os.Stderr, "warning: with no --directory, tiers that are the rows of a table are left out")
	}
	for _, expression := range wordless {
		fmt.Fprintln(os.Stderr, "warning: page.words has no words for:", expression)
	}
	_, err = fmt.Print(page)
	return err
}
