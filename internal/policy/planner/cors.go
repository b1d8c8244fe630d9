package planner

import (
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
)

// readOrigin finds out whether the request is from one of the policy's `cors` origins, and whether it is a preflight.
// If Envoy does not send enough to tell, it is neither.
func (p *plan) readOrigin() {
	cors := p.policy.CORS
	if cors == nil {
		return
	}
	p.fromOrigin, _ = cors.FromOrigin.BoolOrDefault(&p.frame, false)
	if p.fromOrigin {
		likePreflight, _ := cors.LikePreflight.BoolOrDefault(&p.frame, false)
		p.preflight = likePreflight && p.frame.Request.Body.Text == "" && !p.hasCredential()
	}
}

// hasCredential reports whether the request has an identity from an auth filter, or text to look up in a secret table.
func (p *plan) hasCredential() bool {
	identified := slices.ContainsFunc(p.frame.Request.Identity, func(part model.Entry) bool { return part.Value != "" })
	credentials := p.policy.Env.Credentials(&p.frame)
	return identified || slices.ContainsFunc(credentials, func(text string) bool { return text != "" })
}

// planPreflightLimit plans the built-in limit on preflights. It comes after the policy's rules, so that their limits
// choose the partition.
func (p *plan) planPreflightLimit(top branch) {
	switch cors := p.policy.CORS; {
	case p.preflight:
		p.planRule(&cors.PreflightRule, top)
	case cors != nil:
		p.setReasonInCaseSkipped(&cors.PreflightRule, "it is only for the preflights of the `cors` origins")
	}
}

// skipsAsPreflight reports whether the request is a preflight, and preflights are exempt from a limit.
func (p *plan) skipsAsPreflight(limit *policy.Limit) bool {
	return p.preflight && !limit.MeetsPreflights()
}

// wouldApply reports whether a limit would apply to a preflight, if preflights were not exempt from it. Such a limit
// still ends its `first` block, so that a later `deny`, which is meant for other requests, does not refuse the
// preflight.
func (p *plan) wouldApply(limit *policy.Limit) bool {
	caller, applies, err := cellkey.AppendCaller(nil, p.policy, limit, &p.frame)
	if applies && err == nil {
		applied := appliedLimit{claim: claim{limit: limit, caller: caller}, descriptor: noDescriptor}
		applies, err = p.evalAmounts(&applied)
	}
	if err != nil {
		return !isUnknown(err)
	}
	return applies
}

// addCORSHeaders lets a page from one of the policy's origins read a decision's headers, and all of a refusal.
// Whether a page may read the upstream's response is for the upstream to say.
func (p *plan) addCORSHeaders(d *model.Decision) {
	if !p.fromOrigin {
		return
	}
	add := func(name, value string) {
		if value != "" && d.Headers.Get(name) == "" {
			d.Headers = append(d.Headers, model.Header{Name: name, Value: value})
		}
	}

	if len(d.Headers) > 0 {
		add(model.ExposeHeader, p.policy.CORS.Exposed)
	}
	if d.Allowed {
		return
	}
	add("vary", "origin")
	if p.policy.CORS.AnyOrigin {
		add("access-control-allow-origin", "*") // A page that sent cookies then cannot read the refusal.
		return
	}
	add("access-control-allow-origin", p.frame.Request.Headers.Get("origin"))
	add("access-control-allow-credentials", "true")
}
