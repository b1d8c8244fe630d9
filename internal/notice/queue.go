package notice

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

const (
	// queueSize is how many notices may wait in memory for the store. One that finds no room is left to the scan.
	queueSize = 50_000
	// maxSeen bounds the notices that a replica remembers. After it forgets them, it asks the store again.
	maxSeen = 500_000
	// storeRetryPause follows a failure of the store.
	storeRetryPause = 250 * time.Millisecond
	// closeTimeout bounds storing what is still queued at the end.
	closeTimeout = time.Second
	logInterval  = 10 * time.Second
)

// Config holds what Start needs. All of it is required.
type Config struct {
	Engine  *engine.Engine
	Rows    store.Rows
	Webhook *Webhook
	// Ready fails while the replica may lack rows or overrides, and so may take a wrong allowance for a caller's.
	Ready func() error
	// Now gives Unix milliseconds.
	Now func() int64
	Log *zap.Logger
}

// Sender stores a replica's notices, and sends those of all replicas.
type Sender struct {
	engine *engine.Engine
	outbox *outbox
	ready  func() error
	now    func() int64
	// log writes each message at most once in logInterval.
	log *zap.Logger

	queue chan queued
	// seen has the notices that have been queued or stored.
	seenMu sync.RWMutex
	seen   map[Fingerprint]struct{}

	overflows atomic.Int64

	stop       context.CancelFunc
	background sync.WaitGroup
}

// queued is a notice that may not be in the store yet.
type queued struct {
	Message
	fingerprint Fingerprint
}

// Start returns a running sender, which must be closed. It gets its notices through Notify.
func Start(config Config) *Sender {
	s := newSender(config)
	ctx, cancel := context.WithCancel(context.Background())
	s.stop = cancel
	s.background.Go(func() { s.storeQueued(ctx) })
	s.background.Go(func() { s.outbox.run(ctx) })
	s.background.Go(func() { s.scanUntilDone(ctx) })
	return s
}

func newSender(config Config) *Sender {
	sampled := config.Log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, logInterval, 1, 0)
	}))
	return &Sender{
		engine: config.Engine,
		outbox: newOutbox(config, sampled),
		ready:  config.Ready,
		now:    config.Now,
		log:    sampled,
		queue:  make(chan queued, queueSize),
		seen:   map[Fingerprint]struct{}{},
	}
}

// Notify is an engine.Notifier.
func (s *Sender) Notify(domain string, n *model.Notice, now int64) {
	fingerprint := FingerprintOf(domain, n)
	if !s.hasSeen(fingerprint) {
		s.enqueue(queued{Message: NewMessage(domain, n, now), fingerprint: fingerprint})
	}
}

func (s *Sender) hasSeen(fingerprint Fingerprint) bool {
	s.seenMu.RLock()
	defer s.seenMu.RUnlock()
	_, seen := s.seen[fingerprint]
	return seen
}

func (s *Sender) enqueue(notice queued) {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	select {
	case s.queue <- notice:
		s.remember(notice.fingerprint)
	default:
		delete(s.seen, notice.fingerprint)
		s.overflows.Add(1)
	}
}

// remember needs seenMu to be held.
func (s *Sender) remember(fingerprint Fingerprint) {
	if len(s.seen) >= maxSeen {
		clear(s.seen)
	}
	s.seen[fingerprint] = struct{}{}
}

// storeQueued stores notices until ctx ends.
func (s *Sender) storeQueued(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case notice := <-s.queue:
			err := s.store(ctx, &notice.Message)
			if err == nil {
				continue
			}
			s.log.Warn("a notice cannot be stored yet, and waits in memory", zap.Error(err))
			s.enqueue(notice)
			select {
			case <-ctx.Done():
			case <-time.After(storeRetryPause):
			}
		}
	}
}

// store puts a message in the outbox, unless its mark says that it has been there. The mark is a counter that lasts as
// long as the notice can come up. It is set last, so a crash can repeat a notice and cannot lose one.
func (s *Sender) store(ctx context.Context, message *Message) error {
	domain, err := s.engine.Domain(message.Data.Domain)
	if _, policyIsGone := errors.AsType[*engine.UnknownDomainError](err); policyIsGone {
		return s.outbox.add(ctx, message)
	}

	now := s.now()
	mark := step.Cell{Key: []byte("#notice:" + message.ID), End: step.Forever, NeverEvict: true}
	if resetAt := message.Data.ResetAt; !resetAt.IsZero() {
		mark.End = max(resetAt.UnixMilli()+planner.LongestTally, now) + store.Slack
		mark.NeverEvict = false
	}
	program := &step.Program{Now: now, Domain: domain.Name}
	program.AddTest(step.Test{Cell: program.AddCell(mark), Need: 1, Capacity: 1, Rank: 1})

	var result step.Result
	if err := domain.Run(ctx, program, &result); err != nil || !result.Admitted() {
		return err
	}
	if err := s.outbox.add(ctx, message); err != nil {
		return err
	}
	program.Tests[0].Take = true
	return domain.Run(ctx, program, &result)
}

// Stats counts what has become of notices, for metrics.
type Stats struct {
	// Waiting is how many are undelivered: in the store, or in this replica's memory.
	Waiting int64
	// Delivered and Failed count this replica's attempts, and Abandoned the notices that it gave up after a day.
	Delivered, Failed, Abandoned int64
	// Overflows counts the notices that found no room in memory.
	Overflows int64
}

// Stats is safe for concurrent use.
func (s *Sender) Stats() Stats {
	return Stats{
		Waiting:   s.outbox.waiting.Load() + int64(len(s.queue)),
		Delivered: s.outbox.delivered.Load(),
		Failed:    s.outbox.failed.Load(),
		Abandoned: s.outbox.abandoned.Load(),
		Overflows: s.overflows.Load(),
	}
}

// Close stops sending, and stores what is still queued for another replica or the next start.
func (s *Sender) Close() {
	s.stop()
	s.background.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for len(s.queue) > 0 {
		notice := <-s.queue
		if err := cmp.Or(s.store(ctx, &notice.Message), ctx.Err()); err != nil {
			s.log.Warn("stopping with notices that are not stored; the next scan of the counts will find them",
				zap.Int("notices", 1+len(s.queue)), zap.Error(err))
			return
		}
	}
}
