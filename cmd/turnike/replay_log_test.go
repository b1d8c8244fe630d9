package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/testbed"
)

// The policy only tests for the client's text, so nothing marks that as a credential.
func TestAReplayLogHidesAllClientText(t *testing.T) {
	const limits = `domain: shop
limits:
  - {name: header, when: "headers['x-api-key-v2'] != ''", per: ip, allow: 1/year}
  - {name: query, when: "query.code != ''", per: ip, allow: 1/year}
  - {name: capture, route: "GET /reset/{token}", when: "size(params.token) > 5", per: ip, allow: 1/year}
`
	const bodyLimit = `  - {name: body, route: POST /login, when: has(body.password), per: ip, allow: 1/year}
bodies: {routes: POST /login}
`
	const number = "73914628055"
	type request struct{ path, body, key string }
	bodiless := []request{{path: "/", key: "fake-key"}, {path: "/?code=fake-code"}, {path: "/reset/fake-token"}}
	all := append([]request{{path: "/login", body: `{"password":` + number + `}`}}, bodiless...)

	for _, c := range []struct {
		mode, policy string
		requests     []request
	}{{"rls", limits, bodiless}, {"ext_authz", limits + bodyLimit, all}, {"ext_proc", limits + bodyLimit, all}} {
		t.Run(c.mode, func(t *testing.T) {
			policy := "--policy=" + fileWith(t, "shop.yaml", c.policy)
			r := startReplica(t, policy)
			rig := newTrafficRig(t, policy, "--limiter="+r.GRPC, "--mode="+c.mode, "--replay-log")
			config := fileWith(t, "envoy.yaml", rig.config)
			envoy := testbed.Start(t, exec.Command(testbed.EnvoyPath(t), "--config-path", config,
				"--disable-hot-restart", "--concurrency", "1", "--file-flush-interval-msec", "50"))
			envoy.AwaitLog("starting workers")

			for _, req := range c.requests {
				for _, status := range []string{"200 ", "429 "} {
					headers := []string{"x-api-key-v2", req.key, "content-type", "application/json"}
					expectIn(t, fetch(nil, "http://"+rig.front+req.path, req.body, headers...), status)
				}
			}
			sent := 2 * len(c.requests)
			testbed.Await(t, "the log is whole", func() bool {
				return strings.Count(envoy.Log(), `"turnike_request"`) == sent
			})
			log := envoy.Log()
			if strings.Contains(log, "fake-") || strings.Contains(log, number) {
				t.Errorf("a client's text shows in:\n%s", log)
			}

			summary, caveats := run(t, "replay", policy, fileWith(t, "envoy.log", log))
			if summaryCount(summary, "decided as they were live") != sent || summaryCount(summary, "refused") != sent/2 {
				t.Errorf("%s%s", summary, caveats)
			}
		})
	}
}
