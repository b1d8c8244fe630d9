package route

import (
	"slices"
	"strings"
)

// Suffix says whether the upstream serves "/login.json" as "/login", as Rails does.
type Suffix uint8

// The ways to read a format suffix.
const (
	SuffixUnknown  Suffix = iota // The policy does not say, so "login.json" meets the limits of "login" too.
	SuffixIsText                 // "login.json" is a segment of its own.
	SuffixIsFormat               // "login.json" is "login".
)

// CutSuffix cuts a path's last segment at its last dot, if what follows could be a format that changes the match.
func (t *Table) CutSuffix(segment string) (stem, suffix string, found bool) {
	stem, suffix, found = CutAtLastDot(segment)
	if t.Suffix == SuffixIsText || t.Suffix == SuffixUnknown && !t.Spells(stem) {
		return segment, "", false
	}
	return stem, suffix, found
}

// CutAtLastDot cuts a segment that has text on both sides of its last dot.
func CutAtLastDot(segment string) (stem, suffix string, found bool) {
	dot := strings.LastIndexByte(segment, '.')
	if dot <= 0 || dot == len(segment)-1 {
		return segment, "", false
	}
	return segment[:dot], segment[dot+1:], true
}

// applySuffix takes the match of a path as it is, and adds what the path would match without a format suffix.
// It reports false if the suffix makes the match ambiguous.
func (t *Table) applySuffix(method string, m *Match) (unambiguous bool) {
	last := len(m.Segments) - 1
	if last < 0 {
		return true
	}
	stem, _, hasSuffix := t.CutSuffix(m.Segments[last])
	if !hasSuffix || m.hasLimitOnLastSegment() {
		return true
	}
	// Any other route that spells the segment out stays matched.
	routes := slices.DeleteFunc(slices.Clone(m.Routes), func(r *Route) bool { return !r.hasLiteralAt(last) })

	bare := Match{Segments: slices.Clone(m.Segments)}
	bare.Segments[last] = stem
	if !t.matchInCase(method, &bare) {
		return false
	}
	if t.Suffix == SuffixIsFormat {
		m.Segments[last] = stem
		m.Routes = append(routes, bare.Routes...)
		return true
	}

	ofStem, unambiguous := t.limitedRoutesOfStem(m, &bare)
	if !unambiguous {
		return false
	}
	m.Routes = append(routes, ofStem...)
	return true
}

// limitedRoutesOfStem returns the routes of bare, which is m without its suffix, that m has too or that add a limit.
// So "/search.js" counts as "/search" too, and is still served if it is a file of its own.
// It reports false if a route that m lacks could both limit a request and favour it.
func (t *Table) limitedRoutesOfStem(m, bare *Match) (routes []*Route, unambiguous bool) {
	// An expression that reads `route` would see the added route in place of one that the path matches.
	displaces := t.routeTextEnforced && slices.ContainsFunc(m.Routes, (*Route).enforced)

	for _, r := range bare.Routes {
		mayFavour := r.mustNotBeAssumed || displaces
		switch {
		case slices.Contains(m.Routes, r):
			routes = append(routes, r)
		case r.mustNotBeMissed && mayFavour:
			return nil, false
		case (r.mustNotBeMissed || r.hasShadowLimit) && !mayFavour:
			routes = append(routes, r)
		}
	}
	return routes, true
}

// hasLimitOnLastSegment reports whether the route of a limit spells the path's last segment out, as "/feed.xml" does.
// The path is then not "/feed".
func (m *Match) hasLimitOnLastSegment() bool {
	last := len(m.Segments) - 1
	return slices.ContainsFunc(m.Routes, func(r *Route) bool { return r.mustNotBeMissed && r.hasLiteralAt(last) })
}

func (r *Route) hasLiteralAt(index int) bool {
	return index < len(r.segments) && r.segments[index] != anySegment && r.segments[index] != anySegments
}
