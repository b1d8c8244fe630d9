package policy_test

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/testbed/testpolicy"
)

func TestSmallestPolicy(t *testing.T) {
	l := start(t, "limits:\n  - {name: per-ip, per: ip, allow: 60/minute}").after(20*time.Second).
		admits(1, "GET /").says("ratelimit", `"per-ip";r=59;t=40`, "x-ratelimit-remaining", "59", "x-ratelimit-reset", "40").
		allows(59, "GET /", "per-ip").
		says("status", "429", "retry-after", "40", "body", `{"code":"rate_limited","message":"Too many requests.","limit":"per-ip"}`).
		admits(1, "GET / | ip 192.0.2.1")
	if needs := l.policy.Needs(); !slices.Equal(needs.Facts, []model.Fact{{Kind: model.FactAddress}}) || !slices.Equal(needs.Statuses, []int{429}) {
		t.Errorf("it needs more than an address and one status: %+v", needs)
	}
}

func TestFirstUseWindowStaysOpenAfterARefund(t *testing.T) {
	l := start(t, `limits: {name: a, allow: 2/10s, window: first-use, refund: response.status >= 500}`).after(3*time.Second).admits(1, "GET /")
	l.ends(l.last, 500).after(4*time.Second).allows(2, "GET /", "a").says("retry-after", "6")
}

func TestRefundReturnsToTheWindowThatWasCharged(t *testing.T) {
	for window, left := range map[string]int{"clock": 0, "first-use": 0, "sliding": 1} {
		l := start(t, `limits: {name: a, allow: 2/minute, refund: response.status >= 500, window: `+window+`}`).admits(1, "GET /")
		slow := l.last
		l.after(time.Minute).allows(2-left, "GET /", "a").ends(slow, 503).allows(left, "GET /", "a")
	}
}

func TestNoStatusGivesNothingBack(t *testing.T) {
	l := start(t, `limits: {name: a, bucket: {rate: 1/hour, burst: 2}, refund: response.status != 201}`).admits(1, "GET /")
	for _, status := range []int{0, 100, 201} {
		l.must(l.domain().Settle(t.Context(), l.last.Receipt.Data, &model.Outcome{Status: status}, l.now.UnixMilli()))
	}
	l.admits(1, "GET /").ends(l.last, 400).allows(1, "GET /", "a")
}

func TestEstimateIsReplacedByTheRealCost(t *testing.T) {
	l := start(t, `
limits:
  - name: tokens
    allow: 1000/minute
    cost: 400
    refund: true
    charge: int(response.headers['x-tokens'])`)
	l.admits(1, "GET /").ends(l.last, 200, "x-tokens", "50").admits(1, "GET /").says("x-ratelimit-remaining", "550")
	l.ends(l.last, 200, "x-tokens", "many").admits(1, "GET /").says("x-ratelimit-remaining", "150")
	l.ends(l.last, 200, "x-tokens", "5000").refuses(1, "GET /", "tokens").says("x-ratelimit-remaining", "0")
}

func TestTheEndOfARequestSeesItsLets(t *testing.T) {
	const limits = `
limits: {name: money, allow: 100/day, charge: "trusted && response.status == 304 ? 0 : ceil(price * double(response.headers.n))"}`
	l := start(t, `let: {price: "double(headers.price)", trusted: "'key' in headers"}`+limits)
	l.admits(1, "GET / | price: 0.25").ends(l.last, 200, "n", "9").admits(1, "GET / | price: 2").says("x-ratelimit-remaining", "97")
	l.ends(l.last, 304, "n", "5").admits(1, "GET / | price: 2 | key: k").says("x-ratelimit-remaining", "87")
	l.ends(l.last, 304, "n", "5").admits(1, "GET / | price: 3").says("x-ratelimit-remaining", "87")
	// The price is the one at admission, whatever the policy has become.
	l.load(`let: {price: "double(headers.price) * 9.0", trusted: false}`+limits).ends(l.last, 200, "n", "1").
		admits(1, "GET / | price: 1").says("x-ratelimit-remaining", "84").
		refuses(1, "GET / | price: free", "invalid_request").refuses(1, "GET / | price: NaN", "invalid_request")
}

func TestTheEndOfARequestSeesNoLetThatItsReceiptCannotHold(t *testing.T) {
	for limit, want := range map[string]string{"refund: token == ''": "`token` is not known here", "charge: size, spend: always": "cannot read the let `size`"} {
		_, err := planner.Parse("p.yaml", []byte("domain: a\nlet: {token: bearer, size: content_length}\nlimits: {name: a, allow: 1/s, "+limit+"}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", limit, err)
		}
	}
}

func TestTimeIsChargedAlsoIfTheClientHangsUp(t *testing.T) {
	l := start(t, `limits: {name: time, allow: 9000/day, charge: response.duration}`).admits(1, "GET /")
	l.after(1500*time.Millisecond).ends(l.last, 200).admits(1, "GET /").says("x-ratelimit-remaining", "7500")
	l.after(-time.Second).ends(l.last, 200).admits(1, "GET /").says("x-ratelimit-remaining", "7500") // Another replica's clock is behind.
	l.after(8*time.Second).ends(l.last, 0).refuses(1, "GET /", "time")
}

func TestIETFHeadersNameBytesAndResetNoLaterThanRetryAfter(t *testing.T) {
	start(t, `limits: {name: a, bucket: {rate: 1, burst: 100}, cost: content_length}`).admits(1, "PUT / | content-length: 90").
		says("ratelimit-policy", `"a";q=100;qu="content-bytes";w=100`, "ratelimit", `"a";r=10;t=90`).
		refuses(1, "PUT / | content-length: 15", "a").says("retry-after", "5", "ratelimit", `"a";r=10;t=5`)
}

func TestOnlyOutcomesThatMatterAreReported(t *testing.T) {
	for limit, want := range map[string][2]int{
		"allow: 5/s, refund: response.status == 429": {429, 429},
		"allow: 5/s, charge: \"response.status == 401 || response.status == 403 && response.headers.a == ''\", reserve: 0": {401, 403},
		"allow: 5/s, charge: response.bytes_received": {0, 999},
		"concurrent: 1": {0, 999},
		"allow: 5/s":    {0, 0},
	} {
		r := start(t, "limits: {name: a, "+limit+"}").admits(1, "GET /").last.Receipt
		if got := [2]int{r.MinStatus, r.MaxStatus}; got != want || (len(r.Data) == 0) != (want[1] == 0) {
			t.Errorf("%s: the receipt is %+v, want statuses %v", limit, r, want)
		}
	}
}

func TestReceiptOutlivesItsPolicy(t *testing.T) {
	l := start(t, `limits: [{name: gone, allow: 9/day, refund: true}, {name: slot, concurrent: 1}, {name: day, allow: 1/day, refund: true}]`).admits(1, "GET /")
	l.load(`limits: [{name: day, allow: 2/day, refund: true}, {name: slot, concurrent: 1}]`).ends(l.last, 200).
		admits(1, "GET /").says("ratelimit", `"day";r=1;t=43200, "slot";r=0`)
}

func TestLostDecisionFreesSlotsAndChargesButGivesNothingBack(t *testing.T) {
	l := start(t, `
limits:
  - {name: slot, concurrent: 1}
  - {name: day, allow: 5/day, refund: true}
  - {name: failures, allow: 5/day, charge: response.status == 401, reserve: 0}`)
	req := request("GET /")
	l.decide(req)
	l.must(l.domain().SettleLostDecision(t.Context(), req, &model.Outcome{Status: 401}, l.now.UnixMilli()))
	l.admits(1, "GET /").says("ratelimit", `"slot";r=0, "day";r=3;t=43200, "failures";r=4;t=43200`)
}

func TestTwoDescriptorsOnOneCountTestTheirSum(t *testing.T) {
	start(t, `limits: {name: a, descriptor: [user, kind=write], allow: 5/minute}`).
		refuses(1, "[user=a,kind=write]*3 + [kind=write,user=a]*3", "a").
		admits(1, "[user=a,kind=write]*2 + [user=a,kind=write]*2 + [user=b,kind=write] + [user=a,kind=read]*9").says("ratelimit", `"a";r=1;t=60`).
		admits(1, "[user=a,kind=write]*-9").allows(5, "[user=a,kind=write]", "a")
}

func TestAlternativesAreTriedInTurn(t *testing.T) {
	start(t, `
limits:
  - name: plan
    allow: 2/hour
    otherwise:
      name: credit
      allow: 1/day
      otherwise: {name: grace, route: GET /**, allow: 1/minute}`).
		admits(2, "GET /").says("ratelimit", `"plan";r=0;t=3600`).
		allows(1, "POST /", "credit").allows(1, "GET /", "grace").
		after(time.Hour).admits(2, "POST /").allows(1, "GET /", "grace")
}

func TestEscalationHasAnyNumberOfSteps(t *testing.T) {
	l := start(t, `
limits:
  - name: a
    allow: 8/minute
    escalate:
      steps: [{after: 1, allow: 4, for: 5m}, {after: 2, allow: 2, for: 3m}]`)
	for _, allowance := range []int{8, 4, 4, 2, 2, 8} {
		l.allows(allowance, "GET /", "a").refuses(2, "GET /", "a").after(time.Minute)
	}
}

func TestHostsAndTimeZones(t *testing.T) {
	start(t, `limits: {name: a, host: ["*.example.com", Example.org], per: host, allow: 1/day, zone: Europe/Istanbul}`).
		admits(1, "GET / | host api.example.com").refuses(1, "GET / | host API.example.com.:443", "a").says("retry-after", "32400").
		allows(1, "GET / | host example.org", "a").admits(3, "GET / | host example.com").admits(3, "GET / | host badexample.com")
}

func TestWhatAClientSendsNeverSkipsALimit(t *testing.T) {
	l := start(t, `
limits:
  - {name: sized, route: /sized, cost: int(headers.n), allow: 10/minute}
  - {name: chosen, route: /chosen, when: int(query.page) > 1, allow: 10/minute}
  - {name: keyed, route: /keyed, per: "headers['x-key']", allow: 1/minute}
  - {name: agent, route: /agent, per: "headers['user-agent']", allow: 1/minute}
  - {name: item, route: "/items/{id}/**", per: params.id, allow: 1/minute}`)
	for _, text := range []string{"GET /sized", "GET /sized | n: -5", "GET /sized | n: 99999999999999999999", "GET /chosen?page=x", "GET /chosen?page=1&p%61ge=2"} {
		l.refuses(1, text, "invalid_request").says("status", "400", "retry-after", "")
	}
	l.refuses(1, "GET /sized | n: 9223372036854775807", "sized").admits(1, "GET /chosen?page=1&page=1")
	l.allows(1, "GET /keyed", "keyed").allows(1, "GET /keyed | x-key: a", "keyed").refuses(1, "GET /keyed | x-key: a,b", "ambiguous_credentials")
	l.allows(1, "GET /agent | user-agent: a (b, c)", "agent")
	for _, path := range []string{"/items/x%2Fy/../a", `/items\a`, "/items/b//../a", "/items%5Ca"} {
		l.refuses(1, "GET "+path, "ambiguous_path")
	}
}

func TestClientsTextStaysText(t *testing.T) {
	const text = "<b>\"a\"\r\nset-cookie: x\xff"
	start(t, `
limits: [{name: j, route: /j, deny: true, refuse: j}, {name: h, route: /h, deny: true, refuse: h}]
refusals:
  j:
    headers: {x-echo: "$${${headers.a}}", x-none: "${headers.?b}"}
    json: {whole: "${headers.a}", part: "(${headers.a})", none: "${headers.?b}", n: "${1 + 1}", list: [1.5, true, null, "7"]}
  h: {html: "<p>${headers.a}"}`).
		refuses(1, "GET /j | a: "+text, "j").
		says("x-echo", "${<b>\"a\"  set-cookie: x\uFFFD}", "x-none", "", "retry-after", "",
			"body", `{"whole":"<b>\"a\"\r\nset-cookie: x\ufffd","part":"(<b>\"a\"\r\nset-cookie: x\ufffd)","none":null,"n":2,"list":[1.5,true,null,"7"]}`).
		refuses(1, "GET /h | a: "+text, "h").says("body", "<p>&lt;b&gt;&#34;a&#34;\r\nset-cookie: x\uFFFD")
}

func TestIETFHeadersAreStructuredFields(t *testing.T) {
	l := start(t, `
limits:
  - {name: a, allow: 9007199254740991/500ms}
  - {name: b.1, bucket: {rate: 0.3, burst: 2}}
  - {name: c, concurrent: 4}
  - {name: d, cooldown: 1.5s}
  - {name: e, open: 2, timeout: 1h}`).admits(1, "GET /").says(
		"ratelimit-policy", `"a";q=999999999999999;w=1, "b.1";q=2;w=7, "c";q=4;qu="concurrent-requests", "d";q=1;w=2, "e";q=2`,
		"ratelimit", `"a";r=999999999999999;t=1, "b.1";r=1;t=4, "c";r=3, "d";r=0;t=2, "e";r=1`)
	for _, name := range []string{"ratelimit-policy", "ratelimit"} {
		if list, err := httpsfv.UnmarshalList([]string{l.last.Headers.Get(name)}); err != nil || len(list) != 5 {
			t.Errorf("%s has %d items: %v", name, len(list), err)
		}
	}
}

type deadStore struct{ store.Store }

func (deadStore) Run(context.Context, *step.Program, *step.Result) error { return errors.New("down") }

func TestOutagePassesWithNoHeadersUnlessALimitRefuses(t *testing.T) {
	(&timeline{t: t, store: deadStore{}}).load(`limits: [{name: a, allow: 0/s}, {name: b, route: /paid, allow: 9/s, outage: refuse}]`).
		at("2026-10-24T12:00:00Z").admits(1, "GET /").says("ratelimit", "").
		refuses(1, "GET /paid", "unavailable").says("status", "503", "ratelimit", "")
}

// Users' counts are stored under these keys: a change here would reset them.
func TestStoredKeys(t *testing.T) {
	l := start(t, `
tables: {keys: {secret: true, fields: {org: string}}}
limits:
  - {name: a, per: ip, allow: 1/minute, escalate: {steps: [{after: 2, allow: 1, for: 1h}, {after: 2, start: ban}]}}
  - {name: ban, per: ip, penalty: 1h}
  - {name: b, per: ["keys[bearer].org", bearer], allow: 1/90s, window: sliding}
  - {name: c, per: "keys[bearer]", allow: 1/24h, window: first-use}
  - {name: d, allow: 1/month, zone: Asia/Tokyo, renews: 5}
  - {name: e, allow: 1/week, borrow: true}
  - {name: f, bucket: {rate: 1, burst: 1}}
  - {name: g, concurrent: 1}
  - {name: h, open: 1, timeout: 1h}
  - {name: i, cooldown: 1s}`, `keys: {secret: {org: "A, {b}*"}}`)
	want := "0 a:c1m:2001:db8::/64 a:c1m.step1:2001:db8::/64 ban:p:2001:db8::/64 a:c1m.over:2001:db8::/64 a:c1m.run1:2001:db8::/64 " +
		"a:c1m.run2:2001:db8::/64 b:s90s:A%2C%20%7Bb%7D%2A,#K7gNU3sdo-OL0wNh " +
		"c:f1d:sha256:2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b " +
		"d:c1mo@Asia/Tokyo+: e:c1w: e:c1w.hold: f:b: g:n: h:o: i:d: " +
		"c:f1d.used1792886400000:sha256:2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b"
	if got := l.keys("GET / | ip 2001:db8::7 | authorization: Bearer secret"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got := l.load("partition: host\nlimits: {name: a, per: host, allow: 1/s}").keys("GET / | host a.example"); got != "13 a:c1s:a.example" {
		t.Errorf("got %s", got)
	}
}

func TestIdentityIsTypedAndStoredInTheClear(t *testing.T) {
	l := start(t, `
identity:
  user: {claim: sub}
  rpm: {claim: [limits, rpm], type: int}
  token: {header: x-token, secret: true}
  unused: {metadata: [a, b]}
limits:
  - {name: a, when: has(identity.user), per: [identity.user, identity.token], allow: "identity.?rpm.orValue(1) / minute"}`)
	l.allows(3, "GET / | identity user=ada | identity rpm=3.0", "a").allows(1, "GET / | identity user=bo", "a").admits(2, "GET /").
		refuses(1, "GET / | identity user=cy | identity rpm=many", "invalid_request")
	if got := l.keys("GET / | identity user=ada | identity token=secret"); got != "0 a:c1m:ada,#K7gNU3sdo-OL0wNh" || len(l.policy.Needs().Identity) != 3 {
		t.Errorf("got %s, and needs %+v", got, l.policy.Needs())
	}
}

func TestDescriptorsOverrideReplacesTheAllowanceOfItsWindow(t *testing.T) {
	l := start(t, `limits: [{name: hour, descriptor: user, allow: 3/hour}, {name: day, descriptor: user, allow: 25/day}]`)
	for _, c := range []struct{ override, admitted int64 }{{10, 10}, {20, 10}, {99, 5}} {
		var admitted int64
		for range 50 {
			req := request("[user=a]")
			if req.Descriptors[0].Limit = (&model.DescriptorLimit{Requests: c.override, Unit: model.UnitMinute, Units: 60}); l.decide(req).Allowed {
				admitted++
			}
		}
		if admitted != c.admitted {
			t.Errorf("%d were admitted, want %+v", admitted, c)
		}
	}
}

func TestWaitingAsToldIsEnoughAndNoMore(t *testing.T) {
	start(t, `limits: {name: a, bucket: {rate: 6/minute, burst: 1}, spend: always}`).
		allows(1, "GET /", "a").says("retry-after", "20").after(20*time.Second).admits(1, "GET /")
	start(t, `limits: [{name: a, allow: 2/hour, spend: if-room}, {name: b, allow: 1/second}]`).allows(1, "GET /", "b").says("retry-after", "3600")
	start(t, `limits: {name: a, allow: 1/second, otherwise: {name: b, allow: 1/day}}`).allows(2, "GET /", "b").says("retry-after", "1")
	start(t, `limits: {name: a, cost: 6, bucket: {rate: 1, burst: 5}}`).refuses(1, "GET /", "a").says("retry-after", "")
	start(t, `limits: {name: a, allow: 1/minute, escalate: {steps: {after: 1, allow: 0, for: 10m}}}`).
		allows(1, "GET /", "a").after(time.Minute).refuses(1, "GET /", "a").says("retry-after", "540")
}

func TestCostsCannotBeHidden(t *testing.T) {
	start(t, `
bodies: {routes: /send}
limits: {name: a, route: /send, cost: body.to.count(), allow: 2/hour}`).
		refuses(1, `POST /send | body {"to":[1,2,3]}`, "a").refuses(1, "POST /send | body \uFEFF"+`{"to":[1,2,3]}`, "invalid_request")

	l := start(t, `limits: {name: a, cost: content_length, allow: 10/hour}`).admits(1, "GET /")
	l.must(l.domain().Settle(t.Context(), l.last.Receipt.Data, &model.Outcome{BytesReceived: 10}, l.now.UnixMilli()))
	l.refuses(1, "GET /", "a")

	start(t, `limits: {name: a, per: "address(headers.from)", allow: 1/hour}`).refuses(1, "GET / | from: 192.0.2.1,192.0.2.1", "ambiguous_credentials")
	start(t, `limits: {name: a, descriptor: user, cost: 2, allow: 4/hour}`).admits(2, "[user=a]").admits(1, "[user=a]*-1").allows(1, "[user=a]", "a")
	start(t, `limits: {name: a, cost: int(query.n), allow: 10/minute, borrow: true}`).admits(1, "GET /?n=100").admits(1, "GET /?n=0").refuses(1, "GET /?n=1", "a")
}

func TestOddBodiesAreCounted(t *testing.T) {
	const send = "POST /api/v1/channels/large/messages | authorization: Bot token-1"
	l := shipped(t, "bots")
	for _, contentType := range []string{"multİpart/form-data", "multipart/form-data\u00a0"} {
		l.refuses(1, send+" | content-type: "+contentType+" | body "+strings.Repeat("x", 20_000), "fanout_too_large")
	}
	// Nesting must cost no stack: this one is far too small for a level a frame.
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20))
	l.refuses(1, send+" | body "+strings.Repeat("[", 500_000), "fanout_too_large")
	l.refuses(1, send+` | body {"embeds":`+strings.Repeat("[", 9000)+strings.Repeat("]", 9000)+"}", "fanout_too_large")
}

func TestDecisionThatNeverArrivesFreesEverySlot(t *testing.T) {
	l := start(t, `limits: [{name: a, concurrent: 1}, {name: b, open: 1, timeout: 1h, release: response.headers.id}]`).admits(1, "GET /")
	l.domain().Abandon(l.last, l.now.UnixMilli())
	l.admits(1, "GET /").ends(l.last, 0).refuses(1, "GET /", "b")
}

func FuzzReceipt(f *testing.F) {
	l := start(f, `
limits:
  - {name: a, allow: 9/month, renews: 31, refund: true, charge: 2}
  - {name: b, bucket: {rate: 3, burst: 9}, refund: true}
  - {name: c, open: 9, timeout: 1h, release: response.headers.id}
  - {name: d, cooldown: 5s, restart: true}`).admits(1, "GET /")
	f.Add(l.last.Receipt.Data)
	f.Add(l.last.Receipt.Data[:20])
	f.Add([]byte{2, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		err := testpolicy.Domain(t, l.engine, "test").Settle(t.Context(), data, &model.Outcome{Status: 200}, l.now.UnixMilli())
		// A receipt starts with its version, 1, or with 0 and its number in a recording.
		if _, named := errors.AsType[model.InputError](err); !named && (err != nil || data[0] > 1) {
			t.Errorf("got %v", err)
		}
	})
}
