package redis

import (
	"cmp"
	"context"
	"crypto/sha1"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

var (
	//go:embed run.lua
	runSource string
	runSHA    = fmt.Sprintf("%x", sha1.Sum([]byte(runSource)))
	// Exec sends a script again only after NOSCRIPT, when it has not run.
	runScript = rueidis.NewLuaScript(runSource)
)

var errReplaced = errors.New("the master was replaced while the call waited")

// sender is the memory that a shard's batches reuse.
type sender struct {
	sorted  []*call
	batches []batch
}

// send makes one script call for each slot among calls, all in one round trip.
func (sh *shard) send(calls []*call, deadline time.Time) {
	// A master that was replaced while it hung takes writes for a moment when it wakes, and they are lost.
	if sh.store.layout.Load().shards[sh.addr] != sh {
		fail(calls, errReplaced)
		return
	}
	if err := sh.outage(); err != nil {
		fail(calls, err)
		return
	}
	began := time.Now()
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	c, batches := sh.link.Load().programs, sh.encode(calls)
	var replies []rueidis.RedisResult
	if len(batches) > 1 {
		commands := make([]rueidis.Completed, len(batches))
		for i := range batches {
			b := &batches[i]
			commands[i] = c.B().Evalsha().Sha1(runSHA).Numkeys(int64(len(b.keys))).Key(b.keys...).Arg(b.args...).Build()
		}
		replies = c.DoMulti(ctx, commands...)
	}
	var failure error
	for i := range batches {
		var err error
		if b := &batches[i]; replies == nil || refused(replies[i].Error(), "NOSCRIPT") {
			err = b.finish(runScript.Exec(ctx, c, b.keys, b.args))
		} else {
			err = b.finish(replies[i])
		}
		if sh.saw(err); !didNotRun(err) {
			failure = cmp.Or(failure, err)
		}
	}
	sh.store.observe(time.Since(began), len(calls), failure)
}

func (sh *shard) encode(calls []*call) []batch {
	m := &sh.sender
	m.sorted = append(m.sorted[:0], calls...)
	slices.SortStableFunc(m.sorted, func(a, b *call) int { return cmp.Compare(a.slot, b.slot) })
	n := 0
	for rest := m.sorted; len(rest) > 0; n++ {
		size := 1
		for size < len(rest) && rest[size].slot == rest[0].slot {
			size++
		}
		if n == len(m.batches) {
			m.batches = append(m.batches, batch{prefix: sh.store.prefix, fixedTTL: sh.store.fixedTTL})
		}
		m.batches[n].encode(rest[:size])
		rest = rest[size:]
	}
	return m.batches[:n]
}

// resend sends a call that did not run alone and outside the queue, so that a slot on the move holds up no other.
func (s *Store) resend(c *call, deadline time.Time) {
	began := time.Now()
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	b := batch{prefix: s.prefix, fixedTTL: s.fixedTTL}
	b.encode([]*call{c})
	err := s.runAlone(ctx, &b)
	if refused(err, "TRYAGAIN") {
		err = s.runMigrating(ctx, &b)
	}
	s.observe(time.Since(began), 1, err)
}

// runAlone runs a batch of one call wherever its keys are.
func (s *Store) runAlone(ctx context.Context, b *batch) error {
	b.calls[0].err = nil
	return b.finish(runScript.Exec(ctx, router{s.builder, s, true}, b.keys, b.args))
}
