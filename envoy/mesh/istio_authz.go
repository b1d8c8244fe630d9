package mesh

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/envoy"
)

// These types have the fields of Istio's AuthorizationPolicy, and of its provider, that are used here.
type (
	authorizationSpec struct {
		Selector struct {
			MatchLabels map[string]string `json:"matchLabels"`
		} `json:"selector,omitzero"`
		TargetRefs []objectRef `json:"targetRefs,omitzero"`
		Action     string      `json:"action"`
		Provider   struct {
			Name string `json:"name"`
		} `json:"provider"`
		// Rules has one empty rule, which matches every request.
		Rules [1]struct{} `json:"rules"`
	}
	extensionProvider struct {
		Name     string       `json:"name"`
		ExtAuthz grpcProvider `json:"envoyExtAuthzGrpc"`
	}
	grpcProvider struct {
		Service       string `json:"service"`
		Port          uint16 `json:"port"`
		Timeout       string `json:"timeout"`
		FailOpen      bool   `json:"failOpen"`
		StatusOnError string `json:"statusOnError"`
		Body          struct {
			MaxRequestBytes     int  `json:"maxRequestBytes"`
			AllowPartialMessage bool `json:"allowPartialMessage"`
			PackAsBytes         bool `json:"packAsBytes"`
		} `json:"includeRequestBodyInCheck,omitzero"`
	}
	// meshConfig is the part of Istio's own settings that an output needs.
	meshConfig struct {
		ExtensionProviders []extensionProvider `json:"extensionProviders,omitzero"`
		DefaultConfig      struct {
			ProxyStatsMatcher struct {
				InclusionPrefixes []string `json:"inclusionPrefixes"`
				InclusionSuffixes []string `json:"inclusionSuffixes"`
			} `json:"proxyStatsMatcher"`
		} `json:"defaultConfig"`
	}
)

// AuthorizationPolicy returns YAML with Istio's resource of that name, after a comment that has its provider.
//
// The provider makes one ext_authz filter, which runs before Istio verifies tokens. That filter can send no wiring, no
// domain and no end report, so Turnike treats it as hand-written.
func AuthorizationPolicy(g *envoy.Gateway, istio Istio) ([]byte, error) {
	var m mistakes
	m.checkAuthorizationPolicy(g, istio)
	if err := m.Err(); err != nil {
		return nil, err
	}

	provider := extensionProvider{Name: providerName(istio.Target), ExtAuthz: grpcProviderOf(g)}
	spec := authorizationSpec{Action: "CUSTOM"}
	spec.Provider.Name = provider.Name
	switch {
	case len(istio.Selector) > 0:
		spec.Selector.MatchLabels = istio.Selector
	case istio.Service:
		spec.TargetRefs = []objectRef{{Kind: "Service", Name: istio.Target.Name}}
	default:
		spec.TargetRefs = istio.Target.gatewayRefs()
	}

	policy := resource[authorizationSpec]{
		APIVersion: "security.istio.io/v1",
		Kind:       "AuthorizationPolicy",
		Metadata:   istio.Target.objectMeta(),
		Spec:       spec,
	}
	return istioYAML(policy, g.Limiters[0], provider)
}

// providerName returns a DNS label. If a provider has any other name, Istio denies every request.
func providerName(target Target) string {
	const maxLabel = 63
	name := "turnike-" + target.Namespace + "-" + target.Name
	if len(name) <= maxLabel && !strings.Contains(name, ".") {
		return name
	}
	suffix := fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(name)))
	start := name[:min(len(name), maxLabel-len(suffix))]
	return strings.ReplaceAll(start, ".", "-") + suffix
}

func grpcProviderOf(g *envoy.Gateway) grpcProvider {
	settings := g.Settings()
	provider := grpcProvider{
		Service:       g.Limiters[0].Host,
		Port:          g.Limiters[0].Port,
		Timeout:       strconv.FormatFloat(settings.Timeout.Seconds(), 'f', -1, 64) + "s",
		FailOpen:      !g.RefusesUndecided(g.Sites[0].Needs),
		StatusOnError: strconv.Itoa(http.StatusServiceUnavailable),
	}
	size := settings.MaxBody
	looksForBodies := func(site envoy.Site) bool {
		return (site.Needs.Preflights || site.Needs.Lengths) && !site.Needs.Shadow
	}
	if slices.ContainsFunc(g.Sites, looksForBodies) {
		size = max(size, 1) // Only a body's first byte shows that a request with no stated length has one.
	}
	if size > 0 {
		// A larger body is sent in part, so that only the routes in `bodies` refuse it.
		provider.Body.MaxRequestBytes = size
		provider.Body.AllowPartialMessage = true
		provider.Body.PackAsBytes = true
	}
	return provider
}

// istioYAML finishes an output for Istio. What belongs in Istio's own settings comes first, as a comment, so that
// kubectl can apply the whole.
func istioYAML(resource any, limiter envoy.Address, providers ...extensionProvider) ([]byte, error) {
	// Istio drops most of Envoy's stats. These are the ones that deploy/monitoring/alerts.yaml reads.
	config := meshConfig{ExtensionProviders: providers}
	stats := &config.DefaultConfig.ProxyStatsMatcher
	stats.InclusionPrefixes = []string{"cluster." + istioClusterName(limiter)}
	stats.InclusionSuffixes = []string{"failure_mode_allowed", "ratelimit.error", "ext_authz.error", "streams_failed"}

	settings, err := envoy.YAML(map[string]meshConfig{"meshConfig": config})
	if err != nil {
		return nil, err
	}
	comment := []byte("# Add this to the values with which you install Istio:\n")
	for line := range strings.Lines(string(settings)) {
		comment = append(comment, "#   "+line...)
	}
	text, err := envoy.YAML(resource)
	if err != nil {
		return nil, err
	}
	return append(comment, text...), nil
}

func istioClusterName(service envoy.Address) string {
	return fmt.Sprintf("outbound|%d||%s", service.Port, service.Host)
}

func (m *mistakes) checkAuthorizationPolicy(g *envoy.Gateway, istio Istio) {
	const instead = "use --output istio-gateway or istio-sidecar, which a waypoint ignores"
	for _, site := range g.Sites {
		needs := site.Needs
		for _, limit := range needs.SettledLimits {
			m.Add("%s: the limit %s must hear how a request ends, which an AuthorizationPolicy never tells; %s",
				needs.Domain, limit, instead)
		}
		for _, part := range needs.Identity {
			m.Add("%s reads identity.%s, and an AuthorizationPolicy asks before the caller is known; %s",
				needs.Domain, part.Name, instead)
		}
		reason := needs.OnlyExtProc()
		m.Require(reason == "", "%s %s, which an AuthorizationPolicy cannot serve; %s", needs.Domain, reason, instead)

		m.Require(!site.ReadsBodies() || !needs.ShadowBodies,
			"%s reads bodies in shadow, and an AuthorizationPolicy would hold up every body; %s", needs.Domain, instead)
	}
	if len(m.List) > 0 {
		return // No change of flags would help.
	}

	m.checkOneFilter(g, istio.Target)
	m.checkIstioNames(g, istio)
	for _, site := range g.Sites {
		needs := site.Needs
		m.Require(len(needs.UpstreamHeaders) == 0 || needs.Shadow || g.RefusesUndecided(needs),
			"%s sets %v for the upstream, and while Turnike is down an AuthorizationPolicy would pass a client's own; "+
				"give --failure-mode refuse, or %s", needs.Domain, needs.UpstreamHeaders, instead)
	}
	m.Require(g.Mode == envoy.ExtAuthz, "an AuthorizationPolicy works only over ext_authz; leave out --mode")
	m.Require(!istio.Service || len(istio.Selector) == 0, "give --service or --selector, not both")
	m.Require(!istio.Service || len(g.Sites) == 1, "a Service's callers can send any host, so it takes one policy")
}
