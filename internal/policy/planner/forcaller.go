package planner

import (
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// UnknownAllowance stands for an allowance that has no value, or that depends on more than who the caller is.
const UnknownAllowance = -1

// CallerLimit is a limit as it applies to a caller, as far as that follows from who the caller is.
type CallerLimit struct {
	// Cell is the limit's own cell, without its key.
	Cell step.Cell
	// Allowance may be UnknownAllowance.
	Allowance int64
	// Overridden is set if the allowance or the rate comes from an operator's override.
	Overridden bool
	// Anchor is where the caller's periods begin, or 0 if that is not known.
	Anchor window.Anchor
	// MayApply is false if the limit surely applies to none of the caller's requests.
	MayApply bool
	// Shadow is set if the limit surely refuses none of the caller's requests, since it is in shadow mode.
	Shadow bool
}

// ForCaller evaluates a limit with no request, for an operator who names a caller.
// caller is as a key holds it. values are its parts in the clear, with "" for each one that is not known.
func (pl *Planner) ForCaller(limit *policy.Limit, caller []byte, values []string, now int64) CallerLimit {
	p := plan{planner: pl, policy: pl.Policy}
	pl.Env.Assume(&p.frame, limit.Per, values)
	mayApply := conditionsMayHold(limit, &p.frame)

	// The time is set only now, so that a `when` on the time of day cannot rule the limit out.
	// The allowance is the present one.
	p.frame.SetNow(now)
	p.frame.ForgetLets()

	applied := appliedLimit{claim: claim{limit: limit, caller: caller, allowance: 1}}
	if limit.Kind.IsPause() {
		applied.pauseMillis, _, _ = limit.Amount.Millis(&p.frame)
	} else if hasAllowance, err := p.evalAllowance(&applied); err != nil || !hasAllowance {
		// After an error the allowance is not known. With no error, it is known to have no value.
		mayApply = mayApply && err != nil
		applied.allowance = UnknownAllowance
		applied.anchor = 0
		// A bucket whose rate is not known is read as refilling very slowly.
		applied.rate = 1
		applied.scale = window.Day
	}

	cell, _ := applied.cellAt(now)
	cell.CapacityHint = max(cell.CapacityHint, 0)
	policyInShadow, _ := pl.Shadow.BoolOrDefault(&p.frame, false)
	return CallerLimit{
		Cell: cell, Allowance: applied.allowance, Overridden: applied.customAllowance, Anchor: applied.anchor,
		MayApply: mayApply, Shadow: policyInShadow || inShadow(limit, &p.frame),
	}
}

// conditionsMayHold reports false if the `when` of a limit, or of a rule around it, is surely false.
func conditionsMayHold(limit *policy.Limit, frame *expr.Frame) bool {
	for _, condition := range limit.Conditions {
		holds, err := condition.BoolOrDefault(frame, true)
		if err == nil && !holds {
			return false
		}
	}
	return true
}
