package expr

import (
	"net/netip"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// An operator who asks for a caller's usage has no request to give, only the caller's name. Yet the limit's allowance
// is an expression on a request. With `per: keys[bearer].org` and `allow: orgs[keys[bearer].org].quota`, the operator
// says "acme", and the allowance must be worked out from that alone.
//
// So each expression that a limit counts per is declared as a caller. Wherever that expression occurs, even inside a
// larger one, a frame made by Assume gives the operator's value in its place. The rest is evaluated as usual.

// Caller declares an expression that limits count per, and returns its number. Call it before compiling anything.
func (e *Env) Caller(text string) int {
	return e.SameCaller(text, len(e.callers))
}

// SameCaller declares text as another way to write a caller, as the definition of a let is for the let's name.
// It returns the number that text has, which is an earlier one if text was already declared.
func (e *Env) SameCaller(text string, caller int) int {
	canonical := e.Source(text)
	if earlier, declared := e.callers[canonical]; declared {
		return earlier
	}
	e.callers[canonical] = caller
	return caller
}

// Assume readies f as a frame with no request, in which each of the callers has the value at the same index.
// An empty value assumes nothing. An expression that reads anything else of the request fails in such a frame.
func (e *Env) Assume(f *Frame, callers []*Expr, values []string) {
	e.Start(f, new(model.Request), e.nothingSent())

	f.assumed = map[int]string{}
	for i, caller := range callers {
		if number, ok := e.callers[caller.Source]; ok && values[i] != "" {
			f.assumed[number] = values[i]
		}
	}
}

// nothingSent returns the Unsent that has every fact. An import of counts needs it several times for each row.
func (e *Env) nothingSent() Unsent {
	kept := e.allUnsent.Load()
	if kept == nil || len(*kept) != len(e.Facts) { // Facts grows while the policy is compiled.
		kept = new(e.Unsent(new(model.Proxy)))
		e.allUnsent.Store(kept)
	}
	return *kept
}

// allowAssuming makes a compiled node give the assumed value in a frame that has one, if the node is a caller.
func (c *compiler) allowAssuming(node ast.Expr, compiled *Expr) {
	env := c.env
	if len(env.callers) == 0 || compiled.Constant() {
		return
	}
	caller, isCaller := env.callers[canonicalText(c.tree, node)]
	if !isCaller {
		return
	}

	eval, typ, lengths := compiled.eval, compiled.typ, compiled.Network
	compiled.eval = func(f *Frame) ref.Val {
		if f.assumed == nil || f.assumed[caller] == "" {
			return eval(f)
		}
		if lengths != nil {
			network, ok := lengths.Find(f.assumed[caller])
			if !ok {
				return failWrongType
			}
			return types.String(network.String())
		}
		value := env.parseCaller(valueType(typ), f.assumed[caller])
		if isOptional(typ) && !isFailure(value) {
			return types.OptionalOf(value)
		}
		return value
	}
}

// parseCaller reads an operator's text as a value of a type. A row is named by its id. An address can be named by its
// network, which is how IPv6 callers are counted and shown.
func (e *Env) parseCaller(typ *types.Type, text string) ref.Val {
	if table := e.tableOf(typ.TypeName()); table != nil {
		row := table.ByID(text)
		if !row.Known() {
			return failWrongType
		}
		return rowVal{table: table, row: row}
	}

	if typ.IsExactType(library.AddressType) {
		if network, err := netip.ParsePrefix(text); err == nil {
			return library.NewAddress(network.Addr())
		}
		if addr, err := netip.ParseAddr(text); err == nil {
			return library.NewAddress(addr)
		}
		return failWrongType
	}

	if _, ok := inputTypes[typ.TypeName()]; ok {
		return parseAs(typ.TypeName(), text)
	}
	return failWrongType
}
