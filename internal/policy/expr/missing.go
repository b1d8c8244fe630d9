package expr

import (
	"fmt"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// The fields of a missing row read as unset, so `plan.?day` has no value both for a plan with no daily quota and for a
// plan that does not exist. Only the first may switch a limit off. So a frame keeps track of whether a missing row
// went into a value. These test for the row, and leave no trace: has(), `in`, table[?id], or(), orValue(), hasValue().

// MissingRow describes a look-up that found no row. It holds nothing of the request.
type MissingRow struct {
	Table *directory.Table
	// From and Field say where the id was read. From is nil unless that was a row of the directory.
	From  *directory.Table
	Field string

	dangling bool
	err      error
}

func newMissingRow(table *directory.Table, id Column, dangling bool) *MissingRow {
	unknown := UnknownError{
		Kind:   model.NoteRowMissing,
		Cause:  "the request has no row in " + table.Name,
		Remedy: "add the row, or test for it with has() or " + table.Name + "[?…]",
	}
	if dangling {
		unknown.Cause = fmt.Sprintf("the %s of a row of %s names no row of %s", id.Field, id.Table.Name, table.Name)
	}
	return &MissingRow{Table: table, From: id.Table, Field: id.Field, dangling: dangling, err: unknown}
}

// IsDangling reports whether another row names the missing one, which no client can cause. It is false if m is nil.
func (m *MissingRow) IsDangling() bool { return m != nil && m.dangling }

// Err returns an UnknownError, or nil if m is nil.
func (m *MissingRow) Err() error {
	if m == nil {
		return nil
	}
	return m.err
}

// MissingRow returns the missing row that went into the value of the expression that was evaluated last, or nil.
func (f *Frame) MissingRow() *MissingRow { return f.missing }

// DanglingRow is MissingRow, but only if another row names the missing one, as a customer's row names a plan.
func (f *Frame) DanglingRow() *MissingRow {
	if f.missing.IsDangling() {
		return f.missing
	}
	return nil
}

// Holds evaluates a `when`, which holds if e is nil. A condition that is false, and read a dangling row,
// gives an UnknownError, so that a misspelt plan cannot switch a limit off.
func (e *Expr) Holds(f *Frame) (bool, error) {
	holds, err := e.BoolOrDefault(f, true)
	if err == nil && !holds {
		err = f.DanglingRow().Err()
	}
	return holds, err
}

// noteMissing notes that a missing row, which may be nil, goes into the value that is being evaluated.
func (f *Frame) noteMissing(row *MissingRow) {
	if row != nil && !f.missing.IsDangling() {
		f.missing = row
	}
}

// evalApart evaluates a part of an expression. It returns the part's missing row, and leaves the frame's as it was.
func (f *Frame) evalApart(eval evalFunc) (ref.Val, *MissingRow) {
	outer := f.missing
	f.missing = nil
	value := eval(f)
	inner := f.missing
	f.missing = outer
	return value, inner
}

// givesWithoutMissingRow reports whether a condition has the wanted value, and no missing row went into it.
func (f *Frame) givesWithoutMissingRow(condition evalFunc, wanted types.Bool) bool {
	value, missing := f.evalApart(condition)
	truth, ok := value.(types.Bool)
	return ok && truth == wanted && missing == nil
}

// memberOfRow accesses a row's field, whose name is the constant key.
func memberOfRow(table *directory.Table, row, key *Expr, read memberReader, mode accessMode) *Expr {
	field := Column{Table: table, Field: library.TextOf(key.constant)}
	evalRow := row.eval
	return &Expr{Origin: row.Origin, field: field, eval: func(f *Frame) ref.Val {
		value := evalRow(f)
		if isFailure(value) {
			return value
		}
		if v, ok := value.(rowVal); ok && mode != asPresence {
			f.noteMissing(v.missing)
		}
		return mode.result(read(value, nil))
	}}
}

// trialRow is the row that every look-up in a table finds.
type trialRow struct {
	table *directory.Table
	row   directory.Row
}

// RowFrames returns a function that gives a frame with no request, in which every look-up in the table finds the given
// row. It shows what the policy would make of that row. Each frame is valid until the next call.
func (e *Env) RowFrames(table *directory.Table) func(directory.Row) *Frame {
	f := new(Frame)
	e.Assume(f, nil, nil)
	f.trial = &trialRow{table: table}
	return func(row directory.Row) *Frame {
		f.trial.row = row
		f.ForgetLets()
		return f
	}
}
