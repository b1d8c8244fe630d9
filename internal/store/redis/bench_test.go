//go:build unix

package redis

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/store/storetest"
)

// cpu returns the microseconds of CPU that this process and Redis have used.
func cpu(b *testing.B, s *Store) (own, redis float64) {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	info, _ := do(b, s, "INFO", "cpu").ToString()
	for _, line := range strings.Fields(info) {
		if name, value, _ := strings.Cut(line, ":"); name == "used_cpu_sys" || name == "used_cpu_user" {
			seconds, _ := strconv.ParseFloat(value, 64)
			redis += seconds * 1e6
		}
	}
	return float64(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Microseconds()), redis
}

func BenchmarkRun(b *testing.B) {
	for _, load := range storetest.Loads {
		b.Run(load.Name, func(b *testing.B) {
			s := openReal(b)
			warm := load
			warm.InFlight = 64
			warm.Drive(b, s, load.Keys)
			ownBefore, redisBefore := cpu(b, s)
			b.ReportAllocs()
			b.ResetTimer()
			load.Drive(b, s, b.N)
			b.StopTimer()
			own, redis := cpu(b, s)
			b.ReportMetric((own-ownBefore)/float64(b.N), "go-µs/op")
			b.ReportMetric((redis-redisBefore)/float64(b.N), "redis-µs/op")
		})
	}
}
