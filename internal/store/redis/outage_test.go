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
	"github.com/turnike/turnike/internal/testbed"
)

// brisk is for tests that wait for timeouts.
const brisk = "?timeout=500ms"

// wantDown checks that err came from the breaker, and so at once.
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

func hurried(t *testing.T, s *Store) error {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	return s.Run(ctx, charge(start, counter("c")), new(step.Result))
}

func TestAFrozenRedisIsNoticedAndComesBackUnasked(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	s, logs := openLogged(t, server.URL+brisk)
	recovers(t, s)
	eventually(t, "the store is up", s.Up)
	logs.TakeAll()
	server.Freeze()
	for calls := 1; s.Up(); calls++ {
		if _, err := count(t, s, 0); err == nil || calls > 5 {
			t.Fatalf("call %d gave %v, and the store is still up", calls, err)
		}
	}
	_, runErr := count(t, s, 1)
	_, joinErr := s.Join(t.Context(), "name", "member", start, start+1)
	_, keepErr := s.Keep(t.Context(), "name", "value")
	for _, err := range []error{runErr, joinErr, keepErr, s.Scan(t.Context(), "shop", "", nil)} {
		wantDown(t, err, server.Addr)
	}
	server.Thaw()
	eventually(t, "the return is logged", func() bool { return logs.Len() > 1 })
	if all := logs.All(); !strings.Contains(all[0].Message, "is down") || all[1].Message != "Redis is back" {
		t.Errorf("the log is %v", all)
	}
	recovers(t, s)
	wantCount(t, s, 0, 0)
}

// However long Redis stalls within the timeout, only callers whose own deadline is near are failed, and they too are charged.
func TestAStallFailsOnlyTheHurriedAndLosesNoCharge(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	s := open(t, Config{URL: server.URL + "?timeout=1m"})
	wantCount(t, s, 1, 1)
	server.Freeze()
	var group sync.WaitGroup
	for range 10 {
		group.Go(func() {
			if _, err := count(t, s, 1); err != nil {
				t.Error(err)
			}
		})
	}
	sh, _ := s.layout.Load().owner(0)
	eventually(t, "a batch is stuck", func() bool { return sh.queue.outFor(time.Now()) > 20*time.Millisecond })
	for range 10 {
		if err := hurried(t, s); !errors.Is(err, errStuck) {
			t.Errorf("the error is %v", err)
		}
	}
	if !s.Up() {
		t.Error("the store is down")
	}
	server.Thaw()
	group.Wait()
	eventually(t, "every charge is made", func() bool {
		n, _ := count(t, s, 0)
		return n == 21
	})
}

func TestFailedCallsAloneDoNotPutTheStoreDown(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	s, logs := openLogged(t, server.URL+patient)
	sh, _ := s.layout.Load().owner(0)
	for i := range int64(3) {
		before := sh.link.Load()
		for range 1000 {
			sh.saw(context.DeadlineExceeded)
		}
		eventually(t, "a probe has passed", func() bool { return sh.link.Load() != before && !sh.suspect.Load() })
		wantCount(t, s, 1, i+1)
	}
	if logs.Len() > 0 {
		t.Errorf("the log is %v", logs.All())
	}
}

func TestObserveIsToldOfEachBatch(t *testing.T) {
	server := testbed.StartRedis(t)
	var batches, programs, failures atomic.Int64
	s := open(t, Config{URL: server.URL + patient, Observe: func(took time.Duration, n int, err error) {
		batches.Add(1)
		programs.Add(int64(n))
		if err != nil || took <= 0 {
			failures.Add(1)
		}
	}})
	wantAllRun(t, s)
	server.Do("CONFIG", "SET", "maxmemory", "1")
	if _, err := count(t, s, 1); err == nil {
		t.Error("a full Redis took a charge")
	}
	if got := []int64{batches.Load(), programs.Load(), failures.Load()}; !slices.Equal(got, []int64{2, 33, 1}) {
		t.Errorf("the batches, programs and failures are %v", got)
	}
}

func TestEvictionIsWarnedOf(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t, "--rename-command", "CONFIG", "SETTINGS")
	server.Do(documentedUser(t)...)
	url := "redis://turnike:secret@" + server.Addr + patient
	for _, c := range []struct{ memory, policy, want string }{
		{"1gb", "noeviction", ""}, {"0", "allkeys-lru", ""}, {"1gb", "volatile-ttl", "quotas and other state"}, {"1gb", "allkeys-lfu", "quotas and directory rows"},
	} {
		server.Do("SETTINGS", "SET", "maxmemory", c.memory, "maxmemory-policy", c.policy)
		if _, logs := openLogged(t, url); logs.Len() != min(len(c.want), 1) || logs.FilterMessageSnippet(c.want).Len() != logs.Len() {
			t.Errorf("%v: the log is %v", c, logs.All())
		}
	}

	server.Do("SETTINGS", "SET", "maxmemory-policy", "noeviction")
	_, logs := openLogged(t, url)
	server.Do("SETTINGS", "SET", "maxmemory-policy", "allkeys-lru")
	server.Do("CLIENT", "KILL", "USER", "turnike")
	eventually(t, "reconnecting brings a warning", func() bool { return logs.FilterMessageSnippet("directory rows").Len() == 1 })

	server.Do("ACL", "SETUSER", "turnike", "-info")
	if s, logs := openLogged(t, url); !s.Up() || logs.FilterMessageSnippet("make sure").Len() != 1 {
		t.Errorf("the log is %v", logs.All())
	}
}
