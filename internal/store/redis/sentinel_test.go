//go:build unix

package redis

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store/redis/topology"
	"github.com/turnike/turnike/internal/store/storetest"
	"github.com/turnike/turnike/internal/testbed"
)

func TestSentinel(t *testing.T) {
	t.Parallel()
	set := testbed.StartSentinelsWith(t, "hunter2", "hunter3+")
	options := "&password_file=" + writeFile(t, "", "hunter2\n") + "&sentinel_password_file=" + writeFile(t, "", "hunter3+\n")

	first := set.Sentinels[0].Addr
	wantRejected(t, set.URL+longTimeout+"&sentinel_password=hunter2", "check sentinel_username and sentinel_password")
	wantRejected(t, set.URL+longTimeout+"&sentinel_password=hunter3+", "check the user, password and database")
	wantRejected(t, "redis+sentinel://"+first+"/nobody"+longTimeout+options, "check the master's name")
	wantRejected(t, "redis://:hunter3+@"+first+longTimeout, "write redis+sentinel://")

	for _, sentinel := range set.Sentinels {
		sentinel.Do(strings.Fields("ACL SETUSER turnike on >secret " + documented(t, "On Sentinels it needs `(.*?)`"))...)
	}
	storetest.Race(t, open(t, Config{URL: set.URL + "/2" + longTimeout + options}),
		open(t, Config{URL: "redis://:hunter2@" + first + "/2" + longTimeout + "&master_set=turnike&sentinel_username=turnike&sentinel_password=secret"}))

	// The only Sentinel in the URL stops, and the store goes on with those it named.
	s := open(t, Config{URL: "redis+sentinel://" + first + "/turnike" + shortTimeout + options})
	l := startLoad(t, []*Store{s}, 0)
	awaitMaster := func(master *testbed.RedisServer) {
		t.Helper()
		testbed.Await(t, "the store follows the master", func() bool { return s.layout.Load().shards[master.Addr] != nil && s.Up() })
		l.awaitProgress(0)
	}
	set.Sentinels[0].Stop()
	awaitMaster(set.FailOver())
	set.Sentinels[0].Start()

	set.Settle()
	frozen := set.Master()
	frozen.Freeze()
	awaitMaster(set.Master())
	frozen.Thaw()

	set.Settle()
	set.Master().Stop()
	awaitMaster(set.Master())
	l.wantNoneTwice(t, s)
}

func TestCallsThatWaitForAFrozenMasterGoToItsSuccessor(t *testing.T) {
	t.Parallel()
	set := testbed.StartSentinels(t)
	s, old := open(t, Config{URL: set.URL + "?timeout=2m"}), set.Master()
	sh := s.layout.Load().owner(0)
	old.Freeze()
	done := make(chan error, 2)
	run := func(key string) { done <- s.Run(t.Context(), charge(start, counter(key)), new(step.Result)) }
	sh.queue.observeProbe(0) // With one batch out at a time, the second call waits for the first.
	go run("sent")
	testbed.Await(t, "the first is out", func() bool { return delayOf(sh) > 0 })
	go run("waiting")
	successor := set.Master()
	testbed.Await(t, "the store follows the master", func() bool { return s.layout.Load().shards[successor.Addr] != nil })
	old.Thaw()
	_, _ = <-done, <-done // Sentinel may cut the first call's connection.
	if n, _ := successor.Do("EXISTS", "tk1:{shop}:waiting").AsInt64(); n != 1 {
		t.Error("the charge that waited is lost")
	}
}

func TestAPromotedReplicaIsFollowedBeforeSentinelNamesIt(t *testing.T) {
	t.Parallel()
	set := testbed.StartSentinels(t)
	leader, old := set.Sentinels[0], set.Master()
	leader.Do(strings.Fields("ACL SETUSER turnike on >secret " + documented(t, "On Sentinels it needs `(.*?)`"))...)
	// From here on the leader cannot see that its failover has worked, and does not give it up.
	leader.Do("SENTINEL", "SET", testbed.SentinelMaster, "failover-timeout", "600000", "down-after-milliseconds", "600000")
	s := open(t, Config{URL: "redis+sentinel://" + leader.Addr + "/turnike" + longTimeout + "&sentinel_username=turnike&sentinel_password=secret"})
	for _, other := range set.Sentinels[1:] {
		other.Stop()
	}
	replica := set.Servers[1-slices.Index(set.Servers, old)]
	leader.Do("SENTINEL", "DEBUG", "info-period", "600000")
	replica.Do("ACL", "SETUSER", "default", "-info")
	leader.Do("SENTINEL", "FAILOVER", testbed.SentinelMaster)

	testbed.Await(t, "the store follows the replica", func() bool { return s.layout.Load().shards[replica.Addr] != nil })
	wantCount(t, s, 1, 1)
	named, _ := leader.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", testbed.SentinelMaster).AsStrSlice()
	if n, _ := replica.Do("DBSIZE").AsInt64(); n != 1 || named[1] != port(old.Addr) {
		t.Errorf("the replica has %d keys, and Sentinel names %v", n, named)
	}

	// Each search makes a connection to the new master, which every process would otherwise flood as it takes over.
	finder := topology.NewFinder(s.target)
	defer finder.Close()
	if view, err := finder.Find(); err != nil || view.FailoverPending {
		t.Errorf("the view is %+v (%v), want one with no failover pending", view, err)
	}
}

func TestAChargeThatADemotedMasterRefusedIsMadeOnce(t *testing.T) {
	t.Parallel()
	server, elsewhere := testbed.StartRedis(t), testbed.StartRedis(t)
	elsewhere.Stop()
	s := open(t, Config{URL: server.URL + longTimeout})
	wantCount(t, s, 1, 1)

	// The charge is held up on its way, so that it meets the replica before a probe does.
	server.Do("CLIENT", "PAUSE", "60000", "WRITE")
	done := make(chan error, 1)
	go func() { done <- s.Run(t.Context(), charge(start, everyKind...), new(step.Result)) }()
	sh := s.layout.Load().owner(0)
	testbed.Await(t, "the charge is out", func() bool { return delayOf(sh) > 0 })
	server.Do("REPLICAOF", host(elsewhere.Addr), port(elsewhere.Addr))
	server.Do("CLIENT", "UNPAUSE")

	testbed.Await(t, "the store is down", func() bool { return !s.Up() })
	_, err := addToCounter(t, s, 1)
	wantDown(t, err, "READONLY")
	server.Do("REPLICAOF", "NO", "ONE")
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	wantCount(t, s, 0, 2)
}

func port(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

func host(addr string) string { return addr[:strings.LastIndexByte(addr, ':')] }
