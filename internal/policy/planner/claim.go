package planner

import (
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// claim is what a request takes from a limit. A receipt has one claim for each limit that must be settled.
type claim struct {
	limit *policy.Limit
	// caller is whose count it is, as a cell's key holds it.
	caller    []byte
	allowance int64
	// cost is what the request spends. It is negative for a descriptor with negative hits, which gives that much back.
	// For a cooldown or a penalty it is 1, or 0 if the request starts no pause.
	cost int64
	// pauseMillis is the length of a cooldown or a penalty.
	pauseMillis int64
	// reserved is what the request holds, besides its cost, until it ends.
	reserved int64

	// At most one of these three is set, and only once the program has run and has counted the request.
	// windowEnd is when the counter that took the cost empties. It keeps a late refund out of a newer window.
	windowEnd int64
	// slotExpiry is when the request's slot is freed, if nothing frees it sooner.
	slotExpiry int64
	// tokensTakenAt is when a bucket gave its tokens.
	tokensTakenAt int64

	// A bucket counts in parts of a token. It regains rate parts each millisecond, and scale parts make a token.
	rate, scale int64
	// anchor is the point at which the caller's days, weeks or months begin.
	anchor window.Anchor
	// mayNotify is set if the limit sends notices for this request. See plan.sendsNotices.
	mayNotify bool
	// periodEnd is the end of the period of history that counts the request. It is 0 if no period does.
	periodEnd int64
	// onlyHistory is set if the request is in the history but took nothing from the limit's own count, as when a limit
	// in shadow has no room.
	onlyHistory bool
}

// wasCounted reports whether the request is known to have been counted. Only then can its cost be given back.
func (c *claim) wasCounted() bool {
	return c.windowEnd != 0 || c.slotExpiry != 0 || c.tokensTakenAt != 0
}

// setPause sets the length of a cooldown or a penalty, and the cost that goes with that length.
func (c *claim) setPause(millis int64) {
	c.pauseMillis = millis
	c.cost = min(millis, 1)
}

// cellAt returns the claim's cell at a time, without its key, and the span of time that the cell covers.
// The span is zero for a bucket and a balance.
func (c *claim) cellAt(now int64) (step.Cell, window.Span) {
	limit := c.limit
	cell := step.Cell{Kind: step.Counter}
	var span window.Span

	//exhaustive:enforce
	switch limit.Kind {
	case policy.ClockWindow:
		span = limit.Clock.At(now, c.anchor)
	case policy.SlidingWindow:
		span = limit.Clock.At(now, 0)
		cell = step.Cell{Kind: step.Sliding, WindowLength: span.End - span.Start}
	case policy.FirstUseWindow:
		span = window.Span{Start: now, End: now + limit.Clock.Period.Millis}
	case policy.Bucket:
		cell = step.Cell{Kind: step.Bucket, Rate: c.rate, Scale: c.scale}
	case policy.Balance:
		return BalanceCell(), span
	case policy.Concurrent, policy.OpenSlots:
		span = window.Span{Start: now, End: now + limit.Timeout}
		cell = step.Cell{Kind: step.Leases}
	case policy.Cooldown, policy.Penalty:
		span = window.Span{Start: now, End: now + c.pauseMillis}
		cell.Penalty = limit.Kind == policy.Penalty
	case policy.Deny:
		// It has no cell.
	}

	cell.End = span.End
	cell.Sync = limit.Sync
	if limit.Kind.IsWindow() {
		cell.CapacityHint = c.allowance
	}
	return cell, span
}

// inCellUnits converts an amount of tokens to parts of a token, for a bucket. Other kinds' amounts stay as they are.
func (c *claim) inCellUnits(amount int64) int64 {
	if c.limit.Kind != policy.Bucket {
		return amount
	}
	largest := step.Max / c.scale
	return min(max(amount, -largest), largest) * c.scale
}
