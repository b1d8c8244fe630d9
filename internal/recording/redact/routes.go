package redact

import (
	"maps"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/policy/route"
)

// A segment of a path with no hint, such as "2024-01", cannot be put back for a later policy. Replay must then say that
// it cannot judge the route "/api/2024-01/orders", and not take the route for one that no request matches.
//
// It must not say so of the routes of the policy that made the recording: had the path spelt one of their literals,
// the recording would show it. But replay cannot tell which policy that was. So a recorded request lists each literal
// of that policy which one of its stand-ins could be mistaken for.

// UnjudgedRoutes returns, in order, the text of each route that a recorded request may or may not match, because the
// recording hides a segment that the route spells out. Run Unredacter first.
func UnjudgedRoutes(p *planner.Planner, req *model.Request) []string {
	if !strings.Contains(req.Path, standInPrefix) {
		return nil
	}
	var texts []string
	for _, possible := range p.Env.Routes.PossibleRoutes(req.Method, req.Path, hiddenText(SecretsOf(req))) {
		texts = append(texts, possible.Text)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// recordRuledOut records each literal of this policy that a stand-in in the path could be mistaken for.
func (r *redactor) recordRuledOut(redacted *model.Request) {
	asked := askedLiterals{hiddenText: hiddenText(r.secrets), literals: map[string]bool{}}
	r.env.Routes.PossibleRoutes(redacted.Method, redacted.Path, asked)
	if len(asked.literals) > 0 {
		r.secrets[ruledOutKey] = strings.Join(slices.Sorted(maps.Keys(asked.literals)), "/")
	}
}

// hiddenText implements route.HiddenText.
type hiddenText Secrets

func (h hiddenText) IsIn(segment string) bool { return strings.Contains(segment, standInPrefix) }

func (h hiddenText) MayBe(segment, literal string) bool {
	return h.fits(segment, literal) && !slices.Contains(strings.Split(h[ruledOutKey], "/"), literal)
}

// fits reports whether text in lower case could have been redacted to a segment, which may be cut up at its dots.
func (h hiddenText) fits(segment, text string) bool {
	if stem, suffix, isCut := route.CutAtLastDot(segment); isCut {
		textStem, textSuffix, hasDot := route.CutAtLastDot(text)
		return hasDot && h.fits(suffix, textSuffix) && h.fits(stem, textStem)
	}
	if !h.IsIn(segment) {
		return strings.EqualFold(segment, text)
	}

	switch entry := h[segment]; entry {
	case keyed:
		return true
	case keyedNonWord:
		return !isRouteWord(text)
	default:
		return strings.TrimSuffix(entry, capitalsMark) == hintOf(text).String()
	}
}

// askedLiterals is a hiddenText that collects the literals for which MayBe is true.
type askedLiterals struct {
	hiddenText
	literals map[string]bool
}

func (a askedLiterals) MayBe(segment, literal string) bool {
	mayBe := a.hiddenText.MayBe(segment, literal)
	if mayBe {
		a.literals[literal] = true
	}
	return mayBe
}
