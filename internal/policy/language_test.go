package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/policy/diff"
	"github.com/turnike/turnike/internal/policy/planner"
)

// waits sends a request for each delay, in milliseconds, and wants it admitted with that delay.
func (l *timeline) waits(delays ...int64) *timeline {
	const text = "GET /"
	l.t.Helper()
	for _, want := range delays {
		if got := l.admits(1, text).last.Delay; got != want {
			l.t.Fatalf("%s: the delay is %d ms, want %d", text, got, want)
		}
	}
	return l
}

func (l *timeline) pageSays(want string) {
	l.t.Helper()
	if markdown, _ := l.page(); !strings.Contains(markdown, want) {
		l.t.Errorf("the page lacks %q:\n%s", want, markdown)
	}
}

func TestDelayGivesTurnsInOrder(t *testing.T) {
	l := start(t, `limits: {name: a, bucket: {rate: 2, burst: 2}, delay: 1s}`).
		waits(0, 0, 500, 1000).refuses(1, "GET /", "a").says("retry-after", "1").
		after(700*time.Millisecond).waits(800).refuses(1, "GET /", "a").
		after(time.Minute).waits(0, 0)
	l.pageSays("within 1 second waits for its turn")

	hurried := request("GET /")
	hurried.DelayDeadline = l.now.UnixMilli() + 499
	if l.decide(hurried).Allowed {
		t.Error("a request got a turn that it cannot wait for")
	}
	l.waits(500)
}

func TestDelayAmongOtherKeys(t *testing.T) {
	const bucket = `bucket: {rate: 1, burst: 1}, delay: 2s`
	start(t, `limits: {name: a, cost: 2, `+bucket+`}`).refuses(1, "GET /", "a")
	start(t, `limits: {name: a, shadow: true, `+bucket+`}`).waits(0, 0, 0, 0)
	start(t, "shadow: true\nlimits: {name: a, "+bucket+`}`).waits(0, 0, 0, 0)
	start(t, `limits: {name: a, `+bucket+`, otherwise: {name: b, allow: 1/hour}}`).waits(0, 1000, 2000, 0)
	start(t, `limits: {delay: 5s, limits: [{name: a, bucket: {rate: 1, burst: 1}}, {name: b, bucket: {rate: 4, burst: 1}}, {name: c, allow: 3/hour}]}`).
		waits(0, 1000, 2000).refuses(1, "GET /", "c")
}

func TestOnlyALongerDelayNeedsNewEnvoyConfig(t *testing.T) {
	short := start(t, `limits: {name: a, bucket: {rate: 1, burst: 1}, delay: 1s}`).policy.Policy
	long := start(t, `limits: {name: a, bucket: {rate: 1, burst: 1}, delay: 5s}`).policy.Policy
	if changes := diff.Compare(short, long); len(changes) != 1 || !strings.Contains(changes[0].Text, "wait 5s") {
		t.Errorf("a longer delay gives %v", changes)
	}
	if changes := diff.Compare(long, short); len(changes) != 0 {
		t.Errorf("a shorter delay gives %v", changes)
	}
}

func TestOfficeHoursFollowTheirZone(t *testing.T) {
	start(t, `
let:
  office: now.getDayOfWeek('Europe/Berlin') in [1, 2, 3, 4, 5] && now.getHours('Europe/Berlin') >= 9 && now.getHours('Europe/Berlin') < 17
limits:
  first: [{name: office, when: office, allow: 2/minute}, {name: night, allow: 1/minute}]`).
		at("2026-10-23T06:59:59Z").allows(1, "GET /", "night").
		at("2026-10-23T07:00:00Z").allows(2, "GET /", "office").
		at("2026-10-24T12:00:00Z").allows(1, "GET /", "night").
		at("2026-10-26T07:00:00Z").allows(1, "GET /", "night"). // Summer time has ended.
		at("2026-10-26T08:00:00Z").allows(2, "GET /", "office").
		pageSays("at certain times")
}

func TestALetMayBeNamedNow(t *testing.T) {
	start(t, "let: {now: 2}\nlimits: {name: a, allow: now/minute}").allows(2, "GET /", "a")
}

func TestWeeksAndDaysRenew(t *testing.T) {
	start(t, `limits: {name: a, allow: 1/week, renews: 2026-01-04}`).allows(1, "GET /", "a").says("retry-after", "43200").
		at("2026-10-25T00:00:00Z").allows(1, "GET /", "a").says("retry-after", "604800").
		pageSays("each Sunday at 00:00, in UTC")
	// The clocks go back during this day, so it has 25 hours.
	start(t, `limits: {zone: Europe/Berlin, renews: "2026-01-04T09:00:00+01:00", limits: {name: a, allow: 1/day}}`).
		at("2026-10-24T07:00:00Z").allows(1, "GET /", "a").says("retry-after", "90000").
		pageSays("each day at 09:00, in Europe/Berlin")
}

func TestABillingDateLeavesTheWeeksBesideItAlone(t *testing.T) {
	l := start(t, `limits: {renews: 2026-01-04, limits: [{name: a, allow: 1/week}, {name: b, allow: 9/month}]}`).
		allows(1, "GET /", "a").says("retry-after", "129600")
	if l.policy.LimitsByID["a:c1w"] == nil {
		t.Error("the week's counts have moved")
	}
}

func TestCountPerNetwork(t *testing.T) {
	for _, head := range []string{"limits: {per: 'ip.network(24, 56)'", "let: {net: 'ip.network(24, 56)'}\nlimits: {per: net"} {
		l := start(t, head+", name: a, allow: 1/minute}").
			admits(1, "GET / | ip 192.0.2.1").refuses(1, "GET / | ip ::ffff:192.0.2.200", "a").admits(1, "GET / | ip 192.0.3.1").
			admits(1, "GET / | ip 2001:db8:0:1::1").refuses(1, "GET / | ip 2001:db8:0:ff::1", "a").admits(1, "GET / | ip 2001:db8:0:100::1")
		l.pageSays("network (/24 for IPv4, /56 for IPv6)")

		for named, want := range map[string][]string{
			"192.0.2.0/24": {"192.0.2.0/24"}, "192.0.2.9": {"192.0.2.0/24"}, "2001:DB8:0:7::/64": {"2001:db8::/56"},
			"192.0.0.0/16": nil, "acme": nil,
		} {
			if got, err := l.counts().StoredCaller("a", []string{named}); !slices.Equal(got, want) {
				t.Errorf("%s is the caller %q (%v), want %q", named, got, err, want)
			}
		}
	}
}

func TestTierFromAList(t *testing.T) {
	start(t, `
identity: {groups: {header: x-groups, type: list}}
limits:
  first: [{name: gold, when: "'gold' in identity.groups", allow: 2/minute}, {name: free, allow: 1/minute}]`).
		admits(1, `GET / | identity groups=["a","gold"]`).allows(1, "GET / | identity groups=a, gold", "gold").
		allows(1, "GET /", "free").refuses(1, `GET / | identity groups=["a,gold"]`, "free").
		refuses(1, "GET / | identity groups=[1]", "invalid_request").
		refuses(1, "GET / | identity groups=(unusable)", "invalid_request")
}

func TestMistakesInTimesNetworksAndDelays(t *testing.T) {
	for keys, want := range map[string]string{
		`allow: 1/day, when: "now.getHours('Europe/Berln') > 8"`: "is not a time zone",
		`allow: 1/day, when: "now.getHours('Local') > 8"`:        "is not a time zone",
		`allow: 1/day, when: "now.getDayOfWeek('UTC') == 7"`:     "never matches 7",
		`allow: 1/day, per: "ip.network(56, 24)"`:                "0 to 32 for IPv4",
		`allow: 1/day, when: "ip.network(8, 8) == '10.0.0.0'"`:   "never matches",
		`allow: 1/week, renews: 7`:                               "cannot begin on a day of the month",
		`allow: 1/day, delay: 1s`:                                "cannot have `delay`",
		`bucket: {rate: 1, burst: 1}, delay: 1h`:                 "`delay` cannot be",
	} {
		_, err := planner.Parse("p.yaml", []byte("domain: d\nlimits: {name: a, "+keys+"}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
