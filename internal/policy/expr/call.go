package expr

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/policy/expr/form"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// call compiles a call of a function. In CEL's syntax tree, an operator is a function too.
func (c *compiler) call(node ast.Expr) *Expr {
	call := node.AsCall()
	function := call.FunctionName()
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = slices.Concat([]ast.Expr{call.Target()}, operands) // a.f(b) is f(a, b).
	}

	// These operators read a member of a container, which may be a variable that cannot be compiled alone.
	switch function {
	case operators.Index:
		return c.member(node, operands[0], c.compile(operands[1]), asValue)
	case operators.OptIndex:
		return c.member(node, operands[0], c.compile(operands[1]), asOptional)
	case operators.OptSelect:
		return c.member(node, operands[0], constant(operands[1].AsLiteral()), asOptional)
	case operators.In:
		if c.typeOf(operands[1]).Kind() == types.MapKind {
			return c.member(node, operands[1], c.compile(operands[0]), asPresence)
		}
	}

	args, ok := c.compileOperands(node, operands)
	if !ok || !c.checkComparison(function, args) {
		return nil
	}
	applied := c.apply(node, function, args)
	if applied == nil {
		return nil
	}
	c.mentionCall(node, args, applied)
	return c.foldConstants(c.guardComparison(node, operands, args, applied), args)
}

// apply compiles a function whose arguments are already compiled. The functions that are named here do not evaluate
// all their arguments, or prepare one in advance, or have no implementation in cel-go outside its interpreter.
func (c *compiler) apply(node ast.Expr, function string, args []*Expr) *Expr {
	if function == "hasValue" && len(args) == 1 {
		return hasValue(args[0])
	}
	if function == "network" && allConstant(args[1:]) {
		return c.network(args[0], args[1], args[2])
	}
	if library.TimeFields[function] != nil && len(args) == 2 {
		return c.timeFieldInZone(function, args[0], args[1])
	}
	switch function {
	case operators.LogicalAnd:
		return logical(args[0].eval, args[1].eval, types.False)
	case operators.LogicalOr:
		return logical(args[0].eval, args[1].eval, types.True)
	case operators.Conditional:
		return conditional(args[0].eval, args[1], args[2])
	case "or":
		return or(args[0], args[1])
	case "orValue":
		return orValue(args[0], args[1])
	case "within":
		return c.within(args[0], args[1])
	case operators.Equals:
		counted := c.meteredArgs(function, args)
		return c.replayableComparison(node, args, binary(counted[0], counted[1], types.Equal))
	case operators.NotEquals:
		counted := c.meteredArgs(function, args)
		return c.replayableComparison(node, args, binary(counted[0], counted[1], notEqual))
	case "matches":
		return c.matches(node, args[0], args[1])
	default:
		call := c.replayableCall(node, args, c.boundCall(node, function, args))
		if call != nil && len(args) > 0 {
			call.form = form.OfResult(function, valueType(args[0].typ))
		}
		return call
	}
}

// boundCall compiles a call of the implementation that a function was declared with, by cel-go or the library.
func (c *compiler) boundCall(node ast.Expr, function string, args []*Expr) *Expr {
	if function != operators.LogicalNot {
		c.env.CanFail = true
	}
	binding := c.findBinding(node, function)
	if binding == nil {
		return c.fail("use another function", "a policy cannot use `%s`", function)
	}

	var call *Expr
	counted := c.meteredArgs(function, args)
	switch {
	case library.Multipliers[function] != nil:
		call = multiplyingCall(counted, library.Multipliers[function], binding)
	case len(args) == 1 && binding.Unary != nil:
		call = unary(counted[0], binding.Unary)
	case len(args) == 2 && binding.Binary != nil:
		call = binary(counted[0], counted[1], binding.Binary)
	default:
		call = variadic(counted, binding.Function)
	}

	// Some functions matter to what must be kept secret.
	switch function {
	case "address":
		call.FromClient = false // An address cannot hold a credential.
	case "text":
		c.env.mentions.jsonText = true
	case "digest":
		call.Credential = false
		if args[0].FromClient && (c.stage == Shared || c.stage == Limiting) {
			c.env.mentions.digested = append(c.env.mentions.digested, args[0])
		}
	}
	return call
}

// findBinding returns the implementation of the overload that the type checker chose. Failing that, it returns the
// function's general one, which chooses by the arguments' types on each call. It returns nil if there is neither.
func (c *compiler) findBinding(node ast.Expr, function string) *functions.Overload {
	bindings, _ := c.env.Functions()[function].Bindings() // cel.NewEnv would have returned any error.

	names := []string{function}
	if overloads := c.tree.GetOverloadIDs(node.ID()); len(overloads) == 1 {
		names = []string{overloads[0], function}
	}
	for _, name := range names {
		for _, binding := range bindings {
			if binding.Operator == name {
				return binding
			}
		}
	}
	return nil
}

// unary applies a function to the value of an argument. If the argument fails, so does the result.
func unary(arg *Expr, function func(ref.Val) ref.Val) *Expr {
	evalArg := arg.eval
	return &Expr{Origin: arg.Origin, eval: func(f *Frame) ref.Val {
		value := evalArg(f)
		if isFailure(value) {
			return value
		}
		return function(value)
	}}
}

// binary is unary for two arguments.
func binary(left, right *Expr, function func(left, right ref.Val) ref.Val) *Expr {
	evalLeft, evalRight := left.eval, right.eval
	return &Expr{Origin: originOf(left, right), eval: func(f *Frame) ref.Val {
		leftValue := evalLeft(f)
		if isFailure(leftValue) {
			return leftValue
		}
		rightValue := evalRight(f)
		if isFailure(rightValue) {
			return rightValue
		}
		return function(leftValue, rightValue)
	}}
}

// variadic is unary for any number of arguments. It allocates on each evaluation, which unary and binary do not.
func variadic(args []*Expr, function func(...ref.Val) ref.Val) *Expr {
	return &Expr{Origin: originOf(args...), eval: func(f *Frame) ref.Val {
		values, failure := evalAll(f, args)
		if failure != nil {
			return failure
		}
		return function(values...)
	}}
}

// evalAll evaluates arguments in turn, until one fails.
func evalAll(f *Frame, args []*Expr) (values []ref.Val, failure ref.Val) {
	values = make([]ref.Val, len(args))
	for i, arg := range args {
		values[i] = arg.eval(f)
		if isFailure(values[i]) {
			return nil, values[i]
		}
	}
	return values, nil
}

func notEqual(left, right ref.Val) ref.Val { return types.Bool(types.Equal(left, right) != types.True) }

// logical is && if decisive is false, and || if it is true. As in CEL, a side with the decisive value hides a failure
// of the other side, whichever comes first: `int('x') > 0 && false` is false.
func logical(left, right evalFunc, decisive types.Bool) *Expr {
	return &Expr{eval: func(f *Frame) ref.Val {
		leftValue, leftMissing := f.evalApart(left)
		if truth, ok := leftValue.(types.Bool); ok && truth == decisive {
			if leftMissing != nil && !f.givesWithoutMissingRow(right, decisive) {
				f.noteMissing(leftMissing)
			}
			return leftValue
		}
		rightValue := right(f)
		if truth, ok := rightValue.(types.Bool); ok && truth != decisive {
			f.noteMissing(leftMissing)
			return leftValue // The right side changes nothing, even if the left one failed.
		}
		return rightValue
	}}
}

// conditional is `condition ? ifTrue : ifFalse`.
func conditional(condition evalFunc, ifTrue, ifFalse *Expr) *Expr {
	return &Expr{Origin: originOf(ifTrue, ifFalse), eval: func(f *Frame) ref.Val {
		value := condition(f)
		truth, ok := value.(types.Bool)
		if !ok {
			return value // It is a failure.
		}
		if truth {
			return ifTrue.eval(f)
		}
		return ifFalse.eval(f)
	}}
}

// or is first.or(fallback). It gives the fallback if first is an optional with no value, or an unknown row.
func or(first, fallback *Expr) *Expr {
	return &Expr{Origin: originOf(first, fallback), eval: func(f *Frame) ref.Val {
		value, _ := f.evalApart(first.eval) // The fallback is the policy's answer to a missing row.
		if optional, ok := value.(*types.Optional); ok && !optional.HasValue() {
			return fallback.eval(f)
		}
		if row, ok := value.(rowVal); ok && !row.row.Known() {
			return fallback.eval(f)
		}
		return value
	}}
}

// orValue is first.orValue(fallback). It gives the value in the optional first, or the fallback if there is none.
func orValue(first, fallback *Expr) *Expr {
	return &Expr{Origin: originOf(first, fallback), eval: func(f *Frame) ref.Val {
		value, _ := f.evalApart(first.eval) // The fallback is the policy's answer to a missing row.
		optional, ok := value.(*types.Optional)
		if !ok {
			return value // It is a failure.
		}
		if !optional.HasValue() {
			return fallback.eval(f)
		}
		return optional.GetValue()
	}}
}

// hasValue is optional.hasValue(), which is a test for a missing row too.
func hasValue(optional *Expr) *Expr {
	return &Expr{eval: func(f *Frame) ref.Val {
		value, _ := f.evalApart(optional.eval)
		if optional, ok := value.(*types.Optional); ok {
			return types.Bool(optional.HasValue())
		}
		return value // It is a failure.
	}}
}
