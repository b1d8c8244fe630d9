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

var (
	namesGet  = regexp.MustCompile(`(?i)\bGET\b`)
	namesHead = regexp.MustCompile(`(?i)\bHEAD\b`)
)

// guardMethodTest takes a call that looks for constants in a value that is made from the method.
// If the call looks for GET, and its expression never names HEAD, the result takes a HEAD for a GET.
func (c *compiler) guardMethodTest(constants []string, call *Expr) *Expr {
	env := c.env
	guarded := *call
	tellsHeadApart := namesHead.MatchString(c.text) || slices.ContainsFunc(constants, namesHead.MatchString)
	if !tellsHeadApart && slices.ContainsFunc(constants, namesGet.MatchString) {
		env.GetIncludesHead = true
		guarded.eval = withHeadAsGet(call.eval)
	}

	c.whenEnforced(func() {
		env.Need(model.FactPath, "") // The query may name another method.
		env.methodTests = append(env.methodTests, guarded.eval)
	})
	return &guarded
}

func withHeadAsGet(eval evalFunc) evalFunc {
	return func(f *Frame) ref.Val {
		if !strings.EqualFold(f.Method, http.MethodHead) {
			return eval(f)
		}
		// The copy stands in for f: it has f's guards, and hands back its work and any missing row.
		asGet := f.withMethod(http.MethodGet)
		asGet.isReading = f.isReading
		asGet.work = f.work
		value := eval(asGet)
		f.work = asGet.work
		f.missing = asGet.missing
		return value
	}
}

// TestsMethod reports whether an enforced expression looks for a constant in the method.
func (e *Env) TestsMethod() bool { return len(e.methodTests) > 0 }

// SameUnder reports whether each enforced test of the method would give the same if the request had another method.
func (e *Env) SameUnder(otherMethod string, f *Frame) bool {
	if !e.TestsMethod() {
		return true
	}
	asSent, other := f.withMethod(f.Method), f.withMethod(otherMethod)
	differs := func(test evalFunc) bool { return describe(test(asSent)) != describe(test(other)) }
	return !slices.ContainsFunc(e.methodTests, differs)
}
