package e2e

import (
	"bytes"
	"cmp"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/envoy/mesh"
)

var someTarget = mesh.Target{Namespace: "default", Name: "public"}

// applyExtensionPolicy makes the filter and the buffers that Envoy Gateway makes of Turnike's resources.
func (e *ownEnvoy) applyExtensionPolicy(g *envoy.Gateway) {
	type part struct {
		Attributes []string
		Body       string
	}
	var resources struct {
		Spec struct {
			Connection struct {
				Buffer int `yaml:"bufferLimit"`
			}
			HTTP2 struct {
				Window int `yaml:"initialStreamWindowSize"`
			}
			Headers struct {
				Early struct{ Remove []string } `yaml:"earlyRequestHeaders"`
			}
			ExtProc []struct {
				Timeout  string `yaml:"messageTimeout"`
				FailOpen bool   `yaml:"failOpen"`
				Status   int    `yaml:"statusOnError"`
				Mode     struct {
					Override          bool `yaml:"allowModeOverride"`
					Request, Response part
				} `yaml:"processingMode"`
				Metadata struct {
					Namespaces []string `yaml:"accessibleNamespaces"`
				}
			} `yaml:"extProc"`
		}
	}
	text, err := mesh.EnvoyExtensionPolicy(g, someTarget)
	for document := range bytes.SplitSeq(text, []byte("---\n")) {
		e.decode(document, err)(&resources)
	}
	e.buffer = cmp.Or(resources.Spec.Connection.Buffer, e.buffer)
	e.manager["http2_protocol_options"] = object{"initial_stream_window_size": cmp.Or(resources.Spec.HTTP2.Window, 65536)}

	if names := resources.Spec.Headers.Early.Remove; len(names) > 0 {
		var removals []object
		for _, name := range names {
			removals = append(removals, object{"remove": name})
		}
		e.manager["early_header_mutation_extensions"] = []object{{"name": "early", "typed_config": object{
			"@type":     "type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation",
			"mutations": removals,
		}}}
	}

	spec := resources.Spec.ExtProc[0]
	bodyModes := map[string]string{"": "NONE", "BufferedPartial": "BUFFERED_PARTIAL"}
	// The filter is on only for a request that has a route.
	enable := object{"@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "config": object{}}
	for _, host := range e.hosts {
		host["typed_per_filter_config"] = object{"limit": enable}
	}
	e.filters = append(e.filters, object{"name": "limit", "disabled": true, "typed_config": object{
		"@type":               "type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor",
		"grpc_service":        object{"envoy_grpc": object{"cluster_name": "limiter"}},
		"message_timeout":     spec.Timeout,
		"failure_mode_allow":  spec.FailOpen,
		"status_on_error":     object{"code": cmp.Or(spec.Status, 500)},
		"allow_mode_override": spec.Mode.Override,
		"processing_mode":     object{"request_body_mode": bodyModes[spec.Mode.Request.Body]},
		"request_attributes":  spec.Mode.Request.Attributes,
		"response_attributes": spec.Mode.Response.Attributes,
		"metadata_options":    object{"forwarding_namespaces": object{"untyped": spec.Metadata.Namespaces}},
	}})
}

// applyAuthorizationPolicy makes the filter that Istio makes of Turnike's provider.
func (e *ownEnvoy) applyAuthorizationPolicy(g *envoy.Gateway) {
	var values struct {
		Mesh struct {
			Providers []struct {
				GRPC object `yaml:"envoyExtAuthzGrpc"`
			} `yaml:"extensionProviders"`
		} `yaml:"meshConfig"`
	}
	g.Limiters = []envoy.Address{{Host: limiterService, Port: 8081}}
	text, err := mesh.AuthorizationPolicy(g, mesh.Istio{Target: someTarget})
	e.decode(regexp.MustCompile(`(?m)^#   `).ReplaceAll(text, nil), err)(&values)

	e.buffer = 1 << 20 // Istio leaves Envoy's default.
	provider := values.Mesh.Providers[0].GRPC
	e.filters = append(e.filters, object{"name": "limit", "typed_config": object{
		"@type":              "type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz",
		"grpc_service":       object{"envoy_grpc": object{"cluster_name": "limiter"}, "timeout": provider["timeout"]},
		"failure_mode_allow": provider["failOpen"],
		"status_on_error":    object{"code": provider["statusOnError"]},
		"with_request_body":  provider["includeRequestBodyInCheck"],
	}})
}

func TestASupportedAPIFindsThePolicyByHost(t *testing.T) {
	t.Parallel()
	for mode, otherHosts := range map[envoy.Mode]int{envoyGateway: 200, istioAuthz: 503} {
		t.Run(string(mode), func(t *testing.T) {
			r := newRig(t,
				inlinePolicy(t, "{domain: a, hosts: a.shops.test, limits: {name: a, per: ip, allow: 2/day}}"),
				inlinePolicy(t, `{domain: shops, hosts: '*.shops.test', bodies: {routes: POST /orders, max: 200000},
					limits: {name: a, route: POST /orders, cost: body.count(), allow: 7/day}}`))
			r.startEnvoy(r.config(mode))

			r.send("GET /", "host: a.shops.test").is(200, "x-ratelimit-remaining: 1")
			r.send("GET /", "host: A.shops.test:80").is(200, "x-ratelimit-remaining: 0")
			r.send("GET /", "host: a.shops.test").is(429, "content-type: application/json")

			const shop = "host: b.shops.test"
			r.sendText("POST /orders", "[1,2,\"\xff\"]"+strings.Repeat(" ", 150_000), shop).is(200, "x-ratelimit-remaining: 4")
			r.sendText("POST /orders", strings.Repeat(" ", 200_001), shop).is(413)
			r.sendText("POST /upload", strings.Repeat("x", 3<<20), shop).is(200)
			r.sendText("POST /upload", strings.Repeat("x", 1000), "host: other.test").is(otherHosts, "x-ratelimit-remaining: ")
		})
	}
}

func TestASupportedAPIFollowsTheFailureMode(t *testing.T) {
	t.Parallel()
	for _, mode := range []envoy.Mode{envoyGateway, istioAuthz} {
		for failure, want := range map[envoy.FailureMode]int{envoy.Pass: 200, envoy.Refuse: 503} {
			t.Run(string(mode)+" "+string(failure), func(t *testing.T) {
				r := generated(t, mode, inlinePolicy(t, "{domain: a, hosts: a.test, limits: {name: a, allow: 2/day}}"),
					func(g *envoy.Gateway) { g.FailureMode, g.Timeout = failure, 20*time.Second })
				r.send("GET /", "host: a.test").is(200, "x-ratelimit-remaining: 1")
				r.send("GET /", "host: other.test").is(200)
				r.limiter.server.Stop()
				r.send("GET /", "host: a.test").is(want)
			})
		}
	}
}

// The server has a second policy, of which the gateway's resource knows nothing.
func TestAHostThatFitsTwoPoliciesIsRefused(t *testing.T) {
	t.Parallel()
	for _, mode := range []envoy.Mode{envoyGateway, istioAuthz} {
		for shadow, want := range map[string]int{"false": 503, "true": 200} {
			t.Run(string(mode)+" "+shadow, func(t *testing.T) {
				rest := ", shadow: " + shadow + ", limits: {name: a, allow: 2/day}}"
				r := newRig(t, inlinePolicy(t, "{domain: a"+rest), inlinePolicy(t, "{domain: b"+rest))
				r.planners = r.planners[:1]
				r.startEnvoy(r.config(mode))
				r.send("GET /").is(want)
			})
		}
	}
}

func TestEnvoyGatewayGivesClaimsUnderAnyProvidersName(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	policy := inlinePolicy(t, "{domain: a, identity: {user: {claim: sub}}, limits: {name: a, per: identity.user, allow: 1/day}}")
	r := newRig(t, policy)
	r.startEnvoy(r.ownEnvoy([]string{"*"}, i.filter("mine")).add(envoyGateway, refusing).config())
	r.send("GET /", "authorization: Bearer bad").is(401)
	r.send("GET /", i.bearer(`"sub":"ann"`)).is(200)
	r.send("GET /", i.bearer(`"sub":"ann"`)).is(429)
	r.send("GET /", i.bearer(`"sub":"bob"`)).is(200)
}

func TestEnvoyGatewayRemovesForgedHeadersWhileTurnikeIsDown(t *testing.T) {
	t.Parallel()
	r := generated(t, envoyGateway, shippedPolicy(t, "plans"), func(g *envoy.Gateway) { g.FailureMode = envoy.Pass })
	r.limiter.server.Stop()
	r.send("GET /v1/me", "x-ratelimit-class: gold").is(200)
	if got := r.last.Load().header.Get("x-ratelimit-class"); got != "" {
		t.Errorf("the upstream got a stranger's %q", got)
	}
}

func TestASupportedAPISparesOnlyRealPreflights(t *testing.T) {
	t.Parallel()
	const policy = `{domain: a, cors: {origins: ["https://app.test"]}, limits: {name: a, per: ip, allow: 1/day}}`
	inTurn(t, []envoy.Mode{envoyGateway, istioAuthz}, func(t *testing.T, mode envoy.Mode) {
		r := generated(t, mode, inlinePolicy(t, policy))
		const origin, asks = "origin: https://app.test", "access-control-request-method: PUT"
		r.sendText("POST /", "a body that nothing reads").is(200)
		r.open("OPTIONS /", origin, asks, "connection: upgrade", "upgrade: websocket").reply().is(429)
		for range 2 {
			r.send("OPTIONS /", origin, asks).is(200)
			r.sendBody("OPTIONS /", unsized("body"), origin, asks).is(429)
			r.overHTTP2()
		}
	})
}

func TestASupportedAPIRemovesLookalikes(t *testing.T) {
	t.Parallel()
	const policy = `{domain: a, limits: {name: a, route: POST /a, per: "headers['x-api-key'] + headers.x_b", allow: 9/day}}`
	inTurn(t, []envoy.Mode{envoyGateway, istioAuthz}, func(t *testing.T, mode envoy.Mode) {
		r := generated(t, mode, inlinePolicy(t, policy))
		r.send("POST /a", "x-api-key: a", "x_api-key: no", "x_method_override: no", "x_b: b", "x_c: c").is(200)
		got := ""
		for _, name := range []string{"x-api-key", "x_api-key", "x_method_override", "x_b", "x_c"} {
			got += r.last.Load().header.Get(name)
		}
		if got != "abc" {
			t.Errorf("the upstream got %v", r.last.Load().header)
		}
	})
}
