package mesh

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/envoy"
)

const (
	envoyGatewayGroup = "gateway.envoyproxy.io"
	envoyGatewayAPI   = envoyGatewayGroup + "/v1alpha1"
	extensionKind     = "EnvoyExtensionPolicy"
)

// serviceHostPattern matches the DNS name of a Kubernetes Service, and captures its name and its namespace.
var serviceHostPattern = regexp.MustCompile(`^([a-z0-9-]+)\.([a-z0-9-]+)\.svc(\.|$)`)

// EnvoyExtensionPolicy returns YAML with Envoy Gateway's resource of that name, and with those that it relies on.
// The target is a Gateway.
//
// The resource makes one ext_proc filter for all the Gateway's routes. That filter can send no wiring and no domain,
// so Turnike treats it as hand-written, and finds each request's policy by its host.
func EnvoyExtensionPolicy(g *envoy.Gateway, target Target) ([]byte, error) {
	var m mistakes
	m.checkEnvoyGateway(g, target)
	if err := m.Err(); err != nil {
		return nil, err
	}

	limiter, resources := limiterBackend(g.Limiters[0], target)
	resources = append(resources, clientPolicies(g, target)...)
	spec := extensionPolicySpec{TargetRefs: target.gatewayRefs(), ExtProc: []extProcSpec{extProcOf(g, limiter)}}
	resources = append(resources, resource[extensionPolicySpec]{
		APIVersion: envoyGatewayAPI,
		Kind:       extensionKind,
		Metadata:   target.objectMeta(),
		Spec:       spec,
	})
	return yamlDocuments(resources)
}

// yamlDocuments writes each resource in a document of its own.
func yamlDocuments(resources []any) ([]byte, error) {
	var documents [][]byte
	for _, resource := range resources {
		document, err := envoy.YAML(resource)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

func extProcOf(g *envoy.Gateway, limiter objectRef) extProcSpec {
	settings := g.Settings()
	spec := extProcSpec{
		BackendRefs:     []objectRef{limiter},
		BackendSettings: backendSettingsOf(settings),
		MessageTimeout:  gatewayDuration(settings.Timeout),
		FailOpen:        !g.RefusesUndecided(g.Sites[0].Needs),
	}
	if !spec.FailOpen {
		spec.StatusOnError = http.StatusServiceUnavailable
	}

	// Turnike turns off, for each request, the parts that it does not need.
	mode := &spec.ProcessingMode
	mode.AllowModeOverride = true
	mode.Request.Attributes = []string{descriptors.AddressAttribute, descriptors.ProtocolAttribute}
	mode.Response.Attributes = []string{descriptors.DetailsAttribute, descriptors.SizeAttribute}
	if settings.MaxBody > 0 {
		mode.Request.Body = "BufferedPartial"
	}
	spec.Metadata.AccessibleNamespaces = settings.IdentityNamespaces
	return spec
}

// backendSettingsOf puts the settings of the limiter's cluster in Envoy Gateway's words.
func backendSettingsOf(settings envoy.Settings) backendSettings {
	var backend backendSettings
	backend.CircuitBreaker = circuitBreakerSpec{
		MaxConnections:      settings.BreakerLimit,
		MaxPendingRequests:  settings.BreakerLimit,
		MaxParallelRequests: settings.BreakerLimit,
		MaxParallelRetries:  settings.BreakerLimit,
	}

	check := settings.HealthCheck
	backend.HealthCheck.Active = activeCheckSpec{
		Type:               "GRPC",
		Timeout:            gatewayDuration(check.GetTimeout().AsDuration()),
		Interval:           gatewayDuration(check.GetInterval().AsDuration()),
		UnhealthyThreshold: check.GetUnhealthyThreshold().GetValue(),
		HealthyThreshold:   check.GetHealthyThreshold().GetValue(),
	}

	// Envoy Gateway demands a timeout that is shorter than the interval.
	backend.HTTP2.ConnectionKeepalive.Timeout = gatewayDuration(settings.SilenceTimeout)
	backend.HTTP2.ConnectionKeepalive.Interval = gatewayDuration(settings.SilenceTimeout + settings.PingInterval)

	backend.Retry.NumRetries = settings.MaxRetries
	backend.Retry.RetryOn.Triggers = strings.Split(settings.RetryOn, ",")
	backend.Retry.PerRetry.BackOff.BaseInterval = gatewayDuration(time.Millisecond)
	backend.Retry.PerRetry.BackOff.MaxInterval = gatewayDuration(settings.Timeout)
	return backend
}

// limiterBackend returns a reference to the limiter, and the resources that make that reference valid.
func limiterBackend(limiter envoy.Address, target Target) (objectRef, []any) {
	names := serviceHostPattern.FindStringSubmatch(limiter.Host)
	if names == nil {
		backend := backendResource(limiter, target)
		return objectRef{Group: envoyGatewayGroup, Kind: backend.Kind, Name: backend.Metadata.Name}, []any{backend}
	}

	service := objectRef{Kind: "Service", Name: names[1], Namespace: names[2], Port: limiter.Port}
	if service.Namespace == target.Namespace {
		return service, nil
	}
	grant := resource[referenceGrantSpec]{
		APIVersion: gatewayGroup + "/v1beta1",
		Kind:       "ReferenceGrant",
		Metadata:   objectMeta{Name: service.Name + "-from-" + target.Namespace, Namespace: service.Namespace},
		Spec: referenceGrantSpec{
			From: []objectRef{{Group: envoyGatewayGroup, Kind: extensionKind, Namespace: target.Namespace}},
			To:   []objectRef{{Kind: service.Kind, Name: service.Name}},
		},
	}
	return service, []any{grant}
}

// backendResource describes a limiter that is not a Service.
func backendResource(limiter envoy.Address, target Target) resource[backendSpec] {
	endpoint := backendEndpoint{FQDN: hostAndPort{Hostname: limiter.Host, Port: limiter.Port}}
	if isIP(limiter.Host) {
		endpoint = backendEndpoint{IP: hostAndPort{Address: limiter.Host, Port: limiter.Port}}
	}
	return resource[backendSpec]{
		APIVersion: envoyGatewayAPI,
		Kind:       "Backend",
		Metadata:   target.objectMeta(),
		Spec:       backendSpec{Endpoints: []backendEndpoint{endpoint}},
	}
}

// clientPolicies returns a ClientTrafficPolicy, or nothing if the policies need none.
func clientPolicies(g *envoy.Gateway, target Target) []any {
	// Turnike removes a client's own copies of these headers too, but not from a request that passes undecided.
	var reserved []string
	for _, site := range g.Sites {
		reserved = append(reserved, site.Needs.UpstreamHeaders...)
	}
	settings := g.Settings()
	needsBuffer := settings.MaxBody > descriptors.MinBuffer
	if !needsBuffer && len(reserved) == 0 {
		return nil
	}

	spec := clientPolicySpec{TargetRefs: target.gatewayRefs()}
	spec.Headers.Early.Remove = slices.Compact(slices.Sorted(slices.Values(reserved)))
	if needsBuffer {
		spec.Connection.BufferLimit = settings.Buffer
		spec.HTTP2.InitialStreamWindowSize = settings.Buffer // An HTTP/2 stream's limit is its window.
	}
	return []any{resource[clientPolicySpec]{
		APIVersion: envoyGatewayAPI,
		Kind:       "ClientTrafficPolicy",
		Metadata:   target.objectMeta(),
		Spec:       spec,
	}}
}

// gatewayDuration writes a duration as the Gateway API reads it, which is with no fractions.
func gatewayDuration(d time.Duration) string {
	whole, rest := d.Truncate(time.Second), d%time.Second
	switch {
	case rest < time.Millisecond:
		return whole.String()
	case whole == 0:
		return fmt.Sprintf("%dms", rest.Milliseconds())
	default:
		return fmt.Sprintf("%s%dms", whole, rest.Milliseconds())
	}
}

func (m *mistakes) checkEnvoyGateway(g *envoy.Gateway, target Target) {
	m.checkOneFilter(g, target)
	m.Require(g.Mode == envoy.ExtProc, "an EnvoyExtensionPolicy works only over ext_proc; leave out --mode")
	m.Require(g.LimiterTLS == nil,
		"Envoy Gateway secures calls with a BackendTLSPolicy; leave out --limiter-ca and the like")

	isUsable := func(limiter envoy.Address) bool {
		return isIP(limiter.Host) || isFullServiceName(limiter.Host) || serviceHostPattern.MatchString(limiter.Host)
	}
	m.Require(len(g.Limiters) == 1 && slices.ContainsFunc(g.Limiters, isUsable),
		"give one --limiter, with an IP address or a whole name, such as turnike.turnike.svc.cluster.local:8081")

	for _, site := range g.Sites {
		for _, part := range site.Needs.Identity {
			m.Require(part.Header == "", "%s reads identity.%s from the header %s, and an EnvoyExtensionPolicy "+
				"cannot stop a client from sending that; read it from a claim or from metadata",
				site.Needs.Domain, part.Name, part.Header)
		}
		for _, name := range slices.Concat(site.Needs.UpstreamHeaders, site.Needs.ClientHeaders) {
			m.Require(!strings.HasPrefix(name, "x-envoy-"),
				"%s sets %s, and an EnvoyExtensionPolicy can set no header that starts with x-envoy-; rename it",
				site.Needs.Domain, name)
		}
	}
}
