package redact

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/planner"
)

// ResponseHeaders returns an outcome's headers as a recording holds them: only those that the policy reads, and of
// those only what it needs. A name by which a slot is later released gets the stand-in that the release gets.
func ResponseHeaders(p *planner.Planner, key Key, outcome *model.Outcome) model.Headers {
	r := newRedactor(p, key)
	var kept model.Headers
	for _, header := range outcome.Headers {
		fact := slices.Index(r.env.Facts, model.Fact{Kind: model.FactResponseHeader, Name: header.Name})
		if fact < 0 {
			continue
		}

		header.Value = r.responseHeader(header, outcome, releasesReading(p, fact))
		kept = append(kept, header)
	}
	return kept
}

// releasesReading returns the `release` expressions that read a response header.
func releasesReading(p *planner.Planner, headerFact int) []*expr.Expr {
	var releases []*expr.Expr
	for _, limit := range p.AllLimits {
		if limit.Release != nil && slices.Contains(limit.Release.ResponseFacts, headerFact) {
			releases = append(releases, limit.Release)
		}
	}
	return releases
}

// responseHeader redacts a header of the upstream's. No results are recorded for the end of a request, so the header
// is hidden only as far as that changes none of the policy's answers about it. A credential is always hidden, and so
// is each slot's name that the releases find.
func (r *redactor) responseHeader(header model.Header, outcome *model.Outcome, releases []*expr.Expr) string {
	namesIn := func(value string) []string {
		var names []string
		for _, release := range releases {
			name, _, _ := release.Text(&expr.Frame{Outcome: withHeader(outcome, header.Name, value), Status: outcome.Status})
			names = append(names, name)
		}
		return names
	}
	liveNames := namesIn(header.Value)
	hasNames := slices.ContainsFunc(liveNames, func(name string) bool { return name != "" })

	_, err := strconv.ParseFloat(header.Value, 64)
	isNumber := err == nil
	isCredential := r.isInSecretTable(header.Value) || model.IsCredentialName(header.Name) && !isNumber
	if hasNames && (isCredential || slices.Contains(liveNames, header.Value)) {
		return r.hide(header.Value)
	}
	answersAlike := r.answersAsFor(header.Value, header.Name, outcome)
	if hidden := r.text(header.Value); isCredential || !hasNames && answersAlike(hidden) {
		return hidden
	}

	// The rest of a header such as "/jobs/NAME" is kept, so that `release` can cut the stand-in out as it did the name.
	value := header.Value
	for i, name := range liveNames {
		if name == "" || slices.Index(liveNames, name) < i {
			continue
		}
		standIn := r.hide(name)
		findsStandIn := func(value string) bool { return namesIn(value)[i] == standIn }
		var found bool
		if value, found = replaceName(value, name, standIn, findsStandIn, answersAlike); !found {
			return r.hide(header.Value)
		}
	}

	standIns := namesIn(value)
	answersAlike = r.answersAsFor(value, header.Name, outcome)
	return r.hideParameters(value, func(value string) bool {
		return slices.Equal(namesIn(value), standIns) && answersAlike(value)
	})
}

// replaceName puts a stand-in in place of a name, in such a way that findsStandIn holds, and reports whether it could.
// It replaces every occurrence, unless that changes an answer. The 1 in "/v1/jobs/1" is then replaced only at the end.
func replaceName(text, name, standIn string, findsStandIn, answersAlike func(string) bool) (string, bool) {
	everywhere := strings.ReplaceAll(text, name, standIn)
	if findsStandIn(everywhere) && answersAlike(everywhere) {
		return everywhere, true
	}
	if last := strings.LastIndex(text, name); last >= 0 {
		if atEnd := text[:last] + standIn + text[last+len(name):]; findsStandIn(atEnd) {
			return atEnd, true
		}
	}
	return everywhere, findsStandIn(everywhere)
}

// answersAsFor returns a test of whether the policy finds in another value of a header all that it finds in original.
func (r *redactor) answersAsFor(original, headerName string, outcome *model.Outcome) func(value string) bool {
	want := r.env.AnswersAbout(headerName, withHeader(outcome, headerName, original))
	return func(value string) bool {
		return slices.Equal(r.env.AnswersAbout(headerName, withHeader(outcome, headerName, value)), want)
	}
}

// withHeader returns a copy of an outcome in which a header has another value.
func withHeader(outcome *model.Outcome, name, value string) *model.Outcome {
	changed := *outcome
	changed.Headers = slices.DeleteFunc(slices.Clone(outcome.Headers), func(h model.Header) bool { return h.Name == name })
	changed.Headers = append(changed.Headers, model.Header{Name: name, Value: value})
	return &changed
}

// parameterPattern matches one parameter of a URL or a header. Its group is the value or, if there is no name, the
// whole. The "==" that ends a token in base64 does not make a name of that token.
var parameterPattern = regexp.MustCompile(`[?&;#](?:[^?&;#=]*=)?([^?&;#=][^?&;#]*)`)

// maxKeptParameters bounds the work of hideParameters. It hides any further parameters without asking.
const maxKeptParameters = 32

// hideParameters hides the value of each parameter in text, where a redirect often has a credential.
// It leaves a value as it is if the text would not be acceptable without it.
func (r *redactor) hideParameters(text string, acceptable func(text string) bool) string {
	var redacted strings.Builder
	done := 0
	for i, match := range parameterPattern.FindAllStringSubmatchIndex(text, -1) {
		start, end := match[2], match[3]
		redacted.WriteString(text[done:start])
		value := r.text(text[start:end])
		if i < maxKeptParameters && !acceptable(redacted.String()+value+text[end:]) {
			value = text[start:end]
		}
		redacted.WriteString(value)
		done = end
	}
	return redacted.String() + text[done:]
}
