package envoy

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/testbed"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

// perAddress returns the needs of the simplest policy, which reads only the client's address.
func perAddress() *model.Needs {
	return &model.Needs{Domain: "shop", Facts: []model.Fact{{Kind: model.FactAddress}}, Statuses: []int{429}}
}

// everything returns the needs of a policy that uses every filter but JWT.
func everything() *model.Needs {
	return &model.Needs{
		Domain: "shop",
		Facts: []model.Fact{
			{Kind: model.FactAddress}, {Kind: model.FactMethod}, {Kind: model.FactHost}, {Kind: model.FactPath},
			{Kind: model.FactHeader, Name: "authorization"}, {Kind: model.FactHeader, Name: "x-api-key"},
			{Kind: model.FactBody, Name: "* /hooks/**"}, {Kind: model.FactBody, Name: "POST /orders/*/notes"},
			{Kind: model.FactReport}, {Kind: model.FactResponseHeader, Name: "x-order-id"},
		},
		Slots: true, ReportsLostDecisions: true, MaxBody: 256 << 10,
		Statuses: []int{403, 429}, ClientHeaders: []string{"ratelimit"}, UpstreamHeaders: []string{"x-plan"},
	}
}

func gateway(needs *model.Needs, mode Mode) *Gateway {
	return &Gateway{
		Sites:    []Site{{Needs: needs, Listen: Address{"127.0.0.1", 10000}, Upstream: Address{"127.0.0.1", 8000}}},
		Limiters: []Address{{"localhost", 8081}}, Mode: mode, Timeout: time.Second, MaxConnections: 10000,
	}
}

func generate(t *testing.T, g *Gateway) []byte {
	t.Helper()
	bootstrap, err := Bootstrap(g)
	if err != nil {
		t.Fatal(err)
	}
	text, err := YAML(bootstrap)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// The file shows a reviewer what a change does to the config that users deploy.
func TestTheConfigIsStable(t *testing.T) {
	const path = "testdata/rls.yaml"
	got := generate(t, gateway(everything(), RLS))
	if *update {
		if err := os.WriteFile(path, got, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || string(want) != string(got) {
		t.Errorf("the config differs from %s (%v); run `go test ./envoy -update` and read the difference", path, err)
	}
}

func TestOnlyRequestsThatWouldPassUnaskedWaitForABusyLimiter(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*Gateway)
		want   string
	}{
		"the default":    {func(*Gateway) {}, "30s"},
		"a delay":        {func(g *Gateway) { g.Sites[0].Needs.MaxDelay = 2000 }, "32s"},
		"a timeout":      {func(g *Gateway) { g.Timeout = 2 * time.Second }, "2s"},
		"told to pass":   {func(g *Gateway) { g.FailureMode = Pass }, "1s"},
		"told to refuse": {func(g *Gateway) { g.FailureMode = Refuse }, "1s"},
		"in shadow":      {func(g *Gateway) { g.Sites[0].Needs.Shadow = true }, "1s"},
	} {
		g := gateway(perAddress(), ExtProc)
		g.Timeout = 0
		tc.change(g)
		if !strings.Contains(string(generate(t, g)), `message_timeout: "`+tc.want+`"`) {
			t.Errorf("%s: the timeout is not %s", name, tc.want)
		}
	}
}

func TestAPolicyGetsOnlyTheFiltersItNeeds(t *testing.T) {
	const router = "envoy.filters.http.router"
	for _, tc := range []struct {
		needs *model.Needs
		want  []string
	}{
		{perAddress(), []string{decideFilter, router}},
		{everything(), []string{"turnike.id", "turnike.headers", "turnike.response", reportFilter, "turnike.body", shedFilter, decideFilter, router}},
	} {
		for _, mode := range []Mode{RLS, ExtAuthz} {
			bootstrap, err := Bootstrap(gateway(tc.needs, mode))
			if err != nil {
				t.Fatal(err)
			}
			listeners := bootstrap.GetStaticResources().GetListeners()
			var manager hcmv3.HttpConnectionManager
			if err := listeners[0].GetFilterChains()[0].GetFilters()[0].GetTypedConfig().UnmarshalTo(&manager); err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, f := range manager.GetHttpFilters() {
				got = append(got, f.GetName())
			}
			if !slices.Equal(got, tc.want) {
				t.Errorf("%s: the filters are %v, want %v", mode, got, tc.want)
			}
			if len(listeners) != 1 || bootstrap.GetAdmin() != nil {
				t.Errorf("%s: a port is open that nobody asked for", mode)
			}
		}
	}
}

func TestEnvoyAcceptsAwkwardNames(t *testing.T) {
	const header = "x-it's_100%.|*"
	needs := everything()
	needs.Domain, needs.MaxBody, needs.IgnoreCase = "no", 10, true
	needs.Facts = append(needs.Facts, model.Fact{Kind: model.FactHeader, Name: header}, model.Fact{Kind: model.FactResponseHeader, Name: header},
		model.Fact{Kind: model.FactBody, Name: "PUT /çay/a\"]]\\\n,;%b"}, model.Fact{Kind: model.FactBody, Name: "PUT /"})
	needs.Identity = []model.Identity{{Name: "a", Claim: []string{"https://a.example/it's \"ç\"\\\n%"}}}
	needs.ClientHeaders, needs.UpstreamHeaders = []string{header}, []string{header, "x-" + strings.Repeat("long-", 12)}
	for _, mode := range []Mode{RLS, ExtAuthz} {
		g := gateway(needs, mode)
		g.Admin, g.Limiters = Address{"::1", 9901}, []Address{{"127.0.0.1", 8081}, {"::1", 8082}}
		g.Sites = append(g.Sites, Site{Needs: perAddress(), Listen: Address{"::", 10001}, Upstream: g.Sites[0].Upstream})
		g.Sites[1].Needs.Domain, g.AccessLog = "other", true
		g.JWT = &JWT{Issuer: "no", Audiences: []string{"1"}, JWKS: "http://127.0.0.1:1/keys"}
		path := filepath.Join(t.TempDir(), "envoy.yaml")
		if err := os.WriteFile(path, generate(t, g), 0o600); err != nil {
			t.Fatal(err)
		}
		out, err := exec.Command(testbed.EnvoyPath(t), "--mode", "validate", "--log-level", "warn", "-c", path).CombinedOutput()
		if err != nil || strings.Contains(string(out), "eprecated") {
			t.Errorf("%s: %v\n%s", mode, err, out)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for want, makeMistake := range map[string]func(*Gateway){
		"cannot listen on the name":                         func(g *Gateway) { g.Sites[0].Listen.Host = "localhost" },
		"two listeners have":                                func(g *Gateway) { g.Admin = g.Sites[0].Listen },
		"is Envoy itself":                                   func(g *Gateway) { g.Sites[0].Upstream = g.Sites[0].Listen },
		"two policies have":                                 func(g *Gateway) { g.Sites = append(g.Sites, g.Sites[0]) },
		"are both for the host *":                           func(g *Gateway) { g.Sites = append(g.Sites, g.Sites[0]) },
		"has no upstream":                                   func(g *Gateway) { g.Sites[0].Upstream = Address{} },
		"has two upstreams":                                 func(g *Gateway) { g.Hosts = []Host{{Name: "a"}, {Name: "a"}} },
		"by making up a host":                               func(g *Gateway) { g.Sites[0].Needs.Hosts, g.Hosts = []string{"a"}, []Host{{"*", g.Sites[0].Upstream}} },
		"on one listener":                                   func(g *Gateway) { g.Hosts, g.Sites = []Host{{Name: "a"}}, append(g.Sites, Site{Needs: everything()}) },
		"needs --limiter-ca":                                func(g *Gateway) { g.LimiterTLS = &TLS{Name: "a"} },
		"needs both --limiter-cert":                         func(g *Gateway) { g.LimiterTLS = &TLS{CA: "a", Key: "b"} },
		"takes all of":                                      func(g *Gateway) { g.JWT = &JWT{Issuer: "a", JWKS: "b"} },
		"no policy reads a claim":                           func(g *Gateway) { g.JWT = new(JWT) },
		"only for an https URL":                             func(g *Gateway) { g.JWT = &JWT{JWKS: "http://a", CA: "b"} },
		"an http or https URL":                              func(g *Gateway) { g.JWT = &JWT{JWKS: "ftp://a"} },
		"identity.a from a claim, and nothing verifies":     func(g *Gateway) { g.Sites[0].Needs.Identity = []model.Identity{{Name: "a", Claim: []string{"b"}}} },
		"identity.a from an auth filter, and there is none": func(g *Gateway) { g.Sites[0].Needs.Identity = []model.Identity{{Name: "a", Header: "b"}} },
		"none of rls, ext_authz and ext_proc":               func(g *Gateway) { g.Mode = "lua" },
		"timeout must be":                                   func(g *Gateway) { g.Timeout = -1 },
		"no limiter":                                        func(g *Gateway) { g.Limiters = nil },
		"ResponseMapper.StatusCode: va":                     func(g *Gateway) { g.Sites[0].Needs.Statuses = []int{700} },
	} {
		g := gateway(perAddress(), RLS)
		makeMistake(g)
		if _, err := Bootstrap(g); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestEachHostGetsTheClosestPolicyAndUpstream(t *testing.T) {
	site := func(domain string, hosts ...string) Site {
		return Site{Needs: &model.Needs{Domain: domain, Hosts: hosts}}
	}
	var hosts []Host
	for _, text := range []string{"*=h:1", "A.b.Org.=h:2", "*.com=h:3", "b.org=h:4"} {
		var host Host
		if err := host.UnmarshalText([]byte(text)); err != nil {
			t.Fatal(err)
		}
		hosts = append(hosts, host)
	}
	var got []string
	for _, host := range resolveHosts([]Site{site("wide", "*.org", "x.com"), site("narrow", "*.b.org")}, hosts) {
		got = append(got, host.name+" "+host.domain+" "+host.cluster)
	}
	want := []string{
		"*  host_any", "*.b.org narrow upstream_narrow", "*.com  host_any_com", "*.org wide upstream_wide",
		"a.b.org narrow host_a_b_org", "b.org wide host_b_org", "x.com wide host_any_com",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for _, text := range []string{"a", "a:80=h:1", "a*=h:1", "=h:1", "a=h"} {
		if err := new(Host).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was taken for a host", text)
		}
	}
}

const ownJWT = `{name: jwt, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication, providers: `

func TestAFileOfAuthFiltersIsChecked(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "must hold the lists",
		"filters: []":                   "field filters not found",
		"clusters: []":                  "no http_filters",
		"http_filters:\n- {nme: a}":     `line 2: unknown field "nme"`,
		"http_filters: [{name: a}]":     "needs a typed_config",
		"clusters:\n\n- {type: STATIC}": "line 3: invalid Cluster.Name",
		strings.Repeat("#", MaxAuth+1):  "is over",
		`http_filters: [{name: r, typed_config: {"@type": a/b.Router}}]`:                           "leave out r",
		"http_filters: [" + ownJWT + "{a: {payload_in_metadata: x}, b: {payloadInMetadata: y}}}}]": "the same payload_in_metadata",
	} {
		if _, err := ParseAuth([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gave %v, want an error with %q", text, err, want)
		}
	}
	auth, err := ParseAuth([]byte("\ufeffhttp_filters:\r\n- " + ownJWT + "{a: {payload_in_metadata: 'no'}}}}\r\nclusters: [{name: turnike}]\r\n"))
	if err != nil || auth.claimsKey != "no" {
		t.Fatalf("got %+v, %v", auth, err)
	}
	g := gateway(perAddress(), RLS)
	g.Auth = auth
	if _, err := Bootstrap(g); err == nil || !strings.Contains(err.Error(), "turnike is taken") {
		t.Errorf("got %v", err)
	}
	g.Auth.clusters = nil
	if text := string(generate(t, g)); !strings.Contains(text, `payload_in_metadata: "no"`) || strings.Contains(text, "TypedStruct") {
		t.Errorf("the filter is not as it was written:\n%s", text)
	}
}

func TestAddresses(t *testing.T) {
	for text, valid := range map[string]bool{
		"127.0.0.1:80": true, "[::1]:80": true, "app_1.internal:8000": true,
		"app": false, ":80": false, "app:0": false, "app:65536": false, "app:http": false, "http://app:80": false, "a b:80": false,
	} {
		var a Address
		if err := a.UnmarshalText([]byte(text)); (err == nil) != valid || valid && a.String() != text {
			t.Errorf("%q gave %v, %v", text, a, err)
		}
	}
}

func TestAReplayLogLeavesOutAResponsesCredentials(t *testing.T) {
	needs := perAddress()
	needs.Facts = append(needs.Facts, model.Fact{Kind: model.FactReport})
	for _, name := range []string{"x-job-id", "x-session-token", "set-cookie"} {
		needs.Facts = append(needs.Facts, model.Fact{Kind: model.FactResponseHeader, Name: name})
	}
	g := gateway(needs, RLS)
	g.ReplayLog = true
	config := string(generate(t, g))
	for name, want := range map[string]bool{"x-job-id": true, "x-session-token": false, "set-cookie": false} {
		if logged := strings.Contains(config, "response."+name+":"); logged != want {
			t.Errorf("%s is logged: %t", name, logged)
		}
	}
}
