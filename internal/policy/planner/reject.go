package planner

import (
	"errors"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
)

// rejectRule handles a rule that failed on something that the client sent, so that no client can skip a limit.
func (p *plan) rejectRule(rule *policy.Rule, cause error) {
	p.setReasonInCaseSkipped(rule, cause.Error())
	for _, limit := range rule.Limits {
		if !p.skipsAsPreflight(limit) {
			p.reject(limit, p.rejectionFor(limit, cause))
		}
	}
}

// rejectionFor returns the built-in refusal for a client's mistake.
func (p *plan) rejectionFor(limit *policy.Limit, cause error) *policy.Refusal {
	if errors.Is(cause, errNoLength) {
		return p.policy.BuiltIn.LengthRequired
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
