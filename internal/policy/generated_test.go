package policy_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"cel.dev/cel-go/common/operators"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/diff"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/page"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/step"
)

const generatedPolicy = `domain: test
tables: {keys: {secret: true, fields: {n: int, tags: list}}}
bodies: {routes: "POST /{id}"}
let: {x: %q}
limits: {name: a, route: "POST /{id}", %s}`

// placesOfX has each kind of place in which a policy can use an expression.
var placesOfX = []string{
	"allow: 1/s", "allow: x/s", "allow: 1/s, when: x", "allow: 1/s, per: x", "allow: 1/s, cost: x", "allow: 1/s, shadow: x",
	"allow: 1/month, renews: x", "bucket: {rate: x, burst: 1}", "cooldown: x", "concurrent: x", "allow: 1/s, refund: x",
	"allow: 1/s, charge: x", "allow: 1/s, spend: always, charge: x", `deny: true, with: {a: "${x}"}`,
}

// oddOperands has values of each type, both constant and not, and those that have no single type.
var oddOperands = []string{
	"0", "-1", "9223372036854775807", "content_length", "1u", "0.5", "double('NaN')", "''", "'%s'", "bearer", "params.id", "b'a'",
	"true", "has(query.a)", "ip", "address('')", "body", "body.a", "keys[bearer]", "keys[?bearer]", "keys[bearer].tags", "keys",
	"[]", "{}", "[[]]", "[bearer]", "[ip]", "[body]", "[keys[bearer]]", "{'a': bearer}", "null", "optional.none()",
	"[optional.none()]", "optional.of(optional.none())", "query.?a", "timestamp(0)", "duration('1s')", "type(1)", "type(ip)",
}

// writeCall writes a call of a function or an operator, whether or not the arguments suit it.
func writeCall(function string, isMember bool, args []string) string {
	symbol, isBinary := operators.FindReverseBinaryOperator(function)
	switch {
	case function == operators.Conditional:
		return fmt.Sprintf("(%s ? %s : %s)", args[0], args[1], args[2])
	case function == operators.LogicalNot, function == operators.Negate:
		return fmt.Sprintf("(%s(%s))", function[:1], args[0])
	case function == operators.Index:
		return fmt.Sprintf("(%s)[%s]", args[0], args[1])
	case function == operators.OptIndex:
		return fmt.Sprintf("(%s)[?%s]", args[0], args[1])
	case function == operators.OptSelect:
		return fmt.Sprintf("(%s).?a", args[0])
	case isBinary:
		return fmt.Sprintf("(%s %s %s)", args[0], symbol, args[1])
	case isMember:
		return fmt.Sprintf("(%s).%s(%s)", args[0], function, strings.Join(args[1:], ", "))
	default:
		return fmt.Sprintf("%s(%s)", function, strings.Join(args, ", "))
	}
}

// Each declared function is called on odd operands, and on earlier calls. Whatever compiles is put in a policy, which
// goes through all that `check`, a reload and a request do with it.
func TestNoPolicyPanics(t *testing.T) {
	const triesPerOverload = 12
	random := rand.New(rand.NewPCG(1, 2))
	plain, err := planner.Parse("p.yaml", fmt.Appendf(nil, generatedPolicy, "1", placesOfX[0]))
	if err != nil {
		t.Fatal(err)
	}

	operands := slices.Clone(oddOperands)
	functions := plain.Env.Functions()
	loaded := 0
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		for _, overload := range functions[name].OverloadDecls() {
			for range triesPerOverload {
				var args []string
				for range overload.ArgTypes() {
					from := [][]string{oddOperands, operands}[random.IntN(2)]
					args = append(args, from[random.IntN(len(from))])
				}
				call := writeCall(name, overload.IsMemberFunction(), args)
				if slices.Contains(operands, call) || !compiles(t, plain, call) {
					continue
				}
				operands = append(operands, call)
				for _, place := range []string{placesOfX[0], placesOfX[random.IntN(len(placesOfX))]} {
					if exercise(t, plain, fmt.Sprintf(generatedPolicy, call, place)) {
						loaded++
					}
				}
			}
		}
	}
	if loaded < 200 {
		t.Errorf("only %d policies loaded", loaded)
	}
	t.Logf("%d policies loaded", loaded)
}

func reportPanic(t *testing.T, text string) {
	if fault := recover(); fault != nil {
		t.Errorf("%v, in:\n%s", fault, text)
	}
}

func compiles(t *testing.T, p *planner.Planner, text string) bool {
	defer reportPanic(t, text)
	compiled, _ := p.Env.Compile(text, expr.Shared)
	return compiled != nil
}

// exercise reports whether a policy loads.
func exercise(t *testing.T, old *planner.Planner, text string) bool {
	defer reportPanic(t, text)
	p, err := planner.Parse("p.yaml", []byte(text))
	if err != nil {
		return false
	}
	diff.Compare(old.Policy, p.Policy)
	page.Write(p)

	req := request(`POST /a?a=b | body {"a": [1]}`)
	var frame expr.Frame
	p.Env.Start(&frame, req, nil)
	p.Env.Lets(&frame, func(_, _ string) {})
	recording.LineOf(&engine.Operation{Planner: p, Request: req}, "key")
	planned, err := p.Plan(req, 1_800_000_000_000)
	if err != nil {
		t.Fatal(err)
	}
	program, result := planned.ProgramAndResult()
	result.Reset(program)
	step.Run(program, result)
	planned.Render(new(model.Decision))
	return true
}
