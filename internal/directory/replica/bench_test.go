package replica

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store"
)

func credential(i int) string { return fmt.Sprintf("key-%032d", i) }

func credentials(n, uses int) iter.Seq2[Input, error] {
	return func(yield func(Input, error) bool) {
		for i := 0; i < n && yield(Input{ID: credential(i), Fields: fmt.Appendf(nil, `{"account": "account-%d", "uses": %d}`, i/3, uses)}, nil); {
			i++
		}
	}
}

// The peak is the process's, so this is to be run alone, and once.
func BenchmarkLoadMillionCredentials(b *testing.B) {
	fleet, server := redisFleet(b)
	encoder := directory.NewEncoder(&schemas[0])
	var swaps []store.RowSwap
	for in, err := range credentials(1_000_000, 1) {
		check(b, err)
		r, err := encoder.Encode(in.ID, in.Fields)
		check(b, err)
		r.Written = time.Now().UnixMicro()
		swaps = append(swaps, store.RowSwap{Old: store.Row(r.Key), New: r.Stored()})
		if len(swaps) == store.RowPageSize {
			_, err = (*fleet.store.Load()).SwapRows(b.Context(), "d", swaps)
			check(b, err)
			swaps = nil
		}
	}
	var r *replica
	for b.Loop() {
		r = fleet.replica("").refresh()
	}
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	r.wantLen(1_000_000)
	b.ReportMetric(float64(m.Sys)/1e6, "peak-MB")
	b.ReportMetric(float64(m.HeapAlloc)/1e6, "kept-MB")
	size, err := server.Do("MEMORY", "USAGE", "tk1:rows:{d}:all").AsInt64()
	check(b, err)
	b.ReportMetric(float64(size)/1e6, "redis-MB")

	check(b, r.Init(b.Context(), "d"))
	server.Do("FLUSHALL", "ASYNC")
	start := time.Now()
	r.refresh().wantLen(1_000_000)
	b.ReportMetric(time.Since(start).Seconds(), "restore-s")
}

func BenchmarkLookUp(b *testing.B) {
	const rows = 100_000
	file, ids := []byte("keys:\n"), make([]string, rows)
	for i := range ids {
		ids[i] = credential(i)
		file = fmt.Appendf(file, "  %s: {account: account-%d, uses: 1}\n", ids[i], i/3)
	}
	rand.Shuffle(rows, func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for _, secret := range []bool{true, false} {
		for _, from := range []string{"file", "live"} {
			b.Run(fmt.Sprintf("secret=%t/%s", secret, from), func(b *testing.B) {
				r := newFleet(b).replica("")
				schema := schemas[0]
				schema.Secret = secret
				if from == "file" {
					r.load([]directory.Schema{schema}, string(file))
				} else {
					r.load([]directory.Schema{schema}, "")
					_, err := r.Sync(b.Context(), "d", "keys", credentials(rows, 1), SyncOptions{})
					check(b, err)
				}
				for i := 0; b.Loop(); i++ {
					if r.dir.Tables[0].Find(ids[i%rows]).Text(0) == "" {
						b.Fatal("a row is missing")
					}
				}
			})
		}
	}
}

// Decisions on Redis, one after another with a pause, in the replica that runs the sync.
func BenchmarkDecisionsDuringSync(b *testing.B) {
	const rows = 500_000
	p, err := planner.Parse("p.yaml", []byte(`
domain: d
tables: {keys: {secret: true, fields: {account: string, uses: int}}}
limits: [{name: all, per: "keys[bearer].account", allow: 1000000/minute}]`))
	check(b, err)
	fleet, _ := redisFleet(b)
	r := fleet.unattached()
	r.Attach(map[string]*directory.Directory{"d": p.Directory()})
	e, err := engine.New(engine.Config{Store: (*fleet.store.Load()).(store.Store), Planners: []engine.Planner{p}})
	check(b, err)
	uses := 0
	sync := func(b *testing.B) {
		if _, err := r.Sync(b.Context(), "d", "keys", credentials(rows, uses), SyncOptions{}); err != nil {
			b.Error(err)
		}
	}
	sync(b)
	for _, c := range []struct {
		name string
		work func(*testing.B)
	}{
		{"no sync", func(*testing.B) { time.Sleep(3 * time.Second) }},
		{"no row changes", sync},
		{"every row changes", func(b *testing.B) { uses++; sync(b) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				done := make(chan struct{}, 1)
				go func() { c.work(b); done <- struct{}{} }()
				for ; len(done) == 0; time.Sleep(time.Millisecond) {
					var d model.Decision
					req := &model.Request{Domain: "d", Path: "/", Headers: model.Headers{{Name: "authorization", Value: "Bearer " + credential(rand.IntN(rows))}}}
					start := time.Now()
					if err := e.Decide(b.Context(), req, start.UnixMilli(), &d); err != nil || d.StoreErr != nil || len(d.Limits) != 1 {
						b.Fatalf("%+v: %v", d, err)
					}
					took = append(took, time.Since(start))
				}
			}
			slices.Sort(took)
			for _, p := range []int{50, 99} {
				b.ReportMetric(float64(took[len(took)*p/100].Microseconds()), "p"+strconv.Itoa(p)+"-µs")
			}
		})
	}
}
