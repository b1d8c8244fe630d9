package envoy

import (
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// extAuthz returns the listener's config of an ext_authz filter. onFailure is Pass or Refuse.
//
// A virtual host cannot change what the filter sends, so it sends all that any policy on the listener reads.
func (c *filterChain) extAuthz(timeout time.Duration, onFailure FailureMode) *authzv3.ExtAuthz {
	service := c.grpcService(timeout)
	service.Timeout = durationpb.New(timeout)
	service.InitialMetadata = c.initialMetadata()

	config := &authzv3.ExtAuthz{
		Services:                  &authzv3.ExtAuthz_GrpcService{GrpcService: service},
		TransportApiVersion:       corev3.ApiVersion_V3,
		FailureModeAllow:          onFailure == Pass,
		EncodeRawHeaders:          true,
		AllowedHeaders:            c.allowedHeaders(),
		MetadataContextNamespaces: c.metadataNamespaces(),
	}
	if onFailure == Refuse {
		config.StatusOnError = undecidedStatus()
	}
	return config
}

// extAuthzPerRoute has an ext_authz filter name a policy and its wiring in each call.
func extAuthzPerRoute(domain string, wiring *descriptors.Wiring) *authzv3.ExtAuthzPerRoute {
	settings := &authzv3.CheckSettings{
		ContextExtensions: map[string]string{
			descriptors.DomainExtension: domain,
			descriptors.WiringKey:       wiring.String(),
		},
	}
	return &authzv3.ExtAuthzPerRoute{Override: &authzv3.ExtAuthzPerRoute_CheckSettings{CheckSettings: settings}}
}

// initialMetadata returns the gRPC metadata of each call. It carries what a CheckRequest has no field for.
func (c *filterChain) initialMetadata() []*corev3.HeaderValue {
	var metadata []*corev3.HeaderValue
	if slices.ContainsFunc(c.wirings, sendsAddress) {
		format := "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
		if c.clientIsPeer {
			format = filterStateFormat(peerState)
		}
		metadata = append(metadata, &corev3.HeaderValue{Key: descriptors.AddressMetadata, Value: format})
	}
	if c.foreignRoutes {
		format := descriptors.NoCluster + "%UPSTREAM_CLUSTER%"
		metadata = append(metadata, &corev3.HeaderValue{Key: descriptors.ClusterMetadata, Value: format})
	}
	if slices.ContainsFunc(c.wirings, func(wiring *descriptors.Wiring) bool { return wiring.SendsRequestID }) {
		format := filterStateFormat(descriptors.IDState)
		metadata = append(metadata, &corev3.HeaderValue{Key: descriptors.IDMetadata, Value: format})
	}
	return metadata
}

// allowedHeaders matches the request headers that the policies read.
func (c *filterChain) allowedHeaders() *matcherv3.ListStringMatcher {
	names := []string{":method"} // The list must not be empty, or Envoy would send every header.
	for _, wiring := range c.wirings {
		names = append(names, requestHeaders(wiring)...)
	}
	return exactMatchers(names)
}

// requestHeaders returns the names of the request headers that a policy reads.
func requestHeaders(wiring *descriptors.Wiring) []string {
	names := wiring.Names(model.FactHeader)
	for _, part := range wiring.Identity {
		if part.Header != "" {
			names = append(names, part.Header)
		}
	}
	return names
}

func exactMatchers(texts []string) *matcherv3.ListStringMatcher {
	list := new(matcherv3.ListStringMatcher)
	for _, text := range sortedSet(texts) {
		list.Patterns = append(list.Patterns, exactMatcher(text))
	}
	return list
}

// metadataNamespaces returns the namespaces of dynamic metadata that hold a body or a part of the identity.
func (c *filterChain) metadataNamespaces() []string {
	var namespaces []string
	for _, wiring := range c.wirings {
		if sendsBodies(wiring) {
			namespaces = append(namespaces, descriptors.Namespace)
		}
		namespaces = append(namespaces, identityNamespaces(wiring)...)
	}
	return sortedSet(namespaces)
}

// identityNamespaces returns the namespaces of dynamic metadata that hold a part of the identity.
func identityNamespaces(wiring *descriptors.Wiring) []string {
	var namespaces []string
	for _, part := range wiring.Identity {
		if part.Header == "" {
			namespaces = append(namespaces, wiring.MetadataPath(part)[0])
		}
	}
	return sortedSet(namespaces)
}
