package engine

import (
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// Planner is one domain's rules. It turns requests into programs, and their results into decisions.
// It touches no store, reads no clock, and is safe for concurrent use.
type Planner interface {
	// Needs returns the domain's name, and what its rules ask of the proxy.
	Needs() *model.Needs

	// Names lists every name that a decision can give a limit or a refusal.
	Names() []string

	// Plan turns a request into a program. Its only errors are of type model.InputError.
	Plan(req *model.Request, now int64) (Plan, error)

	// Settle fills an empty settlement with the changes that a request's receipt and outcome call for.
	Settle(receipt []byte, outcome *model.Outcome, settlement *Settlement) error

	// RebuildReceipt works out a receipt from the facts of a request whose decision the proxy never got. Settling that
	// receipt frees the request's slots, or stores the names by which they will be released.
	// It also applies `charge` and `restart`.
	// It refunds no cost to a window, a bucket or a balance, since the store may never have seen the request.
	RebuildReceipt(req *model.Request, now int64) ([]byte, error)

	// LongestReleaseTimeout is the longest time for which a slot can wait to be released by name, or 0 if none can.
	LongestReleaseTimeout() int64
}

// Releaser is a Planner that has limits whose slots are released by name.
// The key of such a limit's cell starts with the limit's name and a colon.
type Releaser interface {
	// ReleaseExpression returns the text of a limit's `release`, the expression that names its slots.
	// ok is false if there is no such limit, or if the limit has no `release`.
	ReleaseExpression(limit string) (expression string, ok bool)
}

// BodyReader is a Planner that reads some requests' bodies.
type BodyReader interface {
	// ReadsBody reports whether deciding a request needs its body. req has no body yet.
	ReadsBody(req *model.Request) bool
}

// OtherDomains is the domain of a planner that takes the calls of every domain without a planner of its own.
const OtherDomains = "(other)"

// Plan is one request between its planning and its decision.
type Plan interface {
	// ProgramAndResult returns the program, and the memory for its result, which running the program overwrites.
	ProgramAndResult() (*step.Program, *step.Result)

	// Render writes the decision that the result calls for into d.
	// The engine has already set d.StoreErr if the store failed, and there is then no result.
	Render(d *model.Decision)

	// Free gives the plan's memory back. The decision stays valid.
	Free()
}

// MultiPlan is a Plan whose cells can lie in several partitions, so that it takes several programs and is not atomic.
// The program that its ProgramAndResult returns is empty.
type MultiPlan interface {
	Plan

	// NextRound returns the next programs and memory for their results, or none when the plan can be rendered.
	// The programs of one partition run in order, and all have run before NextRound is called again.
	NextRound() ([]step.Program, []step.Result)
}

// Settlement is what the end of a request changes.
type Settlement struct {
	// Program, as the planner fills it, has no test that can refuse.
	Program step.Program
	// Named are the slots that stay taken until the application releases them.
	Named []NamedSlot
	Notes []model.Note
	// Watches are called with the program's result, and return the notices that are then due.
	Watches []func(*step.Result) []model.Notice
	// Keys is memory for the keys of the program's cells.
	Keys []byte
}

// Reset empties the settlement and keeps its memory.
func (s *Settlement) Reset(domain string, now int64) {
	s.Program.Reset(domain, now)
	s.Named = s.Named[:0]
	s.Notes = s.Notes[:0]
	s.Watches = s.Watches[:0]
	s.Keys = s.Keys[:0]
}

// NamedSlot is a slot that the application releases by a name, such as the id of an invoice.
type NamedSlot struct {
	Name string
	// Key is the key of the slot's cell, in the settlement's partition, and ID is the slot's lease in that cell.
	Key string
	ID  string
	// AdmittedAt is when the slot was taken, or 0 if its receipt does not say.
	AdmittedAt int64
	// Until is when the slot lapses if it is not released.
	Until int64
}
