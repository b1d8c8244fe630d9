package ratelimit

import (
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/textio"
)

// maxComparedWildcards is the most sibling wildcards that are compared in pairs. More would take too long.
const maxComparedWildcards = 1000

// unitWarnings are for the units whose windows are not those of the calendar.
var unitWarnings = map[model.Unit]string{
	model.UnitWeek:  "a week starts on Thursday, at 00:00 UTC",
	model.UnitMonth: "a month is 30 days counted from 1970, and not a calendar month",
	model.UnitYear:  "a year is 365 days counted from 1970, and not a calendar year",
}

// collectWarnings looks for config that loads but likely does not do what its author meant.
// It fills d.warnings with what it finds, and with the warnings from reading the files.
func (d *Domain) collectWarnings() {
	byLimitName := map[string][]*rule{}
	for _, r := range d.rules {
		if r.limit != nil {
			byLimitName[r.limit.name] = append(byLimitName[r.limit.name], r)
		}
	}

	// Each unit is warned of once. A calendar month needs no warning.
	unitDone := map[model.Unit]bool{model.UnitMonth: d.options.CalendarMonth}
	for _, r := range d.rules {
		r.warnOfUnreachableWildcard()
		r.warnOfBypassedRule()
		r.warnOfValuesInMetrics()
		r.warnOfLookalike()
		if r.limit == nil {
			r.warnOfSettingsWithoutLimit()
			continue
		}

		r.warnOfRequests()
		r.warnOfReplaces(byLimitName)
		if warning := unitWarnings[r.unit]; warning != "" && !unitDone[r.unit] {
			unitDone[r.unit] = true
			r.file.warnf(r.limit.at, "Turnike's own language has calendar windows", "%s", warning)
		}
	}

	for _, file := range d.files {
		for _, warning := range file.warnings.Sorted() {
			d.warnings = append(d.warnings, LogLine(warning))
		}
	}
}

// warnOfUnreachableWildcard warns of "xy*" after "x*".
func (r *rule) warnOfUnreachableWildcard() {
	siblings := r.parent.wildcards
	if !r.isWildcard() || r.hasStarInKey() || len(siblings) > maxComparedWildcards {
		return
	}
	for _, earlier := range siblings[:slices.Index(siblings, r)] {
		if earlier.matches(r.entry()) {
			r.file.warnf(r.at, "put the narrower one first",
				"an earlier wildcard takes all that this one for `%s` matches", r.keyPath)
			return
		}
	}
}

// warnOfBypassedRule warns if a rule with a value lacks a nested key that its sibling with no value has.
// Matching never goes back, so calls with that value escape the nested limit.
func (r *rule) warnOfBypassedRule() {
	general := r.parent.children[model.Entry{Key: r.key}]
	if general == nil || general == r {
		return
	}
	if len(r.nested) == 0 {
		return // A value with nothing below it is the usual way to exempt a caller.
	}

	for _, wanted := range general.nested {
		if !slices.ContainsFunc(r.nested, func(own ruleSpec) bool { return own.key == wanted.key }) {
			r.file.warnf(r.at, "repeat it here if it should apply",
				"a call with this value never reaches `%s` below the `%s` that has no value", wanted.key, r.key)
			return
		}
	}
}

func (r *rule) warnOfValuesInMetrics() {
	wantsValues := r.valueToMetric || r.detailedMetric && r.limit != nil
	takesManyValues := r.value == "" || r.countsEachValue()
	if wantsValues && takesManyValues && !r.file.fromXDS {
		r.file.warnf(r.at, "make sure that they are not credentials",
			"the values of `%s` go into metrics as callers send them", r.keyPath)
	}
}

// warnOfLookalike only warns, since every file that envoyproxy/ratelimit loads must load here.
func (r *rule) warnOfLookalike() {
	if name := textio.Lookalike(r.key + "=" + r.value); name != "" {
		r.file.warnf(r.at, "type it again, unless clients send it so",
			"this descriptor has %s, so it does not match text that looks the same", name)
	}
}

func (r *rule) warnOfSettingsWithoutLimit() {
	if r.shadowMode || r.quotaMode || len(r.metadata.GetFields()) > 0 {
		r.file.warnf(r.at, "put it on each descriptor that has a `rate_limit`",
			"shadow_mode, quota_mode and metadata are not inherited, so they have no effect on `%s`", r.keyPath)
	}
}

func (r *rule) warnOfRequests() {
	limit := r.limit
	if !limit.unlimited && !limit.hasRequests {
		r.file.warnf(limit.at, "add it, or write `unlimited: true`",
			"`requests_per_unit` is missing and so 0, which refuses every call for `%s`", r.keyPath)
	}
	if limit.unlimited && limit.requests > 0 {
		r.file.warnf(limit.at, "leave out one of them", "`requests_per_unit` has no effect beside `unlimited`")
	}
}

func (r *rule) warnOfReplaces(byLimitName map[string][]*rule) {
	limit := r.limit
	replacesThis := func(other *rule) bool { return slices.Contains(other.limit.replaces, limit.name) }
	isEnforced := func(other *rule) bool { return !other.shadowMode }

	for _, name := range limit.replaces {
		replaced := byLimitName[name]
		switch {
		case len(replaced) == 0:
			r.file.warnf(limit.at, "check its spelling", "no limit has the name `%s` that this one replaces", name)
		case slices.ContainsFunc(replaced, replacesThis):
			r.file.warnf(limit.at, "let only one replace the other",
				"`%s` and `%s` replace each other, so a call with both has neither", limit.name, name)
		case r.shadowMode && slices.ContainsFunc(replaced, isEnforced):
			r.file.warnf(limit.at, "add `replaces` when it leaves shadow mode",
				"a limit in shadow mode still replaces `%s`, so neither is enforced", name)
		}
	}
}
