package main

import (
	"fmt"

	"github.com/turnike/turnike/internal/policy/page"
	"github.com/turnike/turnike/internal/terminal"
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
	if len(set.Policies) > 1 {
		return fmt.Errorf("a page is for one policy, and --policy names %d", len(set.Policies))
	}
	policy := set.Policies[0]
	if policy.Own == nil {
		return fmt.Errorf("the policy %q is in envoyproxy/ratelimit's language, "+
			"which names no routes or answers to publish", policy.Domain)
	}

	markdown, undescribed := page.Write(policy.Own)
	if lacksDirectory(policy) {
		terminal.PrintWarnings("with no --directory, tiers that are the rows of a table are left out")
	}
	for _, expression := range undescribed {
		terminal.PrintWarnings("page.words has no words for: " + expression)
	}
	_, err = fmt.Print(markdown)
	return err
}
