package expr

import (
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
	"github.com/turnike/turnike/internal/policy/route"
)

// Frame holds all that expressions can read of one request, and caches what they work out from it.
//
// Env.Start readies a frame. The planner then sets the exported fields as it learns them: Match and Body first, Scope
// for each limit, and Subject for each response. A frame can be reused, but is not safe for concurrent use.
type Frame struct {
	// Request is nil in a frame that is made only to settle.
	Request *model.Request
	// Match has the request's path and the routes that it matches.
	Match route.Match
	// Method is the request's method or, for an event that stands for a route, that route's.
	Method string
	// Body is the request's body if expressions may read it, and otherwise empty.
	Body string

	// Scope is the route and the descriptor that selected the rule whose expressions are being evaluated.
	Scope Scope
	// Subject is set while a response is rendered.
	Subject Subject
	// Limits says where each limit that applied stands. It is set once the store has answered.
	Limits []model.LimitState

	// Status is the response's status. It and the next three fields are set while a request is settled.
	Status int
	// Outcome is nil if only Status is known, as when the policy's compiler tries each status on an expression.
	Outcome *model.Outcome
	// Cost is what the request spent when it was admitted.
	Cost int64
	// Admission is nil if the request has no receipt.
	Admission *Admission

	work   library.Work
	unsent Unsent
	// now is in Unix milliseconds. See SetNow.
	now    int64
	hasNow bool
	// lengthFails makes content_length fail. See Expr.ReadsLength.
	lengthFails bool
	// assumed has the value of each caller that an operator named, by number. It is nil unless Env.Assume made the frame.
	assumed map[int]string
	// attributes has the event's attributes, in the order of Declarations.Attributes. One that is absent is nil.
	attributes []ref.Val

	// missing is the row, if any, whose absence went into the value that was last evaluated.
	missing *MissingRow
	// trial is nil unless Env.RowFrames made the frame.
	trial *trialRow

	// cachedLets and cachedBody are empty until an expression first reads them.
	cachedLets []cachedLet
	cachedBody ref.Val

	// routes is the policy's table. It and the next two fields are for reading.go.
	routes    *route.Table
	readings  readings
	isReading bool
}

// Scope is the route and the descriptor that selected the limit at hand. Either can be nil.
type Scope struct {
	Route      *route.Route
	Descriptor *model.Descriptor
}

// Subject is what a refusal or a response header can say about a limit.
type Subject struct {
	Limit model.LimitState
	// With has the values that the limit hands to its refusal.
	With map[string]string
	// Now is in Unix milliseconds.
	Now int64
	// Wait is the milliseconds until a retry could succeed, or 0 if waiting does not help.
	Wait int64
}

// resetAt returns when the limit resets, in Unix milliseconds.
func (a *Subject) resetAt() int64 { return a.Now + a.Limit.ResetAfter }

// Start readies f for a request, and reuses its memory. unsent lists the facts that the request's proxy does not send.
func (e *Env) Start(f *Frame, req *model.Request, unsent Unsent) {
	f.Match.Reset()
	*f = Frame{
		Request:    req,
		Match:      f.Match,
		Method:     req.Method,
		unsent:     unsent,
		routes:     e.Routes,
		attributes: f.attributes[:0],
		cachedLets: slices.Grow(f.cachedLets[:0], e.letSlots)[:e.letSlots],
	}
	f.ForgetLets()
}

// Unsent says which of an Env's facts a proxy does not send, as happens when its config is older than the policy.
// It is parallel to Env.Facts: nil for a fact that is sent, and otherwise the failure that reading the fact gives.
// A nil Unsent means that all are sent.
type Unsent []ref.Val

// Unsent compares what a proxy sends with the facts that the policy needs.
func (e *Env) Unsent(proxy *model.Proxy) Unsent {
	unsent := make(Unsent, len(e.Facts))
	for i, fact := range e.Facts {
		if !proxy.Sends(fact) {
			unsent[i] = factNotSent(fact)
		}
	}
	return unsent
}

// first returns the failure for the first of the facts that is not sent, or nil if all are sent.
func (u Unsent) first(facts ...int) ref.Val {
	if u == nil {
		return nil
	}
	for _, fact := range facts {
		if u[fact] != nil {
			return u[fact]
		}
	}
	return nil
}

// CheckSent returns an UnknownError if the proxy does not send one of the facts. They are indexes from Env.Need.
func (f *Frame) CheckSent(facts ...int) error {
	if failure, ok := f.unsent.first(facts...).(*types.Err); ok {
		return safeError(failure)
	}
	return nil
}

// SetNow gives the frame the request's time, in Unix milliseconds. Until then, reading `now` fails.
func (f *Frame) SetNow(now int64) {
	f.now = now
	f.hasNow = true
}
