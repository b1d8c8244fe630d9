package activity

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
)

// fleet is a store that can fail, and a clock that moves only when told.
type fleet struct {
	store.Store
	now  time.Time
	down bool
}

func newFleet() *fleet { return &fleet{Store: memory.New(), now: time.Unix(1_800_000_000, 0)} }

func (f *fleet) Post(ctx context.Context, board store.Board, now int64, entries ...store.Entry) error {
	if f.down && board != replicasBoard {
		return errors.New("down")
	}
	return f.Store.Post(ctx, board, now, entries...)
}

func (f *fleet) Up() bool { return !f.down }

// replica returns a monitor of the domain "shop".
func (f *fleet) replica() *Monitor {
	m := New(Config{Store: f, Now: func() time.Time { return f.now }})
	shop := newTraffic()
	shop.setNames([]string{"second", "minute", "day", "month", "invalid"})
	m.domains.Store(&map[string]*traffic{"shop": shop})
	return m
}

var get = &model.Request{Domain: "shop", Method: "GET"}

func refused(caller string) *model.Decision {
	limits := []model.LimitState{{Name: "day", Caller: []byte(caller), NoRoom: true}}
	return &model.Decision{Status: 429, RefusedBy: "day", Limits: limits}
}

func decide(m *Monitor, times int, d *model.Decision) {
	for range times {
		m.Decided(context.Background(), get, d, m.nowMillis())
	}
}

func share(t *testing.T, m *Monitor) {
	t.Helper()
	if err := m.Share(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestReplicasAddUpAndThenExpire(t *testing.T) {
	f := newFleet()
	a, b := f.replica(), f.replica()
	decide(a, 3, refused("acme%20inc,x"))
	f.now = f.now.Add(time.Minute)
	decide(a, 1, refused("acme%20inc,x"))
	decide(b, 2, refused("acme%20inc,x"))
	decide(b, 5, refused("bob"))
	share(t, a)

	o := b.Overview(t.Context(), "shop", nil)
	want(t, "the first caller", o.Refused[0].Caller, "acme inc,x")
	want(t, "its refusals", o.Refused[0].Count, 6)
	want(t, "the last two minutes", [2]int64(o.Limits[0].Refused[58:]), [2]int64{3, 8})
	want(t, "replicas", len(o.Replicas), 2)

	f.now = f.now.Add(callerMinutes * time.Minute)
	o = b.Overview(t.Context(), "shop", nil)
	want(t, "callers later", len(o.Refused), 0)
	want(t, "replicas later", len(o.Replicas), 1)
	want(t, "an earlier minute", o.Total.Requests[59-callerMinutes], 8)

	f.now = f.now.Add(time.Hour)
	o = b.Overview(t.Context(), "shop", nil)
	want(t, "what is left after an hour", len(o.Limits)+len(o.Refusals), 0)
}

func TestShadowsBuiltInRefusalsAndPeeks(t *testing.T) {
	m := newFleet().replica()
	inShadow := refused("acme")
	inShadow.Allowed, inShadow.Shadowed = true, []string{"day"}
	decide(m, 2, inShadow)
	m.Decided(t.Context(), &model.Request{Domain: "shop", Method: "KEY-1"}, &model.Decision{RefusedBy: "invalid"}, m.nowMillis())
	m.Decided(t.Context(), &model.Request{Domain: "shop", Peek: true}, refused("acme"), m.nowMillis())

	o := m.Overview(t.Context(), "shop", nil)
	want(t, "totals", [3]int64{o.Total.Requests[59], o.Total.Refused[59], o.Total.Shadowed[59]}, [3]int64{3, 1, 2})
	want(t, "refusals in shadow", o.Shadowed[0].Count, 2)
	want(t, "requests of the built-in refusal", o.Limits[1].Requests[59], 1)
	want(t, "the refuser and an odd method", o.Refusals[0].Limit+o.Refusals[0].Method, "invalid")
}

func TestWhatCouldNotBeSharedIsSharedLater(t *testing.T) {
	f := newFleet()
	a, b := f.replica(), f.replica()
	decide(a, 1, refused("acme"))
	a.Record(Writes, Change{Action: "usage reset", Details: map[string]string{"caller": "\xff"}})
	f.down = true
	want(t, "sharing fails", a.Share(t.Context()) != nil, true)
	want(t, "what an overview says meanwhile", b.Overview(t.Context(), "shop", nil).PartialReason, storeUnwell)
	f.down = false
	share(t, a)

	want(t, "callers", len(b.Overview(t.Context(), "shop", nil).Refused), 1)
	want(t, "changes on the other replica", len(b.Changes(t.Context(), "").Changes), 1)
	want(t, "changes on the same replica", len(a.Changes(t.Context(), "").Changes), 1)
}

func TestAMillionMadeUpCallersHideNobodyAndTakeNoMemory(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	m := newFleet().replica()
	before := heap()
	madeUp, customer := refused(""), refused("acme")
	for i := range int64(1_000_000) {
		madeUp.Limits[0].Caller = strconv.AppendInt(madeUp.Limits[0].Caller[:0], i, 10)
		decide(m, 1, madeUp)
		if i%1000 == 999 {
			decide(m, 1, customer)
		}
	}
	if grown := heap() - before; grown > 1<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}

	o := m.Overview(t.Context(), "shop", nil)
	want(t, "the first caller", o.Refused[0].Caller, "acme")
	if count := o.Refused[0].Count; count < 950 || count > 1000 {
		t.Errorf("its count is %d, want nearly 1000", count)
	}
	want(t, "the newest refusal's caller", o.Refusals[0].Caller, "acme")
	want(t, "all refusals", o.Total.Refused[59], 1_001_000)
	want(t, "allocations", testing.AllocsPerRun(100, func() { decide(m, 1, customer) }), 0)
}

func TestAloneSaysWhyForAWhile(t *testing.T) {
	var watch aloneWatch
	now := time.Unix(1_800_000_000, 0)
	want(t, "with sync", watch.cause([step.BasisCount]uint64{step.SyncsLater: 1}, true, now), "")
	want(t, "when slow", watch.cause([step.BasisCount]uint64{step.Slow: 1}, true, now), "slow")
	want(t, "when down", watch.cause([step.BasisCount]uint64{step.Slow: 1}, false, now), "outage")
	want(t, "later", watch.cause([step.BasisCount]uint64{step.Slow: 1}, true, now.Add(aloneFor)), "")
}

// BenchmarkFourLimits is what the monitor adds to a request that meets four limits.
func BenchmarkFourLimits(b *testing.B) {
	for _, callers := range []int64{1, 1_000_000} {
		b.Run(strconv.FormatInt(callers, 10)+" callers", func(b *testing.B) {
			m := newFleet().replica()
			d := &model.Decision{Allowed: true}
			d.Limits = []model.LimitState{{Name: "second"}, {Name: "minute"}, {Name: "day"}, {Name: "month"}}
			caller := []byte("#AAAAAAAAAAAAAAAA")
			for i := range d.Limits {
				d.Limits[i].Caller = caller
			}
			ctx, now := b.Context(), m.nowMillis()
			b.ReportAllocs()
			for i := int64(0); b.Loop(); i++ {
				strconv.AppendInt(caller[:1], i%callers, 16)
				m.Decided(ctx, get, d, now+i/100) // 100,000 requests a second.
			}
		})
	}
}
