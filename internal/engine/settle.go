package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// settleScratch is the memory for settling one request.
type settleScratch struct {
	Settlement
	result step.Result
}

var settleScratchPool = sync.Pool{New: func() any { return new(settleScratch) }}

// Settle applies a request's outcome to the limits in its receipt: it frees slots, refunds and charges.
// Its error is a model.InputError if the receipt is bad. Any other error comes from the store.
func (dom Domain) Settle(ctx context.Context, receipt []byte, outcome *model.Outcome, now int64) error {
	s := settleScratchPool.Get().(*settleScratch)
	defer settleScratchPool.Put(s)
	if err := dom.planSettlement(&s.Settlement, receipt, outcome, now); err != nil {
		return err
	}

	s.Program.LocalAuthority = step.CopyMayDecideIfSlowOrDown
	s.Program.DecidesNothing = true

	// The writes are worth trying even if a slot could not be named.
	namingErr := dom.nameSlots(ctx, &s.Settlement)
	return errors.Join(namingErr, dom.runSettlement(ctx, s))
}

// settleOnce is like Settle, but changes nothing if an earlier call has used the same guard. The guard is a counter
// that the first call raises to 1. The replica's copy never runs the program, so settleOnce fails in an outage.
// A call that fails can be repeated.
func (dom Domain) settleOnce(
	ctx context.Context, guard step.Cell, receipt []byte, outcome *model.Outcome, now int64,
) error {
	s := settleScratchPool.Get().(*settleScratch)
	defer settleScratchPool.Put(s)
	if err := dom.planSettlement(&s.Settlement, receipt, outcome, now); err != nil {
		return err
	}
	isFirstCall := step.Test{Cell: s.Program.AddCell(guard), Need: 1, Capacity: 1, Rank: 1}

	// Naming slots is not part of the program. It comes first, so that a failure to name them does not use up the guard.
	// Before that, the guard is only read, so that a repeated call names nothing.
	if len(s.Named) > 0 {
		readGuard := s.Program
		readGuard.Tests = []step.Test{isFirstCall}
		readGuard.Writes = nil
		err := dom.Run(ctx, &readGuard, &s.result)
		if err != nil || !s.result.Admitted() {
			return err
		}
		if err := dom.nameSlots(ctx, &s.Settlement); err != nil {
			return err
		}
	}

	isFirstCall.Take = true
	s.Program.AddTest(isFirstCall)
	return dom.runSettlement(ctx, s)
}

// runSettlement runs a settlement's program, and passes on the notices that its charges cause.
func (dom Domain) runSettlement(ctx context.Context, s *settleScratch) error {
	if err := dom.Run(ctx, &s.Program, &s.result); err != nil {
		return err
	}
	for _, watch := range s.Watches {
		dom.notify(watch(&s.result), s.Program.Now)
	}
	return nil
}

// planSettlement resets a settlement, and has the planner fill it.
func (dom Domain) planSettlement(s *Settlement, receipt []byte, outcome *model.Outcome, now int64) error {
	s.Reset(dom.Planner.Needs().Domain, now)

	receipt, number, numbered := cutRecordingNumber(receipt)
	if numbered {
		dom.record(Operation{Now: now, Ran: dom.engine.timeIfRecording(), Number: number, Outcome: outcome})
		if len(receipt) == 0 {
			return nil
		}
	}

	if err := dom.Planner.Settle(receipt, outcome, s); err != nil {
		return err
	}
	dom.engine.log.notes(dom.Name, s.Notes, now)
	return nil
}

// SettleLostDecision settles a request whose decision the proxy never got, from the request's own facts.
func (dom Domain) SettleLostDecision(ctx context.Context, req *model.Request, outcome *model.Outcome, now int64) error {
	receipt, err := dom.Planner.RebuildReceipt(req, now)
	if err != nil {
		return err
	}
	ranAt := dom.engine.timeIfRecording()
	dom.record(Operation{Now: now, Ran: ranAt, Number: numberOf(req), Request: req, Outcome: outcome})
	if len(receipt) == 0 {
		return nil
	}
	return dom.Settle(ctx, receipt, outcome, now)
}

// Abandon frees the slots and reserves that a decision took, because the decision never reached the proxy.
func (dom Domain) Abandon(d *model.Decision, now int64) {
	if !d.Receipt.HasSlotsOrReserve() {
		return
	}
	// If this fails, the failure has been logged, and the slots time out.
	_ = dom.Settle(context.Background(), d.Receipt.Data, &model.Outcome{Abandoned: true}, now)
}
