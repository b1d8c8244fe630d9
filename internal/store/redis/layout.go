package redis

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/redis/rueidis"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/step"
)

const (
	lastSlot = 16383
	// Servers are probed, and asked where the keys are, this often while all is well.
	calmInterval = time.Second
	// After a manual failover Sentinel leaves the old master taking writes for some seconds, so no error tells of it.
	sentinelInterval = 200 * time.Millisecond
	// Whatever happens, neither is done more often than this.
	leastInterval = 50 * time.Millisecond
)

var (
	errNoOwner = errors.New("no master serves the key's Cluster slot")
	errClosed  = errors.New("the store is closed")
)

// layout says which shard has each slot. It never changes: the store swaps in another.
type layout struct {
	cluster bool
	spans   []span
	owners  []*shard // of each span
	shards  map[string]*shard
	// gap is the error for a slot in no span, and nil if there is none.
	gap error
}

// owner returns the slot's shard, or why it cannot be used now.
func (l *layout) owner(slot uint16) (*shard, error) {
	i := sort.Search(len(l.spans), func(i int) bool { return l.spans[i].last >= int64(slot) })
	if i == len(l.spans) || l.spans[i].first > int64(slot) {
		return nil, l.gap
	}
	return l.owners[i], l.owners[i].outage()
}

// probeKey returns the name of a key that is never set, and that sh would hold. It is empty if sh has no slot.
func (l *layout) probeKey(prefix string, sh *shard) string {
	for n := 0; n < 1<<20 && l.shards[sh.addr] == sh; n++ {
		key := prefix + probePrefix + strconv.Itoa(n)
		if owner, _ := l.owner(slotOf(key)); owner == sh {
			return key
		}
	}
	return ""
}

func (l *layout) slot(p *step.Program) uint16 {
	if !l.cluster {
		return 0
	}
	return slotOf(string(appendTag(make([]byte, 0, 64), p.Domain, p.Partition)))
}

func slotOf(key string) uint16 {
	c := rueidis.Completed{}.SetSlot(key)
	return c.Slot()
}

// Up reports whether every key has a master that takes calls, and no migration is failing them. It takes no lock.
func (s *Store) Up() bool {
	l := s.layout.Load()
	return l.gap == nil && !s.migrationStalled() && !slices.ContainsFunc(l.owners, func(sh *shard) bool { return sh.outage() != nil })
}

// follow keeps the layout true until the store closes. While no server can be asked, the last one stands.
func (s *Store) follow(d *discovery) {
	defer d.close()
	for lost, began, epoch := false, time.Now(), int64(0); ; {
		interval := calmInterval
		if !s.Up() {
			interval = 2 * leastInterval
		} else if d.master != "" {
			interval = sentinelInterval
		}
		if !s.moved.wait(s.life, began, interval) {
			return
		}
		began = time.Now()
		v := d.look()
		// A Sentinel that missed a failover may be the only one to answer. While the master works, it is not believed.
		if v.err == nil && (v.cluster || v.epoch >= epoch || !s.Up()) {
			epoch = v.epoch
			s.adopt(v)
		} else if v.err != nil && !lost && d.master != "" && s.Up() {
			s.log.Warn("no Sentinel answers; the last known master stays in use", zap.Error(v.err))
		}
		lost = v.err != nil
	}
}

func (s *Store) adopt(v view) {
	old := s.layout.Load()
	next := &layout{cluster: v.cluster, spans: v.spans, shards: map[string]*shard{}, gap: errNoOwner}
	var covered int64
	for _, span := range v.spans {
		sh := s.shardAt(span.addr)
		next.owners, next.shards[span.addr] = append(next.owners, sh), sh
		if span.first == covered {
			covered = span.last + 1
		}
	}
	if covered > lastSlot {
		next.gap = nil
	}
	changed := next.cluster != old.cluster || !slices.Equal(next.spans, old.spans) || !slices.Equal(next.owners, old.owners)
	if changed && !errors.Is(old.gap, errClosed) && s.layout.CompareAndSwap(old, next) {
		if len(old.shards) > 0 && !maps.Equal(old.shards, next.shards) {
			s.log.Info("Redis's masters have changed", zap.Strings("masters", slices.Sorted(maps.Keys(next.shards))))
		}
		for _, sh := range next.shards {
			sh.doubted.raise()
		}
		if next.gap != nil && !errors.Is(old.gap, errNoOwner) {
			s.wentDown(next.gap)
		}
		s.mayBeBack()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for addr, sh := range s.shards {
		if next.shards[addr] == nil && time.Since(sh.wanted) > 2*s.patience() {
			sh.retire()
			delete(s.shards, addr)
		}
	}
}

// shardAt does not wait for a connection.
func (s *Store) shardAt(addr string) *shard {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shards[addr] == nil {
		s.shards[addr] = newShard(s, addr)
	}
	s.shards[addr].wanted = time.Now()
	return s.shards[addr]
}

func (s *Store) wentDown(cause error) {
	s.wasDown.Store(true)
	fields := []zap.Field{zap.Error(s.failed(cause))}
	if remedy := remedy(cause); remedy != "" {
		fields = append(fields, zap.String("remedy", remedy))
	}
	s.log.Warn("Redis is down; limits follow their outage setting until it is back", fields...)
}

func (s *Store) mayBeBack() {
	if s.Up() && s.wasDown.Swap(false) {
		s.log.Info("Redis is back")
	}
}

// signal wakes a goroutine early. Raising it never waits.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns an interval after began or when s is raised, but at least leastInterval after began. It is false once ctx has ended.
func (s signal) wait(ctx context.Context, began time.Time, interval time.Duration) bool {
	sleep(ctx, leastInterval-time.Since(began))
	select {
	case <-s:
	case <-time.After(interval - time.Since(began)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// sleep is false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
