//go:build unix

package redis

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/topology"
	"github.com/turnike/turnike/internal/testbed"
)

// shortTimeout ends the URL of a test that waits for timeouts.
const shortTimeout = "?timeout=500ms"

// wantDown checks that err is that of a shard that is down, which callers get at once.
func wantDown(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), " is down: ") || !strings.Contains(err.Error(), cause) {
		t.Errorf("the error is %v, want that of an outage, with %q", err, cause)
	}
}

func openLogged(t *testing.T, url string) (*Store, *observer.ObservedLogs) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	return open(t, Config{URL: url, Log: zap.New(core)}), logs
}

// delayOf returns how long a shard's oldest job has waited.
func delayOf(sh *shard) time.Duration {
	sh.queue.mu.Lock()
	defer sh.queue.mu.Unlock()
	return sh.queue.lag(time.Now())
}

func TestAFrozenRedisIsNoticedAndComesBackUnasked(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	s, logs := openLogged(t, server.URL+shortTimeout)
	awaitWorking(t, s)
	testbed.Await(t, "the store is up", s.Up)
	logs.TakeAll()
	server.Freeze()
	for calls := 1; s.Up(); calls++ {
		if _, err := addToCounter(t, s, 0); err == nil || calls > 5 {
			t.Fatalf("call %d gave %v, and the store is still up", calls, err)
		}
	}
	_, runErr := addToCounter(t, s, 1)
	_, addErr := s.AddToSet(t.Context(), "name", "member", start, start+1)
	_, getErr := s.GetOrSet(t.Context(), "name", "value")
	for _, err := range []error{runErr, addErr, getErr, s.Scan(t.Context(), "shop", "", nil)} {
		wantDown(t, err, server.Addr)
	}
	server.Thaw()
	testbed.Await(t, "the return is logged", func() bool { return logs.Len() > 1 })
	if all := logs.All(); !strings.Contains(all[0].Message, "is down") || all[1].Message != "Redis is back" {
		t.Errorf("the log is %v", all)
	}
	awaitWorking(t, s)
	wantCount(t, s, 0, 0)
}

// However long Redis stalls within the timeout, only jobs with little maxQueueLag fail, and those are never run.
func TestAStallFailsOnlyTheHurried(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	s := open(t, Config{URL: server.URL + "?timeout=1m"})
	wantCount(t, s, 1, 1)
	server.Freeze()
	var group sync.WaitGroup
	for range 10 {
		group.Go(func() {
			if _, err := addToCounter(t, s, 1); err != nil {
				t.Error(err)
			}
		})
	}
	sh := s.layout.Load().owner(0)
	testbed.Await(t, "a batch is stuck", func() bool { return delayOf(sh) > 20*time.Millisecond })
	hurried := &store.Job{Program: charge(start, counter("c")), Result: new(step.Result), MaxQueueLag: 10 * time.Millisecond}
	if err := s.runAndWait(hurried); !errors.Is(err, store.ErrSlow) || hurried.MayHaveRun {
		t.Errorf("the job ended as %+v", hurried)
	}
	if !s.Up() {
		t.Error("the store is down")
	}
	server.Thaw()
	group.Wait()
	testbed.Await(t, "every charge is made", func() bool {
		n, _ := addToCounter(t, s, 0)
		return n == 11
	})
}

func TestFailedCallsAloneDoNotPutTheStoreDown(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	s, logs := openLogged(t, server.URL+longTimeout)
	sh := s.layout.Load().owner(0)
	for i := range int64(3) {
		before := sh.clients.Load()
		for range 1000 {
			sh.noteOutcome(context.DeadlineExceeded)
		}
		testbed.Await(t, "a probe has passed", func() bool { return sh.clients.Load() != before && !sh.suspect.Load() })
		wantCount(t, s, 1, i+1)
	}
	if logs.Len() > 0 {
		t.Errorf("the log is %v", logs.All())
	}
}

func TestObserveIsToldOfEachBatch(t *testing.T) {
	server := testbed.StartRedis(t)
	var batches, programs, failures atomic.Int64
	s := open(t, Config{URL: server.URL + longTimeout, Observe: func(took time.Duration, n int, err error) {
		batches.Add(1)
		programs.Add(int64(n))
		if err != nil || took <= 0 {
			failures.Add(1)
		}
	}})
	wantAllRun(t, s)
	server.Do("CONFIG", "SET", "maxmemory", "1")
	if _, err := addToCounter(t, s, 1); err == nil {
		t.Error("a full Redis took a charge")
	}
	if got := []int64{batches.Load(), programs.Load(), failures.Load()}; !slices.Equal(got, []int64{2, 33, 1}) {
		t.Errorf("the batches, programs and failures are %v", got)
	}
}

func TestAFullRedisIsNotUpAndStillServesReads(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	s, logs := openLogged(t, server.URL+longTimeout)
	wantCount(t, s, 1, 1)
	server.Do("CONFIG", "SET", "maxmemory", "1")
	testbed.Await(t, "a probe finds it full", func() bool { return !s.Up() })
	if _, err := addToCounter(t, s, 1); err == nil {
		t.Error("a full Redis took a charge")
	}
	wantCount(t, s, 0, 1)
	if _, err := s.RowsHead(t.Context(), "shop"); err != nil || open(t, Config{URL: server.URL + longTimeout}).Up() {
		t.Errorf("reading rows gives %v, or a new store is up", err)
	}
	server.Do("CONFIG", "SET", "maxmemory", "0")
	wantCount(t, s, 1, 2)
	testbed.Await(t, "the store is up", s.Up)
	if logs.FilterMessageSnippet("out of memory").Len() == 0 || logs.FilterMessageSnippet("is down").Len() > 0 {
		t.Errorf("the log is %v", logs.All())
	}
}

func TestEvictionIsRefusedOrCounted(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t, "--rename-command", "CONFIG", "SETTINGS")
	server.Do(documentedUser(t)...)
	url := "redis://turnike:secret@" + server.Addr + longTimeout
	set := func(memory, policy string) {
		server.Do("SETTINGS", "SET", "maxmemory", memory, "maxmemory-policy", policy)
	}
	for _, policy := range []string{"volatile-ttl", "allkeys-lfu"} {
		set("1gb", policy)
		wantRejected(t, url, policy+", a full Redis will drop counts; set maxmemory-policy noeviction")
	}
	wantRejected(t, url+"&eviction=yes", "can only be allow")
	for _, c := range [][3]string{{"1gb", "volatile-lru", "&eviction=allow"}, {"0", "allkeys-lru"}, {"1gb", "noeviction"}} {
		set(c[0], c[1])
		if s, logs := openLogged(t, url+c[2]); !s.Up() || logs.Len() > 0 {
			t.Errorf("%v: the log is %v", c, logs.All())
		}
	}

	s, logs := openLogged(t, url)
	wantCount(t, s, 1, 1)
	set("1gb", "allkeys-lru")
	testbed.Await(t, "the change is warned of", func() bool { return logs.FilterMessageSnippet("will drop").Len() == 1 })
	wantCount(t, s, 1, 2)
	set("1", "allkeys-lru")
	testbed.Await(t, "the eviction is counted", func() bool { return s.Stats().Evictions == 1 })

	set("1gb", "allkeys-lru")
	server.Do("ACL", "SETUSER", "turnike", "-info")
	if s, logs := openLogged(t, url); !s.Up() || logs.FilterMessageSnippet("make sure").Len() != 1 {
		t.Errorf("the log is %v", logs.All())
	}
}

func TestAMasterThatReturnsGetsNewConnections(t *testing.T) {
	t.Parallel()
	first, second := testbed.StartRedis(t), testbed.StartRedis(t)
	s := open(t, Config{URL: first.URL + longTimeout})
	wantCount(t, s, 1, 1)
	for _, master := range []*testbed.RedisServer{second, first} {
		master.Do("CLIENT", "KILL", "TYPE", "normal")
		s.adopt(topology.SingleMaster(master.Addr))
	}
	wantCount(t, s, 1, 2)
}
