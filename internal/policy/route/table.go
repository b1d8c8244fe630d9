package route

import (
	"maps"
	"slices"
	"strings"
)

// Slash says how the upstream reads an escaped slash, %2F, in a path.
type Slash uint8

// The ways to read %2F.
const (
	SlashUnknown   Slash = iota // The policy does not say, so both ways must give the same match.
	SlashSeparates              // "a%2Fb" is the two segments "a" and "b".
	SlashIsText                 // "a%2Fb" is the one segment "a/b".
)

// Case says whether the upstream tells "/Login" from "/login".
type Case uint8

// The ways to read letter case.
const (
	CaseUnknown Case = iota // The policy does not say, so both ways must give the same match.
	CaseMatters
	CaseIgnored
)

// Table holds a policy's routes in a tree, so the cost of a match does not grow with their number.
//
// The zero Table is empty and ready to use. Set its fields, add the routes, and then say which of them are enforced.
// After that it is safe for concurrent use.
type Table struct {
	// Prefix comes before the path of every route, as in "/api/v1".
	Prefix string
	// Slash says how the upstream reads %2F.
	Slash Slash
	// Case says how the upstream reads the letter case of literal segments.
	Case Case
	// Suffix says how the upstream reads what follows the last dot of a path.
	Suffix Suffix
	// NewlineIsText is set if the upstream does not serve "/login%0A" as "/login".
	NewlineIsText bool

	root   node
	byText map[string]*Route
	// captures has the name of every capture, in the order first added.
	captures []string
	// segmentsBefore has the result of SegmentsBefore for each capture.
	segmentsBefore map[string][]string
	// spellings has each segment of each route, in lower case.
	spellings map[string]bool

	// These are set by the methods whose names start with Enforce.
	enforcedCaptures  []string
	wholePathEnforced bool
	routeTextEnforced bool
}

// node is the place in the tree that some leading segments of a template lead to.
type node struct {
	// literals is keyed in lower case, whatever the table's Case.
	literals map[string]*node
	wildcard *node

	// exact are the routes that end here, and subtree those that end here with "**".
	// In both lists, the routes with a method come first because they are more specific.
	exact, subtree []*Route
}

// Add adds "/path", "METHOD /path" or "ONE|OTHER /path", and returns a route for each method.
// Adding a method and a path again returns the same *Route.
func (t *Table) Add(text string) ([]*Route, error) {
	methods, path, err := splitRoute(text)
	if err != nil {
		return nil, err
	}
	parsed, err := parseTemplate(t.Prefix + path)
	if err != nil {
		return nil, err
	}
	if len(methods) == 0 {
		return []*Route{t.add(&Route{Text: path, template: parsed})}, nil
	}

	var routes []*Route
	for _, method := range methods {
		if err := checkMethod(method); err != nil {
			return nil, err
		}
		routes = append(routes, t.add(&Route{Text: method + " " + path, Method: method, template: parsed}))
	}
	return routes, nil
}

// add adds r and returns it, unless the table has a route with the same text. It then returns that one.
func (t *Table) add(r *Route) *Route {
	if existing, ok := t.byText[r.Text]; ok {
		return existing
	}
	if t.byText == nil {
		t.byText = map[string]*Route{}
		t.segmentsBefore = map[string][]string{}
		t.spellings = map[string]bool{}
	}
	t.byText[r.Text] = r

	previous := ""
	for i, name := range r.captures {
		if name != "" {
			t.addCapture(name, previous)
		}
		previous = r.segments[i]
	}

	n := &t.root
	for _, segment := range r.segments {
		if segment == anySegments {
			n.subtree = insertBySpecificity(n.subtree, r)
			return r
		}
		t.spellings[strings.ToLower(segment)] = true
		n = n.ensureChild(strings.ToLower(segment))
	}
	n.exact = insertBySpecificity(n.exact, r)
	return r
}

// addCapture notes a capture's name, and the segment before it in one route.
func (t *Table) addCapture(name, segmentBefore string) {
	before := t.segmentsBefore[name]
	if before == nil {
		t.captures = append(t.captures, name)
	}
	if place, found := slices.BinarySearch(before, segmentBefore); !found {
		t.segmentsBefore[name] = slices.Insert(before, place, segmentBefore)
	}
}

func insertBySpecificity(routes []*Route, r *Route) []*Route {
	if r.Method == "" {
		return append(routes, r)
	}
	return slices.Insert(routes, 0, r)
}

// ensureChild returns the node that a segment of a template leads to, and makes it if there is none.
func (n *node) ensureChild(segment string) *node {
	if segment == anySegment {
		if n.wildcard == nil {
			n.wildcard = &node{}
		}
		return n.wildcard
	}

	if n.literals == nil {
		n.literals = map[string]*node{}
	}
	if n.literals[segment] == nil {
		n.literals[segment] = &node{}
	}
	return n.literals[segment]
}

// Fold returns a path, or a part of one, in lower case if the table ignores letter case, and otherwise as it is.
func (t *Table) Fold(path string) string {
	if t.Case == CaseIgnored {
		return strings.ToLower(path)
	}
	return path
}

// Empty reports whether the table has no routes.
func (t *Table) Empty() bool { return len(t.byText) == 0 }

// Texts lists the Text of each route.
func (t *Table) Texts() []string {
	var texts []string
	for _, r := range t.byText {
		texts = append(texts, r.Text)
	}
	return texts
}

// Captures lists the names that any route captures.
func (t *Table) Captures() []string { return t.captures }

// Methods lists the methods that routes name, in no particular order.
func (t *Table) Methods() []string {
	var methods []string
	for _, r := range t.byText {
		if r.Method != "" && !slices.Contains(methods, r.Method) {
			methods = append(methods, r.Method)
		}
	}
	return methods
}

// Literals lists the segments of all routes, wildcards included, as Fold gives them. It may have repeats.
func (t *Table) Literals() []string {
	var literals []string
	for _, r := range t.byText {
		for _, segment := range r.segments {
			literals = append(literals, t.Fold(segment))
		}
	}
	return literals
}

// EndsEachRoute reports whether a capture is the last segment of each route that has it.
func (t *Table) EndsEachRoute(capture string) bool {
	for _, r := range t.byText {
		if i := slices.Index(r.captures, capture); i >= 0 && i < len(r.captures)-1 {
			return false
		}
	}
	return true
}

// SegmentsBefore lists, sorted and without repeats, the segments that come just before a capture in any route.
// For "id" in "/users/{id}" and "/users/{id}/posts" that is [users].
//
// The list tells what the capture stands for: adding or removing a route seldom changes it; moving the capture does.
func (t *Table) SegmentsBefore(capture string) []string { return t.segmentsBefore[capture] }

// Disagreeing returns two routes that one request can match, and that capture different segments under a name.
// It returns nil if there are none.
func (t *Table) Disagreeing(capture string) (a, b *Route) {
	var capturing []*Route
	for _, text := range slices.Sorted(maps.Keys(t.byText)) {
		r := t.byText[text]
		place := slices.Index(r.captures, capture)
		if place < 0 {
			continue
		}
		for _, earlier := range capturing {
			if slices.Index(earlier.captures, capture) != place && earlier.Overlaps(r) {
				return earlier, r
			}
		}
		capturing = append(capturing, r)
	}
	return nil, nil
}
