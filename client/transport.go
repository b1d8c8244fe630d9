// Package client has an http.RoundTripper that stays within an API's rate limits.
// It goes by the answers alone, and so needs no copy of the policy.
package client

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// Transport sends a request when the server's headers say that there is room, and again after a refusal that waiting
// can lift. Every response that it returns is the server's own, with its whole body.
//
// The zero value is ready. Share one among all goroutines, and change no field once it is in use.
type Transport struct {
	// Base sends the requests. The default is http.DefaultTransport.
	Base http.RoundTripper
	// MaxWait is the longest that it waits for one limit, 2 minutes by default. A refusal that asks for more is
	// returned, and a request whose allowance is further off is sent at once, for the server to answer.
	MaxWait time.Duration
	// MaxTries is how often a request may be sent, 8 by default.
	MaxTries int
	// PerSecond, if above 0, spaces each caller's requests. It is for a limit that no header announces.
	PerSecond float64
	// Scope says what a request is counted under. The default is DefaultScope.
	Scope func(*http.Request) Scope
	// Final is asked about a refusal that names no wait, and reports whether waiting is of no use.
	// It gets the start of the body. The default is DefaultFinal.
	Final func(resp *http.Response, body []byte) bool

	pacer pacer
}

// Scope is what a request is counted under, on its host. Only hashes of it are kept.
type Scope struct {
	// Caller is equal for the requests that share allowances.
	Caller string
	// Route is equal for the requests that meet the same limits.
	Route string
	// Resource is what an X-RateLimit-Bucket is kept for, such as a channel.
	Resource string
}

// DefaultScope takes the caller from Authorization and X-API-Key. The route is the method and the path without
// its ids, and the resource is the first id. An id is a segment with a digit in it, but for a version such as v2.
func DefaultScope(req *http.Request) Scope {
	s := Scope{Caller: req.Header.Get("Authorization") + "\n" + req.Header.Get("X-Api-Key")}
	segments := strings.Split(req.URL.EscapedPath(), "/")
	for i, segment := range segments {
		if strings.ContainsAny(segment, "0123456789") && strings.TrimRight(segment, "0123456789.") != "v" {
			s.Resource, segments[i] = cmp.Or(s.Resource, segment), "*"
		}
	}
	s.Route = cmp.Or(req.Method, http.MethodGet) + " " + strings.Join(segments, "/")
	return s
}

// RoundTrip implements http.RoundTripper. Each try is the same request, with the same Idempotency-Key if it has one.
// A body is sent again only if the request has GetBody.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	base, scope, final := t.Base, t.Scope, t.Final
	if base == nil {
		base = http.DefaultTransport
	}
	if scope == nil {
		scope = DefaultScope
	}
	if final == nil {
		final = DefaultFinal
	}
	c := call{Scope: scope(req), host: cmp.Or(req.Host, req.URL.Host), write: !isRead(req), maxWait: cmp.Or(t.MaxWait, 2*time.Minute)}
	if t.PerSecond > 0 {
		c.spacing = seconds(1 / t.PerSecond)
	}
	hasBody := req.Body != nil && req.Body != http.NoBody
	for try := 1; ; try++ {
		turn, err := t.pacer.await(req.Context(), &c)
		if err != nil {
			if hasBody {
				_ = req.Body.Close() // A RoundTripper must, and the context's error says more.
			}
			return nil, err
		}
		resp, err := base.RoundTrip(req)
		if err != nil {
			t.pacer.finish(turn, nil)
			return nil, err // The server may have acted on it.
		}
		retryAt := t.pacer.finish(turn, readAnswer(req, resp, final))
		deadline, hasDeadline := req.Context().Deadline()
		if retryAt.IsZero() || try >= cmp.Or(t.MaxTries, 8) || hasBody && req.GetBody == nil || hasDeadline && !retryAt.Before(deadline) {
			return resp, nil
		}
		if req = req.Clone(req.Context()); hasBody {
			if req.Body, err = req.GetBody(); err != nil {
				return resp, nil //nolint:nilerr // It cannot be sent again, so the refusal stands.
			}
		}
		_ = resp.Body.Close() // Nothing more is wanted of it.
		c.notBefore = retryAt
	}
}

func isRead(req *http.Request) bool {
	return req.Method == "" || req.Method == http.MethodGet || req.Method == http.MethodHead || req.Method == http.MethodOptions
}
