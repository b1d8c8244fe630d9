package planner

import (
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// plan is one request on its way from a Request to a Decision. Its memory is reused for later requests.
type plan struct {
	planner *Planner
	policy  *policy.Policy
	// frame is what expressions see of the request.
	frame expr.Frame

	// event is set if the request is no HTTP request, but something Envoy never sees, such as a WebSocket message.
	event *policy.Event
	// slotID is the lease id of each slot that the request takes.
	slotID string
	// policyInShadow is set if the client must see nothing of the policy.
	policyInShadow bool
	// routesUnknown is set if the proxy did not send the method or the path.
	routesUnknown bool
	bodyTooLarge  bool
	// fromOrigin is set for a request from one of the policy's `cors` origins. preflight is set if that request is
	// a CORS preflight.
	fromOrigin, preflight bool

	// rejection is a built-in refusal that is chosen before the store is asked: the request is ambiguous or invalid,
	// or a limit cannot be judged. It answers in place of any limit.
	rejection *policy.Refusal
	// shadowRejections names the limits that would have caused a rejection, had they not been in shadow.
	shadowRejections []string
	notes            []model.Note
	// unjudged has the limits that may apply, and cannot be judged.
	unjudged []unjudgedLimit
	// skipReasons says why each limit does not apply. It is nil unless the request is being explained.
	skipReasons map[*policy.Limit]string

	// applied has the limits that apply to the request, in the order in which they were planned.
	applied []appliedLimit
	program step.Program
	result  step.Result
	// plannedCost has, for each of the program's cells, the sum of the costs that were planned on it so far.
	plannedCost []int64
	// cellsByKey indexes the program's cells. It is nil unless there are many.
	cellsByKey map[string]int

	// keyBuffer holds the bytes of all callers and cell keys.
	keyBuffer []byte
	// ruleStack holds the indexes of the candidate rules, for each block that the walk is inside.
	ruleStack []int
	headers   headerBuffer
}

const (
	noDescriptor = -1
	noPrimary    = -1
)

// appliedLimit is one limit as it applies to one request. A limit on descriptors applies once for each descriptor
// that it matches.
type appliedLimit struct {
	claim
	// route is the route that selected the limit, or nil.
	route *route.Route
	// descriptor is the index of the descriptor that selected the limit, or noDescriptor.
	descriptor int
	inShadow   bool
	// customAllowance is set if the allowance or the rate comes from an operator's override or from a descriptor's own
	// limit, and not from the policy.
	customAllowance bool
	// blocked is set if the caller has an override of 0, or a bucket whose rate or burst is 0.
	blocked bool
	// span is the present clock or sliding window. For a first-use window, a slot, a cooldown or a penalty, it is the
	// time that a new one would last.
	span window.Span

	// historyCost goes into the limit's history if the request is served. Unlike cost, it includes what is borrowed.
	historyCost int64

	// runsIf is the condition under which the limit's tests run. It always holds, unless the limit is in an `otherwise`.
	// It then says that the limit which has that `otherwise` was tested, and had no room.
	runsIf step.If
	// primary is the index in plan.applied of the limit whose `otherwise` has this one, or noPrimary.
	primary int
	// reservesIf is the condition under which an admitted request takes its reserve.
	reservesIf step.If
	// reserveTotalCell is the program's index of a second cell that totals the caller's reserves, so that notices can
	// leave them out of the count (see tally.go). It is set only if the limit has a reserve and sends notices.
	reserveTotalCell int
	// hasFallback is set if the limits in this one's `otherwise` decide when it has no room.
	hasFallback bool

	// cell is the index of the limit's own cell in the program, or step.NoCell for a denial.
	cell int
	// ownTest is the test of whether the limit's own cell has room. Most limits have no other test.
	ownTest step.Ref
	// firstTest to lastTest are all the limit's tests. Those before ownTest read other cells, such as a balance's credit.
	// Those after it run in its place while an escalation has lowered the caller's allowance (see escalation.go).
	firstTest, lastTest step.Ref
	// debtTest is 0 unless the limit has `borrow`. It then fails while the caller is paying off what it borrowed.
	debtTest step.Ref
	// penaltyStart is the write that starts the penalty of the limit's escalation, or the zero value.
	penaltyStart penaltyStart

	// state is where the limit stands after the program has run.
	state model.LimitState
	// headerSets has a bit for each header set that tells the client of the limit.
	headerSets uint64
}

// isMeter reports whether the limit only counts, and never refuses.
// That is so for `allow: unlimited`, unless an override or a descriptor has given the caller an allowance.
func (a *appliedLimit) isMeter() bool { return a.limit.Unlimited && !a.customAllowance }

// reset readies the plan for a request, and keeps its memory.
func (p *plan) reset(planner *Planner, req *model.Request, now int64) {
	*p = plan{
		planner:     planner,
		policy:      planner.Policy,
		slotID:      req.ID,
		frame:       p.frame,
		program:     p.program,
		result:      p.result,
		applied:     p.applied[:0],
		unjudged:    p.unjudged[:0],
		plannedCost: p.plannedCost[:0],
		keyBuffer:   p.keyBuffer[:0],
		ruleStack:   p.ruleStack[:0],
		headers:     p.headers,
	}
	p.headers.reset()
	p.program.Reset(planner.Needs().Domain, now)
	planner.Env.Start(&p.frame, req, planner.unsentFacts(req.Proxy))
	p.frame.SetNow(now)
}

// dropSteps empties the program, so that a rejected request spends nothing.
func (p *plan) dropSteps() {
	p.program.Reset(p.program.Domain, p.program.Now)
	p.applied = p.applied[:0]
}

// spendNothing makes the program only test its cells, and change none. It is for a peek.
func (p *plan) spendNothing() {
	p.program.Writes = p.program.Writes[:0]
	for i := range p.program.Tests {
		p.program.Tests[i].Take = false
	}
}

// ProgramAndResult implements engine.Plan.
func (p *plan) ProgramAndResult() (*step.Program, *step.Result) { return &p.program, &p.result }

// Free gives the plan's memory back.
func (p *plan) Free() { p.planner.plans.Put(p) }

// scopeOf returns the route and the descriptor that selected a limit.
func (p *plan) scopeOf(applied *appliedLimit) expr.Scope {
	scope := expr.Scope{Route: applied.route}
	if applied.descriptor != noDescriptor {
		scope.Descriptor = &p.frame.Request.Descriptors[applied.descriptor]
	}
	return scope
}

// test returns one of the program's tests.
func (p *plan) test(ref step.Ref) *step.Test { return p.program.Test(ref) }

// verdict returns how one of the program's tests went.
func (p *plan) verdict(ref step.Ref) *step.Verdict { return &p.result.Tests[ref-1] }

// newestTest returns the number of the test that was added last.
func (p *plan) newestTest() step.Ref { return step.Ref(len(p.program.Tests)) }

// nextTest returns the number that the next test will get.
func (p *plan) nextTest() step.Ref { return p.newestTest() + 1 }

// note tells the operator that a limit could not do its whole job.
func (p *plan) note(kind model.NoteKind, limitName, text string) {
	p.notes = append(p.notes, model.Note{Kind: kind, Limit: limitName, Text: text})
}
