package memory

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/storetest"
)

const (
	bound  = 4000
	minute = 60_000
	hour   = 60 * minute
	month  = 30 * 24 * hour
)

// limit describes a plain limit. One that allows 0 stands for a ban: it is a penalty, and its test always passes.
type limit struct {
	name        string
	kind        step.Kind
	allow, life int64
}

// spend takes n from the cell of caller id, checks that the store is within its bound, and returns the use before.
func (d *driver) spend(l limit, id int, n int64) int64 {
	d.t.Helper()
	d.program.Reset("shop", storetest.Start)
	d.program.AddCell(step.Cell{Key: fmt.Appendf(nil, "%s:%d", l.name, id), Kind: l.kind, End: d.program.Now + l.life, WindowLength: l.life, Rate: 1, Scale: 1, Penalty: l.allow == 0})
	test := step.Test{Need: n, Capacity: l.allow, Rank: 1}
	if l.allow == 0 {
		test.Capacity = step.Max
	}
	d.program.AddTest(test)
	if l.kind != step.Leases {
		d.program.AddWrite(step.Write{N: n})
	} else if n > 0 {
		d.program.AddWrite(step.Write{Op: step.Lease, ID: fmt.Sprint(rand.Int64())})
	}
	if err := d.store.Run(d.t.Context(), &d.program, &d.result); err != nil || d.store.Stats().Counters > d.store.Stats().MaxCounters {
		d.t.Fatalf("error %v, with %d counters of %d", err, d.store.Stats().Counters, d.store.Stats().MaxCounters)
	}
	return d.result.Tests[0].Use
}

// flood spends 1 for each of a range of callers.
func (d *driver) flood(l limit, from, to int) {
	for id := from; id < to; id++ {
		d.spend(l, id, 1)
	}
}

func (d *driver) wantUse(l limit, id int, want int64) {
	d.t.Helper()
	if use := d.spend(l, id, 0); use != want {
		d.t.Fatalf("%s of caller %d has %d, want %d", l.name, id, use, want)
	}
}

var (
	perSecond = limit{"second", step.Counter, 1, 1000}
	perMinute = limit{"minute", step.Sliding, 60, minute}
	quota     = limit{"month", step.Counter, 1000, month}
	slots     = limit{"slots", step.Leases, 100, hour}
	ban       = limit{"ban", step.Counter, 0, 10 * minute}
)

func TestNoFloodPushesOutWhatCameWhileThereWasRoom(t *testing.T) {
	held := []limit{perSecond, perMinute, quota, slots, ban, {"bucket", step.Bucket, 10, 0}}
	for _, flood := range append(held, limit{"once", step.Counter, 1, month}, limit{strings.Repeat("long", 100), step.Counter, 5, month}) {
		d := driver{t: t, store: Bounded(bound)}
		for _, l := range held {
			d.flood(l, 0, 330)
		}
		d.flood(flood, 1000, 1000+3*bound)
		for _, l := range held {
			for id := range 330 {
				d.wantUse(l, id, 1)
			}
		}
		d.spend(quota, 0, 998)
		d.spend(quota, 0, 2)
		if d.result.Admitted() || d.store.Stats().Evictions == 0 {
			t.Errorf("after a flood on %.10s: answer %d past the quota, and %d evictions", flood.name, d.result.RefusedBy, d.store.Stats().Evictions)
		}
	}
}

func TestInAFullStoreTheLeastUsedMakeWay(t *testing.T) {
	for _, flood := range []limit{perSecond, perMinute, quota, slots} {
		d := driver{t: t, store: Bounded(bound)}
		d.flood(flood, 1000, 1000+bound)
		for id := range bound / 16 {
			d.spend(ban, id, 1)
			d.spend(quota, id, 2)
		}
		d.flood(flood, 1000+bound, 1000+5*bound)
		for id := range bound / 16 {
			d.wantUse(ban, id, 1)
			d.wantUse(quota, id, 2)
		}
	}
}

func TestAFullStoreStillLimitsANewcomer(t *testing.T) {
	const turns = 20
	d := driver{t: t, store: Bounded(bound)}
	d.flood(quota, 0, 2*bound)
	admitted := 0
	for id := range turns * bound / 8 {
		d.spend(quota, 2*bound+id, 1)
		if d.spend(perSecond, 0, 1) == 0 {
			admitted++
		}
	}
	if admitted > turns+1 {
		t.Errorf("the least of all counts began %d times, want once for each eighth of the bound that flooded in", admitted)
	}
}

func TestACountInTheReserveIsProtectedOnceThereIsRoom(t *testing.T) {
	d := driver{t: t, store: Bounded(bound)}
	d.flood(perSecond, 0, bound)
	d.spend(quota, 0, 1)
	for range 64 {
		d.store.Sweep(storetest.Start + 1000 + store.Slack)
	}
	d.spend(quota, 0, 1)
	d.flood(limit{"once", step.Counter, 1, month}, 0, 3*bound)
	d.wantUse(quota, 0, 2)
}

func TestSetsStayWithinTheBoundsMemory(t *testing.T) {
	const bound = 100_000
	for name, setOf := range map[string]func(int) int{"many sets": func(id int) int { return id }, "few sets": func(id int) int { return id % 2000 }} {
		s := Bounded(bound)
		empty := heapBytes()
		for id := range bound / 2 {
			if _, err := s.AddToSet(t.Context(), fmt.Sprintf("%030d", setOf(id)), fmt.Sprintf("%030d", id), storetest.Start, storetest.Start+hour); err != nil {
				t.Fatal(err)
			}
		}
		if held := heapBytes() - empty; s.Stats().Counters > bound || held > bound*CounterBytes {
			t.Errorf("%s weigh %d and take %d bytes", name, s.Stats().Counters, held)
		}
	}
}

// BenchmarkTenMillionCallers reports what they take, what is left once they have run out, and the slowest calls.
func BenchmarkTenMillionCallers(b *testing.B) {
	const callers = 10_000_000
	for _, bound := range []int{2 * callers, callers / 5} {
		b.Run(fmt.Sprint("bound=", bound), func(b *testing.B) {
			for b.Loop() {
				d := driver{t: b, store: Bounded(bound)}
				took := make([]time.Duration, callers)
				empty := heapBytes()
				for id := range callers {
					start := time.Now()
					d.charge(step.Counter, id, 0, hour)
					took[id] = time.Since(start)
				}
				b.ReportMetric(float64(heapBytes()-empty)/float64(d.store.Stats().Counters), "B/counter")
				for range shardCount {
					d.charge(step.Counter, 0, hour+store.Slack, hour)
				}
				b.ReportMetric(float64(heapBytes()-empty), "B-left")
				slices.Sort(took)
				b.ReportMetric(float64(took[callers*999/1000]), "p99.9-ns")
				runtime.KeepAlive(d.store)
			}
		})
	}
}

func TestWithNoBoundCallsPayForSweeps(t *testing.T) {
	const callers = 40 * shardCount
	d := driver{t: t, store: New()}
	d.flood(perSecond, 0, callers)
	for _, round := range []struct {
		at   int64
		kept bool
	}{{2 * minute, true}, {longestUnswept, false}} {
		for range shardCount {
			d.charge(step.Counter, 0, round.at, hour)
		}
		if kept := d.store.Stats().Counters > callers/2; kept != round.kept {
			t.Errorf("after %d ms it holds %d", round.at, d.store.Stats().Counters)
		}
	}
}
