package planner

import (
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/step"
)

// A decision lists all the thresholds that the caller has reached, and not only those that this request crossed.
// So notices go out promptly. If a decision's notices are lost, a scan of the store finds them again with NoticesOf and
// NoticesOfTally, which need no request.

// standing is where a caller stands in a limit that has `notify`.
type standing struct {
	limit  *policy.Limit
	caller []byte
	// count is the state of the limit's own cell. allowance is a window's allowance or a balance's credit.
	count     step.State
	allowance int64
	// reserved is the part of the count that requests in flight hold. It may yet come back, so it does not count as used.
	reserved int64
	// noRoom is set if the request did not fit in a balance. Unless some credit is reserved, the balance has then run
	// out, even if a little is left.
	noRoom bool
	basis  step.Basis
}

// appendNotices appends a notice for each threshold that has been reached.
func (s *standing) appendNotices(notices []model.Notice) []model.Notice {
	// Without the store, a replica knows neither a caller's credit nor when the caller's first-use window ends.
	if s.allowance == 0 || s.basis.DecidedAlone() && s.limit.Kind != policy.ClockWindow {
		return notices
	}
	notice := model.Notice{
		Limit: s.limit.Name, LimitID: s.limit.ID, Caller: s.caller, CallerParts: len(s.limit.Per),
		Balance: s.limit.Kind == policy.Balance, Used: s.used(), Allow: s.allowance,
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

func (s *standing) used() int64 { return max(s.count.Used-s.reserved, 0) }

func (s *standing) hasReached(threshold int64) bool {
	if s.limit.Kind == policy.Balance {
		return s.noRoom && s.reserved == 0 || s.allowance-s.used() <= threshold
	}
	return 100*s.used() >= threshold*s.allowance
}

// sendsNotices reports whether the request can cause a limit's notices. It causes none in shadow, or as a peek.
func (p *plan) sendsNotices(applied *appliedLimit) bool {
	return applied.limit.Notify != nil && !applied.inShadow && !p.policyInShadow && !p.frame.Request.Peek
}

// addNotices adds a limit's notices to a decision. The limit's state must have been read.
func (p *plan) addNotices(d *model.Decision, applied *appliedLimit) {
	if !p.sendsNotices(applied) {
		return
	}
	after := standing{
		limit: applied.limit, caller: d.CopyCaller(applied.caller), count: p.result.Cells[applied.cell].State,
		allowance: applied.allowance, basis: p.result.Basis,
	}
	if applied.limit.Reserve != nil {
		after.reserved = p.result.Cells[applied.reserveTotalCell].Used
	}
	if applied.limit.Kind == policy.Balance {
		after.allowance = applied.state.Allowance
		after.noRoom = p.verdict(applied.ownTest).Failed
	}
	d.Notices = after.appendNotices(d.Notices)
}

// NoticesOf returns the notices of a count that was read with no request. It returns none if the allowance depends on
// the request, or if the limit is or may be in shadow. values are as for ForCaller.
func (pl *Planner) NoticesOf(key cellkey.Key, values []string, usage *model.Usage) []model.Notice {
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

	var frame expr.Frame
	pl.Env.Assume(&frame, limit.Per, values)
	if !conditionsMayHold(limit, &frame) {
		return nil // The limit no longer applies, as after a change of plan, so usage.Allow may be the new plan's.
	}
	shadows := []*expr.Expr{pl.Shadow}
	for ; limit != nil; limit = limit.Primary {
		shadows = append(shadows, limit.Shadow)
	}
	for _, shadow := range shadows {
		if holds, err := shadow.BoolOrDefault(&frame, false); holds || err != nil {
			return nil
		}
	}
	return notices
}

// watchForNotices has the engine look for notices once a claim's charge has been written.
func (s *settler) watchForNotices(c *claim) {
	after := standing{limit: c.limit, caller: c.caller, allowance: c.allowance}
	own := s.cellOf(c)
	credit, reserves := step.NoCell, step.NoCell
	if c.limit.Reserve != nil {
		reserves = s.reserveTotalCellOf(c)
	}
	if c.limit.Kind == policy.Balance {
		after.allowance, _, _ = c.limit.Amount.NonNegativeInt(nil)
		credit = s.cellWithSuffix(c, cellkey.Credit)
	}

	s.out.Watches = append(s.out.Watches, func(result *step.Result) []model.Notice {
		after.count = result.Cells[own].State
		after.basis = result.Basis
		if reserves != step.NoCell {
			after.reserved = result.Cells[reserves].Used
		}
		if credit != step.NoCell {
			after.allowance += result.Cells[credit].Used
		}
		return after.appendNotices(nil)
	})
}
