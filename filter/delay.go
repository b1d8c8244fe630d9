package filter

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// maxWaiting is how many requests may wait for their turn at once. The others are decided as if with no `delay`.
	maxWaiting = 10_000
	// deadlineMargin is how long before a call's deadline a delay must end, so that the answer reaches Envoy in time.
	deadlineMargin = 200 * time.Millisecond
)

var errHungUp = status.Error(codes.Canceled, "the client left while its request waited for its turn")

// decideAndWait decides a request whose policy has a `delay`, and returns when the request's turn has come.
// Its turn is the time at which the bucket has gained the request's tokens.
//
// A request is never given a turn past its call's deadline, since at the deadline Envoy stops waiting and follows its
// failure mode.
func (s *server) decideAndWait(ctx context.Context, r *rpc) error {
	now := s.Now()
	req := &r.call.Request

	hasPlace := s.delayed.Add(1) <= maxWaiting
	defer s.delayed.Add(-1)
	if !hasPlace {
		req.DelayDeadline = now
	} else if deadline, ok := ctx.Deadline(); ok {
		req.DelayDeadline = now + (time.Until(deadline) - deadlineMargin).Milliseconds()
	}

	if err := r.domain.Decide(ctx, req, now, &r.decision); err != nil || r.decision.Delay == 0 {
		return err
	}
	return s.awaitTurn(ctx, r, now+r.decision.Delay)
}

// awaitTurn waits until a time in Unix milliseconds. If the client hangs up first, it frees the request's slots.
// The request's tokens stay spent, because later requests already have their turns.
func (s *server) awaitTurn(ctx context.Context, r *rpc, turn int64) error {
	// Waiting is no work, and must not keep other calls from being read.
	s.Intake.callEnded()
	defer s.Intake.callStarted()

	select {
	case <-time.After(time.Duration(turn-s.Now()) * time.Millisecond):
		return nil
	case <-ctx.Done():
		r.domain.Abandon(&r.decision, s.Now())
		return errHungUp
	}
}
