//go:build unix

package faults_test

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/testbed"
)

// billingPeriod stands in for the months and days of examples/saas.
const billingPeriod = time.Second

// TestBilling runs examples/saas under load, kills a replica, freezes Redis, and compares the history with what the
// upstream served. A period may differ only by the requests that the start of a fault caught.
// prepaid_test.go adds a customer who pays with credit, and the receiver of notices.
func TestBilling(t *testing.T) {
	onRedis := func(t *testing.T, url string, servers ...*testbed.RedisServer) {
		b := startBilling(t, url+"?timeout=1s", 3)
		b.run(b.killReplica, func() { b.freezeRedis(servers) })
	}
	runTogether(t, map[string]func(*testing.T){
		"one": func(t *testing.T) {
			redis := testbed.StartRedis(t)
			onRedis(t, redis.URL, redis)
		},
		"sentinel": func(t *testing.T) {
			sentinels := testbed.StartSentinels(t)
			for _, sentinel := range sentinels.Sentinels {
				sentinel.Do("SENTINEL", "SET", testbed.SentinelMaster, "down-after-milliseconds", longFailureTimeout)
			}
			onRedis(t, sentinels.URL, sentinels.Master())
		},
		"cluster": func(t *testing.T) {
			cluster := testbed.StartCluster(t, 0, "--cluster-node-timeout", longFailureTimeout)
			onRedis(t, cluster.URL, cluster.Nodes...)
		},
		"embedded": func(t *testing.T) {
			b := startBilling(t, "file:"+t.TempDir(), 1)
			b.run(b.killReplica)
		},
		"memory": func(t *testing.T) { startBilling(t, "memory", 1).run() },
	})
}

// customerPeriod names a row of an invoice. end is in Unix milliseconds.
type customerPeriod struct {
	customer string
	end      int64
}

func periodAt(customer string, at time.Time) customerPeriod {
	return customerPeriod{customer: customer, end: at.Truncate(billingPeriod).Add(billingPeriod).UnixMilli()}
}

// stretch is a length of time on the clock.
type stretch struct{ from, to time.Time }

// billedRequest is a request as its client saw it.
type billedRequest struct {
	customer string
	stretch
}

// billing is a deployment of examples/saas, with an upstream that keeps a tally.
type billing struct {
	*deployment
	prepaid
	// onsets has the time from the start of each fault until all parts had noticed it.
	onsets []stretch

	mu sync.Mutex
	// served counts the upstream's answers, but for the failures that the policy refunds.
	served   map[customerPeriod]int64
	requests []billedRequest
}

// billedKeys has a key of each customer of the example.
var billedKeys = map[string]string{
	"acme": "acme-key-1", "globex": "globex-key", "initech": "initech-key",
	prepaidCustomer: "hooli-key",
}

func startBilling(t *testing.T, storeURL string, replicaCount int) *billing {
	d := &deployment{t: t, envoyAddr: testbed.FreeAddr(t), envoyAdminAddr: testbed.FreeAddr(t)}
	b := &billing{deployment: d, served: map[customerPeriod]int64{}}
	upstream := httptest.NewServer(http.HandlerFunc(b.serve))
	t.Cleanup(upstream.Close)

	policy := strings.NewReplacer(
		"/ month", "/ "+billingPeriod.String(),
		"/ day", "/ "+billingPeriod.String(),
		"renews: customer.billing_day", "window: clock",
		"x-quota-left:", `x-admitted: "${now}", x-quota-left:`,
	).Replace(string(must(os.ReadFile("../../examples/saas/policy.yaml"))(t)))
	policyFlag := "--policy=" + writeTempFile(t, "saas.yaml", policy)

	generateArgs := []string{
		"envoy", policyFlag, "--timeout=30s",
		"--listen", d.envoyAddr, "--admin", d.envoyAdminAddr, "--upstream", upstream.Listener.Addr().String(),
	}
	serveArgs := append(b.startReceiver(), policyFlag, "--directory=../../examples/saas/directory.yaml", "--store="+storeURL)
	for range replicaCount {
		r := startReplica(t, serveArgs...)
		d.replicas = append(d.replicas, r)
		generateArgs = append(generateArgs, "--limiter", r.GRPC)
	}
	testbed.Envoy(t, testbed.Turnike(t, generateArgs...), d.envoyAddr, d.envoyAdminAddr)
	d.awaitHealthy()
	return b
}

// serve is the upstream. Its path is /CUSTOMER/STATUS.
func (b *billing) serve(w http.ResponseWriter, r *http.Request) {
	customer, statusText, _ := strings.Cut(r.URL.Path[1:], "/")
	status, _ := strconv.Atoi(statusText)
	w.WriteHeader(status)
	if status != http.StatusOK {
		return
	}
	if customer == prepaidCustomer {
		b.servedOnCredit.Add(1)
		return
	}

	admitted, err := time.Parse(time.RFC3339, r.Header.Get("x-admitted"))
	if err != nil {
		admitted = time.Now() // Envoy passed the request with no decision.
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.served[periodAt(customer, admitted)]++
}

// sendRequests sends one request at a time until ctx ends. One in five fails upstream.
func (b *billing) sendRequests(ctx context.Context, customer string) {
	ticker := time.NewTicker(40 * time.Millisecond)
	defer ticker.Stop()
	for n := 0; ctx.Err() == nil; n++ {
		status := "/200"
		if n%5 == 0 {
			status = "/500"
		}
		sent := time.Now()
		// The upstream's tally says what came of it.
		_, _ = fetch(http.MethodGet, "http://"+b.envoyAddr+"/"+customer+status, billedKeys[customer], "")

		b.mu.Lock()
		b.requests = append(b.requests, billedRequest{customer: customer, stretch: stretch{sent, time.Now()}})
		b.mu.Unlock()
		<-ticker.C
	}
}

// awaitPeriods waits until the load has had answers in several further periods.
func (b *billing) awaitPeriods() {
	periods := 2
	if soak {
		periods = 10
	}
	until := time.Now().Add(time.Duration(periods) * billingPeriod)
	testbed.Await(b.t, "the load has run for some periods", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.requests) > 0 && b.requests[len(b.requests)-1].from.After(until)
	})
}

// noteOnset runs the start of a fault. A request that has just ended is caught too, since its end report, or the
// embedded store's write, may not be done.
func (b *billing) noteOnset(begin func()) {
	const unfinishedFor = 500 * time.Millisecond
	from := time.Now().Add(-unfinishedFor)
	begin()
	b.onsets = append(b.onsets, stretch{from, time.Now()})
}

func (b *billing) killReplica() {
	b.noteOnset(func() {
		b.replicas[0].Kill()
		b.awaitEnvoyUses(len(b.replicas) - 1)
		b.replicas[0].restart()
		b.awaitEnvoyUses(len(b.replicas))
	})
}

// freezeRedis leaves the replicas to decide alone for several periods, all of which must reach the history.
func (b *billing) freezeRedis(servers []*testbed.RedisServer) {
	b.noteOnset(func() {
		for _, server := range servers {
			server.Freeze()
		}
		for _, r := range b.replicas {
			r.awaitStoreDown()
		}
	})
	b.awaitPeriods()
	for _, server := range servers {
		server.Thaw()
	}
	if b.decidedAlone() == 0 {
		b.t.Error("no replica decided alone")
	}
	b.awaitHealthy()
}

func (b *billing) run(faults ...func()) {
	ctx, stop := context.WithCancel(b.t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for customer := range billedKeys {
		for range 2 {
			clients.Go(func() { b.sendRequests(ctx, customer) })
		}
	}

	b.awaitPeriods()
	for i, fault := range faults {
		b.topUp(i)
		fault()
		b.awaitPeriods()
	}
	b.topUp(len(faults))
	b.awaitNoCredit()
	stop()
	clients.Wait()

	b.awaitHealthy()
	b.checkHistory("daily")
	b.checkHistory("month", "overage")
	b.checkCredit()
	b.checkNotices()
}

// caught counts, for each period, the requests that may belong to it and that the onset of a fault overlaps.
func (b *billing) caught() map[customerPeriod]int64 {
	caught := map[customerPeriod]int64{}
	for _, request := range b.requests {
		for _, onset := range b.onsets {
			if request.from.After(onset.to) || request.to.Before(onset.from) {
				continue
			}
			for at := request.from.Truncate(billingPeriod); !at.After(request.to); at = at.Add(billingPeriod) {
				caught[periodAt(request.customer, at)]++
			}
		}
	}
	return caught
}

// checkHistory wants the history of some limits to add up to the upstream's tally.
func (b *billing) checkHistory(limits ...string) {
	caught := b.caught()
	var wrongBy int64
	testbed.Await(b.t, "the history of "+limits[0]+" has what the upstream served", func() bool {
		missing := maps.Clone(b.served)
		for _, limit := range limits {
			for _, row := range b.history(limit) {
				missing[customerPeriod{customer: row.Caller[0], end: row.End.UnixMilli()}] -= row.Used
			}
		}
		wrongBy = 0
		for period, count := range missing {
			difference := max(count, -count)
			if difference > caught[period] {
				b.t.Logf("%v: the history lacks %d of %d, and faults caught %d", period, count, b.served[period], caught[period])
				return false // The last end reports may be on their way.
			}
			wrongBy += difference
		}
		return true
	})

	var served int64
	for _, count := range b.served {
		served += count
	}
	if served == 0 {
		b.t.Error("the upstream served nothing")
	}
	b.t.Logf("%v: %d served in %d rows, and the history is out by %d", limits, served, len(b.served), wrongBy)
}

func (b *billing) history(limit string) []api.Period {
	server := "--server=http://" + b.replicas[0].HTTP
	var rows []api.Period
	for line := range bytes.Lines(testbed.Turnike(b.t, "usage", "history", "saas", "--json", "--limit", limit, server)) {
		var row api.Period
		check(b.t, json.Unmarshal(line, &row))
		if row.Caller[0] != prepaidCustomer {
			rows = append(rows, row)
		}
	}
	return rows
}
