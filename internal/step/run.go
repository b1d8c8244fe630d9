package step

import (
	"math"
	"slices"
)

// Verdict is how one test went.
type Verdict struct {
	Passed, Failed bool
	// Use is what the test saw, before any write.
	Use int64
	// Wait is set if the test failed.
	Wait int64
}

// CellResult is one cell after a program.
type CellResult struct {
	State
	// Changed tells a store to save State. It is never set for leases.
	Changed bool
}

// Result is what a program did. Its slices run parallel to the program's.
type Result struct {
	Answer Ref
	Cells  []CellResult
	Tests  []Verdict
	Ran    []bool
}

// Reset makes the result fit p, with every cell empty, and keeps its memory.
func (r *Result) Reset(p *Program) {
	*r = Result{Cells: zeroed(r.Cells, len(p.Cells)), Tests: zeroed(r.Tests, len(p.Tests)), Ran: zeroed(r.Ran, len(p.Writes))}
}

func zeroed[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// Run is the meaning of a program. It touches nothing but r.
//
// A store calls r.Reset, puts each cell's stored state in r.Cells (for leases, the number
// that last beyond p.Now), and calls Run. It then saves the cells that changed, and carries
// out the Lease and Drop writes that ran. For those r.Cells assumes that each found its mark.
func Run(p *Program, r *Result) {
	for i := range p.Cells {
		r.Cells[i].State = p.Cells[i].at(r.Cells[i].State, p.Now)
	}
	for i := range p.Tests {
		if t := &p.Tests[i]; r.holds(t.If) {
			r.Tests[i] = r.test(p, t)
			if r.Tests[i].Failed && t.Rank > 0 && r.outranks(p, i) {
				r.Answer = Ref(i + 1)
			}
		}
	}
	if r.Answer == Admitted {
		for i := range p.Tests {
			if t := &p.Tests[i]; t.Take && r.Tests[i].Passed {
				r.Cells[t.Cell].add(&p.Cells[t.Cell], t.Need, 0)
			}
		}
	} else if p.Tests[r.Answer-1].Tentative {
		return
	}
	for i := range p.Writes {
		if w := &p.Writes[i]; w.From <= r.Answer && r.Answer <= w.To && r.holds(w.If) {
			r.Ran[i] = r.write(p, w)
		}
	}
}

func (r *Result) holds(c If) bool {
	for _, ref := range c {
		if ref > 0 && !r.Tests[ref-1].Passed || ref < 0 && r.Tests[-ref-1].Passed {
			return false
		}
	}
	return true
}

func (r *Result) test(p *Program, t *Test) Verdict {
	if t.Cell == NoCell {
		if t.Need <= t.Limit {
			return Verdict{Passed: true}
		}
		return Verdict{Failed: true, Wait: t.Wait}
	}
	cell, state := &p.Cells[t.Cell], r.Cells[t.Cell].State
	use, room := cell.Use(state, p.Now), t.Limit-t.Need
	switch {
	case use <= room:
		return Verdict{Passed: true, Use: use}
	case cell.Kind == Leases:
		return Verdict{Failed: true, Use: use, Wait: t.Wait}
	default:
		return Verdict{Failed: true, Use: use, Wait: cell.Wait(state, room, p.Now)}
	}
}

// outranks reports whether the failed test at index i answers before the answer so far.
func (r *Result) outranks(p *Program, i int) bool {
	if r.Answer == Admitted {
		return true
	}
	rank, best := p.Tests[i].Rank, p.Tests[r.Answer-1].Rank
	return rank < best || rank == best && r.Tests[i].Wait > r.Tests[r.Answer-1].Wait
}

func (r *Result) write(p *Program, w *Write) bool {
	cell, c := &p.Cells[w.Cell], &r.Cells[w.Cell]
	if w.Only != 0 && w.Only != c.Time {
		if cell.Kind != Sliding || w.Only != c.Time-cell.Span {
			return false
		}
		c.Extra, c.Changed = clamp(c.Extra+w.N), true
		return true
	}
	var later int64
	if t := w.Later; t.Test != 0 {
		later = bounded(math.Ceil(ratio(clamp(r.Tests[t.Test-1].Use+t.Add), t.Mul, t.Div)))
	}
	switch w.Op {
	case Add:
		c.add(cell, w.N, later)
	case Push:
		c.add(cell, w.N, later)
		if end := clamp(cell.End + later); c.Time != 0 && end > c.Time {
			c.Time, c.Changed = end, true
		}
	case Clear:
		if c.Time != 0 {
			*c = CellResult{Changed: true}
		}
	case Lease:
		c.Used++
	case Drop:
		c.Used = clamp(c.Used - max(w.N, 1))
	}
	return true
}

func (c *CellResult) add(cell *Cell, n, later int64) {
	if n == 0 || n < 0 && c.Used == 0 {
		return
	}
	if cell.Kind == Counter && c.Time == 0 {
		c.Time = clamp(cell.End + later)
	}
	c.Used, c.Changed = clamp(c.Used+n), true
}

func clamp(n int64) int64 { return min(max(n, 0), Max) }
