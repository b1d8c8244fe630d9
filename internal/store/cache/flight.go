package cache

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

var errNoAnswer = fmt.Errorf("%w: it has not answered, and the request's deadline is near", store.ErrSlow)

// flight is what the copy keeps about a store.Job while Redis has it: the forecast of what its program takes, and who
// waits for its answer. The program is a request's or an exchange's.
// A flight lasts until its job has ended and no request is waiting for it.
type flight struct {
	cache *Store
	// ids has the id of each of the program's cells.
	ids []cellID
	// forecast is what the program is expected to add to each of its cells. It is all zeros until setForecast.
	forecast []int64

	// toForecastIndex is the flight's index in Store.toForecast, or notListed.
	toForecastIndex int

	// ownedProgram holds an exchange's program, or a clone of the request's. The clone is made if the request may stop
	// waiting before the job ends, or if an outage changes the tests. The program that runs is always job.Program.
	ownedProgram step.Clone
	// job is the flight's own job.
	job store.Job
	// toStart has an exchange for each of the program's cells that has a backlog, followed by the flight's own job.
	// So Redis decides on counts that include this replica's backlogs.
	toStart []*store.Job
	// giveUpAt is the zero time if the request waits for as long as the job takes.
	giveUpAt time.Time

	// redisResult is the program's result on the counts in Redis.
	redisResult step.Result
	// copyResult is the program's result on the copy. A request's flight has one only after decideAlone, and an exchange
	// has one from the start. If the job fails, this result says what must still be sent to Redis.
	copyResult step.Result
	// awaited is set while a request is waiting, and finished once the job is done.
	awaited, finished bool
	// err is what the waiting request gets.
	err   error
	wake  chan struct{}
	timer *time.Timer
	// exchangesDone is the group that exchangeBacklogs waits on. It is nil unless that function started this flight.
	exchangesDone *sync.WaitGroup
}

func (s *Store) newFlight() *flight {
	f, reused := s.flights.Get().(*flight)
	if !reused {
		f = &flight{cache: s, wake: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
		f.timer.Stop()
		f.job = store.Job{Result: &f.redisResult, Done: f.finish}
	}
	f.toStart = f.toStart[:0]
	f.toForecastIndex = notListed
	f.job.Program = &f.ownedProgram.Program
	f.job.MaxQueueLag = 0
	f.giveUpAt = time.Time{}
	f.awaited = false
	f.finished = false
	f.exchangesDone = nil
	return f
}

func (f *flight) free() { f.cache.flights.Put(f) }

// begin lets the copy decide a program without asking Redis, if the copy may. In that case begin fills the result,
// frees the flight and reports true. Otherwise f.toStart must be started, and the flight awaited.
func (f *flight) begin(program *step.Program, result *step.Result, maxWait time.Duration) (decided bool) {
	f.identify(program)
	f.job.Program = program
	if maxWait != neverGiveUp {
		f.giveUpAt = time.Now().Add(maxWait)
		f.cloneProgram()
	}
	if f.decideOrPrepareToSend(program, result) {
		f.free()
		return true
	}

	f.toStart = append(f.toStart, &f.job)
	// If Redis is too far behind to answer within maxWait, the job can fail at once, and the copy decides.
	// That gains nothing for a settlement, which is worth doing late, or for a request that only Redis can admit.
	worthQueueingAnyway := program.DecidesNothing || program.LocalAuthority == step.CopyMayOnlyRefuse
	if maxWait != neverGiveUp && !worthQueueingAnyway {
		f.job.MaxQueueLag = maxWait
	}
	return false
}

func (f *flight) identify(program *step.Program) {
	f.ids = appendIDs(f.ids[:0], program)
	f.forecast = slices.Grow(f.forecast[:0], len(f.ids))[:len(f.ids)]
	clear(f.forecast)
}

// cloneProgram gives the job a program that the flight owns.
func (f *flight) cloneProgram() {
	isCloned := f.job.Program == &f.ownedProgram.Program
	if !isCloned {
		f.ownedProgram.Set(f.job.Program)
		f.job.Program = &f.ownedProgram.Program
	}
}

// decideOrPrepareToSend is the part of begin that holds the lock. Unless the copy decides, decideOrPrepareToSend
// adds the flight to Store.toForecast, and puts in f.toStart the exchanges that must go first.
func (f *flight) decideOrPrepareToSend(program *step.Program, result *step.Result) (decided bool) {
	s := f.cache
	s.mu.Lock()
	defer s.mu.Unlock()

	// Only Redis may run some programs, such as a reset of counts. The copy neither decides those nor forecasts
	// them, though it learns from their answers.
	if program.LocalAuthority != step.CopyMayNotDecide {
		if f.tryShortcut(program, result) {
			return true
		}
		s.toForecast.add(f) // Before it next decides, the copy will forecast what this flight takes.
	}
	f.awaited = true
	if len(s.table.backlogs) > 0 {
		for _, id := range f.ids {
			f.toStart = s.appendBacklogExchange(f.toStart, id, program.Now, nil)
		}
	}
	return false
}

// tryShortcut fills the result and reports true if the program needs no trip to Redis: it syncs later, or is a repeated
// refusal.
func (f *flight) tryShortcut(program *step.Program, result *step.Result) bool {
	t := &f.cache.table
	syncsLater := t.syncsLater(f.ids, program)
	if !syncsLater && !t.anyRefusesOften(f.ids) {
		return false
	}

	f.cache.forecastFlights()
	t.run(f.ids, program, result)
	switch {
	case syncsLater:
		t.keepInSync(f.ids, program)
		f.commitToCopy(program, result, step.SyncsLater)
	case t.isRepeatedRefusal(f.ids, program, result):
		f.commitToCopy(program, result, step.RepeatedRefusal)
	default:
		return false
	}
	return true
}

// commitToCopy saves a result from the copy, and puts its changes in the backlogs, to be sent to Redis later.
// Redis will not run the program itself.
func (f *flight) commitToCopy(program *step.Program, result *step.Result, basis step.Basis) {
	f.cache.table.save(f.ids, program, result)
	f.cache.table.oweAllChanges(f.ids, program, result)
	f.recordBasis(program, result, basis)
}

func (f *flight) recordBasis(program *step.Program, result *step.Result, basis step.Basis) {
	result.Basis = basis
	if !program.DecidesNothing {
		f.cache.decidedByCopy[basis]++
	}
}

// await fills result from Redis or, if Redis fails or is too slow, from the copy.
func (f *flight) await(result *step.Result) error {
	if f.giveUpAt.IsZero() {
		<-f.wake
		return f.collect(result)
	}

	f.timer.Reset(time.Until(f.giveUpAt))
	select {
	case <-f.wake:
		f.timer.Stop()
	case <-f.timer.C:
		if gaveUp, err := f.giveUp(result); gaveUp {
			return err
		}
		<-f.wake
	}
	return f.collect(result)
}

// collect hands the request the result of a flight that has finished, and frees the flight.
func (f *flight) collect(result *step.Result) error {
	err := f.err
	if f.job.Err == nil {
		result.Set(&f.redisResult)
	} else {
		result.Set(&f.copyResult)
	}
	f.free()
	return err
}

// giveUp stops waiting and decides from the copy, unless the job has just finished. The job goes on.
func (f *flight) giveUp(result *step.Result) (gaveUp bool, err error) {
	s := f.cache
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.finished {
		return false, nil
	}

	f.awaited = false
	s.forecastFlights()
	f.withdrawForecast()
	err = f.decideAlone(errNoAnswer)
	f.setForecast(&f.copyResult) // Redis is expected to decide as the copy just has.
	result.Set(&f.copyResult)
	return true, err
}

// decideAlone runs the program on the copy, into f.copyResult, because Redis has given no answer.
// If the program forbids the copy's answer, decideAlone returns cause, and leaves f.copyResult as step.Undecided.
func (f *flight) decideAlone(cause error) error {
	basis := step.Outage
	if errors.Is(cause, store.ErrSlow) {
		basis = step.Slow
	} else {
		f.cloneProgram()
		f.ownedProgram.WaiveInOutage()
	}

	program := f.job.Program
	f.cache.forecastFlights()
	f.cache.table.run(f.ids, program, &f.copyResult)
	if !program.LocalAuthority.Allows(basis, f.copyResult.Admitted()) {
		f.copyResult.Reset(program)
		f.copyResult.RefusedBy = step.Undecided
		return cause
	}
	f.recordBasis(program, &f.copyResult, basis)
	return nil
}

// finish is the job's Done. It updates the copy from Redis's answer or, after a failure, decides alone and notes what
// Redis is owed. Then it wakes the request, which frees the flight. If no request is waiting, finish frees it.
func (f *flight) finish() {
	s := f.cache
	s.mu.Lock()
	s.toForecast.remove(f)
	f.withdrawForecast()
	if f.job.Err == nil {
		f.finishWithAnswer()
	} else {
		f.finishWithFailure()
	}
	f.finished = true
	awaited := f.awaited
	s.mu.Unlock()

	if f.job.Err != nil {
		s.log.Warn("a call to the store failed, so this replica decides alone where it may", zap.Error(f.job.Err))
	}
	if awaited {
		f.wake <- struct{}{}
		return
	}
	if f.exchangesDone != nil {
		f.exchangesDone.Done()
	}
	f.free()
}

func (f *flight) finishWithAnswer() {
	t := &f.cache.table
	program := f.job.Program
	f.err = nil

	// A request that stopped waiting got the copy's answer. If Redis decided otherwise, Redis's counts must be corrected.
	// An exchange is not awaited either, but it cannot be refused, so its two results always agree.
	if !f.awaited && f.copyResult.Admitted() != f.redisResult.Admitted() {
		t.oweDifference(f.ids, program, &f.copyResult, &f.redisResult)
	}
	t.learn(f.ids, program, &f.redisResult, f.job.SendNumber)
}

func (f *flight) finishWithFailure() {
	t := &f.cache.table
	program := f.job.Program

	if !errors.Is(f.job.Err, store.ErrSlow) {
		// Stop refusing these callers as step.RepeatedRefusal, which would overrule a limit's `outage: pass`.
		t.endStreaks(f.ids)
	}
	if f.awaited {
		f.err = f.decideAlone(f.job.Err)
		t.save(f.ids, program, &f.copyResult)
	} else {
		f.spendForecast()
	}

	switch {
	case f.job.MayHaveRun:
		// Sending the additions again could count them twice. Freeing a slot twice does no harm.
		t.oweFreedSlots(f.ids, program, &f.copyResult)
	case f.copyResult.RefusedBy != step.Undecided:
		// The copy decided, and Redis surely did not run the job.
		t.oweAllChanges(f.ids, program, &f.copyResult)
	}
}
