//go:build unix

package redis

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/storetest"
	"github.com/turnike/turnike/internal/testbed"
)

// addToCounter adds n to one counter, and returns what it then holds.
func addToCounter(t *testing.T, s *Store, n int64) (int64, error) {
	p, r := charge(start, counter("c")), new(step.Result)
	p.Writes[0].N = n
	if err := s.Run(t.Context(), p, r); err != nil {
		return 0, err
	}
	return r.Cells[0].Used, nil
}

func wantCount(t *testing.T, s *Store, n, want int64) {
	t.Helper()
	if got, err := addToCounter(t, s, n); got != want || err != nil {
		t.Fatalf("the count is %d (%v), want %d", got, err, want)
	}
}

// awaitWorking waits until both of a store's connections work, without charging anything.
func awaitWorking(t *testing.T, s *Store) {
	t.Helper()
	testbed.Await(t, "the store works", func() bool {
		_, runErr := addToCounter(t, s, 0)
		_, getErr := s.GetOrSet(t.Context(), "name", "value")
		return runErr == nil && getErr == nil
	})
}

func TestOpensWhileDownAndOutlivesRestartsAndFlushes(t *testing.T) {
	server := testbed.StartRedis(t, "--requirepass", "hunter2")
	server.Stop()
	core, logs := observer.New(zap.InfoLevel)
	s := open(t, Config{URL: "redis://:hunter2@" + server.Addr + longTimeout, Log: zap.New(core)})
	if logs.Len() != 1 {
		t.Fatalf("the log is %v, want one line", logs.All())
	}
	for range 2 {
		_, err := addToCounter(t, s, 1)
		if err == nil {
			t.Fatal("a call worked with Redis down")
		}
		for _, text := range []string{err.Error(), logs.All()[0].ContextMap()["error"].(string)} {
			if !strings.Contains(text, server.Addr) || strings.Contains(text, "hunter2") {
				t.Errorf("%q should have the address and not the password", text)
			}
		}
		server.Start()
		awaitWorking(t, s)
		wantCount(t, s, 1, 1)
		do(t, s, "SCRIPT", "FLUSH")
		wantCount(t, s, 1, 2)
		server.Stop()
	}
}

func TestAChargeThatTimedOutIsNotSentAgain(t *testing.T) {
	server := testbed.StartRedis(t)
	s, reader := open(t, Config{URL: server.URL}), open(t, Config{URL: server.URL + longTimeout})
	awaitWorking(t, s)
	server.Signal(syscall.SIGSTOP)
	if _, err := addToCounter(t, s, 1); err == nil {
		t.Fatal("a call worked with Redis frozen")
	}
	if _, err := s.AddToSet(t.Context(), "name", "member", start, start+1); err == nil {
		t.Fatal("AddToSet worked with Redis frozen")
	}
	server.Signal(syscall.SIGCONT)
	awaitWorking(t, s)
	if got, err := addToCounter(t, reader, 0); got > 1 || err != nil {
		t.Fatalf("the count is %d (%v), want at most 1", got, err)
	}
}

// plain takes 1 from each cell. It takes the script's fast path if they are counters and buckets.
func plain(cells ...step.Cell) *step.Program {
	p := &step.Program{Now: start, Domain: "shop", Cells: cells}
	for i, c := range cells {
		p.AddTest(step.Test{Cell: i, Need: 1, Capacity: 100, Rank: 1, Take: c.Kind != step.Leases})
	}
	return p
}

// The cases take turns in a small batch, a larger one, and one with more keys than the script reads at once.
func TestAnUnreadableKeyFailsOnlyItsOwnPrograms(t *testing.T) {
	s := openReal(t)
	for i, c := range []struct {
		cell    int // in everyKind
		command []string
	}{
		{0, []string{"SET", "v2 1800000100000 5"}},
		{0, []string{"SET", "1800000100000 5 7"}},
		{0, []string{"SET", "1800000100000 -5"}},
		{0, []string{"SET", "1800000100000 9007199254740992"}},
		{0, []string{"SET", "1800000100000 "}},
		{0, []string{"SET", "01800000100000 5"}},
		{0, []string{"SET", "1,2;3"}},
		{0, []string{"SET", ""}},
		{0, []string{"LPUSH", "1800000100000 5"}},
		{1, []string{"SET", "1800000100000 5"}},
		{1, []string{"SET", "1800000100000 0"}},
		{1, []string{"ZADD", "1", "a"}},
		{2, []string{"SET", "1800000000000 5 0"}},
		{3, []string{"SET", "1800000100000 5"}},
		{3, []string{"LPUSH", "a"}},
	} {
		do(t, s, "FLUSHALL")
		do(t, s, "SET", "tk1:{shop}:good", "1800000100000 0")
		key := "tk1:{shop}:" + string(everyKind[c.cell].Key)
		do(t, s, slices.Insert(slices.Clone(c.command), 1, key)...)
		before, _ := do(t, s, "DUMP", key).ToString()

		lease := func(until int64) step.Cell {
			return step.Cell{Key: []byte("slots"), Kind: step.Leases, End: start + until}
		}
		jobs := runBatch(t, s, charge(start, counter("good"), lease(1)), charge(start, counter("good"), lease(2), everyKind[c.cell]),
			charge(start, counter("good"), lease(3)), plain(counter("good"), everyKind[c.cell]), plain(manyCounters([]int{1, 20, 1100}[i%3])...))
		if jobs[0].Err != nil || jobs[2].Err != nil || jobs[1].Err == nil || !strings.Contains(jobs[1].Err.Error(), key) {
			t.Fatalf("%v: the errors are %v; %v; %v", c.command, jobs[0].Err, jobs[1].Err, jobs[2].Err)
		}
		good, _ := do(t, s, "GET", "tk1:{shop}:good").ToString()
		ids, _ := do(t, s, "ZRANGE", "tk1:{shop}:slots", "0", "-1").AsStrSlice()
		after, _ := do(t, s, "DUMP", key).ToString()
		if good != "1800000100000 2" || !slices.Equal(ids, []string{"id-1", "id-3"}) || after != before || jobs[2].Result.Cells[1].Used != 2 {
			t.Errorf("%v: Redis holds %q, %v and %q; the last result is %+v", c.command, good, ids, after, jobs[2].Result)
		}
	}
}

func TestAFullRedisTakesNoPartOfAProgram(t *testing.T) {
	s := openReal(t)
	wantCount(t, s, 1, 1)
	do(t, s, "CONFIG", "SET", "maxmemory", "1")
	if err := s.Run(t.Context(), charge(start, everyKind...), new(step.Result)); err == nil || !strings.Contains(err.Error(), "OOM") {
		t.Fatalf("the error is %v", err)
	}
	wantCount(t, s, 0, 1)

	// Once a script has written, Redis lets it finish.
	p := charge(start, counter("c"), counter("new"), counter("newer"))
	p.Writes[0].Op = step.Clear
	runBatch(t, s, p)
	if got := keys(t, s); !slices.Equal(got, []string{"tk1:{shop}:new", "tk1:{shop}:newer"}) {
		t.Errorf("the keys are %v", got)
	}
}

func wantRejected(t *testing.T, url, want string) {
	t.Helper()
	if _, err := Open(Config{URL: url}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
		t.Errorf("%s: the error is %v, want %q", url, err, want)
	}
}

func TestBadURLsAreRefusedWithoutThePassword(t *testing.T) {
	addr := testbed.StartRedis(t, "--requirepass", "right").Addr
	for url, want := range map[string]string{
		"redis://:hunter2@" + addr + longTimeout:                                        "check the user, password and database",
		"redis://nobody:hunter2@" + addr + longTimeout:                                  "check the user, password and database",
		"redis://" + addr + longTimeout:                                                 "check the user, password and database",
		"redis://:right@" + addr + "/99" + longTimeout:                                  "check the user, password and database",
		"redis+cluster://:right@" + addr + longTimeout:                                  "not part of a Cluster",
		"redis+sentinel://" + addr + "/main" + longTimeout + "&sentinel_password=right": "for one server",
		"redis://:hunter2%@" + addr:                                                     "cannot be read",
		"redis://" + addr + "/hunter2@" + addr:                                          "cannot be read",
		"redis://" + addr + "#hunter2@" + addr:                                          "cannot be read",
		"redis://" + addr + "?hunter2@" + addr:                                          "cannot be read",
		"redis:hunter2@" + addr:                                                         "cannot be read",
		"http://:hunter2@" + addr:                                                       "cannot be read",
		"redis://:hunter2@" + addr + "/first":                                           "cannot be read",
		"redis://:hunter2@" + addr + "?timeout=200":                                     "such as 500ms",
		"redis://:hunter2@" + addr + "?max_retries=3":                                   "unknown option",
		"redis://" + addr + "?password=hunter2&timeout=":                                "unknown option",
	} {
		wantRejected(t, url, want)
	}
	wantCount(t, open(t, Config{URL: "redis://:right@" + addr + "/3" + longTimeout}), 1, 1)
}

// documented returns what a pattern's groups match in the manual.
func documented(t *testing.T, pattern string) string {
	t.Helper()
	page, err := os.ReadFile("../../../docs/stores.md")
	if err != nil {
		t.Fatal(err)
	}
	groups := regexp.MustCompile(pattern).FindStringSubmatch(string(page))
	if groups == nil {
		t.Fatalf("the page has no %s", pattern)
	}
	return strings.Join(groups[1:], " ")
}

func documentedUser(t *testing.T) []string {
	return strings.Fields("ACL SETUSER turnike on >secret " + documented(t, "An ACL user needs `(.*?)`,\\s+and `(.*?)`"))
}

func TestTheDocumentedACLIsEnough(t *testing.T) {
	server := testbed.StartRedis(t)
	admin := open(t, Config{URL: server.URL + longTimeout})
	do(t, admin, documentedUser(t)...)
	url := "redis://turnike:secret@" + server.Addr + longTimeout
	s := open(t, Config{URL: url})
	storetest.Run(t, func(t *testing.T) store.Store {
		do(t, admin, "FLUSHALL")
		return s
	})
	scratch := open(t, Config{URL: url + "&protocol=2", Scratch: true})
	writeEveryKind(t, scratch)
	if err := scratch.Close(); err != nil {
		t.Error(err)
	}
}
