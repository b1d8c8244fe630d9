package envoy

import (
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	limiterClusterName = "turnike"
	// Envoy's circuit breakers hold 1,024 requests and 3 retries by default, and a call that overflows the limiter's is not decided.
	breakerLimit = 1 << 30
)

// TLS is how Envoy secures its calls to a server. The files are on Envoy's machine.
type TLS struct {
	// CA has the authorities that the server's certificate must come from.
	CA string
	// Name must be in that certificate. Empty is the host in the server's address.
	Name string
	// Cert and Key are Envoy's own, for mutual TLS.
	Cert, Key string
}

func (b *builder) transportSocket(t *TLS, protocol string, servers ...Address) *corev3.TransportSocket {
	if t.Name != "" {
		servers = []Address{{Host: t.Name}}
	}
	// Envoy checks no name unless it is told to.
	validation := &tlsv3.CertificateValidationContext{TrustedCa: file(t.CA)}
	for _, server := range slices.CompactFunc(slices.Clone(servers), func(a, b Address) bool { return a.Host == b.Host }) {
		matcher := &tlsv3.SubjectAltNameMatcher{SanType: tlsv3.SubjectAltNameMatcher_DNS, Matcher: exactly(server.Host)}
		if server.isIP() {
			matcher.SanType = tlsv3.SubjectAltNameMatcher_IP_ADDRESS
		}
		validation.MatchTypedSubjectAltNames = append(validation.MatchTypedSubjectAltNames, matcher)
	}
	context := &tlsv3.UpstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		AlpnProtocols:         []string{protocol},
		TlsParams:             &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
		ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: validation},
	}}
	if len(validation.MatchTypedSubjectAltNames) == 1 && !servers[0].isIP() {
		context.Sni = servers[0].Host
	}
	if t.Cert != "" {
		context.CommonTlsContext.TlsCertificates = []*tlsv3.TlsCertificate{{CertificateChain: file(t.Cert), PrivateKey: file(t.Key)}}
	}
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: b.pack(context)}}
}

func cluster(name string, addresses ...Address) *clusterv3.Cluster {
	limit := wrapperspb.UInt32(breakerLimit)
	c := &clusterv3.Cluster{
		Name:           name,
		ConnectTimeout: durationpb.New(5 * time.Second),
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxConnections: limit, MaxPendingRequests: limit, MaxRequests: limit, MaxRetries: limit,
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

func (b *builder) limiterCluster(g *Gateway) *clusterv3.Cluster {
	c := cluster(limiterClusterName, g.Limiters...)
	if g.LimiterTLS != nil {
		c.TransportSocket = b.transportSocket(g.LimiterTLS, "h2", g.Limiters...)
	}
	c.TypedExtensionProtocolOptions = map[string]*anypb.Any{
		"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": b.pack(&upstreamv3.HttpProtocolOptions{
			UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &corev3.Http2ProtocolOptions{}},
			}},
		}),
	}
	c.HealthChecks = []*corev3.HealthCheck{{
		// A replica that is merely busy must not be taken out, since requests would then pass undecided. One that says it drains goes at once.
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
