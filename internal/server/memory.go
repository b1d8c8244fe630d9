package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/zap"
)

const (
	// headroom is the least that the heap grows by between collections. With Go's
	// default a small heap is collected many times a second, which costs every call CPU.
	headroom = 64 << 20
	// smallestHeap is the heap that the runtime applies its percentage to when the live one is smaller.
	smallestHeap = 4 << 20
)

// limitMemory makes the collector keep the process within 90% of its container or machine, unless GOMEMLIMIT is set.
func limitMemory(log *zap.Logger) {
	limit, err := memlimit.Set(memlimit.WithProvider(memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)))
	log.Debug("memory limit", zap.Int64("bytes", limit), zap.Error(err))
}

// keepHeapRoomy follows the live heap until ctx ends, unless GOGC is set. A fixed
// percentage that is roomy for a small heap would waste gigabytes on a large directory.
func keepHeapRoomy(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for current, tick := 100, time.Tick(time.Second); ; {
		metrics.Read(live)
		if percent := gcPercent(live[0].Value.Uint64()); percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// gcPercent moves in steps of 100, since each change stops the world for a moment.
func gcPercent(live uint64) int {
	live = max(live, smallestHeap)
	return 100 * int((headroom+live-1)/live)
}
