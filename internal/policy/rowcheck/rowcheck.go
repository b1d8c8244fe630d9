// Package rowcheck finds a directory row that names a missing row, such as a key whose plan does not exist.
// That is a mistake only if one of the policy's limits needs the missing row.
package rowcheck

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
)

// New returns a function that checks one row of the table. Rows of tables that are not loaded do not count as missing.
// The function is not safe for concurrent use.
//
// Only a row that names a missing row is tried against the rules, and only against those that bear on it.
func New(p *policy.Policy, table *directory.Table) func(directory.Row) error {
	pruner := pruner{table: table, references: map[expr.Reference]bool{}}
	rules := pruner.prune(&p.Rules, false)
	references := slices.Collect(maps.Keys(pruner.references))
	frameFor := p.Env.RowFrames(table)

	return func(row directory.Row) error {
		if !namesMissingRow(row, references) {
			return nil
		}
		w := walk{table: table, row: row, frame: frameFor(row)}
		return w.check(rules)
	}
}

// namesMissingRow reports whether any of a row's references finds no row, as one whose field is not set does.
func namesMissingRow(row directory.Row, references []expr.Reference) bool {
	return slices.ContainsFunc(references, func(reference expr.Reference) bool {
		id := reference.From.Table.Text(row, reference.From.Field)
		return reference.To.HasArrived() && !reference.To.Find(id).Known()
	})
}

// walk goes through the rules for one row, with no request. What depends on the request is taken to be possible.
type walk struct {
	table *directory.Table
	row   directory.Row
	frame *expr.Frame
	err   error
	// denied is set if a `deny` has a `when` that holds for this row. The policy then means to refuse its requests.
	denied bool
}

// check returns the row's first mistake, or nil.
func (w *walk) check(rules []entry) error {
	w.block(rules)
	if w.denied {
		return nil
	}
	return w.err
}

func (w *walk) block(entries []entry) {
	for _, rule := range entries {
		holds, err := rule.When.Holds(w.frame)
		if unknown, _ := errors.AsType[expr.UnknownError](err); unknown.Kind == model.NoteRowMissing {
			w.report(w.frame.DanglingRow(), rule.Limits, rule.hasFallback)
			continue
		}
		if err == nil && !holds {
			continue
		}

		if rule.Limit == nil {
			w.block(rule.inner)
		} else if w.err == nil {
			w.report(w.missingFor(rule.Limit), rule.Limits, rule.hasFallback)
		}
		holdsForRow := rule.When != nil && err == nil
		if holdsForRow && rule.denies() {
			w.denied = true
		}
		if holdsForRow && rule.inFirst {
			return // No request with this row reaches the later entries.
		}
	}
}

// missingFor returns the missing row that leaves one of a limit's values out, or makes it 0. It may return nil.
func (w *walk) missingFor(limit *policy.Limit) *expr.MissingRow {
	for _, part := range limit.Per {
		if _, present, err := part.Text(w.frame); err == nil && !present {
			return w.frame.MissingRow()
		}
	}
	for _, number := range numbersOf(limit) {
		if number == nil {
			continue
		}
		value, present, err := number.Float(w.frame)
		switch {
		case err != nil || value != 0:
		case !present || number == limit.Cost || limit.Kind.IsPause():
			return w.frame.MissingRow()
		default:
			return w.frame.DanglingRow()
		}
	}
	return nil
}

// numbersOf returns the numbers of a limit that can come from a row. Those that it does not have are nil.
func numbersOf(limit *policy.Limit) []*expr.Expr {
	return []*expr.Expr{limit.Amount, limit.Rate, limit.Cost}
}

// report keeps the first mistake. A missing row, which may be nil, is one only if this row's own field points at it.
func (w *walk) report(missing *expr.MissingRow, limits []*policy.Limit, hasFallback bool) {
	if w.err != nil || missing == nil || missing.From != w.table || len(limits) == 0 {
		return
	}
	target := missing.Table
	cause := fmt.Sprintf("its %s names no row of %s", missing.Field, target.Name)
	id := w.table.Text(w.row, missing.Field)
	switch {
	case !missing.IsDangling() && hasFallback:
		return
	case !missing.IsDangling():
		cause = fmt.Sprintf("it has no %s, so it names no row of %s", missing.Field, target.Name)
	case !target.Secret:
		cause = fmt.Sprintf("its %s %q is not in %s", missing.Field, id, target.Name)
	}
	w.err = fmt.Errorf("%s[%q]: %s, which the limit %s needs; correct the row, add the other one first, "+
		"or test for it in the policy with has() or %s[?…]",
		w.table.Name, w.table.ID(w.row), cause, limits[0].Name, target.Name)
}
