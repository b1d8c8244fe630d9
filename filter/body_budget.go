package filter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnike/turnike/descriptors"
)

const (
	// maxBodyBytes bounds the total size of the large bodies that a server holds. Any one call fits an idle server.
	maxBodyBytes = 2 * descriptors.MaxCall
	// maxQueueTime is how long large bodies may hold up another request's headers.
	maxQueueTime = 500 * time.Millisecond
)

// bodyBudget says which large request bodies to read over ext_proc. It bounds the memory that they take, and the time
// that other requests wait behind them, since Envoy passes a request whose headers get no answer.
//
// A body counts only once Envoy has all of it and starts to send it, so a slow upload takes no room.
type bodyBudget struct {
	mu   sync.Mutex
	used int
	// inUse is set by the first large body. Until then, no stream needs timing.
	inUse atomic.Bool
	// heldUp counts the streams that have waited longer than maxQueueTime for their first part, and still wait.
	heldUp atomic.Int64
}

// take claims room for a body, and reports whether it could. A body may take at most half of the free room, so that a
// flood cannot keep smaller bodies out. No body gets room while a stream is held up.
func (b *bodyBudget) take(size int) bool {
	b.inUse.Store(true)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.heldUp.Load() > 0 || size > (maxBodyBytes-b.used)/2 {
		return false
	}
	b.used += size
	return true
}

func (b *bodyBudget) release(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= size
}

// watchQueue times a new stream's wait for its first part, until stop is called. Envoy opens a stream at once, but
// sends that part after the bodies that it has queued. Refusing those bodies empties the queue.
func (b *bodyBudget) watchQueue() (stop func()) {
	if !b.inUse.Load() {
		return func() {}
	}
	timer := time.AfterFunc(maxQueueTime, func() { b.heldUp.Add(1) })
	return func() {
		if !timer.Stop() {
			b.heldUp.Add(-1)
		}
	}
}
