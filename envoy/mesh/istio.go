package mesh

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"github.com/envoyproxy/go-control-plane/pkg/wellknown"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/envoy"
)

// anyHost is the pattern that matches every host.
const anyHost = "*"

// Istio says where in an Istio mesh the filters go.
type Istio struct {
	// Target gives the resource its namespace and its name.
	Target Target
	// Selector has the labels of the pods in that namespace that get the filters.
	Selector map[string]string
	// Sidecar is set for an EnvoyFilter on the requests that come in to a workload. Otherwise the pods are gateways.
	Sidecar bool
	// Service is set if an AuthorizationPolicy with no Selector is for the Service that Target names.
	// Otherwise it is for the Gateway of that name, which may be a waypoint.
	Service bool
}

// These types have the fields of Istio's EnvoyFilter that are used here.
type (
	envoyFilterSpec struct {
		WorkloadSelector workloadSelector `json:"workloadSelector"`
		ConfigPatches    []configPatch    `json:"configPatches"`
	}
	workloadSelector struct {
		Labels map[string]string `json:"labels"`
	}
	configPatch struct {
		ApplyTo string      `json:"applyTo"`
		Match   configMatch `json:"match"`
		Patch   patchAction `json:"patch"`
	}
	patchAction struct {
		Operation string        `json:"operation"`
		Value     proto.Message `json:"value"`
	}
	configMatch struct {
		Context            string                  `json:"context"`
		Listener           listenerMatch           `json:"listener,omitzero"`
		RouteConfiguration routeConfigurationMatch `json:"routeConfiguration,omitzero"`
	}
	listenerMatch struct {
		FilterChain struct {
			Filter struct {
				Name      string `json:"name"`
				SubFilter struct {
					Name string `json:"name"`
				} `json:"subFilter,omitzero"`
			} `json:"filter"`
		} `json:"filterChain"`
	}
	routeConfigurationMatch struct {
		VirtualHost struct {
			DomainName string `json:"domainName"`
		} `json:"vhost"`
	}
)

// EnvoyFilter returns YAML with Istio's resource of that name. Envoy calls the limiter through the cluster that the
// mesh has for Turnike's Service.
func EnvoyFilter(gateway *envoy.Gateway, istio Istio) ([]byte, error) {
	// Istio's own jwt_authn filter uses the default key, so the user need not give one.
	g := *gateway
	g.Claims = cmp.Or(g.Claims, descriptors.DefaultClaims)

	var m mistakes
	m.checkEnvoyFilter(&g, istio)
	if err := m.Err(); err != nil {
		return nil, err
	}

	limiter := g.Limiters[0]
	parts, err := g.Parts(envoy.ForeignListener{
		LimiterCluster:   istioClusterName(limiter),
		LimiterAuthority: limiter.Host, // The default is the cluster's name, which is not a valid host.
		OneVirtualHost:   istio.Sidecar,
		// A sidecar takes the last address in X-Forwarded-For for the client's, whoever wrote it.
		ClientIsPeer:      istio.Sidecar && g.TrustedHops == 0,
		KeepsForwardedFor: istio.Sidecar,
	})
	if err != nil {
		return nil, err
	}

	var patches []configPatch
	if istio.Sidecar {
		patches = sidecarPatches(parts)
	} else {
		patches, err = gatewayPatches(parts)
	}
	if err != nil {
		return nil, err
	}

	metadata := istio.Target.objectMeta()
	// With PILOT_FILTER_GATEWAY_CLUSTER_CONFIG, a gateway has a cluster for a Service only if a route or this
	// annotation names it.
	metadata.Annotations = map[string]string{"envoyfilter.istio.io/referenced-services": limiter.Host}

	return istioYAML(resource[envoyFilterSpec]{
		APIVersion: "networking.istio.io/v1alpha3",
		Kind:       "EnvoyFilter",
		Metadata:   metadata,
		Spec:       envoyFilterSpec{WorkloadSelector: workloadSelector{Labels: istio.Selector}, ConfigPatches: patches},
	}, limiter)
}

// sidecarPatches adds the filters to a sidecar, and its one policy to the virtual host for all that comes in.
func sidecarPatches(parts *envoy.Parts) []configPatch {
	const context = "SIDECAR_INBOUND"
	fields := parts.VirtualHosts[0].Fields
	return append(httpFilterPatches(context, parts), virtualHostPatch(context, anyHost, fields))
}

// gatewayPatches adds the filters to a gateway, and each policy to the virtual hosts of its hosts.
func gatewayPatches(parts *envoy.Parts) ([]configPatch, error) {
	const context = "GATEWAY"
	disabled, err := anypb.New(&routev3.FilterConfig{Disabled: true})
	if err != nil {
		return nil, err
	}

	patches := httpFilterPatches(context, parts)
	for _, patch := range hostPatches(parts.VirtualHosts, disabled) {
		patch.fields.Routes = []*routev3.Route{parts.LastRoute} // A merge appends it to the virtual host's routes.
		patches = append(patches, virtualHostPatch(context, patch.host, patch.fields))
	}
	return patches, nil
}

// hostPatch has the fields that a gateway adds to the virtual hosts that match one host pattern.
type hostPatch struct {
	host   string
	fields *routev3.VirtualHost
}

// hostPatches returns a patch for each host of each policy, from the widest pattern to the narrowest.
//
// Several patches can match one virtual host, as those for * and for api.example.com do. Each patch disables all
// the filters that its policy does not use, so the narrowest, which is applied last, leaves nothing of the others.
func hostPatches(sites []envoy.HostFields, disabled *anypb.Any) []hostPatch {
	allDisabled := map[string]*anypb.Any{}
	for _, site := range sites {
		for filter := range site.Fields.GetTypedPerFilterConfig() {
			allDisabled[filter] = disabled
		}
	}

	var patches []hostPatch
	for _, site := range sites {
		fields := site.Fields
		config := maps.Clone(allDisabled)
		maps.Copy(config, fields.GetTypedPerFilterConfig())
		fields.TypedPerFilterConfig = config

		for _, host := range site.Hosts {
			patches = append(patches, hostPatch{host: host, fields: fields})
		}
	}
	slices.SortFunc(patches, func(a, b hostPatch) int { return compareWidestFirst(a.host, b.host) })
	return patches
}

// compareWidestFirst orders host patterns so that each comes before all that it covers: *, *.org, *.b.org, a.b.org.
func compareWidestFirst(a, b string) int {
	return cmp.Or(
		cmp.Compare(a[0], b[0]), // A star sorts before every character that a name can start with.
		cmp.Compare(len(a), len(b)),
		cmp.Compare(a, b),
	)
}

// httpFilterPatches puts the filters before and after Istio's own, which include its auth filters.
func httpFilterPatches(context string, parts *envoy.Parts) []configPatch {
	manager := configMatch{Context: context}
	manager.Listener.FilterChain.Filter.Name = wellknown.HTTPConnectionManager
	router := manager
	router.Listener.FilterChain.Filter.SubFilter.Name = wellknown.Router

	var patches []configPatch
	// Each filter that is inserted first pushes the earlier ones back, so these go in reverse.
	for _, filter := range slices.Backward(parts.BeforeAuth) {
		insert := patchAction{Operation: "INSERT_FIRST", Value: filter}
		patches = append(patches, configPatch{ApplyTo: "HTTP_FILTER", Match: manager, Patch: insert})
	}
	for _, filter := range parts.AfterAuth {
		insert := patchAction{Operation: "INSERT_BEFORE", Value: filter}
		patches = append(patches, configPatch{ApplyTo: "HTTP_FILTER", Match: router, Patch: insert})
	}
	return patches
}

// virtualHostPatch merges fields into the virtual hosts that have a host among their domains, or into all of them
// for anyHost.
func virtualHostPatch(context, host string, fields *routev3.VirtualHost) configPatch {
	match := configMatch{Context: context}
	if host != anyHost {
		match.RouteConfiguration.VirtualHost.DomainName = host
	}
	merge := patchAction{Operation: "MERGE", Value: fields}
	return configPatch{ApplyTo: "VIRTUAL_HOST", Match: match, Patch: merge}
}

func (m *mistakes) checkEnvoyFilter(g *envoy.Gateway, istio Istio) {
	m.checkMesh(g, istio.Target)
	m.checkIstioNames(g, istio)
	m.Require(len(istio.Selector) > 0, "give --selector LABEL=VALUE, such as istio=ingressgateway")
	m.Require(!istio.Sidecar || g.TrustedHops <= 1,
		"a sidecar reads only the last address in X-Forwarded-For, so --trusted-hops must be 0 or 1")
	m.Require(!istio.Sidecar || len(g.Sites) == 1,
		"a sidecar has one virtual host for all that comes in, and so takes one policy")

	if g.Mode != envoy.RLS {
		return
	}
	// Over RLS any other status needs the listener's local_reply_config, which belongs to the mesh.
	isNot429 := func(status int) bool { return status != http.StatusTooManyRequests }
	for _, site := range g.Sites {
		m.Require(!slices.ContainsFunc(site.Needs.Statuses, isNot429),
			"%s has the statuses %v, and over RLS a mesh gives only 429; use --mode ext_authz",
			site.Needs.Domain, site.Needs.Statuses)
	}
}

// checkIstioNames checks how the pods and the limiter are named.
func (m *mistakes) checkIstioNames(g *envoy.Gateway, istio Istio) {
	for _, key := range slices.Sorted(maps.Keys(istio.Selector)) {
		label := key + "=" + istio.Selector[key]
		m.Require(podLabelPattern.MatchString(label),
			"no pod can have the label %q, so --selector would match none; write it like istio=ingressgateway", label)
	}

	m.Require(g.LimiterTLS == nil, "Istio secures the calls to the limiter itself; leave out --limiter-ca and the like")
	m.Require(len(g.Limiters) == 1 && isFullServiceName(g.Limiters[0].Host),
		"give one --limiter, with the whole name of Turnike's Service, such as turnike.turnike.svc.cluster.local:8081")
}

// isFullServiceName is false for an IP address, and for a Service's short names: NAME, NAME.NAMESPACE and
// NAME.NAMESPACE.svc. DNS would find those, but Istio has no cluster for them.
func isFullServiceName(host string) bool {
	if isIP(host) || !dnsNamePattern.MatchString(host) {
		return false
	}
	return strings.Count(host, ".") >= 2 && !strings.HasSuffix(host, ".svc")
}
