package redis

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnike/turnike/internal/step"
)

const (
	maxWaiting = 8192
	// A batch takes no more programs once it has this many cells, so that Redis is never busy for long.
	batchCells = 512
)

var (
	errQueueFull = errors.New("too many calls are waiting for Redis")
	errWaited    = errors.New("a call waited too long for Redis, and was not sent")
)

// queue has at most one batch out, which holds whatever arrived while the last was out. It has no timer
// and no goroutine: the first caller of each batch sends it. Every call returns within the timeout.
type queue struct {
	timeout time.Duration
	// send fills in the results of calls, or fails them all. It is never called twice at once.
	send func(calls []*call, deadline time.Time) error

	spare   sync.Pool // of *call
	mu      sync.Mutex
	waiting []*call
	busy    bool
	taken   []*call // belongs to the caller that is sending
}

type call struct {
	program *step.Program
	result  *step.Result
	err     error
	arrived time.Time
	// wake gets true if the call is first in line and must send, and false once another has sent it.
	wake chan bool
}

func (q *queue) run(p *step.Program, r *step.Result) error {
	c, ok := q.spare.Get().(*call)
	if !ok {
		c = &call{wake: make(chan bool, 1)}
	}
	defer q.spare.Put(c)
	c.program, c.result, c.err, c.arrived = p, r, nil, time.Now()

	q.mu.Lock()
	if len(q.waiting) >= maxWaiting {
		q.mu.Unlock()
		return errQueueFull
	}
	q.waiting = append(q.waiting, c)
	wait := q.busy
	q.busy = true
	q.mu.Unlock()

	if !wait || <-c.wake {
		q.lead()
	}
	return c.err
}

// lead deals with the calls at the head of the line, of which the caller's own is the first, and passes the turn on.
func (q *queue) lead() {
	err := errWaited
	if q.take() {
		err = q.send(q.taken, q.taken[0].arrived.Add(q.timeout))
	}
	for i, c := range q.taken {
		if err != nil {
			c.err = err
		}
		if i > 0 {
			c.wake <- false
		}
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy = len(q.waiting) > 0; q.busy {
		q.waiting[0].wake <- true
	}
}

// take moves a batch to q.taken and returns true, or moves the calls that have waited too long and returns false.
// The oldest call sets a batch's deadline, so one with little time left would fail the others with it.
func (q *queue) take() (fresh bool) {
	cutoff := time.Now().Add(-q.timeout * 3 / 4)
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for n < len(q.waiting) && q.waiting[n].arrived.Before(cutoff) {
		n++
	}
	fresh = n == 0
	for cells := 0; fresh && n < len(q.waiting) && cells < batchCells; n++ {
		cells += len(q.waiting[n].program.Cells)
	}
	q.taken = append(q.taken[:0], q.waiting[:n]...)
	q.waiting = slices.Delete(q.waiting, 0, n)
	return fresh
}
