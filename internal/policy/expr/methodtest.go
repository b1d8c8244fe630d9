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

// These find a method in a constant, which may be a pattern, or a method and a path. In a path they find nothing.
var (
	namesGet  = regexp.MustCompile(`(?i)(^|[^\w/-]|\\b)GET\b`)
	namesHead = regexp.MustCompile(`(?i)(^|[^\w/-]|\\b)HEAD\b`)
)

// guardMethodTest guards a call that looks for constants in a value that is made from the method.
// Once the call is enforced, it fails with ErrAmbiguousPath if a method override would change its value.
func (c *compiler) guardMethodTest(constants []string, call *Expr) *Expr {
	c.dependsOn.add(Dependencies{
		CanBeAmbiguous: true,
		TestsGet:       slices.ContainsFunc(constants, namesGet.MatchString),
		TestsHead:      slices.ContainsFunc(constants, namesHead.MatchString),
	})
	env := c.env
	enforced := false
	c.whenEnforced(func() {
		enforced = true
		env.EnforcesMethod = true
		env.Need(model.FactPath, "") // The query may name another method.
	})

	guarded := *call
	guarded.eval = func(f *Frame) ref.Val {
		value := call.eval(f)
		if !enforced || f.isReading || isFailure(value) {
			return value
		}
		for _, overridden := range f.methodReadings() {
			overridden.Scope = f.Scope
			if describe(call.eval(overridden)) != describe(value) {
				return failAmbiguousPath
			}
		}
		return value
	}
	return &guarded
}

// TakesHeadForGet reports whether the expression tests the method for GET, and never for HEAD. It is then evaluated
// for a HEAD request as it would be for a GET. That goes for the lets that it reads too.
func (d *Dependencies) TakesHeadForGet() bool { return d.TestsGet && !d.TestsHead }

// withHeadAsGet returns a copy of a whole expression that does as TakesHeadForGet says.
func withHeadAsGet(e *Expr) *Expr {
	if !e.DependsOn.TakesHeadForGet() {
		return e
	}
	whole := *e
	whole.asWritten = e.eval
	whole.eval = func(f *Frame) ref.Val {
		if !strings.EqualFold(f.Method, http.MethodHead) {
			return e.eval(f)
		}
		// The copy stands in for f: it has f's guards, and hands back its work and any missing row.
		asGet := f.withMethod(http.MethodGet)
		if f.readings.letsAsGet == nil {
			f.readings.letsAsGet = asGet.cachedLets
		}
		asGet.cachedLets = f.readings.letsAsGet
		asGet.isReading = f.isReading
		asGet.work = f.work
		value := e.eval(asGet)
		f.work = asGet.work
		f.missing = asGet.missing
		return value
	}
	return &whole
}
