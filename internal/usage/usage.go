// Package usage lets an operator see and change a policy's counts, by limit and caller, with no request.
//
// An operator gives a caller's value in the clear, or as model.Usage shows it. An error from this package is an
// *engine.UnknownDomainError, a model.InputError, or the store's.
package usage

import (
	"context"
	"slices"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// Counts is the stored counts of one domain.
type Counts struct {
	domain  engine.Domain
	planner *planner.Planner
	policy  *policy.Policy
	// columns has the values of each column of the directory that CheckNames has read.
	columns map[expr.Column]map[string]bool
}

// Of returns the counts of a domain, whose policy must be in Turnike's language.
func Of(e *engine.Engine, domainName string) (*Counts, error) {
	domain, err := e.Domain(domainName)
	if err != nil {
		return nil, err
	}
	own, ok := domain.Planner.(*planner.Planner)
	if !ok {
		return nil, model.BadInput("the counts of %s cannot be listed, since it is not in Turnike's own language",
			domainName)
	}
	return &Counts{domain: domain, planner: own, policy: own.Policy}, nil
}

// Show returns where a caller stands in the named limit or, if limitName is "", in all. It spends nothing.
// The caller is one value of a limit's per. With no caller, Show returns the counts that everyone shares.
// For a key of the directory, it also returns the counts of those that the key belongs to, such as its customer.
func (c *Counts) Show(ctx context.Context, caller, limitName string, now int64) ([]model.Usage, error) {
	counts, err := c.find(ctx, caller, limitName, now)
	if err != nil {
		return nil, err
	}
	counts = c.appendOwnersCounts(counts, caller, limitName, now)
	if err := c.read(ctx, counts, now); err != nil {
		return nil, err
	}
	showEscalatedAllowances(counts)

	// A caller that has used a limit is also shown the unused limits that count per the same thing.
	groupsInUse := map[string]bool{}
	for _, count := range counts {
		if count.usage.Used > 0 && count.group != "" {
			groupsInUse[count.group] = true
		}
	}
	var shown []model.Usage
	for _, count := range counts {
		if count.usage.Used > 0 || count.alwaysShown || groupsInUse[count.group] {
			shown = append(shown, count.usage)
		}
	}
	return shown, nil
}

// showEscalatedAllowances gives each window the allowance of the escalation's step that is in force, if one is.
func showEscalatedAllowances(counts []count) {
	for _, stepCount := range counts {
		if stepCount.stepAllowance == nil || stepCount.usage.Used == 0 {
			continue
		}
		for i := range counts {
			window := &counts[i].usage
			sameCaller := window.Limit == stepCount.usage.Limit && slices.Equal(window.Caller, stepCount.usage.Caller)
			if sameCaller && window.Kind == windowKind && !window.Overridden {
				window.Allow = *stepCount.stepAllowance
			}
		}
	}
}

// Reset empties the counts that Show finds, slots and penalties included, and returns those that were in use.
// It leaves balances alone. A caller with several values is only that one caller of the named limit.
func (c *Counts) Reset(ctx context.Context, caller []string, limitName string, now int64) ([]model.Usage, error) {
	counts, err := c.findToChange(ctx, caller, limitName, now)
	if err != nil {
		return nil, err
	}
	if counts, err = withoutBalances(counts, limitName); err != nil {
		return nil, err
	}
	if err := c.read(ctx, counts, now); err != nil {
		return nil, err
	}
	if err := c.clear(ctx, counts, now); err != nil {
		return nil, err
	}

	var cleared []model.Usage
	for _, count := range counts {
		if count.usage.Used > 0 {
			cleared = append(cleared, count.usage)
		}
	}
	return cleared, nil
}

// Balances names the balances that count per one value.
func (c *Counts) Balances() []string {
	var names []string
	for _, limit := range c.policy.AllLimits {
		if limit.Kind == policy.Balance && len(limit.Per) == 1 {
			names = append(names, limit.Name)
		}
	}
	return names
}

// limitsNamed returns the limit with a name or, if name is "", every limit that keeps a count.
func (c *Counts) limitsNamed(name string) ([]*policy.Limit, error) {
	if name == "" {
		return c.policy.CountingLimits(), nil
	}
	for _, limit := range c.policy.AllLimits {
		if limit.Name == name && limit.Kind != policy.Deny {
			return []*policy.Limit{limit}, nil
		}
	}

	var names []string
	for _, limit := range c.policy.CountingLimits() {
		names = append(names, limit.Name)
	}
	return nil, model.BadInput("%s has no limit %.64q that keeps a count; %s",
		c.domain.Name, name, yamlsrc.Suggest(name, names))
}
