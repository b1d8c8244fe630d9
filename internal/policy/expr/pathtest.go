package expr

import (
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/turnike/turnike/internal/policy/route"
)

// A test such as path == '/login' stands for a route, which "/Login" and "/login.json" must not get round.
// So an enforced test fails with ErrAmbiguousPath if it is false, and would be true for another reading of the path.

// pathTest is a test against constants of a value that is made from the path or a capture.
type pathTest struct {
	// subject is a string, or a list of them. A list passes if any item does.
	subject *Expr
	// constants are what the subject is compared with, or the text of a pattern.
	constants []string
	// holds is the test, and holdsInAnyCase is the same with letter case ignored.
	holds, holdsInAnyCase func(text string) bool
	// workPerByte is what the test costs for each byte of the subject.
	workPerByte int
}

// textTests has the functions that look for a constant in text.
var textTests = map[string]func(text, constant string) bool{
	"startsWith": strings.HasPrefix,
	"endsWith":   strings.HasSuffix,
	"contains":   strings.Contains,
}

// guardComparison guards a compiled call if it compares a value that is made from the path with constants.
func (c *compiler) guardComparison(node ast.Expr, function string, args []*Expr, call *Expr) *Expr {
	if call == nil || len(args) != 2 {
		return call
	}
	if test := textTests[function]; test != nil {
		return c.guardTextTest(node, args[0], args[1], test, call)
	}
	if function != operators.Equals && function != operators.NotEquals && function != operators.In {
		return call
	}
	if args[0].Constant() {
		return c.guardEquality(node, args[1], args[0], call)
	}
	return c.guardEquality(node, args[0], args[1], call)
}

func (c *compiler) guardTextTest(node ast.Expr, subject, other *Expr, test func(a, b string) bool, call *Expr) *Expr {
	written, isConstant := other.constant.(types.String)
	if !subject.FromPath || !isConstant {
		return call
	}
	constant := string(written)
	lowerConstant := strings.ToLower(constant)
	return c.guard(node, call, &pathTest{
		subject:        subject,
		constants:      []string{constant},
		holds:          func(text string) bool { return test(text, constant) },
		holdsInAnyCase: func(text string) bool { return test(strings.ToLower(text), lowerConstant) },
		workPerByte:    1,
	})
}

// guardEquality guards a call that looks for a subject in a constant string, list or map.
func (c *compiler) guardEquality(node ast.Expr, subject, other, call *Expr) *Expr {
	if !subject.FromPath || !other.Constant() {
		return call
	}
	constants := stringsIn(other.constant)
	exact, lower := map[string]bool{}, map[string]bool{}
	for _, constant := range constants {
		exact[constant] = true
		lower[strings.ToLower(constant)] = true
	}

	// A policy that looks for both "/feed" and "/feed.xml" says what each of those means.
	named := c.env.namedPaths
	isExclusion := node.AsCall().FunctionName() == operators.NotEquals
	if !isExclusion {
		c.whenEnforced(func() {
			for _, constant := range constants {
				named[constant] = true
			}
		})
	}

	return c.guard(node, call, &pathTest{
		subject:        subject,
		constants:      constants,
		holds:          func(text string) bool { return exact[text] },
		holdsInAnyCase: func(text string) bool { return lower[strings.ToLower(text)] },
		workPerByte:    1,
	})
}

// guardPattern guards subject.matches(pattern).
func (c *compiler) guardPattern(node ast.Expr, subject *Expr, pattern compiledPattern, call *Expr) *Expr {
	if !subject.FromPath {
		return call
	}
	inAnyCase, err := regexp.Compile("(?i)" + pattern.String())
	if err != nil {
		inAnyCase = pattern.Regexp // It has only just fitted the bound on a pattern's size.
	}
	return c.guard(node, call, &pathTest{
		subject:        subject,
		constants:      []string{pattern.String()},
		holds:          pattern.MatchString,
		holdsInAnyCase: inAnyCase.MatchString,
		workPerByte:    pattern.workPerByte,
	})
}

// guard returns an expression that is call, but fails while the test is enforced and in doubt.
func (c *compiler) guard(node ast.Expr, call *Expr, test *pathTest) *Expr {
	routes := c.env.Routes
	if routes.Case == route.CaseMatters && routes.Suffix != route.SuffixUnknown {
		return call // The policy says how its upstream reads every path.
	}
	c.dependsOn.TestsPath = true
	enforced := false
	c.whenEnforced(func() { enforced = true })

	// A recording hides the path, so it keeps the doubt as it does the result of a comparison.
	inDoubt := c.withRecordedResult(&CallSite{
		Kind:     Comparison,
		Operands: []*Expr{test.subject},
		Computed: &Expr{typ: types.BoolType, eval: c.env.doubtOf(test)},
		Text:     "ambiguous(" + canonicalText(c.tree, node) + ")",
	}).eval

	guarded := *call
	guarded.eval = func(f *Frame) ref.Val {
		if enforced && inDoubt(f) == types.True {
			return failAmbiguousPath
		}
		return call.eval(f)
	}
	return &guarded
}

// doubtOf returns a function that reports whether a test is false only because of the path's letter case or suffix.
func (e *Env) doubtOf(test *pathTest) evalFunc {
	looseTest := test.holds
	hasCapitals := false
	if e.Routes.Case != route.CaseMatters {
		looseTest = test.holdsInAnyCase
		hasCapitals = slices.ContainsFunc(test.constants, route.HasCapitals)
	}
	isOneString := test.subject.Is(String)
	isClear := func(text string) bool { return test.holds(text) || isOneString && e.namedPaths[text] }

	return func(f *Frame) ref.Val {
		// No upstream reads an event's path.
		if f.Request == nil || f.Request.Event != "" || f.isOtherReading {
			return types.False
		}
		readings := e.otherReadings(f)
		if len(readings) == 0 && !hasCapitals || test.passes(f, isClear) {
			return types.False
		}
		for _, reading := range readings {
			reading.Scope = f.Scope
			if test.passes(reading, looseTest) {
				return types.True
			}
		}
		return types.Bool(hasCapitals && test.passes(f, looseTest))
	}
}

// passes evaluates the subject in a frame, and tests it. A subject that is too much work to test is taken to pass.
func (t *pathTest) passes(f *Frame, test func(text string) bool) bool {
	value, _ := f.evalApart(t.subject.eval)
	return slices.ContainsFunc(stringsIn(value), func(text string) bool {
		return f.work.Spend(len(text)*t.workPerByte) != nil || test(text)
	})
}

// otherReadings returns a frame for each other path that an upstream may take the request's for.
func (e *Env) otherReadings(f *Frame) []*Frame {
	if f.hasReadings {
		return f.readings
	}
	f.hasReadings = true
	for _, segments := range e.Routes.OtherReadings(&f.Match) {
		reading := *f
		reading.Match.Segments = segments
		reading.isOtherReading = true
		reading.cachedLets = make([]cachedLet, len(f.cachedLets))
		f.readings = append(f.readings, &reading)
	}
	return f.readings
}

// stringsIn returns a value that is a string, the strings in a list, or those among a map's keys.
func stringsIn(value ref.Val) []string {
	if text, isText := value.(types.String); isText {
		return []string{string(text)}
	}
	iterable, isIterable := value.(traits.Iterable)
	if !isIterable {
		return nil
	}
	var texts []string
	for items := iterable.Iterator(); items.HasNext() == types.True; {
		if text, isText := items.Next().(types.String); isText {
			texts = append(texts, string(text))
		}
	}
	return texts
}
