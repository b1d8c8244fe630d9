package page

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/policy/window"
)

// The made-up facts in the examples of headers and refusals.
const (
	// placeholder stands for text that differs from one client to the next.
	placeholder = "…"
	// defaultAllowance and defaultWindow are for a limit that has no fixed number, or no fixed length, of its own.
	defaultAllowance = 100
	defaultWindow    = 31 * window.Day
	timeUntilReset   = 23 * window.Second
)

// resetTime is when the limit in every example resets. It is fixed, so that a page changes only with its policy.
var resetTime = time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC)

// example returns a limit as it might stand shortly before a reset, with a quarter of its allowance used.
func (b *builder) example(limit *policy.Limit) planner.Example {
	allowance := b.exampleAllowance(limit)
	length := cmp.Or(limit.Clock.Period.Millis, defaultWindow)
	state := model.LimitState{
		Name:       limit.Name,
		Allowance:  allowance,
		Remaining:  allowance * 3 / 4,
		Window:     length,
		ResetAfter: min(length, timeUntilReset),
	}
	if limit.Kind.NeverResets() {
		state.Window = 0
		state.ResetAfter = 0
	}
	return planner.Example{
		Request: b.exampleRequest(),
		Limit:   limit,
		State:   state,
		Now:     resetTime.UnixMilli() - state.ResetAfter,
	}
}

// exampleAllowance returns a limit's allowance in the last tier where that is a number.
func (b *builder) exampleAllowance(limit *policy.Limit) int64 {
	if limit.Unlimited || limit.Kind == policy.Balance || !limit.Kind.IsBudget() && !limit.Kind.HasSlots() {
		return defaultAllowance
	}
	tiers := slices.Concat([]policy.Tier{anyCaller}, b.tiers)
	for _, tier := range slices.Backward(tiers) {
		text, _ := b.evaluate(limit.Amount, tier)
		if allowance, err := strconv.ParseInt(text, 10, 64); err == nil {
			return allowance
		}
	}
	return defaultAllowance
}

// exampleRequest returns a request from no known caller, with a placeholder in each header that the policy reads.
func (b *builder) exampleRequest() *model.Request {
	req := &model.Request{}
	for _, fact := range b.policy.Needs().Facts {
		if fact.Kind == model.FactHeader {
			req.Headers = append(req.Headers, model.Header{Name: fact.Name, Value: placeholder})
		}
	}
	return req
}

func limitNames(limits []*policy.Limit) []string {
	var names []string
	for _, limit := range limits {
		names = append(names, limit.Name)
	}
	return names
}
