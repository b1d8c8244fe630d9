package expr

import (
	"slices"

	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// This file makes calls count their work in the frame. library.Work has the bounds.

// Try calls evaluate so many times while a policy loads, with the frame of an empty request. Each call's work, and the
// length of the expression that it evaluates, count towards the bound for the whole policy. Try stops at that bound,
// and returns an error if nothing has reached it before.
func (e *Env) Try(times, length int, evaluate func(f *Frame, i int)) error {
	if e.loading.work.Exhausted() {
		return nil
	}
	var frame Frame
	e.Start(&frame, new(model.Request), nil)
	for i := range times {
		frame.work = e.loading.work
		frame.work.Spend(length)
		evaluate(&frame, i)
		e.loading.work = frame.work
		if frame.work.Exhausted() {
			return library.ErrTooMuchWork
		}
	}
	return nil
}

// metered returns operands that count their size as work each time that they are evaluated.
func (c *compiler) metered(operands ...*Expr) []*Expr {
	result := make([]*Expr, len(operands))
	for i, operand := range operands {
		result[i] = operand
		switch valueType(operand.typ).Kind() {
		case types.StringKind, types.BytesKind, types.ListKind, types.MapKind:
			result[i] = meter(operand)
			c.env.CanFail = c.env.CanFail || !operand.Constant()
		}
	}
	return result
}

func meter(operand *Expr) *Expr {
	eval := operand.eval
	counted := *operand
	counted.eval = func(f *Frame) ref.Val {
		value := eval(f)
		if failure := f.work.SpendOnReading(value); failure != nil {
			return failure
		}
		return value
	}
	return &counted
}

// multiplyingCall compiles a call of one of library.Multipliers.
func multiplyingCall(args []*Expr, spend library.Multiplier, binding *functions.Overload) *Expr {
	return &Expr{Origin: originOf(args...), eval: func(f *Frame) ref.Val {
		values, failure := evalAll(f, args)
		if failure == nil {
			failure = spend(&f.work, values)
		}
		switch {
		case failure != nil:
			return failure
		case len(values) == 1 && binding.Unary != nil:
			return binding.Unary(values[0])
		case len(values) == 2 && binding.Binary != nil:
			return binding.Binary(values[0], values[1])
		default:
			return binding.Function(values...)
		}
	}}
}

// meteredArgs is metered for the arguments of a function. It leaves out the commonest calls, which compare a string
// with a short constant or with the items of a plain list, and take no longer for a long string.
func (c *compiler) meteredArgs(function string, args []*Expr) []*Expr {
	switch function {
	case operators.Equals, operators.NotEquals, "startsWith", "endsWith":
		if slices.ContainsFunc(args, isShortString) {
			return args
		}
	case operators.In:
		if args[0].Is(String) || args[0].Is(Int) {
			return []*Expr{args[0], countItems(args[1])}
		}
	}
	return c.metered(args...)
}

func isShortString(e *Expr) bool {
	text, isConstant := e.constant.(types.String)
	return isConstant && len(text) <= maxExpressionLength
}

// countItems is meter for a list whose items need not be measured.
func countItems(list *Expr) *Expr {
	return &Expr{Origin: list.Origin, eval: func(f *Frame) ref.Val {
		value := list.eval(f)
		if items, ok := value.(traits.Sizer); ok {
			if failure := f.work.SpendOnItems(items); failure != nil {
				return failure
			}
		}
		return value
	}}
}
