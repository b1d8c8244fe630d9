package redis

import (
	"sync"
	"time"

	"github.com/turnike/turnike/internal/store"
)

// job is a store.Job with its place in Redis. It ends with its Result filled in, or with Err set.
type job struct {
	*store.Job
	// hashSlot is the hash slot of the program's keys, or 0 if Redis is not a Cluster.
	hashSlot uint16
}

func failAll(jobs []*job, err error) {
	for _, job := range jobs {
		job.Err = err
	}
}

// submission is the jobs that one call of Start has for one shard.
// They wait in the shard's queue together, and go in the same batch.
type submission struct {
	shard   *shard
	jobs    []job
	arrived time.Time
}

var submissionPool = sync.Pool{New: func() any { return new(submission) }}

// newSubmission returns a submission with no jobs.
func newSubmission(owner *shard, arrived time.Time) *submission {
	sub := submissionPool.Get().(*submission)
	*sub = submission{shard: owner, jobs: sub.jobs[:0], arrived: arrived}
	return sub
}

func (sub *submission) cellCount() int {
	count := 0
	for i := range sub.jobs {
		count += len(sub.jobs[i].Program.Cells)
	}
	return count
}

// maxQueueLag is the longest of the jobs' MaxQueueLags, or 0 if any job has none.
func (sub *submission) maxQueueLag() time.Duration {
	var longest time.Duration
	for i := range sub.jobs {
		if sub.jobs[i].MaxQueueLag == 0 {
			return 0
		}
		longest = max(longest, sub.jobs[i].MaxQueueLag)
	}
	return longest
}

// fail hands back a submission that was never sent.
func (sub *submission) fail(err error) {
	for i := range sub.jobs {
		sub.jobs[i].Err = err
	}
	sub.handBack()
}

// handBackAfterBatch hands back a submission that was in a batch. A job of it that failed may yet have run in Redis.
func (sub *submission) handBackAfterBatch() {
	for _, job := range sub.jobs {
		job.MayHaveRun = job.Err != nil && mayHaveRun(job.Err)
	}
	sub.handBack()
}

// handBack calls each job's Done, and frees the submission.
func (sub *submission) handBack() {
	for i := range sub.jobs {
		job := sub.jobs[i].Job
		if job.Err != nil {
			job.Err = sub.shard.store.wrapError(job.Err)
		}
		job.Done()
	}
	submissionPool.Put(sub)
}
