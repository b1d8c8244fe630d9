package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v4"

	"github.com/turnike/turnike/envoy"
)

// handWritten returns a config with none of Turnike's wiring. Its parts are YAML in flow style:
// a filter, and more fields for the virtual host and for the connection manager.
func (r *rig) handWritten(filter, host, manager string) string {
	return r.withRoutes(`[{name: all, domains: ["*"], routes: [
            {match: {path: /direct}, direct_response: {status: 204}}, {match: {prefix: /}, route: {cluster: app}}], `+host+`}]`, filter,
		"use_remote_address: true, xff_num_trusted_hops: 1, "+manager)
}

func (r *rig) socket(address string) string {
	ip, port, err := net.SplitHostPort(address)
	r.must(err)
	return fmt.Sprintf("{socket_address: {address: %s, port_value: %s}}", ip, port)
}

func (r *rig) limiterCluster(name string, replicas ...envoy.Address) string {
	var endpoints []string
	for _, address := range replicas {
		endpoints = append(endpoints, "{endpoint: {address: "+r.socket(address.String())+"}}")
	}
	return fmt.Sprintf(`{name: %[1]q, load_assignment: {cluster_name: %[1]q, endpoints: [{lb_endpoints: [%s]}]},
    typed_extension_protocol_options: {envoy.extensions.upstreams.http.v3.HttpProtocolOptions: {
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions, explicit_http_config: {http2_protocol_options: {}}}}}`,
		name, strings.Join(endpoints, ", "))
}

func (r *rig) withRoutes(hosts, filter, manager string) string {
	return fmt.Sprintf(`
static_resources:
  listeners:
  - address: %s
    filter_chains:
    - filters:
      - name: http
        typed_config: {
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager,
          stat_prefix: own, upgrade_configs: [{upgrade_type: websocket}],
          route_config: {virtual_hosts: %s},
          http_filters: [%s, {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}],
          %s}
  clusters:
  - name: app
    load_assignment: {cluster_name: app, endpoints: [{lb_endpoints: [{endpoint: {address: %s}}]}]}
  - %s
`, r.socket(r.front), hosts, filter, manager, r.socket(r.upstream), r.limiterCluster("limiter", r.address(r.limiter.addr)))
}

func plainRLS(more string) string {
	return `{name: limit, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit,
		domain: shop, timeout: 30s, rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: limiter}}}, ` + more + `}}`
}

func plainExtAuthz(service, more string) string {
	return `{name: limit, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz,
		grpc_service: {envoy_grpc: {cluster_name: limiter}, timeout: 30s, ` + service + `}, ` + more + `}}`
}

const factActions = `rate_limits: [{actions: [{remote_address: {}},
	{request_headers: {header_name: ":method", descriptor_key: method}}, {request_headers: {header_name: ":path", descriptor_key: path}}]}]`

func TestAPlainRLSConfigGetsLimitsHeadersAndBodies(t *testing.T) {
	t.Parallel()
	r := newRig(t, inlinePolicy(t, twoRefusals))
	r.startEnvoy(r.handWritten(plainRLS(""), factActions, ""))
	checkTwoRefusals(r, 429)
}

func TestAUsersOwnDescriptorsAreCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, inlinePolicy(t, `
domain: shop
headers: []
limits:
  - {name: minute, descriptor: user, allow: 2/minute}
  - {name: odd, descriptor: team, allow: 100/5m}
`))
	r.startEnvoy(r.handWritten(plainRLS("enable_x_ratelimit_headers: DRAFT_VERSION_03"), `rate_limits: [
		{actions: [{query_parameters: {query_parameter_name: user, descriptor_key: user}}]},
		{actions: [{request_headers: {header_name: x-team, descriptor_key: team}}]}]`, ""))
	r.send("GET /?user=%ff").is(200, "x-ratelimit-limit: 2, 2;w=60;name=\"minute\"", "x-ratelimit-remaining: 1", "x-ratelimit-reset: 60")
	r.send("GET /?user=%ff", "x-team: \xff").is(200, "x-ratelimit-remaining: 0")
	r.send("GET /?user=%ff", "x-team: \xff").is(429, "retry-after: 60")
	r.send("GET /?user=%fe").is(200)
	r.send("GET /", "x-team: \xff").is(200, "x-ratelimit-limit: 100", "x-ratelimit-remaining: 98", "x-ratelimit-reset: 300")
}

func TestAnAccessLogShowsWhoAShadowLimitWouldRefuse(t *testing.T) {
	t.Parallel()
	r := newRig(t, inlinePolicy(t, `
domain: shop
limits:
  - {name: trial, per: ip, allow: 2/minute, shadow: true}
  - {name: real, per: ip, allow: 5/minute}
`))
	path := filepath.Join(t.TempDir(), "access.log")
	r.startEnvoy(r.handWritten(plainRLS(""), r.edited(factActions, "{remote_address: {}}", `{remote_address: {}}, {generic_key: {descriptor_key: turnike.log, descriptor_value: "1"}}`), `access_log: [{name: file, typed_config: {
		"@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog, path: `+path+`,
		log_format: {text_format_source: {inline_string: "%RESPONSE_CODE% %DYNAMIC_METADATA(envoy.filters.http.ratelimit:turnike_shadowed)%`+
		` %DYNAMIC_METADATA(envoy.filters.http.ratelimit:turnike_refused_by)% %DYNAMIC_METADATA(envoy.filters.http.ratelimit:turnike_caller)%\n"}}}}]`))
	for _, status := range []int{200, 200, 200, 200, 200, 429, 429} {
		r.send("GET /").is(status, "x-ratelimit-limit: 5")
	}
	var log []byte
	r.eventually("the log has seven lines", func() bool {
		log, _ = os.ReadFile(path) // It may not be there yet.
		return strings.Count(string(log), "\n") == 7
	})
	if want := strings.Repeat("200 - - 127.0.0.1\n", 2) + strings.Repeat("200 [\"trial\"] - 127.0.0.1\n", 3) + strings.Repeat("429 [\"trial\"] real 127.0.0.1\n", 2); string(log) != want {
		t.Errorf("the log is\n%swant\n%s", log, want)
	}
}

func TestAPlainExtAuthzGetsLimitsHeadersAndBodies(t *testing.T) {
	t.Parallel()
	r := newRig(t, inlinePolicy(t, twoRefusals))
	r.startEnvoy(r.handWritten(plainExtAuthz("", ""), "", ""))
	checkTwoRefusals(r, 403)
	// Unless it is told the client's address, Turnike counts the peer's, which no client can choose.
	r.send("GET /reports", "x-forwarded-for: 198.51.100.1", "x-envoy-external-address: 198.51.100.1").is(403)
}

func TestAPlainExtAuthzCanNameTheClientAndTheDomain(t *testing.T) {
	t.Parallel()
	r := newRig(t, inlinePolicy(t, twoRefusals))
	r.startEnvoy(r.handWritten(plainExtAuthz(`initial_metadata: [
		{key: x-turnike-address, value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"}, {key: x-turnike-domain, value: shop}]`, ""), "", ""))
	r.send("GET /", "x-forwarded-for: 198.51.100.1").is(200)
	r.send("GET /", "x-forwarded-for: 198.51.100.2").is(200)
	r.send("GET /", "x-forwarded-for: 198.51.100.1").is(429)
}

func TestAMisspeltDomainPassesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, inlinePolicy(t, "domain: shops\nlimits: {name: a, allow: 9/day}"))
	r.startEnvoy(r.handWritten(plainRLS(""), factActions, ""))
	r.send("GET /").is(429).mentions("rate_limiter_unavailable")
}

func TestAPlainExtAuthzProtectsTheUpstreamsHeaders(t *testing.T) {
	t.Parallel()
	r := newRig(t, shippedPolicy(t, "plans"))
	r.startEnvoy(r.handWritten(plainExtAuthz("", ""), "", ""))
	for credential, want := range map[string]string{"key-pro-1": "[standard] []", "stranger": "[] []"} {
		r.send("GET /v1/me", "authorization: Bearer "+credential, "x-junk: \xff", "x-ratelimit-class: gold", "x_ratelimit-class: gold").is(200)
		if h := r.last.Load().header; fmt.Sprint(h.Values("x-ratelimit-class"), h.Values("x_ratelimit-class")) != want {
			t.Errorf("the upstream got %v for %s", h, credential)
		}
	}
}

func TestACapHoldsWhenNoReportCanCome(t *testing.T) {
	t.Parallel()
	r := newRig(t, inlinePolicy(t, capOfOne))
	r.startEnvoy(r.handWritten(plainExtAuthz("", ""), "", ""))
	r.send("GET /").is(200)
	r.send("GET /").is(429)
	if logs := r.logs.FilterMessageSnippet("end report").All(); len(logs) != 1 || logs[0].ContextMap()["limit"] != "slot" {
		t.Errorf("the log does not name the limit: %v", r.logs.All())
	}
}

func TestAPlainExtAuthzSendsBodies(t *testing.T) {
	t.Parallel()
	r := newRig(t, inlinePolicy(t, `
domain: shop
bodies: {routes: /a, max: 10}
limits:
  - {name: bytes, route: /a, cost: body.bytes(), allow: 100/day}
`))
	r.startEnvoy(r.handWritten(plainExtAuthz("", "with_request_body: {max_request_bytes: 10, allow_partial_message: true, pack_as_bytes: true}"), "", ""))
	r.sendText("POST /a", "01234567\x00\xff").is(200, "x-ratelimit-remaining: 90")
	r.sendBody("POST /a", unsized("012")).is(200, "x-ratelimit-remaining: 87")
	r.sendText("POST /a", "0123456789!", "x-envoy-auth-partial-body: false").is(413)
	r.sendText("POST /other", "0123456789!").is(200)

	// Envoy asks as soon as it holds its maximum, and marks that as the whole body.
	c := r.open("POST /a", "transfer-encoding: chunked")
	c.chunk("0123456789")
	c.reply().is(413).mentions(`"code":"payload_too_large"`)
}

// shippedExample reads a file of deploy/envoy. It returns a function that gives one key's value in flow style.
func shippedExample(t *testing.T, name string) func(key string) string {
	t.Helper()
	file, err := os.ReadFile("../../deploy/envoy/" + name)
	if err != nil {
		t.Fatal(err)
	}
	var parts map[string]any
	if err := yaml.Unmarshal(file, &parts); err != nil {
		t.Fatal(err)
	}
	return func(key string) string {
		text, err := json.Marshal(parts[key], json.Deterministic(true))
		if err != nil {
			t.Fatal(err)
		}
		return strings.Replace(string(text), `"1s"`, `"30s"`, 1) // A busy machine must not time out.
	}
}

func TestTheShippedEnvoyExamplesWork(t *testing.T) {
	for _, name := range []string{"rls.yaml", "ext_authz.yaml", "ext_proc.yaml"} {
		part := shippedExample(t, name)
		r := newRig(t, inlinePolicy(t, twoRefusals))
		r.startEnvoy(r.handWritten(part("filter"), "rate_limits: "+part("rate_limits"), "local_reply_config: "+part("local_reply_config")))
		checkTwoRefusals(r, 403)
	}
}
