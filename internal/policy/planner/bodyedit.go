package planner

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/rawjson"
)

// setBodyFields sets some fields in the body that the upstream gets. It leaves alone a body that is no JSON object.
func (p *plan) setBodyFields(d *model.Decision, fields []policy.BodyField) {
	if len(fields) == 0 || p.policyInShadow {
		return // A policy in shadow edits no body, since the edit could change the client's response.
	}
	if proxy := p.frame.Request.Proxy; !proxy.Sends(model.Fact{Kind: model.FactBodyEdit}) {
		if !proxy.IsReplayed() {
			p.note(model.NoteFactNotSent, "", "only ext_proc can set a field of the body; generate Envoy's config again")
		}
		return
	}
	if !rawjson.Valid(p.frame.Body) || !gjson.Parse(p.frame.Body).IsObject() {
		return
	}

	for _, field := range fields {
		value, ok := jsonOf(field.Value, &p.frame)
		if !ok {
			p.note(model.NoteExpressionFailed, "", "an expression for a field of the body failed; the field was not set")
			continue
		}
		d.UpstreamBody = rawjson.SetField(cmp.Or(d.UpstreamBody, p.frame.Body), field.Path, value)
	}
}

// jsonOf returns an expression's value as JSON.
func jsonOf(e *expr.Expr, frame *expr.Frame) (value string, ok bool) {
	text, ok, err := e.Text(frame)
	if !ok || err != nil {
		return "", false
	}
	if e.Is(expr.String) {
		return rawjson.Quote(text), true
	}
	return text, jsontext.Value(text).IsValid() // JSON has no infinity.
}
