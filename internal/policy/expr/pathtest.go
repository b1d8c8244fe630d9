package expr

import (
	"regexp"
	"strings"

	"cel.dev/cel-go/common/operators"

	"github.com/turnike/turnike/internal/policy/route"
)

// A test such as path == '/login' stands for a route, which "/Login" and "/login.json" must not get round.
// This file tells the route table of such tests.

// pathPart is the whole path or, if capture is not empty, the segment that is captured under that name.
type pathPart struct{ capture string }

// textTests has the functions that test text against a constant.
var textTests = map[string]func(text, constant string) bool{
	operators.Equals:    func(text, constant string) bool { return text == constant },
	operators.NotEquals: func(text, constant string) bool { return text == constant }, // The same paths are in doubt.
	"startsWith":        strings.HasPrefix,
	"endsWith":          strings.HasSuffix,
	"contains":          strings.Contains,
}

// notePathTest notes a call of function on a subject and a constant, if that tests a part of the path.
func (c *compiler) notePathTest(function string, subject *Expr, constant string) {
	test := textTests[function]
	var capture string
	switch {
	case test == nil:
		return
	case subject.pathPart != nil:
		capture = subject.pathPart.capture
	case subject.FromPath && (function == operators.Equals || function == operators.NotEquals):
		test = hasSegments // A value such as path.split('/')[1] could come from anywhere in the path.
	default:
		return
	}

	lowerConstant := strings.ToLower(constant)
	c.noteCondition(route.Condition{
		Capture:        capture,
		Words:          constant,
		Holds:          func(text string) bool { return test(text, constant) },
		HoldsInAnyCase: func(text string) bool { return test(strings.ToLower(text), lowerConstant) },
	})
}

// hasSegments reports whether a path has a run of whole segments, such as "a" or "/a/b".
func hasSegments(path, segments string) bool {
	return strings.Contains(path+"/", "/"+strings.Trim(segments, "/")+"/")
}

// patternSyntax matches all that is not plain text in a regular expression: an escape, a class, a count,
// the start of a group with its flags, or an operator.
var patternSyntax = regexp.MustCompile(`\\.|\[[^]]*]|\{[^}]*}|\(\?[^:)>]*.|[\^$.|?*+()]`)

// notePathPattern is notePathTest for subject.matches(pattern).
func (c *compiler) notePathPattern(subject *Expr, pattern *regexp.Regexp) {
	if subject.pathPart == nil {
		return
	}
	inAnyCase, err := regexp.Compile("(?i)" + pattern.String())
	if err != nil {
		inAnyCase = pattern // It has only just fitted the bound on a pattern's size.
	}
	c.noteCondition(route.Condition{
		Capture:        subject.pathPart.capture,
		Words:          patternSyntax.ReplaceAllString(pattern.String(), "/"),
		Holds:          pattern.MatchString,
		HoldsInAnyCase: inAnyCase.MatchString,
	})
}

func (c *compiler) noteCondition(condition route.Condition) {
	routes := c.env.Routes
	c.whenEnforced(func() { routes.EnforceCondition(condition) })
}
