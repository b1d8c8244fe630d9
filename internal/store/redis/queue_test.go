package redis

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/topology"
)

// queueHarness is a queue for a fake clock, on which sleeps are exact and take no time.
// It stands before a fake Redis that takes a set time for each batch.
type queueHarness struct {
	shard
	group sync.WaitGroup

	mu       sync.Mutex
	batches  []int
	outcomes map[error]int
	longest  time.Duration
}

var errDeadline = errors.New("deadline")

// newQueueHarness returns a queue that has one batch out at a time.
func newQueueHarness(latency time.Duration) *queueHarness {
	h := &queueHarness{outcomes: map[error]int{}}
	h.store = &Store{target: new(topology.Target)}
	h.queue = queue{timeout: defaultTimeout, handBackBatch: h.handBackBatch, distance: distance{seenAt: time.Now()}}
	h.queue.roundTrip = func(sent *batch) {
		h.mu.Lock()
		h.batches = append(h.batches, len(sent.jobs))
		h.mu.Unlock()
		if left := time.Until(sent.deadline); left < latency {
			time.Sleep(left)
			failAll(sent.jobs, errDeadline)
			return
		}
		time.Sleep(latency)
	}
	return h
}

// arrive submits n jobs, one after another, and lets the queue act on each.
func (h *queueHarness) arrive(n int) {
	for range n {
		began := time.Now()
		started := &store.Job{Program: charge(start, counter("c")), Result: new(step.Result)}
		started.Done = func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.outcomes[errors.Unwrap(started.Err)]++
			h.longest = max(h.longest, time.Since(began))
			h.group.Done()
		}
		h.group.Add(1)
		h.submit(&submission{shard: &h.shard, jobs: []job{{Job: started}}, arrived: began})
		synctest.Wait()
	}
}

// want waits for every job. It checks the batches' sizes, how many jobs got each error, and the longest wait.
func (h *queueHarness) want(t *testing.T, batches []int, outcomes map[error]int, longest time.Duration) {
	t.Helper()
	h.group.Wait()
	if !slices.Equal(h.batches, batches) || !maps.Equal(h.outcomes, outcomes) || h.longest > longest {
		t.Errorf("batches %v, outcomes %v, longest call %v; want %v and %v", h.batches, h.outcomes, h.longest, batches, outcomes)
	}
}

func TestABatchIsWhatArrivedWhileTheLastWasOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newQueueHarness(time.Millisecond)
		h.arrive(1)
		h.arrive(batchCells + 7)
		h.group.Wait()
		h.arrive(1)
		h.want(t, []int{1, batchCells, 7, 1}, map[error]int{nil: batchCells + 9}, 3*time.Millisecond)
	})
}

func TestCallsBehindABatchThatTimedOutAreNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newQueueHarness(time.Hour)
		h.arrive(1)
		time.Sleep(10 * time.Millisecond)
		h.arrive(3)
		time.Sleep(100 * time.Millisecond)
		h.arrive(2)
		h.want(t, []int{1}, map[error]int{errDeadline: 1, errWaitedTooLong: 5}, defaultTimeout)
	})
}

func TestASlowRedisDecidesEveryCall(t *testing.T) {
	for _, latency := range []time.Duration{120 * time.Millisecond, defaultTimeout - time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			h := newQueueHarness(latency)
			for range 100 {
				h.arrive(1)
				time.Sleep(7 * time.Millisecond)
			}
			h.group.Wait()
			if h.outcomes[nil] != 100 || h.longest > 2*latency {
				t.Errorf("at %v the outcomes are %v, and the longest call took %v", latency, h.outcomes, h.longest)
			}
		})
	}
}

func TestCallsThatWaitedTooLongAreNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newQueueHarness(120 * time.Millisecond)
		h.arrive(1)
		h.arrive(batchCells + 3)
		h.want(t, []int{1, batchCells}, map[error]int{nil: 1 + batchCells, errWaitedTooLong: 3}, 240*time.Millisecond)
	})
}

func TestTheQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newQueueHarness(time.Hour)
		h.arrive(1)
		h.arrive(maxWaiting + 5)
		h.want(t, []int{1}, map[error]int{errDeadline: 1, errWaitedTooLong: maxWaiting, errQueueFull: 5}, defaultTimeout)
	})
}

func TestAPanicFailsOnlyItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newQueueHarness(time.Millisecond)
		send := h.queue.roundTrip
		h.queue.roundTrip = func(*batch) {
			h.queue.roundTrip = send
			time.Sleep(time.Millisecond)
			panic("a fault")
		}
		h.arrive(1)
		synctest.Wait()
		h.arrive(3)
		h.group.Wait()
		if h.outcomes[nil] != 3 || len(h.outcomes) != 2 {
			t.Errorf("got %v, want one failure and three results", h.outcomes)
		}
	})
}

func TestWithRedisFarAwayACallWaitsAboutOneRoundTrip(t *testing.T) {
	const latency = 10 * time.Millisecond
	for _, gap := range []time.Duration{time.Millisecond, 20 * time.Microsecond} {
		synctest.Test(t, func(t *testing.T) {
			h := newQueueHarness(latency)
			h.queue.distance.shortest = latency
			for range 2000 {
				h.arrive(1)
				time.Sleep(gap)
			}
			h.group.Wait()
			roundTrips := 1 + int(2000*gap/latency)
			if h.outcomes[nil] != 2000 || h.longest > latency*3/2 || len(h.batches) > roundTrips*maxBatchesOut {
				t.Errorf("with a call every %v: %v, in %d batches, and the longest took %v", gap, h.outcomes, len(h.batches), h.longest)
			}
		})
	}
}
