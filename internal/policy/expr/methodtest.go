package expr

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/model"
)

// A test such as method == 'GET' stands for a route's method, and follows the same two rules.
// GET includes HEAD, and a POST must not get round the test by naming another method, as in "?_method=DELETE".

// methodTests is what a policy's tests of the method look for.
type methodTests struct {
	// anyEnforced is set once a test is enforced, and getAlone once an enforced one looks for GET and not HEAD.
	anyEnforced, getAlone bool
	// headAlone is set once an enforced test looks for HEAD and not GET. The policy then tells the two apart.
	headAlone bool
}

// These find a method in a constant, which may be a pattern, or a method and a path. In a path they find nothing.
var (
	namesGet  = regexp.MustCompile(`(?i)^[^/]*\bGET\b`)
	namesHead = regexp.MustCompile(`(?i)^[^/]*\bHEAD\b`)
)

// TestsMethod reports whether an enforced expression looks for a constant in the method.
func (e *Env) TestsMethod() bool { return e.methodTests.anyEnforced }

// GetIncludesHead reports whether an enforced test of the method takes a HEAD for a GET.
func (e *Env) GetIncludesHead() bool { return e.methodTests.getAlone && !e.methodTests.headAlone }

// guardMethodTest guards a call that looks for constants in a value that is made from the method.
// Once the call is enforced, it fails with ErrAmbiguousPath if a method override would change its value.
func (c *compiler) guardMethodTest(constants []string, call *Expr) *Expr {
	env, tests := c.env, &c.env.methodTests
	hasGet := slices.ContainsFunc(constants, namesGet.MatchString)
	hasHead := slices.ContainsFunc(constants, namesHead.MatchString)

	c.dependsOn.CanBeAmbiguous = true
	enforced := false
	c.whenEnforced(func() {
		enforced = true
		env.Need(model.FactPath, "") // The query may name another method.
		tests.anyEnforced = true
		tests.getAlone = tests.getAlone || hasGet && !hasHead
		tests.headAlone = tests.headAlone || hasHead && !hasGet
	})

	eval := func(f *Frame) ref.Val {
		if hasGet && !hasHead && !tests.headAlone && strings.EqualFold(f.Method, http.MethodHead) {
			return evalAsGet(call.eval, f)
		}
		return call.eval(f)
	}
	guarded := *call
	guarded.eval = func(f *Frame) ref.Val {
		value := eval(f)
		if !enforced || f.isReading || isFailure(value) {
			return value
		}
		for _, overridden := range f.methodReadings() {
			overridden.Scope = f.Scope
			if describe(eval(overridden)) != describe(value) {
				return failAmbiguousPath
			}
		}
		return value
	}
	return &guarded
}

// evalAsGet evaluates in a copy of f whose method is GET. The copy stands in for f: it has f's guards, and hands back
// its work and any missing row.
func evalAsGet(eval evalFunc, f *Frame) ref.Val {
	asGet := f.withMethod(http.MethodGet)
	asGet.isReading = f.isReading
	asGet.work = f.work
	value := eval(asGet)
	f.work = asGet.work
	f.missing = asGet.missing
	return value
}
