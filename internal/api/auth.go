package api

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/api/auth"
)

var (
	errCrossOrigin  = forbidden("cross_origin", "a web page may not call this API")
	errUnauthorized = newProblem(http.StatusUnauthorized, "unauthorized",
		"the API token is missing or wrong; send it as Authorization: Bearer TOKEN")
	errTokenNotSet = forbidden("token_not_set",
		"the API is closed until Turnike is started with --api-token-file or TURNIKE_API_TOKEN")
	errProxied = forbidden("token_not_set",
		"a call that came through a proxy needs a token; start Turnike with --api-token-file or TURNIKE_API_TOKEN")
	errHostNotLocal = forbidden("host_not_local",
		"with no API token set, Host must be localhost or a loopback address")
)

var crossOriginProtection = http.NewCrossOriginProtection()

// guard returns a handler that runs an operation only for a client that has at least one of the scopes.
func (s *server) guard(anyOf auth.Scopes, operation func(*call) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		client, err := s.authenticate(r)
		if err != nil {
			return err
		}
		if err := authorize(client, anyOf); err != nil {
			return err
		}
		return operation(&call{Request: r, writer: w, client: client})
	}
}

// guardWrite is like guard, but also logs the call in the audit log, under the name action.
// A call that lacks the scope is logged too. One from an unknown client is not.
func (s *server) guardWrite(anyOf auth.Scopes, action string, operation func(*call) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		client, err := s.authenticate(r)
		if err != nil {
			return err
		}

		c := &call{Request: r, writer: w, client: client}
		err = authorize(client, anyOf)
		if err == nil {
			err = operation(c)
		}
		s.logWrite(action, client, c.auditFields, err)
		s.recordChange(action, client, c, err)
		return err
	}
}

// authenticate refuses a call from a web page, and identifies the client of any other.
func (s *server) authenticate(r *http.Request) (auth.Grant, error) {
	// net/http's check lets every GET pass, so the call is checked as if it were a POST.
	asPost := &http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
	if err := crossOriginProtection.Check(asPost); err != nil {
		return auth.Grant{}, errCrossOrigin
	}

	client, err := s.identify(r)
	if errors.Is(err, errUnauthorized) && r.Header.Get("Authorization") != "" {
		// The pattern is logged in place of the path, which may hold a credential.
		s.wrongTokenLog.Warn("a call had a wrong API token",
			zap.String("call", r.Pattern), zap.String("from", r.RemoteAddr))
	}
	return client, err
}

// identify finds out who a client is, from its token or its certificate. If it presents both, the token counts.
// The client's address plays no part, because behind a sidecar every client is local.
func (s *server) identify(r *http.Request) (auth.Grant, error) {
	authorization := r.Header.Get("Authorization")
	usesToken := s.Tokens != nil && authorization != ""
	hasCertificate := r.TLS != nil && len(r.TLS.VerifiedChains) > 0

	switch {
	case s.Tokens == nil && isProxied(r):
		// The loopback connection or the certificate is the proxy's, and says nothing of who called the proxy.
		return auth.Grant{}, errProxied
	case hasCertificate && !usesToken && !isProxied(r):
		leaf := r.TLS.VerifiedChains[0][0]
		return s.Tokens.CertificateGrant(leaf), nil
	case s.Tokens != nil:
		scheme, token, _ := strings.Cut(authorization, " ")
		client, known := s.Tokens.TokenGrant(strings.TrimSpace(token))
		if !known || !strings.EqualFold(scheme, "Bearer") {
			return auth.Grant{}, errUnauthorized
		}
		return client, nil
	case s.Closed || !s.Loopback:
		return auth.Grant{}, errTokenNotSet
	case !isLoopbackHost(r.Host):
		// This stops DNS rebinding: a web page can point its own name at loopback, and is then of the same origin.
		return auth.Grant{}, errHostNotLocal
	default:
		return auth.Grant{Name: "loopback", Scopes: auth.AllScopes}, nil
	}
}

// isProxied reports whether a call has a header that proxies add. Envoy always sets X-Forwarded-Proto, and no client
// of it can prevent that.
func isProxied(r *http.Request) bool {
	for name := range r.Header {
		isForwarded := name == "Forwarded" || name == "Via" || name == "X-Real-Ip"
		if isForwarded || strings.HasPrefix(name, "X-Forwarded-") || strings.HasPrefix(name, "X-Envoy-") {
			return true
		}
	}
	return false
}

// isLoopbackHost reports whether a Host header names localhost or a loopback address.
func isLoopbackHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	return strings.EqualFold(host, "localhost")
}

// authorize fails unless the client has at least one of the scopes.
func authorize(client auth.Grant, anyOf auth.Scopes) error {
	if client.Scopes&anyOf != 0 {
		return nil
	}
	needed := strings.Join(anyOf.Names(), " or ")
	held := strings.Join(client.Scopes.Names(), ", ")
	message := fmt.Sprintf("this call needs the scope %s, and %s has %s", needed, client.Name, held)
	return forbidden("out_of_scope", message)
}
