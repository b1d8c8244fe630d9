package envoy

import (
	"net/http"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// ForeignListener describes a listener that someone else configures, along with its routes and clusters.
type ForeignListener struct {
	// LimiterCluster names the cluster through which Envoy calls the limiter.
	LimiterCluster string
	// LimiterAuthority is the host that those calls name. Empty means the cluster's name.
	LimiterAuthority string
	// OneVirtualHost is set if every request meets the same virtual host, and so cannot miss its policy.
	OneVirtualHost bool
	// ClientIsPeer takes the connection's other end for the client. It is for a listener that believes
	// X-Forwarded-For from anyone, and should not.
	ClientIsPeer bool
	// KeepsForwardedFor is set if the listener does not add its peer to X-Forwarded-For.
	KeepsForwardedFor bool
}

// Parts are what a ForeignListener needs to have added.
type Parts struct {
	// BeforeAuth and AfterAuth go around the listener's own auth filters.
	BeforeAuth, AfterAuth []*hcmv3.HttpFilter
	// VirtualHosts has an entry for each site.
	VirtualHosts []HostFields
	// LastRoute goes after a virtual host's own routes.
	LastRoute *routev3.Route
	// LocalReply is nil if no policy needs one.
	LocalReply *hcmv3.LocalReplyConfig
}

// HostFields has the fields to add to the virtual hosts that serve one policy's hosts.
type HostFields struct {
	Hosts  []string             `json:"hosts"`
	Fields *routev3.VirtualHost `json:"fields"`
}

// CheckOneListener returns all the mistakes in a gateway whose sites are to share a foreign listener.
func (g *Gateway) CheckOneListener() error {
	var m mistakes
	m.checkOneListener(g)
	return m.Err()
}

// Parts returns the parts for a listener. The gateway must have passed CheckOneListener.
func (g *Gateway) Parts(listener ForeignListener) (*Parts, error) {
	b := new(builder)
	chain := b.filterChain(g, g.Sites, chainOptions{
		limiterClusterName: listener.LimiterCluster,
		limiterAuthority:   listener.LimiterAuthority,
		foreignRoutes:      true,
		hostGuard:          !listener.OneVirtualHost,
		clientIsPeer:       listener.ClientIsPeer,
		keepsForwardedFor:  listener.KeepsForwardedFor,
	})
	parts := &Parts{
		BeforeAuth: chain.filtersBeforeAuth(),
		AfterAuth:  chain.filtersAfterAuth(),
		LastRoute:  notFoundRoute(),
		LocalReply: chain.localReplyConfig(),
	}
	for _, site := range g.Sites {
		fields := chain.virtualHostFields(site)
		parts.VirtualHosts = append(parts.VirtualHosts, HostFields{Hosts: site.hosts(), Fields: fields})
	}
	return parts, b.err
}

// virtualHostFields returns the fields that a site's policy adds to someone else's virtual host. defaultBuffer is
// the size that the listener's buffer is taken to have.
func (c *filterChain) virtualHostFields(site Site) *routev3.VirtualHost {
	config := c.hostConfigs[site.Needs.Domain]
	fields := &routev3.VirtualHost{TypedPerFilterConfig: config}
	if sendsBodies(c.gateway.wiring(site.Needs)) {
		// This limit raises a listener's smaller buffer to fit the body. It also replaces the listener's buffer as
		// the largest body that the router can retry, so it must not be lower than that.
		fields.RequestBodyBufferLimit = wrapperspb.UInt64(uint64(max(bodyBuffer(site.Needs), defaultBuffer)))
	}
	return fields
}

// notFoundRoute goes last in someone else's virtual host, and answers 404 as Envoy does when no route matches.
//
// Envoy chooses a request's filters by the route that it matches on arrival. Without this route, a request that finds
// its route only after an auth filter has run, as by a claim, would meet none of Turnike's filters.
func notFoundRoute() *routev3.Route {
	notFound := &routev3.DirectResponseAction{Status: http.StatusNotFound}
	return &routev3.Route{
		Name:   "turnike.no_route",
		Match:  everyPathMatch(),
		Action: &routev3.Route_DirectResponse{DirectResponse: notFound},
	}
}
