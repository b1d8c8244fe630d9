package envoy

import (
	"errors"
	"slices"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	overloadv3 "github.com/envoyproxy/go-control-plane/envoy/config/overload/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	connectionsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/downstream_connections/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	limiterClusterName = "turnike"
	// Envoy's circuit breakers hold 1,024 requests by default, and one that overflows the limiter's passes undecided.
	breakerLimit = 1 << 30
	// minBuffer is the smallest buffer that Envoy allows an HTTP/2 stream, rounded up.
	minBuffer = 64 << 10
)

// builder gathers the mistakes in what it packs, since validating a message does not look inside an Any.
type builder struct{ err error }

type validated interface {
	proto.Message
	ValidateAll() error
}

func (b *builder) pack(m validated) *anypb.Any {
	packed, err := anypb.New(m)
	b.err = errors.Join(b.err, m.ValidateAll(), err)
	return packed
}

// Bootstrap returns a gateway's complete config.
func Bootstrap(g *Gateway) (*bootstrapv3.Bootstrap, error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	b := new(builder)
	resources := &bootstrapv3.Bootstrap_StaticResources{Clusters: []*clusterv3.Cluster{b.limiterCluster(g.Limiters)}}
	for _, site := range g.Sites {
		upstream := cluster("upstream_"+site.Needs.Domain, site.Upstream)
		resources.Listeners = append(resources.Listeners, b.listener(g, site, upstream.Name))
		resources.Clusters = append(resources.Clusters, upstream)
	}
	bootstrap := &bootstrapv3.Bootstrap{
		StaticResources: resources,
		OverloadManager: &overloadv3.OverloadManager{ResourceMonitors: []*overloadv3.ResourceMonitor{{
			Name: "envoy.resource_monitors.global_downstream_max_connections",
			ConfigType: &overloadv3.ResourceMonitor_TypedConfig{
				TypedConfig: b.pack(&connectionsv3.DownstreamConnectionsConfig{MaxActiveDownstreamConnections: int64(g.MaxConnections)}),
			},
		}}},
	}
	if g.Admin != (Address{}) {
		bootstrap.Admin = &bootstrapv3.Admin{Address: socketAddress(g.Admin), IgnoreGlobalConnLimit: true}
	}
	if err := errors.Join(b.err, bootstrap.ValidateAll()); err != nil {
		return nil, err
	}
	return bootstrap, nil
}

func (b *builder) listener(g *Gateway, site Site, upstream string) *listenerv3.Listener {
	h := newHookup(site.Needs, g.Mode, limiterClusterName, g.Timeout)
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix: site.Needs.Domain,
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{
			VirtualHosts: []*routev3.VirtualHost{{
				Name:                 site.Needs.Domain,
				Domains:              []string{"*"},
				Routes:               []*routev3.Route{route(upstream)},
				TypedPerFilterConfig: b.perHostConfig(h),
			}},
		}},
		HttpFilters:      slices.Concat(b.filtersBeforeAuth(h), b.filtersAfterAuth(h), b.httpFilter("envoy.filters.http.router", &routerv3.Router{})),
		LocalReplyConfig: localReplyConfig(h),
		// Without this a client picks its own address through X-Forwarded-For.
		UseRemoteAddress:  wrapperspb.Bool(true),
		XffNumTrustedHops: g.TrustedHops,
		UpgradeConfigs:    []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		// These end requests on which nothing moves. None cuts a live stream or upload.
		RequestHeadersTimeout: durationpb.New(30 * time.Second),
		StreamIdleTimeout:     durationpb.New(5 * time.Minute),
		StreamFlushTimeout:    durationpb.New(time.Minute),
		Http2ProtocolOptions:  &corev3.Http2ProtocolOptions{MaxConcurrentStreams: wrapperspb.UInt32(100)},
	}
	listener := &listenerv3.Listener{Name: site.Needs.Domain, Address: socketAddress(site.Listen)}
	if h.readsBodies() {
		// Envoy answers 413 when a filter buffers more than this. What is streamed is only paced by it.
		// An HTTP/2 stream's limit is its window.
		limit := wrapperspb.UInt32(uint32(max(site.Needs.MaxBody, minBuffer)))
		listener.PerConnectionBufferLimitBytes, manager.Http2ProtocolOptions.InitialStreamWindowSize = limit, limit
	}
	listener.FilterChains = []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
		Name:       "envoy.filters.network.http_connection_manager",
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: b.pack(manager)},
	}}}}
	return listener
}

// route sends everything to a cluster, since Envoy neither asks about nor reports any other request.
func route(cluster string) *routev3.Route {
	return &routev3.Route{
		Match: &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}},
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: cluster},
			Timeout:          durationpb.New(0), // The default would cut a response after 15 s.
		}},
	}
}

func cluster(name string, addresses ...Address) *clusterv3.Cluster {
	limit := wrapperspb.UInt32(breakerLimit)
	c := &clusterv3.Cluster{
		Name:           name,
		ConnectTimeout: durationpb.New(5 * time.Second),
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxConnections: limit, MaxPendingRequests: limit, MaxRequests: limit,
		}}},
	}
	var endpoints []*endpointv3.LbEndpoint
	for _, a := range addresses {
		endpoints = append(endpoints, &endpointv3.LbEndpoint{
			HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: socketAddress(a)}},
		})
		if !a.isIP() {
			c.ClusterDiscoveryType = &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STRICT_DNS}
			c.DnsLookupFamily = clusterv3.Cluster_V4_PREFERRED
		}
	}
	c.LoadAssignment = &endpointv3.ClusterLoadAssignment{ClusterName: name, Endpoints: []*endpointv3.LocalityLbEndpoints{{LbEndpoints: endpoints}}}
	return c
}

func (b *builder) limiterCluster(addresses []Address) *clusterv3.Cluster {
	c := cluster(limiterClusterName, addresses...)
	c.TypedExtensionProtocolOptions = map[string]*anypb.Any{
		"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": b.pack(&upstreamv3.HttpProtocolOptions{
			UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &corev3.Http2ProtocolOptions{}},
			}},
		}),
	}
	c.HealthChecks = []*corev3.HealthCheck{{
		// A replica that is merely busy must not be taken out, since requests would then pass undecided.
		Timeout:            durationpb.New(2 * time.Second),
		UnhealthyThreshold: wrapperspb.UInt32(2),
		HealthyThreshold:   wrapperspb.UInt32(1),
		Interval:           durationpb.New(500 * time.Millisecond),
		NoTrafficInterval:  durationpb.New(500 * time.Millisecond),
		HealthChecker:      &corev3.HealthCheck_GrpcHealthCheck_{GrpcHealthCheck: &corev3.HealthCheck_GrpcHealthCheck{}},
	}}
	// With no healthy replica requests pass at once, and do not each wait out the timeout.
	c.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{HealthyPanicThreshold: &typev3.Percent{}}
	return c
}

func socketAddress(a Address) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: a.Host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(a.Port)},
	}}}
}
