package step

import "slices"

// Result is what a program did. Each slice has one element for each of the program's cells, tests or writes.
type Result struct {
	// RefusedBy is the number of the failed test that refuses the request, or NoTest if it is admitted.
	// When a store returns an error, RefusedBy must not be used: it may then be Undecided.
	RefusedBy Ref
	// Basis says whether the store or a replica's copy gave the result.
	Basis Basis
	Cells []CellResult
	Tests []Verdict
	// Ran says which writes ran.
	Ran []bool
}

// CellResult is a cell's state after a program.
type CellResult struct {
	State
	// Changed tells the store to save State. It is never set for a Leases cell.
	Changed bool
}

// Verdict is the result of one test. A skipped test has the zero Verdict.
type Verdict struct {
	Passed, Failed bool
	// Use is the cell's use before the program changed anything.
	Use int64
	// Wait is how long the client should wait before trying again. It is set only if the test failed.
	Wait int64
}

// Admitted reports whether no test refused.
func (r *Result) Admitted() bool { return r.RefusedBy == NoTest }

// Took reports whether the test at index i added its Need to its cell.
func (r *Result) Took(p *Program, i int) bool {
	return r.Admitted() && p.Tests[i].Take && r.Tests[i].Passed
}

// Reset sizes the result for p, with every cell empty. It reuses the memory of the result's slices.
func (r *Result) Reset(p *Program) {
	*r = Result{
		Cells: zeroed(r.Cells, len(p.Cells)),
		Tests: zeroed(r.Tests, len(p.Tests)),
		Ran:   zeroed(r.Ran, len(p.Writes)),
	}
}

// zeroed returns a slice of n zero values, in the memory of s if they fit.
func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}
