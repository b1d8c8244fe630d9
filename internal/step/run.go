package step

// Run runs a program on the cell states in r, and changes nothing but r. A store does the rest, atomically:
//
//  1. It calls r.Reset(p).
//  2. It loads each cell's stored state into r.Cells. For a Leases cell it sets Used to the number of leases that
//     expire after p.Now.
//  3. It calls Run.
//  4. It saves each cell that has Changed set, and carries out each Lease and Drop that r.Ran says has run.
//
// Run does not see the ids in a Leases cell. The count that it leaves in r.Cells therefore assumes that each Lease
// added a new id and that each Drop found its id.
func Run(p *Program, r *Result) {
	for i := range p.Cells {
		r.Cells[i].State = p.Cells[i].advance(r.Cells[i].State, p.Now)
	}

	r.runTests(p)

	if r.Admitted() {
		r.takeNeeds(p)
	} else if p.Test(r.RefusedBy).Retryable {
		return // The program may be tried again, so this try must change nothing.
	}
	r.runWrites(p)
}

// runTests sets the verdicts and RefusedBy.
func (r *Result) runTests(p *Program) {
	for i := range p.Tests {
		test := &p.Tests[i]
		if !r.Holds(test.If) {
			continue
		}
		r.Tests[i] = r.verdict(p, test)
		if r.Tests[i].Failed && r.outranksRefuser(p, i) {
			r.RefusedBy = Ref(i + 1)
		}
	}
}

// Holds reports whether a condition holds, given the verdicts so far.
func (r *Result) Holds(condition If) bool {
	for _, term := range condition {
		if term > 0 && !r.passed(term) {
			return false
		}
		if term < 0 && r.passed(-term) {
			return false
		}
	}
	return true
}

func (r *Result) passed(test Ref) bool { return r.Tests[test.index()].Passed }

// verdict evaluates one test.
func (r *Result) verdict(p *Program, test *Test) Verdict {
	if test.Cell == NoCell {
		if test.Need <= test.Capacity {
			return Verdict{Passed: true}
		}
		return Verdict{Failed: true, Wait: test.Wait}
	}

	cell := &p.Cells[test.Cell]
	state := r.Cells[test.Cell].State
	use := cell.Use(state, p.Now)
	maxUse := test.Capacity - test.Need
	if test.RaisedBy != 0 {
		maxUse += r.Tests[test.RaisedBy.index()].Use
	}
	if use <= maxUse {
		return Verdict{Passed: true, Use: use}
	}
	if cell.Kind == Leases {
		return Verdict{Failed: true, Use: use, Wait: test.Wait}
	}
	return Verdict{Failed: true, Use: use, Wait: cell.Wait(state, maxUse, p.Now)}
}

// outranksRefuser reports whether the failed test at index i should replace the one that refuses so far. See Test.Rank.
func (r *Result) outranksRefuser(p *Program, i int) bool {
	rank := p.Tests[i].Rank
	if rank == NeverRefuses {
		return false
	}
	if r.Admitted() {
		return true
	}

	refuser := r.RefusedBy.index()
	if rank != p.Tests[refuser].Rank {
		return rank < p.Tests[refuser].Rank
	}
	return r.Tests[i].Wait > r.Tests[refuser].Wait
}

// takeNeeds adds to its cell the Need of each test that passed and has Take set.
func (r *Result) takeNeeds(p *Program) {
	for i := range p.Tests {
		if test := &p.Tests[i]; r.Took(p, i) {
			cell := &p.Cells[test.Cell]
			r.Cells[test.Cell].add(cell.Kind, test.Need, cell.End)
		}
	}
}

// runWrites runs the writes that are meant for this admission or refusal, and whose conditions hold.
func (r *Result) runWrites(p *Program) {
	for i := range p.Writes {
		write := &p.Writes[i]
		if write.On.includes(r.RefusedBy) && r.Holds(write.If) {
			r.Ran[i] = r.apply(p, write)
		}
	}
}

// apply makes one write. It reports false, and changes nothing, if the cell does not hold write.OnlyWindow.
func (r *Result) apply(p *Program, write *Write) bool {
	cell := &p.Cells[write.Cell]
	state := &r.Cells[write.Cell]

	if write.OnlyWindow != 0 && write.OnlyWindow != state.Time {
		forPreviousWindow := cell.Kind == Sliding && write.OnlyWindow == state.Time-cell.WindowLength
		if forPreviousWindow {
			state.addToPreviousWindow(write.N)
		}
		return forPreviousWindow
	}

	end := cell.End + r.payOffMillis(write.ExtendBy)
	switch write.Op {
	case Add:
		state.add(cell.Kind, write.N, end)
	case AddAndExtend:
		state.add(cell.Kind, write.N, end)
		state.extendWindow(end)
	case Clear:
		state.clear()
	case Lease:
		state.Used++
	case Drop:
		state.Used = clamp(state.Used - max(write.N, 1))
	}
	return true
}

// payOffMillis returns the length of a PayOffTime.
func (r *Result) payOffMillis(payOff PayOffTime) int64 {
	if payOff.Test == 0 {
		return 0
	}
	use := r.Tests[payOff.Test.index()].Use
	return mulDivCeil(clamp(use+payOff.Add), payOff.Mul, payOff.Div)
}

// add adds n to the count. If that opens a counter's window, the window ends at end.
func (c *CellResult) add(kind Kind, n, end int64) {
	nothingToRefund := n < 0 && c.Used == 0
	if n == 0 || nothingToRefund {
		return
	}
	if kind == Counter && c.Time == 0 {
		c.Time = clamp(end)
	}
	c.Used = clamp(c.Used + n)
	c.Changed = true
}

// addToPreviousWindow adds n to the count of a sliding counter's previous window.
func (c *CellResult) addToPreviousWindow(n int64) {
	c.Extra = clamp(c.Extra + n)
	c.Changed = true
}

// extendWindow moves the end of a counter's window to end, if the window is open and would end sooner.
func (c *CellResult) extendWindow(end int64) {
	end = clamp(end)
	if c.Time != 0 && end > c.Time {
		c.Time = end
		c.Changed = true
	}
}

// clear empties the cell. A counter with no open window is empty already, and needs no saving.
func (c *CellResult) clear() {
	if c.Time != 0 {
		*c = CellResult{Changed: true}
	}
}
