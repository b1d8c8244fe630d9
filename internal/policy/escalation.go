package policy

import (
	"slices"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
)

// Escalation tightens a clock window, stage by stage, for a caller who keeps exceeding it.
type Escalation struct {
	When   *expr.Expr
	Stages []Stage
}

// Stage is one of the `steps` of an escalation. It begins once the caller has been refused in After windows in a row.
// It sets the allowance to Allow for Seconds or, if it is the last stage, may Start a penalty instead.
type Stage struct {
	After          int64
	Allow, Seconds *expr.Expr
	Start          *Limit
}

func (c *compiler) compileEscalation(limit *Limit, rule *syntax.Rule) {
	spec := rule.Escalate
	if spec == nil {
		return
	}
	escalation := &Escalation{
		When:   c.expression(spec.When, expr.Limiting, expr.Bool),
		Stages: make([]Stage, len(spec.Steps)),
	}
	for i, step := range spec.Steps {
		escalation.Stages[i] = c.compileStage(&step, i == len(spec.Steps)-1)
		if step.Start.Set() {
			c.links = append(c.links, func() { escalation.Stages[i].Start = c.findPenalty(step.Start, limit) })
		}
	}
	if limit.Borrow || rule.Otherwise != nil {
		c.Errorf(spec.At, "escalate on a limit of its own", "`escalate` goes with neither `borrow` nor `otherwise`")
	}
	limit.Escalation = escalation
}

func (c *compiler) compileStage(spec *syntax.Step, isLast bool) Stage {
	tightens := spec.Allow.Set() && spec.For.Set() && !spec.Start.Set()
	startsPenalty := spec.Start.Set() && isLast && !spec.Allow.Set() && !spec.For.Set()
	if !tightens && !startsPenalty {
		c.Errorf(spec.At, "give it `allow` and `for` or, if it is the last, `start`",
			"this step does not say one thing to do")
	}
	return Stage{
		After:   int64(spec.After.Int(1)),
		Allow:   c.quantity(spec.Allow, spec.Allow.Text(), expr.Int),
		Seconds: c.seconds(spec.For),
	}
}

// findPenalty returns the penalty that the escalation of starter names, or nil if the name is wrong.
func (c *compiler) findPenalty(name value, starter *Limit) *Limit {
	penalty, ok := find(c, "limit", name, c.limitsByName)
	if !ok {
		return nil
	}
	if penalty.Kind != Penalty {
		c.Errorf(name, "name a limit that has `penalty`", "`%s` is %s", penalty.Name, penalty.Kind)
		return nil
	}
	penalty.canStart = true

	if slices.Contains(starter.Per, nil) {
		return penalty // The starter's `per` has a mistake of its own.
	}
	for _, part := range penalty.Per {
		if part != nil && indexOfExpression(starter.Per, part) < 0 {
			c.Errorf(name, "count the penalty per what this limit counts per, or a part of that",
				"`%s` counts per %s, and this limit does not", penalty.Name, part.Source)
		}
	}
	return penalty
}
