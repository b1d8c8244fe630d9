package e2e

import (
	"context"
	"crypto/tls"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/tap"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/testbed"
)

func refusing(g *envoy.Gateway) { g.FailureMode = envoy.Refuse }

func TestFailureModes(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, mode envoy.Mode) {
		lax := inlinePolicy(t, "{domain: lax, hosts: lax.test, limits: {name: a, allow: 5/day}}")
		strict := inlinePolicy(t, "{domain: strict, hosts: strict.test, limits: {name: a, allow: 5/day, outage: refuse}}")
		listeners := [][]engine.Planner{{lax, strict}}
		if mode == istioSidecar { // It takes one policy.
			listeners = [][]engine.Planner{{lax}, {strict}}
		}
		for failure, want := range map[envoy.FailureMode]map[string]int{
			envoy.AsPolicy: {"lax": 200, "strict": 503}, envoy.Pass: {"lax": 200, "strict": 200}, envoy.Refuse: {"lax": 503, "strict": 503},
		} {
			for _, policies := range listeners {
				r := newRig(t, policies...)
				r.startEnvoy(r.config(mode, func(g *envoy.Gateway) { g.FailureMode = failure }))
				for _, p := range policies {
					r.send("GET /", "host: "+p.Needs().Hosts[0]).is(200, "x-ratelimit-remaining: 4")
				}
				r.limiter.server.Stop()
				for _, p := range policies {
					r.send("GET /", "host: "+p.Needs().Hosts[0]).is(want[p.Needs().Domain], "x-ratelimit-remaining: ")
				}
			}
		}
	})
}

// Istio secures its own calls, so its outputs refuse these flags.
func TestTLSToTheLimiter(t *testing.T) {
	t.Parallel()
	ca, stranger := testbed.NewAuthority(t), testbed.NewAuthority(t)
	certificate, err := tls.LoadX509KeyPair(ca.Issue("turnike.test"))
	if err != nil {
		t.Fatal(err)
	}
	cert, key := ca.Issue("envoy.test")
	for name, tc := range map[string]struct {
		mode   envoy.Mode
		tls    envoy.TLS
		asks   tls.ClientAuthType
		status int
	}{
		"by address":        {envoy.RLS, envoy.TLS{CA: ca.File}, tls.NoClientCert, 200},
		"mutual, by name":   {envoy.ExtAuthz, envoy.TLS{CA: ca.File, Name: "turnike.test", Cert: cert, Key: key}, tls.RequireAndVerifyClientCert, 200},
		"pasted":            {pasted, envoy.TLS{CA: ca.File}, tls.NoClientCert, 200},
		"another name":      {envoy.RLS, envoy.TLS{CA: ca.File, Name: "other.test"}, tls.NoClientCert, 503},
		"another authority": {envoy.RLS, envoy.TLS{CA: stranger.File}, tls.NoClientCert, 503},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, inlinePolicy(t, capOfOne))
			r.limiter = r.startReplica(grpc.Creds(credentials.NewTLS(&tls.Config{
				Certificates: []tls.Certificate{certificate}, ClientCAs: ca.Pool, ClientAuth: tc.asks, MinVersion: tls.VersionTLS13,
			})))
			r.startEnvoy(r.config(tc.mode, refusing, func(g *envoy.Gateway) { g.LimiterTLS = &tc.tls }))
			for range 2 { // The second needs the first one's report.
				r.send("GET /").is(tc.status)
			}
		})
	}
}

// counted starts a replica that counts its calls, but for health checks.
func (r *rig) counted(calls *atomic.Int64) *replica {
	return r.startReplica(grpc.InTapHandle(func(ctx context.Context, call *tap.Info) (context.Context, error) {
		if strings.HasPrefix(call.FullMethodName, "/envoy.") {
			calls.Add(1)
		}
		return ctx, nil
	}))
}

func (r *rig) limitedBy(replicas ...*replica) func(*envoy.Gateway) {
	return func(g *envoy.Gateway) {
		g.Limiters = nil
		for _, p := range replicas {
			g.Limiters = append(g.Limiters, r.address(p.addr))
		}
	}
}

func TestAReplicaThatDrainsOrDiesCostsNoRequest(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, mode envoy.Mode) {
		r := newRig(t, inlinePolicy(t, "{domain: d, limits: {name: all, allow: 1000000/day}}"))
		var toDrained, toKilled atomic.Int64
		drained, killed := r.counted(&toDrained), r.counted(&toKilled)
		r.startEnvoy(r.config(mode, refusing, r.limitedBy(r.limiter, drained, killed)))
		sent := int64(0)
		burst := func() {
			t.Helper()
			if got := together(6, 5, func(int) reply { return r.send("GET /") }); got[200] != 30 {
				t.Fatalf("the statuses are %v", got)
			}
			sent += 30
		}
		r.eventually("all replicas are asked", func() bool {
			burst()
			return toDrained.Load() > 0 && toKilled.Load() > 0
		})

		if !isIstio(mode) { // Istio learns of a drain from Kubernetes.
			drained.health.Shutdown()
			r.eventually("a draining replica is left alone", func() bool {
				before := toDrained.Load()
				burst()
				return toDrained.Load() == before
			})
			drained.server.Stop()
			burst()
		}

		// Envoy takes this one for healthy for up to a second more.
		killed.kill()
		burst()
		r.awaitRemaining("all", 1_000_000-sent, model.Request{})
	})
}

func TestACallThatMayHaveChargedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, mode envoy.Mode) {
		p := newProbe(t)
		r := newRig(t, p)
		var calls atomic.Int64
		replicas := []*replica{r.limiter, r.counted(&calls)}
		r.startEnvoy(r.config(mode, refusing, r.limitedBy(replicas...)))
		p.gate.Lock()
		defer p.gate.Unlock()
		c := r.open("GET /cut", "probe: wait")
		id := p.latest().ID
		go replicas[calls.Load()].server.Stop() // It waits for the call to end.
		c.reply().is(503)
		if mode != envoy.ExtProc { // Only the replica that had a stream knows of its end.
			p.expectReport("lost /cut "+id, 0)
		}
		if len(p.requests) > 0 {
			t.Error("the call was sent again")
		}
	})
}

func TestNothingThatAClientSendsFailsACall(t *testing.T) {
	t.Parallel()
	const most = 59_000 // Envoy allows 60 KiB of headers.
	i := newIssuer(t)
	everywhere(t, func(t *testing.T, mode envoy.Mode) {
		p := inlinePolicy(t, `
domain: large
identity: {user: {claim: sub}}
bodies: {routes: /body/**, max: 1MiB}
routes: {item: "/items/{id}"}
limits:
  - {name: slots, per: [identity.user, host, "headers['x-key']", path, "query['q']", bearer], concurrent: 100}
  - {name: item, route: item, per: params.id, allow: 1/day, refuse: echo, refund: response.status == 200}
  - {name: bytes, route: /body/**, cost: body.bytes(), allow: 1GB/day}
  - {name: echo, when: "has(headers.echo)", deny: true, refuse: echo}
refusals:
  echo: {json: ["${headers['echo']}", "${path}"], headers: {x-echo: "${headers['echo']}"}}
`)
		r := generated(t, mode, p, i.verified(true), refusing, func(g *envoy.Gateway) { g.AccessLog = true })
		long, binary := strings.Repeat("a", most), strings.Repeat("\xff", most)
		var many []string
		for range 95 {
			many = append(many, "x-key: "+binary[:600])
		}
		for _, tc := range []struct {
			status  int
			line    string
			headers []string
		}{
			{200, "GET /items/" + long, nil}, {200, "GET /" + strings.Repeat("%ff/", most/4), nil}, {200, "GET /?q=" + long, nil},
			{200, "GET /", []string{"x-key: " + binary}}, {400, "GET /", many}, {200, "GET /", []string{"host: " + long}},
			{200, "GET /", []string{i.bearer(`"sub":"` + long[:most*2/3] + `"`)}},
			{200, "GET /", []string{i.bearer(`"sub":"a","deep":` + strings.Repeat(`{"a":`, 25) + "1" + strings.Repeat("}", 25))}},
			{429, "GET /", []string{"echo: " + binary}}, {431, "GET /" + long + long, nil},
		} {
			if got := r.open(tc.line, tc.headers...).reply(); got.status != tc.status {
				t.Errorf("%.20s with %.20q got %d %.200s, want %d", tc.line, tc.headers, got.status, got.body, tc.status)
			}
		}
		r.sendText("POST /body/"+long[:most/2], strings.Repeat("\xff", p.Needs().MaxBody), "x-key: "+binary[:most/2]).is(200)
		if n := r.failed.Load(); n > 0 {
			t.Errorf("%d calls failed: %v", n, r.logs.All())
		}
	})
}

func TestTheAccessLogNamesTheDecidingLimitAndItsCaller(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, mode envoy.Mode) {
		r := newRig(t, inlinePolicy(t, `
domain: shop
limits:
  - {name: roomy, per: ip, allow: 100/day}
  - {name: key, when: "bearer != ''", per: bearer, allow: 1/day}
`))
		path := filepath.Join(t.TempDir(), "access.log")
		logged := func(g *envoy.Gateway) { g.AccessLog = true }
		if isForeign(mode) {
			answer := "%DYNAMIC_METADATA(envoy.filters.http.ext_authz"
			if overRLS(mode) {
				answer = "%DYNAMIC_METADATA(envoy.filters.http.ratelimit"
			}
			e := r.ownEnvoyFor(mode).add(mode, logged)
			e.manager["access_log"] = []object{{"name": "own", "typed_config": object{
				"@type": "type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog", "path": path,
				"log_format": object{"json_format": object{"status": "%RESPONSE_CODE%", "limit": answer + ":turnike_limit)%", "caller": answer + ":turnike_caller)%"}},
			}}}
			r.startEnvoy(e.config())
		} else {
			r.startEnvoy(r.edited(r.config(mode, logged), "stream.v3.StdoutAccessLog", "file.v3.FileAccessLog\n              path: "+path))
		}
		r.send("GET /").is(200)
		r.send("GET /secret", "authorization: Bearer secret").is(200)
		r.send("GET /?secret", "authorization: Bearer secret").is(429)
		var log []byte
		r.eventually("the log has three lines", func() bool {
			log, _ = os.ReadFile(path) // It may not be there yet.
			return strings.Count(string(log), "\n") == 3
		})
		type entry struct {
			Status int    `json:"status"`
			Limit  string `json:"limit"`
			Caller string `json:"caller"`
		}
		var got []entry
		r.must(json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(string(log)), "\n", ",")+"]"), &got))
		if hash := got[1].Caller; hash == "" || strings.Contains(string(log), "secret") ||
			[3]entry(got) != [3]entry{{200, "roomy", "127.0.0.1"}, {200, "key", hash}, {429, "key", hash}} {
			t.Errorf("the log is\n%s", log)
		}
	})
}

func TestANewPolicyUnderOldWiring(t *testing.T) {
	t.Parallel()
	const old = `
domain: shop
identity: {user: {claim: sub}}
limits:
  - {name: user, per: identity.user, allow: 100/day}
  - {name: per-ip, per: ip, allow: 10/day}
`
	i := newIssuer(t)
	everywhere(t, func(t *testing.T, mode envoy.Mode) {
		r := generated(t, mode, inlinePolicy(t, old), i.verified(false))
		deploy := func(text string) { r.must(r.engine.SetPlanners([]engine.Planner{inlinePolicy(t, text)})) }
		send := func() reply { return r.send("GET /", i.bearer(`"sub":"a","org":"b"`), "x-team: a") }
		named := func(fact, limit string) {
			t.Helper()
			if logs := r.logs.FilterMessageSnippet(fact).All(); len(logs) != 1 || logs[0].ContextMap()["limit"] != limit {
				t.Errorf("the log does not say that %s lacks %s: %v", limit, fact, r.logs.All())
			}
		}
		send().is(200, "x-ratelimit-remaining: 9")

		deploy(r.edited(old, "10/day", "20/day") + `
  - {name: team, per: "headers['x-team']", allow: 2/day}
  - {name: slot, concurrent: 50}
`)
		send().is(200, "x-ratelimit-remaining: 1")
		send().is(200, "x-ratelimit-remaining: 0")
		send().is(429)
		named("x-team", "team")
		if mode != envoy.ExtProc { // Turnike asks a stream for its end.
			named("end report", "slot")
		}

		// The wiring sends a part of that name, but from another claim.
		deploy(r.edited(r.edited(old, "claim: sub", "claim: org"), "100/day", "1/day"))
		send().is(200, "x-ratelimit-remaining: 0")
		named("the identity user", "user")

		deploy(old + `  - {name: team, per: "headers['x-team']", allow: 1/day, outage: refuse}`)
		status := 503
		if overRLS(mode) {
			status = 429 // The old config has no mapper for 503.
		}
		send().is(status).mentions(`"code":"rate_limiter_unavailable"`)
	})
}

// The first request stays in the limiter, as in the queue of one that is busy. The second shows that the usual timeout
// has gone by: its policy is strict, so it has that timeout. Then the limiter freezes, which is an outage.
func TestABusyLimiterIsWaitedForAndAFrozenOneIsNot(t *testing.T) {
	t.Parallel()
	for _, mode := range []envoy.Mode{envoy.RLS, envoy.ExtAuthz, envoy.ExtProc} {
		inParallel(t, mode, func(t *testing.T, mode envoy.Mode) {
			lax, strict := newProbe(t), newProbe(t)
			strict.needs.Domain, strict.needs.Hosts, strict.needs.RefusesInOutage = "strict", []string{"strict.test"}, true
			r := newRig(t, lax, strict)
			r.startEnvoy(r.config(mode, func(g *envoy.Gateway) { g.Timeout = 0 }))

			strict.gate.Lock()
			defer strict.gate.Unlock()
			lax.gate.Lock()
			release := sync.OnceFunc(lax.gate.Unlock)
			defer release()
			waiting := r.open("GET /", "probe: wait")
			r.eventually("the first request is in the limiter", func() bool { return len(lax.requests) > 0 })
			r.send("GET /", "host: strict.test", "probe: wait").is(503)
			release()
			waiting.reply().is(403)

			r.frozen.Lock()
			defer r.frozen.Unlock()
			r.send("GET /", "probe: refuse").is(200) // The client's patience would end before the call's timeout.
		})
	}
}
