package expr

import (
	"fmt"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// NamedLet is one entry of a policy's `let`: a name for the value of an expression.
type NamedLet struct {
	Name  string
	Value *Expr
}

// Carried is what an expression of the Settling stage needs to know about its request. The request is gone by then, and
// another replica may settle it, so the planner writes these things into the receipt.
type Carried struct {
	// Start is set if the expression needs the time at which the request was admitted.
	Start bool
	// Lets are those that the expression reads.
	Lets []NamedLet
}

// Admission is what Carried asked for, as read back from a receipt.
type Admission struct {
	// Since is the milliseconds that have passed since the request was admitted.
	Since int64
	// Lets has the name of each let, and its value as Expr.Text gave it.
	Lets []model.Entry
}

// Let declares a name for an expression's value. Expressions that are compiled later can read it.
// The name means just what the expression would mean in its place.
//
// Pass a nil value for a let that did not compile. Expressions that read it then fail to compile too, but report no
// problem, so that one mistake is reported once.
func (e *Env) Let(name string, value *Expr) error {
	if _, taken := e.variables[name]; taken {
		return fmt.Errorf("the name `%s` is already a table's", name)
	}
	if value == nil {
		return e.declare(name, variable{typ: types.DynType, stages: requestStages, broken: true})
	}

	if value.asWritten != nil {
		value.eval = value.asWritten // Each expression that reads the let says whether a HEAD is a GET.
		value.asWritten = nil
	}

	let := NamedLet{Name: name, Value: value}
	e.lets = append(e.lets, let)
	if !value.Constant() {
		value.eval = cacheInSlot(e.letSlots, value)
		e.letSlots++
	}

	stages := requestStages
	if value.Constant() || value.isOneOf(Bool, Int, Double) {
		stages |= Settling // A let of any other type could put a credential in a receipt.
	}
	return e.declare(name, variable{
		typ:     value.typ,
		stages:  stages,
		compile: func(c *compiler) *Expr { return c.readLet(let) },
	})
}

// declare adds a variable to an Env that is already made.
func (e *Env) declare(name string, v variable) error {
	extended, err := e.cel.Extend(cel.Variable(name, v.typ))
	if err != nil {
		return err
	}
	e.cel = extended
	e.variables[name] = v
	return nil
}

// cachedLet is the value that a let last had, and the scope in which it had it.
type cachedLet struct {
	value ref.Val
	scope Scope
	// missing is the missing row, if any, that went into the value.
	missing *MissingRow
}

// cacheInSlot returns an evalFunc that keeps a let's value in a slot of the frame. It works the value out again only
// for a limit whose route or descriptor could give another.
func cacheInSlot(slot int, let *Expr) evalFunc {
	compute, dependsOn := let.eval, let.DependsOn
	return func(f *Frame) ref.Val {
		cached := &f.cachedLets[slot]
		scope := dependsOn.scopeIn(f)
		if cached.value == nil || cached.scope != scope {
			value, missing := f.evalApart(compute)
			*cached = cachedLet{value: value, scope: scope, missing: missing}
		}
		f.noteMissing(cached.missing)
		return cached.value
	}
}

// ForgetLets makes each let be worked out again when it is next read, and counts work from 0 again.
func (f *Frame) ForgetLets() {
	clear(f.cachedLets)
	f.readings = readings{}
	f.work = library.Work{}
}

// Lets calls yield with each let's name and its value in f, written for a person to read.
func (e *Env) Lets(f *Frame, yield func(name, value string)) {
	for _, let := range e.lets {
		yield(let.Name, describe(withHeadAsGet(let.Value).eval(f)))
	}
}

// readLet compiles a mention of a let.
func (c *compiler) readLet(let NamedLet) *Expr {
	c.whenEnforced(let.Value.Enforce)
	c.dependsOn.add(let.Value.DependsOn)
	c.lets = append(c.lets, let.Name)
	c.definitions = append(c.definitions, let.Value.Meaning)
	if c.stage == Settling && !let.Value.Constant() {
		return c.readCarriedLet(let)
	}
	return let.Value
}

// readCarriedLet reads a let from the receipt. That fails if the receipt is from a policy which had no such let.
func (c *compiler) readCarriedLet(let NamedLet) *Expr {
	c.carried.Lets = append(c.carried.Lets, NamedLet{Name: let.Name, Value: withHeadAsGet(let.Value)})
	typeName := let.Value.typ.TypeName()

	return &Expr{eval: func(f *Frame) ref.Val {
		if f.Admission == nil {
			return failUnavailable
		}
		for _, entry := range f.Admission.Lets {
			if entry.Key == let.Name {
				return parseAs(typeName, entry.Value)
			}
		}
		return failUnavailable
	}}
}
