package expr

import (
	"regexp/syntax"
	"slices"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/turnike/turnike/internal/policy/expr/form"
)

// A test such as method == 'get' never holds, and so would turn its limit off. This file makes it a mistake.

// checkComparison reports whether a call is free of constants that its other operand can never match.
func (c *compiler) checkComparison(function string, args []*Expr) bool {
	if len(args) != 2 {
		return true
	}
	switch function {
	case operators.In:
		return c.checkItems(args[0], args[1])
	case "startsWith", "endsWith", "contains":
		return c.checkConstant(function, args[0], args[1].constant)
	default:
		return c.checkConstant(function, args[0], args[1].constant) && c.checkConstant(function, args[1], args[0].constant)
	}
}

// checkItems is checkComparison for each item of a constant list, or each key of a constant map.
func (c *compiler) checkItems(subject, collection *Expr) bool {
	iterable, isConstant := collection.constant.(traits.Iterable)
	if !isConstant {
		return true
	}
	ok := true
	for items := iterable.Iterator(); items.HasNext() == types.True; {
		ok = c.checkConstant(operators.Equals, subject, items.Next()) && ok
	}
	return ok
}

// checkPattern is checkComparison for a pattern. Each stretch of it that matches only a few texts, as "/a" or
// "[.](csv|xls)" does, must have one that the subject can hold.
func (c *compiler) checkPattern(subject *Expr, pattern *syntax.Regexp) bool {
	if subject.form == nil {
		return true
	}
	choices := []*syntax.Regexp{pattern}
	if pattern.Op == syntax.OpAlternate {
		choices = pattern.Sub
	}

	var impossible form.Stretch
	for _, choice := range choices {
		stretches := form.Stretches(choice)
		i := slices.IndexFunc(stretches, subject.form.RulesOut)
		if i < 0 {
			return true
		}
		impossible = stretches[i]
	}
	return c.checkConstant(impossible.Function, subject, types.String(impossible.Texts[0]))
}

func (c *compiler) checkConstant(function string, subject *Expr, constant ref.Val) bool {
	if subject.form == nil || constant == nil || subject.form.Allows(function, constant) {
		return true
	}
	c.fail(subject.form.Hint, "`%s` never matches %.80s", subject.form.Name, describe(constant))
	return false
}
