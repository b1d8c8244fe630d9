package route

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Spells reports whether a route has a segment, in any letter case.
func (t *Table) Spells(segment string) bool { return findInAnyCase(t.spellings, segment) }

// findInAnyCase looks a segment up in a map whose keys are in lower case. For a short segment it does not allocate.
func findInAnyCase[V any](byLowerCase map[string]V, segment string) V {
	for i := range len(segment) {
		if char := segment[i]; 'A' <= char && char <= 'Z' || char >= utf8.RuneSelf {
			lower := make([]byte, 0, 128)
			for _, r := range segment {
				lower = utf8.AppendRune(lower, unicode.ToLower(r))
			}
			return byLowerCase[string(lower)]
		}
	}
	return byLowerCase[segment]
}

// applyCase takes a match in any letter case and, unless case is ignored, drops the routes that the path spells
// differently. It reports false if Case is unknown and the path could escape a limit that way.
func (t *Table) applyCase(m *Match) (unambiguous bool) {
	if t.Case == CaseIgnored || !slices.ContainsFunc(m.Routes, m.isMiscased) {
		return true
	}

	unambiguous = true
	for _, r := range m.Routes {
		if t.Case == CaseUnknown && r.mustNotBeMissed && m.isMiscased(r) && !m.hasExactTwin(r) {
			unambiguous = false
		}
	}
	m.Routes = slices.DeleteFunc(m.Routes, m.isMiscased)
	return unambiguous
}

// isMiscased reports whether the path matches a route only if letter case is ignored.
func (m *Match) isMiscased(r *Route) bool {
	for i, segment := range r.segments {
		if segment != anySegment && segment != anySegments && segment != m.Segments[i] {
			return true
		}
	}
	return false
}

// hasExactTwin reports whether an enforced route is r in the path's own letter case. A policy that has both "/items"
// and "/Items" says what each of those means.
func (m *Match) hasExactTwin(r *Route) bool {
	return slices.ContainsFunc(m.Routes, func(other *Route) bool {
		return other.enforced() && !m.isMiscased(other) && slices.EqualFunc(r.segments, other.segments, strings.EqualFold)
	})
}
