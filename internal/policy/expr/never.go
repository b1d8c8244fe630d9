package expr

import (
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// A test such as method == 'get' never holds, and so would turn its limit off. This file makes it a mistake.
// It also hands each test against a constant to pathtest.go.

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

func (c *compiler) checkConstant(function string, subject *Expr, constant ref.Val) bool {
	if text, isText := constant.(types.String); isText {
		c.notePathTest(function, subject, string(text))
	}
	return c.checkForm(function, subject, constant)
}

func (c *compiler) checkForm(function string, subject *Expr, constant ref.Val) bool {
	if subject.form == nil || constant == nil || subject.form.Allows(function, constant) {
		return true
	}
	c.fail(subject.form.Hint, "`%s` never matches %.80s", subject.form.Name, describe(constant))
	return false
}
