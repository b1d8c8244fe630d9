package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/recording/redact"
)

func TestRedactedRequestHoldsNoSecretAndDecidesAlike(t *testing.T) {
	own := func() *timeline {
		return start(t, `
tables: {keys: {secret: true, fields: {n: int}}}
paths: {encoded_slash: text}
bodies: {routes: POST /pay}
limits:
  - {name: a, per: "keys[query.key]", allow: "keys[query.key].n / minute", when: has(query.key)}
  - {name: b, route: "POST /hooks/{token}", per: params.token, allow: 1/minute}
  - {name: c, when: "headers.k.startsWith('v1.')", per: "headers.k.substring(3)", allow: 1/minute}
  - {name: e, route: POST /pay, per: body.card.integer(), cost: body.n.integer(), allow: 2000000/minute}
  - {name: f, when: "bearer.startsWith('live_') && bearer.matches('[0-9]$') && size(bearer) == 10", per: bearer, allow: 1/minute}
  - {name: g, when: "bearer == 'probe' || path.endsWith('.csv')", allow: 1/minute}
  - {name: h, when: "bearer.startsWith('v2.')", allow: "keys[bearer.substring(3)].n * 2 / minute"}
  - {name: i, when: has(headers.j), per: ["'j:' + headers.j", digest(headers.d)], allow: 1/minute}
  - {name: k, when: "has(headers.v) && headers.v.split('-')[0] == 'v3'", per: "headers.v.split('-')[1]", allow: 1/minute}
  - {name: j, route: "GET /pages/{n}", cost: int(params.n), allow: 10/minute}
  - {name: l, descriptor: account, per: ip, when: "has(keys[entries.account].id)", allow: 1/minute}
  - {name: d, descriptor: [user, kind=write], allow: 1/minute}`, "keys: {hush-known: {n: 1}}")
	}
	cors := func() *timeline { return start(t, corsPolicy+"limits: {name: a, allow: 1/minute}") }
	rails := func() *timeline {
		return start(t, `
paths: {format_suffix: true}
limits: [{name: a, route: /pay, cost: content_length + 1, allow: 1/day}, {name: b, route: "/pages/{n}", cost: int(params.n), allow: 9/day}]`)
	}
	users := func() *timeline {
		return start(t, `
limits:
  - {name: a, route: "/users/{id}", per: params.id, allow: 9/day}
  - {name: b, route: /users/me, allow: 1/day}
  - {name: c, when: "path.matches('^/(login|signup)$')", allow: 1/day}
  - {name: d, when: "path.matches('/[0-9]+$')", allow: 2/day}
  - {name: f, when: "!path.endsWith('.js')", allow: 2/day}
  - {name: g, when: "method == 'DELETE'", deny: true}
  - {name: e, cost: "{'/export': 2}[?path].orValue(1)", allow: 9/day}`)
	}
	bots := func() *timeline { return shipped(t, "bots") }
	large := `{"content":"hush","embeds":[{"a":"` + strings.Repeat("hush", 2700) + `"}, 2 ], "data": {"flags": 64, "hush": 1}} `
	for _, c := range []struct {
		policy func() *timeline
		text   string
	}{
		{own, "GET /?key=hush-known&password=hush | cookie: hush | authorization: Basic hush"},
		{own, "GET /other/hush-known?k%65y=hush-unknown"},
		{own, "POST /hooks/hush%2Fhush"},
		{own, "GET /hooks/hush"},
		{cors, "OPTIONS /" + preflight},
		{cors, "OPTIONS /" + preflight + " | cookie: hush"},
		{cors, "OPTIONS / | origin: https://hush.test" + asks},
		{cors, "OPTIONS / | origin: https://hush.shop.test" + asks},
		{own, "GET / | k: plain"},
		{own, "GET / | k: v1.hush-cut-out"},
		{own, `GET /reset/hush;id=hush/%2E%2E/a%2Fhush\hush`},
		{own, "POST /hooks/hush/../hush"},
		{own, `POST /pay | body {"card":4111111111111111,"n":999999}`},
		{own, `POST /pay | body {"card":41111111e3,"n":1}`},
		{own, "GET / | authorization: Bearer live_hush1"},
		{own, "GET / | authorization: Bearer live_hushx"},
		{own, "GET / | authorization: Bearer probe"},
		{own, "GET /files/hush.csv"},
		{own, "GET / | authorization: Bearer v2.hush-known"},
		{own, "GET / | j: hush-joined | d: hush"},
		{own, "GET / | v: v3-hush_and_more-hush"},
		{own, "GET /pages/4"},
		{own, "GET /Pages/4"},
		{own, "POST /pay.hush"},
		{own, "GET /pages/pay.html"},
		{users, "GET /users/me.hush"},
		{users, "GET /login.hush"},
		{users, "GET /SignUp"},
		{users, "GET /users/hush%0A"},
		{users, "GET /users/hush;hush"},
		{users, "GET /hush/7.hush"},
		{users, "GET /hush/7"},
		{users, "GET /Export"},
		{users, "GET /hush.JS"},
		{users, "POST /hush?_method=delete"},
		{users, "POST /hush?_method=hush"},
		{own, "GET /files/hush.CSV"},
		{own, "POST /pay%0A"},
		{own, "GET /pages/4%0a"},
		{own, "POST /hooks/pay.hush"},
		{rails, "POST /pay.hush"},
		{rails, "GET /pages/4.hush"},
		{rails, "GET /pages/hush.a.json"},
		{rails, "GET /hush.js"},
		{rails, "DELETE /pay | x-turnike-body-follows: hush"},
		{own, "GET /?KEY=hush"},
		{own, "GET /?key[hush]=hush"},
		{own, "GET /?a=hush;key=hush"},
		{own, "POST /pages/4 | x-http-method-override: get"},
		{own, "POST /hooks/hush?_method=hush"},
		{own, `POST /pay | body {"N":"hush"}`},
		{own, "POST /pages/4?_method=get"},
		{own, "POST /pages/4 | x-http-method-override: GET,hush"},
		{own, `POST /pay | content-type: application/json; charset=utf-7; a=hush | body {"n":1}`},
		{own, "[user=hush,kind=write,password=hush]"},
		{own, "GET /?key=hush,a"},
		{own, "[account=hush] + [account=hush-known] + [account=hush-revoked]"},
		{own, "[user=hush a,kind=write]"},
		{bots, "POST /api/v1/channels/large/messages | authorization: Bot token-1 | body " + large},
		{bots, "POST /api/v1/channels/c1/messages | authorization: Bot token-1 | body " + large},
		{bots, "POST /api/v1/channels/large/messages | authorization: Bot token-1 | body " + large[1:]},
		{bots, "POST /api/v1/channels/c1/messages | authorization: Bot hush,Bot token-1"},
		{bots, "POST /api/v1/channels/c1/messages | authorization: Bot token-1 hush"},
		{bots, `POST /api/v1/interactions/1/private/callback | body {"type":7,"hush":[]}`},
		{bots, "POST /api/v1/webhooks/1%2Fhook-1 | authorization: hush"},
		{bots, "GET /api/v1/interactions/1/hush/callback"},
	} {
		live, replay := c.policy(), c.policy()
		redacted := redact.ForRecording(live.policy, "key", request(c.text))
		if text := fmt.Sprintf("%+v", redacted); len(text) > 1200 || slices.ContainsFunc([]string{"hush", "token-1", "private", "hook-1", "41111"}, func(s string) bool { return strings.Contains(text, s) }) {
			t.Errorf("%.80s is recorded as %.900s", c.text, text)
		}
		redact.Unredacter(replay.policy)(&redacted)
		for range 3 {
			want, got := live.decide(request(c.text)), replay.decide(&redacted)
			if got.RefusedBy != want.RefusedBy || got.Body != want.Body || !slices.EqualFunc(got.Limits, want.Limits, func(a, b model.LimitState) bool { return a.Remaining == b.Remaining }) {
				t.Errorf("%.80s:\ngot  %+v\nwant %+v", c.text, got, want)
			}
		}
	}

	l := own()
	redacted := redact.ForRecording(l.policy, "key", request("GET /?key=hush-known"))
	for standIn, hash := range redact.SecretsOf(&redacted) {
		l.refuses(1, "GET /?key="+standIn, "a").refuses(1, "GET /?key="+hash, "a")
	}
	if got := redact.ForRecording(l.policy, "key", request("GET / | k: v1.hush-cut-out")); len(redact.SecretsOf(&redacted)) != 1 || strings.Contains(fmt.Sprint(got), "hush") {
		t.Errorf("got %+v and %+v", redacted, got)
	}
}

func TestRedactedRequestsShareTheCountsThatTheyDid(t *testing.T) {
	for per, requests := range map[string][]string{
		"query.email.lowerAscii()":                      {"GET /?email=Hush@example.com", "GET /?email=hush@example.com", "GET /?email=HUSH@example.com"},
		"query.user.trim().upperAscii()":                {"GET /?user=Hush", "GET /?user=+hush", "GET /?user=HUSH"},
		"headers.cookie.split('sid=')[1].split(';')[0]": {"GET / | cookie: sid=hush", "GET / | cookie: hush=1; sid=hush", "GET / | cookie: sid=hush; hush"},
	} {
		l := start(t, fmt.Sprintf("limits: {name: a, per: %q, allow: 2/minute}", per), "{}")
		for i, text := range requests {
			redacted := redact.ForRecording(l.policy, "key", request(text))
			if d := l.decide(&redacted); d.RefusedBy != []string{"", "", "a"}[i] || strings.Contains(strings.ToLower(fmt.Sprint(redacted)), "hush") {
				t.Errorf("%s is recorded as %+v, and refused by %q", text, redacted, d.RefusedBy)
			}
		}
	}
}

func TestAConditionOnHiddenTextReplaysAsItHeldLive(t *testing.T) {
	const key = " | authorization: Bearer hush-known"
	for when, text := range map[string]string{
		"has(costs[path].id)":                               "GET /foo/bar",
		"(method + ' ' + path) in costs":                    "GET /foo/baz",
		"has(costs[params.owner.lowerAscii()].id)":          "GET /u/GPT",
		"params.owner == keys[bearer].owner":                "GET /u/hushann" + key,
		"params.owner in keys[bearer].repos":                "GET /u/hushsite" + key,
		"path.startsWith('/u/' + keys[bearer].owner)":       "GET /u/hushann" + key,
		"has(keys[bearer.lowerAscii()].id)":                 "GET / | authorization: Bearer HUSH-KNOWN",
		"has(keys[bearer.replace('live_', '')].id)":         "GET / | authorization: Bearer live_hush-known",
		"headers['x-api-key'].startsWith('live_')":          "GET / | x-api-key: live_hush",
		"has(query.access_token) && has(query.password)":    "GET /?access_token=hush&password=hush",
		"headers.referer.contains('//shop.example/')":       "GET / | referer: https://shop.example/?reset=hush",
		"body.client_secret.text() != ''":                   `POST /pay | body {"client_secret":"hush"}`,
		"!(headers.tier in ['gold'])":                       "GET / | tier: hush",
		"headers.tier.upperAscii().startsWith('HU')":        "GET / | tier: hush",
		"headers.tier.indexOf('s') == 2":                    "GET / | tier: hush",
		"double(query.q) > 0.5":                             "GET /?q=0.75",
		"body.a.text().endsWith('h') && body.bytes() == 42": `POST /pay | body {"a":"hush","b":"hushhushhushhushhushhus"}`,
		"int(query.page_token) + int(query.max_tokens) > 9": "GET /?page_token=7&max_tokens=123456789",
	} {
		l := start(t, fmt.Sprintf(`
tables: {keys: {secret: true, fields: {owner: string, repos: list}}, costs: {fields: {n: int}}}
bodies: {routes: POST /pay}
limits:
  - {name: a, when: %q, deny: true}
  - {name: b, route: "/u/{owner}", per: params.owner, allow: 9/minute}`, when),
			`{keys: {hush-known: {owner: hushann, repos: [hushsite]}}, costs: {/foo/bar: {n: 1}, GET /foo/baz: {n: 1}, gpt: {n: 1}}}`)
		redacted := redact.ForRecording(l.policy, "key", request(text))
		recorded := fmt.Sprint(redacted)
		redact.Unredacter(l.policy)(&redacted)
		if live, replayed := l.decide(request(text)), l.decide(&redacted); live.RefusedBy != "a" || replayed.RefusedBy != "a" || strings.Contains(strings.ToLower(recorded), "hush") {
			t.Errorf("%s refuses by %q live, and by %q as %s", when, live.RefusedBy, replayed.RefusedBy, recorded)
		}
	}
}

func TestANewerPolicyFindsItsWordsAndSaysWhatItCannotJudge(t *testing.T) {
	old := start(t, "limits: {name: a, route: /v1/**, per: bearer, allow: 9/minute}")
	for limit, want := range map[string]string{
		`route: "GET /v1/shops/{shop}/exports", allow: 3/minute`: "3",
		`when: "bearer == 'live_1'", allow: 4/minute`:            "a comparison needs text that is hidden",
		`when: "bearer in ['live_1']", allow: 4/minute`:          "a comparison needs text that is hidden",
		`when: "bearer != ''", allow: 7/minute`:                  "7",
		`when: "path.startsWith('/v1/')", allow: 5/minute`:       "5",
		`when: "bearer.startsWith('live_')", allow: 6/minute`:    "`startsWith` looks inside text that is hidden",
	} {
		newer := start(t, "limits: {name: b, "+limit+"}")
		req := redact.ForRecording(old.policy, "key", request("GET /v1/shops/tea-co/exports | authorization: Bearer live_1"))
		if strings.Count(req.Path, "secret-") != 3 {
			t.Errorf("the path is recorded as %s", req.Path)
		}
		redact.Unredacter(newer.policy)(&req)
		d := newer.decide(&req)
		got := fmt.Sprint(d.Notes)
		if len(d.Limits) > 0 {
			got = fmt.Sprint(d.Limits[0].Allowance)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %s", limit, got)
		}
	}
}

func TestANewerRouteMatchesARecordedPathOrIsSaidToBeUnjudged(t *testing.T) {
	const (
		matches  = "matches"
		unjudged = "is unjudged"
		misses   = "does not match"
	)
	const anyPath, readsID = "{name: a, route: /**, allow: 9/minute}", `{name: a, route: "/users/{id}", per: params.id, allow: 9/minute}`
	const hasV1 = "{name: a, route: /v1/**, allow: 9/minute}"
	for _, c := range []struct{ old, path, route, want string }{
		{anyPath, "/shop.v1.CartService/AddItem", "/shop.v1.CartService/AddItem", matches},
		{anyPath, "/reports/all.csv", "/reports/all", matches},
		{anyPath, "/reports/all.csv", "/reports/all.csv", matches},
		{anyPath, "/reports/all", "/reports/all.csv", misses},
		{anyPath, "/2fa/verify", "/2fa/verify", unjudged},
		{anyPath, "/api/2024-01/orders", "/api/2024-01/**", unjudged},
		{anyPath, "/api/2024-01/orders", "/api/2024-01/users", misses},
		{anyPath, "/users/8812736", "/users/me", misses},
		{readsID, "/users/me", "/users/me", unjudged},
		{anyPath, "/export.7z", "/export", matches},
		{anyPath, "/orders.v2.json", "/orders.v2", matches},
		{anyPath, "/robots.txt", "/robots.txt", matches},
		{anyPath, "/chat.postMessage", "/chat.postMessage", matches},
		{anyPath, "/chat.update", "/chat.postMessage", misses},
		{anyPath, "/js/app.js", "/api/**", misses},
		{anyPath, "/login.do;jsessionid=A1", "/login", matches},
		{anyPath, "/favicon.ico", "/robots.txt", misses},
		{anyPath, "/2024-01.json", "/2024-01", unjudged},
		{anyPath, "/2024-01;v=1/orders", "/2024-01/orders", unjudged},
		{anyPath, "/Login", "/Login", matches},
		{anyPath, "/Login", "/login", unjudged},
		{anyPath, "/Logout", "/login", misses},
		{hasV1, "/v1.1/orders", "/v1.1/orders", unjudged},
		{hasV1, "/v1.1/orders", "/v2.1/orders", misses},
		{hasV1, "/v1.Cart/Add", "/v1.Cart/Add", matches},
	} {
		old := start(t, "limits: "+c.old)
		newer := start(t, `limits: {name: b, route: "`+c.route+`", allow: 3/minute}`)
		req := redact.ForRecording(old.policy, "key", request("GET "+c.path))
		redact.Unredacter(newer.policy)(&req)

		got := misses
		if len(newer.decide(&req).Limits) > 0 {
			got = matches
		} else if slices.Contains(redact.UnjudgedRoutes(newer.policy, &req), c.route) {
			got = unjudged
		}
		if got != c.want {
			t.Errorf("for %s, recorded as %s, the route %s %s", c.path, req.Path, c.route, got)
		}
	}
}

func TestThePolicyThatRecordedAPathJudgesAllItsRoutes(t *testing.T) {
	l := start(t, `
limits:
  - {name: a, route: ["/users/me", "/api/2024-01/**", "/robots.txt"], allow: 9/minute}
  - {name: b, route: "/users/{id}", per: params.id, allow: 9/minute}`)
	for _, path := range []string{
		"/users/ann", "/users/8812736", "/api/2023-07/orders", "/api/2024-01/orders", "/robots.pdf", "/users/7.json",
	} {
		req := redact.ForRecording(l.policy, "key", request("GET "+path))
		redact.Unredacter(l.policy)(&req)
		if routes := redact.UnjudgedRoutes(l.policy, &req); len(routes) > 0 {
			t.Errorf("%s, recorded as %s, leaves %v unjudged", path, req.Path, routes)
		}
	}
}

func TestCountedNumbersKeepTheirCallersApart(t *testing.T) {
	l := start(t, "events: {pay: {attributes: {pin: int, n: int}}}\nlimits: {name: a, event: pay, per: attributes.pin, cost: attributes.n, allow: 7/minute}")
	for i, attributes := range []string{`{"pin":7,"n":7}`, `{"pin":8,"n":7}`, `{"pin":7.0,"n":1}`} {
		req := redact.ForRecording(l.policy, "key", &model.Request{Domain: "test", Event: "pay", Attributes: attributes})
		if d := l.decide(&req); d.Allowed != (i < 2) || len(req.Attributes) != len(`{"pin":123456789012345,"n":7}`) {
			t.Errorf("%s is recorded as %s, and refused by %q", attributes, req.Attributes, d.RefusedBy)
		}
	}
}

func TestAResponsesCredentialIsHiddenThoughThePolicyLooksInside(t *testing.T) {
	l := start(t, `
limits: {name: a, allow: 1/day, refund: "response.headers['x-auth-token'].startsWith('t') || response.headers.b.startsWith('e')"}`)
	outcome := model.Outcome{Headers: model.Headers{{Name: "x-auth-token", Value: "hush"}, {Name: "b", Value: "error"}}}
	kept := redact.ResponseHeaders(l.policy, "key", &outcome)
	if !strings.HasPrefix(kept.Get("x-auth-token"), "secret-") || kept.Get("b") != "error" {
		t.Errorf("got %v", kept)
	}
}

func TestOnlyTheResponseHeadersThatAPolicyWorksOnStayInTheClear(t *testing.T) {
	l := start(t, `
limits:
  - {name: a, allow: 1/day, refund: "size(response.headers.session) > 0 && response.headers.pin != ''"}
  - {name: b, allow: 1/day, refund: "'text/html,text/css'.contains(response.headers.type)"}
  - {name: c, allow: 1/day, charge: "int(response.headers['x-total-token'])"}`)
	outcome := model.Outcome{Headers: model.Headers{
		{Name: "session", Value: "hush"}, {Name: "pin", Value: "1234"}, {Name: "type", Value: "text/html"}, {Name: "x-total-token", Value: "12"},
	}}
	kept := redact.ResponseHeaders(l.policy, "key", &outcome)
	for _, header := range outcome.Headers {
		wantClear := header.Name == "type" || header.Name == "x-total-token"
		if got := kept.Get(header.Name); (got == header.Value) != wantClear {
			t.Errorf("%s is recorded as %q", header.Name, got)
		}
	}
}

func TestARedirectsQueryIsHiddenThoughThePolicyLooksInside(t *testing.T) {
	l := start(t, `limits: {name: a, allow: 1/day, refund: "response.headers.location.startsWith('/login')"}`)
	outcome := model.Outcome{Headers: model.Headers{{Name: "location", Value: "/login?code=hush&a=hush=#token=hush"}}}
	kept := redact.ResponseHeaders(l.policy, "key", &outcome).Get("location")
	if !strings.HasPrefix(kept, "/login?code=secret-") || strings.Contains(kept, "hush") {
		t.Errorf("got %s", kept)
	}
}

func TestAResponseHeaderKeepsOnlyWhatThePolicysAnswersNeed(t *testing.T) {
	for _, c := range []struct{ refund, live, keeps string }{
		{"location.contains('error=bad')", "/login?code=hush&error=bad_pass", "&error=bad_pass"},
		{"location.endsWith('?failed=1')", "/login;id=hush?failed=1", "?failed=1"},
		{"location.startsWith('/cb')", "/cb?hush", "/cb?"},
		{"location.startsWith('/login')", "/reset/hush", "secret-"},
		{"location.split('=')[1] == 'no'", "/a?ok=no", "=no"},
		{"{'miss': true}[?location.lowerAscii()].hasValue()", "MISS", "MISS"},
		{"{'miss': true}[?location.lowerAscii()].hasValue()", "hush", "secret-"},
		{"location.startsWith('/cb')", "/cb?hushdG9rZW4==", "/cb?"},
		{"location.startsWith(mobile ? '/m/home' : '/home')", "/m/home/42?code=hush", "/m/home/42?code="},
		{"location.lowerAscii() == response.headers.other.lowerAscii()", "AB", "AB"},
		{"size(location) > 3", "ab", "ab"},
	} {
		l := start(t, `let: {mobile: "path.startsWith('/m/')"}
limits: {name: a, allow: 1/day, refund: "`+strings.ReplaceAll(c.refund, "location", "response.headers.location")+`"}`)
		outcome := model.Outcome{Headers: model.Headers{{Name: "location", Value: c.live}, {Name: "other", Value: "ab"}}}
		kept := redact.ResponseHeaders(l.policy, "key", &outcome).Get("location")
		if !strings.Contains(kept, c.keeps) || strings.Contains(kept, "hush") {
			t.Errorf("for %s, %s is recorded as %s", c.refund, c.live, kept)
		}
	}
}

func TestASlotsNameIsHiddenAndTheRestOfItsHeaderStillAnswers(t *testing.T) {
	l := start(t, `
limits:
  - {name: a, open: 1, timeout: 1h, release: "response.headers.location.split('?')[0].split('/')[3]"}
  - {name: b, allow: 1/day, refund: "response.headers.location.contains('state=done') || response.headers.location.startsWith('/v1/')"}
  - {name: c, open: 1, timeout: 1h, release: "response.headers.location.split('?')[0].split('/')[2]"}`)
	for _, name := range []string{"hush-job", "1"} {
		outcome := model.Outcome{Headers: model.Headers{{Name: "location", Value: "/v1/hushed/" + name + "?code=hush&state=done"}}}
		kept := redact.ResponseHeaders(l.policy, "key", &outcome).Get("location")
		if !strings.HasPrefix(kept, "/v1/secret-") || strings.Count(kept, "/secret-") != 2 || !strings.HasSuffix(kept, "&state=done") || strings.Contains(kept, "hush") {
			t.Errorf("got %s", kept)
		}
	}
}
