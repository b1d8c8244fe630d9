//go:build unix

package redis

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/hashtag"
	"github.com/turnike/turnike/internal/store/redis/topology"
	"github.com/turnike/turnike/internal/store/storetest"
	"github.com/turnike/turnike/internal/testbed"
)

func slotFor(partition uint8) int { return int(topology.Slot(hashtag.Of("shop", partition))) }

func inPartition(partition uint8, p *step.Program) *step.Program {
	p.Partition = partition
	return p
}

// take is a program that takes 1 from each counter if all have room.
func take(limits map[string]int64) *step.Program {
	p := &step.Program{Now: start, Domain: "shop"}
	for key, limit := range limits {
		p.AddTest(step.Test{Cell: p.AddCell(counter(key)), Need: 1, Capacity: limit, Rank: 1, Take: true})
	}
	return p
}

// countAdmitted runs n programs at once over the stores, and counts those admitted.
func countAdmitted(t *testing.T, n int, stores []*Store, program func(i int) *step.Program) int64 {
	var total atomic.Int64
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			var r step.Result
			if err := stores[i%len(stores)].Run(t.Context(), program(i), &r); err != nil {
				t.Error(err)
			} else if r.Admitted() {
				total.Add(1)
			}
		})
	}
	group.Wait()
	return total.Load()
}

// The subtests share one Cluster, which takes seconds to start.
func TestCluster(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 0)
	onAll := func(command ...string) {
		for _, node := range c.Nodes {
			node.Do(command...)
		}
	}
	sizes := func() (n []int64) {
		for _, node := range c.Nodes {
			size, _ := node.Do("DBSIZE").AsInt64()
			n = append(n, size)
		}
		return n
	}
	onAll("CONFIG", "SET", "cluster-node-timeout", "60000") // A busy machine must not look like a failure.
	onAll(documentedUser(t)...)
	url := strings.Replace(c.URL, "//", "//turnike:secret@", 1)
	// One node's plain URL is enough.
	s, other := open(t, Config{URL: url + longTimeout}), open(t, Config{URL: c.Nodes[1].URL + longTimeout + "&protocol=2"})
	both := []*Store{s, other}
	run := func(name string, test func(*testing.T)) {
		onAll("FLUSHALL")
		t.Run(name, test)
	}

	run("conformance", func(t *testing.T) {
		storetest.Run(t, func(*testing.T) store.Store {
			onAll("FLUSHALL")
			return s
		})
		storetest.Rows(t, func(*testing.T) store.Rows {
			onAll("FLUSHALL")
			return s
		})
	})

	run("all or nothing", func(t *testing.T) {
		storetest.Race(t, s, other)
		if n := countAdmitted(t, 500, both, func(int) *step.Program { return take(map[string]int64{"A": 100, "B": 40}) }); n != 40 {
			t.Errorf("%d got both, want 40", n)
		}
		if n := countAdmitted(t, 100, both, func(int) *step.Program { return take(map[string]int64{"A": 100}) }); n != 60 {
			t.Errorf("%d got the rest, want 60", n)
		}
	})

	run("partitions spread over the shards, with no script loaded", func(t *testing.T) {
		onAll("SCRIPT", "FLUSH")
		if n := countAdmitted(t, 800, both, func(i int) *step.Program { return inPartition(uint8(i/2%16+1), take(map[string]int64{"a": 30})) }); n != 16*30 {
			t.Errorf("%d were admitted, want 30 in each partition", n)
		}
		if got := sizes(); slices.Min(got) != 5 || slices.Max(got) != 6 {
			t.Errorf("the shards hold %v keys", got)
		}
		wantAllRun(t, s)
	})

	run("a replay cleans every shard", func(t *testing.T) {
		scratch := open(t, Config{URL: url, Scratch: true})
		wantAllRun(t, scratch)
		if err := scratch.Close(); err != nil || slices.Max(sizes()) > 0 {
			t.Errorf("the error is %v, and the shards hold %v keys", err, sizes())
		}
	})

	otherMaster := func(partition uint8) *testbed.RedisServer {
		return c.Nodes[(slices.Index(c.Nodes, c.Master(slotFor(partition)))+1)%3]
	}
	run("a slot moves under load", func(t *testing.T) {
		l := startLoad(t, both, 1, 2)
		c.MoveSlot(slotFor(1), otherMaster(1), func() { l.awaitProgress(2) })
		l.awaitProgress(1)
		l.wantExact(t, s)
	})

	run("a slot on the move serves what it can", func(t *testing.T) {
		slots := step.Cell{Key: []byte("slots"), Kind: step.Leases, End: start + 1}
		if err := s.Run(t.Context(), inPartition(3, charge(start, counter("c"), slots)), new(step.Result)); err != nil {
			t.Fatal(err)
		}
		var round int64
		c.MoveSlot(slotFor(3), otherMaster(3), func() {
			round++
			if err := s.Scan(t.Context(), "shop", "", func(uint8, string) error { return nil }); err == nil || !strings.Contains(err.Error(), "is migrating") {
				t.Errorf("round %d: a listing gives %v", round, err)
			}
			// The set empties midway through the script.
			swap := inPartition(3, charge(start, slots))
			swap.Writes = append([]step.Write{{Op: step.Drop, N: step.Max}}, swap.Writes...)
			programs := []step.Program{*swap, *inPartition(3, charge(start, counter("c"))), *inPartition(3, charge(start, counter("new")))}
			r := make([]step.Result, 3)
			if err := s.RunAll(t.Context(), programs, r); err != nil || r[0].Cells[0].Used != 1 || r[1].Cells[0].Used != round+1 || r[2].Cells[0].Used != round {
				t.Errorf("round %d: %v, %+v", round, err, r)
			}
			if round == 1 {
				if err := s.Run(t.Context(), swap, &r[0]); err != nil {
					t.Error(err)
				}
			}
		})
	})

	run("a migration that stalls decides new callers, and fails the split ones at once", func(t *testing.T) {
		hurried, logs := openLogged(t, url+shortTimeout)
		split := inPartition(4, take(map[string]int64{"old": 9, "new": 9}))
		if err := s.Run(t.Context(), inPartition(4, charge(start, counter("old"))), new(step.Result)); err != nil {
			t.Fatal(err)
		}
		c.MoveSlot(slotFor(4), otherMaster(4), sync.OnceFunc(func() {
			newcomer := inPartition(4, charge(start, everyKind...))
			newcomer.AddTest(step.Test{Need: 1, Capacity: 3, Rank: 1})
			if n := countAdmitted(t, 10, both, func(int) *step.Program { return newcomer }); n != 3 {
				t.Errorf("a new caller was admitted %d times, want 3", n)
			}
			testbed.Await(t, "the stall is logged", func() bool {
				return hurried.Run(t.Context(), split, new(step.Result)) != nil && logs.FilterMessageSnippet("slow to migrate").Len() > 0
			})
			if hurried.Up() {
				t.Error("the store is up")
			}
			// A store that would wait an hour does not, once it knows.
			knowing := open(t, Config{URL: url + "?timeout=1h"})
			knowing.migrationStalled.clearsAt.Store(step.Max)
			if err := knowing.Run(t.Context(), split, new(step.Result)); err == nil || !strings.Contains(err.Error(), "TRYAGAIN") {
				t.Errorf("the error is %v", err)
			}
		}))
		if n := countAdmitted(t, 10, both, func(int) *step.Program { return split }); n != 8 {
			t.Errorf("after the move %d were admitted, want 8", n)
		}
	})

	run("a frozen shard stops no other", func(t *testing.T) {
		s := open(t, Config{URL: url + shortTimeout})
		frozen := c.Master(slotFor(1))
		var others []uint8
		for partition := range uint8(step.Partitions) {
			if c.Master(slotFor(partition+1)) != frozen {
				others = append(others, partition+1)
			}
		}
		frozen.Freeze()
		defer frozen.Thaw()
		for s.Up() {
			if s.Run(t.Context(), inPartition(1, charge(start, counter("c"))), new(step.Result)) == nil {
				t.Fatal("a frozen shard answered")
			}
		}
		wantDown(t, s.Run(t.Context(), inPartition(1, charge(start, counter("c"))), new(step.Result)), frozen.Addr)
		for _, partition := range others {
			testbed.Await(t, "a running shard answers", func() bool {
				return s.Run(t.Context(), inPartition(partition, charge(start, counter("c"))), new(step.Result)) == nil
			})
		}
		frozen.Thaw()
		testbed.Await(t, "the store is up", s.Up)
	})
}

// wantAllRun charges each partition twice in one RunAll.
func wantAllRun(t *testing.T, s *Store) {
	t.Helper()
	programs, results := make([]step.Program, 2*step.Partitions), make([]step.Result, 2*step.Partitions)
	for i := range programs {
		programs[i] = *inPartition(uint8(i%step.Partitions+1), charge(start, counter("twice")))
	}
	if err := s.RunAll(t.Context(), programs, results); err != nil {
		t.Fatal(err)
	}
	for i, r := range results {
		if want := int64(i/step.Partitions + 1); r.Cells[0].Used != want {
			t.Errorf("program %d left %d, want %d", i, r.Cells[0].Used, want)
		}
	}
}

func TestClusterFailovers(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 1)
	// The only node in the URL is the one that will die.
	s, reader := open(t, Config{URL: c.Master(slotFor(1)).URL + shortTimeout}), open(t, Config{URL: c.URL + longTimeout})

	l := startLoad(t, []*Store{reader}, 9)
	c.FailOver(slotFor(9))
	l.awaitProgress(9)
	l.wantExact(t, reader)

	c.Settle()
	l = startLoad(t, []*Store{s}, 1)
	killed := c.Master(slotFor(1))
	killed.Stop()
	c.Master(slotFor(1))
	l.awaitProgress(1)
	l.wantNoneTwice(t, s)

	l = startLoad(t, []*Store{s}, 9)
	frozen := c.Master(slotFor(9))
	frozen.Freeze()
	c.Master(slotFor(9))
	l.awaitProgress(9)
	frozen.Thaw()
	l.awaitProgress(9)
	l.wantNoneTwice(t, s)
	testbed.Await(t, "the store is up", s.Up)
}
