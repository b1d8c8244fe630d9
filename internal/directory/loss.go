package directory

import (
	"errors"
	"fmt"
	"strings"
)

// expectRowsKey is the top-level key with which a file says that it is meant to have shrunk, as in
// `expect_rows: {keys: 3, accounts.plan: 0}`. It gives exact counts, so it excuses no later loss.
const expectRowsKey = "expect_rows"

// IsMassLoss reports whether so many of a table's rows are lost that the input is probably broken:
// more than a tenth if over ten rows go, and more than half if two to ten go.
func IsMassLoss(lost, rows int) bool {
	switch {
	case lost > 10:
		return lost*10 > rows
	case lost > 1:
		return lost*2 > rows
	default:
		return false
	}
}

func (l *loader) loadExpected(counts input, declared map[string][]*draft) {
	const usage = expectRowsKey + " maps a table, or TABLE.FIELD, to its number of rows"
	if counts.kind != kindMap {
		l.report(counts.at, usage)
		return
	}
	counts.members(func(name, value input) {
		count, ok := value.wholeNumber()
		if !ok {
			l.report(value.at, usage)
		}
		table, _, _ := strings.Cut(name.text, ".")
		for _, d := range declared[table] {
			d.expected[name.text] = int(count)
		}
	})
}

// Counts has the number of file rows in each table, and under TABLE.FIELD how many of them have that field.
type Counts map[string]int

// FileCounts counts the rows of the directory files.
func (d *Directory) FileCounts() Counts {
	counts := Counts{}
	for _, table := range d.Tables {
		file := table.file.Load()
		counts[table.Name] = len(file.rows)
		for i, filled := range file.filled {
			counts[table.Name+"."+table.Fields[i].Name] = filled
		}
	}
	return counts
}

// CheckLoss returns an error if the files have lost much of what they once had: a whole table, a large share of
// its rows, or a field in a large share of them. A cut-off YAML file is still valid.
func (d *Directory) CheckLoss(old Counts) error {
	var errs []error
	for _, table := range d.Tables {
		errs = append(errs, table.checkLoss(old))
	}
	return errors.Join(errs...)
}

func (t *Table) checkLoss(old Counts) error {
	file := t.file.Load()
	had, has := old[t.Name], len(file.rows)
	tableIsGone := had > 0 && !file.inFile
	if tableIsGone || IsMassLoss(had-has, had) {
		return file.lossError(t.Name, had, has)
	}

	deleted := max(had-has, 0)
	for i, hasField := range file.filled {
		name := t.Name + "." + t.Fields[i].Name
		if !IsMassLoss(old[name]-hasField-deleted, had) {
			continue
		}
		if err := file.lossError(name, old[name], hasField); err != nil {
			return err
		}
	}
	return nil
}

// lossError returns nil if the files expect what is left.
func (f *fileRows) lossError(name string, had, has int) error {
	if expected, stated := f.expected[name]; stated && expected == has {
		return nil
	}
	return fmt.Errorf("%s was in %d rows and is now in %d, which is often a cut-off file; "+
		"if it is meant, add `%s: {%[1]s: %[3]d}` at the file's top level", name, had, has, expectRowsKey)
}

// Shortens reports whether a field of r is only the start of what old has there, as 10 is of 1000.
func (r Row) Shortens(old Row, field int) bool {
	if !old.Has(field) || r.value(field) == old.value(field) {
		return false
	}
	return !r.Has(field) || strings.HasPrefix(old.value(field).spelling(), r.value(field).spelling())
}
