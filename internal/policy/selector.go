package policy

import (
	"regexp"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/policy/syntax"
)

// Selector says where a rule applies. Each part that it has must hold, except that one of Routes and Events is enough.
type Selector struct {
	Routes, Except []*route.Route
	Events         []string
	Hosts          []string
	Descriptor     []EntryMatch
	When           *expr.Expr
	// Facts are those that Envoy must send for the routes and hosts to be judged.
	Facts []int
}

// EntryMatch is an entry that a descriptor must have: Key with Value or, if AnyValue is set, Key with any value.
type EntryMatch struct {
	Key, Value string
	AnyValue   bool
}

// selectsAll reports whether the selector has no part at all.
func (s *Selector) selectsAll() bool {
	return s.When == nil && len(s.Routes)+len(s.Except)+len(s.Events)+len(s.Hosts)+len(s.Descriptor) == 0
}

// compileSelector compiles the selector of the rule that starts at the value at.
func (c *compiler) compileSelector(spec *syntax.Selector, at value) Selector {
	c.forbidEmptyList(at, "route", spec.Route)
	c.forbidEmptyList(at, "host", spec.Host)
	c.forbidEmptyList(at, "event", spec.Event)
	c.forbidEmptyList(at, "descriptor", spec.Descriptor)

	selector := Selector{
		Routes: c.routeList(spec.Route),
		Except: c.routeList(spec.Except),
		Events: texts(spec.Event),
		Hosts:  c.compileHosts(spec.Host),
		When:   c.expression(spec.When, expr.Limiting, expr.Bool),
	}
	for _, event := range spec.Event {
		find(c, "event", event, c.Events)
	}
	for _, entry := range spec.Descriptor {
		selector.Descriptor = append(selector.Descriptor, c.compileEntryMatch(entry))
	}

	if c.enforcing {
		route.EnforceLimit(selector.Routes)
		route.EnforceExemption(selector.Except)
	} else {
		route.Shadow(selector.Routes)
	}
	if len(selector.Routes)+len(selector.Except) > 0 {
		selector.Facts = c.needRouteFacts()
	}
	if len(selector.Hosts) > 0 {
		selector.Facts = append(selector.Facts, c.Env.Need(model.FactHost, ""))
	}
	return selector
}

func (c *compiler) forbidEmptyList(at value, key string, list []value) {
	if isEmptyList(list) {
		c.Errorf(at, "list at least one, or leave the key out", "`%s` is an empty list", key)
	}
}

func (c *compiler) compileEntryMatch(v value) EntryMatch {
	key, text, hasValue := strings.Cut(v.Text(), "=")
	if key == "" || key != strings.TrimSpace(key) || strings.Contains(key, ",") {
		c.Errorf(v, "write key or key=value, and several as a list", "`%s` is not a descriptor's entry", v.Text())
	}
	c.ForbidLookalikes(v)
	c.Env.Names(key, text)
	return EntryMatch{Key: key, Value: text, AnyValue: !hasValue}
}

// hostPattern matches a name, which may start with "*.", or an IPv6 address in brackets.
var hostPattern = regexp.MustCompile(`^((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])$`)

// compileHosts returns the hosts in lower case, and with no final dot.
func (c *compiler) compileHosts(list []value) []string {
	var hosts []string
	for _, v := range list {
		host := strings.ToLower(strings.TrimSuffix(v.Text(), "."))
		if !hostPattern.MatchString(host) {
			c.Errorf(v, "write it like api.example.com or *.example.com, with no scheme and no port",
				"`%s` is not a host", v.Text())
		}
		hosts = append(hosts, host)
	}
	return hosts
}
