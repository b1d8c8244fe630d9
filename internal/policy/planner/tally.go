package planner

import (
	"cmp"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// A clock window with `notify` keeps a second counter, a tally, beside each count. The tally gets the same writes in
// the same program, outlives the window, and has the window's end and the allowance in its key. So any replica can tell
// from a tally alone which notices are due, even if the deciding replica has died or the allowance has since changed.
//
// The history would not do: it ignores resets, need not be kept, and does not say what the allowance was.
//
// A reserve is not yet used, and must cause no notice. So a tally gets one further write, which takes the reserve out
// again. The limit's own count includes reserves, so one more cell, the reserve total, sums them,
// and standing.used subtracts that total.

// LongestTally is the longest that a tally outlives its window.
const LongestTally = window.Hour

// maxWindowsOutlived is the most windows by which a tally outlives its own. It bounds how many tallies a caller has in
// a limit with a very short window.
const maxWindowsOutlived = 300

// HasTally reports whether a limit keeps a tally for a caller that has an allowance.
func HasTally(limit *policy.Limit, allowance int64) bool {
	return limit.Notify != nil && limit.Kind == policy.ClockWindow && allowance > 0
}

// TallyCell returns, without its key, the tally of the window that ends at a time.
func TallyCell(limit *policy.Limit, end, allowance int64) step.Cell {
	outlives := min(maxWindowsOutlived*limit.Clock.Period.Longest(), LongestTally)
	expiry := min(end+outlives, step.Max)
	return step.Cell{End: expiry, CapacityHint: allowance, NeverEvict: limit.Keep > 0, Sync: limit.Sync}
}

// RepeatWrites adds writes that repeat, on the cell at index tally, each change to the cell at index count so far.
func RepeatWrites(program *step.Program, count, tally int) {
	for _, write := range program.Writes {
		if write.Cell == count {
			write.Cell = tally
			program.AddWrite(write)
		}
	}
	for i := range program.Tests {
		if test := &program.Tests[i]; test.Cell == count && test.Take {
			program.AddWrite(step.Write{Op: step.Add, Cell: tally, N: test.Need, If: step.If{step.Ref(i + 1)}})
		}
	}
}

// reserveTotalAt returns, without its key, the counter of what requests in flight hold of a claim's count. The counter
// lapses an hour after the caller's last reserve, in case an end report was lost, or sooner if a clock window ends.
func (c *claim) reserveTotalAt(now int64) step.Cell {
	end := now + window.Hour
	if c.limit.Kind == policy.ClockWindow {
		end = min(end, c.limit.Clock.At(now, c.anchor).End)
	}
	return step.Cell{End: end, Sync: c.limit.Sync}
}

// planTallies adds the tally and the reserve total of each limit that needs them.
// It must come after all the steps that change a count, since it repeats their writes.
func (p *plan) planTallies() {
	for i := range p.applied {
		applied := &p.applied[i]
		if !p.sendsNotices(applied) {
			continue
		}
		if HasTally(applied.limit, applied.allowance) {
			p.addTally(applied)
		}
		if applied.limit.Reserve != nil {
			cell := applied.reserveTotalAt(p.program.Now)
			applied.reserveTotalCell = p.addCell(applied.limit, cellkey.Reserved, applied.caller, cell)
		}
		if applied.reserved > 0 {
			p.program.AddWrite(step.Write{
				Op: step.AddAndExtend, Cell: applied.reserveTotalCell, N: applied.reserved, If: applied.reservesIf,
			})
		}
	}
}

func (p *plan) addTally(applied *appliedLimit) {
	cell := TallyCell(applied.limit, applied.span.End, applied.allowance)
	start := len(p.keyBuffer)
	p.keyBuffer = cellkey.AppendTally(p.keyBuffer, applied.limit, applied.span.End, applied.allowance, applied.caller)
	cell.Key = p.keyBufferFrom(start)

	// Two descriptors can share a count, whose writes must be copied only once.
	cellsBefore := len(p.program.Cells)
	tally := p.addKeyedCell(applied.limit, cell)
	if tally == cellsBefore {
		RepeatWrites(&p.program, applied.cell, tally)
	}
	if applied.reserved > 0 {
		// The repeated writes include the reserve, which a tally must not count.
		p.program.AddWrite(step.Write{Op: step.Add, Cell: tally, N: -applied.reserved, If: applied.reservesIf})
	}
}

// forgetReserve takes a claim's reserve out of its reserve total.
func (s *settler) forgetReserve(c *claim) {
	windowHasEnded := c.limit.Kind == policy.ClockWindow && s.out.Program.Now >= c.windowEnd
	if c.mayNotify && !windowHasEnded {
		s.out.Program.AddWrite(step.Write{Op: step.Add, Cell: s.reserveTotalCellOf(c), N: -c.reserved})
	}
}

// reserveTotalCellOf returns the index of a claim's reserve total, which it adds if the program lacks it.
func (s *settler) reserveTotalCellOf(c *claim) int {
	cell := c.reserveTotalAt(s.out.Program.Now)
	start := len(s.out.Keys)
	s.out.Keys = cellkey.Append(s.out.Keys, c.limit, cellkey.Reserved, c.caller)
	cell.Key = s.out.Keys[start:]
	return s.findOrAddCell(cell)
}

// addToTally adds a charge to the tally of the present window, or a negative amount to that of the claim's own window.
func (s *settler) addToTally(c *claim, amount int64) {
	if !c.mayNotify || !HasTally(c.limit, c.allowance) {
		return
	}
	end := cmp.Or(c.periodEnd, c.windowEnd)
	if amount > 0 {
		end = c.limit.Clock.At(s.out.Program.Now, c.anchor).End
	}

	cell := TallyCell(c.limit, end, c.allowance)
	start := len(s.out.Keys)
	s.out.Keys = cellkey.AppendTally(s.out.Keys, c.limit, end, c.allowance, c.caller)
	cell.Key = s.out.Keys[start:]

	write := step.Write{Op: step.Add, Cell: s.findOrAddCell(cell), N: amount}
	if amount < 0 {
		// In an outage the replica's copy may lack the tally. With OnlyWindow, the replica still sends Redis the refund.
		write.OnlyWindow = cell.End
	}
	s.out.Program.AddWrite(write)
}

// NoticesOfTally returns the notices of a tally that holds an amount.
func NoticesOfTally(tally cellkey.Tally, used int64) []model.Notice {
	count := step.State{Time: tally.End, Used: used}
	read := standing{limit: tally.Limit, caller: []byte(tally.Caller), count: count, allowance: tally.Allowance}
	return read.appendNotices(nil)
}
