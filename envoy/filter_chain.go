package envoy

import (
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// The names of the HTTP filters, in the order in which a request meets them. The user's auth filters come after
// jwtFilter, and then those of the host guard.
const (
	// idFilter gives the request an id.
	idFilter = "turnike.id"
	// peerFilter keeps the address of the connection's other end in peerState.
	peerFilter = "turnike.peer"
	// headersFilter strips the request headers that no client may set, and writes the limiter's response headers.
	headersFilter = "turnike.headers"
	// responseFilter keeps response headers for the end report.
	responseFilter = "turnike.response"
	// trailersFilter keeps a gRPC call's status for the end report.
	trailersFilter = "turnike.trailers"
	// jwtFilter verifies bearer tokens.
	jwtFilter = "turnike.jwt"
	// listsFilter keeps the lists in the identity as JSON, for RLS calls.
	listsFilter = "turnike.lists"
	// reportFilter sends the end report.
	reportFilter = "turnike.report"
	// bodyFollowsFilter finds out whether a preflight, or another request such as a GET, has a body.
	bodyFollowsFilter = "turnike.body_follows"
	// bodyFilter puts the request's body in dynamic metadata.
	bodyFilter = "turnike.body"
	// shedFilter answers the requests whose bodies bodyFilter has no room for.
	shedFilter = "turnike.shed"
	// decideFilter asks for the decision, and passes a request that gets none.
	decideFilter = "turnike.decide"
	// strictFilter takes decideFilter's place where a request that gets no decision is refused. It is a second filter
	// because a virtual host cannot change that setting.
	strictFilter = "turnike.decide_strictly"
	// routerFilter is Envoy's own last filter.
	routerFilter = "envoy.filters.http.router"
)

// peerState is the filter state that holds the address of the connection's other end, for which CEL has no name.
const peerState = "turnike.peer"

// filterChain builds the HTTP filters that join the policies on one listener to the limiter.
//
// The config has two halves. The listener has the filters, with the settings that all the policies share, and they
// are disabled. Each policy's virtual hosts have a typed_per_filter_config, which enables the filters that the policy
// needs and gives them its own settings. So a host with no policy meets none of the filters, except the host guard.
type filterChain struct {
	*builder
	chainOptions
	gateway *Gateway
	sites   []Site
	// wirings has the wiring of each site.
	wirings []*descriptors.Wiring
	// hostConfigs has the config for each policy's virtual hosts, under the policy's domain.
	hostConfigs map[string]perFilterConfig
}

// chainOptions are the ways in which filter chains differ from one output to another.
type chainOptions struct {
	// limiterClusterName names the cluster through which Envoy calls the limiter.
	limiterClusterName string
	// limiterAuthority is the host that those calls name. Empty means the cluster's name.
	limiterAuthority string
	// pingsLimiter is set if that cluster is sure to be limiterCluster, which notices a frozen replica.
	pingsLimiter bool
	// foreignRoutes is set if someone else configures the routes. A route may then have no cluster.
	foreignRoutes bool
	// hostGuard adds the filters of host_guard.go, if any policy names a host.
	hostGuard bool
	// clientIsPeer takes the connection's other end for the client. It is for a listener that believes
	// X-Forwarded-For from anyone, and should not.
	clientIsPeer bool
	// keepsForwardedFor is set if the listener does not add its peer to X-Forwarded-For.
	keepsForwardedFor bool
}

// perFilterConfig is a virtual host's typed_per_filter_config, which has settings under the names of filters.
type perFilterConfig map[string]*anypb.Any

// filterChain returns the filter chain of a listener that serves some of a gateway's sites.
func (b *builder) filterChain(g *Gateway, sites []Site, options chainOptions) *filterChain {
	c := &filterChain{
		builder:      b,
		chainOptions: options,
		gateway:      g,
		sites:        sites,
		hostConfigs:  map[string]perFilterConfig{},
	}
	for _, site := range sites {
		wiring := g.wiring(site.Needs)
		if g.TrustedHops > 0 {
			wiring.SetClientHop(c.clientHop())
		}
		c.wirings = append(c.wirings, wiring)
		c.hostConfigs[site.Needs.Domain] = c.perFilterConfig(site.Needs, wiring)
	}
	return c
}

// clientHop returns the client's place in X-Forwarded-For behind trusted proxies, counted from 1 at the right.
func (c *filterChain) clientHop() int {
	if c.keepsForwardedFor {
		return int(c.gateway.TrustedHops)
	}
	return int(c.gateway.TrustedHops) + 1
}

// wiring returns the wiring of the policy with these needs, under the gateway's settings.
func (g *Gateway) wiring(needs *model.Needs) *descriptors.Wiring {
	wiring := descriptors.For(needs)
	wiring.SendContentType()
	wiring.LogsLimit = g.logsDecisions()
	wiring.LogsRequest = g.ReplayLog
	if readsClaims(needs) && g.claimsKey() != descriptors.DefaultClaims {
		wiring.Claims = g.claimsKey()
	}
	if g.Mode == ExtAuthz {
		// An ext_authz answer can set a status and replace a header with no help from the config.
		wiring.Statuses = nil
		wiring.MetadataHeaders = nil
	}
	if g.Mode == ExtProc {
		// MetadataHeaders stay: they save a second message for a request whose end does not matter.
		wiring.OverExtProc = true
		if sendsBodies(wiring) {
			wiring.Buffer = needs.MaxBody
		}
		wiring.SendsRequestID, wiring.ReportsLostDecisions = false, false
		wiring.Statuses = nil
	}
	return wiring
}

// perFilterConfig enables the filters that a policy needs, and gives them the settings that are the policy's own.
func (c *filterChain) perFilterConfig(needs *model.Needs, wiring *descriptors.Wiring) perFilterConfig {
	config := perFilterConfig{}
	if wiring.SendsRequestID {
		// Unlike x-request-id, UNIQUE_ID cannot be chosen by a client.
		config[idFilter] = c.typedConfig(setFilterState(descriptors.IDState, "%UNIQUE_ID%"))
	}
	if c.clientIsPeer && sendsAddress(wiring) {
		config[peerFilter] = c.typedConfig(setFilterState(peerState, "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"))
	}
	if len(wiring.Unforgeable) > 0 || len(wiring.MetadataHeaders) > 0 || len(wiring.Lookalikes) > 0 {
		config[headersFilter] = c.typedConfig(headerMutationPerRoute(wiring, c.answerNamespace()))
	}
	keepsResponse := !wiring.OverExtProc || wiring.LogsRequest // For an end report, or for the access log.
	if names := wiring.Names(model.FactResponseHeader); len(names) > 0 && keepsResponse {
		config[responseFilter] = c.typedConfig(headerToMetadata(names))
	}
	if wiring.Sends(model.Fact{Kind: model.FactResponseHeader, Name: model.GRPCStatusHeader}) && keepsResponse {
		config[trailersFilter] = c.typedConfig(trailersLuaPerRoute())
	}
	if c.gateway.JWT != nil && readsClaims(needs) {
		// An empty config enables a filter as it is. Istio cannot read this form, but only a bootstrap has jwtFilter.
		config[jwtFilter] = c.typedConfig(&routev3.FilterConfig{Config: new(anypb.Any)})
	}
	if c.needsHostGuard() {
		config[hostGuardFilter] = c.typedConfig(hostGuardPerRoute(needs.Domain))
	}
	if wiring.OverExtProc {
		c.enableExtProc(config, needs)
		return config
	}
	if needs.Preflights || needs.Lengths {
		config[bodyFollowsFilter] = c.typedConfig(luaPerRoute(bodyFollowsScript(needs)))
	}
	// A report of a lost request repeats the identity over RLS, whichever filter asked for the decision.
	if states := wiring.ListStates(); len(states) > 0 && (c.gateway.Mode != ExtAuthz || wiring.ReportsLostDecisions) {
		config[listsFilter] = c.typedConfig(setListStates(states))
	}
	if wiring.SendsEndReports() {
		config[reportFilter] = c.typedConfig(c.reportPerRoute(needs.Domain, wiring))
	}
	if sendsBodies(wiring) {
		config[bodyFilter] = c.typedConfig(c.bodyLuaPerRoute(needs, wiring))
		config[shedFilter] = c.typedConfig(shedFault())
	}

	decide := c.typedConfig(c.decidePerRoute(needs.Domain, wiring))
	if c.gateway.RefusesUndecided(needs) {
		config[strictFilter] = decide
	} else {
		config[decideFilter] = decide
	}
	return config
}

// filtersBeforeAuth returns the filters that must see every request, even one that an auth filter answers.
func (c *filterChain) filtersBeforeAuth() []*hcmv3.HttpFilter {
	return slices.Concat(
		c.filterIfUsed(idFilter, new(statev3.Config)),
		c.filterIfUsed(peerFilter, new(statev3.Config)),
		c.filterIfUsed(headersFilter, new(mutationv3.HeaderMutation)),
		c.filterIfUsed(responseFilter, new(tometadatav3.Config)),
		c.filterIfUsed(trailersFilter, new(luav3.Lua)),
	)
}

// authFilters returns the filters that find out who the caller is.
func (c *filterChain) authFilters() []*hcmv3.HttpFilter {
	g := c.gateway
	if g.JWT == nil {
		return g.Auth.filters
	}
	return slices.Concat(c.filterIfUsed(jwtFilter, jwtAuthentication(g.JWT, g.claimsKey())), g.Auth.filters)
}

// filtersAfterAuth returns the filters that call the limiter, with those that must run just before them.
//
// The end report has a filter of its own, because the deciding filter would not report in two cases: if its first
// call is in flight when the client hangs up, and if it met the request on a route with no cluster, which an auth
// filter can change afterwards.
func (c *filterChain) filtersAfterAuth() []*hcmv3.HttpFilter {
	if c.gateway.Mode == ExtProc {
		return slices.Concat(c.hostGuardFilters(), c.extProcFilters())
	}
	return slices.Concat(
		c.hostGuardFilters(),
		c.filterIfUsed(listsFilter, new(statev3.Config)),
		c.filterIfUsed(reportFilter, c.rateLimit(reportTimeout, Pass)),
		c.filterIfUsed(bodyFollowsFilter, new(luav3.Lua)),
		c.filterIfUsed(bodyFilter, new(luav3.Lua)),
		c.filterIfUsed(shedFilter, new(faultv3.HTTPFault)),
		c.filterIfUsed(decideFilter, c.decideConfig(Pass)),
		c.filterIfUsed(strictFilter, c.decideConfig(Refuse)),
	)
}

// filterIfUsed returns a list of one disabled filter, or an empty list if no virtual host enables that filter.
func (c *filterChain) filterIfUsed(name string, config message) []*hcmv3.HttpFilter {
	for _, hostConfig := range c.hostConfigs {
		if hostConfig[name] != nil {
			filter := c.httpFilter(name, config)
			filter.Disabled = true
			return []*hcmv3.HttpFilter{filter}
		}
	}
	return nil
}

// decideConfig returns the listener's config of the filter that asks for decisions. onFailure is Pass or Refuse.
func (c *filterChain) decideConfig(onFailure FailureMode) message {
	timeout := c.gateway.decisionTimeout(c.sites)
	if onFailure == Pass {
		timeout = c.filterTimeout(c.sites)
	}
	if c.gateway.Mode == ExtAuthz {
		return c.extAuthz(timeout, onFailure)
	}
	return c.rateLimit(timeout, onFailure)
}

// decidePerRoute returns a virtual host's config of the filter that asks for decisions.
func (c *filterChain) decidePerRoute(domain string, wiring *descriptors.Wiring) message {
	if c.gateway.Mode == ExtAuthz {
		return extAuthzPerRoute(domain, wiring)
	}
	return c.rateLimitPerRoute(domain, wiring)
}

// answerNamespace returns the namespace in which the filter that asks for decisions keeps an answer's metadata.
func (c *filterChain) answerNamespace() string {
	switch c.gateway.Mode {
	case ExtAuthz:
		return "envoy.filters.http.ext_authz"
	case ExtProc:
		return descriptors.Namespace
	default:
		return "envoy.filters.http.ratelimit"
	}
}

// maxBody returns the largest bodyBuffer of the sites' policies, or 0 if none reads bodies.
func maxBody(sites []Site) int {
	largest := 0
	for _, site := range sites {
		if site.ReadsBodies() {
			largest = max(largest, bodyBuffer(site.Needs))
		}
	}
	return largest
}

// bodyBuffer returns how much Envoy must hold of a request's body, which grows if the policy sets fields in it.
func bodyBuffer(needs *model.Needs) int {
	const roomForFields = 64 << 10
	if slices.Contains(needs.Facts, model.Fact{Kind: model.FactBodyEdit}) {
		return needs.MaxBody + roomForFields
	}
	return needs.MaxBody
}

func sendsAddress(wiring *descriptors.Wiring) bool {
	return wiring.Sends(model.Fact{Kind: model.FactAddress})
}

func sendsBodies(wiring *descriptors.Wiring) bool {
	return len(wiring.Names(model.FactBody)) > 0
}
