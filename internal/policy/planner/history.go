package planner

import (
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/step"
)

// A limit's own count can differ from what was served: operators reset the count, and in shadow it stops at the
// allowance. The limit's history has what was served, in separate counters for each caller and period. The program
// that decides a request also adds to those counters.

// HistoryCell returns, without its key, a counter of the period that ends at a time.
func HistoryCell(limit *policy.Limit, end int64) step.Cell {
	return step.Cell{End: end + limit.Keep, FinalAt: end + limit.Grace, NeverEvict: true, Sync: limit.Sync}
}

// historyChange returns the counter that an amount goes to, and what that counter gains.
func historyChange(amount int64) (counter string, gain int64) {
	if amount < 0 {
		return cellkey.Refunded, -amount
	}
	return cellkey.Served, amount
}

// planHistory adds the writes that put a request in the history of each of its limits, if it is served.
func (p *plan) planHistory() {
	if !p.policy.KeepsHistory || p.frame.Request.Peek {
		return
	}
	for i := range p.applied {
		applied := &p.applied[i]
		if applied.limit.Keep == 0 {
			continue
		}
		applied.periodEnd = applied.span.End
		if applied.limit.Kind == policy.FirstUseWindow {
			// Only the store knows when such a window ends, so its history goes by the clock.
			applied.periodEnd = applied.limit.Clock.At(p.program.Now, 0).End
		}
		if applied.historyCost != 0 {
			p.addHistoryWrite(applied)
		}
	}
}

func (p *plan) addHistoryWrite(applied *appliedLimit) {
	counter, gain := historyChange(applied.historyCost)
	cell := HistoryCell(applied.limit, applied.periodEnd)
	start := len(p.keyBuffer)
	p.keyBuffer = cellkey.AppendHistory(p.keyBuffer, applied.limit, counter, applied.periodEnd, applied.caller)
	cell.Key = p.keyBufferFrom(start)

	write := step.Write{Op: step.Add, Cell: p.addKeyedCell(applied.limit, cell), N: gain, If: applied.servesIf()}
	if p.policyInShadow || applied.historyCost < 0 {
		write.On = step.AdmissionOrRefusal
	}
	p.program.AddWrite(write)
}

// servesIf is the condition under which a request that is served belongs to this limit's history.
// A request that the limit leaves to its `otherwise` belongs to the history of the limits there.
func (a *appliedLimit) servesIf() step.If {
	if a.hasFallback {
		return step.If{a.ownTest}
	}
	return a.runsIf
}

// isInHistory reports whether a request that is served has gone into a limit's history.
func (p *plan) isInHistory(applied *appliedLimit) bool {
	return applied.periodEnd != 0 && p.result.Holds(applied.servesIf())
}

// settleHistory adds an amount, which may be negative, to the period in which a claim's request was admitted.
// Once that period is final, a charge goes to the present period, and a refund is dropped.
func (s *settler) settleHistory(c *claim, amount int64) {
	program := &s.out.Program
	end := c.periodEnd
	if end == 0 && c.limit.Kind == policy.ClockWindow && c.limit.Spend != policy.SpendAlways {
		// The request came before its limit kept history. The history starts from the limit's own count, which
		// includes this request's cost and reserve.
		end = min(c.windowEnd, step.Max-c.limit.Keep)
		amount -= c.reserved
	}
	isFinal := program.Now >= end+c.limit.Grace
	switch {
	case end == 0 || amount == 0:
		return
	case isFinal && amount < 0:
		s.out.Notes = append(s.out.Notes, model.Note{
			Kind:  model.NoteLateRefund,
			Limit: c.limit.Name,
			Text:  "a refund came after its period was final, so the history still has the request",
		})
		return
	case isFinal:
		end = c.limit.Clock.At(program.Now, c.anchor).End
	}

	counter, gain := historyChange(amount)
	cell := HistoryCell(c.limit, end)
	start := len(s.out.Keys)
	s.out.Keys = cellkey.AppendHistory(s.out.Keys, c.limit, counter, end, c.caller)
	cell.Key = s.out.Keys[start:]

	index := s.findOrAddCell(cell)
	program.AddWrite(step.Write{Op: step.Add, Cell: index, N: gain})
}
