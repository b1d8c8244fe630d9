package planner

import (
	"errors"
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/step"
)

// branch is what a rule inherits from the rules around it, for one request.
type branch struct {
	// runsIf, primary and descriptor are as in appliedLimit.
	runsIf     step.If
	primary    int
	descriptor int
	// eventNotYetNamed is set if the request is an event, and no rule around this one lists it under `event`.
	// Limits apply to an event only inside such a rule.
	eventNotYetNamed bool
	// unknown is set inside a rule whose selector or `when` cannot be judged. It is an expr.UnknownError that says why.
	unknown error
	// noLength is set inside a block whose `when` needs a Content-Length that the request leaves out.
	noLength bool
	// sharesCount is set for a limit that counts all callers as one, because Envoy does not send a fact that its
	// `per` reads. See plan.shareCount.
	sharesCount bool
}

// planRules adds the steps of every limit that applies to the request.
func (p *plan) planRules() {
	top := branch{primary: noPrimary, descriptor: noDescriptor}
	if p.bodyTooLarge {
		_, _ = p.planLimit(p.policy.BodyTooLarge, top) // This built-in limit has no expression that could fail.
	}
	top.eventNotYetNamed = p.event != nil && p.event.As == nil
	p.planList(&p.policy.Rules, top)
	p.planPreflightLimit(top)
	p.resolveUnjudged()
	p.rejectIfAmbiguousToUpstreamRule()
	p.chargeForRefusals()
	p.planTallies()
	p.planHistory()
}

// planList plans the rules of one block, and reports whether any of them applies.
func (p *plan) planList(list *policy.RuleList, inherited branch) bool {
	stackBase := len(p.ruleStack)
	p.ruleStack = p.appendCandidates(p.ruleStack, list)
	candidates := p.ruleStack[stackBase:]

	anyApplies := false
	firstUnjudged := len(p.unjudged)
	for _, index := range candidates {
		rule := &list.Rules[index]
		if anyApplies && list.First {
			p.setReasonInCaseSkipped(rule, "an earlier entry of its `first` block applies")
			continue
		}
		outerScope := p.frame.Scope
		earlierUnjudged, earlierApplied := len(p.unjudged), len(p.applied)
		if p.planRule(rule, inherited) {
			anyApplies = true
			if list.First {
				leaveToLaterRule(p.unjudged[firstUnjudged:earlierUnjudged], p.applied[earlierApplied:])
			}
		}
		p.frame.Scope = outerScope
	}

	p.ruleStack = p.ruleStack[:stackBase]
	return anyApplies
}

// appendCandidates appends, in order, the indexes of the rules that might apply to the request.
func (p *plan) appendCandidates(indexes []int, list *policy.RuleList) []int {
	// The index by route is no help if Envoy sent no method or path, since any route might then match.
	// `turnike explain` visits every rule too, to say why each does not apply.
	visitAll := p.routesUnknown || p.skipReasons != nil
	if visitAll || len(list.Unindexed) == len(list.Rules) {
		for i := range list.Rules {
			indexes = append(indexes, i)
		}
		return indexes
	}

	req := p.frame.Request
	start := len(indexes)
	indexes = append(indexes, list.Unindexed...)
	for _, matched := range p.frame.Match.Routes {
		indexes = append(indexes, list.ByRoute[matched]...)
	}
	if req.Event != "" {
		indexes = append(indexes, list.ByEvent[req.Event]...)
	}
	if len(list.ByEntry) > 0 {
		for i := range req.Descriptors {
			for _, entry := range req.Descriptors[i].Entries {
				indexes = append(indexes, list.ByEntry[entry.Key]...)
			}
		}
	}

	slices.Sort(indexes[start:])
	distinct := slices.Compact(indexes[start:])
	return indexes[:start+len(distinct)]
}

// planRule plans a limit or a block if its selector matches the request, and reports whether it applies.
func (p *plan) planRule(rule *policy.Rule, inherited branch) bool {
	if slices.Contains(rule.Events, p.frame.Request.Event) {
		inherited.eventNotYetNamed = false
	}
	innerRuleNamesEvent := rule.Limit == nil && rule.ForEvents
	if inherited.eventNotYetNamed && !innerRuleNamesEvent {
		p.setReasonInCaseSkipped(rule, "it is not for this event")
		return false
	}

	mismatch, err := matchSelector(&rule.Selector, &p.frame)
	if inherited.unknown == nil {
		inherited.unknown = err
	}
	if mismatch != "" {
		p.setReasonInCaseSkipped(rule, mismatch)
		return false
	}

	if len(rule.Descriptor) > 0 {
		return p.planDescriptors(rule, inherited)
	}
	return p.planSelected(rule, inherited)
}

// planDescriptors plans a rule once for each descriptor that has the entries that the rule asks for.
// If an outer rule has chosen a descriptor, only that one is looked at.
func (p *plan) planDescriptors(rule *policy.Rule, inherited branch) bool {
	const noMatch = "no descriptor has its entries"

	if inherited.descriptor != noDescriptor {
		if hasEntries(p.frame.Scope.Descriptor, rule.Descriptor) {
			return p.planSelected(rule, inherited)
		}
		p.setReasonInCaseSkipped(rule, noMatch)
		return false
	}

	p.setReasonInCaseSkipped(rule, noMatch)
	anyApplies := false
	descriptors := p.frame.Request.Descriptors
	for i := range descriptors {
		if !hasEntries(&descriptors[i], rule.Descriptor) {
			continue
		}
		inherited.descriptor = i
		p.frame.Scope.Descriptor = &descriptors[i]
		if p.planSelected(rule, inherited) {
			anyApplies = true
		}
	}
	return anyApplies
}

// planSelected plans a rule whose selector matches, if its `when` holds. It reports whether the rule applies,
// and so ends a `first` block. A rule that rejects the request applies too, so that no later rule admits it instead.
func (p *plan) planSelected(rule *policy.Rule, inherited branch) bool {
	holds, err := evalCondition(rule.When, &p.frame)
	if errors.Is(err, expr.ErrAmbiguousPath) && !rule.InChoice {
		// An upstream may read the path or the method otherwise. That matters only if it lets the client escape a limit.
		// So if the rule applies to the request as sent, as `path != '/health'` does to "/Health", apply it.
		// Under a `first` or an `otherwise` the rule could displace a stricter one, so there the request is rejected.
		if holdsAsSent, _ := evalCondition(rule.When, p.frame.AsSent()); holdsAsSent {
			holds, err = true, nil
		}
	}
	switch {
	case errors.Is(err, errNoLength) && rule.Limit == nil:
		inherited.noLength = true // The request is rejected only if a limit inside this block matches it.
	case err != nil && inherited.unknown != nil:
		// It is known already that the rule cannot be judged.
	case isUnknown(err):
		inherited.unknown = err // Rules further in may still show that no limit applies.
	case err != nil:
		p.rejectRule(rule, err)
		return true
	case !holds:
		if p.skipReasons != nil {
			p.setReasonInCaseSkipped(rule, "this does not hold: "+rule.When.Source)
		}
		return false
	}
	if rule.Limit == nil {
		return p.planList(&rule.Inner, inherited)
	}

	if p.skipsAsPreflight(rule.Limit) {
		p.setReasonInCaseSkipped(rule, "the request is a preflight")
		return inherited.unknown == nil && p.wouldApply(rule.Limit)
	}
	if inherited.unknown != nil {
		return p.addUnjudged(rule, inherited, inherited.unknown)
	}

	if inherited.noLength {
		p.rejectRule(rule, errNoLength)
		return true
	}

	p.setReasonInCaseSkipped(rule, "its `per` or its allowance has no value")
	applies, err := p.planLimit(rule.Limit, inherited)
	switch {
	case isUnknown(err):
		return p.addUnjudged(rule, inherited, err)
	case err != nil:
		p.rejectRule(rule, err)
		return true
	default:
		return applies
	}
}

// evalCondition evaluates a `when`, which may be nil. Two things give an error, since a plain false could switch
// a limit off: a Content-Length that the `when` needs and the request leaves out, and a dangling reference in the
// directory, such as a customer whose plan does not exist.
func evalCondition(when *expr.Expr, frame *expr.Frame) (holds bool, err error) {
	if when != nil && lacksLength(when, frame) {
		return false, errNoLength
	}
	return when.Holds(frame)
}

// matchSelector tests a selector's routes, events and hosts, and puts the route that matched in the frame's scope.
// It returns the reason why the selector does not match, or "" if it does.
func matchSelector(selector *policy.Selector, frame *expr.Frame) (mismatch string, err error) {
	if err := frame.CheckSent(selector.Facts...); err != nil {
		return "", err
	}

	needsRouteOrEvent := len(selector.Routes) > 0 || len(selector.Events) > 0
	if matched := frame.Match.First(selector.Routes); matched != nil {
		frame.Scope.Route = matched
	} else if needsRouteOrEvent && !slices.Contains(selector.Events, frame.Request.Event) {
		return "it is for other routes or events", nil
	}
	if len(selector.Except) > 0 && frame.Match.First(selector.Except) != nil {
		return "this route is excepted", nil
	}
	if len(selector.Hosts) > 0 && !model.MatchHost(selector.Hosts, frame.Request.Host) {
		return "it is for other hosts", nil
	}
	return "", nil
}

func hasEntries(descriptor *model.Descriptor, wanted []policy.EntryMatch) bool {
	for _, want := range wanted {
		value, found := descriptor.Get(want.Key)
		if !found || !want.AnyValue && value != want.Value {
			return false
		}
	}
	return true
}

// setReasonInCaseSkipped keeps the reason to give if a rule's limits turn out not to apply. A later reason replaces it.
// It does nothing unless the request is being explained.
func (p *plan) setReasonInCaseSkipped(rule *policy.Rule, reason string) {
	if p.skipReasons == nil {
		return
	}
	for _, limit := range rule.Limits {
		p.skipReasons[limit] = reason
	}
}

// inShadow reports whether a limit is in shadow, or is in the `otherwise` of one that is.
// It ignores the policy's top-level `shadow`. If `shadow` cannot be evaluated, the limit is enforced.
func inShadow(limit *policy.Limit, frame *expr.Frame) bool {
	if shadow, _ := limit.Shadow.BoolOrDefault(frame, false); shadow {
		return true
	}
	return limit.Primary != nil && inShadow(limit.Primary, frame)
}
