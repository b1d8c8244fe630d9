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
			name, _, _ := release.Text(&expr.Frame{Outcome: outcome, Status: outcome.Status})
			header.Value = r.hideSlotName(name, header)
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
func (r *redactor) hideSlotName(name string, header model.Header) string {
	isOnePart := name != "" && name != header.Value && strings.Count(header.Value, name) == 1
	if !isOnePart || model.IsCredentialName(header.Name) || r.isInSecretTable(header.Value) {
		return r.hide(header.Value)
	}
	standIn := r.hide(name)
	hasStandIn := func(value string) bool { return strings.Contains(value, standIn) }
	return r.hideParameters(strings.Replace(header.Value, name, standIn, 1), hasStandIn)
}

// responseHeader redacts a header of the upstream's. No results are recorded for the end of a request, so the header
// is hidden only as far as that changes none of the policy's answers about it. A credential is always hidden.
func (r *redactor) responseHeader(header model.Header, outcome *model.Outcome) string {
	answersFor := func(value string) []string {
		trial := *outcome
		trial.Headers = slices.Concat(model.Headers{{Name: header.Name, Value: value}}, slices.DeleteFunc(
			slices.Clone(outcome.Headers), func(other model.Header) bool { return other.Name == header.Name }))
		return r.env.AnswersAbout(header.Name, &trial)
	}
	liveAnswers := answersFor(header.Value)
	answersAlike := func(value string) bool { return slices.Equal(answersFor(value), liveAnswers) }

	_, notNumber := strconv.ParseFloat(header.Value, 64)
	isCredential := r.isInSecretTable(header.Value) || model.IsCredentialName(header.Name) && notNumber != nil
	if hidden := r.text(header.Value); isCredential || answersAlike(hidden) {
		return hidden
	}
	return r.hideParameters(header.Value, answersAlike)
}

// parameterPattern matches one parameter of a URL or a header. Its group is the value or, with no "=", the whole.
var parameterPattern = regexp.MustCompile(`[?&;#](?:[^?&;#=]*=)?([^?&;#]+)`)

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
