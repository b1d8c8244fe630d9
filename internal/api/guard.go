package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard admits the application and nobody else. The caller's address plays no part, since a sidecar makes every caller local.
func (s *server) guard(next handler) handler {
	origins, want := http.NewCrossOriginProtection(), sha256.Sum256([]byte(s.Token))
	return func(w http.ResponseWriter, r *http.Request) error {
		switch {
		case origins.Check(r) != nil:
			return &problem{http.StatusForbidden, "cross_origin", "a web page may not call this API"}
		case s.Token != "":
			scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			got := sha256.Sum256([]byte(strings.TrimSpace(token))) // Digests have one length, so the time tells nothing.
			if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
				w.Header().Set("WWW-Authenticate", "Bearer")
				return &problem{http.StatusUnauthorized, "unauthorized", "send the API token as Authorization: Bearer TOKEN"}
			}
		case !s.Loopback:
			return &problem{http.StatusForbidden, "token_not_set", "the API is closed, because it listens off loopback and has no token; start Turnike with --api-token-file or TURNIKE_API_TOKEN"}
		case !isLoopback(r.Host):
			// A web page can point its own name at loopback, and is then of the same origin.
			return &problem{http.StatusForbidden, "host_not_local", "with no API token set, Host must be localhost or a loopback address"}
		}
		return next(w, r)
	}
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}
