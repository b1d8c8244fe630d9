package planner

import (
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/step"
)

// Every request lists all the thresholds that its caller has reached, and not only those that it crossed itself.
// That makes a notice prompt. What makes it certain is that NoticesOf and NoticesOfTally need no request.

// standing is where a caller stands in a limit that has `notify`.
type standing struct {
	limit  *policy.Limit
	caller []byte
	// count is the limit's own cell, and allowance a window's allowance or a balance's credit.
	count     step.State
	allowance int64
	// noRoom is set if the request did not fit. A balance has then run out, even if a little is left.
	noRoom bool
	basis  step.Basis
}

// appendNotices appends a notice for each threshold that has been reached.
func (s *standing) appendNotices(notices []model.Notice) []model.Notice {
	// Without the store, a replica knows neither a caller's credit nor when its first-use window ends.
	if s.allowance == 0 || s.basis.IsGuess() && s.limit.Kind != policy.ClockWindow {
		return notices
	}
	notice := model.Notice{
		Limit: s.limit.Name, LimitID: s.limit.ID, Caller: s.caller, CallerParts: len(s.limit.Per),
		Balance: s.limit.Kind == policy.Balance, Used: s.count.Used, Allow: s.allowance,
	}
	if !notice.Balance {
		notice.End = s.count.Time
	}
	for _, threshold := range s.limit.Notify {
		if s.hasReached(threshold) {
			notice.Threshold = threshold
			notices = append(notices, notice)
		}
	}
	return notices
}

func (s *standing) hasReached(threshold int64) bool {
	if s.limit.Kind == policy.Balance {
		return s.noRoom || s.allowance-s.count.Used <= threshold
	}
	return 100*s.count.Used >= threshold*s.allowance
}

// sendsNotices reports whether a limit announces what the request does to it. In shadow nobody may learn of that.
func (p *plan) sendsNotices(applied *appliedLimit) bool {
	return applied.limit.Notify != nil && !applied.inShadow && !p.policyInShadow && !p.frame.Request.Peek
}

// addNotices adds a limit's notices to a decision. The limit's state must have been read.
func (p *plan) addNotices(d *model.Decision, applied *appliedLimit) {
	if !p.sendsNotices(applied) {
		return
	}
	_, count := p.ownCell(applied)
	after := standing{
		limit: applied.limit, caller: d.CopyCaller(applied.caller), count: count, allowance: applied.allowance,
		basis: p.result.Basis,
	}
	if applied.limit.Kind == policy.Balance {
		after.allowance = applied.state.Limit
		// What others have reserved may yet come back.
		after.noRoom = p.verdict(applied.ownTest).Failed && applied.reserved == 0
	}
	d.Notices = after.appendNotices(d.Notices)
}

// NoticesOf returns the notices of a count that was read with no request. It returns none if only a request can tell
// the allowance, or whether the limit is in shadow.
func (pl *Planner) NoticesOf(key cellkey.Key, usage *model.Usage) []model.Notice {
	limit := key.Limit
	if usage.Allow == UnknownAllowance || limit.OnDescriptors && limit.Kind != policy.Balance {
		return nil
	}

	count := step.State{Time: usage.ResetAt, Used: usage.Used}
	read := standing{limit: limit, caller: []byte(key.Caller), count: count, allowance: usage.Allow}
	notices := read.appendNotices(nil)
	if len(notices) == 0 {
		return nil
	}

	known := slices.Clone(usage.Caller)
	for i, value := range known {
		if cellkey.IsHashed(value) {
			known[i] = ""
		}
	}
	var frame expr.Frame
	pl.Env.Assume(&frame, limit.Per, known)
	for _, shadow := range []*expr.Expr{pl.Shadow, limit.Shadow} {
		if holds, err := shadow.BoolOr(&frame, false); holds || err != nil {
			return nil
		}
	}
	return notices
}

// watchForNotices has the engine look for notices once a claim's charge has been written.
func (s *settler) watchForNotices(c *claim) {
	after := standing{limit: c.limit, caller: c.caller, allowance: c.allowance}
	own := s.cellOf(c)
	credit := step.NoCell
	if c.limit.Kind == policy.Balance {
		after.allowance, _, _ = c.limit.Amount.Count(nil)
		credit = s.cellWithSuffix(c, cellkey.Credit)
	}

	s.out.Watches = append(s.out.Watches, func(result *step.Result) []model.Notice {
		after.count = result.Cells[own].State
		after.basis = result.Basis
		if credit != step.NoCell {
			after.allowance += result.Cells[credit].Used
		}
		return after.appendNotices(nil)
	})
}
