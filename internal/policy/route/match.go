package route

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Match is a path's decoded segments and the routes that it matches, the most specific first.
type Match struct {
	Segments []string
	Routes   []*Route
}

// Reset empties the match and keeps its memory.
func (m *Match) Reset() { m.Segments, m.Routes = m.Segments[:0], m.Routes[:0] }

// First returns the most specific of routes that matched, or nil.
func (m *Match) First(routes []*Route) *Route {
	for _, r := range m.Routes {
		if slices.Contains(routes, r) {
			return r
		}
	}
	return nil
}

// Capture returns a named segment: as own captures it, else as the most specific route that does.
func (m *Match) Capture(own *Route, name string) string {
	if own != nil {
		if i := slices.Index(own.captures, name); i >= 0 {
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

var (
	slashes       = strings.NewReplacer("%2F", "/", "%2f", "/")
	backslashes   = strings.NewReplacer(`\`, "/", "%5C", "/", "%5c", "/")
	pathParameter = regexp.MustCompile(`;[^/]*`)
)

// Match fills m for a request target. It reports false if upstreams could disagree on which
// enforced routes that is, or on a capture that a rule reads. They differ on whether %2F and a backslash
// are slashes, on whether a semicolon ends a segment, and on whether ..
// steps back over the empty segment of a doubled slash.
func (t *Table) Match(method, target string, m *Match) (clear bool) {
	path := target
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		path = path[:i]
	}
	if t.Slash == SlashSeparates {
		path = slashes.Replace(path)
	}
	t.readAs(method, path, false, m)
	if !strings.ContainsAny(path, `%\;`) && !strings.Contains(path, "//") {
		return true
	}
	spellings := []string{path, backslashes.Replace(path)}
	if t.Slash == SlashUnknown {
		spellings = append(spellings, slashes.Replace(spellings[0]), slashes.Replace(spellings[1]))
	}
	if strings.Contains(path, ";") {
		for _, spelling := range spellings {
			spellings = append(spellings, pathParameter.ReplaceAllString(spelling, ""))
		}
	}
	var other Match
	for i, spelling := range spellings {
		for _, keepEmpty := range []bool{false, true} {
			if slices.Index(spellings, spelling) < i || i == 0 && !keepEmpty {
				continue
			}
			if t.readAs(method, spelling, keepEmpty, &other); !t.agree(m, &other) {
				return false
			}
		}
	}
	return true
}

// MatchRoute fills m as for a request on r whose captures are given.
func (t *Table) MatchRoute(r *Route, capture func(name string) string, m *Match) {
	m.Reset()
	for i, segment := range r.segments {
		if r.captures[i] != "" {
			segment = capture(r.captures[i])
		}
		m.Segments = append(m.Segments, segment)
	}
	t.walk(&t.root, r.Method, 0, m)
}

func (t *Table) readAs(method, path string, keepEmpty bool, m *Match) {
	m.Reset()
	for segment := range strings.SplitSeq(path, "/") {
		switch segment = decode(segment); {
		case segment == "..":
			m.Segments = m.Segments[:max(len(m.Segments)-1, 0)]
		case segment != "." && (segment != "" || keepEmpty):
			m.Segments = append(m.Segments, segment)
		}
	}
	if keepEmpty {
		m.Segments = slices.DeleteFunc(m.Segments, func(segment string) bool { return segment == "" })
	}
	t.walk(&t.root, method, 0, m)
}

func (t *Table) walk(n *node, method string, depth int, m *Match) {
	if depth == len(m.Segments) {
		m.add(n.exact, method)
	} else {
		if next := n.literal[t.Fold(m.Segments[depth])]; next != nil {
			t.walk(next, method, depth+1, m)
		}
		if n.any != nil {
			t.walk(n.any, method, depth+1, m)
		}
	}
	m.add(n.below, method)
}

func (m *Match) add(routes []*Route, method string) {
	for _, r := range routes {
		if r.Method == "" || strings.EqualFold(r.Method, method) {
			m.Routes = append(m.Routes, r)
		}
	}
}

func (t *Table) agree(a, b *Match) bool {
	enforced := func(m *Match) []*Route {
		return slices.DeleteFunc(slices.Clone(m.Routes), func(r *Route) bool { return !r.enforced })
	}
	routes := enforced(a)
	if !slices.Equal(routes, enforced(b)) || t.readsAll && !slices.Equal(a.Segments, b.Segments) {
		return false
	}
	for _, r := range routes {
		for i, name := range r.captures {
			if name != "" && a.Segments[i] != b.Segments[i] && slices.Contains(t.read, name) {
				return false
			}
		}
	}
	return true
}

// decode leaves a segment with a broken escape as it is.
func decode(segment string) string {
	if strings.IndexByte(segment, '%') >= 0 {
		if decoded, err := url.PathUnescape(segment); err == nil {
			return decoded
		}
	}
	return segment
}
