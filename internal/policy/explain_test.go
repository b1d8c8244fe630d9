package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/model"
)

func TestExplain(t *testing.T) {
	l := shipped(t, "accounts")
	e, err := l.policy.Explain(request("POST /api/v1/invoices | x-api-key: key-buyer"), l.now.UnixMilli())
	l.must(err)
	reasons := map[string]string{}
	for _, limit := range e.Limits {
		reasons[limit.Name] = limit.Reason
		if (limit.Reason == "") == (limit.Kind == "") {
			t.Errorf("it says both or neither of why and how: %+v", limit)
		}
	}
	for name, want := range map[string]string{
		"account": "", "pending-per-ip": "", "blocked": "this does not hold: escalates",
		"anonymous": "an earlier entry of its `first` block applies", "withdrawal": "it is for other routes or events",
	} {
		if got, listed := reasons[name]; got != want || !listed {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	if !slices.Contains(e.Values, model.Entry{Key: "account", Value: `{id: "buyer", purchased: true}`}) || strings.Contains(fmt.Sprint(e), "key-buyer") {
		t.Errorf("got %+v", e.Values)
	}
}

func TestRedactedRequestHoldsNoSecretAndDecidesAlike(t *testing.T) {
	own := func() *timeline {
		return start(t, `
tables: {keys: {secret: true, fields: {n: int}}}
paths: {encoded_slash: text}
limits:
  - {name: a, per: "keys[query.key]", allow: "keys[query.key].n / minute", when: has(query.key)}
  - {name: b, route: "POST /hooks/{token}", per: params.token, allow: 1/minute}
  - {name: c, when: "headers.k.startsWith('v1.')", per: "headers.k.substring(3)", allow: 1/minute}
  - {name: d, descriptor: [user, kind=write], allow: 1/minute}`, "keys: {hush-known: {n: 1}}")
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
		{own, "GET / | k: plain"},
		{own, "[user=hush,kind=write,password=hush]"},
		{own, "GET /?key=hush,a"},
		{own, "[user=hush a,kind=write]"},
		{bots, "POST /api/v1/channels/large/messages | authorization: Bot token-1 | body " + large},
		{bots, "POST /api/v1/channels/c1/messages | authorization: Bot token-1 | body " + large},
		{bots, "POST /api/v1/channels/large/messages | authorization: Bot token-1 | body " + large[1:]},
		{bots, "POST /api/v1/channels/c1/messages | authorization: Bot hush,Bot token-1"},
		{bots, `POST /api/v1/interactions/1/private/callback | body {"type":7,"hush":[]}`},
		{bots, "POST /api/v1/webhooks/1%2Fhook-1 | authorization: hush"},
		{bots, "GET /api/v1/interactions/1/hush/callback"},
	} {
		live, replay := c.policy(), c.policy()
		redacted := live.policy.Redact(request(c.text))
		if text := fmt.Sprintf("%+v", redacted); len(text) > 700 || slices.ContainsFunc([]string{"hush", "token-1", "private", "hook-1"}, func(s string) bool { return strings.Contains(text, s) }) {
			t.Errorf("%.80s is recorded as %.900s", c.text, text)
		}
		replay.policy.Unshape(&redacted)
		for range 3 {
			want, got := live.decide(request(c.text)), replay.decide(&redacted)
			if got.RefusedBy != want.RefusedBy || got.Body != want.Body || !slices.EqualFunc(got.Limits, want.Limits, func(a, b model.LimitState) bool { return a.Remaining == b.Remaining }) {
				t.Errorf("%.80s:\ngot  %+v\nwant %+v", c.text, got, want)
			}
		}
	}

	l := own()
	redacted := l.policy.Redact(request("GET /?key=hush-known"))
	for standIn, hash := range redacted.Secrets {
		l.refuses(1, "GET /?key="+standIn, "a").refuses(1, "GET /?key="+hash, "a")
	}
	if got := l.policy.Redact(request("GET / | k: v1.hush-cut-out")); len(redacted.Secrets) != 1 || strings.Contains(fmt.Sprint(got), "hush") {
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
			redacted := l.policy.Redact(request(text))
			if d := l.decide(&redacted); d.RefusedBy != []string{"", "", "a"}[i] || strings.Contains(strings.ToLower(fmt.Sprint(redacted)), "hush") {
				t.Errorf("%s is recorded as %+v, and refused by %q", text, redacted, d.RefusedBy)
			}
		}
	}
}
