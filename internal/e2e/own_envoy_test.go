package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v4"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/envoy/mesh"
)

type object = map[string]any

// ownEnvoy is a user's or a mesh's own config, as far as Turnike's output changes it.
type ownEnvoy struct {
	r       *rig
	filters []any
	// hosts has each virtual host's fields, by its domain.
	hosts map[string]object
	// manager has fields of the connection manager.
	manager  object
	clusters []any
	// buffer is the listener's limit, in bytes.
	buffer int
}

// toApp is the action of a route to the upstream, as on Istio's sidecars.
var toApp = object{"cluster": "app", "timeout": "0s", "max_stream_duration": object{"grpc_timeout_header_max": "0s"}}

func (r *rig) ownEnvoy(hosts []string, filters ...string) *ownEnvoy {
	e := &ownEnvoy{r: r, buffer: 32768, hosts: map[string]object{}, manager: object{
		"stream_idle_timeout": "300s", "http2_protocol_options": object{"initial_stream_window_size": 65536},
	}}
	e.decode([]byte("["+strings.Join(filters, ", ")+"]"), nil)(&e.filters)
	for _, host := range hosts {
		e.hosts[host] = object{"name": host, "domains": []string{host}, "typed_per_filter_config": object{}, "routes": []any{
			object{"match": object{"path": "/moved"}, "redirect": object{"https_redirect": true}},
			object{"match": object{"prefix": "/"}, "route": toApp},
		}}
	}
	return e
}

// ownEnvoyFor returns a user's or a mesh's config, before Turnike's output is added. It serves the policies' hosts,
// and verifies the gateway's tokens.
func (r *rig) ownEnvoyFor(mode envoy.Mode, changes ...func(*envoy.Gateway)) *ownEnvoy {
	g, hosts := r.gateway(mode, changes...), []string{"*"}
	for _, site := range g.Sites {
		if mode != istioSidecar {
			hosts = append(hosts, site.Needs.Hosts...)
		}
	}
	if g.JWT == nil {
		return r.ownEnvoy(hosts)
	}
	return r.ownEnvoy(hosts, ownJWT(g.JWT.JWKS, "payload", g.JWT.Optional))
}

func (e *ownEnvoy) decode(text []byte, err error) func(into any) {
	e.r.must(err)
	return func(into any) { e.r.must(yaml.Unmarshal(text, into)) }
}

func (e *ownEnvoy) merge(matches func(domain string) bool, fields object) {
	for domain, host := range e.hosts {
		if !matches(domain) {
			continue
		}
		for key, value := range fields {
			switch value := value.(type) {
			case object:
				maps.Copy(host[key].(object), value)
			case []any:
				host[key] = append(host[key].([]any), value...)
			default:
				host[key] = value
			}
		}
	}
}

func (e *ownEnvoy) add(mode envoy.Mode, changes ...func(*envoy.Gateway)) *ownEnvoy {
	g := e.r.gateway(envoy.ExtAuthz, changes...)
	e.manager["xff_num_trusted_hops"] = g.TrustedHops
	if g.JWT != nil {
		g.JWT, g.Claims = nil, "payload"
	}
	switch mode {
	case pasted:
		g.Mode = envoy.RLS
		e.paste(g)
	case envoyGateway:
		g.Mode = envoy.ExtProc
		e.applyExtensionPolicy(g)
	case istioAuthz:
		e.applyAuthorizationPolicy(g)
	default:
		e.applyEnvoyFilter(g, mode == istioSidecar)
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
		LastRoute  any `yaml:"last_route"`
		LocalReply any `yaml:"local_reply_config"`
		Cluster    any
	}
	e.decode(envoy.Filters(g))(&parts)
	e.filters, e.clusters = slices.Concat(parts.Before, e.filters, parts.After), append(e.clusters, parts.Cluster)
	e.manager["local_reply_config"] = parts.LocalReply
	for _, v := range parts.Hosts {
		v.Fields["routes"] = []any{parts.LastRoute}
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
	// Istio's clusters have no health checks, and breakers that hold all they can.
	var cluster object
	const most = "4294967295"
	e.decode([]byte(e.r.limiterCluster("outbound|8081||"+limiterService, g.Limiters...)), nil)(&cluster)
	cluster["circuit_breakers"] = object{"thresholds": []object{{"max_connections": most, "max_pending_requests": most, "max_requests": most, "max_retries": most}}}
	e.clusters = append(e.clusters, cluster)
	if sidecar {
		e.manager["use_remote_address"], e.manager["xff_num_trusted_hops"] = false, 0
	}
	g.Limiters = []envoy.Address{{Host: limiterService, Port: 8081}}
	e.decode(mesh.EnvoyFilter(g, mesh.Istio{Target: mesh.Target{Namespace: "a", Name: "b"}, Selector: map[string]string{"c": "d"}, Sidecar: sidecar}))(&filter)
	for _, p := range filter.Spec.Patches {
		want := p.Match.Routes.Vhost.Domain
		switch p.Patch.Operation {
		case "INSERT_FIRST":
			e.filters = slices.Insert(e.filters, 0, any(p.Patch.Value))
		case "INSERT_BEFORE":
			e.filters = append(e.filters, p.Patch.Value)
		default:
			e.merge(func(domain string) bool { return want == "" || want == domain }, p.Patch.Value)
		}
	}
}

// config has the small buffers that Envoy Gateway sets.
func (e *ownEnvoy) config() string {
	flow := func(value any) string {
		text, err := json.Marshal(value, json.Deterministic(true))
		e.r.must(err)
		return string(text)
	}
	manager := object{"use_remote_address": true, "xff_num_trusted_hops": 1}
	maps.Copy(manager, e.manager)
	filters, fields := flow(e.filters), flow(manager)
	config := e.r.withRoutes(flow(slices.Collect(maps.Values(e.hosts))), filters[1:len(filters)-1], fields[1:len(fields)-1])
	for _, cluster := range e.clusters {
		config += "  - " + flow(cluster) + "\n"
	}
	// Tests look for fields as YAML has them.
	config = regexp.MustCompile(`"(\w*timeout)":`).ReplaceAllString(config, "$1: ")
	return e.r.edited(config, "    filter_chains:", fmt.Sprintf("    per_connection_buffer_limit_bytes: %d\n    filter_chains:", e.buffer))
}
