package planner

import (
	"github.com/turnike/turnike/internal/step"
)

// A bucket with a `delay` lets a request take in advance the tokens that the bucket will gain in that time. The request
// is admitted, and waits until its tokens have come. Each request takes the tokens that come after the previous
// request's. So requests go on in order, whichever replica decides them, and nothing but the bucket is stored.

// longestDelay returns how long the request may wait for a limit.
func (p *plan) longestDelay(applied *appliedLimit) int64 {
	deadline := p.frame.Request.DelayDeadline
	if deadline == 0 {
		return applied.limit.Delay
	}
	return min(applied.limit.Delay, max(deadline-p.program.Now, 0))
}

// allowForDelay raises the Capacity of a bucket's test by what the request may take in advance.
func (p *plan) allowForDelay(applied *appliedLimit, test *step.Test) {
	if test.Need > test.Capacity {
		return // The request would not fit even in a full bucket.
	}
	delay := p.longestDelay(applied)
	if delay > 0 {
		test.Capacity += min(applied.rate, (step.Max-test.Capacity)/delay) * delay
	}
}

// delay returns how long an admitted request must wait until the tokens that it took in advance have come.
func (p *plan) delay() int64 {
	var longest int64
	for i := range p.applied {
		applied := &p.applied[i]
		if applied.limit.Delay == 0 || applied.inShadow || p.policyInShadow {
			continue
		}
		need := p.test(applied.ownTest).Need
		verdict := p.verdict(applied.ownTest)
		highestUse := applied.inCellUnits(applied.allowance) - need
		if need == 0 || !verdict.Passed || verdict.Use <= highestUse {
			continue
		}

		before := step.State{Time: p.result.Cells[applied.cell].Time, Used: verdict.Use}
		wait := p.program.Cells[applied.cell].Wait(before, highestUse, p.program.Now)
		longest = max(longest, min(wait, p.longestDelay(applied))) // Another replica's clock may be ahead.
	}
	return longest
}
