package policy_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/cache"
	"github.com/turnike/turnike/internal/store/memory"
)

var errRedisDown = errors.New("down")

// fakeRedis is a store.Remote on the memory store. It leaves backlogs to travel with the next request for their cell.
type fakeRedis struct {
	*memory.Store

	mu sync.Mutex
	// failure, unless it is nil, is what every job gets without running.
	failure error
	jobsRun uint64
}

func (f *fakeRedis) IsHealthy(string, uint8) bool { return false }

func (f *fakeRedis) LongestJob() time.Duration { return time.Hour }

func (f *fakeRedis) Start(jobs ...*store.Job) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, job := range jobs {
		job.Err = f.failure
		if f.failure == nil {
			f.jobsRun++
			job.SendNumber = f.jobsRun
			job.Err = f.Run(context.Background(), job.Program, job.Result)
		}
		job.Done()
	}
}

func (f *fakeRedis) failWith(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = err
}

// startOnRedis is start for a replica that keeps a copy of the counts in Redis.
func startOnRedis(t *testing.T, text string) (*timeline, *fakeRedis) {
	redis := &fakeRedis{Store: memory.New()}
	l := (&timeline{t: t}).at("2026-10-24T12:00:00Z")
	began := l.now.UnixMilli()
	l.store = cache.New(redis, cache.Config{MaxCells: 3000, Now: func() int64 { return began }})
	t.Cleanup(func() { l.must(l.store.Close()) })
	return l.load(text), redis
}

// onRedisAlone returns a timeline that sees only what has reached Redis.
func (l *timeline) onRedisAlone(redis *fakeRedis, text string) *timeline {
	return (&timeline{t: l.t, store: redis.Store, now: l.now}).load(text)
}

// Each of these admits three requests.
var limitsOfThree = []string{
	"allow: 3/hour",
	"allow: 3/hour, window: first-use",
	"allow: 3/hour, window: sliding",
	"bucket: {rate: 0.001, burst: 3}",
	"concurrent: 3, timeout: 1m",
}

func TestEachOutageSettingOnEachKindOfLimit(t *testing.T) {
	for _, limit := range limitsOfThree {
		t.Run(limit, func(t *testing.T) {
			afterOneRequest := func(outage string, failure error) *timeline {
				l, redis := startOnRedis(t, "limits: [{name: a, "+limit+", outage: "+outage+"}]")
				l.admits(1, "GET /")
				redis.failWith(failure)
				return l
			}
			afterOneRequest("local", errRedisDown).allows(2, "GET /", "a")
			afterOneRequest("pass", errRedisDown).admits(9, "GET /").says("ratelimit", "")
			afterOneRequest("refuse", errRedisDown).refuses(9, "GET /", "unavailable").says("status", "503")

			afterOneRequest("local", store.ErrSlow).allows(2, "GET /", "a")
			afterOneRequest("pass", store.ErrSlow).allows(2, "GET /", "a")
			afterOneRequest("refuse", store.ErrSlow).refuses(9, "GET /", "unavailable")
		})
	}
}

func TestACallerThatWasRefusedAgainAndAgainPassesInAnOutageToo(t *testing.T) {
	l, redis := startOnRedis(t, "limits: [{name: a, allow: 1/hour, outage: pass}]")
	l.admits(1, "GET /").refuses(30, "GET /", "a")
	redis.failWith(errRedisDown)
	l.after(250*time.Millisecond).admits(30, "GET /")
}

func TestMixedOutageSettingsInOneRequest(t *testing.T) {
	l, redis := startOnRedis(t, `
limits:
  - {name: loose, allow: 1/hour, outage: pass}
  - {name: own, allow: 3/hour}
  - {name: paid, route: /paid, allow: 9/hour, outage: refuse}
  - {name: trial, allow: 1/hour, outage: refuse, shadow: true}`)
	redis.failWith(errRedisDown)

	l.refuses(5, "GET /paid", "unavailable") // These take nothing from "own".
	l.admits(3, "GET /")
	if header := l.last.Headers.Get("ratelimit"); strings.Contains(header, "loose") || !strings.Contains(header, "own") {
		t.Errorf("the header is %s", header)
	}
	l.refuses(1, "GET /", "own").refuses(1, "GET /paid", "own")
}

func TestADenialAndAnAllowanceOfZeroNeedNoRedis(t *testing.T) {
	for _, outage := range []string{"local", "pass", "refuse"} {
		t.Run(outage, func(t *testing.T) {
			l, redis := startOnRedis(t, "outage: "+outage+`
limits:
  - {name: all, allow: 9/hour}
  - {name: denied, route: /denied, deny: true}
  - {name: zero, route: /zero, allow: 0/hour}
  - {name: computed, route: /computed, allow: "(method == 'GET' ? 0 : 5) / hour"}`)
			redis.failWith(errRedisDown)
			l.refuses(20, "GET /denied", "denied").refuses(20, "GET /zero", "zero").refuses(20, "GET /computed", "computed")
		})
	}
}

func TestAnOverrideOfZeroNeedsNoRedis(t *testing.T) {
	for _, limit := range limitsOfThree {
		for _, outage := range []string{"local", "pass", "refuse"} {
			t.Run(limit+", "+outage, func(t *testing.T) {
				l, redis := startOnRedis(t, "limits: [{name: a, per: ip, "+limit+", outage: "+outage+"}]")
				rows := replica.New(replica.Config{Store: memory.New()})
				t.Cleanup(rows.Close)
				rows.Attach(map[string]*directory.Directory{"test": l.policy.Directory()})
				block := replica.Input{ID: "a:198.51.100.7", Fields: []byte(`{"allow":0}`)}
				l.must(rows.Put(t.Context(), "test", directory.OverridesTable, block))
				redis.failWith(errRedisDown)
				l.refuses(3, "GET /", "a")
			})
		}
	}
}

func TestABanInAnOutage(t *testing.T) {
	const limits = `
limits:
  - {name: a, per: ip, allow: 1/hour, escalate: {steps: [{after: 1, start: ban}]}}
  - {name: ban, per: ip, penalty: 2h}`

	l, redis := startOnRedis(t, limits)
	redis.failWith(errRedisDown)
	l.admits(1, "GET /").decide(request("GET /"))
	l.refuses(3, "GET /", "ban")

	l, redis = startOnRedis(t, "outage: pass"+limits)
	l.admits(1, "GET /").decide(request("GET /"))
	l.refuses(1, "GET /", "ban")
	redis.failWith(errRedisDown)
	l.admits(3, "GET /")

	// What passes in an outage earns no ban either.
	l.admits(9, "GET / | ip 192.0.2.9")
	redis.failWith(nil)
	l.admits(1, "GET / | ip 192.0.2.9")
}

func TestACooldownInAnOutage(t *testing.T) {
	l, redis := startOnRedis(t, `
limits:
  - {name: a, route: /a, cooldown: 1h}
  - {name: b, route: /b, cooldown: 1h, outage: pass}`)
	redis.failWith(errRedisDown)
	l.allows(1, "GET /a", "a").admits(3, "GET /b")
	redis.failWith(nil)
	l.refuses(1, "GET /a", "a")
}

func TestRefundsAndChargesInAnOutageReachRedis(t *testing.T) {
	for _, limit := range limitsOfThree[:4] {
		t.Run(limit, func(t *testing.T) {
			text := "limits: [{name: a, " + limit + ", refund: response.status == 500}]"
			l, redis := startOnRedis(t, text)
			before := l.decide(request("GET /"))
			redis.failWith(errRedisDown)
			l.ends(before, 500).ends(l.decide(request("GET /")), 500).admits(1, "GET /")
			redis.failWith(nil)
			l.admits(1, "GET /")
			l.onRedisAlone(redis, text).allows(1, "GET /", "a")

			text = "limits: [{name: a, " + limit + ", charge: 2}]"
			l, redis = startOnRedis(t, text)
			redis.failWith(errRedisDown)
			l.ends(l.decide(request("GET /")), 200)
			redis.failWith(nil)
			l.ends(l.decide(request("GET /")), 200)
			l.onRedisAlone(redis, text).refuses(1, "GET /", "a")
		})
	}
}

func TestSyncDecidesAloneUnlessAnotherLimitIsExact(t *testing.T) {
	for _, limit := range limitsOfThree[:4] {
		t.Run(limit, func(t *testing.T) {
			text := "limits: [{name: a, " + limit + ", sync: 1s}, {name: exact, route: /exact, allow: 9/hour}]"
			l, redis := startOnRedis(t, text)
			l.admits(1, "GET /")
			if redis.jobsRun > 0 {
				t.Error("Redis was asked")
			}
			// Another replica takes one. Redis then decides, on both replicas' counts.
			l.onRedisAlone(redis, text).admits(1, "GET /")
			l.allows(1, "GET /exact", "a").refuses(1, "GET /", "a")
		})
	}
}

func TestMistakesWithSync(t *testing.T) {
	for limit, want := range map[string]string{
		"allow: 9/hour, sync: 99ms":               "from 100ms to 1m",
		"allow: 9/hour, sync: 61s":                "from 100ms to 1m",
		"allow: 9/hour, sync: 0s":                 "0s",
		"allow: 9/hour, sync: true":               "true",
		"allow: 9/hour, sync: 1s, outage: refuse": "`outage: refuse` forbids",
		"allow: 9/hour, sync: 1s, borrow: true":   "neither `borrow` nor `escalate`",
		"concurrent: 2, timeout: 1m, sync: 1s":    "`sync`",
		"cooldown: 1m, sync: 1s":                  "`sync`",
		"deny: true, sync: 1s":                    "`sync`",

		"allow: 9/hour, sync: 1s, escalate: {steps: [{after: 2, allow: 1, for: 1h}]}": "neither `borrow` nor `escalate`",
	} {
		_, err := policy.Parse("test.yaml", []byte("domain: test\nlimits: [{name: a, "+limit+"}]"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", limit, err, want)
		}
	}
}
