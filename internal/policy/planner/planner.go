// Package planner applies a compiled policy to requests. It touches no store and reads no clock.
//
// A request goes through these files, roughly in this order:
//
//	request.go        reads the request into the frame that expressions see
//	ambiguity.go      finds method overrides and mislabelled bodies, for which the request is rejected
//	rules.go          walks the policy's rules to find the limits that apply
//	cors.go           exempts browsers' preflights from most limits, and lets web pages read the answer
//	unjudged.go       decides what becomes of a limit that lacks a fact, a table or a row
//	reject.go         refuses a request whose own text makes an expression fail
//	evaluate.go       works out each limit's caller, allowance and cost
//	claim.go          says what a request takes from a limit, and which cell each kind of limit counts in
//	steps.go          adds each limit's cells, tests and writes to the program, which the store then runs
//	escalation.go     adds the cells, tests and writes of a limit's `escalate`
//	delay.go          lets a request wait for room in a bucket
//	balance.go        tests a request against prepaid credit
//	tally.go          keeps a longer-lived second counter for clock windows with `notify`, so no notice is lost
//	history.go        adds what is served to the usage of its period
//	outage.go         says what a replica may decide without the store
//	result.go         reads from the program's result where each limit stands, which one refuses, and for how long
//	notices.go        lists the thresholds of `notify` that the caller has reached
//	render.go         writes the decision's status, headers (with headersets.go and headerbuffer.go) and body
//	bodyedit.go       sets fields in the JSON that the upstream gets
//	receipt.go        lists in a receipt what the request took, if the request's end can change a count
//	receiptformat.go  writes and parses the receipt
//	settle.go         turns the receipt and the request's outcome into a second program
//
// plan.go has the state that these files share.
// forcaller.go, example.go and explain.go answer operators and the public page.
package planner

import (
	"sync"
	"sync/atomic"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/rowcheck"
)

// Planner is the engine.Planner of one policy. It is safe for concurrent use.
type Planner struct {
	*policy.Policy

	// plans holds the *plan values that are free for reuse.
	plans sync.Pool
	// unsentByProxy caches the results of unsentFacts, by *model.Proxy. proxiesSeen counts the entries ever added.
	unsentByProxy sync.Map
	proxiesSeen   atomic.Int64
}

var _ engine.Planner = (*Planner)(nil)

// New returns the planner of a policy.
func New(p *policy.Policy) *Planner {
	p.Directory().RowChecker = func(table *directory.Table) func(directory.Row) error { return rowcheck.New(p, table) }
	return &Planner{Policy: p}
}

// Parse compiles a policy as policy.Parse does, and returns its planner.
func Parse(fileName string, content []byte) (*Planner, error) {
	compiled, err := policy.Parse(fileName, content)
	if err != nil {
		return nil, err
	}
	return New(compiled), nil
}

// Plan turns a request into a program.
func (pl *Planner) Plan(req *model.Request, now int64) (engine.Plan, error) {
	p, err := pl.startPlan(req, now)
	if err != nil {
		return nil, err
	}
	if p.rejection == nil {
		p.planRules()
	}
	if p.rejection != nil {
		p.dropSteps()
	}
	p.setOutageRules()
	if req.Peek {
		p.spendNothing()
	}
	if p.policyInShadow {
		// The engine must not sleep and try again for a slot or a reserve, since the client would notice the wait.
		p.program.DisableRetry()
	}
	return p, nil
}

// Frame returns what the policy's expressions see of a request. Its only errors are of type model.InputError.
func (pl *Planner) Frame(req *model.Request) (*expr.Frame, error) {
	p := &plan{}
	p.reset(pl, req, 0)
	if err := p.readRequest(); err != nil {
		return nil, err
	}
	return &p.frame, nil
}

// startPlan returns a plan that has read its request, and has no steps yet.
func (pl *Planner) startPlan(req *model.Request, now int64) (*plan, error) {
	p, reused := pl.plans.Get().(*plan)
	if !reused {
		p = &plan{}
	}
	p.reset(pl, req, now)
	if err := p.readRequest(); err != nil {
		return nil, err
	}
	return p, nil
}

// unsentFacts returns the facts that the policy reads and a proxy's config does not send.
func (pl *Planner) unsentFacts(proxy *model.Proxy) expr.Unsent {
	// A deployment has only a few configs, so emptying the cache now and then is enough to bound it.
	const maxCached = 1024

	if proxy == nil || len(pl.Env.Facts) == 0 {
		return nil
	}
	if cached, ok := pl.unsentByProxy.Load(proxy); ok {
		return cached.(expr.Unsent)
	}
	if pl.proxiesSeen.Add(1)%maxCached == 0 {
		pl.unsentByProxy.Clear()
	}
	unsent := pl.Env.Unsent(proxy)
	pl.unsentByProxy.Store(proxy, unsent)
	return unsent
}
