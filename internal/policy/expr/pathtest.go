package expr

import (
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/policy/route"
)

// A test such as path == '/login' stands for a route, which "/Login" and "/login.json" must not get round. So an
// enforced test fails with ErrAmbiguousPath if it is false, and would be true for another reading of the path.
// The other readings are in lower case, and without the suffix. See reading.go.

// pathTest looks for constants in a value that is made from the path or a capture.
type pathTest struct {
	// finds gives true if the test finds a constant. For != that is the opposite of the test's own value.
	finds evalFunc
	// findsInAnyCase is finds with letter case ignored. It is nil unless a constant has capitals, which no reading in
	// lower case could match.
	findsInAnyCase evalFunc
	// findsOwnSpelling gives true if another such test looks for the very spelling that was sent. A policy that looks
	// for both "gpt-4" and "gpt-4.1" in one value says what each means. It may be nil.
	findsOwnSpelling evalFunc
}

// textTests has the functions that look for a constant in text.
var textTests = map[string]func(text, constant string) bool{
	operators.Equals:    isSameText,
	operators.NotEquals: isSameText,
	operators.In:        isSameText,
	"startsWith":        strings.HasPrefix,
	"endsWith":          strings.HasSuffix,
	"contains":          strings.Contains,
}

func isSameText(text, constant string) bool { return text == constant }

// operand is a compiled operand of a call, with its place in the syntax tree.
type operand struct {
	*Expr
	node ast.Expr
}

// guardComparison guards a compiled call if it looks for constants in a value that is made from the path or the method.
func (c *compiler) guardComparison(node ast.Expr, operands []ast.Expr, args []*Expr, call *Expr) *Expr {
	function := node.AsCall().FunctionName()
	textTest := textTests[function]
	if textTest == nil {
		return call
	}
	subject, other := operand{args[0], operands[0]}, operand{args[1], operands[1]}
	if subject.Constant() {
		subject, other = other, subject // As in '/a' == path, or 'admin' in path.split('/').
	}
	constants := stringsSought(subject.Expr, other.Expr)
	if len(constants) == 0 {
		return call
	}
	if subject.FromMethod {
		call = c.guardMethodTest(constants, call)
	}
	if !subject.FromPath {
		return call
	}

	test := pathTest{finds: call.eval, findsOwnSpelling: c.findOwnSpelling(function, subject, constants)}
	if subject.Is(String) || other.Is(String) {
		test.findsInAnyCase = findInAnyCase(subject.Expr, constants, textTest)
	}
	if function == operators.NotEquals {
		test.finds = binary(subject.Expr, other.Expr, types.Equal).eval
	}
	return c.guard(node, subject.Expr, test, call)
}

// guardMapKey guards access, which reads a map's member under a key, if that key is made from the path or the method.
func (c *compiler) guardMapKey(node ast.Expr, container, key, access *Expr) *Expr {
	constants := stringsSought(key, container)
	if len(constants) == 0 {
		return access
	}
	if key.FromMethod {
		access = c.guardMethodTest(constants, access)
	}
	if !key.FromPath {
		return access
	}
	test := pathTest{
		finds:          findText(key, 1, func(text string) bool { return slices.Contains(constants, text) }),
		findsInAnyCase: findInAnyCase(key, constants, isSameText),
	}
	return c.guard(node, key, test, access)
}

// guardPattern guards call, which is subject.matches(pattern).
func (c *compiler) guardPattern(node ast.Expr, subject *Expr, pattern string, workPerByte int, call *Expr) *Expr {
	if subject.FromMethod {
		call = c.guardMethodTest([]string{pattern}, call)
	}
	if !subject.FromPath {
		return call
	}
	test := pathTest{finds: call.eval}
	if route.HasCapitals(pattern) {
		// This fails only for a pattern that has just fitted the bound on size.
		if inAnyCase, err := regexp.Compile("(?i)" + pattern); err == nil {
			test.findsInAnyCase = findText(subject, workPerByte, inAnyCase.MatchString)
		}
	}
	return c.guard(node, subject, test, call)
}

// stringsSought returns the strings that the policy spells out in other: its value, its items or its keys.
// It returns none unless the subject is made from the path or the method.
func stringsSought(subject, other *Expr) []string {
	if !subject.FromPath && !subject.FromMethod {
		return nil
	}
	texts := stringsIn(other.constant)
	for _, item := range other.literalItems {
		texts = append(texts, stringsIn(item)...)
	}
	return texts
}

// soughtKey groups the tests that use one function on one subject, which is given as canonical text.
type soughtKey struct{ function, subject string }

// findOwnSpelling adds a test's constants to those of its group, and returns the test's findsOwnSpelling.
func (c *compiler) findOwnSpelling(function string, subject operand, constants []string) evalFunc {
	if !subject.Is(String) {
		return nil
	}
	env, textTest := c.env, textTests[function]
	key := soughtKey{function, canonicalText(c.tree, subject.node)}
	if function == operators.In || function == operators.NotEquals {
		key.function = operators.Equals
	}
	// What != looks for is usually exempt from a limit, and has none of its own.
	if function != operators.NotEquals {
		c.whenEnforced(func() { env.sought[key] = append(env.sought[key], constants...) })
	}

	return findText(subject.Expr, 1, func(text string) bool {
		return slices.ContainsFunc(env.sought[key], func(sought string) bool {
			isSpellingOf := func(constant string) bool { return route.IsSpellingOf(sought, constant) }
			return textTest(text, sought) && slices.ContainsFunc(constants, isSpellingOf)
		})
	})
}

// findInAnyCase returns a pathTest's findsInAnyCase.
func findInAnyCase(subject *Expr, constants []string, test func(text, constant string) bool) evalFunc {
	var lowered []string
	for _, constant := range constants {
		if route.HasCapitals(constant) {
			lowered = append(lowered, strings.ToLower(constant))
		}
	}
	if lowered == nil {
		return nil
	}
	return findText(subject, 1, func(text string) bool {
		text = strings.ToLower(text)
		return slices.ContainsFunc(lowered, func(constant string) bool { return test(text, constant) })
	})
}

// findText returns a function that gives true if a subject is a string that passes a test, or a list that has one.
func findText(subject *Expr, workPerByte int, test func(text string) bool) evalFunc {
	return func(f *Frame) ref.Val {
		for _, text := range stringsIn(subject.eval(f)) {
			if failure := f.work.Spend(len(text) * workPerByte); failure != nil {
				return failure
			}
			if test(text) {
				return types.True
			}
		}
		return types.False
	}
}

// guard returns an expression that has the value of call, but fails while the test is enforced and ambiguous.
func (c *compiler) guard(node ast.Expr, subject *Expr, test pathTest, call *Expr) *Expr {
	routes := c.env.Routes
	if routes.Case == route.CaseMatters {
		if routes.Suffix != route.SuffixUnknown {
			return call // The policy says how its upstream reads every path.
		}
		test.findsInAnyCase = nil
	}
	c.dependsOn.CanBeAmbiguous = true
	enforced := false // A let is enforced for all its readers, once any one of them is.
	c.whenEnforced(func() { enforced = true })

	// A recording hides the path, so it keeps this answer as it does that of a comparison.
	isAmbiguous := c.withRecordedResult(&CallSite{
		Kind:     Comparison,
		Operands: []*Expr{subject},
		Computed: &Expr{typ: types.BoolType, eval: func(f *Frame) ref.Val { return types.Bool(test.isAmbiguous(f)) }},
		Text:     "ambiguous(" + canonicalText(c.tree, node) + ")",
	}).eval

	guarded := *call
	guarded.eval = func(f *Frame) ref.Val {
		if enforced && !f.isReading && isAmbiguous(f) == types.True {
			return failAmbiguousPath
		}
		return call.eval(f)
	}
	return &guarded
}

// isAmbiguous reports whether the test finds nothing only because of the path's letter case or suffix.
func (t pathTest) isAmbiguous(f *Frame) bool {
	if f.Request == nil || f.Request.Event != "" {
		return false // No upstream reads an event's path.
	}
	others := f.pathReadings()
	if len(others) == 0 && t.findsInAnyCase == nil {
		return false
	}
	asSent := f.AsSent()
	if t.finds(asSent) == types.True || t.findsOwnSpelling != nil && t.findsOwnSpelling(asSent) == types.True {
		return false
	}

	mayFind := func(finds evalFunc, reading *Frame) bool {
		return finds != nil && (finds(reading) == types.True || reading.work.Exhausted())
	}
	for _, other := range others {
		other.Scope = f.Scope
		if mayFind(t.finds, other) || mayFind(t.findsInAnyCase, other) {
			return true
		}
	}
	return mayFind(t.findsInAnyCase, asSent)
}
