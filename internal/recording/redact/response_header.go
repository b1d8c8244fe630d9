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

		if release := releaseReading(p, fact); release != nil {
			header.Value = r.hideSlotName(release, header, outcome)
		} else {
			header.Value = r.responseHeader(header, outcome)
		}
		kept = append(kept, header)
	}
	return kept
}

// releaseReading returns the first `release` expression that reads a response header, or nil if none does.
func releaseReading(p *planner.Planner, headerFact int) *expr.Expr {
	for _, limit := range p.AllLimits {
		if limit.Release != nil && slices.Contains(limit.Release.ResponseFacts, headerFact) {
			return limit.Release
		}
	}
	return nil
}

// hideSlotName hides a slot's name in the header that it came from. If the name is just one part of the header, as in
// "/jobs/NAME", the rest is kept, so that `release` can cut the stand-in out as it did the name.
func (r *redactor) hideSlotName(release *expr.Expr, header model.Header, outcome *model.Outcome) string {
	nameIn := func(value string) string {
		name, _, _ := release.Text(&expr.Frame{Outcome: withHeader(outcome, header.Name, value), Status: outcome.Status})
		return name
	}
	name := nameIn(header.Value)
	if name == "" || name == header.Value || model.IsCredentialName(header.Name) || r.isInSecretTable(header.Value) {
		return r.hide(header.Value)
	}

	// The name's text may also stand elsewhere, as the 1 does in "/v1/jobs/1". Hiding it everywhere is tried first.
	standIn := r.hide(name)
	candidates := []string{strings.ReplaceAll(header.Value, name, standIn)}
	if last := strings.LastIndex(header.Value, name); last >= 0 {
		candidates = append(candidates, header.Value[:last]+standIn+header.Value[last+len(name):])
	}
	for _, candidate := range candidates {
		if nameIn(candidate) == standIn {
			answersAlike := r.answersAsFor(candidate, header.Name, outcome)
			acceptable := func(value string) bool { return nameIn(value) == standIn && answersAlike(value) }
			return r.hideParameters(candidate, acceptable)
		}
	}
	return r.hide(header.Value)
}

// responseHeader redacts a header of the upstream's. No results are recorded for the end of a request, so the header
// is hidden only as far as that changes none of the policy's answers about it. A credential is always hidden.
func (r *redactor) responseHeader(header model.Header, outcome *model.Outcome) string {
	_, err := strconv.ParseFloat(header.Value, 64)
	isNumber := err == nil
	isCredential := r.isInSecretTable(header.Value) || model.IsCredentialName(header.Name) && !isNumber

	answersAlike := r.answersAsFor(header.Value, header.Name, outcome)
	if hidden := r.text(header.Value); isCredential || answersAlike(hidden) {
		return hidden
	}
	return r.hideParameters(header.Value, answersAlike)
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
