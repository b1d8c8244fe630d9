package cache

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/turnike/turnike/internal/step"
)

// cellID is a hash of a cell's domain, partition and key. The seed is random,
// so callers cannot choose ids that collide.
type cellID uint64

var idSeed = maphash.MakeSeed()

func appendIDs(ids []cellID, program *step.Program) []cellID {
	scope := maphash.String(idSeed, program.Domain) + uint64(program.Partition)
	for i := range program.Cells {
		ids = append(ids, cellID(scope^maphash.Bytes(idSeed, program.Cells[i].Key)))
	}
	return ids
}

// entry is what the replica knows of one cell. It has no pointers, so the garbage collector need not scan the table.
type entry struct {
	// state is what Redis last said, with the changes that the replica has made alone since.
	// For leases it is only their number.
	state step.State
	// expiry is the time from which state reads as empty.
	expiry int64
	// forecast is what flights will take, if Redis decides as the copy did. It leaves out the flights that are
	// still in Store.toForecast.
	forecast int64
	// sendNumber is the store.Job.SendNumber of the result that state came from, or 0 if none has come from Redis.
	sendNumber uint64
	// exhausted keeps the entry from being evicted. It is set if the cell had no room for another request.
	exhausted bool
}

// table is the copy. It is not safe for concurrent use.
//
// New callers never push out a cell that is exhausted or has a backlog. So that there is always something to evict,
// at most a third of maxCells are marked as exhausted, and at most a third have a backlog. Beyond that, a cell gets no
// mark, or no backlog. But a cell with step.Cell.NeverEvict gets a backlog until half of maxCells have one.
type table struct {
	maxCells int
	entries  map[cellID]entry
	// peak is the most entries that a sweep has found since the map was made.
	peak int
	// exhaustedCount is how many entries are marked as exhausted.
	exhaustedCount int

	// streaks has the cells that have lately caused refusals in Redis.
	streaks map[cellID]refusalStreak

	backlogs map[cellID]*backlog
	// leaseDropCount is how many step.Drop writes the backlogs hold.
	leaseDropCount int
	// overflows counts the changes that found no room in a backlog.
	overflows uint64
	// lostAfterFinal is the sum of the amounts, without their signs, that were never sent because their count was final
	// (step.Cell.FinalAt).
	lostAfterFinal uint64
}

func newTable(maxCells int) table {
	return table{
		maxCells: maxCells,
		entries:  map[cellID]entry{},
		streaks:  map[cellID]refusalStreak{},
		backlogs: map[cellID]*backlog{},
	}
}

// maxPinned bounds each of three things that eviction spares: exhausted entries, backlogs, and the leases to drop.
func (t *table) maxPinned() int { return t.maxCells / 3 }

// put stores an entry, and evicts another if that overfills the table.
func (t *table) put(id cellID, e entry) {
	t.entries[id] = e
	if len(t.entries) <= t.maxCells {
		return
	}
	// Go starts a range over a map at a random place.
	for otherID, other := range t.entries {
		if otherID != id && !other.exhausted && other.forecast == 0 && t.backlogs[otherID] == nil {
			delete(t.entries, otherID)
			return
		}
	}
}

// stateAt returns the entry's state at a time, with extra added.
func (e *entry) stateAt(cell *step.Cell, now, extra int64) step.State {
	if e.expiry <= now {
		return cell.Plus(step.State{}, extra, now)
	}
	return cell.Plus(e.state, extra, now)
}

func (e *entry) setState(cell *step.Cell, state step.State) {
	e.state = state
	if cell.Kind == step.Leases {
		e.expiry = max(e.expiry, cell.End)
	} else {
		e.expiry = cell.Expiry(state)
	}
}

// expectedState returns a cell's state as it will be once the flights have run. Call forecastFlights first.
func (t *table) expectedState(id cellID, cell *step.Cell, now int64) step.State {
	e := t.entries[id]
	return e.stateAt(cell, now, e.forecast)
}

// run fills result by running a program on its cells' expected states. It changes nothing in the table.
func (t *table) run(ids []cellID, program *step.Program, result *step.Result) {
	result.Reset(program)
	for i, id := range ids {
		result.Cells[i].State = t.expectedState(id, &program.Cells[i], program.Now)
	}
	step.Run(program, result)
}

// addToForecast changes a cell's forecast by an amount, which may be negative.
func (t *table) addToForecast(id cellID, amount int64) {
	if amount != 0 {
		e := t.entries[id]
		e.forecast = min(max(e.forecast+amount, 0), step.Max)
		t.put(id, e)
	}
}

// save stores the cells that changed in a result that table.run has just given. It subtracts forecast, which
// table.run added.
func (t *table) save(ids []cellID, program *step.Program, result *step.Result) {
	for i, id := range ids {
		cell := &program.Cells[i]
		if result.Cells[i].Changed || cell.Kind == step.Leases && writesRan(program, result, i) {
			e := t.entries[id]
			state := result.Cells[i].State
			state.Used = max(state.Used-e.forecast, 0)
			e.setState(cell, state)
			t.put(id, e)
		}
	}
	t.markExhausted(ids, program, result)
}

func writesRan(program *step.Program, result *step.Result, cell int) bool {
	for i := range program.Writes {
		if program.Writes[i].Cell == cell && result.Ran[i] {
			return true
		}
	}
	return false
}

// learn updates the copy from Redis's result. It skips each cell whose state came from a job that was sent later.
func (t *table) learn(ids []cellID, program *step.Program, result *step.Result, sendNumber uint64) {
	// An export or import of counts would fill the copy with idle callers, so such a program adds no entries.
	// An exchange is step.CopyMayNotDecide too, but appendBacklogExchange has made its entry.
	storeOnly := program.LocalAuthority == step.CopyMayNotDecide
	for i, id := range ids {
		e, known := t.entries[id]
		if sendNumber < e.sendNumber || storeOnly && !known {
			continue
		}
		cell := &program.Cells[i]
		state := result.Cells[i].State
		if owed := t.backlogs[id]; owed != nil {
			state = owed.addedTo(cell, state, program.Now)
		}
		e.sendNumber = sendNumber
		e.setState(cell, state)
		t.put(id, e)
	}
	if storeOnly {
		return
	}
	t.markExhausted(ids, program, result)
	t.noteRefusal(ids, program, result)
}

// markExhausted marks the cells that have no room for the same program again. Only sweep removes a mark.
func (t *table) markExhausted(ids []cellID, program *step.Program, result *step.Result) {
	for i := range program.Tests {
		test := &program.Tests[i]
		if test.Cell == step.NoCell || t.exhaustedCount >= t.maxPinned() {
			continue
		}
		use := program.Cells[test.Cell].Use(result.Cells[test.Cell].State, program.Now)
		capacity := test.Capacity
		if capacity == step.Max {
			capacity = program.Cells[test.Cell].CapacityHint // The test passes at any use, so go by the cell's hint.
		}
		if use == 0 || capacity == 0 || use+test.Need <= capacity {
			continue
		}
		if e, known := t.entries[ids[test.Cell]]; known && !e.exhausted {
			e.exhausted = true
			t.entries[ids[test.Cell]] = e
			t.exhaustedCount++
		}
	}
}

// syncsLater reports whether every cell of a program has a Sync interval, and room for a backlog.
func (t *table) syncsLater(ids []cellID, program *step.Program) bool {
	if slices.ContainsFunc(program.Cells, func(cell step.Cell) bool { return cell.Sync == 0 }) {
		return false
	}
	hasNoBacklog := func(id cellID) bool { return t.backlogs[id] == nil }
	return len(t.backlogs)+len(ids) <= t.maxPinned() || !slices.ContainsFunc(ids, hasNoBacklog)
}

const (
	sweepInterval = time.Second
	// sweepSize is the most entries that one sweep looks at.
	sweepSize = 256 << 10
	// itemsPerLock is how many entries or backlogs a background loop looks at before it lets requests have the lock.
	itemsPerLock = 512
)

// sweep drops the streaks that have ended, and the entries that have expired and have no flight.
func (s *Store) sweep() {
	now := s.now()
	t := &s.table
	s.mu.Lock()
	defer s.mu.Unlock()

	maps.DeleteFunc(t.streaks, func(_ cellID, streak refusalStreak) bool { return streak.hasEnded(now) })

	defer t.shrink()
	t.peak = max(t.peak, len(t.entries))

	seen := 0
	for id, e := range t.entries {
		if e.expiry <= now && e.forecast == 0 {
			delete(t.entries, id)
			if e.exhausted {
				t.exhaustedCount--
			}
		}
		seen++
		if seen == sweepSize {
			return
		}
		if seen%itemsPerLock == 0 {
			s.yieldLock()
		}
	}
}

// shrink moves the entries to a new map once most of them have gone, since a map never gives memory back.
func (t *table) shrink() {
	if len(t.entries) < t.peak/16 {
		t.entries = maps.Collect(maps.All(t.entries))
		t.peak = len(t.entries)
	}
}
