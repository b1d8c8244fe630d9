package redact

import (
	"maps"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
)

// A segment of a path with no hint, such as "2024-01", cannot be put back for a later policy. Replay must then say that
// it cannot judge the route "/api/2024-01/orders", and not take the route for one that no request matches.
//
// It must not say so of the routes of the policy that made the recording, whose literals are never hidden. So a
// recorded request lists each literal of that policy which one of its stand-ins could be mistaken for.

// UnjudgedRoutes returns, in order, the text of each route that a recorded request may or may not match, because the
// recording hides a segment that the route spells out. Run Unredacter first.
func UnjudgedRoutes(p *planner.Planner, req *model.Request) []string {
	if !strings.Contains(req.Path, standInPrefix) {
		return nil
	}
	var texts []string
	for _, possible := range p.Env.Routes.PossibleRoutes(req.Method, req.Path, hiddenSegments(SecretsOf(req))) {
		texts = append(texts, possible.Text)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// recordRuledOut adds to the secrets the literals that UnjudgedRoutes would otherwise wonder about.
func (r *redactor) recordRuledOut(redacted *model.Request) {
	asked := askedLiterals{hiddenSegments: hiddenSegments(r.secrets), literals: map[string]bool{}}
	r.env.Routes.PossibleRoutes(redacted.Method, redacted.Path, asked)
	if len(asked.literals) > 0 {
		r.secrets[ruledOutKey] = strings.Join(slices.Sorted(maps.Keys(asked.literals)), "/")
	}
}

// hiddenSegments implements route.HiddenSegments.
type hiddenSegments Secrets

// entry returns the entry of the stand-in that a segment starts with, or "" if it starts with none.
func (h hiddenSegments) entry(segment string) string {
	standIn, _, _ := strings.Cut(segment, ".")
	if !strings.HasPrefix(standIn, standInPrefix) {
		return ""
	}
	return h[standIn]
}

func (h hiddenSegments) IsHidden(segment string) bool { return isUnrecognisable(h.entry(segment)) }

func (h hiddenSegments) MayBe(segment, literal string) bool {
	if h.entry(segment) == notAWord && isRouteWord(literal) {
		return false
	}
	for ruledOut := range strings.SplitSeq(h[ruledOutKey], "/") {
		if ruledOut == literal {
			return false
		}
	}
	return true
}

// askedLiterals is a hiddenSegments that collects the literals for which MayBe is true.
type askedLiterals struct {
	hiddenSegments
	literals map[string]bool
}

func (a askedLiterals) MayBe(segment, literal string) bool {
	mayBe := a.hiddenSegments.MayBe(segment, literal)
	if mayBe {
		a.literals[literal] = true
	}
	return mayBe
}
