// Package engine decides and settles requests: it asks a domain's Planner for a program, has the store run it,
// and gives the result back to the planner. No other code gives a planner's programs to a store.
//
// The engine knows neither Envoy nor Redis. Its methods take the time, in Unix milliseconds, as an argument.
package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// Config is what an Engine is made of.
type Config struct {
	Store    store.Store
	Planners []Planner
	// Log may be nil.
	Log *zap.Logger
	// Now must be the clock that Decide's `now` comes from. Only recording reads it. If it is nil, time.Now is used.
	Now func() time.Time
	// RetryForRoom lets Decide sleep and decide again, for up to 50 ms of real time, if a request was refused for want of
	// room that other requests hold: slots or reserves. Replay leaves it off.
	RetryForRoom bool
	// Observers are told of every decision.
	Observers []Observer
}

// Observer is told of decisions. It is called on the request's path, from many goroutines,
// so it must be quick. It must not keep the request or the decision, whose memory is reused.
type Observer interface {
	Decided(ctx context.Context, req *model.Request, d *model.Decision, now int64)
}

// Engine gives every valid request a decision, even when its store is down. It is safe for concurrent use.
type Engine struct {
	store        store.Store
	planners     atomic.Pointer[map[string]Planner]
	observers    []Observer
	recorder     Recorder
	notifier     Notifier
	retryForRoom bool
	now          func() time.Time
	// retrying counts the requests that are waiting for a slot or a reserve to be freed.
	retrying  atomic.Int64
	log       sampledLog
	ticketKey atomic.Pointer[ticketKey]
}

// New returns an engine, or an error if two planners have one domain.
func New(c Config) (*Engine, error) {
	e := &Engine{store: c.Store, observers: c.Observers, retryForRoom: c.RetryForRoom}
	e.log.logger = c.Log
	e.now = c.Now
	if e.now == nil {
		e.now = time.Now
	}
	if err := e.SetPlanners(c.Planners); err != nil {
		return nil, err
	}
	return e, nil
}

// SetPlanners replaces all the planners at once, unless two have one domain. Counts and receipts stay valid.
func (e *Engine) SetPlanners(planners []Planner) error {
	byDomain := map[string]Planner{}
	for _, planner := range planners {
		name := planner.Needs().Domain
		if byDomain[name] != nil {
			return fmt.Errorf("two policies have the domain %q; each needs its own", name)
		}
		byDomain[name] = planner
	}
	e.planners.Store(&byDomain)
	return nil
}

// Domains lists the names of the domains, in order.
func (e *Engine) Domains() []string { return slices.Sorted(maps.Keys(*e.planners.Load())) }

// Domain is the engine with one domain's planner. A call looks its domain up once,
// and so sees one version of the policy even if that is reloaded meanwhile.
type Domain struct {
	Name    string
	Planner Planner

	engine *Engine
}

// Domain finds the planner that takes a domain's calls. Its error is an *UnknownDomainError.
func (e *Engine) Domain(name string) (Domain, error) {
	planners := *e.planners.Load()
	planner := planners[name]
	if planner == nil && name != "" {
		planner = planners[OtherDomains]
	}
	if planner == nil {
		return Domain{}, &UnknownDomainError{Domain: name, Known: e.Domains()}
	}
	return Domain{Name: name, Planner: planner, engine: e}, nil
}

// UnknownDomainError says that no policy has the domain of a call.
type UnknownDomainError struct {
	Domain string
	Known  []string
}

func (e *UnknownDomainError) Error() string {
	return fmt.Sprintf("no policy has the domain %.64q; the domains are: %s", e.Domain, strings.Join(e.Known, ", "))
}

// Run has the store run a program, and fills the result. An error is the store's, and has been logged.
func (dom Domain) Run(ctx context.Context, program *step.Program, result *step.Result) error {
	if len(program.Cells) == 0 {
		// A program with no cells needs no store. Its request meets no limit, or only `deny` limits,
		// or got a built-in refusal while it was planned. A MultiPlan's own program is empty too.
		result.Reset(program)
		step.Run(program, result)
		return nil
	}
	err := dom.engine.store.Run(ctx, program, result)
	dom.engine.log.storeError(err, program.Now)
	return err
}

// RunAll runs programs in one round trip, as store.Store's RunAll does. Each program must have a cell.
func (dom Domain) RunAll(ctx context.Context, programs []step.Program, results []step.Result) error {
	if len(programs) == 0 {
		return nil
	}
	err := dom.engine.store.RunAll(ctx, programs, results)
	dom.engine.log.storeError(err, programs[0].Now)
	return err
}

// Scan calls visit with the domain's stored keys that start with prefix, as store.Store's Scan does.
func (dom Domain) Scan(ctx context.Context, prefix string, visit func(partition uint8, key string) error) error {
	return dom.engine.store.Scan(ctx, dom.Name, prefix, visit)
}
