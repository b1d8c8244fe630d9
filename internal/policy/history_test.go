package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/usage"
)

const (
	customerTables = `
tables:
  keys: {secret: true, fields: {customer: string}}
  customers: {fields: {day: int}}
let:
  key: keys[bearer]
`
	customerRows = `{keys: {k1: {customer: acme}}, customers: {acme: {day: 31}, globex: {day: 1}}}`
	acmeCall     = "GET / | authorization: Bearer k1"
)

// billed starts a policy whose callers are customers.
func billed(t *testing.T, text string) *timeline { return start(t, customerTables+text, customerRows) }

// served checks all of the history.
func (l *timeline) served(want ...string) *timeline {
	l.t.Helper()
	day := func(millis int64) string { return time.UnixMilli(millis).UTC().Format("Jan2") }
	var got []string
	l.must(l.counts().History(l.t.Context(), usage.HistoryQuery{}, l.now.UnixMilli(), func(p model.Period) error {
		line := fmt.Sprintf("%s %s %s-%s %d", p.Limit, strings.Join(p.Caller, ","), day(p.Start), day(p.End), p.Used)
		if p.Final {
			line += " final"
		}
		got = append(got, line)
		return nil
	}))
	slices.Sort(got)
	if !slices.Equal(got, want) {
		l.t.Fatalf("the history is %q, want %q", got, want)
	}
	return l
}

func TestHistoryKeepsThreeEndedPeriodsThroughResets(t *testing.T) {
	l := billed(t, `limits: [{name: day, per: key.customer, allow: 3/day}]`).allows(3, acmeCall, "day")
	_, err := l.counts().Reset(t.Context(), []string{"acme"}, "", l.now.UnixMilli())
	l.must(err)
	l.must(l.adjust(model.Adjustment{Limit: "day", Caller: []string{"acme"}, Used: 1}))
	l.allows(2, acmeCall, "day").served("day acme Oct24-Oct25 5")
	l.at("2026-10-25T00:59:00Z").admits(1, acmeCall).served("day acme Oct24-Oct25 5", "day acme Oct25-Oct26 1")
	l.at("2026-10-27T23:59:59Z").served("day acme Oct24-Oct25 5 final", "day acme Oct25-Oct26 1 final")
	l.after(time.Second).served("day acme Oct25-Oct26 1 final")
}

func TestWhichLimitsKeepHistory(t *testing.T) {
	for limit, want := range map[string]bool{
		`{name: a, per: key.customer, allow: 1/day}`:                            true,
		`{name: a, per: key, allow: 1/day, window: first-use}`:                  true,
		`{name: a, per: identity.org, allow: 1/month}`:                          true,
		`{name: a, per: "keys[?bearer].customer", allow: 1/week}`:               true,
		`{name: a, per: ip, allow: 1/second, keep: 1h}`:                         true,
		`{name: a, allow: unlimited/day}`:                                       true,
		`{name: a, allow: 1/day}`:                                               false,
		`{name: a, per: key.customer, allow: 1/hour}`:                           false,
		`{name: a, per: key.customer, allow: 1/day, keep: 0}`:                   false,
		`{name: a, per: key.customer, allow: 1/day, window: sliding}`:           false,
		`{name: a, per: [key.customer, ip], allow: 1/day}`:                      false,
		`{name: a, per: "has(key.id) ? key.customer : host", allow: 1/day}`:     false,
		`{name: a, per: bearer, allow: 1/day}`:                                  false,
		`{keep: 400d, limits: [{name: a, per: key.customer, allow: 1/second}]}`: false,
	} {
		l := billed(t, "identity: {org: {claim: org}}\nlimits: ["+limit+"]")
		if got := strings.Contains(l.keys(acmeCall), ".used"); got != want {
			t.Errorf("%s keeps history: %v", limit, got)
		}
	}
}

func TestRefundsAndChargesLandInThePeriodOfAdmission(t *testing.T) {
	l := billed(t, `
limits:
  - {name: day, per: key.customer, allow: 100/day, cost: 5, refund: true, charge: "response.status < 500 ? 7 : 0"}`)
	l.at("2026-10-24T23:59:59Z")
	charged, failed, late := l.decide(request(acmeCall)), l.decide(request(acmeCall)), l.decide(request(acmeCall))
	l.after(time.Minute).ends(charged, 200).ends(failed, 500).served("day acme Oct24-Oct25 12")
	l.after(time.Hour).ends(late, 200).served("day acme Oct24-Oct25 12 final", "day acme Oct25-Oct26 2")
}

func TestHistoryHasWhatShadowModeServes(t *testing.T) {
	const limit = `{name: day, per: key.customer, allow: 2/day, refund: response.status >= 500`
	for _, text := range []string{
		"limits: [" + limit + ", shadow: true}]",
		"shadow: true\nlimits: [" + limit + "}]",
	} {
		l := billed(t, text).admits(5, acmeCall)
		l.ends(l.last, 500).served("day acme Oct24-Oct25 4").shows("acme", "day window [acme] 2/2 12h0m0s")
	}
}

func TestOverageIsMeteredApartAndIsInNoHeader(t *testing.T) {
	l := billed(t, `
limits:
  - per: key.customer
    renews: customers[key.customer].day
    refund: response.status >= 500
    limits:
      - {name: month, allow: 2/month, otherwise: [{name: over, allow: unlimited / month}]}
upstream: [{headers: {left: "${remaining.month}", over: "${remaining['over']}"}}]`).at("2027-02-10T00:00:00Z")

	l.admits(1, acmeCall)
	if got := l.last.UpstreamHeaders; len(got) != 1 || got.Get("left") != "1" {
		t.Errorf("the upstream gets %v", got)
	}
	l.admits(5, acmeCall).says("x-ratelimit-limit", "2", "ratelimit-policy", `"month";q=2;w=2419200`)
	if got := l.last.UpstreamHeaders; len(got) != 1 || got.Get("left") != "0" {
		t.Errorf("the upstream gets %v", got)
	}
	l.ends(l.last, 500).served("month acme Jan31-Feb28 2", "over acme Jan31-Feb28 3")
}

func TestHistoryFollowsARename(t *testing.T) {
	l := billed(t, `limits: [{name: day, per: key.customer, allow: 9/day}]`).admits(2, acmeCall)
	l.load(customerTables+`limits: [{name: daily, was: day, per: key.customer, allow: 9/day}]`, customerRows)
	l.admits(1, acmeCall).served("daily acme Oct24-Oct25 3")
}

func TestHistoryOutlivesItsLimit(t *testing.T) {
	for _, edited := range []string{
		`{name: other, per: key.customer, allow: 9/second}`,
		`{name: quota, per: key.customer, allow: 9/day}`,
		`{name: quota, per: [key.customer, method], allow: 9/month, zone: America/Lima}`,
		`{name: quota, per: key.customer, allow: 9/month, zone: America/Lima, keep: 0}`,
	} {
		l := billed(t, `limits: [{name: quota, per: key.customer, allow: 9/month, zone: America/Lima}]`)
		l.admits(2, acmeCall).load(customerTables+"limits: ["+edited+"]", customerRows)
		l.served("quota acme Oct1-Nov1 2").at("2026-11-01T07:00:00Z").served("quota acme Oct1-Nov1 2 final")

		for caller, want := range map[string]int64{"": 2, "acme": 2, "globex": 0} {
			if used := l.usedIn(usage.HistoryQuery{Caller: caller, Limit: "quota"}); used != want {
				t.Errorf("after %s, %q has used %d", edited, caller, used)
			}
		}
	}
}

func TestAKeyFindsItsCustomerInARemovedLimit(t *testing.T) {
	l := billed(t, `limits: [{name: quota, per: key.customer, allow: 9/month}]`).admits(2, acmeCall)
	l.load(customerTables+`limits: [{name: other, per: key.customer, allow: 9/second}]`, customerRows)
	if used := l.usedIn(usage.HistoryQuery{Caller: "k1"}); used != 2 {
		t.Errorf("k1's customer has used %d", used)
	}
}

func (l *timeline) usedIn(query usage.HistoryQuery) (used int64) {
	l.must(l.counts().History(l.t.Context(), query, l.now.UnixMilli(), func(p model.Period) error {
		used += p.Used
		return nil
	}))
	return used
}

func TestAPeriodIsSelectedByItsStartInItsZone(t *testing.T) {
	l := billed(t, `limits: [{name: quota, per: key.customer, allow: 9/month, zone: Asia/Tokyo}]`)
	l.admits(2, acmeCall).at("2026-10-31T15:00:00Z").admits(3, acmeCall)
	for period, want := range map[string]int64{"": 5, "2026-09": 0, "2026-10": 2, "2026-11-01": 3, "2026-11-02": 0} {
		if used := l.usedIn(usage.HistoryQuery{Period: period}); used != want {
			t.Errorf("%q has %d, want %d", period, used, want)
		}
	}
}

func TestAnOpenPeriodKeepsWhatItHadCounted(t *testing.T) {
	const without = customerTables + `limits: [{name: day, per: key.customer, allow: 99/day, keep: 0}]`
	with := strings.Replace(without, ", keep: 0", "", 1)
	l := start(t, without, customerRows).admits(5, acmeCall).load(with, customerRows).admits(2, acmeCall)
	carry := func() { l.must(new(usage.Carrier).Carry(t.Context(), l.engine, l.now.UnixMilli)) }

	carry()
	l.served("day acme Oct24-Oct25 7")

	// An older replica is still serving.
	l.load(without, customerRows).admits(3, acmeCall).load(with, customerRows)
	carry()
	carry()
	l.served("day acme Oct24-Oct25 10")

	l.must(l.adjust(model.Adjustment{Limit: "day", Caller: []string{"acme"}, Used: 50}))
	carry()
	l.served("day acme Oct24-Oct25 10")
}

func TestARequestInFlightWhenHistoryBeginsIsSettledInIt(t *testing.T) {
	for settles, want := range map[string]string{
		"refund: response.status >= 500": "day acme Oct24-Oct25 1",
		"reserve: 10, charge: 3":         "day acme Oct24-Oct25 9",
	} {
		with := customerTables + "limits: [{name: day, per: key.customer, allow: 99/day, " + settles + "}]"
		without := strings.Replace(with, "99/day", "99/day, keep: 0", 1)
		l := start(t, without, customerRows).admits(1, acmeCall)
		first := l.ends(l.last, 200).admits(1, acmeCall).last
		second := l.admits(1, acmeCall).last

		l.load(with, customerRows).ends(first, 500)
		l.must(new(usage.Carrier).Carry(t.Context(), l.engine, l.now.UnixMilli))
		l.ends(second, 500).served(want)
	}
}

func TestAKeyFindsItsCustomerAndAnUnknownNameIsRefused(t *testing.T) {
	l := billed(t, `limits: [{name: day, per: key.customer, allow: 3/day}]`).admits(2, acmeCall)
	l.shows("k1", "day window [acme] 2/3 12h0m0s")
	for name, known := range map[string]bool{"acme": true, "globex": true, "acne": false} {
		if err := l.counts().CheckNames("day", []string{name}); (err == nil) != known {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMistakesInHistoryAndMeters(t *testing.T) {
	for text, want := range map[string]string{
		`limits: [{name: a, allow: 1/day, keep: long}]`:                                   "not a length of time",
		`limits: [{name: a, allow: 1/day, window: sliding, keep: 9d}]`:                    "cannot have `keep`",
		`limits: [{name: a, allow: unlimited/day, otherwise: [{name: b, allow: 1/day}]}]`: "never full",
		`limits: [{name: a, allow: 1/day, when: has(remaining.a)}]`:                       "not known here",
		"limits: [{name: a, allow: 1/day}]\nupstream: [{headers: {x: '${remaining.b}'}}]": "no limit `b`",
	} {
		_, err := planner.Parse("test.yaml", []byte("domain: test\n"+text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestWhatPassesInAnOutageIsDecidedAloneForTheHistory(t *testing.T) {
	l := billed(t, `limits: [{name: day, per: key.customer, allow: 3/day, outage: pass}]`)
	plan, err := l.policy.Plan(request(acmeCall), l.now.UnixMilli())
	l.must(err)
	if program, _ := plan.ProgramAndResult(); program.LocalAuthority != step.CopyMayDecideIfSlowOrDown || !program.Tests[0].PassInOutage {
		t.Errorf("the program is %+v", program)
	}
}

// BenchmarkHistory is one admitted request on the memory store, without history and with it.
func BenchmarkHistory(b *testing.B) {
	for _, keep := range []string{"0", "400d"} {
		b.Run(keep, func(b *testing.B) {
			l := start(b, customerTables+"limits: [{name: month, per: key.customer, allow: 1TB/month, keep: "+keep+"}]", customerRows)
			req, d := request(acmeCall), new(model.Decision)
			b.ReportAllocs()
			for b.Loop() {
				if err := l.engine.Decide(b.Context(), req, l.now.UnixMilli(), d); err != nil || !d.Allowed {
					b.Fatal(err, d)
				}
			}
		})
	}
}
