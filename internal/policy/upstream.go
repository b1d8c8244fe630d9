package policy

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// UpstreamRule has what the upstream gets, on the admitted requests that its Selector selects.
type UpstreamRule struct {
	Selector
	Headers []HeaderTemplate
	Fields  []BodyField
	// GuardedExprs are those of the rule's expressions that can fail with expr.ErrAmbiguousPath.
	GuardedExprs []*expr.Expr
}

// BodyField is a field that the policy sets in a request's JSON.
type BodyField struct {
	// Path has the keys that lead to the field, and then its own.
	Path  []string
	Value *expr.Expr
}

func (c *compiler) compileUpstream() {
	for i := range c.spec.Upstream {
		spec := &c.spec.Upstream[i]
		if spec.Event != nil || spec.Descriptor != nil {
			c.Errorf(spec.At, "select by route, host or when", "upstream headers are for requests, not events or descriptors")
		}
		if spec.Headers == nil && spec.Body == nil {
			c.Errorf(spec.At, "add `headers` or `body`", "this entry gives the upstream nothing")
		}
		earlierGuarded := len(c.guardedExprs)
		rule := UpstreamRule{
			Selector: c.compileSelector(&spec.Selector, spec.At),
			Headers:  c.compileHeaders(spec.Headers, expr.Limiting|expr.Forwarding, "content-type"),
			Fields:   c.compileBodyFields(spec.Body, c.routeList(spec.Route)),
		}
		rule.GuardedExprs = c.guardedExprs[earlierGuarded:]
		// No other spelling of a path may get what the upstream trusts.
		route.Enforce(rule.Routes)
		route.Enforce(rule.Except)
		for _, header := range rule.Headers {
			c.needs.UpstreamHeaders = append(c.needs.UpstreamHeaders, header.Name)
		}
		c.Upstream = append(c.Upstream, rule)
	}
}

// compileBodyFields compiles the `body` of an upstream rule that names some routes, or none.
func (c *compiler) compileBodyFields(entries []yamlsrc.Entry[value], routes []*route.Route) []BodyField {
	if len(entries) == 0 {
		return nil
	}
	// Changing a body needs all that reading it does.
	c.expressionIn(entries[0].Key, "body.bytes()", expr.Limiting)
	c.Env.Need(model.FactBodyEdit, "")
	for _, r := range routes {
		if len(c.Env.BodyRoutes) > 0 && !slices.ContainsFunc(c.Env.BodyRoutes, r.Overlaps) {
			c.Errorf(entries[0].Key, "list the route under `bodies`", "no body is read on `%s`", r.Text)
		}
	}

	var fields []BodyField
	for _, entry := range entries {
		path := strings.Split(entry.Key.Text(), ".")
		if slices.Contains(path, "") {
			c.Errorf(entry.Key, "write keys joined by dots, such as stream_options.include_usage",
				"`%s` has an empty key", entry.Key.Text())
		}
		value := c.shownExpression(entry.Value, expr.Limiting, expr.Bool, expr.Int, expr.Double, expr.String)
		fields = append(fields, BodyField{Path: path, Value: value})
	}
	return fields
}
