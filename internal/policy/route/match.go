package route

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Match is the result of matching one request. Reusing a Match reuses its memory.
type Match struct {
	// Segments are those of the path, decoded and cleaned: "/a//b/../c%20d" gives "a" and "c d".
	Segments []string
	// Routes are all that match, the most specific first.
	Routes []*Route
}

// Reset empties the match and keeps its memory.
func (m *Match) Reset() {
	m.Segments = m.Segments[:0]
	m.Routes = m.Routes[:0]
}

// First returns the most specific of the given routes that matched, or nil if none did.
func (m *Match) First(routes []*Route) *Route {
	for _, r := range m.Routes {
		if slices.Contains(routes, r) {
			return r
		}
	}
	return nil
}

// Capture returns the segment that is captured under a name, or "". It asks the preferred route first, which must be
// nil or one that matched, and then each route that matched.
func (m *Match) Capture(preferred *Route, name string) string {
	if preferred != nil {
		if i := slices.Index(preferred.captures, name); i >= 0 {
			return m.Segments[i]
		}
	}
	for _, r := range m.Routes {
		if i := slices.Index(r.captures, name); i >= 0 {
			return m.Segments[i]
		}
	}
	return ""
}

// Match fills m for a request's method and target, which may have a query. It reports false if the path is ambiguous:
// upstream servers could disagree on an enforced route or capture, as they do for "/items/a%2Fb". It fills m even then.
func (t *Table) Match(method, target string, m *Match) (unambiguous bool) {
	path := t.pathOf(target)
	unambiguous = t.matchPath(method, path, mergeSlashesFirst, m)
	return unambiguous && !t.isAmbiguous(method, path, m)
}

// pathOf returns a target's path, still escaped, but with a slash for each %2F that the upstream reads as one.
func (t *Table) pathOf(target string) string {
	path := target
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		path = path[:i]
	}
	if t.Slash == SlashSeparates {
		path = escapedSlashes.Replace(path)
	}
	return path
}

// MatchRoute fills m as if for a request to r. The function gives the value of each of r's captures.
func (t *Table) MatchRoute(r *Route, capture func(name string) string, m *Match) {
	m.Reset()
	for i, segment := range r.segments {
		if name := r.captures[i]; name != "" {
			segment = capture(name)
		}
		m.Segments = append(m.Segments, segment)
	}
	t.collectRoutes(&t.root, r.Method, m.Segments, m)
	t.applyCase(m) // No upstream reads an event's path, so it is never ambiguous.
}

// slashMode says whether doubled slashes are merged before or after ".." is resolved.
type slashMode uint8

const (
	mergeSlashesFirst slashMode = iota // "/a/b//.." is "/a".
	mergeSlashesLast                   // "/a/b//.." is "/a/b".
)

// matchPath fills m for one interpretation of a path. It reports false if letter case or a suffix makes even that
// one ambiguous.
func (t *Table) matchPath(method, path string, mode slashMode, m *Match) (unambiguous bool) {
	m.setSegments(path, mode)
	return t.matchInCase(method, m) && t.applySuffix(method, m)
}

// setSegments empties m, and gives it the decoded and cleaned segments of a path.
func (m *Match) setSegments(path string, mode slashMode) {
	m.Reset()
	for escaped := range strings.SplitSeq(path, "/") {
		switch segment := Unescape(escaped); segment {
		case ".":
		case "..":
			if len(m.Segments) > 0 {
				m.Segments = m.Segments[:len(m.Segments)-1]
			}
		case "":
			if mode == mergeSlashesLast {
				m.Segments = append(m.Segments, segment)
			}
		default:
			m.Segments = append(m.Segments, segment)
		}
	}
	if mode == mergeSlashesLast {
		m.Segments = slices.DeleteFunc(m.Segments, func(segment string) bool { return segment == "" })
	}
}

// matchInCase fills m.Routes for m.Segments. It reports false if letter case makes the match ambiguous.
func (t *Table) matchInCase(method string, m *Match) (unambiguous bool) {
	t.collectRoutes(&t.root, method, m.Segments, m)
	return t.applyCase(m)
}

// collectRoutes adds to m the routes at or below n that match the rest of the path in any letter case. The order of
// the walk is what puts the most specific first: at each segment a literal, then "*", then "**".
func (t *Table) collectRoutes(n *node, method string, rest []string, m *Match) {
	if len(rest) == 0 {
		m.addRoutes(n.exact, method)
	} else {
		if literal := findInAnyCase(n.literals, rest[0]); literal != nil {
			t.collectRoutes(literal, method, rest[1:], m)
		}
		if n.wildcard != nil {
			t.collectRoutes(n.wildcard, method, rest[1:], m)
		}
	}
	m.addRoutes(n.subtree, method)
}

// addRoutes adds those of the routes that accept the method. The routes all have the same path.
func (m *Match) addRoutes(routes []*Route, method string) {
	for _, r := range routes {
		accepts := r.Method == "" || strings.EqualFold(r.Method, method)
		if accepts || strings.EqualFold(method, http.MethodHead) && r.includesHead(routes) {
			m.Routes = append(m.Routes, r)
		}
	}
}

// includesHead reports whether r is a GET route that stands for HEAD too, since most upstreams run the same handler
// for both. It does unless a route with the same path names HEAD. A route in shadow cannot lift an enforced one.
func (r *Route) includesHead(samePath []*Route) bool {
	takesOver := func(other *Route) bool { return other.Method == http.MethodHead && (other.enforced() || !r.enforced()) }
	return r.Method == http.MethodGet && !slices.ContainsFunc(samePath, takesOver)
}

// Unescape decodes the percent escapes in a segment. A segment with a broken escape, such as "%zz", stays as it is.
func Unescape(segment string) string {
	if strings.IndexByte(segment, '%') < 0 {
		return segment
	}
	decoded, err := url.PathUnescape(segment)
	if err != nil {
		return segment
	}
	return decoded
}
