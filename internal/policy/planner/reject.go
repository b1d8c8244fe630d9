package planner

import (
	"errors"
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
)

// rejectRule rejects a request on which one of a rule's expressions failed. Skipping the rule would let a client avoid
// a limit by sending bad input.
func (p *plan) rejectRule(rule *policy.Rule, cause error) {
	p.setReasonInCaseSkipped(rule, cause.Error())
	for _, limit := range rule.Limits {
		if !p.skipsAsPreflight(limit) {
			p.reject(limit, p.rejectionFor(limit, cause))
		}
	}
}

// rejectIfAmbiguousToUpstreamRule rejects a request whose path or method is ambiguous to a test in an upstream rule.
// Upstream rules are applied after the program has run, which is too late to refuse.
func (p *plan) rejectIfAmbiguousToUpstreamRule() {
	for i := range p.policy.Upstream {
		rule := &p.policy.Upstream[i]
		if p.rejection == nil && len(rule.GuardedExprs) > 0 && p.isAmbiguousTo(rule) {
			p.rejection = p.policy.BuiltIn.AmbiguousPath
		}
	}
	p.frame.Scope = expr.Scope{}
}

func (p *plan) isAmbiguousTo(rule *policy.UpstreamRule) bool {
	selects, err := p.selectsUpstreamRule(rule)
	if !selects {
		return errors.Is(err, expr.ErrAmbiguousPath)
	}
	return slices.ContainsFunc(rule.GuardedExprs, func(test *expr.Expr) bool {
		_, _, err := test.Text(&p.frame)
		return errors.Is(err, expr.ErrAmbiguousPath)
	})
}

// rejectionFor returns the built-in refusal for a client's mistake.
func (p *plan) rejectionFor(limit *policy.Limit, cause error) *policy.Refusal {
	if errors.Is(cause, errNoLength) {
		return p.policy.BuiltIn.LengthRequired
	}
	if errors.Is(cause, expr.ErrAmbiguousPath) {
		return p.policy.BuiltIn.AmbiguousPath
	}
	if errors.Is(cause, cellkey.ErrTwoCallers) {
		return p.policy.BuiltIn.AmbiguousCredentials
	}
	p.note(model.NoteExpressionFailed, limit.Name,
		"an expression of this limit failed or gave a bad value, which refuses the request as invalid")
	return p.policy.BuiltIn.InvalidRequest
}

// reject gives the request a built-in refusal on behalf of a limit, unless that limit is in shadow.
func (p *plan) reject(limit *policy.Limit, rejection *policy.Refusal) {
	if inShadow(limit, &p.frame) {
		p.shadowRejections = append(p.shadowRejections, limit.Name)
	} else if p.rejection == nil {
		p.rejection = rejection
	}
}
