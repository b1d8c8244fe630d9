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
// A segment that the policy spells out, such as "sitemap.xml", has no suffix.
func (t *Table) CutSuffix(segment string) (stem, suffix string, found bool) {
	dot := strings.LastIndexByte(segment, '.')
	if t.Suffix == SuffixIsText || dot <= 0 || dot == len(segment)-1 || t.spells(segment) {
		return segment, "", false
	}
	stem, suffix = segment[:dot], segment[dot+1:]
	if t.Suffix == SuffixUnknown && !t.spells(stem) {
		return segment, "", false
	}
	return stem, suffix, true
}

// spells reports whether the policy has a segment, in any letter case.
func (t *Table) spells(segment string) bool { return len(findInAnyCase(t.spellings, segment)) > 0 }

// matchSegments fills m.Routes for m.Segments, from which it drops a format suffix. It reports false if a suffix or
// letter case makes the match ambiguous.
func (t *Table) matchSegments(method string, m *Match) (unambiguous bool) {
	var stem string
	var hasSuffix bool
	last := len(m.Segments) - 1
	if last >= 0 {
		stem, _, hasSuffix = t.CutSuffix(m.Segments[last])
	}
	if hasSuffix && t.Suffix == SuffixIsFormat {
		m.Segments[last] = stem
		hasSuffix = false
	}

	t.collectRoutes(&t.root, method, m.Segments, m)
	if !t.applyCase(m) {
		return false
	}
	return !hasSuffix || t.addRoutesOfStem(method, stem, m)
}

// addRoutesOfStem adds to m the limited routes that its path would match if its last segment were stem. So "/search.js"
// counts as "/search" too, and is still served if it is a file of its own.
// It reports false if that could favour the request, or if an expression tests for the shorter path.
func (t *Table) addRoutesOfStem(method, stem string, m *Match) (unambiguous bool) {
	bare := Match{Segments: slices.Clone(m.Segments)}
	bare.Segments[len(bare.Segments)-1] = stem
	t.collectRoutes(&t.root, method, bare.Segments, &bare)
	if !t.applyCase(&bare) || t.isTestedPath(bare.Segments) {
		return false
	}

	// The stem matches every route that the whole segment does, since only a wildcard matches that one.
	var routes []*Route
	for _, r := range bare.Routes {
		switch {
		case slices.Contains(m.Routes, r):
			routes = append(routes, r)
		case r.mustNotBeMissed && r.mustNotBeAssumed:
			return false
		case r.mustNotBeMissed:
			routes = append(routes, r)
		}
	}
	m.Routes = append(m.Routes[:0], routes...)
	return true
}

// SpellEnding notes a constant that an expression looks for at the end of a path, as in path.endsWith('/export').
func (t *Table) SpellEnding(ending string) {
	t.spelledEndings = append(t.spelledEndings, strings.ToLower(ending))
}

// isTestedPath reports whether the whole path is enforced, and an expression has this path or its end as a constant.
func (t *Table) isTestedPath(segments []string) bool {
	if !t.wholePathEnforced {
		return false
	}
	path := strings.ToLower("/" + strings.Join(segments, "/"))
	endsPath := func(ending string) bool { return strings.HasSuffix(path, ending) }
	return t.spelledPaths[path] || slices.ContainsFunc(t.spelledEndings, endsPath)
}
