package route

import (
	"regexp"
	"slices"
	"strings"
)

// Upstream servers differ on seven things:
//
//   - whether letter case matters, which case.go deals with;
//   - whether "/login.json" is "/login", which suffix.go deals with;
//   - whether "/login%0A" is "/login", as it is for a router whose patterns end in Python's "$";
//   - whether %2F is a slash;
//   - whether a backslash is a slash;
//   - whether a semicolon ends a segment, as in "/items;v=1";
//   - whether ".." steps back over the empty segment of a doubled slash, as in "/a//..".
//
// So one path can have several interpretations. The path is ambiguous if two of them differ in something that is
// enforced: a route, a capture or the whole path. Differences in anything else, such as the route of a limit in
// shadow, are no reason to reject a request.

// Enforce notes that clients are refused by these routes, so all interpretations of a path must agree on them.
func Enforce(routes []*Route) {
	for _, r := range routes {
		r.mustNotBeMissed, r.mustNotBeAssumed = true, true
	}
}

// EnforceLimit is Enforce for routes that only add a limit to a request, as `route: /search` does outside a `first`.
// "/search.json" is then not ambiguous: it is taken to match the route, and so meets the limit.
func EnforceLimit(routes []*Route) {
	for _, r := range routes {
		r.mustNotBeMissed = true
	}
}

// Shadow notes the routes of a limit in shadow. A path with a suffix matches them as it would if they were enforced.
func Shadow(routes []*Route) {
	for _, r := range routes {
		r.hasShadowLimit = true
	}
}

// EnforceExemption is Enforce for routes that only spare a request a limit, as `except: /health` does.
// "/Health" and "/health.json" are then not ambiguous: they miss the route, and so meet the limit.
func EnforceExemption(routes []*Route) {
	for _, r := range routes {
		r.mustNotBeAssumed = true
	}
}

// EnforceCapture notes that clients are refused by the value of a capture, so all interpretations of a path must agree
// on that value, and on the routes that have the capture, since any limit can read it from any of them.
// Add those routes first.
func (t *Table) EnforceCapture(name string) {
	if slices.Contains(t.enforcedCaptures, name) {
		return
	}
	t.enforcedCaptures = append(t.enforcedCaptures, name)

	for _, r := range t.byText {
		if slices.Contains(r.captures, name) {
			r.mustNotBeMissed, r.mustNotBeAssumed = true, true
		}
	}
}

// EnforceWholePath notes that clients are refused by the path itself, so all its interpretations must be equal.
func (t *Table) EnforceWholePath() { t.wholePathEnforced = true }

// EnforceRouteText notes that clients are refused by the Text of the route that they match.
func (t *Table) EnforceRouteText() { t.routeTextEnforced = true }

// Strict reports whether anything is enforced. If not, Match never finds a path ambiguous.
func (t *Table) Strict() bool {
	for _, r := range t.byText {
		if r.enforced() {
			return true
		}
	}
	return t.wholePathEnforced
}

// EnforcesMethod reports whether a route that is enforced names a method.
func (t *Table) EnforcesMethod() bool {
	for _, r := range t.byText {
		if r.enforced() && r.Method != "" {
			return true
		}
	}
	return false
}

// ReadSegments lists the segments of a match that are the value of an enforced capture.
func (t *Table) ReadSegments(m *Match) []string {
	var segments []string
	for _, r := range m.Routes {
		for i, name := range r.captures {
			if slices.Contains(t.enforcedCaptures, name) {
				segments = append(segments, m.Segments[i])
			}
		}
	}
	return segments
}

var (
	escapedSlashes = strings.NewReplacer("%2F", "/", "%2f", "/")
	backslashes    = strings.NewReplacer(`\`, "/", "%5C", "/", "%5c", "/")
	pathParameter  = regexp.MustCompile(`;[^/]*`)
	lastLineBreak  = regexp.MustCompile(`%0[Aa]$`)
)

// isAmbiguous reports whether some interpretation of a path disagrees with the usual one, whose match is given.
func (t *Table) isAmbiguous(method, path string, usual *Match) bool {
	if !strings.ContainsAny(path, `%\;`) && !strings.Contains(path, "//") {
		return false
	}

	var other Match
	for _, spelling := range t.spellingsOf(path) {
		for _, mode := range []slashMode{mergeSlashesFirst, mergeSlashesLast} {
			if spelling == path && mode == mergeSlashesFirst {
				continue // This is the usual interpretation.
			}
			unambiguous := t.matchPath(method, spelling, mode, &other)
			if !unambiguous || !t.agree(usual, &other) {
				return true
			}
		}
	}
	return false
}

// spellingsOf lists a path, and what it becomes for the upstreams that read its separators in another way.
func (t *Table) spellingsOf(path string) []string {
	spellings := []string{path, backslashes.Replace(path)}
	if t.Slash == SlashUnknown {
		for _, spelling := range spellings {
			spellings = append(spellings, escapedSlashes.Replace(spelling))
		}
	}
	if strings.Contains(path, ";") {
		for _, spelling := range spellings {
			spellings = append(spellings, pathParameter.ReplaceAllString(spelling, ""))
		}
	}
	if !t.NewlineIsText && strings.Contains(path, "%0") {
		for _, spelling := range spellings {
			spellings = append(spellings, lastLineBreak.ReplaceAllString(spelling, ""))
		}
	}
	slices.Sort(spellings)
	return slices.Compact(spellings)
}

// SameUnder reports whether a request, whose match is given, would match the same in all that is enforced if it had
// another method.
func (t *Table) SameUnder(otherMethod, target string, usual *Match) bool {
	var other Match
	unambiguous := t.Match(otherMethod, target, &other)
	return unambiguous && t.agree(usual, &other)
}

// agree reports whether two matches are the same in all that is enforced.
func (t *Table) agree(a, b *Match) bool {
	if t.wholePathEnforced && !slices.Equal(a.Segments, b.Segments) {
		return false
	}
	routes := a.enforcedRoutes()
	if !slices.Equal(routes, b.enforcedRoutes()) {
		return false
	}

	for _, r := range routes {
		for i, name := range r.captures {
			if slices.Contains(t.enforcedCaptures, name) && a.Segments[i] != b.Segments[i] {
				return false
			}
		}
	}
	return true
}

func (m *Match) enforcedRoutes() []*Route {
	return slices.DeleteFunc(slices.Clone(m.Routes), func(r *Route) bool { return !r.enforced() })
}
