package route

// HiddenSegments says what the segments of a redacted path could have been.
type HiddenSegments interface {
	// IsHidden reports whether a segment stands in for other text.
	IsHidden(segment string) bool
	// MayBe reports whether a hidden segment could stand in for a literal of a route, which is in lower case.
	MayBe(segment, literal string) bool
}

// PossibleRoutes lists the routes that a redacted request matches only if a hidden segment is one of their literals.
// For "/users/HIDDEN" that is "/users/me", but not "/users/{id}". The order is not defined.
func (t *Table) PossibleRoutes(method, target string, hidden HiddenSegments) []*Route {
	var path Match
	t.Match(method, target, &path)

	search := possibleSearch{method: method, hidden: hidden}
	search.visit(&t.root, path.Segments, false)
	return search.found.Routes
}

type possibleSearch struct {
	method string
	hidden HiddenSegments
	found  Match
}

// visit walks the tree as collectRoutes does, and also tries each literal that a hidden segment may be.
// hasGuessed is set if the way to n took such a literal.
func (s *possibleSearch) visit(n *node, rest []string, hasGuessed bool) {
	if hasGuessed {
		s.found.addRoutes(n.subtree, s.method)
	}
	if len(rest) == 0 {
		if hasGuessed {
			s.found.addRoutes(n.exact, s.method)
		}
		return
	}

	segment := rest[0]
	if n.wildcard != nil {
		s.visit(n.wildcard, rest[1:], hasGuessed)
	}
	if child := findInAnyCase(n.literals, segment); child != nil {
		s.visit(child, rest[1:], hasGuessed)
	}
	if !s.hidden.IsHidden(segment) {
		return
	}
	for literal, child := range n.literals {
		if s.hidden.MayBe(segment, literal) {
			s.visit(child, rest[1:], true)
		}
	}
}
