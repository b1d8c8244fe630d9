package cache

import (
	"context"
	"runtime"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

const (
	// exchangeInterval is how often the backlogs are looked through for those that are due.
	exchangeInterval = 100 * time.Millisecond
	// exchangesAtOnce is the most background exchanges in flight, so that they do not crowd out requests.
	exchangesAtOnce = 256
	// leaseDropsPerExchange is the most leases that one exchange frees, so that it stays short.
	leaseDropsPerExchange = 256
	// postponeFor is how long a backlog waits, in milliseconds, once its part of Redis has been found down.
	postponeFor = 500
)

// exchangeBacklogs sends Redis the backlogs that are due, or all of them, and learns each cell's state in return.
func (s *Store) exchangeBacklogs(ctx context.Context, all bool) {
	var jobs []*store.Job
	var exchangesDone sync.WaitGroup
	send := func() {
		s.mu.Unlock()
		s.remote.Start(jobs...)
		exchangesDone.Wait()
		jobs = jobs[:0]
		s.mu.Lock()
	}

	now := s.now()
	seen := 0
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, owed := range s.table.backlogs {
		switch {
		case owed.due > now && !all:
		case s.remote.IsHealthy(owed.domain, owed.partition):
			jobs = s.appendBacklogExchange(jobs, id, now, &exchangesDone)
		default:
			s.table.postpone(id, now)
		}

		seen++
		if len(jobs) == exchangesAtOnce {
			send()
			now = s.now()
		} else if seen%itemsPerLock == 0 {
			s.yieldLock()
		}
		if ctx.Err() != nil {
			break
		}
	}
	send()
	s.logTooLate()
}

// logTooLate logs how much table.lostAfterFinal has grown since it was last logged. The lock must be held.
func (s *Store) logTooLate() {
	const message = "usage is missing from the history, because its period became final before Redis could be told"

	if s.table.lostAfterFinal == s.lostLogged {
		return
	}
	// Check gives nil if the message has been logged within logInterval.
	if entry := s.log.Check(zap.ErrorLevel, message); entry != nil {
		entry.Write(zap.Uint64("amount", s.table.lostAfterFinal-s.lostLogged))
		s.lostLogged = s.table.lostAfterFinal
	}
}

// yieldLock lets requests have the lock. A range over one of the table's maps can go on afterwards.
func (s *Store) yieldLock() {
	s.mu.Unlock()
	runtime.Gosched()
	s.mu.Lock()
}

// postpone puts off a backlog that cannot be sent, and forgets it if nothing in it matters any more.
func (t *table) postpone(id cellID, now int64) {
	owed := t.backlogs[id]
	owed.due = now + postponeFor
	t.forgetEnded(owed, now)

	refilled := owed.cell.Kind == step.Bucket && t.entries[id].expiry <= now
	if refilled || len(owed.additions) == 0 && len(owed.leaseDrops) == 0 {
		delete(t.backlogs, id)
	}
}

// appendBacklogExchange takes a cell's backlog, if it has one, and appends the job that sends it.
// The lock must be held.
//
// The job belongs to a new flight, the exchange. Its additions are in the cell's forecast from the start. They return
// to the backlog if Redis surely did not run the job.
func (s *Store) appendBacklogExchange(
	jobs []*store.Job, id cellID, now int64, exchangesDone *sync.WaitGroup,
) []*store.Job {
	t := &s.table
	if t.backlogs[id] == nil {
		return jobs
	}

	f := s.newFlight()
	program := &f.ownedProgram.Program
	t.takeBacklog(id, now, program)
	f.identify(program)
	t.run(f.ids, program, &f.copyResult)

	// The additions are now in flight, so they become the flight's forecast. The entry's state has them already,
	// and must give them up so that they count only once.
	e := t.entries[id]
	state := e.stateAt(&program.Cells[0], now, 0)
	f.forecast[0] = min(f.addedTo(0, &f.copyResult), state.Used)
	state.Used -= f.forecast[0]
	e.setState(&program.Cells[0], state)
	t.put(id, e)
	t.addToForecast(id, f.forecast[0])

	if exchangesDone != nil {
		exchangesDone.Add(1)
		f.exchangesDone = exchangesDone
	}
	return append(jobs, &f.job)
}

// takeBacklog empties a cell's backlog into a program. It leaves the lease drops that one exchange has no room for.
func (t *table) takeBacklog(id cellID, now int64, program *step.Program) {
	owed := t.backlogs[id]
	t.forgetEnded(owed, now)
	program.Reset(owed.domain, now)
	program.Partition = owed.partition
	program.DecidesNothing = true
	backdated := owed.isBackdated(now)
	if backdated {
		program.Now = owed.since // A bucket in Redis then refills for the time that the additions have waited.
	}

	cell := owed.cell
	cell.Sync = 0 // If this exchange fails, the next is due at once.
	if cell.Kind == step.Sliding && cell.End <= now {
		windowsPassed := (now-cell.End)/cell.WindowLength + 1
		cell.End += windowsPassed * cell.WindowLength
	}

	for _, next := range owed.additions {
		write := step.Write{Op: step.Add, N: next.amount, OnlyWindow: next.window}
		switch {
		case cell.Kind == step.Bucket && !backdated:
			// What the bucket has regained meanwhile is owed no longer.
			e := t.entries[id]
			write.N = min(write.N, e.stateAt(&cell, now, 0).Used)
		case cell.Kind == step.Counter && write.N > 0:
			// Redis may have no window open, so let the write open one with the same end.
			write.OnlyWindow = 0
			cell.End = next.window
		}
		program.AddWrite(write)
	}
	program.AddCell(cell)
	owed.additions = owed.additions[:0]

	count := min(len(owed.leaseDrops), leaseDropsPerExchange)
	program.Writes = append(program.Writes, owed.leaseDrops[:count]...)
	owed.leaseDrops = owed.leaseDrops[count:]
	t.leaseDropCount -= count
	if len(owed.leaseDrops) == 0 {
		delete(t.backlogs, id)
	}
}
