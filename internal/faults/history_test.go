//go:build unix

package faults_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/testbed"
)

const aloneHistoryPolicy = `
domain: shop
limits:
  - {name: synced, host: synced, allow: 100/3000d, keep: 1d, sync: 100ms}
  - {name: passing, host: passing, allow: 2/3000d, keep: 1d, outage: pass}
`

func TestWhatIsAdmittedAloneReachesTheHistory(t *testing.T) {
	redis := testbed.StartRedis(t)
	r := startReplica(t, "--policy="+writeTempFile(t, "shop.yaml", aloneHistoryPolicy), "--store="+redis.URL+longRedisTimeout)
	admitSeven := func(limit string) {
		for range 7 {
			if !must(r.decide(shopRequest(limit, "/")))(t).Allowed {
				t.Fatalf("%s refused a request", limit)
			}
		}
	}
	awaitSeven := func(limit string) {
		testbed.Await(t, "the history of "+limit+" has 7 requests", func() bool {
			history, err := r.post("/v1/usage/history", api.HistoryCall{Domain: "shop", Limit: limit})
			return err == nil && strings.HasSuffix(history, ",7,false\n")
		})
	}

	admitSeven("synced")
	awaitSeven("synced")
	if r.Metrics()[`turnike_decided_alone_total{cause="sync"}`] != 7 {
		t.Errorf("sync did not decide from memory:\n%s", must(r.callAPI(http.MethodGet, "/metrics", ""))(t))
	}

	redis.Stop()
	r.awaitStoreDown()
	admitSeven("passing")
	redis.Start()
	awaitSeven("passing")
}
