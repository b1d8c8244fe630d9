package api

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/store/memory"
)

func digest(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

func TestCertificates(t *testing.T) {
	job := &x509.Certificate{URIs: []*url.URL{{Scheme: "spiffe", Host: "shop", Path: "/job"}}}
	other := &x509.Certificate{DNSNames: []string{"web.shop"}, Subject: pkix.Name{CommonName: "support"}}
	verified := func(cert *x509.Certificate) *tls.ConnectionState {
		return &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{cert}}}
	}
	named := tokens(t, "job directory cert:spiffe://shop/job\nsupport admin cert:support\nreader read secret-long-enough-1")
	for i, c := range []struct {
		tokens        *auth.Tokens
		state         *tls.ConnectionState
		authorization string
		want          auth.Grant
	}{
		{nil, verified(job), "", auth.Grant{Name: "cert:spiffe://shop/job", Scopes: auth.ScopeCheck}},
		{nil, &tls.ConnectionState{PeerCertificates: []*x509.Certificate{job}}, "", auth.Grant{}},
		{named, verified(job), "", auth.Grant{Name: "job", Scopes: auth.ScopeDirectory}},
		{named, verified(other), "", auth.Grant{Name: "cert:web.shop", Scopes: auth.ScopeCheck}},
		{named, verified(&x509.Certificate{Subject: other.Subject}), "", auth.Grant{Name: "support", Scopes: auth.AllScopes}},
		{named, verified(job), "Bearer secret-long-enough-1", auth.Grant{Name: "reader", Scopes: auth.ScopeRead}},
		{named, verified(job), "Bearer wrong", auth.Grant{}},
		{named, nil, "Bearer cert:support", auth.Grant{}},
	} {
		s := server{Config: Config{Tokens: c.tokens}}
		got, err := s.identify(&http.Request{TLS: c.state, Header: http.Header{"Authorization": {c.authorization}}})
		if got != c.want || (err != nil) != (got == auth.Grant{}) {
			t.Errorf("case %d: got %v, %v; want %v", i, got, err, c.want)
		}
	}
}

func TestAuditLog(t *testing.T) {
	r := newReplica(t, memory.New(), Config{Tokens: tokens(t, "support admin secret-of-the-admin\nreader read secret-of-the-reader")})
	const key = `{"domain":"shop","limit":"month","caller":"secret-9"}`
	caller := `"domain":"shop","limit":"month","caller":["` + digest("secret-9") + `"]`
	id := `"domain":"shop","table":"keys","id":["` + digest("secret-2") + `"]`
	for _, c := range []struct {
		status                   int
		call, body, action, rest string
	}{
		{200, "POST /v1/usage/show", key, "", ""},
		{204, "POST /v1/usage/adjust", with(key, `"add":2,"new_caller":true`), "usage adjust", `"ok",` + caller + `,"add":2`},
		{200, "POST /v1/usage/reset", key, "usage reset", `"ok",` + caller + `,"counts":1`},
		{200, "POST /v1/usage/import?domain=shop&new_callers", "limit,caller,used\nmonth,secret-9,1\n", "usage import", `"ok","domain":"shop","add":false,"dry_run":false,"imported":1`},
		{200, "POST /v1/overrides/set", with(key, `"allow":5,"until":"2027-01-01T00:00:00Z"`), "override set", `"ok",` + caller + `,"allow":5`},
		{204, "POST /v1/overrides/remove", key, "override remove", `"ok",` + caller},
		{400, "PUT /v1/directory/shop/keys/secret-2", `{"customer":"secret-3"}`, "directory put", `"bad_input"}`},
		{204, "PUT /v1/directory/shop/keys/secret-2", `{}`, "directory put", `"ok",` + id},
		{204, "DELETE /v1/directory/shop/keys/" + digest("secret-2"), "", "directory delete", `"ok",` + id},
		{200, "POST /v1/sync/shop/keys?whole", "id\nsecret-4\n", "directory sync", `"ok","domain":"shop","table":"keys","dry_run":false,"allow_mass_delete":false,"added":1,"changed":0,"deleted":1`},
		{204, "POST /v1/init/shop", "", "directory init", `"ok","domain":"shop"`},
		{404, "DELETE /v1/directory/shop/secret-1/keys", "", "directory delete", `"not_found"}`},
		{400, "POST /v1/usage/reset", `{"domain":"shop","limit":"secret-1"}`, "usage reset", `"bad_input"}`},
	} {
		r.log.Reset()
		r.call(c.status, c.call, c.body, "Authorization", "Bearer secret-of-the-admin")
		want := `{"action":"` + c.action + `","by":"support","result":` + c.rest
		if got := r.log.String(); c.action == "" && got != "" || c.action != "" && !strings.HasPrefix(got, want) || strings.Contains(got, "secret-") {
			t.Errorf("%s:\n got %s\nwant %s", c.call, got, want)
		}
	}
	r.call(403, "POST /v1/usage/reset", key, "Authorization", "Bearer secret-of-the-reader")
	if got := r.log.String(); !strings.Contains(got, `"by":"reader","result":"out_of_scope"`) {
		t.Errorf("got %s", got)
	}
}

func TestAProxiedCallNeedsAToken(t *testing.T) {
	const token, body = "secret-long-enough", `{"domain":"accounts","id":"a"}`
	open, guarded := local(t), newReplica(t, memory.New(), Config{Tokens: tokens(t, token), Loopback: true})
	for _, name := range []string{"X-Forwarded-Proto", "X-Forwarded-For", "Forwarded", "Via", "X-Real-Ip", "X-Envoy-Expected-Rq-Timeout-Ms"} {
		open.call(403, "POST /v1/release", body, "Host", "localhost", name, "a")
		open.call(200, "GET /healthz", "", name, "a")
		guarded.call(204, "POST /v1/release", body, "Authorization", "Bearer "+token, name, "a")
	}

	proxysCertificate := &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{{DNSNames: []string{"envoy"}}}}}
	for _, s := range []server{{}, {Config: guarded.Config}} {
		if got, err := s.identify(&http.Request{TLS: proxysCertificate, Header: http.Header{"Via": {"a"}}}); err == nil {
			t.Errorf("the proxy's client got %v", got)
		}
	}
}

func TestWrongTokensAreLoggedSampled(t *testing.T) {
	r := newReplica(t, memory.New(), Config{Tokens: tokens(t, "secret-long-enough")})
	for range 20 {
		r.call(401, "GET /v1/directory/shop/keys/secret-key", "", "Authorization", "Bearer secret-guess")
	}
	if got := r.log.String(); len(r.log.Lines()) != 1 || !strings.Contains(got, `"from":`) || strings.Contains(got, "secret-") {
		t.Errorf("got %s", got)
	}
}
