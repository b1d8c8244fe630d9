package envoy

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/turnike/turnike/descriptors"
)

// Settings are the figures in a gateway's config, for a mesh that builds the filter and the limiter's cluster itself.
type Settings struct {
	// Timeout is how long a request waits for its decision, and then for its turn.
	Timeout time.Duration
	// MaxBody is how many bytes Envoy must hold of a request's body. It is 0 if no policy reads bodies.
	MaxBody int
	// Buffer is the smallest buffer of a listener that holds MaxBody.
	Buffer int
	// IdentityNamespaces are the namespaces of dynamic metadata that the limiter must see.
	IdentityNamespaces []string

	// BreakerLimit is for each circuit breaker of the limiter's cluster.
	BreakerLimit int
	HealthCheck  *corev3.HealthCheck
	// A replica is pinged every PingInterval, and loses its connection if it sends nothing for SilenceTimeout.
	PingInterval, SilenceTimeout time.Duration
	// RetryOn lists, with commas, the failures after which a call is tried again, up to MaxRetries times.
	RetryOn    string
	MaxRetries int
}

// Settings returns the settings of one filter that serves all the sites.
func (g *Gateway) Settings() Settings {
	var namespaces []string
	for _, site := range g.Sites {
		namespaces = append(namespaces, identityNamespaces(descriptors.For(site.Needs))...)
	}
	return Settings{
		Timeout:            g.decisionTimeout(g.Sites),
		MaxBody:            maxBody(g.Sites),
		Buffer:             max(maxBody(g.Sites), minBuffer),
		IdentityNamespaces: sortedSet(namespaces),
		BreakerLimit:       breakerLimit,
		HealthCheck:        limiterHealthCheck(),
		PingInterval:       pingInterval,
		SilenceTimeout:     silenceTimeout,
		RetryOn:            retryOn,
		MaxRetries:         maxRetries,
	}
}
