//go:build unix

package notice

import (
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/store/redis"
	"github.com/turnike/turnike/internal/testbed"
)

const benchCallers = 100_000

// spending is what this process and Redis have used so far. CPU is in microseconds.
type spending struct{ ownCPU, redisCPU, redisBytes float64 }

func spentBy(server *testbed.RedisServer) spending {
	var own syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	spent := spending{ownCPU: float64(time.Duration(own.Utime.Nano() + own.Stime.Nano()).Microseconds())}
	for field := range strings.FieldsSeq(must(server.Do("INFO").ToString())) {
		name, value, _ := strings.Cut(field, ":")
		switch name {
		case "used_cpu_sys", "used_cpu_user":
			spent.redisCPU += must(strconv.ParseFloat(value, 64)) * 1e6
		case "used_memory":
			spent.redisBytes = must(strconv.ParseFloat(value, 64))
		}
	}
	return spent
}

func decideForEachCaller(b *testing.B, e *engine.Engine) {
	const inFlight = 100
	var deciding sync.WaitGroup
	for first := range inFlight {
		deciding.Go(func() {
			var d model.Decision
			for caller := first; caller < benchCallers; caller += inFlight {
				headers := model.Headers{{Name: "x-caller", Value: strconv.Itoa(caller)}}
				must(0, e.Decide(b.Context(), &model.Request{Domain: "shop", Path: "/", Headers: headers}, now(), &d))
				must(0, d.StoreErr)
			}
		})
	}
	deciding.Wait()
}

// BenchmarkBilling measures what history and notices add to a returning caller's decision, and what a scan takes.
func BenchmarkBilling(b *testing.B) {
	for _, keys := range []string{"keep: 0", "keep: 90d", "keep: 90d, notify: [80%, 100%]"} {
		b.Run(keys, func(b *testing.B) {
			server := testbed.StartRedis(b)
			shared := must(redis.Open(redis.Config{URL: server.URL + "?timeout=10s"}))
			defer shared.Close()
			shop := shopWith(`per: "headers['x-caller']", allow: 1000/month, ` + keys)
			e := must(engine.New(engine.Config{Store: shared, Planners: []engine.Planner{shop}}))

			empty := spentBy(server)
			decideForEachCaller(b, e)
			before := spentBy(server)
			decideForEachCaller(b, e)
			after := spentBy(server)
			b.ReportMetric((after.ownCPU-before.ownCPU)/benchCallers, "go-µs/decision")
			b.ReportMetric((after.redisCPU-before.redisCPU)/benchCallers, "redis-µs/decision")
			b.ReportMetric((after.redisBytes-empty.redisBytes)/benchCallers, "redis-B/caller")

			began := time.Now()
			config := Config{Engine: e, Rows: shared, Ready: ready, Now: now, Log: zap.NewNop()}
			must(0, newSender(config).scan(b.Context(), "shop"))
			b.ReportMetric(time.Since(began).Seconds(), "s/scan")
			b.ReportMetric((spentBy(server).redisCPU-after.redisCPU)/1e6, "redis-s/scan")
		})
	}
}
