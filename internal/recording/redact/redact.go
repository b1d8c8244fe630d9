package redact

import (
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/planner"
)

// ForRecording returns a request as a recording holds it.
func ForRecording(p *planner.Planner, key Key, live *model.Request) model.Request {
	return newRedactor(p, key).request(live)
}

// Redact is for showing a request to the person who made it. The segments of the path that the policy does not read
// stay readable, and the stand-ins are the same on every run, so they are no proof against guessing.
func Redact(p *planner.Planner, live *model.Request) model.Request {
	r := newRedactor(p, "")
	r.showsPath = true
	return r.request(live)
}

// redactor redacts one request or one outcome.
type redactor struct {
	planner *planner.Planner
	env     *expr.Env
	key     Key
	// showsPath is set to keep the segments of the path that the policy does not read.
	showsPath bool

	// findings stays empty for an outcome.
	findings
	// secrets is nil until something is hidden.
	secrets Secrets
}

func newRedactor(p *planner.Planner, key Key) *redactor {
	return &redactor{planner: p, env: p.Env, key: key}
}

// request returns a redacted copy of a request, and does not change the original.
func (r *redactor) request(live *model.Request) model.Request {
	r.findings = examine(r.planner, live)
	redacted := model.Request{
		Domain:      live.Domain,
		Peek:        live.Peek,
		Method:      live.Method,
		Host:        live.Host,
		Address:     live.Address,
		Event:       live.Event,
		Path:        r.withOverrides(r.target(live.Path), live),
		Headers:     r.requestHeaders(live.Headers),
		Identity:    r.identity(live.Identity),
		Descriptors: r.descriptors(live.Descriptors),
		Body:        r.body(live.Body),
		Attributes:  r.attributes(live.Attributes),
	}
	if r.secrets != nil {
		redacted.Secrets = r.secrets
		r.recordRuledOut(&redacted)
		r.recordCallSites(*live, redacted)
	}
	return redacted
}

// requestHeaders keeps the headers that the policy reads, and the mark of a body with no length.
func (r *redactor) requestHeaders(headers model.Headers) model.Headers {
	var kept model.Headers
	for _, header := range headers {
		if header.Name == model.BodyFollowsHeader && header.Value != "" {
			kept = append(kept, model.Header{Name: header.Name, Value: "true"})
			continue
		}
		if !slices.Contains(r.planner.Needs().Facts, model.Fact{Kind: model.FactHeader, Name: header.Name}) {
			continue
		}
		kept = append(kept, model.Header{Name: header.Name, Value: r.requestHeader(header)})
	}
	return kept
}

// identity keeps the parts that the policy declares, and hides those that it declares secret.
func (r *redactor) identity(entries []model.Entry) []model.Entry {
	var kept []model.Entry
	for _, part := range r.env.Identity {
		i := slices.IndexFunc(entries, func(entry model.Entry) bool { return entry.Key == part.Name })
		if i < 0 {
			continue
		}
		entry := entries[i]
		if part.Secret {
			entry.Value = r.hide(entry.Value)
		}
		kept = append(kept, entry)
	}
	return kept
}

// descriptors keeps every key, and the values of the entries that the policy reads.
func (r *redactor) descriptors(descriptors []model.Descriptor) []model.Descriptor {
	var redacted []model.Descriptor
	for _, descriptor := range descriptors {
		descriptor.Entries = slices.Clone(descriptor.Entries)
		for i := range descriptor.Entries {
			entry := &descriptor.Entries[i]
			if r.env.ReadsEntry(entry.Key) {
				entry.Value = r.text(entry.Value)
			} else {
				entry.Value = ""
			}
		}
		redacted = append(redacted, descriptor)
	}
	return redacted
}

// body keeps the skeleton of a body that the policy reads. Of any other, it keeps only whether it was too large.
func (r *redactor) body(body model.Body) model.Body {
	switch {
	case r.readsBody:
		return model.Body{State: body.State, Text: r.skeleton("", body.Text)}
	case len(body.Text) > r.planner.Needs().MaxBody:
		return model.Body{State: model.BodyTooLarge}
	default:
		return model.Body{State: body.State}
	}
}
