package client

import "time"

// patience is how long one request that is finding out where a limit stands keeps the others back.
const patience = time.Second

// limit names a limit among a caller's.
type limit struct {
	id          key
	perResource bool
}

// quota never lets more requests go than a limit has room for, as long as nobody else spends it and each costs 1.
// When nothing is known, or the reset has come, it lets one go and learns from the answer: a bucket is not full by then.
type quota struct {
	// room is how many more may go.
	room int64
	// least is the lowest count reported of late. Answers come in any order, so it is the one to trust, and reset is its.
	least int64
	reset time.Time

	sent, answered int64
	lastSent       time.Time
}

// opens returns when a request may go. An answer may bring that forward.
func (q *quota) opens() time.Time {
	switch {
	case q.room > 0:
		return time.Time{}
	case q.sent > q.answered:
		return latest(q.reset, q.lastSent.Add(patience))
	default:
		return q.reset
	}
}

// take counts a request, and returns how many had been answered before it.
func (q *quota) take(now time.Time) (before int64) {
	q.room, q.lastSent = max(q.room-1, 0), now
	q.sent++
	return q.answered
}

// learn takes the report of a request that is still counted as in flight.
func (q *quota) learn(r report, before int64, now time.Time) {
	// Any request that was in flight beside this one may be missing from the report.
	beside := q.sent - before - 1
	q.room = min(r.remaining, max(q.room, r.remaining-beside))
	if beside == 0 || r.remaining <= q.least || !now.Before(q.reset) {
		q.least, q.reset = r.remaining, now.Add(r.reset)
	}
	if q.sent == q.answered+1 {
		q.room = max(q.room, q.least)
	}
}

// The bounds of a brake's gap, and how long after its last refusal it lets go.
const (
	leastGap   = 20 * time.Millisecond
	mostGap    = time.Second
	brakeLasts = time.Minute
)

// brake holds requests back after a refusal that no header foretold, and then spaces them. The gap doubles
// with each refusal and shrinks with each success, and so comes to lie about the rate that the server takes.
type brake struct {
	until, pressed, lastSent time.Time
	gap                      time.Duration
	// streak counts the refusals since the last success.
	streak int
}

func (b *brake) opens(spacing time.Duration, now time.Time) time.Time {
	if now.Sub(b.until) > brakeLasts {
		b.gap, b.streak = 0, 0
	}
	return latest(b.until, b.lastSent.Add(max(b.gap, spacing)))
}

// press counts as one the refusals of requests that were in flight together.
func (b *brake) press(sent, now time.Time) {
	if sent.After(b.pressed) {
		b.gap, b.pressed = min(max(2*b.gap, leastGap), mostGap), now
		b.streak++
	}
}

func (b *brake) ease(sent time.Time) {
	if sent.After(b.pressed) {
		b.gap, b.streak = b.gap-b.gap/256, 0
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
