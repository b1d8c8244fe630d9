package route

// HiddenText says what the segments of a redacted path could have been.
type HiddenText interface {
	// IsIn reports whether some or all of a segment stands in for other text.
	IsIn(segment string) bool
	// MayBe reports whether such a segment could stand in for a literal of a route, which is in lower case.
	MayBe(segment, literal string) bool
}

// PossibleRoutes lists the routes that a redacted request matches only if its hidden text spells one of their literals.
// For "/users/HIDDEN" that is "/users/me", but not "/users/{id}". It tries each interpretation of the path, so a route
// can come twice. The order is not defined.
func (t *Table) PossibleRoutes(method, target string, hidden HiddenText) []*Route {
	search := possibleSearch{method: method, hidden: hidden, cutsSuffix: t.Suffix != SuffixIsText}
	var path Match
	for _, spelling := range t.spellingsOf(t.pathOf(target)) {
		path.setSegments(spelling, mergeSlashesFirst)
		search.visit(&t.root, path.Segments, false)
	}
	return search.found.Routes
}

type possibleSearch struct {
	method string
	hidden HiddenText
	// cutsSuffix is set if "/login.json" can meet the limits of "/login".
	cutsSuffix bool
	found      Match
}

// visit walks the tree as collectRoutes does, and also tries each literal that a segment with hidden text may be.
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

	if n.wildcard != nil {
		s.visit(n.wildcard, rest[1:], hasGuessed)
	}
	s.visitLiterals(n, rest[0], rest[1:], hasGuessed)
	if stem, _, hasSuffix := CutAtLastDot(rest[0]); hasSuffix && s.cutsSuffix && len(rest) == 1 {
		s.visitLiterals(n, stem, nil, hasGuessed)
	}
}

// visitLiterals visits each child of n whose literal the segment is, or may be.
func (s *possibleSearch) visitLiterals(n *node, segment string, rest []string, hasGuessed bool) {
	if !s.hidden.IsIn(segment) {
		if child := findInAnyCase(n.literals, segment); child != nil {
			s.visit(child, rest, hasGuessed)
		}
		return
	}
	for literal, child := range n.literals {
		if s.hidden.MayBe(segment, literal) {
			s.visit(child, rest, true)
		}
	}
}
