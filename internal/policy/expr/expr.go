package expr

import (
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/policy/expr/form"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// evalFunc computes a value for the request in a frame. As in cel-go, a failure is a value too: a *types.Err.
type evalFunc func(*Frame) ref.Val

// Expr is a compiled expression. It is safe for concurrent use, provided that each goroutine has its own Frame.
//
// Bool, Int, Float, Address and Text evaluate it. They return ok false for an optional that has no value.
// Their error is either an UnknownError or one that says only that the expression failed, so it is safe to log.
type Expr struct {
	// Source is the expression's text with standard spacing and quotes. It is empty for one that Number made.
	Source string
	// Meaning is a hash that tells whether an edit to the policy has changed the expression. Besides the text, it
	// covers the lets that the expression reads, where its captures stand in routes, and where its identity comes from.
	// The name of a let, standing alone, has that let's Meaning.
	Meaning string
	// Definition is Source or, for an expression that is only the name of a let, that let's Definition.
	Definition string
	// DependsOn covers the lets that the expression reads too.
	DependsOn Dependencies
	// Lets and Columns are the lets and the rows' fields that the expression itself reads, and not through a let.
	Lets    []string
	Columns []Column
	// IsAddress is Is(Address), worked out in advance for the request path.
	IsAddress bool
	// Network is set if the value is an address's network.
	Network *library.NetworkLengths
	// ResponseFacts are the response headers that the expression reads, as indexes for Frame.CheckSent.
	ResponseFacts []int
	// Carried is what the expression needs to find in a receipt.
	Carried Carried
	// Column is where the directory has the value, if that is a row's field or id.
	Column Column
	Origin

	eval evalFunc
	typ  *types.Type
	// constant is the value if that is the same for every request, and otherwise nil.
	constant ref.Val
	// literalItems is set for a list or a map that is written out and is not constant. It has the constant of each
	// item or key, which may be nil.
	literalItems []ref.Val
	// form is set if only some values of the type can occur.
	form *form.Form
	// field is like Column, but is not set for a field of an optional row.
	field Column
	// asWritten, unless it is nil, is eval without what withHeadAsGet adds.
	asWritten evalFunc
	// onEnforce is what Enforce has yet to do.
	onEnforce []func()
}

// Column is one field of a table, or its ids. Table is nil in the zero value.
type Column struct {
	Table *directory.Table
	Field string
}

// Origin says what a value is made from, so that a credential can be kept out of stored keys and recordings.
// A bool has no origin, and neither has a row: what the directory holds is not the client's text.
type Origin struct {
	// FromClient is set if the value can hold text that the client sent, which could be a credential.
	FromClient bool
	// FromPath is set if the value is made from `path` or a capture.
	FromPath bool
	// FromMethod is set if the value is made from `method`.
	FromMethod bool
	// Credential is set if the value is made from what is surely one, such as `bearer`.
	Credential bool
	// Headers and ResponseHeaders are the request's and the response's headers that the value is made from.
	Headers, ResponseHeaders []string
	// Keys are the JSON keys and the event attributes that the value is made from.
	Keys []string
	// ResponsePaths are the paths in the response's body at which a JSON value may have been found.
	ResponsePaths []string
	// SecretID is set if the value can be the id of a row in a secret table. Such an id is the hash of a credential.
	SecretID bool
	// Named is set if the value is made from a row of the directory or a part of the identity.
	Named bool
	// Unbounded is set if it is made from a fact that has any number of values, and is no secret: see unboundedFacts.
	Unbounded bool
}

var unboundedFacts = []string{"ip", "host", "method", "now", "hits", "content_length"}

// originOf returns the origin of a value that is made from all the operands.
func originOf(operands ...*Expr) Origin {
	var merged Origin
	for _, operand := range operands {
		merged.FromClient = merged.FromClient || operand.FromClient
		merged.FromPath = merged.FromPath || operand.FromPath
		merged.FromMethod = merged.FromMethod || operand.FromMethod
		merged.Credential = merged.Credential || operand.Credential
		merged.SecretID = merged.SecretID || operand.SecretID
		merged.Named = merged.Named || operand.Named
		merged.Unbounded = merged.Unbounded || operand.Unbounded
		merged.Headers = sortedUnion(merged.Headers, operand.Headers)
		merged.ResponseHeaders = sortedUnion(merged.ResponseHeaders, operand.ResponseHeaders)
		merged.Keys = sortedUnion(merged.Keys, operand.Keys)
		merged.ResponsePaths = sortedUnion(merged.ResponsePaths, operand.ResponsePaths)
	}
	return merged
}

func sortedUnion(a, b []string) []string {
	union := slices.Concat(a, b)
	slices.Sort(union)
	return slices.Compact(union)
}

// Number returns a constant: an Int if n is whole, and otherwise a Double.
func Number(n float64) *Expr {
	if n == float64(int64(n)) {
		return constant(types.Int(n)).withType(types.IntType)
	}
	return constant(types.Double(n)).withType(types.DoubleType)
}

func constant(value ref.Val) *Expr {
	return &Expr{constant: value, eval: func(*Frame) ref.Val { return value }}
}

// withType returns a copy of e that has the given type.
func (e *Expr) withType(typ *types.Type) *Expr {
	typed := *e
	typed.typ = typ
	return &typed
}

// Constant reports whether the value is the same for every request.
func (e *Expr) Constant() bool { return e.constant != nil }

// ConstantNumber returns the value of an Int or a Double that is the same for every request. e may be nil.
func (e *Expr) ConstantNumber() (number float64, ok bool) {
	if e == nil || !e.Constant() {
		return 0, false
	}
	number, ok, _ = e.Float(new(Frame))
	return number, ok
}

// Enforce notes that clients are refused by the expression's value. The policy then rejects a request in which
// something that the expression reads is ambiguous, such as a path with %2F or a repeated credential header.
// An expression that is never enforced, like those of a limit in shadow, causes no such rejection.
//
// Call it while the policy is compiled. Unlike the other methods, it is not safe for concurrent use.
func (e *Expr) Enforce() {
	actions := e.onEnforce
	e.onEnforce = nil // A let is enforced by every expression that reads it, and need act only once.
	for _, action := range actions {
		action()
	}
}

// value evaluates the expression, and unwraps an optional.
func (e *Expr) value(f *Frame) (value ref.Val, ok bool, err error) {
	if f != nil {
		f.missing = nil
	}
	switch value := e.eval(f).(type) {
	case *types.Err:
		return nil, false, safeError(value)
	case *types.Optional:
		if !value.HasValue() {
			return nil, false, nil
		}
		return value.GetValue(), true, nil
	default:
		return value, true, nil
	}
}

// Bool evaluates a Bool. An optional with no value gives false.
func (e *Expr) Bool(f *Frame) (bool, error) {
	value, _, err := e.value(f)
	return value == types.True, err
}

// Int evaluates an Int, or a Bool as 0 or 1.
func (e *Expr) Int(f *Frame) (n int64, ok bool, err error) {
	value, ok, err := e.value(f)
	if value == types.True {
		return 1, true, nil
	}
	integer, _ := value.(types.Int)
	return int64(integer), ok, err
}

// Float evaluates an Int or a Double. An infinity or a NaN is a failure.
func (e *Expr) Float(f *Frame) (x float64, ok bool, err error) {
	value, ok, err := e.value(f)
	if integer, isInt := value.(types.Int); isInt {
		return float64(integer), true, nil
	}
	double, _ := value.(types.Double)
	if !isFinite(double) {
		return 0, false, errFailed
	}
	return float64(double), ok, err
}

func isFinite(d types.Double) bool { return !math.IsInf(float64(d), 0) && !math.IsNaN(float64(d)) }

// Address evaluates an Address.
func (e *Expr) Address(f *Frame) (addr netip.Addr, ok bool, err error) {
	value, ok, err := e.value(f)
	address, _ := value.(library.Address)
	return address.Addr, ok, err
}

// Text evaluates an expression of any Type, as text. A Row gives its id, and a Timestamp gives RFC 3339 in UTC.
func (e *Expr) Text(f *Frame) (text string, ok bool, err error) {
	value, ok, err := e.value(f)
	switch value := value.(type) {
	case types.String:
		text = string(value)
	case types.Bool:
		text = strconv.FormatBool(bool(value))
	case types.Int:
		text = strconv.FormatInt(int64(value), 10)
	case types.Double:
		if !isFinite(value) {
			return "", false, errFailed
		}
		text = strconv.FormatFloat(float64(value), 'f', -1, 64)
	case types.Timestamp:
		text = value.UTC().Format(time.RFC3339Nano)
	case library.Address:
		text = value.String()
	case rowVal:
		text = value.table.ID(value.row)
	}
	return text, ok, err
}
