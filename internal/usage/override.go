package usage

import (
	"context"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
)

// Standing is the counts that one caller could have, in one limit or in all.
type Standing struct {
	owner  *Counts
	counts []count
}

// Allowance is a count that can be overridden.
type Allowance struct {
	OverrideID string
	IsBucket   bool
}

// StandingOf finds a caller's counts in the named limit or, if limitName is "", in all. The caller is as for Reset.
//
// A limit that counts per several values gives only the counts that are stored. So does one that would store, in the
// clear, a name that may be a credential, unless vouched is set.
func (c *Counts) StandingOf(
	ctx context.Context, caller []string, limitName string, vouched bool, now int64,
) (*Standing, error) {
	counts, err := c.findToChange(ctx, caller, limitName, now)
	if err != nil {
		return nil, err
	}
	if !vouched || len(caller) != 1 || caller[0] == "" {
		return &Standing{owner: c, counts: counts}, nil
	}

	limits, err := c.limitsNamed(limitName)
	for _, limit := range limits {
		if parts := c.asEachPart(limit, caller[0]); len(parts) == 1 && parts[0].possible {
			counts = append(counts, c.countsOf(limit, parts[0].text, caller, now)...)
		}
	}
	return &Standing{owner: c, counts: counts}, err
}

// Allowances returns the caller's counts that can be overridden, in the limits that may apply to it.
func (s *Standing) Allowances() []Allowance {
	var allowances []Allowance
	for _, count := range s.counts {
		if count.group == "" {
			continue
		}
		id, err := s.owner.OverrideID(count.usage.Limit, count.usage.Caller)
		if err != nil {
			continue // The limit is of a kind that takes no override.
		}
		allowance := Allowance{OverrideID: id, IsBucket: count.usage.Kind == policy.Bucket.UsageName()}
		if !slices.Contains(allowances, allowance) {
			allowances = append(allowances, allowance)
		}
	}
	return allowances
}

// EndWaits ends the caller's bans and cooldowns, and the wait for a borrowed cost, which no override affects.
// It returns how many were in force.
func (s *Standing) EndWaits(ctx context.Context, now int64) (int, error) {
	waitKinds := []string{policy.Penalty.UsageName(), policy.Cooldown.UsageName(), cellkey.Debt}
	waits := slices.DeleteFunc(slices.Clone(s.counts), func(c count) bool {
		return !slices.Contains(waitKinds, c.usage.Kind)
	})
	if err := s.owner.read(ctx, waits, now); err != nil {
		return 0, err
	}
	waits = slices.DeleteFunc(waits, func(c count) bool { return c.usage.Used == 0 })
	return len(waits), s.owner.clear(ctx, waits, now)
}

// Matcher returns a test of whether a limit's stored caller has a value. As for Show, a key of the directory also
// stands for those that it belongs to. It asks no store.
func (c *Counts) Matcher(value string) func(limitName, storedCaller string) bool {
	type limitPart struct {
		limit string
		index int
		text  string
	}
	wanted := map[limitPart]bool{}
	for _, name := range append(c.ownerNames(value), value) {
		for _, limit := range c.policy.AllLimits {
			for i, part := range c.asEachPart(limit, name) {
				if part.possible {
					wanted[limitPart{limit: limit.Name, index: i, text: part.text}] = true
				}
			}
		}
	}

	return func(limitName, storedCaller string) bool {
		for i, text := range strings.Split(storedCaller, ",") {
			if wanted[limitPart{limit: limitName, index: i, text: text}] {
				return true
			}
		}
		return false
	}
}
