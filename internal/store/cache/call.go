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

// call is one program from its start until both the request and Redis are done with it.
type call struct {
	store *Store
	// ids has the id of each of the program's cells.
	ids []cellID
	// takes is what the call adds to each of its cells, by the copy's forecast. It is the call's part of each cell's
	// entry.inFlight, and is all zeros until the copy has made that forecast.
	takes []int64

	// place is the call's index in Store.toForecast, or notListed.
	place int

	// program is memory for a program that the call owns: an exchange's, or a clone of the request's. The clone is
	// made if the request may stop waiting before the job ends, or if an outage changes the tests.
	program step.Clone
	// jobs is what to start: an exchange for each cell that has a backlog, and then job. So Redis decides on counts
	// that include this replica's backlogs.
	jobs []*store.Job
	job  store.Job
	// giveUpAt is the zero time if the request waits for as long as the job takes.
	giveUpAt time.Time

	// While the call is in flight, copyResult is only the forecast from which takes was worked out. After decideAlone,
	// copyResult is what the request was told, or has step.Undecided if the copy was not allowed to decide.
	redisResult, copyResult step.Result
	// awaited is set while a request is waiting, and finished once the job is done.
	awaited, finished bool
	// err is what the waiting request gets.
	err   error
	wake  chan struct{}
	timer *time.Timer
	// exchanging, unless nil, is told when the job is done.
	exchanging *sync.WaitGroup
}

func (s *Store) newCall() *call {
	c, reused := s.calls.Get().(*call)
	if !reused {
		c = &call{store: s, wake: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
		c.timer.Stop()
		c.job = store.Job{Result: &c.redisResult, Done: c.finish}
	}
	c.jobs = c.jobs[:0]
	c.place = notListed
	c.job.Program = &c.program.Program
	c.job.MaxQueueLag = 0
	c.giveUpAt = time.Time{}
	c.awaited = false
	c.finished = false
	c.exchanging = nil
	return c
}

func (c *call) free() { c.store.calls.Put(c) }

// begin lets the copy decide a program without asking Redis, if the copy may. In that case begin fills the result,
// frees the call and reports true. Otherwise c.jobs must be started, and the call awaited.
func (c *call) begin(program *step.Program, result *step.Result, maxWait time.Duration) (decided bool) {
	c.identify(program)
	c.job.Program = program
	if maxWait > 0 {
		c.giveUpAt = time.Now().Add(maxWait)
		c.cloneProgram()
	}
	if c.decideOrTrackInFlight(program, result) {
		c.free()
		return true
	}

	c.jobs = append(c.jobs, &c.job)
	// With MaxQueueLag left at 0, a job joins the queue even if Redis is behind. The queue's size and timeout still apply.
	queueEvenIfBehind := program.DecidesNothing || program.CopyMayDecide == step.OnlyToRefuse
	if !queueEvenIfBehind {
		c.job.MaxQueueLag = maxWait
	}
	return false
}

func (c *call) identify(program *step.Program) {
	c.ids = appendIDs(c.ids[:0], program)
	c.takes = slices.Grow(c.takes[:0], len(c.ids))[:len(c.ids)]
}

// cloneProgram gives the job a program that the call owns.
func (c *call) cloneProgram() {
	if c.job.Program != &c.program.Program {
		c.program.Set(c.job.Program)
		c.job.Program = &c.program.Program
	}
}

// decideOrTrackInFlight is the part of begin that holds the lock. Unless the copy decides, decideOrTrackInFlight adds
// the call to Store.toForecast, and puts in c.jobs the exchanges that must go first.
func (c *call) decideOrTrackInFlight(program *step.Program, result *step.Result) (decided bool) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()

	// Only Redis may run some programs, such as an operator's. The copy neither decides those nor forecasts
	// them, though it learns from their answers.
	if program.CopyMayDecide != step.Never {
		if c.decideWithoutAsking(program, result) {
			return true
		}
		s.toForecast.add(c) // Before it next decides, the copy will allow for what this call takes.
	}
	clear(c.takes)
	c.awaited = true
	if len(s.table.backlogs) > 0 {
		for _, id := range c.ids {
			c.jobs = s.appendExchange(c.jobs, id, program.Now, nil)
		}
	}
	return false
}

// decideWithoutAsking fills the result and reports true if the program syncs later, or is a repeated refusal.
func (c *call) decideWithoutAsking(program *step.Program, result *step.Result) bool {
	table := &c.store.table
	syncsLater := table.syncsLater(c.ids, program)
	if !syncsLater && !table.anyRefusesOften(c.ids) {
		return false
	}

	c.store.forecastCallsInFlight()
	table.run(c.ids, program, result, c.takes) // The call is not in flight yet, so takes is free to overwrite.
	switch {
	case syncsLater:
		table.keepInSync(c.ids, program)
		c.commit(program, result, step.SyncsLater)
	case table.isRepeatedRefusal(c.ids, program, result):
		c.commit(program, result, step.Repeated)
	default:
		return false
	}
	return true
}

// commit saves a result from the copy, and puts its changes in the backlogs. Redis will not run the program.
func (c *call) commit(program *step.Program, result *step.Result, basis step.Basis) {
	c.store.table.save(c.ids, program, result)
	c.store.table.owe(c.ids, program, result, nil)
	c.recordBasis(program, result, basis)
}

func (c *call) recordBasis(program *step.Program, result *step.Result, basis step.Basis) {
	result.Basis = basis
	if !program.DecidesNothing {
		c.store.decidedByCopy[basis]++
	}
}

// await fills result from Redis or, if Redis fails or is too slow, from the copy.
func (c *call) await(result *step.Result) error {
	if c.giveUpAt.IsZero() {
		<-c.wake
		return c.collect(result)
	}

	c.timer.Reset(time.Until(c.giveUpAt))
	select {
	case <-c.wake:
		c.timer.Stop()
	case <-c.timer.C:
		if gaveUp, err := c.giveUp(result); gaveUp {
			return err
		}
		<-c.wake
	}
	return c.collect(result)
}

// collect hands the request the result of a call that has finished, and frees the call.
func (c *call) collect(result *step.Result) error {
	err := c.err
	if c.job.Err == nil {
		*result, c.redisResult = c.redisResult, *result
	} else {
		*result, c.copyResult = c.copyResult, *result
	}
	c.free()
	return err
}

// giveUp decides from the copy, unless the job has just finished. The job goes on, so it is still in flight.
func (c *call) giveUp(result *step.Result) (gaveUp bool, err error) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.finished {
		return false, nil
	}

	c.awaited = false
	s.forecastCallsInFlight()
	s.table.removeInFlight(c.ids, c.takes)
	err = c.decideAlone(errNoAnswer)
	s.table.addInFlight(c.ids, c.takes)
	result.Set(&c.copyResult)
	return true, err
}

// decideAlone runs the program on the copy, into c.copyResult, because Redis has given no answer.
// If the program forbids the copy's answer, decideAlone returns cause, and leaves c.copyResult as if nothing had run.
func (c *call) decideAlone(cause error) error {
	basis := step.Outage
	if errors.Is(cause, store.ErrSlow) {
		basis = step.Slow
	} else {
		c.cloneProgram()
		c.program.WaiveInOutage()
	}

	program := c.job.Program
	c.store.forecastCallsInFlight()
	c.store.table.run(c.ids, program, &c.copyResult, c.takes)
	if !program.CopyMayDecide.Allows(basis, c.copyResult.Admitted()) {
		c.copyResult.Reset(program)
		c.copyResult.RefusedBy = step.Undecided
		clear(c.takes)
		return cause
	}
	c.recordBasis(program, &c.copyResult, basis)
	return nil
}

// finish is the job's Done. It removes the call's forecast, and wakes the request, which frees the call.
// If no request is waiting, finish frees it.
func (c *call) finish() {
	s := c.store
	s.mu.Lock()
	s.toForecast.remove(c)
	s.table.removeInFlight(c.ids, c.takes)
	if c.job.Err == nil {
		c.finishWithAnswer()
	} else {
		c.finishWithFailure()
	}
	c.finished = true
	awaited := c.awaited
	s.mu.Unlock()

	if c.job.Err != nil {
		s.log.Warn("a call to the store failed, so this replica decides alone where it may", zap.Error(c.job.Err))
	}
	if awaited {
		c.wake <- struct{}{}
		return
	}
	if c.exchanging != nil {
		c.exchanging.Done()
	}
	c.free()
}

func (c *call) finishWithAnswer() {
	table := &c.store.table
	program := c.job.Program
	c.err = nil

	// If the request stopped waiting, it got the copy's answer. If Redis decided otherwise, Redis's counts must be
	// corrected.
	if !c.awaited && c.copyResult.Admitted() != c.redisResult.Admitted() {
		table.owe(c.ids, program, &c.copyResult, &c.redisResult)
	}
	table.learn(c.ids, program, &c.redisResult, c.job.BatchNumber)
}

func (c *call) finishWithFailure() {
	table := &c.store.table
	program := c.job.Program

	if !errors.Is(c.job.Err, store.ErrSlow) {
		table.endStreaks(c.ids) // In an outage, each limit's `outage` setting says whether the copy refuses.
	}
	if c.awaited {
		c.err = c.decideAlone(c.job.Err)
		table.save(c.ids, program, &c.copyResult)
	} else {
		// The copy may have changed since c.copyResult was worked out. So add c.takes, and do not save c.copyResult's states.
		table.add(c.ids, program, c.takes)
	}

	switch {
	case c.job.MayHaveRun:
		table.oweFreeing(c.ids, program, &c.copyResult)
	case c.copyResult.RefusedBy != step.Undecided:
		table.owe(c.ids, program, &c.copyResult, nil)
	}
}
