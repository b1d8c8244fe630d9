// Package e2e tests Turnike as a client meets it: through a real Envoy.
//
// Each rig has its own ports, so tests run in parallel. One that depends on Envoy's timers or needs much memory does
// not call t.Parallel, and so runs before the others start.
package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed"
)

// patience bounds every wait for something that must happen, so that a busy machine fails no test.
const patience = 30 * time.Second

// TestMain runs two tests a core unless -parallel is given, since a test often waits for Envoy.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
	m.Run()
}

// rig is a limiter and an upstream, both in process, behind a real Envoy.
// The limiter's clock stands still unless the test moves it.
type rig struct {
	t        *testing.T
	planners []engine.Planner
	engine   *engine.Engine
	clock    atomic.Int64
	log      *zap.Logger
	logs     *observer.ObservedLogs
	// failed counts the calls that ended in a gRPC error.
	failed atomic.Int64
	// frozen, while locked, keeps the limiter from reading its connections.
	frozen sync.RWMutex

	limiter         *replica
	upstream, front string
	client          *http.Client

	// last is the latest request that reached the upstream. held counts those that wait for letGo.
	last  atomic.Pointer[upstreamRequest]
	held  atomic.Int64
	letGo func()
}

type upstreamRequest struct {
	host, target string
	header       http.Header
	size         int64
}

// The rig takes these for modes too. It then puts that output, in its default mode, into a config that is not Turnike's.
const (
	pasted       envoy.Mode = "filters"
	istioGateway envoy.Mode = "istio-gateway"
	istioSidecar envoy.Mode = "istio-sidecar"
	envoyGateway envoy.Mode = "envoy-gateway"
	istioAuthz   envoy.Mode = "istio"
)

// foreignModes are the modes in which Turnike's filters go into someone else's listener and routes.
var foreignModes = []envoy.Mode{pasted, istioGateway, istioSidecar}

// commonModes are the bootstrap in each mode, and each foreign config.
var commonModes = append([]envoy.Mode{envoy.RLS, envoy.ExtAuthz, envoy.ExtProc}, foreignModes...)

func isForeign(mode envoy.Mode) bool {
	return slices.Contains(foreignModes, mode) || mode == envoyGateway || mode == istioAuthz
}

func isIstio(mode envoy.Mode) bool { return mode == istioGateway || mode == istioSidecar }
func overRLS(mode envoy.Mode) bool { return mode == envoy.RLS || mode == pasted }

// repeats is n for a bootstrap. A foreign config has the same filters, and gets a fifth to save time.
func repeats(mode envoy.Mode, n int) int {
	if isForeign(mode) {
		return n / 5
	}
	return n
}

// everywhere runs a test in all the common modes at once, except in those listed.
func everywhere(t *testing.T, test func(t *testing.T, mode envoy.Mode), exceptions ...envoy.Mode) {
	for _, mode := range commonModes {
		if !slices.Contains(exceptions, mode) {
			inParallel(t, mode, test)
		}
	}
}

// everywhereAndOnEnvoyGateway adds the one plain filter that Envoy Gateway makes.
func everywhereAndOnEnvoyGateway(t *testing.T, test func(t *testing.T, mode envoy.Mode), exceptions ...envoy.Mode) {
	everywhere(t, test, exceptions...)
	inParallel(t, envoyGateway, test)
}

func inParallel(t *testing.T, mode envoy.Mode, test func(t *testing.T, mode envoy.Mode)) {
	t.Run(string(mode), func(t *testing.T) {
		t.Parallel()
		test(t, mode)
	})
}

// inTurn runs a test in one mode after another.
func inTurn(t *testing.T, modes []envoy.Mode, test func(t *testing.T, mode envoy.Mode)) {
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) { test(t, mode) })
	}
}

// newRig starts all but Envoy.
func newRig(t *testing.T, planners ...engine.Planner) *rig {
	t.Helper()
	core, logs := observer.New(zap.WarnLevel)
	r := &rig{t: t, planners: planners, log: zap.New(core), logs: logs, front: testbed.HeldAddr(t)}
	r.clock.Store(time.Date(2026, 10, 24, 12, 0, 0, 0, time.UTC).UnixMilli())
	var err error
	r.engine, err = engine.New(engine.Config{Store: memory.New(), Planners: planners, Log: r.log, RetryForRoom: true})
	if err != nil {
		t.Fatal(err)
	}
	r.limiter = r.startReplica()

	holding, letGo := context.WithCancel(context.Background())
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.serveUpstream(holding, w, req) }))
	t.Cleanup(upstream.Close)
	t.Cleanup(letGo)

	r.upstream, r.letGo = upstream.Listener.Addr().String(), letGo
	r.client = &http.Client{
		Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 256},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(r.client.CloseIdleConnections)
	return r
}

// generated returns a rig whose Envoy has generated config, and trusts one proxy so that a test can be any client.
func generated(t *testing.T, mode envoy.Mode, planner engine.Planner, changes ...func(*envoy.Gateway)) *rig {
	t.Helper()
	r := newRig(t, planner)
	r.startEnvoy(r.config(mode, changes...))
	return r
}

func (r *rig) address(text string) (a envoy.Address) {
	r.must(a.UnmarshalText([]byte(text)))
	return a
}

// gateway has all the rig's policies on one listener.
func (r *rig) gateway(mode envoy.Mode, changes ...func(*envoy.Gateway)) *envoy.Gateway {
	g := &envoy.Gateway{Limiters: []envoy.Address{r.address(r.limiter.addr)}, Mode: mode, Timeout: patience, TrustedHops: 1, MaxConnections: 10000}
	for _, p := range r.planners {
		g.Sites = append(g.Sites, envoy.Site{Needs: p.Needs(), Listen: r.address(r.front), Upstream: r.address(r.upstream)})
	}
	for _, change := range changes {
		change(g)
	}
	return g
}

func (r *rig) config(mode envoy.Mode, changes ...func(*envoy.Gateway)) string {
	r.t.Helper()
	if isForeign(mode) {
		return r.ownEnvoyFor(mode, changes...).add(mode, changes...).config()
	}
	bootstrap, err := envoy.Bootstrap(r.gateway(mode, changes...))
	r.must(err)
	text, err := envoy.YAML(bootstrap)
	r.must(err)
	return string(text)
}

// edited replaces a part of a config that must be there.
func (r *rig) edited(config, old, with string) string {
	r.t.Helper()
	if !strings.Contains(config, old) {
		r.t.Fatalf("the config lacks %q", old)
	}
	return strings.Replace(config, old, with, 1)
}

func (r *rig) startEnvoy(config string) {
	r.t.Helper()
	testbed.Envoy(r.t, []byte(config), r.front)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) pass(d time.Duration) { r.clock.Add(d.Milliseconds()) }

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	testbed.Await(r.t, what, holds)
}

func (r *rig) awaitHeld(n int64) {
	r.t.Helper()
	r.eventually(fmt.Sprint("the upstream holds ", n, " requests"), func() bool { return r.held.Load() == n })
}

// serveUpstream answers as the request's headers say:
//
//   - app-status is the response's status, and app-size is the size of its body.
//   - app-header is a header of the response, as NAME=VALUE.
//   - app-hold holds the request until letGo, even if its client has gone. It is "before" or "after" the response's
//     headers, or "early", which is after them and with the request's body unread.
func (r *rig) serveUpstream(holding context.Context, w http.ResponseWriter, req *http.Request) {
	hold := func(when string) {
		if req.Header.Get("app-hold") == when {
			if when != "before" {
				_ = http.NewResponseController(w).Flush() // The client may have gone.
			}
			r.held.Add(1)
			<-holding.Done()
		}
	}
	hold("before")
	status, _ := strconv.Atoi(req.Header.Get("app-status"))
	if req.Header.Get("app-hold") == "early" {
		_ = http.NewResponseController(w).EnableFullDuplex() // Without it no response comes, which shows.
		w.WriteHeader(status)
		hold("early")
		return
	}
	if req.Header.Get("upgrade") != "" && status == 0 {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, conn) // It echoes until either side hangs up.
			_ = conn.Close()
		}
		return
	}
	size, _ := io.Copy(io.Discard, req.Body) // A broken body shows in its size.
	r.last.Store(&upstreamRequest{host: req.Host, target: req.RequestURI, header: req.Header, size: size})
	if req.URL.Path == "/redirected" {
		return
	}
	for _, header := range req.Header.Values("app-header") {
		name, value, _ := strings.Cut(header, "=")
		w.Header().Add(name, value)
	}
	w.WriteHeader(cmp.Or(status, http.StatusOK))
	hold("after")
	length, _ := strconv.Atoi(req.Header.Get("app-size"))
	_, _ = io.WriteString(w, cmp.Or(strings.Repeat("x", length), "upstream")) // The client may have gone.
}
