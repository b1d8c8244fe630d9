package mesh

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/internal/model"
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

func overExtProc(g *envoy.Gateway) *envoy.Gateway {
	g.Mode = envoy.ExtProc
	return g
}

// twoSites has a policy with a host, and one for all the rest.
func twoSites() *envoy.Gateway {
	g := &envoy.Gateway{Sites: []envoy.Site{{Needs: everything()}}, Mode: envoy.ExtAuthz, Timeout: time.Second}
	g.Sites[0].Needs.Hosts = []string{"shop.example.com"}
	g.Limiters = []envoy.Address{{Host: "turnike.turnike.svc.cluster.local", Port: 8081}}
	g.Sites = append(g.Sites, envoy.Site{Needs: &model.Needs{Domain: "rest"}})
	return g
}

var (
	public  = Istio{Target: Target{"default", "public"}, Selector: map[string]string{"istio": "ingressgateway"}}
	sidecar = Istio{Target: Target{"shop", "api"}, Selector: map[string]string{"app.kubernetes.io/name": "Api_1", "canary": ""}, Sidecar: true}
)

// The files show a reviewer what a change does to the config that users deploy. The module in apicheck reads them.
func TestTheConfigIsStable(t *testing.T) {
	for path, write := range map[string]func() ([]byte, error){
		"testdata/istio.yaml":         func() ([]byte, error) { return EnvoyFilter(twoSites(), public) },
		"testdata/envoy-gateway.yaml": func() ([]byte, error) { return EnvoyExtensionPolicy(overExtProc(twoSites()), public.Target) },
		"testdata/istio-waypoint.yaml": func() ([]byte, error) {
			g := twoSites()
			g.FailureMode = envoy.Refuse
			return AuthorizationPolicy(g, Istio{Target: Target{"shop", "waypoint"}})
		},
		"testdata/istio-sidecar.yaml": func() ([]byte, error) {
			g := twoSites()
			g.Sites = []envoy.Site{{Needs: perAddress()}}
			return EnvoyFilter(g, sidecar)
		},
	} {
		got, err := write()
		if err == nil && *update {
			err = os.WriteFile(path, got, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		if want, err := os.ReadFile(path); err != nil || string(want) != string(got) {
			t.Errorf("the config differs from %s (%v); run `go test ./envoy/mesh -update` and read the difference", path, err)
		}
	}
}

func TestAMeshsMistakesAreNamed(t *testing.T) {
	for want, makeMistake := range map[string]func(*envoy.Gateway, *Istio){
		"gives only 429":          func(g *envoy.Gateway, _ *Istio) { g.Mode = envoy.RLS },
		"whole name of Turnike's": func(g *envoy.Gateway, _ *Istio) { g.Limiters[0].Host = "turnike.turnike" },
		"with the whole name":     func(g *envoy.Gateway, _ *Istio) { g.Limiters[0].Host = "turnike.turnike.svc" },
		"secures the calls":       func(g *envoy.Gateway, _ *Istio) { g.LimiterTLS = &envoy.TLS{CA: "a"} },
		"both for the host":       func(g *envoy.Gateway, _ *Istio) { g.Sites[0].Needs.Hosts = nil },
		"takes one policy":        func(_ *envoy.Gateway, i *Istio) { i.Sidecar = true },
		"must be 0 or 1":          func(g *envoy.Gateway, i *Istio) { g.TrustedHops, i.Sidecar = 2, true },
		"give --selector":         func(_ *envoy.Gateway, i *Istio) { i.Selector = nil },
		`the label "app=a b"`:     func(_ *envoy.Gateway, i *Istio) { i.Selector = map[string]string{"app": "a b"} },
		`the label "app==a"`:      func(_ *envoy.Gateway, i *Istio) { i.Selector = map[string]string{"app": "=a"} },
		`the label "=a"`:          func(_ *envoy.Gateway, i *Istio) { i.Selector = map[string]string{"": "a"} },
		"give --target":           func(_ *envoy.Gateway, i *Istio) { i.Target = Target{} },
	} {
		g, istio := twoSites(), public
		makeMistake(g, &istio)
		if _, err := EnvoyFilter(g, istio); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestASupportedAPIRefusesWhatItCannotServe(t *testing.T) {
	expect := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	for want, makeMistake := range map[string]func(*envoy.Gateway, *model.Needs){
		"identity.a from the header b":              func(_ *envoy.Gateway, n *model.Needs) { n.Identity = []model.Identity{{Name: "a", Header: "b"}} },
		"[shop] would refuse and [rest] would pass": func(_ *envoy.Gateway, n *model.Needs) { n.RefusesInOutage = true },
		"sets x-envoy-a":                            func(_ *envoy.Gateway, n *model.Needs) { n.UpstreamHeaders = []string{"x-envoy-a"} },
		"only over ext_proc":                        func(g *envoy.Gateway, _ *model.Needs) { g.Mode = envoy.RLS },
		"BackendTLSPolicy":                          func(g *envoy.Gateway, _ *model.Needs) { g.LimiterTLS = &envoy.TLS{CA: "a"} },
		"a whole name":                              func(g *envoy.Gateway, _ *model.Needs) { g.Limiters[0].Host = "turnike.turnike" },
		"give one --limiter":                        func(g *envoy.Gateway, _ *model.Needs) { g.Limiters = nil },
		"there is no policy":                        func(g *envoy.Gateway, _ *model.Needs) { g.Sites = nil },
	} {
		g := overExtProc(twoSites())
		makeMistake(g, g.Sites[0].Needs)
		_, err := EnvoyExtensionPolicy(g, public.Target)
		expect(err, want)
	}
	for want, makeMistake := range map[string]func(*model.Needs, *Istio){
		"the limit slots must hear":   func(n *model.Needs, _ *Istio) { n.SettledLimits = []string{"slots"} },
		"reads identity.a":            func(n *model.Needs, _ *Istio) { n.Identity = []model.Identity{{Name: "a", Claim: []string{"b"}}} },
		"bodies over 1MiB":            func(n *model.Needs, _ *Istio) { n.MaxBody = 2 << 20 },
		"bodies in shadow":            func(n *model.Needs, _ *Istio) { n.ShadowBodies = true },
		"sets [x-a] for the upstream": func(n *model.Needs, _ *Istio) { n.UpstreamHeaders = []string{"x-a"} },
		"not both":                    func(_ *model.Needs, i *Istio) { i.Service = true },
		"takes one policy":            func(_ *model.Needs, i *Istio) { i.Service, i.Selector = true, nil },
	} {
		g, istio := twoSites(), public
		makeMistake(g.Sites[0].Needs, &istio)
		_, err := AuthorizationPolicy(g, istio)
		expect(err, want)
	}
}

func TestIstiosProviderIsNamedByADNSLabel(t *testing.T) {
	label, long := regexp.MustCompile(`^`+dnsLabel+`$`), strings.Repeat("a", 60)
	seen := map[string]bool{}
	for _, name := range []string{"a-b", "a.b", long + "1", long + "2"} {
		got := providerName(Target{"shop", name})
		if !label.MatchString(got) || seen[got] {
			t.Errorf("%s gave %s", name, got)
		}
		seen[got] = true
	}
}

func TestTheGatewayAPIsDurationsHaveNoFractions(t *testing.T) {
	for milliseconds, want := range map[int]string{1: "1ms", 1000: "1s", 1500: "1s500ms", 61_001: "1m1s1ms"} {
		if got := gatewayDuration(time.Duration(milliseconds) * time.Millisecond); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
