package policy

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/policy/template"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// Refusal is a named answer to a request that is refused.
type Refusal struct {
	Name    string
	Status  int
	Headers []HeaderTemplate
	Body    template.Template
	// RetryAfter says whether Retry-After is sent, where waiting helps.
	RetryAfter bool
	// LimitHeaders says whether the limits' header sets are sent.
	LimitHeaders bool
	// Note is for the public page.
	Note string
}

// BuiltInRefusals answer a request that cannot be put to its limits. A policy replaces one by using its name.
type BuiltInRefusals struct {
	AmbiguousCredentials, AmbiguousPath, InvalidRequest, LengthRequired, PayloadTooLarge, Unavailable *Refusal
}

const builtInRefusalsText = `
default: {json: {code: rate_limited, message: Too many requests., limit: "${limit.name}"}}
no_credit: {json: {code: no_credit, message: There is not enough credit., limit: "${limit.name}"}}
ambiguous_credentials:
  status: 400
  json: {code: ambiguous_credentials, message: The request carries more than one credential. Send only one.}
ambiguous_path:
  status: 400
  json: {code: ambiguous_path, message: The path can be read in more than one way. Send it in its plain form.}
invalid_request:
  status: 400
  json: {code: invalid_request, message: The request holds a value that its rate limits cannot read.}
length_required:
  status: 411
  json: {code: length_required, message: The request needs a Content-Length header.}
payload_too_large:
  status: 413
  json: {code: payload_too_large, message: The request's body is too large.}
unavailable:
  status: 503
  json: {code: rate_limiter_unavailable, message: The request's rate limits cannot be checked right now.}
`

// compileRefusals compiles the built-in refusals, and then the policy's own, which may replace them.
func (c *compiler) compileRefusals() {
	var builtIn []yamlsrc.Entry[syntax.Refusal]
	file, document := yamlsrc.Parse("built-in", []byte(builtInRefusalsText))
	yamlsrc.Decode(file, document, &builtIn)

	for _, entry := range slices.Concat(builtIn, c.spec.Refusals) {
		name := c.name(entry.Key)
		c.refusalsByName[name] = c.compileRefusal(name, &entry.Value)
	}

	// A policy's own default has the format that its clients expect, so it beats the built-in answer of a balance.
	if c.hasOwnRefusal("default") && !c.hasOwnRefusal("no_credit") {
		c.refusalsByName["no_credit"] = c.refusalsByName["default"]
	}
}

func (c *compiler) hasOwnRefusal(name string) bool {
	return slices.ContainsFunc(c.spec.Refusals, func(e yamlsrc.Entry[syntax.Refusal]) bool { return e.Key.Text() == name })
}

func (c *compiler) compileRefusal(name string, spec *syntax.Refusal) *Refusal {
	refusal := &Refusal{
		Name:         name,
		Status:       spec.Status.Int(http.StatusTooManyRequests),
		RetryAfter:   spec.RetryAfter.Is(true),
		LimitHeaders: spec.LimitHeaders.Is(true),
		Note:         spec.Note.Text(),
	}
	body, contentType := c.compileRefusalBody(spec)
	refusal.Body = body
	if contentType != "" {
		text := template.Template{{Literal: string(template.AsHeader(nil, contentType, true))}}
		refusal.Headers = append(refusal.Headers, HeaderTemplate{Name: "content-type", Value: text})
	}
	refusal.Headers = append(refusal.Headers, c.compileHeaders(spec.Headers, expr.Rendering, "")...)
	return refusal
}

// compileRefusalBody returns an empty content type if the refusal has no body.
func (c *compiler) compileRefusalBody(spec *syntax.Refusal) (body template.Template, contentType string) {
	bodies := 0
	if spec.JSON.Set() {
		bodies++
		body = c.templates().JSON(spec.JSON)
		contentType = cmp.Or(c.spec.JSONContentType.Text(), "application/json")
	}
	if spec.Text.Set() {
		bodies++
		body = c.templates().Text(spec.Text)
		contentType = "text/plain; charset=utf-8"
	}
	if spec.HTML.Set() {
		bodies++
		body = c.templates().HTML(spec.HTML)
		contentType = "text/html"
	}
	if bodies > 1 {
		c.Errorf(spec.At, "keep one of `json`, `text` and `html`", "this refusal has more than one body")
	}
	return body, contentType
}

// useRefusalOfLimit returns the refusal that a limit's `refuse` names or, without that key, the default one.
func (c *compiler) useRefusalOfLimit(name value, isBalance bool) *Refusal {
	if name.Set() {
		return c.useNamedRefusal(name)
	}
	if isBalance {
		return c.useRefusal(c.refusalsByName["no_credit"])
	}
	return c.useRefusal(c.refusalsByName["default"])
}

// useNamedRefusal returns nil if the name is left out or wrong.
func (c *compiler) useNamedRefusal(name value) *Refusal {
	refusal, ok := find(c, "refusal", name, c.refusalsByName)
	if !ok {
		return nil
	}
	return c.useRefusal(refusal)
}

// useRefusal makes sure that Envoy can deliver a refusal's status and headers, and returns the refusal.
func (c *compiler) useRefusal(refusal *Refusal) *Refusal {
	c.needs.Statuses = append(c.needs.Statuses, refusal.Status)
	c.needClientHeaders(refusal.Headers)
	if refusal.RetryAfter {
		c.needs.ClientHeaders = append(c.needs.ClientHeaders, "retry-after")
	}
	return refusal
}

// useBuiltInRefusals fills in the policy's BuiltIn. Envoy is set up only for those that a client can get.
func (c *compiler) useBuiltInRefusals() {
	readsBodies := slices.ContainsFunc(c.Env.Facts, func(fact model.Fact) bool { return fact.Kind == model.FactBody })
	var countsPerHeader, readsNumbers, anyStrict, anyStrictEnforced bool
	for _, limit := range c.AllLimits {
		for _, part := range limit.Per {
			countsPerHeader = countsPerHeader || len(part.Headers) > 0
		}
		readsNumbers = readsNumbers || limit.Cost != nil || limit.Renews != nil
		strict := limit.Outage == OutageRefuse
		anyStrict = anyStrict || strict
		anyStrictEnforced = anyStrictEnforced || strict && !limit.Shadow.AlwaysTrue()
	}
	c.needs.Shadow = c.Shadow.AlwaysTrue()
	c.needs.RefusesInOutage = anyStrictEnforced && !c.needs.Shadow

	needsLength := slices.ContainsFunc(c.AllLimits, (*Limit).NeedsLength)
	c.BuiltIn = BuiltInRefusals{
		AmbiguousCredentials: c.builtInRefusal("ambiguous_credentials", c.Env.ReadsCredentials() || countsPerHeader),
		AmbiguousPath:        c.builtInRefusal("ambiguous_path", c.routes.Strict() || c.Env.EnforcesMethod),
		InvalidRequest:       c.builtInRefusal("invalid_request", c.Env.CanFail || readsBodies || readsNumbers),
		LengthRequired:       c.builtInRefusal("length_required", needsLength),
		PayloadTooLarge:      c.builtInRefusal("payload_too_large", c.Env.EnforcesBody),
		Unavailable:          c.builtInRefusal("unavailable", anyStrict || len(c.directory.Tables) > 0),
	}
	if readsBodies {
		c.limitBodySize()
	} else {
		// Envoy need not buffer bodies that nothing reads.
		c.Env.BodyRoutes = nil
		c.needs.MaxBody = 0
	}
}

// builtInRefusal returns a copy of the named refusal that sends no Retry-After.
// reachable says whether a client of this policy can get it.
func (c *compiler) builtInRefusal(name string, reachable bool) *Refusal {
	refusal := *c.refusalsByName[name]
	refusal.RetryAfter = false
	if reachable {
		c.useRefusal(&refusal)
		c.BuiltInNames = append(c.BuiltInNames, name)
	}
	return &refusal
}

// limitBodySize denies bodies that are too large to read, unless only shadow limits read them.
func (c *compiler) limitBodySize() {
	c.needs.ShadowBodies = !c.Env.EnforcesBody || c.needs.Shadow
	if c.Env.EnforcesBody {
		c.BodyTooLarge = &Limit{
			Name:    "payload_too_large",
			Kind:    Deny,
			Index:   len(c.AllLimits),
			Rank:    uint8(c.spec.Bodies.Rank.Int(1)),
			Refusal: c.BuiltIn.PayloadTooLarge,
		}
	}
}
