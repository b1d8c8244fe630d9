// Package expr compiles a policy's expressions, and evaluates them for a request.
//
// The language is CEL with no loops. cel-go parses and type-checks an expression, and provides the standard
// functions, but its interpreter is not used. The compiler here resolves every name when the policy is loaded, and
// turns each node of the syntax tree into a Go closure. So a constant or a plain field costs one function call.
//
// Package library has the functions and types that Turnike adds to CEL.
//
// There are three main types:
//
//   - An Env holds the names that one policy declares, and compiles its expressions. As it does, it lists the facts
//     that they read, such as headers. Envoy's config is generated from that list.
//   - An Expr is a compiled expression.
//   - A Frame holds one request while expressions are evaluated for it.
//
// In outline:
//
//	env, err := expr.NewEnv(declarations)
//	isFree, problems := env.Compile("keys[bearer].plan == 'free'", expr.Limiting, expr.Bool)
//
//	var frame expr.Frame
//	env.Start(&frame, request, nil)
//	free, err := isFree.Bool(&frame)
//
// Unlike in standard CEL, it is no error to read what is missing. An unknown row, an unset field and an absent header
// read as their type's zero value. has(), `in` and the optional forms (a.?b and a[?b]) tell whether one is there.
// Frame.MissingRow tells whether a value came from a missing row that the expression did not test for.
//
// # Where things are
//
//	Declaring a policy's names  env.go, types.go, let.go, row.go, identity.go, attributes.go, input.go
//	Compiling each node         compiler.go, call.go, member.go, prepared.go, meter.go
//	Built-in variables          variables.go, request.go, query.go, response.go, response_body.go, remaining.go
//	Mistakes, for the author    problem.go, never.go
//	Evaluating                  expr.go, quantity.go, frame.go, failure.go, missing.go, value.go
//	What an expression reads    dependencies.go, credential.go; for recordings, mentions.go and callsite.go
//	Ambiguous requests          pathtest.go, methodtest.go, reading.go
//	Evaluating with no request  caller.go
package expr
