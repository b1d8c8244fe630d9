package redis

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/hashtag"
	"github.com/turnike/turnike/internal/store/redis/topology"
	"github.com/turnike/turnike/internal/store/storetest"
	"github.com/turnike/turnike/internal/testbed"
)

const (
	start = storetest.Start
	// longTimeout ends a URL, and keeps a busy machine from timing a call out.
	longTimeout = "?timeout=20s"
)

func open(t testing.TB, c Config) *Store {
	t.Helper()
	s, err := Open(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.disconnect)
	return s
}

func openReal(t testing.TB) *Store { return open(t, Config{URL: testbed.Redis(t) + longTimeout}) }

// do sends Redis a command of the test's own.
func do(t testing.TB, s *Store, command ...string) rueidis.RedisResult {
	t.Helper()
	result := s.router.Do(t.Context(), s.router.B().Arbitrary(command...).Build())
	if err := result.Error(); err != nil {
		t.Fatalf("%v: %v", command, err)
	}
	return result
}

func keys(t *testing.T, s *Store) []string {
	names, _ := do(t, s, "KEYS", "*").AsStrSlice()
	slices.Sort(names)
	return names
}

// charge is a program that adds 1 to each cell, or leases it.
func charge(now int64, cells ...step.Cell) *step.Program {
	p := &step.Program{Now: now, Domain: "shop", Cells: cells}
	for i, c := range cells {
		if c.Kind == step.Leases {
			p.AddWrite(step.Write{Op: step.Lease, Cell: i, ID: fmt.Sprint("id-", c.End-start)})
		} else {
			p.AddWrite(step.Write{Cell: i, N: 1})
		}
	}
	return p
}

func counter(key string) step.Cell { return step.Cell{Key: []byte(key), End: start + 100_000} }

func manyCounters(n int) (counters []step.Cell) {
	for i := range n {
		counters = append(counters, counter(fmt.Sprint(i)))
	}
	return counters
}

// runBatch runs programs as one batch. Only an unreadable key may fail any of them.
func runBatch(t *testing.T, s *Store, programs ...*step.Program) []*job {
	t.Helper()
	var jobs []*job
	for _, p := range programs {
		jobs = append(jobs, &job{Job: &store.Job{Program: p, Result: new(step.Result)}})
	}
	sh, err := s.layout.Load().liveOwner(0)
	if err != nil {
		t.Fatal(err)
	}
	sh.roundTrip(&batch{jobs: jobs, deadline: time.Now().Add(time.Minute)})
	for _, c := range jobs {
		if c.Err != nil && !strings.Contains(c.Err.Error(), "did not write") {
			t.Fatal(c.Err)
		}
	}
	return jobs
}

func TestConformance(t *testing.T) {
	t.Run("miniredis", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store {
			return open(t, Config{URL: "redis://" + testbed.StartMiniredis(t).Addr() + longTimeout})
		})
	})
	s := openReal(t)
	t.Run("real", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store {
			do(t, s, "FLUSHALL")
			return s
		})
	})
}

func TestTwoReplicasAdmitExactlyTheLimit(t *testing.T) {
	c := Config{URL: testbed.Redis(t) + longTimeout}
	storetest.Race(t, open(t, c), open(t, c))
}

var everyKind = []step.Cell{
	counter("c"),
	{Key: []byte("s"), Kind: step.Sliding, End: start + 100_000, WindowLength: 200_000},
	{Key: []byte("b"), Kind: step.Bucket, Rate: 3, Scale: 1000},
	{Key: []byte("l"), Kind: step.Leases, End: start + 400_000},
}

// writeEveryKind makes one key of each kind: the cells of everyKind, a set and a kept value.
func writeEveryKind(t *testing.T, s *Store) {
	t.Helper()
	p := charge(start, everyKind...)
	p.Writes[2].N = 600_000
	runBatch(t, s, p)
	if _, err := s.AddToSet(t.Context(), "name", "member", start, start+500_000); err != nil {
		t.Fatal(err)
	}
	if _, err := s.GetOrSet(t.Context(), "name", "value"); err != nil {
		t.Fatal(err)
	}
}

// Users store this format. If this test must change, so must the version in keyPrefix.
func TestStoredFormat(t *testing.T) {
	s := openReal(t)
	writeEveryKind(t, s)
	odd := charge(start, counter("k:1"))
	odd.Domain, odd.Partition = "a {ü}/%", 16
	runBatch(t, s, odd)

	var got []string
	for _, key := range keys(t, s) {
		value, _ := do(t, s, "EVAL", `if redis.call('TYPE', ARGV[1]).ok == 'string' then return redis.call('GET', ARGV[1]) end
			return 'zset ' .. table.concat(redis.call('ZRANGE', ARGV[1], 0, -1, 'WITHSCORES'), ' ')`, "0", key).ToString()
		got = append(got, key+" = "+value)
	}
	want := []string{
		"tk1:keep:name = value",
		"tk1:set:name = zset member 1800000500000",
		"tk1:{a%20%7B%C3%BC%7D%2F%25/16aqmw}:k:1 = 1800000100000 1",
		"tk1:{shop}:b = 1800000000000 600000 1000",
		"tk1:{shop}:c = 1800000100000 1",
		"tk1:{shop}:l = zset id-400000 1800000400000",
		"tk1:{shop}:s = 1800000100000 1 0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("Redis holds\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	const tags = "/01bejj/02besr/03bjut/04anic/05axuo/06aing/07afha/08aeps/09bhtj/10bcml/11bdbr/12blrr/13bcev/14agya/15aqto/16aqmw"
	if got := strings.Join(hashtag.PartitionSuffixes[:], ""); got != tags {
		t.Errorf("the partitions' tags are %s", got)
	}
}

func TestPartitionsAreEvenlySpreadOverSlots(t *testing.T) {
	for _, domain := range []string{"", "plans", "any {text} at all"} {
		var slots []uint16
		for partition := range uint8(step.Partitions) {
			slots = append(slots, topology.Slot(keyPrefix+hashtag.Of(domain, partition+1)+"key"))
		}
		slices.Sort(slots)
		for i := range slots[1:] {
			if slots[i+1]-slots[i] != 1024 {
				t.Fatalf("%q has the slots %v", domain, slots)
			}
		}
	}
}

func wantTTL(t *testing.T, s *Store, key string, want int64) {
	t.Helper()
	if got, _ := do(t, s, "PTTL", key).AsInt64(); got > want || got < want-30_000 {
		t.Errorf("%s has a TTL of %d, want %d", key, got, want)
	}
}

func TestTTLs(t *testing.T) {
	s := openReal(t)
	writeEveryKind(t, s)
	// Neither a second charge, nor a shorter lease or membership, shortens or loses a TTL.
	runBatch(t, s, charge(start, counter("c"), step.Cell{Key: []byte("l"), Kind: step.Leases, End: start + 1}))
	if _, err := s.AddToSet(t.Context(), "name", "brief", start, start+1); err != nil {
		t.Fatal(err)
	}
	for key, life := range map[string]int64{"{shop}:c": 100_000, "{shop}:s": 300_000, "{shop}:b": 200_000, "{shop}:l": 400_000, "set:name": 500_000} {
		wantTTL(t, s, keyPrefix+key, life+store.Slack)
	}
	if ttl, _ := do(t, s, "PTTL", "tk1:keep:name").AsInt64(); ttl != -1 {
		t.Errorf("a kept value has a TTL of %d", ttl)
	}

	push := charge(start, step.Cell{Key: []byte("c"), End: start + 900_000})
	push.Writes[0].Op = step.AddAndExtend
	runBatch(t, s, push, charge(start, counter("c")), charge(start, counter("new")), charge(start, counter("new")))
	wantTTL(t, s, "tk1:{shop}:c", 900_000+store.Slack)
	wantTTL(t, s, "tk1:{shop}:new", 100_000+store.Slack)

	runBatch(t, s, charge(start+400_000, step.Cell{Key: []byte("l"), Kind: step.Leases, End: start + 500_000}))
	if ids, _ := do(t, s, "ZRANGE", "tk1:{shop}:l", "0", "-1").AsStrSlice(); !slices.Equal(ids, []string{"id-400000", "id-500000"}) {
		t.Errorf("the leases are %v, want those that lapsed within the slack or not at all", ids)
	}

	drop := charge(start+400_000, everyKind[3])
	drop.Writes[0] = step.Write{Op: step.Drop, ID: "id-500000"}
	runBatch(t, s, drop)
	if left, _ := do(t, s, "ZCARD", "tk1:{shop}:l").AsInt64(); left != 1 {
		t.Errorf("%d leases are stored after a drop, want 1", left)
	}
}

func TestScratchKeepsToItselfAndCleansUp(t *testing.T) {
	url := testbed.Redis(t) + longTimeout
	live, scratch, other := open(t, Config{URL: url}), open(t, Config{URL: url, Scratch: true}), open(t, Config{URL: url, Scratch: true})
	writeEveryKind(t, live)
	writeEveryKind(t, other)
	before := keys(t, live)

	writeEveryKind(t, scratch)
	if c := runBatch(t, scratch, charge(start, counter("c")))[0]; c.Result.Cells[0].Used != 2 {
		t.Errorf("the scratch count is %d, want 2", c.Result.Cells[0].Used)
	}
	for _, key := range keys(t, live) {
		if !slices.Contains(before, key) {
			wantTTL(t, live, key, scratchTTL.Milliseconds())
		}
	}
	runBatch(t, scratch, charge(start, manyCounters(9000)...)) // More than Lua can unpack, and many pages of a scan.
	if err := scratch.Close(); err != nil {
		t.Fatal(err)
	}
	if err := live.Close(); err != nil {
		t.Fatal(err)
	}
	if after := keys(t, other); !slices.Equal(after, before) {
		t.Errorf("%d keys are left, want %v", len(after), before)
	}
}
