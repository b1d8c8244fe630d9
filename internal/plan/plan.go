// Package plan says what the engine needs of a policy, whatever language it was written in.
// A planner is pure: it writes programs and words their results, and never runs one.
package plan

import (
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// Planner is one domain's rules. It is safe for concurrent use.
type Planner interface {
	Needs() *model.Needs

	// Plan turns a request into a program. Its only errors are of type model.InputError.
	Plan(req *model.Request, now int64) (Plan, error)

	// Settle turns a receipt and its request's outcome into what is left to do.
	Settle(receipt []byte, outcome *model.Outcome, now int64) (Settlement, error)

	// Recover makes up the receipt of a request whose decision was lost. Settling it
	// frees slots and charges the outcome, and gives nothing back.
	Recover(req *model.Request, now int64) ([]byte, error)

	// ReleaseWindow is how long a slot can wait for a release by name, or 0 if none can.
	ReleaseWindow() int64
}

// Plan is one request between its planning and its decision.
type Plan interface {
	// Program returns the program, and memory for its result.
	Program() (*step.Program, *step.Result)
	// Word fills an empty decision from the result or, if d.Outage is set, without it.
	Word(d *model.Decision)
	// Free gives the plan's memory back. The decision stays valid.
	Free()
}

// Settlement is what the end of a request changes.
type Settlement struct {
	// Program has no tests, and all its writes run on step.Admitted.
	Program step.Program
	// Named are the slots that stay taken until the application releases them.
	Named []NamedSlot
	Notes []model.Note
}

// NamedSlot is a lease in the settlement's domain and partition that a release of Name ends.
type NamedSlot struct {
	Name  string
	Key   string
	ID    string
	Until int64
}
