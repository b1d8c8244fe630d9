package planner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
)

// unjudgedLimit is a limit that may apply, and cannot be judged because a fact, a table or a row is missing.
// These are tried in order:
//
//  1. A later rule of a `first` block decides.
//  2. The limit counts all callers as one.
//  3. The request is refused.
//
// An enforced limit lets the request pass instead in only three cases:
//
//   - It has `outage: pass`, and what it lacks is a fact or a table.
//   - The request is replayed from a log that lacks the fact.
//   - It is a limit on HTTP requests, and the call has only descriptors.
type unjudgedLimit struct {
	limit     *policy.Limit
	inherited branch
	scope     expr.Scope
	cause     expr.UnknownError
	// action is undecided until something decides in the limit's place, or the walk of the rules ends.
	action action
}

// action is what is done about an unjudged limit.
type action uint8

const (
	undecided action = iota
	passes
	leftToLaterRule
	sharesCount
	refuses
	// ignoredAsFallback is for a limit in an `otherwise`. Its primary then decides as if it had no `otherwise`.
	ignoredAsFallback
)

// actionTexts are for the operator's log.
var actionTexts = [...]string{
	passes:            "this limit admits the request",
	leftToLaterRule:   "a later entry of `first` applies in this limit's place",
	sharesCount:       "this limit counts all such requests as one caller",
	refuses:           "this limit refuses the request as unavailable",
	ignoredAsFallback: "this limit gives no room when the one that it stands in for is full",
}

func isUnknown(err error) bool {
	_, unknown := errors.AsType[expr.UnknownError](err)
	return unknown
}

// addUnjudged notes that a rule's limit cannot be judged, because of an expr.UnknownError. It reports whether the rule
// still counts as applying, and so keeps the request from the later entries of a `first` block.
func (p *plan) addUnjudged(rule *policy.Rule, inherited branch, cause error) (applies bool) {
	p.setReasonInCaseSkipped(rule, cause.Error())
	u := unjudgedLimit{limit: rule.Limit, inherited: inherited, scope: p.frame.Scope}
	u.cause, _ = errors.AsType[expr.UnknownError](cause)

	// The live request had the fact that a replayed log lacks. So a later rule, such as one for clients with no key,
	// must not apply in this rule's place.
	logLacksFact := u.cause.Kind == model.NoteFactNotSent && p.frame.Request.Proxy.IsReplayed()
	if logLacksFact {
		u.action = passes
	} else {
		u.action = p.immediateAction(&u)
	}
	p.unjudged = append(p.unjudged, u)
	return logLacksFact
}

// immediateAction returns the action for an unjudged limit.
// That is undecided if a later rule or a shared count could still decide.
func (p *plan) immediateAction(u *unjudgedLimit) action {
	limit := u.limit
	// The limit's `outage` setting also covers a fact or a table that is missing. It does not cover a missing row.
	followsOutageSetting := u.cause.Kind != model.NoteRowMissing
	blocked, callerKnown := p.isBlocked(limit)
	switch {
	case blocked:
		return refuses
	case followsOutageSetting && limit.Outage == policy.OutagePass:
		return passes
	case followsOutageSetting && (limit.Outage == policy.OutageRefuse || limit.Kind == policy.Deny):
		return refuses
	case u.cause.Kind == model.NoteTableNotLoaded && !callerKnown && p.policy.Directory().BlocksAnyone(limit.Name):
		return refuses // The caller may be the one who is blocked.
	default:
		return undecided
	}
}

// isBlocked reports whether an operator has given the request's caller an allowance of 0 in a limit.
func (p *plan) isBlocked(limit *policy.Limit) (blocked, callerKnown bool) {
	caller, callerKnown, err := cellkey.AppendCaller(nil, p.policy, limit, &p.frame)
	if err != nil || !callerKnown {
		return false, false
	}
	override := p.findOverride(&appliedLimit{claim: claim{limit: limit, caller: caller}})
	return directory.IsBlock(override), true
}

// leaveToLaterRule lets a later rule of a `first` block decide in place of the earlier rules' unjudged limits,
// if their action is still undecided. laterLimits has the limits that the later rule applied.
func leaveToLaterRule(unjudged []unjudgedLimit, laterLimits []appliedLimit) {
	// For a missing fact or table, only an enforced limit that counts can decide instead. A limit in shadow refuses
	// nobody. A later `deny` is meant for callers that the earlier rules do not know, and its refusal would mislead
	// a caller whose row could not be read. For a missing row, any later rule can decide.
	counts := func(applied appliedLimit) bool { return !applied.inShadow && applied.limit.Kind != policy.Deny }
	for i := range unjudged {
		u := &unjudged[i]
		if u.action == undecided && (u.cause.Kind == model.NoteRowMissing || slices.ContainsFunc(laterLimits, counts)) {
			u.action = leftToLaterRule
		}
	}
}

// ignoreUnjudgedFallbacks is given the unjudged limits in an `otherwise`. It sets the action ignoredAsFallback on each
// one that is undecided or would refuse, and reports whether there was any.
func ignoreUnjudgedFallbacks(unjudged []unjudgedLimit) (anyIgnored bool) {
	for i := range unjudged {
		if u := &unjudged[i]; u.action == undecided || u.action == refuses {
			u.action = ignoredAsFallback
			anyIgnored = true
		}
	}
	return anyIgnored
}

// resolveUnjudged acts on each unjudged limit, and tells the operator of it.
func (p *plan) resolveUnjudged() {
	for i := 0; i < len(p.unjudged); i++ { // Sharing a count can add to the list.
		u := p.unjudged[i]
		p.frame.Scope = u.scope
		if u.action != leftToLaterRule && p.isHTTPLimitOnDescriptorCall(&u) {
			u.action = passes
		}
		if u.action == undecided {
			u.action = p.shareCount(&u)
		}
		alreadyDenied := u.cause.Kind == model.NoteRowMissing && slices.ContainsFunc(p.applied, surelyDenies)
		if u.action == refuses && !alreadyDenied {
			p.reject(u.limit, p.policy.BuiltIn.Unavailable)
		}
		p.noteUnknown(u.cause.Kind, u.limit, u.cause, actionTexts[u.action])
	}
	p.frame.Scope = expr.Scope{}
}

// isHTTPLimitOnDescriptorCall reports whether an unjudged limit is for HTTP requests, while the call is only about
// its descriptors: the call has neither a method nor a path, and a limit on descriptors applies to it.
// It reports false for a limit with `outage: refuse`.
func (p *plan) isHTTPLimitOnDescriptorCall(u *unjudgedLimit) bool {
	isOnDescriptor := u.inherited.descriptor != noDescriptor
	if u.cause.Kind != model.NoteFactNotSent || isOnDescriptor || u.limit.Outage == policy.OutageRefuse {
		return false
	}
	req := p.frame.Request
	countsDescriptor := func(applied appliedLimit) bool { return applied.descriptor != noDescriptor }
	return req.Method == "" && req.Path == "" && slices.ContainsFunc(p.applied, countsDescriptor)
}

// surelyDenies reports whether a limit is a denial that refuses the request whatever the other limits say.
func surelyDenies(applied appliedLimit) bool {
	return applied.limit.Kind == policy.Deny && !applied.inShadow && applied.primary == noPrimary && !applied.hasFallback
}

// shareCount plans a limit with one count for all callers, if the limit lacks only a fact that its `per` reads.
// No caller then gets more than the allowance. It returns the action sharesCount, or else the action refuses.
func (p *plan) shareCount(u *unjudgedLimit) action {
	if u.cause.Kind != model.NoteFactNotSent || u.inherited.unknown != nil || u.limit.Kind == policy.Penalty {
		return refuses
	}
	u.inherited.sharesCount = true
	if _, err := p.planLimit(u.limit, u.inherited); err != nil {
		return refuses
	}
	return sharesCount
}

func (p *plan) noteUnknown(kind model.NoteKind, limit *policy.Limit, cause expr.UnknownError, effect string) {
	text := fmt.Sprintf("%s, so %s; %s", cause.Cause, effect, cause.Remedy)
	p.notes = append(p.notes, model.Note{Kind: kind, Limit: limit.Name, Text: text, Cause: cause.Cause, Fact: cause.Fact})
}
