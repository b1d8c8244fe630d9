package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/internal/compat"
	"github.com/turnike/turnike/internal/model"
)

// The rig takes these for modes too. It then puts that output into a config that is not Turnike's.
const (
	pasted       envoy.Mode = "filters"
	istioGateway envoy.Mode = "istio-gateway"
	istioSidecar envoy.Mode = "istio-sidecar"
	envoyGateway envoy.Mode = "envoy-gateway"
)

var guests = []envoy.Mode{pasted, istioGateway, istioSidecar, envoyGateway}

func everywhere(t *testing.T, test func(t *testing.T, mode envoy.Mode)) {
	inBothModes(t, test)
	for _, mode := range guests {
		t.Run(string(mode), func(t *testing.T) { test(t, mode) })
	}
}

type object = map[string]any

// ownEnvoy is a user's or a mesh's own config, as far as Turnike's output changes it.
type ownEnvoy struct {
	r       *rig
	filters []any
	// hosts has each virtual host's fields, by its domain.
	hosts      map[string]object
	localReply any
	cluster    any
}

func (r *rig) ownEnvoy(hosts []string, filters ...string) *ownEnvoy {
	e := &ownEnvoy{r: r, hosts: map[string]object{}}
	e.decode([]byte("["+strings.Join(filters, ", ")+"]"), nil)(&e.filters)
	for _, host := range hosts {
		e.hosts[host] = object{"typed_per_filter_config": object{}}
	}
	return e
}

func (e *ownEnvoy) decode(text []byte, err error) func(into any) {
	e.r.must(err)
	return func(into any) { e.r.must(yaml.Unmarshal(text, into)) }
}

func (e *ownEnvoy) merge(matches func(domain string) bool, fields object) {
	for domain, host := range e.hosts {
		for key, value := range fields {
			if config, isMap := value.(object); isMap && matches(domain) {
				maps.Copy(host[key].(object), config)
			} else if matches(domain) {
				host[key] = value
			}
		}
	}
}

func (e *ownEnvoy) add(mode envoy.Mode, changes ...func(*envoy.Gateway)) *ownEnvoy {
	switch mode {
	case pasted:
		e.paste(e.r.gateway(envoy.RLS, changes...))
	case envoyGateway:
		e.patch(e.r.gateway(envoy.ExtAuthz, changes...))
	default:
		e.applyEnvoyFilter(e.r.gateway(envoy.ExtAuthz, changes...), mode == istioSidecar)
	}
	return e
}

func (e *ownEnvoy) paste(g *envoy.Gateway) {
	var parts struct {
		Before []any `yaml:"http_filters_before_auth"`
		After  []any `yaml:"http_filters_after_auth"`
		Hosts  []struct {
			Hosts  []string
			Fields object
		} `yaml:"virtual_hosts"`
		LocalReply any `yaml:"local_reply_config"`
		Cluster    any
	}
	e.decode(envoy.Filters(g))(&parts)
	e.filters, e.localReply, e.cluster = slices.Concat(parts.Before, e.filters, parts.After), parts.LocalReply, parts.Cluster
	for _, v := range parts.Hosts {
		e.merge(func(domain string) bool { return slices.Contains(v.Hosts, domain) }, v.Fields)
	}
}

const limiterService = "turnike.turnike.svc.cluster.local"

// applyEnvoyFilter does what Istio does with the patches that Turnike writes.
func (e *ownEnvoy) applyEnvoyFilter(g *envoy.Gateway, sidecar bool) {
	var filter struct {
		Spec struct {
			Patches []struct {
				Match struct {
					Routes struct {
						Vhost struct {
							Domain string `yaml:"domainName"`
						}
					} `yaml:"routeConfiguration"`
				}
				Patch struct {
					Operation string
					Value     object
				}
			} `yaml:"configPatches"`
		}
	}
	g.Limiters = []envoy.Address{{Host: limiterService, Port: 8081}}
	e.decode(envoy.EnvoyFilter(g, envoy.Istio{Target: envoy.Target{Namespace: "a", Name: "b"}, Selector: map[string]string{"c": "d"}, Sidecar: sidecar}))(&filter)
	for _, p := range filter.Spec.Patches {
		switch want := p.Match.Routes.Vhost.Domain; p.Patch.Operation {
		case "INSERT_FIRST":
			e.filters = slices.Insert(e.filters, 0, any(p.Patch.Value))
		case "INSERT_BEFORE":
			e.filters = append(e.filters, p.Patch.Value)
		default:
			e.merge(func(domain string) bool { return want == "" || want == domain }, p.Patch.Value)
		}
	}
	e.decode([]byte(e.r.limiterCluster("outbound|8081||"+limiterService)), nil)(&e.cluster)
}

// patch does what Envoy Gateway does with the patches that Turnike writes.
func (e *ownEnvoy) patch(g *envoy.Gateway) {
	var policy struct {
		Spec struct {
			Patches []struct {
				Operation struct {
					JSONPath string `yaml:"jsonPath"`
					Path     string
					Value    any
				}
			} `yaml:"jsonPatches"`
		}
	}
	e.decode(envoy.EnvoyPatchPolicy(g, envoy.EnvoyGateway{Target: envoy.Target{Namespace: "a", Name: "b"}}))(&policy)
	for _, p := range policy.Spec.Patches {
		switch op := p.Operation; {
		case op.JSONPath == "":
			e.cluster = op.Value
		case strings.HasSuffix(op.JSONPath, "http_filters[0]"):
			e.filters = slices.Insert(e.filters, 0, op.Value)
		case strings.Contains(op.JSONPath, "router"):
			e.filters = append(e.filters, op.Value)
		default:
			field, filter, nested := strings.Cut(op.Path[1:], "/")
			if nested {
				op.Value = object{filter: op.Value}
			}
			e.merge(regexp.MustCompile(strings.Split(op.JSONPath, "/")[1]).MatchString, object{field: op.Value})
		}
	}
}

// config has the small buffers that Envoy Gateway sets.
func (e *ownEnvoy) config() string {
	flow := func(value any) string {
		text, err := json.Marshal(value)
		e.r.must(err)
		return string(text)
	}
	var hosts []object
	for domain, host := range e.hosts {
		host["name"], host["domains"] = domain, []string{domain}
		host["routes"] = []object{
			{"match": object{"path": "/moved"}, "redirect": object{"https_redirect": true}},
			{"match": object{"prefix": "/"}, "route": object{"cluster": "app"}},
		}
		hosts = append(hosts, host)
	}
	filters := flow(e.filters)
	manager := "http2_protocol_options: {initial_stream_window_size: 65536}, local_reply_config: " + flow(e.localReply)
	config := e.r.withRoutes(flow(hosts), filters[1:len(filters)-1], manager)
	if e.cluster != nil {
		config += "  - " + flow(e.cluster) + "\n"
	}
	return e.r.edited(config, "    filter_chains:", "    per_connection_buffer_limit_bytes: 32768\n    filter_chains:")
}

func TestAMeshKeepsHostsApartAndDecidesAfterAuth(t *testing.T) {
	i := newIssuer(t)
	for _, mode := range []envoy.Mode{pasted, istioGateway, envoyGateway} {
		t.Run(string(mode), func(t *testing.T) {
			p := newProbe(t).reads(model.Identity{Name: "user", Claim: []string{"sub"}}, model.Identity{Name: "account", Header: "x-account"})
			shop := inlinePolicy(t, "{domain: shop, hosts: '*.shops.test', limits: {name: a, allow: 7/day}}")
			r := newRig(t, shop, p)
			r.startEnvoy(r.ownEnvoy([]string{"*", "*.shops.test"}, i.filter("payload")).add(mode, func(g *envoy.Gateway) { g.Claims = "payload" }).config())

			r.send("GET /", "host: a.shops.test", "x-plan-name: mine").is(200, "x-ratelimit-remaining: 6", "x-left: ")
			if got := r.last.Load().header.Get("x-plan-name"); got != "mine" {
				t.Errorf("the wider policy's filter left the header %q", got)
			}
			r.send("GET /mine", i.bearer(`"sub":"ann"`), "x-account: forged", "probe: report 0 999").is(200, "x-ratelimit-remaining: ")
			p.expectIdentity(map[string]string{"user": "ann"})
			p.expectReport("/mine", 200)

			largest := strings.Repeat("x", probeMaxBody)
			for range 2 {
				r.sendText("POST /hooks", largest).is(200)
				if got := p.latest().Body; got.Text != largest {
					t.Errorf("the body is in the state %d with %d bytes", got.State, len(got.Text))
				}
				r.overHTTP2()
			}
		})
	}
}

func TestACallerCannotChooseItsAddressOnASidecar(t *testing.T) {
	for _, mode := range []envoy.Mode{envoy.RLS, envoy.ExtAuthz} {
		for hops, second := range []int{429, 200} {
			t.Run(fmt.Sprint(mode, hops), func(t *testing.T) {
				r := newRig(t, inlinePolicy(t, "{domain: shop, limits: {name: a, per: ip, allow: 1/day}}"))
				e := r.ownEnvoy([]string{"*"})
				e.applyEnvoyFilter(r.gateway(mode, func(g *envoy.Gateway) { g.TrustedHops = uint32(hops) }), true)
				r.startEnvoy(r.edited(e.config(), "use_remote_address: true, xff_num_trusted_hops: 1", "use_remote_address: false"))
				r.send("GET /", "x-forwarded-for: 192.0.2.1").is(200)
				r.send("GET /", "x-forwarded-for: 192.0.2.2").is(second)
				r.send("GET /").is(second)
				r.awaitRemaining("a", 0, model.Request{Address: loopback, Method: "GET", Path: "/"})
			})
		}
	}
}

func TestAHostOnAVirtualHostWithoutItsPolicyGetsNoDecision(t *testing.T) {
	for _, mode := range []envoy.Mode{istioGateway, envoyGateway} {
		t.Run(string(mode), func(t *testing.T) {
			r := newRig(t,
				inlinePolicy(t, "{domain: strict, hosts: [a.test, lost.test, lost.shops.test, '*.wild.test'], limits: {name: a, allow: 7/day, outage: refuse}}"),
				inlinePolicy(t, "{domain: lax, hosts: [lax.test, '*.shops.test'], limits: {name: a, allow: 3/day}}"))
			r.startEnvoy(r.ownEnvoy([]string{"*", "a.test", "*.shops.test", "other.test"}).add(mode).config())
			r.send("GET /", "host: A.test").is(200, "x-ratelimit-remaining: 6")
			r.send("GET /", "host: a.shops.test").is(200, "x-ratelimit-remaining: 2")
			for _, host := range []string{"lost.test", "LOST.test:80", "a.test.", "lost.shops.test", "a.b.wild.test"} {
				r.send("GET /", "host: "+host).is(503)
			}
			for _, host := range []string{"lax.test", "other.test", "wild.test", "not-a.test", "[::1]:80"} {
				r.send("GET /", "host: "+host).is(200, "x-ratelimit-remaining: ")
			}
		})
	}
}

func TestARedirectOfTheMeshsTakesNoSlot(t *testing.T) {
	for _, mode := range []envoy.Mode{pasted, envoyGateway} {
		r := generated(t, mode, inlinePolicy(t, capOfOne))
		r.send("GET /moved").is(301, "ratelimit: ")
		r.send("GET /").is(200, `ratelimit: "slot";r=0`)
	}
}

// The other limiter has envoyproxy/ratelimit's config and filter, and keeps its counts apart from the policy's.
func TestInShadowBesideAnotherLimiterTheClientSeesNoDifference(t *testing.T) {
	const enforced = "{domain: shop, descriptors: [{key: remote_address, rate_limit: {unit: day, requests_per_unit: 8}}]}"
	transcript := func(t *testing.T, mode envoy.Mode) (replies []string) {
		other, err := compat.Parse("other.yaml", []byte(enforced))
		if err != nil {
			t.Fatal(err)
		}
		r := newRig(t, inlinePolicy(t, `
domain: trial
shadow: true
bodies: {routes: POST /notes, max: 100}
limits:
  - {name: few, per: ip, allow: 2/day, outage: refuse, refund: response.status >= 500}
  - {name: seen, allow: 100/day, spend: always}
  - {name: slot, concurrent: 1}
  - {name: bytes, route: POST /notes, cost: body.bytes(), allow: 10/day}
`), other)
		r.planners = r.planners[:1]
		e := r.ownEnvoy([]string{"*"}, plainRLS("enable_x_ratelimit_headers: DRAFT_VERSION_03"))
		e.hosts["*"]["rate_limits"] = []object{{"actions": []object{{"remote_address": object{}}}}}
		shadow := r.startReplica()
		if mode != "" {
			r.limiter, shadow = shadow, r.limiter
			e.add(mode)
			r.limiter, shadow = shadow, r.limiter
		}
		r.startEnvoy(e.config())
		note := func(got reply) {
			got.header.Del("date")
			got.header.Del("x-envoy-upstream-service-time")
			replies = append(replies, fmt.Sprint(got.status, got.header, got.body))
		}
		for status := range 3 {
			note(r.send("GET /", "app-header: ratelimit=theirs", "app-status: "+strconv.Itoa(200+status)))
		}
		note(r.sendText("POST /notes", strings.Repeat("x", 50)))
		note(r.sendBody("POST /notes", unsized(strings.Repeat("x", 200_000))))
		note(r.sendText("POST /notes", "{}", "content-type: a/b", "content-type: c/d"))
		note(r.send("POST /notes%2F"))
		if mode != "" {
			r.awaitRemaining("few", 0, model.Request{Address: loopback, Method: "GET", Path: "/"})
		}
		shadow.server.Stop()
		for range 3 {
			note(r.send("GET /"))
		}
		return replies
	}
	want := transcript(t, "")
	if !strings.HasPrefix(want[7], "200") || !strings.HasPrefix(want[8], "429") {
		t.Fatalf("the other limiter does not enforce its limit: %q", want)
	}
	for _, mode := range []envoy.Mode{pasted, istioGateway, envoyGateway} {
		t.Run(string(mode), func(t *testing.T) {
			if got := transcript(t, mode); !reflect.DeepEqual(got, want) {
				t.Errorf("the client got\n%s\nand with no shadow\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}
