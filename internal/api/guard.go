package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard admits a caller that has one of the scopes, and nobody else. A call that has an action is audited.
func (s *server) guard(need scopes, action string, next func(*call) error) handler {
	origins := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) error {
		// As a POST, since the check lets every GET pass.
		if origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
			return &Problem{http.StatusForbidden, "cross_origin", "a web page may not call this API"}
		}
		who, err := s.identify(r)
		if err != nil {
			return err
		}
		c := &call{Request: r, w: w}
		if who.scopes&need != 0 {
			err = next(c)
		} else {
			err = &Problem{http.StatusForbidden, "out_of_scope", "this call needs the scope " + strings.Join(need.names(), " or ") +
				", and " + who.name + " has " + strings.Join(who.scopes.names(), ", ")}
		}
		if action != "" {
			s.audit(action, who, c, err)
		}
		return err
	}
}

// identify gives the caller's address no part, since a sidecar makes every caller local.
func (s *server) identify(r *http.Request) (grant, error) {
	authorization := r.Header.Get("Authorization")
	switch {
	case r.TLS != nil && len(r.TLS.VerifiedChains) > 0 && (authorization == "" || s.Tokens == nil):
		return s.Tokens.certificate(r.TLS.VerifiedChains[0][0]), nil
	case s.Tokens != nil:
		scheme, token, _ := strings.Cut(authorization, " ")
		if who, ok := s.Tokens.bearer(strings.TrimSpace(token)); ok && strings.EqualFold(scheme, "Bearer") {
			return who, nil
		}
		return grant{}, &Problem{http.StatusUnauthorized, "unauthorized", "the API token is missing or wrong; send it as Authorization: Bearer TOKEN"}
	case s.Closed || !s.Loopback:
		return grant{}, &Problem{http.StatusForbidden, "token_not_set", "the API is closed until Turnike is started with --api-token-file or TURNIKE_API_TOKEN"}
	case !isLoopback(r.Host):
		// A web page can point its own name at loopback, and is then of the same origin.
		return grant{}, &Problem{http.StatusForbidden, "host_not_local", "with no API token set, Host must be localhost or a loopback address"}
	}
	return grant{"loopback", allScopes}, nil
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}
