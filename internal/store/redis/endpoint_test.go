//go:build unix

package redis

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/storetest"
	"github.com/turnike/turnike/internal/testbed"
)

const redisProxyConfig = `
static_resources:
  listeners:
  - address: {socket_address: {address: 127.0.0.1, port_value: %s}}
    filter_chains:
    - filters:
      - name: redis
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.redis_proxy.v3.RedisProxy
          stat_prefix: redis
          settings: {op_timeout: 20s, enable_hashtagging: %t}
          downstream_auth_passwords: [{inline_string: secret}]
          prefix_routes: {catch_all_route: {cluster: shards}}
  clusters:
  - name: shards
    lb_policy: RING_HASH
    load_assignment:
      cluster_name: shards
      endpoints:
      - lb_endpoints:
        - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %s}}}
        - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %s}}}
`

// startRedisProxy returns the URL of an Envoy with two servers behind it.
func startRedisProxy(t *testing.T, hashTags bool) (string, []*testbed.RedisServer) {
	servers := []*testbed.RedisServer{testbed.StartRedis(t), testbed.StartRedis(t)}
	addr := testbed.FreeAddr(t)
	testbed.Envoy(t, fmt.Appendf(nil, redisProxyConfig, port(addr), hashTags, port(servers[0].Addr), port(servers[1].Addr)), addr)
	return "redis://:secret@" + addr + longTimeout, servers
}

// disguise returns the URL of a relay to a server, which replaces some text in the server's replies.
func disguise(t *testing.T, server *testbed.RedisServer, text, replacement string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })

	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		upstream, err := net.Dial("tcp", server.Addr)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(upstream, client)
			_ = upstream.Close()
		}()
		buffer := make([]byte, 64<<10)
		for {
			n, err := upstream.Read(buffer)
			if err != nil {
				return
			}
			_, _ = client.Write(bytes.ReplaceAll(buffer[:n], []byte(text), []byte(replacement)))
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	return "redis://" + listener.Addr().String() + longTimeout
}

// wantExactAcrossTags charges every partition in batches that each start with another, and then lists them.
func wantExactAcrossTags(t *testing.T, s *Store) {
	t.Helper()
	for round := range step.Partitions {
		programs, results := make([]step.Program, step.Partitions), make([]step.Result, step.Partitions)
		for i := range programs {
			programs[i] = *charge(start, counter("c"))
			programs[i].Partition = uint8(1 + (round+i)%step.Partitions)
		}
		if err := s.RunAll(t.Context(), programs, results); err != nil {
			t.Fatal(err)
		}
		for i := range results {
			if used := results[i].Cells[0].Used; used != int64(round+1) {
				t.Fatalf("partition %d has %d, want %d", programs[i].Partition, used, round+1)
			}
		}
	}

	listed := map[uint8]bool{}
	err := s.Scan(t.Context(), "shop", "", func(partition uint8, _ string) error {
		listed[partition] = true
		return nil
	})
	if err != nil || len(listed) != step.Partitions {
		t.Errorf("the scan found %d partitions: %v", len(listed), err)
	}
}

func TestShardsBehindEnvoy(t *testing.T) {
	t.Parallel()
	url, servers := startRedisProxy(t, true)
	flush := func() {
		for _, server := range servers {
			server.Do("FLUSHALL")
		}
	}
	s := open(t, Config{URL: url})
	wantExactAcrossTags(t, s)
	storetest.Run(t, func(*testing.T) store.Store {
		flush()
		return s
	})

	flush()
	scratch := open(t, Config{URL: url, Scratch: true})
	wantExactAcrossTags(t, scratch)
	if err := scratch.Close(); err != nil {
		t.Error(err)
	}
	for _, server := range servers {
		if left, _ := server.Do("DBSIZE").AsInt64(); left != 0 {
			t.Errorf("%d scratch keys are left", left)
		}
	}
	wantRejected(t, strings.Replace(url, "secret", "hunter2", 1), "check the user, password")
}

func TestAProxyThatIgnoresHashTagsIsRefused(t *testing.T) {
	t.Parallel()
	url, _ := startRedisProxy(t, false)
	wantRejected(t, url, "enable_hashtagging")
}

func TestAClusterThatSaysStandalone(t *testing.T) {
	t.Parallel()
	node := testbed.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", port(testbed.FreeAddr(t)))
	node.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	s := open(t, Config{URL: disguise(t, node, "$7\r\ncluster\r\n", "$10\r\nstandalone\r\n")})
	awaitWorking(t, s)
	if s.layout.Load().cluster {
		t.Fatal("the disguise has failed")
	}
	wantExactAcrossTags(t, s)

	// This is a database that was one server when it was identified.
	node.Do("FLUSHALL")
	s.layout.Load().owner(0).setEndpointKind(oneServer)
	wantExactAcrossTags(t, s)
}

func TestOnlyAProvenServerGetsMixedTags(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	server.Do(documentedUser(t)...)
	callsFor := func(url string) int {
		other := charge(start, counter("c"))
		other.Domain = "other"
		jobs := []*job{{Job: &store.Job{Program: charge(start, counter("c"))}}, {Job: &store.Job{Program: other}}}
		return len(open(t, Config{URL: url}).layout.Load().owner(0).encodeEvals(&batch{jobs: jobs}))
	}

	url := "redis://turnike:secret@" + server.Addr + longTimeout
	if calls := callsFor(url); calls != 1 {
		t.Errorf("one server gets %d calls", calls)
	}
	server.Do("ACL", "SETUSER", "turnike", "-info")
	if calls := callsFor(url); calls != 2 {
		t.Errorf("a server that does not tell its id gets %d calls", calls)
	}
	wantExactAcrossTags(t, open(t, Config{URL: url}))
}
