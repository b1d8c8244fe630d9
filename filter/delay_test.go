package filter

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed"
)

// delayingServer has a bucket whose one token is spent, and a function that asks for the next.
func delayingServer(t *testing.T) (s *server, ask func(context.Context) (allowed bool, err error)) {
	t.Helper()
	p, err := planner.Parse("p.yaml", []byte("domain: d\nlimits: {name: a, bucket: {rate: 1/minute, burst: 1}, delay: 1m}"))
	if err != nil {
		t.Fatal(err)
	}
	e, err := engine.New(engine.Config{Store: memory.New(), Planners: []engine.Planner{p}})
	if err != nil {
		t.Fatal(err)
	}
	domain, _ := e.Domain("d")
	s = newServer(Config{Engine: e, Now: noon})
	ask = func(ctx context.Context) (bool, error) {
		s.Intake.callStarted()
		defer s.Intake.callEnded()
		r := &rpc{domain: domain}
		err := s.decide(ctx, r)
		return r.decision.Allowed, err
	}
	if allowed, err := ask(t.Context()); !allowed || err != nil {
		t.Fatal("the first request was not admitted:", err)
	}
	return s, ask
}

func TestAWaitingRequestIsNotInProgress(t *testing.T) {
	s, ask := delayingServer(t)
	ctx, hangUp := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := ask(ctx)
		ended <- err
	}()
	testbed.Await(t, "it waits outside the intake", func() bool {
		return s.delayed.Load() == 1 && s.Intake.inProgress.Load() == 0
	})
	hangUp()
	if err := <-ended; !errors.Is(err, errHungUp) || s.delayed.Load() != 0 || s.Intake.inProgress.Load() != 0 {
		t.Errorf("got %v, with %d waiting and %d in progress", err, s.delayed.Load(), s.Intake.inProgress.Load())
	}
}

func TestARequestThatCannotWaitIsRefused(t *testing.T) {
	s, ask := delayingServer(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if allowed, err := ask(ctx); allowed || err != nil {
		t.Errorf("with a deadline before its turn: allowed is %v, and the error %v", allowed, err)
	}

	s.delayed.Store(maxWaiting)
	if allowed, err := ask(t.Context()); allowed || err != nil {
		t.Errorf("with too many waiting: allowed is %v, and the error %v", allowed, err)
	}
}
