package memory

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return New() })
}

func TestManyCallersGetExactlyTheLimit(t *testing.T) { storetest.Race(t, New()) }

// driver runs programs of one cell on a store, and reuses their memory.
type driver struct {
	t       testing.TB
	store   *Store
	program step.Program
	result  step.Result
}

// charge takes 1 from the cell of caller id, and returns the use that it found there. Keys have 45 bytes.
func (d *driver) charge(kind step.Kind, id int, now, life int64) int64 {
	d.program.Reset("shop", storetest.Start+now)
	d.program.AddCell(step.Cell{Key: fmt.Appendf(nil, "%d%044d", kind, id), Kind: kind, End: d.program.Now + life})
	d.program.AddTest(step.Test{Need: 1, Capacity: step.Max, Rank: 1, Take: kind != step.Leases})
	if kind == step.Leases {
		d.program.AddWrite(step.Write{Op: step.Lease, ID: "request"})
	}
	if err := d.store.Run(d.t.Context(), &d.program, &d.result); err != nil {
		d.t.Fatal(err)
	}
	return d.result.Tests[0].Use
}

func heapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryIsSmallAndComesBack(t *testing.T) {
	const counters, survivors = 300_000, 1000
	d := driver{t: t, store: Bounded(1 << 30)}
	empty := heapBytes()
	for id := range counters {
		life := int64(1000)
		if id < survivors {
			life = 86_400_000
		}
		d.charge(step.Counter, id, 0, life)
	}
	each := (heapBytes() - empty) / counters
	t.Logf("%d bytes a counter", each)
	if each > 150 {
		t.Errorf("a counter takes %d bytes, want at most 150", each)
	}
	for id := range 10_000 {
		d.charge(step.Leases, id, 0, 1000)
		if _, err := d.store.AddToSet(t.Context(), fmt.Sprint(id), "member", storetest.Start, storetest.Start+1000); err != nil {
			t.Fatal(err)
		}
	}

	for i := range shardCount {
		if use, want := d.charge(step.Counter, i%survivors, 1000+store.Slack, 1000), int64(1+i/survivors); use != want {
			t.Fatalf("counter %d has %d after a sweep, want %d", i%survivors, use, want)
		}
	}
	if left := heapBytes() - empty; left > 400*survivors {
		t.Errorf("%d counters hold %d bytes once the others have run out", survivors, left)
	}
	runtime.KeepAlive(d.store)
}

func TestASteadyFloodOfNewCallersStaysFlat(t *testing.T) {
	const perLife = 50_000 // new callers in the time that one is kept
	d := driver{t: t, store: New()}
	empty := heapBytes()
	for id := range 8 * perLife {
		d.charge(step.Counter, id, int64(id)*(1000+store.Slack)/perLife, 1000)
	}
	if held := heapBytes() - empty; held > 200*perLife {
		t.Errorf("%d live counters hold %d bytes", perLife, held)
	}
	runtime.KeepAlive(d.store)
}

func TestStateOutlastsItsEndForAClockThatIsBehind(t *testing.T) {
	for _, kind := range []step.Kind{step.Counter, step.Leases} {
		d := driver{t: t, store: New()}
		d.charge(kind, 0, 0, 1000)
		for id := range 2 * shardCount {
			d.charge(kind, 1+id, 999+store.Slack, 1000)
		}
		if use := d.charge(kind, 0, 999, 1000); use != 1 {
			t.Errorf("kind %d has %d, want 1", kind, use)
		}
	}
}

func TestAKnownKeyAllocatesNothing(t *testing.T) {
	d := driver{t: t, store: New()}
	d.charge(step.Counter, 0, 0, 1000)
	if n := testing.AllocsPerRun(100, func() { _ = d.store.Run(t.Context(), &d.program, &d.result) }); n != 0 || d.result.Cells[0].Used != 102 {
		t.Errorf("%v allocations a call, and a count of %d", n, d.result.Cells[0].Used)
	}
}

func BenchmarkRun(b *testing.B) {
	for _, load := range storetest.Loads {
		b.Run(load.Name, func(b *testing.B) {
			s := New()
			load.Drive(b, s, 3*load.Keys)
			b.ReportAllocs()
			b.ResetTimer()
			load.Drive(b, s, b.N)
		})
	}
}
