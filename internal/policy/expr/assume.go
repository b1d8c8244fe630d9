package expr

import (
	"net/netip"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/parser"

	"github.com/turnike/turnike/internal/model"
)

// An operator names a caller and has no request. So wherever an expression that some limit counts
// per stands, the operator's word can take its place, and what follows from it is worked out as usual.

// canonical writes an expression in one way, whatever its spacing and quotes.
func canonical(tree *ast.AST, e ast.Expr) string {
	written, _ := parser.Unparse(e, tree.SourceInfo()) // Only comprehensions fail, and there are none.
	return written
}

// Source returns what an expression's Source would be, or the text itself if it is none.
func (e *Env) Source(written string) string {
	parsed, issues := e.cel.Parse(written)
	if issues.Err() != nil {
		return written
	}
	return canonical(parsed.NativeRep(), parsed.NativeRep().Expr())
}

// Caller declares an expression that limits count per, before anything is compiled, and returns its number.
func (e *Env) Caller(written string) int {
	return e.SameCaller(written, len(e.callers))
}

// SameCaller declares another way to write a caller, unless that already has a number, and returns the one it has.
func (e *Env) SameCaller(written string, caller int) int {
	key := e.Source(written)
	if _, known := e.callers[key]; !known {
		e.callers[key] = caller
	}
	return e.callers[key]
}

// Assume makes f a frame with no request, in which each of parts has the value given for it.
// Whatever else an expression reads of the request makes it fail.
func (e *Env) Assume(f *Frame, parts []*Expr, values []string) {
	e.Start(f, new(model.Request), e.Unsent(new(model.Wiring)))
	f.assumed = map[int]string{}
	for i, part := range parts {
		if caller, ok := e.callers[part.Source]; ok && values[i] != "" {
			f.assumed[caller] = values[i]
		}
	}
}

func (e *Env) assumable(caller int, x *Expr) func(*Frame) ref.Val {
	eval := x.eval
	inner, optional := unwrap(x.typ)
	return func(f *Frame) ref.Val {
		if f.assumed == nil || f.assumed[caller] == "" {
			return eval(f)
		}
		v := e.assumedValue(inner, f.assumed[caller])
		if optional && !failed(v) {
			return types.OptionalOf(v)
		}
		return v
	}
}

func (e *Env) assumedValue(typ *types.Type, word string) ref.Val {
	if table := e.tableOf(typ.TypeName()); table != nil {
		if row := table.ByID(word); row.Known() {
			return rowVal{table: table, row: row}
		}
	} else if typ.IsExactType(addressType) {
		if network, err := netip.ParsePrefix(word); err == nil {
			return address(network.Addr())
		} else if addr, err := netip.ParseAddr(word); err == nil {
			return address(addr)
		}
	} else if attributeTypes[typ.TypeName()].typ != nil {
		return fromText(typ.TypeName(), word)
	}
	return wrongType
}
