package redis

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// Run implements store.Store. A server's requests do not come this way: package cache calls Start for them.
func (s *Store) Run(_ context.Context, program *step.Program, result *step.Result) error {
	return s.runAndWait(&store.Job{Program: program, Result: result})
}

// RunAll implements store.Store.
func (s *Store) RunAll(_ context.Context, programs []step.Program, results []step.Result) error {
	jobs := make([]*store.Job, len(programs))
	for i := range programs {
		jobs[i] = &store.Job{Program: &programs[i], Result: &results[i]}
	}
	return s.runAndWait(jobs...)
}

// runAndWait returns the error of the first job that failed.
func (s *Store) runAndWait(jobs ...*store.Job) error {
	var running sync.WaitGroup
	running.Add(len(jobs))
	for _, job := range jobs {
		job.Done = running.Done
	}
	s.Start(jobs...)
	running.Wait()

	for _, job := range jobs {
		if job.Err != nil {
			return job.Err
		}
	}
	return nil
}

// Start implements store.Remote. It makes one submission for each shard. A job whose shard is down fails at once.
func (s *Store) Start(jobs ...*store.Job) {
	submissions := make([]*submission, 0, 4) // A constant capacity keeps the usual few off the heap.

	current := s.layout.Load()
	now := time.Now()
	for _, storeJob := range jobs {
		storeJob.Err = nil
		storeJob.MayHaveRun = false
		hashSlot := current.hashSlotOf(storeJob.Program.Domain, storeJob.Program.Partition)
		owner, err := current.liveOwner(hashSlot)
		if err != nil {
			storeJob.Err = s.wrapError(err)
			storeJob.Done()
			continue
		}

		index := slices.IndexFunc(submissions, func(sub *submission) bool { return sub.shard == owner })
		if index < 0 {
			index = len(submissions)
			submissions = append(submissions, newSubmission(owner, now))
		}
		submissions[index].jobs = append(submissions[index].jobs, job{Job: storeJob, hashSlot: hashSlot})
	}

	for _, sub := range submissions {
		sub.shard.submit(sub)
	}
}

// LongestJob implements store.Remote. The Redis URL's `timeout` applies twice to a job: to its wait in the queue,
// and then to its batch's round trip.
func (s *Store) LongestJob() time.Duration { return 2 * s.target.Timeout }

// IsHealthy implements store.Remote.
func (s *Store) IsHealthy(domain string, partition uint8) bool {
	current := s.layout.Load()
	owner, err := current.liveOwner(current.hashSlotOf(domain, partition))
	return err == nil && !owner.suspect.Load() && !s.outOfMemory.isSet()
}

func (sh *shard) submit(sub *submission) {
	lag, err := sh.queue.submit(sub)
	if err != nil {
		sub.fail(err)
	}
	// Probing before a batch times out lets the prober notice a frozen master sooner.
	if lag > sh.queue.timeout/4 {
		sh.markSuspect()
	}
}

// handBackBatch hands back the jobs of a batch that has returned. A submission that Redis did not run in full
// is handed back later, from the background, so that a hash slot that is moving holds up no other submission.
func (sh *shard) handBackBatch(sent *batch) {
	for _, sub := range sent.submissions {
		if slices.ContainsFunc(sub.jobs, func(j job) bool { return canResend(j.Err) }) {
			go sh.resendAndHandBack(sub, sent.deadline)
		} else {
			sub.handBackAfterBatch()
		}
	}
}

// resendAndHandBack resends, in order, each job that Redis did not run.
func (sh *shard) resendAndHandBack(sub *submission, deadline time.Time) {
	for i := range sub.jobs {
		if job := &sub.jobs[i]; canResend(job.Err) {
			sh.store.resend(job, deadline)
			job.SendNumber = lastSendNumber.Add(1) // It ran after the rest of its batch.
		}
	}
	sub.handBackAfterBatch()
}
