package expr

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
)

// A recording holds a stand-in, such as "secret-4f2a…", in place of each credential. Most expressions treat the
// stand-in as they did the credential, but bearer.startsWith('live_') would not. So the compiler lists each place where
// that can happen as a CallSite. Package redact records the live result of each. When the request is replayed, the site
// asks the request's model.Secrets for that result. A live request has no Secrets, so there a site costs one test for
// nil.

// replayedSiteWork is what a site counts towards the bound on work in a redacted request. There it evaluates its
// operands more than once, so the time would double with each level of nested sites.
const replayedSiteWork = 256

// CallSiteKind says how a call site uses a client's text.
type CallSiteKind uint8

// The kinds of call site.
const (
	// Inspection looks inside the text, with constants for any other arguments: bearer.startsWith('live_'), size(bearer).
	Inspection CallSiteKind = iota
	// Comparison is any other call that gives a bool: params.owner == key.owner.
	Comparison
	// RowID is the id by which a table is read: the `path` in costs[path].
	RowID
)

// CallSite is a place in an expression whose value may change if a client's text is replaced by a stand-in.
type CallSite struct {
	Kind CallSiteKind
	// Operands are what the value is computed from. An Inspection has one, which is the text that it looks inside.
	Operands []*Expr
	// Computed gives the site's value without asking for a recorded one.
	Computed *Expr

	// Function and Args are set for an Inspection: for example "startsWith" and ["live_"].
	Function string
	Args     []string
	// Text is set for a Comparison and a RowID. It is the whole call or lookup, with standard spacing and quotes.
	Text string
	// Table is set for a RowID.
	Table *directory.Table

	// hasConstant is set for a Comparison with a constant other than '', which no stand-in hides.
	hasConstant bool
}

// CallSites lists the call sites of all the policy's expressions. Each comes after those that its operands contain.
func (e *Env) CallSites() []*CallSite { return e.callSites }

// DescribeOperands evaluates the operands, and writes each as text. With Text, they identify one evaluation of the
// site.
func (s *CallSite) DescribeOperands(f *Frame) []string {
	described := make([]string, len(s.Operands))
	for i, operand := range s.Operands {
		described[i] = describe(operand.eval(f))
	}
	return described
}

// Result evaluates the site, and reports whether that succeeds. The text is empty unless the value is a string, a
// bool or an int.
func (s *CallSite) Result(f *Frame) (text string, ok bool) {
	switch value := s.Computed.eval(f).(type) {
	case *types.Err:
		return "", false
	case types.String, types.Bool, types.Int:
		return fmt.Sprint(value.Value()), true
	default:
		return "", true
	}
}

// NeedsResult reports whether a redacted request can be judged only by a recorded result. That is so where hidden text
// is compared with a constant, as in `headers.tier in ['gold', 'silver']`, since the text may be that constant.
func (s *CallSite) NeedsResult(f *Frame) bool {
	if !s.hasConstant {
		return false
	}
	return slices.ContainsFunc(s.Operands, func(operand *Expr) bool {
		text, isString := operand.eval(f).(types.String)
		return isString && f.secrets().HasKeyedStandIn(string(text))
	})
}

// secrets returns those of a redacted request, and nil for a live one.
func (f *Frame) secrets() model.Secrets {
	if f.Request == nil {
		return nil
	}
	return f.Request.Secrets
}

// replayableCall makes a compiled call into a call site, if it is an Inspection or a Comparison.
func (c *compiler) replayableCall(node ast.Expr, args []*Expr, call *Expr) *Expr {
	if call == nil {
		return nil
	}
	if !c.isInspection(node, args) {
		return c.replayableComparison(node, args, call)
	}

	site := &CallSite{
		Kind:     Inspection,
		Operands: args[:1],
		Computed: call.withType(c.typeOf(node)),
		Function: node.AsCall().FunctionName(),
	}
	for _, arg := range args[1:] {
		site.Args = append(site.Args, fmt.Sprint(arg.constant.Value()))
	}
	c.env.callSites = append(c.env.callSites, site)

	notRecorded := textHidden("`" + strings.Trim(site.Function, "_") + "` looks inside text that is hidden")
	return &Expr{Origin: call.Origin, eval: func(f *Frame) ref.Val {
		secrets := f.secrets()
		if secrets == nil {
			return site.Computed.eval(f)
		}
		if failure := f.work.Spend(replayedSiteWork); failure != nil {
			return failure
		}

		text, _, _ := site.Operands[0].Text(f)
		result, hidden, recorded := secrets.RecordedCall(text, site.Function, site.Args)
		switch {
		case !hidden:
			return site.Computed.eval(f)
		case !recorded:
			return notRecorded
		default:
			return site.parseRecorded(result)
		}
	}}
}

// isInspection reports whether a call looks inside a client's text, and has only constants for its other arguments.
func (c *compiler) isInspection(node ast.Expr, args []*Expr) bool {
	if c.stage == Settling || len(args) == 0 {
		return false
	}
	subject, others := args[0], args[1:]
	if !subject.FromClient || subject.typ.Kind() != types.StringKind || !allConstant(others) {
		return false
	}

	function, result := node.AsCall().FunctionName(), c.typeOf(node)
	if result.Kind() == types.StringKind {
		// The other functions that give a string, such as + and trim, leave a stand-in whole.
		return function == "substring" || function == "charAt"
	}
	// `in` and optional.of take the text whole.
	return function != operators.In && !isOptional(result)
}

// replayableComparison makes a compiled call into a call site, if it is a Comparison.
func (c *compiler) replayableComparison(node ast.Expr, args []*Expr, call *Expr) *Expr {
	if c.typeOf(node).Kind() != types.BoolKind || !c.readsClientText(args...) {
		return call
	}
	return c.withRecordedResult(&CallSite{
		Kind:     Comparison,
		Operands: args,
		Computed: call.withType(types.BoolType),
		Text:     canonicalText(c.tree, node),

		hasConstant: slices.ContainsFunc(args, isNonEmptyConstant),
	})
}

func isNonEmptyConstant(e *Expr) bool {
	return e.constant != nil && e.constant.Equal(types.String("")) != types.True
}

// replayableRowID makes the id in the lookup table[id] into a call site, if the id is made from a client's text.
func (c *compiler) replayableRowID(lookup ast.Expr, table *directory.Table, id *Expr) *Expr {
	if !c.readsClientText(id) {
		return id
	}
	return c.withRecordedResult(&CallSite{
		Kind:     RowID,
		Operands: []*Expr{id},
		Computed: id,
		Text:     canonicalText(c.tree, lookup),
		Table:    table,
	})
}

// readsClientText reports whether any of the operands is a string that can hold text from the request.
func (c *compiler) readsClientText(operands ...*Expr) bool {
	isClientText := func(operand *Expr) bool { return operand.FromClient && operand.Is(String) }
	return c.stage != Settling && slices.ContainsFunc(operands, isClientText)
}

var notCompared = textHidden("a comparison needs text that is hidden")

// withRecordedResult lists a Comparison or a RowID. It returns an expression that gives the site's recorded result if
// the request has one, and otherwise the computed result.
func (c *compiler) withRecordedResult(site *CallSite) *Expr {
	c.env.callSites = append(c.env.callSites, site)

	compute := site.Computed.eval
	replayable := *site.Computed
	replayable.eval = func(f *Frame) ref.Val {
		secrets := f.secrets()
		if secrets == nil {
			return compute(f)
		}
		if failure := f.work.Spend(replayedSiteWork); failure != nil {
			return failure
		}

		if secrets.HasRecordedResults() {
			if result, ok := secrets.RecordedResult(site.Text, site.DescribeOperands(f)); ok {
				return site.parseRecorded(result)
			}
		}
		if site.NeedsResult(f) {
			return notCompared
		}
		return compute(f)
	}
	return &replayable
}

// parseRecorded converts a result from the text that model.Secrets gives to the site's type.
func (s *CallSite) parseRecorded(result string) ref.Val {
	switch s.Computed.typ.Kind() {
	case types.BoolKind:
		return types.Bool(result == "true")
	case types.StringKind:
		return stringVal(result)
	case types.IntKind:
		n, _ := strconv.ParseInt(result, 10, 64)
		return types.Int(n)
	case types.ListKind:
		return types.NewStringList(types.DefaultTypeAdapter, strings.Split(result, "\n"))
	default:
		return failWrongType // No result of another type is ever recorded.
	}
}
