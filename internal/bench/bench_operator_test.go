//go:build linux

package bench_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/testbed"
)

// operatorPolicy has a limit that counts per two values, so that finding all of a caller's counts takes a scan.
const operatorPolicy = `
domain: shop
tables:
  keys: {secret: true, fields: {customer: string}}
let:
  customer: keys[bearer].customer
partition: customer
limits:
  - when: has(keys[bearer].customer)
    per: customer
    limits:
      - {name: month, allow: 1000/month, keep: 400d}
      - {name: credits, route: GET /report, balance: true}
      - {name: logins, route: POST /login, per: [customer, ip], allow: 5/minute}
`

// BenchmarkOperators times the operators' calls to the HTTP API, with Redis 2 ms away.
// Each customer has a key, a count and a period of history.
func BenchmarkOperators(b *testing.B) {
	for _, customers := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("customers=", customers), func(b *testing.B) { benchmarkOperators(b, customers) })
	}
}

func benchmarkOperators(b *testing.B, customers int) {
	var network testbed.Network
	network.SetRoundTrip(2 * time.Millisecond)
	storeURL := "redis://127.0.0.1:" + network.PortTo(b, testbed.StartRedis(b).Addr) + "?timeout=5s"
	server := testbed.StartReplica(b, "--policy", writeTempFile(b, "shop.yaml", operatorPolicy), "--store", storeURL)

	timeCall := func(name, route, body, want string) {
		reportMillis(b, name+"-ms", func() { callAPI(b, server, route, body, want) })
	}
	keys := "id,customer\n" + numberedLines(customers, "key-%[1]d,c%[1]d\n")
	timeCall("sync", "POST /v1/sync/shop/keys?whole=true", keys, fmt.Sprint(customers))
	serveEachCustomer(b, server, customers)

	const one = `{"domain":"shop","caller":"c7"}`
	lastCustomer := fmt.Sprintf("month,c%d,", customers-1)
	timeCall("show-limit", "POST /v1/usage/show", `{"domain":"shop","caller":"c7","limit":"month"}`, `"used":1`)
	timeCall("show", "POST /v1/usage/show", one, `"used":1`)
	timeCall("credit", "POST /v1/credit/add", `{"domain":"shop","limit":"credits","caller":"c7","amount":5,"id":"a"}`, "5")
	timeCall("history-one", "POST /v1/usage/history", one, "month,c7,")
	timeCall("history", "POST /v1/usage/history", `{"domain":"shop"}`, lastCustomer)
	timeCall("export", "GET /v1/usage/export?domain=shop", "", "month,window,c7,1,")
	counts := "limit,caller,used\n" + numberedLines(customers, "month,c%d,5\n")
	timeCall("import", "POST /v1/usage/import?domain=shop", counts, fmt.Sprint(customers))

	hideNsPerOp(b)
	b.ReportMetric(peakResidentBytes(b, server)/(1<<20), "peak-MiB")
}

// numberedLines repeats a format with each number from 0 to count-1.
func numberedLines(count int, format string) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, format, i)
	}
	return lines.String()
}

// serveEachCustomer makes one request with each customer's key.
func serveEachCustomer(b *testing.B, server *testbed.Replica, customers int) {
	next := 0
	w := workload{name: "shop", policy: operatorPolicy}
	w.nextRequest = func() *request {
		r := newGet(next, "/")
		r.addHeader("authorization", fmt.Sprint("Bearer key-", next))
		next++
		return r
	}
	// The load has one connection, so only one goroutine uses next.
	fill := grpcLoad(server.GRPC, w.install(b).rlsCalls(), pacing{keepOpen: busyInFlight})
	must(fill(customers))(b)
}

// callAPI makes a call that must succeed, and whose answer must contain want.
func callAPI(b *testing.B, server *testbed.Replica, route, body, want string) {
	b.Helper()
	method, path, _ := strings.Cut(route, " ")
	call := must(http.NewRequestWithContext(b.Context(), method, "http://"+server.HTTP+path, strings.NewReader(body)))(b)
	response, err := http.DefaultClient.Do(call)
	check(b, err)
	defer response.Body.Close()

	answer := string(must(io.ReadAll(response.Body))(b))
	if response.StatusCode != http.StatusOK || !strings.Contains(answer, want) {
		b.Fatalf("%s: got %s, want %q in: %.300s", route, response.Status, want, answer)
	}
}
