package file

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/store/storetest"
)

func BenchmarkRun(b *testing.B) {
	for _, load := range storetest.Loads {
		b.Run(load.Name, func(b *testing.B) {
			s := open(b, Config{Dir: b.TempDir(), MaxCounters: 10_000_000})
			load.Drive(b, s, 3*load.Keys)
			b.ReportAllocs()
			b.ResetTimer()
			load.Drive(b, s, b.N)
		})
	}
}

// BenchmarkTenMillionCallers reports the folder's size with them and once they have run out, and how long a start takes.
func BenchmarkTenMillionCallers(b *testing.B) {
	const callers, later = 10_000_000, start + hour + store.Slack
	for b.Loop() {
		c := config(b.TempDir())
		c.MaxCounters = 2 * callers
		s := openUnflushed(b, c)
		for id := range callers {
			add(b, s, id, 1)
			if id%250_000 == 0 {
				check(b, s.counts.flush(start))
			}
		}
		check(b, s.flushAndClose())
		b.ReportMetric(float64(folderSize(b, c.Dir))/callers, "disk-B/counter")
		before := b.Elapsed()
		s = openUnflushed(b, c)
		b.ReportMetric((b.Elapsed() - before).Seconds(), "s/start")
		for range 64 {
			s.Sweep(later)
		}
		rewrite(b, s, later)
		check(b, s.flushAndClose())
		b.ReportMetric(float64(folderSize(b, c.Dir)), "disk-B-left")
	}
}

// BenchmarkSlowestCalls changes 500,000 of a million counters a second, for long enough to take in a rewrite.
func BenchmarkSlowestCalls(b *testing.B) {
	const counters, calls, apart = 1_000_000, 5_000_000, 2 * time.Microsecond
	for _, name := range []string{"memory", "file"} {
		b.Run(name, func(b *testing.B) {
			var s store.Store = memory.New()
			if name == "file" {
				s = open(b, Config{Dir: b.TempDir(), MaxCounters: 10 * counters, Now: config("").Now})
			}
			for id := range counters {
				add(b, s, id, 1)
			}
			took := make([]time.Duration, calls)
			for b.Loop() {
				for i := range took {
					began := time.Now()
					add(b, s, rand.IntN(counters), 1)
					took[i] = time.Since(began)
					for time.Since(began) < apart { // A sleep cannot be this short.
					}
				}
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[calls*999/1000]), "p99.9-ns")
			b.ReportMetric(float64(took[calls*9999/10_000]), "p99.99-ns")
		})
	}
}

func BenchmarkRows(b *testing.B) {
	const rows = 200_000
	for b.Loop() {
		s := open(b, config(b.TempDir()))
		var swaps []store.RowSwap
		for id := range rows {
			key := store.Row(fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, id)))[:store.RowKeySize])
			swaps = append(swaps, store.RowSwap{Old: key, New: key + key})
			if len(swaps) == store.RowPageSize {
				_, err := s.SwapRows(b.Context(), "shop", swaps)
				check(b, err)
				swaps = swaps[:0]
			}
		}
	}
	b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
}
