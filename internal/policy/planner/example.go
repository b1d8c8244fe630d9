package planner

import (
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
)

// Example is a made-up state of a limit, from which the public page shows what clients get.
type Example struct {
	Request *model.Request
	Limit   *policy.Limit
	State   model.LimitState
	Now     int64
}

// ExampleHeaders renders one of the policy's header sets.
func (pl *Planner) ExampleHeaders(example Example, set int) model.Headers {
	p := pl.examplePlan(example)
	p.applied[0].headerSets = 1 << set
	p.addHeaderSets()
	return p.headers.moveTo(nil)
}

// ExampleRefusal renders a refusal by the example's limit, without the header sets.
func (pl *Planner) ExampleRefusal(example Example, refusal *policy.Refusal) *model.Decision {
	p := pl.examplePlan(example)
	wait := example.State.ResetAfter
	switch example.Limit.Kind {
	case policy.Deny, policy.OpenSlots:
		wait = 0
	case policy.Concurrent:
		wait = concurrentWait
	}

	decision := &model.Decision{}
	p.renderRefusal(decision, &chosenRefusal{refusal: refusal, by: p.applied[0], retryAfter: wait})
	return decision
}

func (pl *Planner) examplePlan(example Example) *plan {
	p := &plan{}
	p.reset(pl, example.Request, example.Now)
	p.applied = []appliedLimit{{claim: claim{limit: example.Limit}, descriptor: noDescriptor, state: example.State}}
	return p
}
