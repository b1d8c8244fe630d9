package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/policy/syntax"
)

// Event is something that Envoy never sees and the application asks about, such as a WebSocket frame.
type Event struct {
	// Required and Optional are the names of its attributes.
	Required, Optional []string
	// As, if set, is the route whose limits the event shares.
	As *route.Route
	// Refusal, if set, replaces a limit's own refusal where waiting would help.
	Refusal *Refusal
}

// compileEvents fills in the policy's Events, and returns the attributes of them all.
func (c *compiler) compileEvents() []expr.Attribute {
	var attributes []expr.Attribute
	for _, entry := range c.spec.Events {
		attributes = c.addAttributes(attributes, &entry.Value)
		c.Events[c.name(entry.Key)] = c.compileEvent(&entry.Value)
	}
	return attributes
}

// addAttributes appends those of an event's attributes that no earlier event has.
func (c *compiler) addAttributes(known []expr.Attribute, spec *syntax.Event) []expr.Attribute {
	for _, field := range spec.Attributes {
		attribute := expr.Attribute{Name: c.fieldName(field.Key), Type: cmp.Or(field.Value.Text(), "string")}
		earlier := slices.IndexFunc(known, func(other expr.Attribute) bool { return other.Name == attribute.Name })
		if earlier < 0 {
			known = append(known, attribute)
		} else if known[earlier].Type != attribute.Type {
			c.Errorf(field.Value, "give it one type in all events",
				"an earlier event's `%s` is of type %s", attribute.Name, known[earlier].Type)
		}
	}
	return known
}

func (c *compiler) compileEvent(spec *syntax.Event) *Event {
	event := &Event{Optional: texts(spec.Optional), As: c.compileEventRoute(spec.As)}

	declared := map[string]bool{}
	for _, field := range spec.Attributes {
		declared[field.Key.Text()] = true
	}
	for _, optional := range spec.Optional {
		find(c, "attribute", optional, declared)
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		if !slices.Contains(event.Optional, name) {
			event.Required = append(event.Required, name)
		}
	}

	c.links = append(c.links, func() { event.Refusal = c.useNamedRefusal(spec.Refuse) })
	return event
}

// compileEventRoute returns the route that an event's `as` names, or nil.
func (c *compiler) compileEventRoute(as value) *route.Route {
	if !as.Set() {
		return nil
	}
	routes := c.routeList([]value{as})
	if len(routes) == 1 && routes[0].Method != "" {
		return routes[0]
	}
	if len(routes) > 0 {
		c.Errorf(as, "name one route that has one method", "an event stands for a single route")
	}
	return nil
}
