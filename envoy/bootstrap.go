package envoy

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	overloadv3 "github.com/envoyproxy/go-control-plane/envoy/config/overload/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	connectionsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/downstream_connections/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// minBuffer is the smallest buffer that Envoy allows an HTTP/2 stream, rounded up.
const minBuffer = 64 << 10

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
	resources := &bootstrapv3.Bootstrap_StaticResources{Clusters: []*clusterv3.Cluster{b.limiterCluster(g)}}
	has := func(name string) bool {
		return slices.ContainsFunc(resources.Clusters, func(c *clusterv3.Cluster) bool { return c.GetName() == name })
	}
	for _, sites := range g.listeners() {
		hosts := virtualHosts(sites, g.Hosts)
		resources.Listeners = append(resources.Listeners, b.listener(g, sites, hosts))
		for _, v := range hosts {
			if !has(v.cluster) {
				resources.Clusters = append(resources.Clusters, cluster(v.cluster, v.upstream))
			}
		}
	}
	for _, c := range b.authClusters(g) {
		if has(c.GetName()) {
			return nil, fmt.Errorf("the cluster name %s is taken; give yours another", c.GetName())
		}
		resources.Clusters = append(resources.Clusters, c)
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

func (b *builder) listener(g *Gateway, sites []Site, hosts []virtualHost) *listenerv3.Listener {
	h := b.hookup(g, sites, limiterClusterName)
	name := sites[0].Needs.Domain
	if len(sites) > 1 {
		name = "gateway_" + strconv.Itoa(int(sites[0].Listen.Port))
	}
	routes := &routev3.RouteConfiguration{IgnorePortInHostMatching: true}
	for _, v := range hosts {
		routes.VirtualHosts = append(routes.VirtualHosts, &routev3.VirtualHost{
			Name: v.name, Domains: v.spellings(), Routes: []*routev3.Route{route(v.cluster)}, TypedPerFilterConfig: h.perHost[v.domain],
		})
	}
	router := b.httpFilter(routerFilter, new(routerv3.Router))
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:       name,
		RouteSpecifier:   &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: routes},
		HttpFilters:      append(slices.Concat(h.filtersBeforeAuth(), h.authFilters(g), h.filtersAfterAuth()), router),
		LocalReplyConfig: h.localReplyConfig(),
		// Without this a client picks its own address through X-Forwarded-For.
		UseRemoteAddress:  wrapperspb.Bool(true),
		XffNumTrustedHops: g.TrustedHops,
		UpgradeConfigs:    []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		// Envoy answers 403 to any other upgrade, though a client may offer one that it can do without, such as TLS/1.2.
		// No pattern can say "all but websocket", and no other registered protocol starts with w.
		HttpProtocolOptions: &corev3.Http1ProtocolOptions{IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{matching("[^wW].*")}},
		// These end requests on which nothing moves. None cuts a live stream or upload.
		RequestHeadersTimeout: durationpb.New(30 * time.Second),
		StreamIdleTimeout:     durationpb.New(5 * time.Minute),
		StreamFlushTimeout:    durationpb.New(time.Minute),
		Http2ProtocolOptions:  &corev3.Http2ProtocolOptions{MaxConcurrentStreams: wrapperspb.UInt32(100)},
	}
	if g.AccessLog || g.ReplayLog {
		manager.AccessLog = []*accesslogv3.AccessLog{h.accessLog()}
	}
	listener := &listenerv3.Listener{Name: name, Address: socketAddress(sites[0].Listen)}
	if h.maxBody > 0 {
		// Envoy answers 413 when a filter buffers more than this. What is streamed is only paced by it.
		// An HTTP/2 stream's limit is its window.
		limit := wrapperspb.UInt32(uint32(max(h.maxBody, minBuffer)))
		listener.PerConnectionBufferLimitBytes, manager.Http2ProtocolOptions.InitialStreamWindowSize = limit, limit
	}
	listener.FilterChains = []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
		Name:       "envoy.filters.network.http_connection_manager",
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: b.pack(manager)},
	}}}}
	return listener
}

// accessLog prints a line of JSON for each request. It leaves out the path and the headers, which can hold credentials.
func (h *hookup) accessLog() *accesslogv3.AccessLog {
	formats := map[string]string{
		"time": "%START_TIME%", "request_id": "%REQ(x-request-id)%", "client": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
		"method": "%REQ(:method)%", "host": "%REQ(:authority)%", "status": "%RESPONSE_CODE%", "flags": "%RESPONSE_FLAGS%", "duration_ms": "%DURATION%",
	}
	for _, key := range []string{descriptors.LimitKey, descriptors.CallerKey, descriptors.RefusedByKey, descriptors.ShadowedKey} {
		formats[strings.TrimPrefix(key, "turnike_")] = "%DYNAMIC_METADATA(" + h.answers() + ":" + key + ")%"
	}
	for _, w := range h.wirings {
		if w.Replays {
			formats[descriptors.RequestKey] = "%DYNAMIC_METADATA(" + h.answers() + ":" + descriptors.RequestKey + ")%"
			formats["response_code_details"], formats["bytes_received"] = "%RESPONSE_CODE_DETAILS%", "%BYTES_RECEIVED%"
			for _, name := range w.Names(model.FactResponseHeader) {
				if name != "set-cookie" && !strings.Contains(name, "%") {
					formats["response."+name] = "%RESP(" + name + ")%"
				}
			}
		}
	}
	line := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for key, format := range formats {
		line.Fields[key] = structpb.NewStringValue(format)
	}
	return &accesslogv3.AccessLog{Name: "envoy.access_loggers.stdout", ConfigType: &accesslogv3.AccessLog_TypedConfig{
		TypedConfig: h.pack(&streamv3.StdoutAccessLog{AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{
			LogFormat: &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: line}},
		}}),
	}}
}

func everyPath() *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}}
}

// route sends everything to a cluster, since Envoy neither asks about nor reports any other request.
func route(cluster string) *routev3.Route {
	return &routev3.Route{
		Match: everyPath(),
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: cluster},
			Timeout:          durationpb.New(0), // The default would cut a response after 15 s.
		}},
	}
}
