package planner

import (
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/step"
)

// decidingTest returns the test that decided about a limit, or 0 if all its tests were skipped.
func (p *plan) decidingTest(applied *appliedLimit) step.Ref {
	if applied.debtTest != 0 && p.verdict(applied.debtTest).Failed {
		return applied.debtTest
	}
	for ref := applied.ownTest; ref <= applied.lastTest; ref++ {
		if verdict := p.verdict(ref); verdict.Passed || verdict.Failed {
			return ref
		}
	}
	return 0
}

// readStates works out where each limit stands, and lists that in the decision.
func (p *plan) readStates(d *model.Decision) {
	for i := range p.applied {
		applied := &p.applied[i]
		limit := applied.limit
		ref := p.decidingTest(applied)
		if ref == 0 || p.isWaived(ref) || p.isUnknownBalance(limit) {
			continue
		}

		applied.state = p.limitStateOf(applied, ref)
		if limit.Notify != nil {
			p.addNotices(d, applied)
		}
		if applied.inShadow && applied.state.NoRoom && !slices.Contains(d.Shadowed, limit.Name) {
			d.Shadowed = append(d.Shadowed, limit.Name)
		}

		// A denial or a penalty has no allowance to tell the client of, and is listed only when it is in force.
		hasAllowance := limit.Kind.HasAllowance()
		if hasAllowance && !applied.state.Shadow {
			applied.headerSets = limit.HeaderSets
		}
		if hasAllowance || applied.state.NoRoom {
			applied.state.Caller = d.CopyCaller(applied.caller)
			d.Limits = append(d.Limits, applied.state)
		}
	}
}

// limitStateOf returns where a limit stands after the program. ref is its deciding test.
func (p *plan) limitStateOf(applied *appliedLimit, ref step.Ref) model.LimitState {
	limit := applied.limit
	verdict := p.verdict(ref)
	state := model.LimitState{
		Name:       limit.Name,
		Allowance:  applied.allowance,
		Window:     applied.span.End - applied.span.Start,
		Calendar:   limit.Kind == policy.ClockWindow && limit.Clock.Period.Calendar(),
		NoRoom:     verdict.Failed && !applied.hasFallback,
		Shadow:     applied.inShadow || p.policyInShadow,
		Descriptor: applied.descriptor,
	}
	if limit.Kind == policy.Deny {
		return state
	}
	if applied.isMeter() {
		state.Allowance = 0
		state.NoRoom = false
		state.Unlimited = true
		return state
	}

	if limit.Kind == policy.Balance {
		spent := p.cellWithoutReserve(applied)
		startingCredit := applied.allowance
		addedCredit := p.verdict(applied.firstTest).Use // The first test reads the credit cell.
		state.Allowance = min(startingCredit+addedCredit, step.Max)
		state.Remaining = max(state.Allowance-spent.Used, 0)
		return state
	}

	escalated := ref > applied.ownTest
	if escalated && p.test(ref).Need > 0 {
		state.Allowance = p.test(ref).Capacity
	}
	if ref == applied.debtTest {
		state.ResetAfter = verdict.Wait
		return state
	}

	cell := &p.program.Cells[applied.cell]
	withoutReserve := p.cellWithoutReserve(applied)
	room := applied.inCellUnits(state.Allowance) - cell.Use(withoutReserve, p.program.Now)
	state.Remaining = max(room, 0) / applied.inCellUnits(1)
	if limit.Kind.HasSlots() {
		state.Window = 0
		return state
	}
	if limit.Kind == policy.Bucket {
		capacity := applied.inCellUnits(applied.allowance)
		state.Window = (capacity + cell.Rate - 1) / cell.Rate
	}
	state.ResetAfter = p.resetAfter(applied, &state)
	return state
}

// cellWithoutReserve returns the state of a limit's own cell after the program, less what this request has reserved.
func (p *plan) cellWithoutReserve(applied *appliedLimit) step.State {
	state := p.result.Cells[applied.cell].State
	if applied.reserved > 0 && p.hasTaken(applied) {
		state.Used = max(state.Used-applied.inCellUnits(applied.reserved), 0)
	}
	return state
}

// resetAfter returns the time until the allowance is whole again or, if nothing is left, until there is room for 1.
// For a sliding window that has room, it is the time until the present window ends.
func (p *plan) resetAfter(applied *appliedLimit, state *model.LimitState) int64 {
	now := p.program.Now
	cell := &p.program.Cells[applied.cell]
	withoutReserve := p.cellWithoutReserve(applied)
	switch kind := applied.limit.Kind; {
	case state.Remaining == 0 && state.Allowance > 0:
		return cell.Wait(withoutReserve, applied.inCellUnits(state.Allowance-1), now)
	case kind == policy.SlidingWindow:
		return withoutReserve.Time - now
	case kind == policy.Bucket && withoutReserve.Used == 0:
		return 0
	default:
		return cell.Wait(withoutReserve, 0, now)
	}
}

// refuser returns the limit whose refusal the client gets, and the value for chosenRefusal.retryAfter.
// That is the limit whose test failed or, if this refusal has started a penalty, the penalty.
func (p *plan) refuser() (refuser appliedLimit, retryAfter int64) {
	failed := p.result.RefusedBy
	for i := range p.applied {
		if applied := &p.applied[i]; applied.firstTest <= failed && failed <= applied.lastTest {
			refuser = *applied
			break
		}
	}
	wait := p.timeUntilRankAdmits(p.test(failed).Rank)

	start := refuser.penaltyStart
	if p.answersWithPenalty(start) {
		wait = max(wait, start.length)
		refuser.limit = start.penalty
		refuser.state.Name = start.penalty.Name
		refuser.state.Allowance = 1
		refuser.state.ResetAfter = wait
		refuser.state.Window = wait
	}

	if wait == never {
		return refuser, 0 // No Retry-After.
	}
	return refuser, wait
}

// answersWithPenalty reports whether the request's refusal has started a penalty, and the client may learn of it.
func (p *plan) answersWithPenalty(start penaltyStart) bool {
	if start.penalty == nil || p.frame.Request.Peek { // The program of a peek has no writes.
		return false
	}
	return p.result.Ran[start.write] && !inShadow(start.penalty, &p.frame)
}

// timeUntilRankAdmits returns the time until no limit of a rank would refuse the request. It is at least 1 ms.
func (p *plan) timeUntilRankAdmits(rank uint8) int64 {
	longest := int64(1)
	for i := range p.applied {
		applied := &p.applied[i]
		ref := p.decidingTest(applied)
		if ref != 0 && p.test(ref).Rank == rank && !p.isWaived(ref) {
			longest = max(longest, p.timeUntilLimitAdmits(applied, ref))
		}
	}
	return longest
}

// timeUntilLimitAdmits returns the time until a limit would not refuse the request.
// A limit in an `otherwise` also stops refusing once its primary has room.
func (p *plan) timeUntilLimitAdmits(applied *appliedLimit, ref step.Ref) int64 {
	wait := p.timeUntilTestPasses(applied, ref)
	isBalance := applied.limit.Kind == policy.Balance
	for index := applied.primary; index != noPrimary && wait > 0; index = p.applied[index].primary {
		primary := &p.applied[index]
		if isBalance && primary.allowance == 0 {
			continue // This caller has no quota to wait for, and lives on credit alone.
		}
		if p.decidingTest(primary) == primary.ownTest {
			wait = min(wait, p.timeUntilTestPasses(primary, primary.ownTest))
		}
	}
	return wait
}

// waitingHelps is false for a balance and for a blocked caller. Their clients get no Retry-After and no time to reset.
func (a *appliedLimit) waitingHelps() bool { return !a.limit.Kind.NeverResets() && !a.blocked }

// timeUntilTestPasses returns the time until one of a limit's tests would pass, or 0 if it would pass now.
func (p *plan) timeUntilTestPasses(applied *appliedLimit, ref step.Ref) int64 {
	test := p.test(ref)
	waitBeforeWrites := p.verdict(ref).Wait
	if p.verdict(ref).Failed && !applied.waitingHelps() {
		return never
	}
	isBalance := applied.limit.Kind == policy.Balance
	if isBalance || !applied.limit.Kind.IsBudget() || ref == applied.debtTest {
		return waitBeforeWrites
	}

	// highestUse is the highest use of the cell at which the request fits.
	highestUse := test.Capacity - test.Need
	escalated := ref > applied.ownTest
	if highestUse < 0 && escalated && test.Need <= applied.allowance {
		return p.verdict(applied.stageTestOf(ref)).Wait // The request fits again when the escalation's stage ends.
	}
	if highestUse < 0 && test.Capacity > 0 {
		return never // The request costs more than the whole allowance.
	}

	// If the refused request was counted too, the wait must be worked out again, from the new count.
	cell := &p.program.Cells[applied.cell]
	withoutReserve := p.cellWithoutReserve(applied)
	if p.result.Cells[applied.cell].Changed && cell.Use(withoutReserve, p.program.Now) > highestUse {
		return cell.Wait(withoutReserve, highestUse, p.program.Now)
	}
	return waitBeforeWrites
}
