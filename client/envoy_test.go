package client

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/health"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/filter"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed"
)

// gateway is a real Envoy and limiter, on the clock of the bubble that calls it. A bubble's time stands still
// while a goroutine waits for the network, so the limiter and the client agree on it, and waiting takes no real time.
type gateway struct {
	front              string
	clock              atomic.Int64
	delivered, refused atomic.Int64
}

func startGateway(t *testing.T, domain string) *gateway {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	address := func(text string) (a envoy.Address) {
		must(a.UnmarshalText([]byte(text)))
		return a
	}
	g := &gateway{front: testbed.FreeAddr(t)}
	set, err := loader.Paths{Policy: []string{"../policies/" + domain + ".yaml"}, Directory: []string{"../testdata/" + domain + "/directory.yaml"}}.Load()
	must(err)
	e, err := engine.New(engine.Config{Store: memory.New(), Planners: set.Planners(), RetryForRoom: true})
	must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	limiter := filter.NewServer(filter.Config{Engine: e, Log: zap.NewNop(), Now: g.clock.Load, Health: health.NewServer()})
	go func() { _ = limiter.Serve(listener) }() // It ends with Stop.
	t.Cleanup(limiter.Stop)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		g.delivered.Add(1)
		body, _ := io.ReadAll(req.Body) // The client compares it.
		w.Header().Set("X-Invoice-Id", string(body))
		_, _ = w.Write(body)
	}))
	t.Cleanup(upstream.Close)

	bootstrap, err := envoy.Bootstrap(&envoy.Gateway{
		Limiters: []envoy.Address{address(listener.Addr().String())}, Mode: envoy.RLS, Timeout: 30 * time.Second, MaxConnections: 1000,
		Sites: []envoy.Site{{Needs: set.Planners()[0].Needs(), Listen: address(g.front), Upstream: address(upstream.Listener.Addr().String())}},
	})
	must(err)
	config, err := envoy.YAML(bootstrap)
	must(err)
	testbed.Envoy(t, config, g.front)
	return g
}

// RoundTrip takes up to 20 ms of the bubble's time each way, so that answers overtake each other.
// It leaves no connection open, which would stop that time.
func (g *gateway) RoundTrip(req *http.Request) (*http.Response, error) {
	time.Sleep(rand.N(20 * time.Millisecond))
	g.clock.Store(time.Now().UnixMilli())
	req = req.Clone(req.Context())
	req.URL.Host = g.front
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close() // It has been read.
	resp.Body = io.NopCloser(bytes.NewReader(body))
	if resp.StatusCode != 200 {
		g.refused.Add(1)
	}
	time.Sleep(rand.N(20 * time.Millisecond))
	return resp, err
}

// A load is sent by 16 goroutines. Least is the time that its limit forces on it, so that the
// headers are shown to promise neither more than there is (refusals) nor much less (time).
type load struct {
	name, line, credential string
	total, mostRefused     int
	least                  time.Duration
	perSecond              float64
}

func TestThroughEnvoy(t *testing.T) {
	const second, minute = time.Second, time.Minute
	for domain, loads := range map[string][]load{
		"accounts": {
			// No header tells of the limit for each address, so it is found by running into it, or is given.
			{"an account", "GET /api/v1/orders/{n}", "Bearer fake-key-alice", 1000, 50, 3 * minute, 0},
			{"an account at a given rate", "POST /api/v1/orders", "Bearer fake-key-alice", 1000, 0, 3 * minute, 50},
			{"a stranger", "GET /api/v1/prices", "", 240, 0, 3 * minute, 50},
		},
		"plans": {
			{"a burst and a rate", "POST /v1/documents", "Bearer fake-key-acme", 500, 0, 20 * second, 0},
			{"a slow rate", "GET /v1/documents/{n}", "Bearer fake-key-startup", 30, 0, 100 * second, 0},
			{"a quota", "GET /v1/documents", "Bearer fake-oauth-startup", 240, 0, 3 * minute, 0},
		},
		"bots": {
			{"four channels", "POST /api/v1/channels/{n%4}/messages", "Bot fake-token-greeter", 100, 0, 20 * second, 0},
			{"reactions", "PUT /api/v1/channels/7/messages/{n}/reactions/x/@me", "Bot fake-token-greeter", 40, 0, 9 * second, 0},
			{"the global limit", "GET /api/v1/guilds/{n}", "Bot fake-token-news", 400, 30, 7 * second, 0},
		},
	} {
		t.Run(domain, func(t *testing.T) {
			g := startGateway(t, domain)
			synctest.Test(t, func(t *testing.T) {
				for _, l := range loads {
					l.run(t, g)
					time.Sleep(time.Until(time.Now().Add(time.Hour).Truncate(time.Hour)))
				}
				if domain == "accounts" {
					capIsNotRetried(t, g)
				}
			})
		})
	}
}

func (l load) run(t *testing.T, g *gateway) {
	start, transport := time.Now(), &Transport{Base: g, PerSecond: l.perSecond}
	flood(t, transport, 16, l.total, func(n int) *http.Request {
		line, body := strings.NewReplacer("{n}", fmt.Sprint(n), "{n%4}", fmt.Sprint(n%4)).Replace(l.line), ""
		if strings.HasPrefix(line, "POST") {
			body = `{"content":"hello"}`
		}
		return request(t.Context(), line, body, "Authorization: "+l.credential)
	})
	took, delivered, refused := time.Since(start), g.delivered.Swap(0), g.refused.Swap(0)
	t.Logf("%s: %d delivered and %d refused, in %.1f s", l.name, delivered, refused, took.Seconds())
	if delivered != int64(l.total) || refused > int64(l.mostRefused) || took < l.least || took > l.least*5/4+8*time.Second {
		t.Errorf("%s: want %d delivered and at most %d refused, in a little over %v", l.name, l.total, l.mostRefused, l.least)
	}
}

// The two refusals have the same status and headers, and only the first is lifted by waiting.
func capIsNotRetried(t *testing.T, g *gateway) {
	transport := &Transport{Base: g}
	flood(t, transport, 1, 2, func(int) *http.Request {
		return request(t.Context(), "POST /api/v1/account/withdrawal", "", "Authorization: Bearer fake-key-bob", "Idempotency-Key: k")
	})
	if g.refused.Swap(0) == 0 {
		t.Error("the cooldown refused nothing")
	}
	flood(t, transport, 1, 3, func(n int) *http.Request { return request(t.Context(), "POST /api/v1/invoices", fmt.Sprint("inv-", n)) })
	if status, body := send(t, transport, request(t.Context(), "POST /api/v1/invoices", "inv-4")); status != 429 || !strings.Contains(body, "pending") || g.refused.Load() != 1 {
		t.Errorf("got %d %s in %d tries", status, body, g.refused.Load())
	}
}
