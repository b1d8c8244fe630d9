package engine

import (
	"context"
	"time"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// A request can hold room until it ends: a slot, or a reserve (an estimate of a charge that is not yet known).
// The client's next request can overtake the end report that frees this room.
// The planner marks a test Retryable if such a report could make it pass.
// A request that a Retryable test refuses is tried again after each of these sleeps, and only then is it refused.
var retrySleeps = []time.Duration{
	2 * time.Millisecond, 6 * time.Millisecond, 14 * time.Millisecond, 28 * time.Millisecond,
}

// maxRetrying is how many requests may wait to retry at once. In a flood, the others are refused at their first try.
const maxRetrying = 128

// Decide is Domain.Decide for code that has no other use for the request's domain.
func (e *Engine) Decide(ctx context.Context, req *model.Request, now int64, d *model.Decision) error {
	domain, err := e.Domain(req.Domain)
	if err != nil {
		return err
	}
	return domain.Decide(ctx, req, now, d)
}

// Decide resets d and fills it with the decision on a request.
//
// Its error is a model.InputError, and then no count has changed. A failure of the store is not an error: usually the
// replica then decides from its own copy of the counts (package cache), and d.DecidedAlone is set.
// If there is no copy, or it may not decide, d.StoreErr is set.
// If ctx ends meanwhile, nobody will act on the decision, so Decide frees the decision's slots and reserves.
func (dom Domain) Decide(ctx context.Context, req *model.Request, now int64, d *model.Decision) error {
	e := dom.engine
	var sleeps []time.Duration
	if e.retryForRoom && !req.Peek {
		sleeps = retrySleeps
	}

	var lastAttemptAt time.Time // Only a recording needs it, so it stays zero if none is being made.
	for {
		plan, err := dom.Planner.Plan(req, now)
		if err != nil {
			return err
		}
		lastAttemptAt = e.timeIfRecording()
		mayRetry := len(sleeps) > 0 && hasTimeFor(ctx, sleeps[0]) && e.retrying.Load() < maxRetrying
		decided := dom.attempt(ctx, plan, mayRetry, d)
		plan.Free()
		if decided {
			break
		}
		now += e.sleepBeforeRetry(sleeps[0])
		sleeps = sleeps[1:]
	}

	e.log.notes(dom.Name, d.Notes, now)
	dom.notify(d.Notices, now)
	for _, observer := range e.observers {
		observer.Decided(ctx, req, d, now)
	}
	if !lastAttemptAt.IsZero() {
		dom.recordDecision(req, d, now, lastAttemptAt)
	}
	if d.Receipt.HasSlotsOrReserve() && ctx.Err() != nil {
		dom.Abandon(d, now)
		// Clear these, so that a failure to send the answer does not abandon the decision a second time.
		d.Receipt.SlotsUntil = 0
		d.Receipt.HasReserve = false
	}
	return nil
}

// attempt runs a plan and renders its decision. If mayRetry is set and a Retryable test refuses the request,
// it returns false instead, and no count has changed. A result whose Basis is step.Slow is always rendered.
func (dom Domain) attempt(ctx context.Context, plan Plan, mayRetry bool, d *model.Decision) (decided bool) {
	d.Reset()
	program, result := plan.ProgramAndResult()
	if !mayRetry {
		program.DisableRetry()
	}

	d.StoreErr = dom.Run(ctx, program, result)
	if multiPlan, ok := plan.(MultiPlan); ok {
		// Such a plan's own program is empty, and cannot have failed. Its work is in its rounds.
		d.StoreErr = dom.runRounds(ctx, multiPlan, program.Now)
	}

	d.DecidedAlone = result.Basis.DecidedAlone()

	if mayRetry && d.StoreErr == nil && isWorthRetrying(program, result) {
		return false
	}
	plan.Render(d)
	return true
}

// isWorthRetrying reports whether a request was refused by a Retryable test, and can safely be tried again.
func isWorthRetrying(program *step.Program, result *step.Result) bool {
	if result.Basis == step.Slow {
		// This attempt may still be on its way to Redis, and a second one would race with it for the same slot.
		return false
	}
	return !result.Admitted() && program.Test(result.RefusedBy).Retryable
}

func (dom Domain) runRounds(ctx context.Context, plan MultiPlan, now int64) error {
	for {
		programs, results := plan.NextRound()
		if len(programs) == 0 {
			return nil
		}
		if err := dom.engine.store.RunAll(ctx, programs, results); err != nil {
			dom.engine.log.storeError(err, now)
			return err
		}
	}
}

// hasTimeFor reports whether a sleep would leave most of the time to a request's deadline.
func hasTimeFor(ctx context.Context, sleep time.Duration) bool {
	deadline, hasDeadline := ctx.Deadline()
	return ctx.Err() == nil && (!hasDeadline || time.Until(deadline) > 2*sleep)
}

// sleepBeforeRetry sleeps, and returns the milliseconds that really passed.
func (e *Engine) sleepBeforeRetry(duration time.Duration) int64 {
	e.retrying.Add(1)
	defer e.retrying.Add(-1)

	start := time.Now()
	time.Sleep(duration)
	return time.Since(start).Milliseconds()
}
