package policy_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/store/redis"
	"github.com/turnike/turnike/internal/testbed"
)

// These tests are what users of other limiters have asked for.

func TestRefusedCallsSpendNothing(t *testing.T) {
	start(t, `
limits:
  - {name: group, descriptor: group, allow: 10/minute}
  - {name: special, descriptor: special, allow: 3/minute}`).
		admits(3, "[group] + [special]").refuses(2, "[group] + [special]", "special").
		allows(7, "[group]", "group")
}

func TestTwoReplicasTakeSeveralLimitsAllOrNothing(t *testing.T) {
	url := testbed.Redis(t)
	var replicas [2]*timeline
	for i := range replicas {
		store, err := redis.Open(redis.Config{URL: url + "?timeout=1m"})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = store.Close() })
		replicas[i] = (&timeline{t: t, store: store}).at("2026-10-24T12:00:00Z").load(`
limits:
  - {name: a, descriptor: A, allow: 100/hour}
  - {name: b, descriptor: B, allow: 40/hour}`)
	}
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for i := range 500 {
		callers.Go(func() {
			var d model.Decision
			if err := replicas[i%2].engine.Decide(t.Context(), request("[A] + [B]"), replicas[0].now.UnixMilli(), &d); err != nil || d.StoreErr != nil {
				t.Error(err, d.StoreErr)
			} else if d.Allowed {
				admitted.Add(1)
			}
		})
	}
	callers.Wait()
	if admitted.Load() != 40 {
		t.Fatalf("%d were admitted, want 40", admitted.Load())
	}
	replicas[0].admits(30, "[A]")
	replicas[1].allows(30, "[A]", "a")
}

func TestRaisingALimitUnblocksTheCustomer(t *testing.T) {
	start(t, `limits: {name: hourly, descriptor: customer, allow: 10/hour}`).
		admits(10, "[customer=a]").refuses(40, "[customer=a]", "hourly").
		load(`limits: {name: hourly, descriptor: customer, allow: 20/hour}`).
		allows(10, "[customer=a]", "hourly")
}

func TestSlidingWindowHoldsAcrossItsEdge(t *testing.T) {
	start(t, `limits: {name: rolling, descriptor: user, allow: 60/minute, window: sliding}`).
		at("2026-10-24T00:00:59Z").allows(60, "[user=a]", "rolling").
		at("2026-10-24T00:01:01Z").allows(1, "[user=a]", "rolling").says("retry-after", "1").
		after(time.Second).allows(1, "[user=a]", "rolling").
		at("2026-10-24T00:03:00Z").allows(60, "[user=a]", "rolling")
}

func TestBucketRefills(t *testing.T) {
	start(t, `limits: {name: burst, descriptor: user, bucket: {rate: 1/s, burst: 10}}`).
		allows(10, "[user=a]", "burst").after(3*time.Second).allows(3, "[user=a]", "burst")
}

func TestWindowOfFiveMinutes(t *testing.T) {
	start(t, `limits: {name: five, descriptor: user, allow: 100/5m}`).
		allows(100, "[user=a]", "five").says("retry-after", "300", "ratelimit-policy", `"five";q=100;w=300`).
		after(61*time.Second).refuses(1, "[user=a]", "five").
		after(240*time.Second).admits(1, "[user=a]")
}

func TestOneDescriptorHasABurstAndASustainedLimit(t *testing.T) {
	l := start(t, `
limits:
  - descriptor: database
    limits: [{name: burst, allow: 10/second}, {name: sustained, allow: 100/minute}]`)
	for range 9 {
		l.admits(10, "[database=x]").refuses(5, "[database=x]", "burst").after(time.Second)
	}
	l.admits(10, "[database=x]")
	for range 3 {
		l.refuses(15, "[database=x]", "sustained").after(time.Second)
	}
	l.admits(1, "[database=y]").at("2026-10-24T12:01:00Z").admits(10, "[database=x]")
}

func TestMonthIsTheCalendarsOrTheCustomers(t *testing.T) {
	start(t, `limits: {name: month, descriptor: user, allow: 2/month}`).
		at("2028-01-01T00:00:00Z").admits(2, "[user=a]").
		at("2028-01-31T23:59:50Z").refuses(1, "[user=a]", "month").says("retry-after", "10").
		at("2028-02-01T00:00:00Z").admits(2, "[user=a]").
		at("2028-02-29T23:59:50Z").refuses(1, "[user=a]", "month").says("retry-after", "10").
		at("2028-03-01T00:00:00Z").admits(2, "[user=a]")

	for _, renews := range []string{"31", "2026-01-31", "'users[entries.user].since'", "'users[entries.user].day'"} {
		start(t, `
tables: {users: {fields: {since: date, day: int}}}
limits: {name: month, descriptor: user, allow: 2/month, renews: `+renews+`}`, `users: {a: {since: 2026-01-31, day: 31}}`).
			at("2027-01-31T00:00:00Z").admits(2, "[user=a]").
			at("2027-02-27T23:59:59Z").refuses(1, "[user=a]", "month").
			at("2027-02-28T00:00:00Z").admits(2, "[user=a]").
			at("2027-03-30T23:59:59Z").refuses(1, "[user=a]", "month").says("retry-after", "1").
			at("2027-03-31T00:00:00Z").admits(2, "[user=a]")
	}
}

func TestCostThatIsKnownOnlyAfterwards(t *testing.T) {
	start(t, `limits: {name: tokens, descriptor: user, allow: 1000/minute, spend: always}`).
		admits(1, "[user=a]*0").refuses(1, "[user=a]*1200", "tokens").refuses(1, "[user=a]*0", "tokens").
		admits(1, "[user=b]*0").admits(1, "[user=b]*1000").refuses(1, "[user=b]*0", "tokens").
		admits(1, "[user=c]*999").admits(5, "[user=c]*0").
		refuses(1, "[user=a]*1 + [user=d]*1000", "tokens").refuses(1, "[user=d]*0", "tokens")
}

func TestCapOnRequestsInFlightFromDescriptors(t *testing.T) {
	start(t, `limits: {name: open, descriptor: user, concurrent: 2, timeout: 5s}`).
		allows(2, "[user=a]", "open").admits(1, "[user=a]*-1").allows(1, "[user=a]", "open").
		after(6*time.Second).admits(1, "[user=a]").
		admits(1, "[user=b]*-5").allows(2, "[user=b]", "open")
}

func TestNetworksAreExempt(t *testing.T) {
	start(t, `
limits:
  - name: outsiders
    descriptor: remote_address
    when: "!address(entries.remote_address).within(['192.0.2.0/24', '2001:db8::/32'])"
    allow: 2/minute`).
		admits(5, "[remote_address=192.0.2.7]").admits(5, "[remote_address=2001:db8::1]").admits(5, "[remote_address=::ffff:192.0.2.7]").
		admits(2, "[remote_address=198.51.100.9]").refuses(3, "[remote_address=198.51.100.9]", "outsiders").
		admits(2, "[remote_address=3fff::1]").refuses(1, "[remote_address=3fff::2]", "outsiders")
}

func TestCountByAPartOfThePath(t *testing.T) {
	start(t, `limits: {name: item, route: ["/abc/{id}", "/xyz/{id}"], per: params.id, allow: 2/minute}`).
		admits(1, "GET /abc/123").admits(1, "GET /xyz/123").refuses(1, "GET /abc/123?x=1", "item").
		refuses(1, "GET /abc/%3123", "item").admits(1, "GET /abc/234")
}

func TestRetryAfterIsTheLongestWait(t *testing.T) {
	for _, call := range []string{"[hour=a] + [minute=a]", "[minute=a] + [hour=a]"} {
		start(t, `
limits:
  - {name: minute, descriptor: minute, allow: 1/minute}
  - {name: hour, descriptor: hour, allow: 1/hour}`).
			after(1500*time.Millisecond).admits(1, call).says("retry-after", "").
			refuses(1, call, "hour").says("retry-after", "3599").
			after(3599*time.Second).admits(1, call)
	}
}

func TestEachLimitHasItsOwnRefusal(t *testing.T) {
	start(t, `
limits:
  - {name: burst, route: /a, allow: 1/second, refuse: slow}
  - {name: quota, route: /b, allow: 1/day, refuse: spent}
refusals:
  slow: {json: {error: slow down}}
  spent: {status: 403, text: Your quota is spent.}`).
		admits(1, "GET /a").says("body", "", "content-type", "").
		refuses(1, "GET /a", "burst").says("status", "429", "body", `{"error":"slow down"}`, "content-type", "application/json").
		allows(1, "GET /b", "quota").says("status", "403", "body", "Your quota is spent.", "content-type", "text/plain; charset=utf-8")
}

func TestShadowLimitNamesWhomItWouldRefuse(t *testing.T) {
	l := start(t, `
limits:
  - {name: trial, descriptor: user, allow: 2/minute, shadow: true}
  - {name: enforced, descriptor: user, allow: 5/minute}`)
	for _, shadowed := range []string{"", "", "trial", "trial", "trial"} {
		l.admits(1, "[user=a]").says("shadowed", shadowed, "ratelimit-policy", `"enforced";q=5;w=60`, "x-ratelimit-limit", "5")
	}
	l.refuses(2, "[user=a]", "enforced")
}
