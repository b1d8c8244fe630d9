package policy_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/model"
)

// inFlight sends a request n times, ends none, and returns the decisions that admitted it.
func (l *timeline) inFlight(n int, text string) []*model.Decision {
	var admitted []*model.Decision
	for range n {
		if d := l.decide(request(text)); d.Allowed {
			admitted = append(admitted, d)
		}
	}
	return admitted
}

func TestRequestsInFlightHoldTheirPossibleCharge(t *testing.T) {
	const failed = ", charge: response.status == 401"
	for limit, want := range map[string]int{
		"allow: 5/15m, window: first-use" + failed:                   5,
		"allow: 5/15m, window: sliding" + failed:                     5,
		"allow: 5/15m, spend: if-room" + failed:                      5,
		"allow: 5/15m, spend: always" + failed:                       5,
		"allow: 5/15m, borrow: true" + failed:                        5,
		"bucket: {rate: 1/hour, burst: 5}" + failed:                  5,
		"allow: 5/15m, reserve: 0" + failed:                          200,
		"allow: 50/15m, charge: 'response.status == 401 ? 10 : 0'":   5,
		"allow: 5/15m, charge: response.duration":                    5,
		"allow: 500/15m, charge: response.duration, reserve: 100":    5,
		"allow: 5/15m, charge: \"response.headers.failed == 'yes'\"": 5,
	} {
		l := start(t, "limits: {name: a, "+limit+"}")
		// Requests that are not charged give all back.
		for range 2 {
			admitted := l.inFlight(200, "POST /login")
			if len(admitted) != want {
				t.Fatalf("%s: %d were admitted, want %d", limit, len(admitted), want)
			}
			for _, d := range admitted {
				l.ends(d, 200)
			}
		}
	}
}

func TestAReserveChangesNothingForRequestsThatComeOneAtATime(t *testing.T) {
	for _, kind := range []string{"allow: 3/15m, window: first-use", "allow: 3/15m, window: sliding", "allow: 4/15m, cost: 1", "bucket: {rate: 5/hour, burst: 3}"} {
		limit := "limits: {name: a, charge: response.status == 401, " + kind
		reserving, plain := start(t, limit+"}"), start(t, limit+", reserve: 0}")
		random := seeded(1)
		for range 300 {
			pause := time.Duration(random.IntN(200)) * time.Second
			status := pick(random, 0, 200, 401)
			expectSameDecision(t, limit, reserving.after(pause), plain.after(pause), "POST /")
			reserving.ends(reserving.last, status)
			plain.ends(plain.last, status)
		}
	}
}

func TestAnAbandonedDecisionHoldsNothing(t *testing.T) {
	for _, limit := range []string{"open: 1, timeout: 1h", "allow: 1/day, charge: response.status == 401"} {
		l := start(t, "limits: {name: a, "+limit+"}")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		l.must(l.engine.Decide(ctx, request("GET /"), l.now.UnixMilli(), new(model.Decision)))
		l.allows(1, "GET /", "a")
	}
	if start(t, "limits: {name: a, open: 1, timeout: 1h}").admits(1, "GET /").last.Receipt.AwaitsEnd() {
		t.Error("a slot that no end frees asks for an end report")
	}
}

func TestACostByLengthNeedsALength(t *testing.T) {
	for _, cost := range []string{"content_length", "size", "'max(size / 2, 1)'", "'method == \"POST\" ? size : 1'"} {
		start(t, "let: {size: content_length}\nlimits: {name: a, allow: 1kB/day, cost: "+cost+"}").
			refuses(1, "POST /", "length_required").says("status", "411").
			refuses(1, "POST / | content-length: many", "length_required").
			admits(1, "POST / | content-length: 0").admits(1, "GET /").refuses(1, "POST / | content-length: 200000", "a")
	}
	for _, keys := range []string{
		"cost: content_length, shadow: true",
		"cost: content_length, charge: 'cost == 0 ? response.bytes_received : 0'",
		"cost: \"'content-length' in headers ? content_length : 500\"",
	} {
		start(t, "limits: {name: a, allow: 1kB/day, "+keys+"}").admits(1, "POST /")
	}
}

func TestWhatIsSpentPastTheAllowanceIsSettled(t *testing.T) {
	for _, admitting := range []string{"shadow: \"'soft' in headers\"", "otherwise: {name: b, when: \"'soft' in headers\", allow: 9/day}"} {
		l := start(t, "limits: {name: a, allow: 1/day, spend: always, refund: response.status == 500, "+admitting+"}")
		for _, d := range l.inFlight(3, "GET / | soft: 1") {
			l.ends(d, 500)
		}
		l.allows(1, "GET /", "a")
	}
}

func TestLostDecisionOfARequestThatTookNothing(t *testing.T) {
	l := start(t, `
limits:
  - {name: slot, descriptor: user, concurrent: 1}
  - {name: sized, route: /sized, cost: int(query.n), allow: 9/day}
  - {name: failures, allow: 1/day, charge: response.status == 401}`)
	for text, status := range map[string]int{"[user=a]*-1": 200, "GET /sized?n=x": 401} {
		req := request(text)
		req.ID = "lost"
		l.must(l.domain().SettleLostDecision(t.Context(), req, &model.Outcome{Status: status}, l.now.UnixMilli()))
	}
	l.admits(1, "GET /")
}

const cartsAndJobs = `
limits:
  - {name: carts, route: /carts, open: 1, timeout: 1h, release: response.headers.id}
  - {name: jobs, route: /jobs, open: 1, timeout: 1h, release: response.headers.id}`

func (l *timeline) opens(text, id string) *timeline {
	l.t.Helper()
	return l.admits(1, text).ends(l.last, 201, "id", id)
}

func (l *timeline) releases(limit, id string) *timeline {
	l.t.Helper()
	l.must(l.domain().Release(l.t.Context(), limit, id, l.now.UnixMilli()))
	return l
}

func TestAReleaseOfAnAmbiguousIDMustNameItsLimit(t *testing.T) {
	l := start(t, cartsAndJobs).opens("POST /carts", "17").opens("POST /jobs", "17")
	for limit, want := range map[string]string{"": "one of: carts, jobs", "cart": `no limit "cart"`} {
		err := l.domain().Release(t.Context(), limit, "17", l.now.UnixMilli())
		if _, isInput := errors.AsType[model.InputError](err); !isInput || !strings.Contains(err.Error(), want) {
			t.Errorf("limit %q: got %v", limit, err)
		}
	}
	l.refuses(1, "POST /carts", "carts").releases("carts", "17").refuses(1, "POST /jobs", "jobs").admits(1, "POST /carts")
}

func TestAReleaseFreesOnlyWhatWasAdmittedBeforeIt(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Second} {
		start(t, cartsAndJobs).opens("POST /carts", "17").after(pause).releases("", "17").after(pause).
			opens("POST /carts", "17").refuses(1, "POST /carts", "carts").releases("", "17").
			opens("POST /carts", "18").releases("carts", "18").admits(1, "POST /carts")
	}

	// The release overtakes two end reports, and is for one of them.
	l := start(t, cartsAndJobs)
	cart, job := l.decide(request("POST /carts")), l.decide(request("POST /jobs"))
	l.after(time.Millisecond).releases("carts", "17").ends(job, 201, "id", "17").ends(cart, 201, "id", "17").
		admits(1, "POST /carts").refuses(1, "POST /jobs", "jobs")
}
