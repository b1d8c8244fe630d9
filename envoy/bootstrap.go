package envoy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const connectionManagerFilter = "envoy.filters.network.http_connection_manager"

// Sizes of a listener's buffer, in bytes.
const (
	// minBuffer is the smallest buffer that Envoy allows an HTTP/2 stream, rounded up.
	minBuffer = 64 << 10
	// defaultBuffer is what a listener has unless its config sets another size.
	defaultBuffer = 1 << 20
)

// Bootstrap returns a gateway's complete config. YAML turns it into text.
func Bootstrap(g *Gateway) (*bootstrapv3.Bootstrap, error) {
	var m mistakes
	m.checkBootstrap(g)
	if err := m.Err(); err != nil {
		return nil, err
	}

	b := new(builder)
	clusters, err := b.clusters(g)
	if err != nil {
		return nil, err
	}
	var listeners []*listenerv3.Listener
	for _, sites := range g.sitesByListener() {
		listeners = append(listeners, b.listener(g, sites))
	}

	bootstrap := &bootstrapv3.Bootstrap{
		StaticResources: &bootstrapv3.Bootstrap_StaticResources{Listeners: listeners, Clusters: clusters},
		OverloadManager: b.overloadManager(g),
	}
	if !g.Admin.isZero() {
		bootstrap.Admin = &bootstrapv3.Admin{Address: socketAddress(g.Admin), IgnoreGlobalConnLimit: true}
	}
	if err := errors.Join(b.err, bootstrap.ValidateAll()); err != nil {
		return nil, err
	}
	return bootstrap, nil
}

// clusters returns the limiter's cluster, the upstreams' clusters, and those that the auth filters call.
func (b *builder) clusters(g *Gateway) ([]*clusterv3.Cluster, error) {
	clusters := []*clusterv3.Cluster{b.limiterCluster(g)}
	taken := map[string]bool{limiterClusterName: true}

	for _, sites := range g.sitesByListener() {
		for _, host := range resolveHosts(sites, g.Hosts) {
			if !taken[host.cluster] {
				taken[host.cluster] = true
				taken[host.cluster+grpcSuffix] = true
				upstream := cluster(host.cluster, host.upstream)
				clusters = append(clusters, upstream, b.grpcCluster(upstream))
			}
		}
	}

	for _, authCluster := range slices.Concat(b.jwksClusters(g.JWT), g.Auth.clusters) {
		name := authCluster.GetName()
		if taken[name] {
			return nil, fmt.Errorf("the cluster name %s is taken; give yours another", name)
		}
		taken[name] = true
		clusters = append(clusters, authCluster)
	}
	return clusters, nil
}

// listener returns the listener of some sites that have the same Listen address.
func (b *builder) listener(g *Gateway, sites []Site) *listenerv3.Listener {
	address := sites[0].Listen
	name := sites[0].Needs.Domain
	if len(sites) > 1 {
		name = "gateway_" + strconv.Itoa(int(address.Port))
	}
	listener := &listenerv3.Listener{Name: name, Address: socketAddress(address)}

	chain := b.filterChain(g, sites, chainOptions{limiterClusterName: limiterClusterName, pingsLimiter: true})
	manager := chain.httpConnectionManager(statName(name))
	if maxBody := maxBody(sites); maxBody > 0 {
		// Envoy answers 413 when a filter buffers more than this limit. A body that is streamed is only paced by it.
		// For an HTTP/2 stream, the limit is the stream's window.
		limit := wrapperspb.UInt32(uint32(min(max(maxBody, minBuffer), defaultBuffer)))
		listener.PerConnectionBufferLimitBytes = limit
		manager.Http2ProtocolOptions.InitialStreamWindowSize = limit
	}

	managerFilter := &listenerv3.Filter{
		Name:       connectionManagerFilter,
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: b.typedConfig(manager)},
	}
	listener.FilterChains = []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{managerFilter}}}
	return listener
}

func (c *filterChain) httpConnectionManager(statPrefix string) *hcmv3.HttpConnectionManager {
	filters := slices.Concat(c.filtersBeforeAuth(), c.authFilters(), c.filtersAfterAuth())
	filters = append(filters, c.httpFilter(routerFilter, new(routerv3.Router)))

	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:       statPrefix,
		RouteSpecifier:   &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: c.routeConfiguration()},
		HttpFilters:      filters,
		LocalReplyConfig: c.localReplyConfig(),

		// Without UseRemoteAddress, a client could pick its own address through X-Forwarded-For.
		UseRemoteAddress:  wrapperspb.Bool(true),
		XffNumTrustedHops: c.gateway.TrustedHops,

		UpgradeConfigs:      []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		HttpProtocolOptions: http1ProtocolOptions(),
		Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			MaxConcurrentStreams:    wrapperspb.UInt32(100),
			InitialStreamWindowSize: wrapperspb.UInt32(defaultBuffer),
		},

		// These timeouts end requests on which nothing moves. None of them cuts a live stream or upload.
		RequestHeadersTimeout: durationpb.New(30 * time.Second),
		StreamIdleTimeout:     durationpb.New(5 * time.Minute),
		StreamFlushTimeout:    durationpb.New(time.Minute),
	}
	if c.gateway.logsDecisions() {
		manager.AccessLog = []*accesslogv3.AccessLog{c.accessLog()}
	}
	return manager
}

// http1ProtocolOptions ignores an offer to upgrade to anything but a WebSocket. Envoy would answer 403, though a
// client may offer a protocol that it can do without, such as TLS/1.2.
func http1ProtocolOptions() *corev3.Http1ProtocolOptions {
	// No pattern can say "all but websocket", but no other registered protocol starts with w.
	notWebSocket := regexMatcher("[^wW].*")
	return &corev3.Http1ProtocolOptions{IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{notWebSocket}}
}

func (c *filterChain) routeConfiguration() *routev3.RouteConfiguration {
	config := &routev3.RouteConfiguration{IgnorePortInHostMatching: true}
	for _, host := range resolveHosts(c.sites, c.gateway.Hosts) {
		config.VirtualHosts = append(config.VirtualHosts, &routev3.VirtualHost{
			RequestBodyBufferLimit: c.largeBodyLimit(host.domain),
			Name:                   host.name,
			Domains:                host.spellings(),
			Routes:                 []*routev3.Route{grpcRoute(host.cluster), clusterRoute(host.cluster)},
			TypedPerFilterConfig:   c.hostConfigs[host.domain],
		})
	}
	return config
}

// largeBodyLimit returns the buffer of a policy whose bodies do not fit the listener's, or nil. Raising the listener's
// would let every connection hold that much, in each direction.
func (c *filterChain) largeBodyLimit(domain string) *wrapperspb.UInt64Value {
	for _, site := range c.sites {
		if site.Needs.Domain == domain && bodyBuffer(site.Needs) > defaultBuffer {
			return wrapperspb.UInt64(uint64(bodyBuffer(site.Needs)))
		}
	}
	return nil
}

// clusterRoute sends every path to a cluster. Envoy neither asks about nor reports a request that has no cluster.
func clusterRoute(clusterName string) *routev3.Route {
	return &routev3.Route{
		Match: everyPathMatch(),
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: clusterName},
			Timeout:          durationpb.New(0), // The default would cut a response after 15 s.
		}},
	}
}

func everyPathMatch() *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}}
}
