package planner

import (
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/template"
)

// Explanation is how a policy reads one request.
type Explanation struct {
	// Routes are those that match, the most specific first.
	Routes []string
	// Values are the route's captures, as params.NAME, and the policy's `let` variables.
	Values []model.Entry
	// Rejection names the built-in refusal that answers before the store is asked, if one does.
	Rejection string
	// Limits has every limit, in order. One that applies to several descriptors comes once for each.
	Limits []LimitExplanation
}

// LimitExplanation says how a limit applies, or why it does not.
type LimitExplanation struct {
	Name string
	Line int
	// Reason says why the limit does not apply. The fields after Reason are set only if the limit does apply.
	Reason string

	// Kind names the kind of limit, such as "a clock window".
	Kind string
	Rank int
	// Per has the expressions that the limit counts per, and Caller their values as they are stored.
	Per, Caller []string
	Allow, Cost int64
	// Pause is the length of a cooldown or a penalty, in milliseconds.
	Pause int64
	// Alternative is set if the limit counts only when another has no room.
	Alternative bool
	Shadow      bool
}

// Explain plans a request and runs nothing. Its only errors are of type model.InputError.
func (pl *Planner) Explain(req *model.Request, now int64) (*Explanation, error) {
	p, err := pl.startPlan(req, now)
	if err != nil {
		return nil, err
	}
	defer p.Free()
	p.skipReasons = map[*policy.Limit]string{}
	p.planRules()

	explanation := &Explanation{Values: p.explainValues()}
	if p.rejection != nil {
		explanation.Rejection = p.rejection.Name
	}
	for _, matched := range p.frame.Match.Routes {
		explanation.Routes = append(explanation.Routes, matched.Text)
	}
	for _, limit := range pl.AllLimits {
		explanation.Limits = append(explanation.Limits, p.explainLimit(limit)...)
	}
	return explanation, nil
}

func (p *plan) explainValues() []model.Entry {
	var values []model.Entry
	for _, capture := range p.policy.Env.Routes.Captures() {
		if value := p.frame.Match.Capture(nil, capture); value != "" {
			quoted := template.AsJSONString(nil, value, true)
			values = append(values, model.Entry{Key: "params." + capture, Value: string(quoted)})
		}
	}
	p.policy.Env.Lets(&p.frame, func(name, value string) {
		values = append(values, model.Entry{Key: name, Value: value})
	})
	return values
}

// explainLimit returns one explanation for each time that a limit applies, or else one that says why it does not.
func (p *plan) explainLimit(limit *policy.Limit) []LimitExplanation {
	var explanations []LimitExplanation
	for _, applied := range p.applied {
		if applied.limit != limit {
			continue
		}
		explanation := LimitExplanation{
			Name:        limit.Name,
			Line:        limit.At.Line(),
			Kind:        limit.Kind.String(),
			Rank:        int(limit.Rank),
			Per:         limit.PerTexts(),
			Caller:      cellkey.CallerValues(limit, string(applied.caller)),
			Allow:       applied.allowance,
			Alternative: applied.primary != noPrimary,
			Shadow:      applied.inShadow || p.policyInShadow,
		}
		if applied.isMeter() {
			explanation.Allow = 0
		}
		if limit.Kind.IsPause() {
			explanation.Pause = applied.pauseMillis
		} else {
			explanation.Cost = applied.cost
		}
		explanations = append(explanations, explanation)
	}
	if len(explanations) == 0 {
		return []LimitExplanation{{Name: limit.Name, Line: limit.At.Line(), Reason: p.skipReasons[limit]}}
	}
	return explanations
}
