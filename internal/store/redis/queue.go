package redis

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/script"
)

const (
	// maxWaiting is how many submissions a queue holds.
	maxWaiting = 8192
	// batchCells keeps Redis from being busy for long: a batch that has this many cells takes no further submission.
	batchCells = 512
	// maxBatchesOut is below the 64 commands that the rueidis client can have in flight (topology.FewCommands).
	maxBatchesOut = 60
)

var (
	errQueueFull     = fmt.Errorf("%w: too many requests are waiting for it", store.ErrSlow)
	errWaitedTooLong = fmt.Errorf("%w: a request waited too long for it, and was not sent", store.ErrSlow)
	errBehind        = fmt.Errorf("%w: earlier requests have waited longer than this one can", store.ErrSlow)
)

// lastSendNumber is the highest store.Job.SendNumber so far.
var lastSendNumber atomic.Uint64

// queue gathers the submissions for one shard into batches. It has no timer: a batch leaves when a submission
// arrives or when another batch returns.
//
// Each batch has a fixed cost in Redis, so a larger one costs less for each program. But a submission that waits for
// the previous batch to return takes up to two round trips. So the queue has a target for how many batches are out
// (sent, and not yet answered). The target grows with the distance to Redis. With a target of n, a batch leaves as soon
// as it has 1/n of the unanswered submissions, both those waiting and those sent. With a target of 16, each submission
// leaves at once while fewer than 16 are unanswered. With 300 unanswered, a batch leaves once about 20 are waiting.
// With a target of 1, one batch is out at a time.
//
// A submission waits in line for about the timeout at most. Its batch then has the whole timeout again,
// so a Redis that is slow, but fast enough to pass the probe, still runs the submission's jobs.
type queue struct {
	timeout time.Duration
	// roundTrip sends a batch to Redis, and gives each job a result or an error.
	// handBackBatch then calls each job's Done.
	roundTrip, handBackBatch func(*batch)

	mu      sync.Mutex
	waiting []*submission // oldest first
	out     []*batch      // oldest first
	// submissionsOut is how many submissions those batches have.
	submissionsOut int
	// senderPending is set while a goroutine is about to take the next batch.
	senderPending bool
	// lastTimeout is when a batch last timed out.
	lastTimeout time.Time
	distance    distance
}

// batch is the submissions that go to Redis together. Its memory is reused.
type batch struct {
	submissions []*submission
	// jobs are those of all the submissions.
	jobs             []*job
	sentAt, deadline time.Time
	// evals is memory for the batch's runs of the script.
	evals []script.Eval
}

var batchPool = sync.Pool{New: func() any { return new(batch) }}

// submit puts a submission in line, unless it returns an error. It also returns the queue's lag.
func (q *queue) submit(sub *submission) (lag time.Duration, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()

	lag = q.lag(sub.arrived)
	if maxLag := sub.maxQueueLag(); maxLag > 0 && lag > maxLag {
		return lag, errBehind
	}
	if len(q.waiting) >= maxWaiting {
		return lag, errQueueFull
	}
	q.waiting = append(q.waiting, sub)
	q.startSenderIfDue()
	return lag, nil
}

// lag returns the longer of two waits: the oldest batch's for its answer, and the oldest submission's to be sent.
func (q *queue) lag(now time.Time) time.Duration {
	var lag time.Duration
	if len(q.out) > 0 {
		lag = now.Sub(q.out[0].sentAt)
	}
	if len(q.waiting) > 0 {
		lag = max(lag, now.Sub(q.waiting[0].arrived))
	}
	return lag
}

// startSenderIfDue starts a goroutine for the next batch, if that batch has its share of the unanswered submissions.
func (q *queue) startSenderIfDue() {
	if q.senderPending || len(q.waiting) == 0 || len(q.out) >= maxBatchesOut {
		return
	}
	unanswered := q.submissionsOut + len(q.waiting)
	if len(q.waiting)*q.distance.targetBatchesOut() >= unanswered {
		q.senderPending = true
		go q.runSender()
	}
}

// runSender sends one batch after another, until a batch returns and this goroutine is not needed for the next.
func (q *queue) runSender() {
	current := batchPool.Get().(*batch)
	defer batchPool.Put(current)

	for more := true; more; {
		// On a busy server this lets the requests that are under way join the batch. On an idle one it takes no time.
		runtime.Gosched()

		for _, expired := range q.take(current) {
			expired.fail(errWaitedTooLong)
		}
		if len(current.submissions) == 0 {
			return
		}
		q.roundTripOrRecover(current)
		more = q.noteReturn(current)
		q.handBackBatch(current)
	}
}

// take fills a batch from the head of the line, and counts it as out. It returns the submissions
// that it passed over because they have waited too long. The batch is empty if there were no others.
func (q *queue) take(next *batch) (expired []*submission) {
	q.mu.Lock()
	defer q.mu.Unlock()

	now := time.Now()
	first := q.countExpired(now)
	expired = slices.Clone(q.waiting[:first])
	end := first
	for cells := 0; end < len(q.waiting) && cells < batchCells; end++ {
		cells += q.waiting[end].cellCount()
	}
	next.fill(q.waiting[first:end], now, q.timeout)
	q.waiting = slices.Delete(q.waiting, 0, end)

	if len(next.submissions) > 0 {
		q.out = append(q.out, next)
		q.submissionsOut += len(next.submissions)
	}
	q.senderPending = false
	q.startSenderIfDue()
	return expired
}

func (b *batch) fill(submissions []*submission, now time.Time, timeout time.Duration) {
	b.submissions = append(b.submissions[:0], submissions...)
	b.sentAt = now
	b.deadline = now.Add(timeout)

	sendNumber := lastSendNumber.Add(1)
	b.jobs = b.jobs[:0]
	for _, sub := range submissions {
		for i := range sub.jobs {
			sub.jobs[i].SendNumber = sendNumber
			b.jobs = append(b.jobs, &sub.jobs[i])
		}
	}
}

// countExpired returns how many submissions at the head of the line have waited too long. That includes all that were
// waiting when a batch timed out, since a frozen Redis would otherwise hold them for a second timeout.
func (q *queue) countExpired(now time.Time) int {
	cutoff := now.Add(-q.timeout)
	if q.lastTimeout.After(cutoff) {
		cutoff = q.lastTimeout
	}
	count := 0
	for count < len(q.waiting) && q.waiting[count].arrived.Before(cutoff) {
		count++
	}
	return count
}

// roundTripOrRecover makes a panic fail only its own batch.
func (q *queue) roundTripOrRecover(b *batch) {
	defer func() {
		if fault := recover(); fault != nil {
			failAll(b.jobs, fmt.Errorf("a batch met a fault in Turnike: %v\n%s", fault, debug.Stack()))
		}
	}()
	q.roundTrip(b)
}

// noteReturn counts a batch as no longer out. It reports whether the batch's goroutine must send another.
func (q *queue) noteReturn(returned *batch) (more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()

	index := slices.Index(q.out, returned)
	q.out = slices.Delete(q.out, index, index+1)
	q.submissionsOut -= len(returned.submissions)

	now := time.Now()
	if !now.Before(returned.deadline) {
		q.lastTimeout = now
	}
	redisAnswered := slices.ContainsFunc(returned.jobs, func(j *job) bool { return j.Err == nil })
	if redisAnswered {
		q.distance.observe(now.Sub(returned.sentAt), now)
	}

	if q.senderPending || len(q.waiting) == 0 {
		return false
	}
	q.senderPending = true
	return true
}

// observeProbe takes a probe's round trip as a measure of the distance to Redis.
func (q *queue) observeProbe(took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.distance.observe(took, time.Now())
}

func (q *queue) shortestRoundTrip() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.distance.shortest
}
