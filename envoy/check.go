package envoy

import (
	"slices"
	"time"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/errlist"
	"github.com/turnike/turnike/internal/model"
)

// A policy may use only part of what one call can hold. The rest is room for what the gateway's settings add to the
// wiring, and for the entries that are not facts.
const (
	maxPolicyWiring = descriptors.MaxWiring / 2
	maxPolicyFacts  = descriptors.MaxEntries / 4
)

// mistakes has the checks of a Gateway, and collects what they find.
type mistakes struct{ errlist.List }

// checkFilterChain checks what every output needs.
func (m *mistakes) checkFilterChain(g *Gateway) {
	m.Require(len(g.Sites) > 0, "there is no policy")
	m.Require(len(g.Limiters) > 0, "there is no limiter address; give --limiter HOST:PORT")
	m.Require(slices.Contains([]Mode{RLS, ExtAuthz, ExtProc}, g.Mode),
		"the mode %q is none of %s, %s and %s", g.Mode, RLS, ExtAuthz, ExtProc)
	m.Require(slices.Contains([]FailureMode{"", AsPolicy, Pass, Refuse}, g.FailureMode),
		"the failure mode %q is none of %s, %s and %s", g.FailureMode, AsPolicy, Pass, Refuse)
	m.Require(g.Timeout == 0 || g.Timeout >= time.Millisecond, "the timeout must be 1ms or more")

	if tls := g.LimiterTLS; tls != nil {
		m.Require(tls.CA != "", "TLS to the limiter needs --limiter-ca")
		m.Require((tls.Cert == "") == (tls.Key == ""), "mutual TLS needs both --limiter-cert and --limiter-key")
	}

	seenDomains := map[string]bool{}
	for _, site := range g.Sites {
		domain := site.Needs.Domain
		m.Require(!seenDomains[domain], "two policies have the domain %q; each needs its own", domain)
		seenDomains[domain] = true
		m.checkPolicy(site.Needs, g.claimsKey())
		reason := site.Needs.OnlyExtProc()
		m.Require(reason == "" || g.Mode == ExtProc,
			"%s %s, which %s cannot serve; use --mode ext_proc", domain, reason, g.Mode)
	}
}

// checkPolicy checks that Envoy can send all that a policy needs.
func (m *mistakes) checkPolicy(needs *model.Needs, claimsKey string) {
	wiringSize := len(descriptors.For(needs).String()) + len(claimsKey)
	m.Require(wiringSize <= maxPolicyWiring,
		"%s needs more headers and body routes than fit in %d bytes", needs.Domain, maxPolicyWiring)
	m.Require(len(descriptors.For(needs).Facts) <= maxPolicyFacts,
		"%s needs more than %d headers, body routes and parts of the identity", needs.Domain, maxPolicyFacts)

	for _, part := range needs.Identity {
		m.Require(!slices.Contains(needs.UpstreamHeaders, part.Header),
			"%s reads identity.%s from %s, which it also sets for the upstream; rename one",
			needs.Domain, part.Name, part.Header)
	}
}

// checkDistinctHosts checks that no two policies on one listener are for the same host.
func (m *mistakes) checkDistinctHosts(sites []Site) {
	domainByHost := map[string]string{}
	for _, site := range sites {
		for _, host := range site.hosts() {
			m.Require(domainByHost[host] == "",
				"%s and %s are both for the host %s; give each its own `hosts`, or its own listener",
				domainByHost[host], site.Needs.Domain, host)
			domainByHost[host] = site.Needs.Domain
		}
	}
}

// checkOneListener checks a gateway whose sites all share a listener.
func (m *mistakes) checkOneListener(g *Gateway) {
	m.checkFilterChain(g)
	m.checkDistinctHosts(g.Sites)
}

// checkForeignRoutes checks a gateway whose filters are added to a listener and routes that someone else configures.
func (m *mistakes) checkForeignRoutes(g *Gateway) {
	m.checkOneListener(g)
	for _, site := range g.Sites {
		m.Require(g.Claims != "" || !readsClaims(site.Needs),
			"%s reads claims; give --claims, which is jwt_authn's payload_in_metadata", site.Needs.Domain)
	}
}

// checkBootstrap checks a gateway whose whole config is generated.
func (m *mistakes) checkBootstrap(g *Gateway) {
	m.checkFilterChain(g)
	m.checkJWT(g)
	m.checkIdentity(g)
	m.Require(g.MaxConnections > 0, "the most connections must be 1 or more")

	ownAddresses := g.listenAddresses()
	for i, address := range ownAddresses {
		m.Require(isIP(address.Host),
			"Envoy cannot listen on the name in %s; give an IP address, such as 127.0.0.1 or 0.0.0.0", address)
		m.Require(!slices.Contains(ownAddresses[:i], address),
			"two listeners have the address %s; each needs its own", address)
	}

	listeners := g.sitesByListener()
	m.Require(len(g.Hosts) == 0 || len(listeners) == 1, "--host needs all the policies on one listener")
	seenHosts := map[string]bool{}
	for _, host := range g.Hosts {
		m.Require(!seenHosts[host.Name], "the host %s has two upstreams", host.Name)
		seenHosts[host.Name] = true
	}
	for _, sites := range listeners {
		m.checkDistinctHosts(sites)
		m.checkUpstreams(resolveHosts(sites, g.Hosts), ownAddresses)
	}
}

// checkUpstreams checks the upstreams of one listener's hosts. ownAddresses are those on which Envoy listens.
func (m *mistakes) checkUpstreams(hosts []resolvedHost, ownAddresses []Address) {
	limitedUpstreams := map[Address]bool{}
	for _, host := range hosts {
		if host.domain != "" {
			limitedUpstreams[host.upstream] = true
		}
	}

	for _, host := range hosts {
		m.Require(!host.upstream.isZero(),
			"the host %s of %s has no upstream; give --upstream or --host", host.name, host.domain)
		m.Require(!slices.Contains(ownAddresses, host.upstream), "the upstream %s is Envoy itself", host.upstream)

		if host.name == anyHost && host.domain == "" {
			m.Require(!limitedUpstreams[host.upstream],
				"a client could reach %s with no limits by making up a host; name its other hosts in place of *",
				host.upstream)
		}
	}
}

// checkJWT checks the settings for verifying tokens, if there are any.
func (m *mistakes) checkJWT(g *Gateway) {
	jwt := g.JWT
	if jwt == nil {
		return
	}
	m.Require(jwt.Issuer != "" && len(jwt.Audiences) > 0 && jwt.JWKS != "",
		"verifying tokens takes all of --jwt-issuer, --jwt-audience and --jwks")

	claimsAreRead := slices.ContainsFunc(g.Sites, func(site Site) bool { return readsClaims(site.Needs) })
	m.Require(claimsAreRead,
		"no policy reads a claim, so no token would be verified; use --auth to verify tokens anyway")

	server, err := jwt.keyServer()
	m.Require(err == nil, "%w", err)
	m.Require(server.https || jwt.CA == "", "--jwks-ca is only for an https URL in --jwks")
}

// checkIdentity checks that some filter finds out each part of the identity that a policy reads.
func (m *mistakes) checkIdentity(g *Gateway) {
	verifiesTokens := g.JWT != nil || g.Auth.claimsKey != ""
	hasAuthFilters := len(g.Auth.filters) > 0

	for _, site := range g.Sites {
		for _, part := range site.Needs.Identity {
			if isClaim(part) {
				m.Require(verifiesTokens, "%s reads identity.%s from a claim, and nothing verifies tokens; "+
					"give --jwt-issuer, --jwt-audience and --jwks, "+
					"or --auth with a jwt_authn filter that has payload_in_metadata", site.Needs.Domain, part.Name)
			} else {
				m.Require(hasAuthFilters, "%s reads identity.%s from an auth filter, and there is none; give --auth",
					site.Needs.Domain, part.Name)
			}
		}
	}
}
