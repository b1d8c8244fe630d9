package cache

import "github.com/turnike/turnike/internal/step"

// These are about a caller that is refused again and again. Times are in milliseconds.
const (
	// repeatedRefusals is how many refusals in a streak Redis must give before the copy gives them.
	repeatedRefusals = 16
	// longestGap is the most time between two refusals of one streak. A client that obeys Retry-After waits longer.
	longestGap = 750
	// askAgainAfter is how long the copy refuses before it lets one flight through to Redis.
	askAgainAfter = 250
	// maxStreaks is how many streaks are followed at once. Any further caller's refusals all come from Redis.
	maxStreaks = 64 << 10
)

// refusalStreak counts the refusals that Redis has given because of one cell, each within longestGap of askedAt.
type refusalStreak struct {
	count int
	// askedAt is when Redis was last asked: for the latest refusal, or by the flight that was last let through.
	askedAt int64
}

func (r refusalStreak) hasEnded(now int64) bool { return now-r.askedAt > longestGap }

// noteRefusal adds to a streak, if a result from Redis is a refusal.
func (t *table) noteRefusal(ids []cellID, program *step.Program, result *step.Result) {
	id, countsInStreak := refusingCell(ids, program, result)
	// After a retryable refusal the request is tried again, and only its last try counts.
	if !countsInStreak || program.Test(result.RefusedBy).Retryable {
		return
	}
	streak, known := t.streaks[id]
	if !known && len(t.streaks) >= maxStreaks {
		return
	}
	if streak.hasEnded(program.Now) {
		streak.count = 0
	}
	t.streaks[id] = refusalStreak{count: streak.count + 1, askedAt: max(streak.askedAt, program.Now)}
}

// refusingCell returns the cell of the test that refused a program. If that test has no cell, as with `deny`, the
// program's first cell stands in. An admission does not count in a streak. Nor does a refusal by a Leases cell, since
// another replica may free a slot at any moment.
func refusingCell(ids []cellID, program *step.Program, result *step.Result) (id cellID, countsInStreak bool) {
	if result.Admitted() {
		return 0, false
	}
	cell := program.Test(result.RefusedBy).Cell
	if cell == step.NoCell {
		return ids[0], true
	}
	return ids[cell], program.Cells[cell].Kind != step.Leases
}

// anyRefusesOften reports whether any of the cells has a streak of at least repeatedRefusals.
func (t *table) anyRefusesOften(ids []cellID) bool {
	for _, id := range ids {
		if t.streaks[id].count >= repeatedRefusals {
			return true
		}
	}
	return false
}

// isRepeatedRefusal reports whether a refusal from the copy can stand without asking Redis.
// Once in askAgainAfter it reports false for one flight, so that Redis is asked again. The copy goes on refusing the
// others.
func (t *table) isRepeatedRefusal(ids []cellID, program *step.Program, result *step.Result) bool {
	id, countsInStreak := refusingCell(ids, program, result)
	if !countsInStreak || !onlyAdds(program, result) {
		return false
	}
	streak := t.streaks[id]
	if streak.count < repeatedRefusals || streak.hasEnded(program.Now) {
		return false
	}
	if program.Now-streak.askedAt < askAgainAfter {
		return true
	}
	streak.askedAt = program.Now
	t.streaks[id] = streak
	return false
}

// endStreaks forgets the cells' streaks, so that their next flights go to Redis.
func (t *table) endStreaks(ids []cellID) {
	for _, id := range ids {
		delete(t.streaks, id)
	}
}

// onlyAdds reports whether every write that ran is a step.Add, which a backlog can carry in full. A backlog cannot
// clear a cell or extend a window, as an escalation does.
func onlyAdds(program *step.Program, result *step.Result) bool {
	for i := range program.Writes {
		if result.Ran[i] && program.Writes[i].Op != step.Add {
			return false
		}
	}
	return true
}
