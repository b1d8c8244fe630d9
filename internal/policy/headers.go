package policy

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/template"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// HeaderTemplate is a header whose value has expressions in it. Name is in lower case.
type HeaderTemplate struct {
	Name  string
	Value template.Template
}

// HeaderSet is a group of headers that tells a client where it stands.
// The IETF set lists every limit that uses it. Any other set describes only its limit with the least left.
type HeaderSet []HeaderTemplate

// The built-in sets come first in Policy.HeaderSets. They have no templates: the planner renders them itself.
const (
	IETFSet = iota
	XRateLimitSet
)

// maxHeaderSets is the number of bits in Limit.HeaderSets.
const maxHeaderSets = 64

func (c *compiler) compileHeaderSets() {
	c.headerSetsByName = map[string]int{"ietf": IETFSet, "x-ratelimit": XRateLimitSet}
	c.HeaderSets = []HeaderSet{
		IETFSet:       {{Name: "ratelimit-policy"}, {Name: "ratelimit"}},
		XRateLimitSet: {{Name: "x-ratelimit-limit"}, {Name: "x-ratelimit-remaining"}, {Name: "x-ratelimit-reset"}},
	}
	for _, entry := range c.spec.HeaderSets {
		name := c.name(entry.Key)
		if _, taken := c.headerSetsByName[name]; taken {
			c.Errorf(entry.Key, "choose another name", "the header set `%s` is built in", name)
		} else if len(c.HeaderSets) == maxHeaderSets {
			c.Errorf(entry.Key, "let limits share a set, with their own text in `with`",
				"a policy can have %d header sets", maxHeaderSets)
		}
		c.headerSetsByName[name] = len(c.HeaderSets)
		c.HeaderSets = append(c.HeaderSets, c.compileHeaders(entry.Value, expr.Rendering, "content-type"))
	}
}

// useHeaderSets returns the bits of the named sets, and makes sure that Envoy can deliver their headers.
// A limit that is only for events needs nothing of Envoy.
func (c *compiler) useHeaderSets(names []value, onlyEvents bool) uint64 {
	var sets []int
	if names == nil {
		sets = []int{IETFSet, XRateLimitSet}
	}
	for _, name := range names {
		if set, ok := find(c, "header set", name, c.headerSetsByName); ok {
			sets = append(sets, set)
		}
	}

	var bits uint64
	for _, set := range sets {
		bits |= 1 << set
		if !onlyEvents {
			c.needClientHeaders(c.HeaderSets[set])
		}
	}
	return bits
}

func (c *compiler) needClientHeaders(headers []HeaderTemplate) {
	for _, header := range headers {
		c.needs.ClientHeaders = append(c.needs.ClientHeaders, header.Name)
	}
}

// compileHeaders compiles a map from names to templates. No header may be named alsoForbidden.
func (c *compiler) compileHeaders(
	entries []yamlsrc.Entry[value], stage expr.Stage, alsoForbidden string,
) []HeaderTemplate {
	var headers []HeaderTemplate
	for _, entry := range entries {
		name := strings.ToLower(entry.Key.Text())
		c.checkHeaderName(entry.Key, alsoForbidden)
		if slices.ContainsFunc(headers, func(earlier HeaderTemplate) bool { return earlier.Name == name }) {
			c.Errorf(entry.Key, "remove one; letter case makes no difference", "the header `%s` is repeated", name)
		}
		text := c.templates().Header(entry.Value, stage)
		headers = append(headers, HeaderTemplate{Name: name, Value: text})
	}
	return headers
}

// framingHeaders belong to HTTP itself.
var framingHeaders = []string{
	"connection", "content-length", "host", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade",
}

func (c *compiler) checkHeaderName(v value, alsoForbidden string) {
	name := strings.ToLower(v.Text())
	if !namePattern.MatchString(name) {
		c.Errorf(v, "use letters, digits and dashes", "`%s` is not a header name", v.Text())
	} else if slices.Contains(framingHeaders, name) || name == alsoForbidden {
		c.Errorf(v, "use another header", "a policy cannot use `%s` here", name)
	}
}

// quotaUnit works out Limit.QuotaUnit.
func (l *Limit) quotaUnit() string {
	switch {
	case l.Kind == Concurrent:
		return `;qu="concurrent-requests"`
	case isSizeOfBody(l.Cost) || isSizeOfBody(l.Charge):
		return `;qu="content-bytes"`
	default:
		return ""
	}
}

func isSizeOfBody(e *expr.Expr) bool {
	return e != nil && slices.Contains([]string{"content_length", "body.bytes()", "response.bytes_received"}, e.Definition)
}
