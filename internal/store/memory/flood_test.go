package memory_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/ratelimit"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/store/storetest"
	"github.com/turnike/turnike/internal/testbed/testpolicy"
)

const (
	flooded = `domain: shop
limits:
  - {name: banned, route: /ban, per: ip, penalty: 30m}
  - {name: banning, route: /ban, rank: 2, per: ip, allow: 1/second, escalate: {steps: [{after: 1, start: banned}]}}
  - {name: step, route: /step, per: ip, allow: 1/second, escalate: {steps: [{after: 1, allow: 0, for: 10m}]}}
  - {name: quota, route: /quota, per: ip, allow: 100/month}
  - {name: charged, route: /charged, per: ip, allow: 100/hour, charge: response.status == 200}
  - {name: flood, route: /flood, per: ip, %s}
`
	theirs = `domain: theirs
descriptors:
  - {key: /theirs, rate_limit: {unit: hour, requests_per_unit: 100}}
  - {key: /flood, rate_limit: {unit: day, requests_per_unit: 1000}}
`
)

// The victim comes once the protected part is full, so only its eviction priorities keep it.
func TestOneOffCallersPushOutNoPenaltyAndNoWellUsedQuota(t *testing.T) {
	for _, flood := range []string{
		"allow: 1000/day, charge: response.status == 200", "allow: 1/hour", "allow: 1/month", "allow: 10/month, cost: 10", "cooldown: 2m",
		"cooldown: 24h, restart: response.status == 200", "bucket: {rate: 0.00001, burst: 5}, charge: response.status == 200",
	} {
		t.Run(flood, func(t *testing.T) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			own, err := planner.Parse("shop.yaml", fmt.Appendf(nil, flooded, flood))
			check(err)
			other, err := ratelimit.Parse("theirs.yaml", []byte(theirs))
			check(err)
			s := memory.Bounded(1000)
			now := int64(storetest.Start)
			e, err := engine.New(engine.Config{Store: s, Planners: []engine.Planner{own, other}})
			check(err)
			var remaining int64
			ask := func(domain, path string, caller int) bool {
				address := netip.AddrFrom4([4]byte{10, 0, byte(caller >> 8), byte(caller)})
				req, d := &model.Request{Domain: domain, Method: "GET", Path: path, Address: address}, new(model.Decision)
				if domain == "theirs" {
					req.Descriptors = []model.Descriptor{{Hits: 1, Entries: []model.Entry{{Key: path, Value: address.String()}}}}
				}
				check(e.Decide(t.Context(), req, now, d))
				if len(d.Receipt.Data) > 0 {
					check(testpolicy.Domain(t, e, domain).Settle(t.Context(), d.Receipt.Data, &model.Outcome{Status: 200}, now))
				}
				if len(d.Limits) > 0 {
					remaining = d.Limits[0].Remaining
				}
				return d.Allowed
			}
			callers := func(from, to int) {
				for caller := from; caller < to; caller++ {
					ask("shop", "/flood", caller)
					ask("theirs", "/flood", caller)
				}
			}
			victim := map[string]string{"/ban": "shop", "/step": "shop", "/quota": "shop", "/charged": "shop", "/theirs": "theirs"}

			callers(1, 800)
			for path, domain := range victim {
				ask(domain, path, 0)
				afterFirst := remaining
				ask(domain, path, 0)
				if remaining == afterFirst {
					ask(domain, path, 0) // A full store may evict a cell at its first write.
				}
				for range 97 {
					ask(domain, path, 0)
				}
			}
			callers(800, 3000)
			now += 2000
			for path, domain := range victim {
				punished := path == "/ban" || path == "/step"
				if first, second := ask(domain, path, 0), ask(domain, path, 0); first == punished || second || s.Stats().Evictions == 0 {
					t.Errorf("%s admits %t and then %t, after %d evictions", path, first, second, s.Stats().Evictions)
				}
			}
		})
	}
}
