package planner

import (
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/template"
)

// chosenRefusal is why a request is refused, and how the client is told.
type chosenRefusal struct {
	refusal *policy.Refusal
	// by is the limit that refused. For a built-in refusal, by.limit is nil and by.state has only the refusal's name.
	by appliedLimit
	// retryAfter is what the Retry-After header says, in milliseconds, or 0 if there is to be no such header.
	retryAfter int64
}

// Render implements engine.Plan.
func (p *plan) Render(d *model.Decision) {
	var refused *chosenRefusal
	if d.StoreErr == nil {
		p.readStates(d)
		p.frame.Limits = d.Limits
		refused = p.findRefusal(d)
	} else {
		refused = p.findOutageRefusal()
		p.applied = p.applied[:0] // Nothing is known of any limit.
	}
	d.Shadowed = append(d.Shadowed, p.shadowRejections...)

	switch {
	case refused == nil:
		p.writeReceipt(&d.Receipt)
		d.Delay = p.delay()
		p.renderAdmission(d)
	case p.policyInShadow:
		d.Shadowed = append(d.Shadowed, refused.by.state.Name)
		p.writeReceipt(&d.Receipt)
		p.renderAdmission(d)
	default:
		if refused.refusal.LimitHeaders {
			p.addHeaderSets()
		}
		p.renderRefusal(d, refused)
	}
	p.addCORSHeaders(d)
	d.Notes = append(d.Notes, p.notes...)
}

// findRefusal returns nil if the request is admitted. If the request started a penalty, it adds that to d.Limits.
func (p *plan) findRefusal(d *model.Decision) *chosenRefusal {
	if p.rejection != nil {
		return builtInRefusal(p.rejection)
	}
	if p.result.Admitted() {
		return nil
	}
	by, retryAfter := p.refuser()
	if p.isUnknownBalance(by.limit) {
		return builtInRefusal(p.policy.BuiltIn.Unavailable)
	}
	if p.answersWithPenalty(by.penaltyStart) {
		// The penalty was not yet in force when it was tested, so readStates left it out.
		d.Limits = append(d.Limits, by.state)
	}
	refusal := by.limit.Refusal
	if p.event != nil && p.event.Refusal != nil && retryAfter > 0 {
		refusal = p.event.Refusal
	}
	return &chosenRefusal{refusal: refusal, by: by, retryAfter: retryAfter}
}

// findOutageRefusal returns nil if the request is admitted although the store failed.
func (p *plan) findOutageRefusal() *chosenRefusal {
	refusesInOutage := func(applied appliedLimit) bool {
		return applied.limit.Outage == policy.OutageRefuse && !applied.inShadow
	}
	if slices.ContainsFunc(p.applied, refusesInOutage) {
		return builtInRefusal(p.policy.BuiltIn.Unavailable)
	}
	return nil
}

func builtInRefusal(refusal *policy.Refusal) *chosenRefusal {
	by := appliedLimit{descriptor: noDescriptor, state: model.LimitState{Name: refusal.Name}}
	return &chosenRefusal{refusal: refusal, by: by}
}

func (p *plan) renderAdmission(d *model.Decision) {
	d.Allowed = true
	p.addHeaderSets()
	d.Headers = p.headers.moveTo(d.Headers)
	p.applyUpstreamRules(d)
	d.UpstreamHeaders = p.headers.moveTo(d.UpstreamHeaders)
}

func (p *plan) renderRefusal(d *model.Decision, chosen *chosenRefusal) {
	refusal := chosen.refusal
	d.Status = refusal.Status
	d.RefusedBy = chosen.by.state.Name

	if refusal.RetryAfter && chosen.retryAfter > 0 {
		p.headers.addNumber("retry-after", model.Seconds(chosen.retryAfter))
	}
	p.setTemplateSubject(&chosen.by, chosen.retryAfter)
	p.addHeaders(refusal.Headers)
	d.Headers = p.headers.moveTo(d.Headers)

	// The headers have left their buffer, so the body can use its memory.
	d.Body = string(p.appendTemplate(p.headers.values, refusal.Body))
}

// applyUpstreamRules adds the headers, and sets the fields, of every upstream rule that selects the request.
func (p *plan) applyUpstreamRules(d *model.Decision) {
	p.frame.Subject = expr.Subject{}
	for i := range p.policy.Upstream {
		rule := &p.policy.Upstream[i]
		if selects, _ := p.selectsUpstreamRule(rule); selects {
			p.addHeaders(rule.Headers)
			p.setBodyFields(d, rule.Fields)
		}
	}
}

// selectsUpstreamRule reports whether an upstream rule applies to the request, and sets the frame's scope for it.
func (p *plan) selectsUpstreamRule(rule *policy.UpstreamRule) (bool, error) {
	if p.event != nil {
		return false, nil
	}
	p.frame.Scope = expr.Scope{}
	mismatch, err := matchSelector(&rule.Selector, &p.frame)
	if err != nil || mismatch != "" {
		return false, err
	}
	return rule.When.BoolOrDefault(&p.frame, true)
}

// setTemplateSubject chooses the limit that templates describe, as in ${limit.name}.
func (p *plan) setTemplateSubject(applied *appliedLimit, wait int64) {
	frame := &p.frame
	frame.Scope = p.scopeOf(applied)
	frame.Subject = expr.Subject{Limit: applied.state, Now: p.program.Now, Wait: wait}
	if applied.limit != nil {
		frame.Subject.With = applied.limit.With
	}
}

func (p *plan) addHeaders(headers []policy.HeaderTemplate) {
	for i := range headers {
		p.headers.values = p.appendTemplate(p.headers.values, headers[i].Value)
		p.headers.endValue(headers[i].Name)
	}
}

// appendTemplate appends a template's text to buf.
func (p *plan) appendTemplate(buf []byte, t template.Template) []byte {
	buf, ok := t.Render(buf, &p.frame)
	if !ok {
		p.note(model.NoteExpressionFailed, p.frame.Subject.Limit.Name,
			"an expression in a header or a body failed, or reads what Envoy does not send; it was left empty")
	}
	return buf
}
