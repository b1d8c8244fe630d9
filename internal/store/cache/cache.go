// Package cache lets a replica keep limiting when Redis cannot help. It holds a bounded copy of the cells that the
// replica has lately read, and for each cell a backlog of the changes that it has not yet sent to Redis.
//
// A flight is one program on its way to Redis and back. Usually Redis decides, and the copy only learns from the
// answer. When the copy decides, it counts what the flights will take as already used. It decides in four cases, each a
// step.Basis:
//
//	SyncsLater       all the program's cells have a Sync interval
//	RepeatedRefusal  Redis has just refused this caller many times in a row (a streak), and the copy refuses too
//	Slow             Redis is too slow: the request's deadline is near, or the queue to Redis is too long
//	Outage           Redis failed in any other way: it is down or full, or could not run this program
//
// The copy holds states and not verdicts, so a raised limit applies at once. A replica that decides alone admits at
// most what it last knew to be left. What it admits reaches Redis afterwards, at most once. So if Redis may have run a
// flight that failed, the flight's additions are not sent again, and may be lost. The backlog never carries a new
// lease, so a slot that is given out during an outage is known only to that replica.
//
// An exchange is a flight that belongs to no request. It sends one cell's backlog to Redis, and reads the cell back.
//
// flight.go follows one program, and forecast.go forecasts what the flights will take. table.go has the copy,
// refusals.go the streaks, and backlog.go and exchange.go what is owed to Redis.
package cache

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// Config holds the settings of a Store.
type Config struct {
	// MaxCells is the most cells that the copy holds. It can hold more for a moment, since it never evicts a cell
	// that a flight will take from.
	MaxCells int
	// Now gives Unix milliseconds, on the clock that programs use.
	Now func() int64
	// Log may be nil.
	Log *zap.Logger
}

// Store is a store.Store that puts a copy of the cells in front of a store.Remote.
type Store struct {
	// These two fields hold the same value. The first sends each method that this package lacks straight to Redis.
	store.Store
	remote store.Remote
	now    func() int64
	// log writes each message at most once in logInterval.
	log *zap.Logger

	// flights holds the *flight values that are free for reuse.
	flights sync.Pool

	// mu guards the four fields below it, and the progress of every flight.
	mu         sync.Mutex
	table      table
	toForecast flightsToForecast
	// decidedByCopy counts the requests whose answer came from the copy, by step.Basis.
	decidedByCopy [step.BasisCount]uint64
	// lostLogged is how much of table.lostAfterFinal has been logged.
	lostLogged uint64

	stopBackground context.CancelFunc
	background     sync.WaitGroup
}

const logInterval = 10 * time.Second

// New returns a store that owns remote. It must be closed.
func New(remote store.Remote, config Config) *Store {
	s := &Store{Store: remote, remote: remote, now: config.Now, log: zap.NewNop(), table: newTable(config.MaxCells)}
	if config.Log != nil {
		s.log = config.Log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, logInterval, 1, 0)
		}))
	}

	ctx, cancel := context.WithCancel(context.Background())
	s.stopBackground = cancel
	s.background.Go(func() { repeat(ctx, exchangeInterval, func() { s.exchangeBacklogs(ctx, false) }) })
	s.background.Go(func() { repeat(ctx, sweepInterval, s.sweep) })
	return s
}

func repeat(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			work()
		case <-ctx.Done():
			return
		}
	}
}

// Run implements store.Store. Usually Redis decides. Run fails only if Redis fails or is too slow, and the program's
// LocalAuthority forbids the answer that the copy would give.
func (s *Store) Run(ctx context.Context, program *step.Program, result *step.Result) error {
	f := s.newFlight()
	if decided := f.begin(program, result, s.maxWaitOf(ctx, program)); decided {
		return nil
	}
	s.remote.Start(f.toStart...)
	return f.await(result)
}

// RunAll implements store.Store.
func (s *Store) RunAll(ctx context.Context, programs []step.Program, results []step.Result) error {
	flights := make([]*flight, len(programs))
	jobs := make([]*store.Job, 0, len(programs))
	for i := range programs {
		f := s.newFlight()
		if decided := f.begin(&programs[i], &results[i], s.maxWaitOf(ctx, &programs[i])); !decided {
			flights[i] = f
			jobs = append(jobs, f.toStart...)
		}
	}
	s.remote.Start(jobs...)

	var firstErr error
	for i, f := range flights {
		if f == nil {
			continue
		}
		if err := f.await(&results[i]); firstErr == nil {
			firstErr = err
		}
	}
	return firstErr
}

// neverGiveUp is the maxWait of a request that waits for as long as its job takes.
const neverGiveUp time.Duration = 0

// maxWaitOf returns how long a request waits for Redis before it gives up, and lets the copy decide. That is two thirds
// of the time to its deadline, which leaves the rest for the answer's way back.
func (s *Store) maxWaitOf(ctx context.Context, program *step.Program) time.Duration {
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline || program.LocalAuthority == step.CopyMayNotDecide {
		return neverGiveUp
	}
	maxWait := time.Until(deadline) * 2 / 3
	if maxWait > s.remote.LongestJob() {
		return neverGiveUp // The job is sure to end sooner.
	}
	return max(maxWait, time.Nanosecond)
}

// Stats implements store.Store.
func (s *Store) Stats() store.Stats {
	stats := s.remote.Stats()

	s.mu.Lock()
	defer s.mu.Unlock()
	stats.Counters = len(s.table.entries)
	stats.MaxCounters = s.table.maxCells
	stats.DecidedByCopy = s.decidedByCopy
	stats.Backlog = len(s.table.backlogs)
	stats.BacklogOverflows = s.table.overflows
	stats.HistoryDropped = s.table.lostAfterFinal
	return stats
}

// closeTimeout is how long Close goes on sending backlogs.
const closeTimeout = 5 * time.Second

// Close sends the backlogs if Redis is up, and closes the remote.
func (s *Store) Close() error {
	s.stopBackground()
	s.background.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	s.exchangeBacklogs(ctx, true)
	if unsent := s.Stats().Backlog; unsent > 0 {
		s.log.Warn("stopping with additions that Redis has not had; they are lost", zap.Int("counts", unsent))
	}
	return s.remote.Close()
}
