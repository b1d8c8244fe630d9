package planner

import (
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/step"
)

// A balance is two counters that never end. Its own cell has all that the caller has spent, and its credit cell all
// that has been added. A request fits if the amount spent plus the request's cost is at most the credit.
// A balance's allowance is further credit that every caller starts with. It is 0 except under `replay --credit`.

// BalanceCell returns any of a balance's cells, without its key.
func BalanceCell() step.Cell {
	return step.Cell{Kind: step.Counter, End: step.Forever, NeverEvict: true, Durable: true}
}

// addCreditTest adds a balance's first test, which always passes and reads the caller's credit.
func (p *plan) addCreditTest(applied *appliedLimit) step.Ref {
	cell := p.addCell(applied.limit, cellkey.Credit, applied.caller, BalanceCell())
	return p.program.AddTest(step.Test{Cell: cell, Capacity: step.Max, If: applied.runsIf})
}

// isUnknownBalance reports whether a limit is a balance, and the replica's copy decided because the store was slow
// or down. The copy reads credit that it has not seen as 0, and a caller who has paid must not be told that
// nothing is left.
func (p *plan) isUnknownBalance(limit *policy.Limit) bool {
	return limit.Kind == policy.Balance && p.result.Basis.DecidedAlone()
}
