package cache

import (
	"bytes"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/step"
)

// backlog is what Redis is owed for one cell.
// An empty backlog still gets an exchange, which only reads the cell again.
type backlog struct {
	// since is when the backlog began, and due is when it should be sent.
	since, due int64
	domain     string
	partition  uint8
	cell       step.Cell
	// additions has one item for each window.
	additions []addition
	// leaseDrops are the writes that free leases.
	leaseDrops []step.Write
}

// addition is an amount, which may be negative, to add to one window. window is that window's end, or 0 for a bucket.
type addition struct{ window, amount int64 }

func (b *backlog) add(window, amount int64) {
	if b.cell.Kind == step.Bucket {
		window = 0
	}
	for i := range b.additions {
		if existing := &b.additions[i]; existing.window == window {
			existing.amount = min(max(existing.amount+amount, -step.Max), step.Max)
			return
		}
	}
	b.additions = append(b.additions, addition{window: window, amount: amount})
}

// forgetEnded forgets a backlog's additions to windows that no longer count.
// It forgets them all once the cell's count is final (step.Cell.FinalAt).
func (t *table) forgetEnded(b *backlog, now int64) {
	if b.cell.FinalAt != 0 && b.cell.FinalAt <= now {
		for _, late := range b.additions {
			t.lostAfterFinal += uint64(max(late.amount, -late.amount))
		}
		b.additions = b.additions[:0]
	}
	if b.cell.Kind != step.Bucket {
		b.additions = slices.DeleteFunc(b.additions, func(a addition) bool { return a.window+b.cell.WindowLength <= now })
	}
}

// isBackdated reports whether the backlog is sent in full, dated at the time when it began. That is so for a bucket
// that is exchanged on time. Each replica's copy of a bucket refills at the whole rate. If each sent only the use that
// is left in its copy, the bucket would refill once for each replica.
func (b *backlog) isBackdated(now int64) bool {
	isOnTime := now-b.since <= 2*b.cell.Sync+exchangeInterval.Milliseconds()
	return b.cell.Kind == step.Bucket && b.cell.Sync > 0 && isOnTime
}

// addedTo returns a state from Redis as it will be once Redis has had the backlog.
func (b *backlog) addedTo(cell *step.Cell, state step.State, now int64) step.State {
	for _, owed := range b.additions {
		if cell.Kind == step.Bucket || owed.window > now {
			state = cell.Plus(state, owed.amount, now)
		}
	}
	return state
}

// roomForBacklog returns how many backlogs there may be before a cell gets none. Cells with NeverEvict set have more
// room, so that a flood of new callers cannot crowd out customers' usage.
func (t *table) roomForBacklog(cell *step.Cell) int {
	if cell.NeverEvict {
		return t.maxCells / 2
	}
	return t.maxPinned()
}

// backlogOf returns the backlog of a program's cell, which it starts if need be. It returns nil if there is no room.
func (t *table) backlogOf(id cellID, program *step.Program, cell *step.Cell) *backlog {
	owed := t.backlogs[id]
	if owed == nil {
		if len(t.backlogs) >= t.roomForBacklog(cell) {
			t.overflows++
			return nil
		}
		owed = &backlog{since: program.Now, due: program.Now + cell.Sync, partition: program.Partition}
		owed.domain = strings.Clone(program.Domain)
		owed.cell.Key = bytes.Clone(cell.Key)
		t.backlogs[id] = owed
	}

	// The latest settings hold, since the policy may have changed.
	if cell.Kind == step.Bucket && cell.Scale != owed.cell.Scale && len(owed.additions) > 0 {
		owed.additions[0].amount = step.Rescale(max(owed.additions[0].amount, 0), owed.cell.Scale, cell.Scale)
	}
	key := owed.cell.Key
	owed.cell = *cell
	owed.cell.Key = key
	t.forgetEnded(owed, program.Now)
	return owed
}

// endsBeforeSync reports whether a counter's window will end before its next exchange. That exchange is then pointless.
func endsBeforeSync(cell *step.Cell, now int64) bool {
	return cell.Kind == step.Counter && cell.End <= now+cell.Sync
}

// keepInSync gives a program's cells backlogs, so that each is read again even if the program adds nothing to it. A
// cell whose state has never come from Redis is due at once, since the caller may have spent through other replicas.
func (t *table) keepInSync(ids []cellID, program *step.Program) {
	for i, id := range ids {
		cell := &program.Cells[i]
		if t.backlogs[id] != nil || endsBeforeSync(cell, program.Now) {
			continue
		}
		if owed := t.backlogOf(id, program, cell); owed != nil && t.entries[id].sendNumber == 0 {
			owed.due = program.Now
		}
	}
}

// oweAllChanges puts in the backlogs all that the copy did for a program that Redis has not run.
func (t *table) oweAllChanges(ids []cellID, program *step.Program, fromCopy *step.Result) {
	t.oweDifference(ids, program, fromCopy, nil)
}

// oweDifference puts in the backlogs the changes that bring Redis in line with fromCopy, the result that the request
// was given.
// fromRedis is Redis's own result, or nil if Redis has not run the program.
//
// What Redis did for a request that it refused, such as starting a penalty, is left as it is.
func (t *table) oweDifference(ids []cellID, program *step.Program, fromCopy, fromRedis *step.Result) {
	mayUndo := fromRedis != nil && fromRedis.Admitted()

	for i := range program.Tests {
		test := &program.Tests[i]
		copyTook := fromCopy.Took(program, i)
		redisTook := fromRedis != nil && fromRedis.Took(program, i)
		if copyTook && !redisTook {
			t.oweAddition(ids, program, test.Cell, fromCopy.Cells[test.Cell].Time, test.Need)
		} else if redisTook && !copyTook {
			t.oweAddition(ids, program, test.Cell, fromRedis.Cells[test.Cell].Time, -test.Need)
		}
	}

	for i := range program.Writes {
		// A refund that found no window in the copy may find one in Redis. So if the program has DecidesNothing set,
		// each of its unconditional writes is owed.
		copyWrote := fromCopy.Ran[i] || program.DecidesNothing && program.Writes[i].If == step.If{}
		redisWrote := fromRedis != nil && fromRedis.Ran[i]
		if copyWrote && !redisWrote {
			t.oweWrite(ids, program, fromCopy, program.Writes[i])
		} else if redisWrote && !copyWrote && mayUndo {
			t.oweUndoing(ids, program, fromRedis, program.Writes[i])
		}
	}
}

// oweWrite puts one write in its cell's backlog. Redis never gets a Lease or a Clear, and of an AddAndExtend it gets
// only the amount.
func (t *table) oweWrite(ids []cellID, program *step.Program, result *step.Result, write step.Write) {
	switch write.Op {
	case step.Add, step.AddAndExtend:
		window := write.OnlyWindow
		if window == 0 {
			window = result.Cells[write.Cell].Time
		}
		t.oweAddition(ids, program, write.Cell, window, write.N)
	case step.Drop:
		t.oweDrop(ids, program, write)
	}
}

func (t *table) oweUndoing(ids []cellID, program *step.Program, result *step.Result, write step.Write) {
	switch write.Op {
	case step.Add:
		write.N = -write.N
		t.oweWrite(ids, program, result, write)
	case step.Lease:
		t.oweDrop(ids, program, write)
	}
}

// oweFreedSlots is for a program that Redis may or may not have run. Only freeing a slot by its id is safe to do
// twice, so nothing else goes in the backlogs. A slot is freed if its Drop ran in the copy, or if its Lease did not
// run there.
func (t *table) oweFreedSlots(ids []cellID, program *step.Program, fromCopy *step.Result) {
	for i, write := range program.Writes {
		frees := write.Op == step.Drop && write.ID != "" && fromCopy.Ran[i]
		takesInVain := write.Op == step.Lease && !fromCopy.Ran[i]
		if frees || takesInVain {
			t.oweDrop(ids, program, write)
		}
	}
}

func (t *table) oweAddition(ids []cellID, program *step.Program, index int, window, amount int64) {
	cell := &program.Cells[index]
	if cell.Sync > 0 && endsBeforeSync(cell, program.Now) && t.backlogs[ids[index]] == nil {
		return
	}
	if owed := t.backlogOf(ids[index], program, cell); owed != nil {
		owed.add(window, amount)
	}
}

// oweDrop owes the freeing of the leases that a Lease or a Drop names.
func (t *table) oweDrop(ids []cellID, program *step.Program, write step.Write) {
	if t.leaseDropCount >= t.maxPinned() {
		t.overflows++
		return
	}
	if owed := t.backlogOf(ids[write.Cell], program, &program.Cells[write.Cell]); owed != nil {
		owed.leaseDrops = append(owed.leaseDrops, step.Write{Op: step.Drop, ID: strings.Clone(write.ID), N: write.N})
		t.leaseDropCount++
	}
}
