package policy

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/policy/syntax"
)

// Rule is a selector and what it selects: one Limit, or a block of Inner rules.
type Rule struct {
	Selector
	Limit *Limit
	Inner RuleList
	// Limits are all those at or below the rule. If the selector cannot be judged, none of them can.
	Limits []*Limit
	// ForEvents is set if the rule, or one below it, names an event.
	ForEvents bool
	// InChoice is set below a `first` or an `otherwise`, where a request may get the rule in place of a stricter one.
	InChoice bool

	// These are for the public page.
	Title, Note string
	Hidden      bool
}

// RuleList is the rules of one block, with indexes that find those which might apply to a request.
type RuleList struct {
	Rules []Rule
	// First is set if only the first rule that applies counts.
	First bool

	// These hold places in Rules, in rising order. A rule is listed under each of its routes and events. One that has
	// neither is listed under the first key of its descriptor, or else in Unindexed.
	ByRoute   map[*route.Route][]int
	ByEvent   map[string][]int
	ByEntry   map[string][]int
	Unindexed []int
}

func (list *RuleList) add(rule Rule) {
	index := len(list.Rules)
	list.Rules = append(list.Rules, rule)
	switch {
	case len(rule.Routes) > 0 || len(rule.Events) > 0:
		for _, on := range rule.Routes {
			list.ByRoute[on] = append(list.ByRoute[on], index)
		}
		for _, on := range rule.Events {
			list.ByEvent[on] = append(list.ByEvent[on], index)
		}
	case len(rule.Descriptor) > 0:
		key := rule.Descriptor[0].Key
		list.ByEntry[key] = append(list.ByEntry[key], index)
	default:
		list.Unindexed = append(list.Unindexed, index)
	}
}

// limits returns all the limits in the list and below it.
func (list *RuleList) limits() []*Limit {
	var limits []*Limit
	for i := range list.Rules {
		limits = append(limits, list.Rules[i].Limits...)
	}
	return limits
}

// block is what the rules around a rule hand down to it.
type block struct {
	settings   syntax.Settings
	with       map[string]string
	descriptor []EntryMatch
	conditions []*expr.Expr
	// first is set directly inside a `first`.
	first bool
	// inChoice is set anywhere below a `first` or an `otherwise`.
	inChoice bool
	// onlyEvents is set below a selector that events can pass and requests cannot.
	onlyEvents bool
	// namesOptions is set below a route that has the method OPTIONS.
	namesOptions bool
}

// extend returns what a rule inside b hands down: all that b does, and the rule's own keys on top.
func (b *block) extend(spec *syntax.Rule, selector *Selector) *block {
	with := maps.Collect(maps.All(b.with))
	for _, entry := range spec.With {
		with[entry.Key.Text()] = entry.Value.Text()
	}
	return &block{
		settings:   spec.Inherit(&b.settings),
		with:       with,
		descriptor: slices.Concat(b.descriptor, selector.Descriptor),
		conditions: append(slices.Clone(b.conditions), selector.When),
		first:      spec.First != nil,
		inChoice:   b.inChoice || spec.First != nil || spec.Otherwise != nil,
		onlyEvents: b.onlyEvents || len(selector.Events) > 0 && len(selector.Routes) == 0,

		namesOptions: b.namesOptions || namesOptions(selector.Routes),
	}
}

func (c *compiler) compileRules(specs []syntax.Rule, outer *block) RuleList {
	list := RuleList{
		First:   outer.first,
		ByRoute: map[*route.Route][]int{},
		ByEvent: map[string][]int{},
		ByEntry: map[string][]int{},
	}
	for i := range specs {
		list.add(c.compileRule(&specs[i], outer))
	}
	return list
}

func (c *compiler) compileRule(spec *syntax.Rule, outer *block) Rule {
	wasEnforcing := c.enforcing
	defer func() { c.enforcing = wasEnforcing }()
	c.enforcing = !whollyInShadow(spec, outer.settings.Shadow)

	rule := Rule{
		Selector: c.compileSelector(&spec.Selector, spec.At),
		InChoice: outer.inChoice,
		Title:    spec.Title.Text(),
		Note:     spec.Note.Text(),
		Hidden:   spec.Hidden.Is(false),
	}
	if c.enforcing && outer.inChoice {
		// A request that matches `route`, or misses `except`, may get this rule in place of a stricter one.
		route.Enforce(rule.Routes)
		route.Enforce(rule.Except)
	}
	rule.ForEvents = len(rule.Events) > 0
	own := outer.extend(spec, &rule.Selector)

	switch {
	case spec.Limits != nil && spec.First != nil:
		c.Errorf(spec.At, "put one block inside the other", "a block has `limits` or `first`, not both")
	case spec.IsBlock():
		c.checkBlockKeys(spec)
		rule.Inner = c.compileRules(spec.Inner(), own)
		rule.Limits = rule.Inner.limits()
		for i := range rule.Inner.Rules {
			rule.ForEvents = rule.ForEvents || rule.Inner.Rules[i].ForEvents
		}
		c.checkFirst(spec.First, rule.Inner.Rules)
	default:
		rule.Limit = c.compileLimit(spec, own)
		rule.Limits = append([]*Limit{rule.Limit}, rule.Limit.Otherwise.limits()...)
	}
	return rule
}

// checkFirst checks that each entry of a `first` block can leave requests to the entry after it.
func (c *compiler) checkFirst(specs []syntax.Rule, rules []Rule) {
	for next := 1; next < len(specs); next++ {
		c.forbidShadow(&specs[next-1])
		if !c.hasMistakes() && rules[next-1].alwaysApplies() && !rules[next].ForEvents {
			c.Errorf(specs[next].At, "move it up, or give the entry before it a condition",
				"this is never reached, since the entry before it always applies")
		}
		if slices.ContainsFunc(rules[:next], rules[next].losesHeadTo) {
			c.Errorf(specs[next].At, "move it up, or add `&& method != 'HEAD'` to that entry's test",
				"this is for HEAD, which an earlier entry takes, since its test for GET includes HEAD")
		}
	}
}

// losesHeadTo reports whether r is only for HEAD, while an earlier rule takes all of r's requests as it would a GET.
func (r *Rule) losesHeadTo(earlier Rule) bool {
	isOnlyFor := func(when *expr.Expr, method string) bool {
		return when != nil && when.Definition == fmt.Sprintf("method == %q", method)
	}
	if !isOnlyFor(r.When, http.MethodHead) || !isOnlyFor(earlier.When, http.MethodGet) {
		return false
	}
	earlier.When = nil
	if slices.Equal(r.Routes, earlier.Routes) {
		earlier.Routes = nil
	}
	return earlier.selectsAll()
}

// alwaysApplies reports whether the rule is a limit that applies to every request that reaches it.
func (r *Rule) alwaysApplies() bool {
	if r.Limit == nil || !r.selectsAll() {
		return false
	}
	// A limit does not apply where one of these has no value.
	for _, e := range append([]*expr.Expr{r.Limit.Amount, r.Limit.Rate}, r.Limit.Per...) {
		if e != nil && e.Is(expr.Optional) {
			return false
		}
	}
	return true
}

// forbidShadow refuses `shadow` in an entry of a `first` block that has entries after it.
// Clients would notice such a limit, since it decides whether those later entries apply.
func (c *compiler) forbidShadow(spec *syntax.Rule) {
	if spec.Shadow.Set() {
		c.Errorf(spec.Shadow, "put `shadow` on the whole block, or the limit outside it",
			"`shadow` here would change which entry of `first` is enforced")
	}
	for _, inner := range slices.Concat(spec.Limits, spec.First) {
		c.forbidShadow(&inner)
	}
}

// whollyInShadow reports whether every limit at or below a rule has `shadow: true`.
func whollyInShadow(r *syntax.Rule, inherited value) bool {
	shadow := cmp.Or(r.Shadow, inherited)
	if !r.IsBlock() {
		return shadow.Is(false)
	}
	for _, inner := range r.Inner() {
		if !whollyInShadow(&inner, shadow) {
			return false
		}
	}
	return true
}
