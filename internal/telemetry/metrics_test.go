package telemetry

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"google.golang.org/grpc/codes"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store/memory"
)

const shadowed = `domain: shop
limits:
  - {name: trial, per: ip, allow: 2/minute, shadow: true}
  - {name: enforced, per: ip, allow: 5/minute}
`

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setPolicy makes one policy the only one that the metrics know, and returns its planner.
func setPolicy(t testing.TB, m *Metrics, text string) []engine.Planner {
	t.Helper()
	p, err := planner.Parse("policy.yaml", []byte(text))
	must(t, err)
	m.SetPlanners([]engine.Planner{p})
	return []engine.Planner{p}
}

// newCaller returns a function that has one client's request decided.
func newCaller(t *testing.T, m *Metrics, text string) func(times int, peek bool) {
	e, err := engine.New(engine.Config{Store: memory.New(), Planners: setPolicy(t, m, text), Observers: []engine.Observer{m}})
	must(t, err)
	return func(times int, peek bool) {
		for range times {
			must(t, e.Decide(t.Context(), &model.Request{Domain: "shop", Method: "GET", Path: "/", Address: netip.IPv6Loopback(), Peek: peek}, 1e12, new(model.Decision)))
		}
	}
}

// series returns Turnike's own lines, without their prefix.
func series(m *Metrics) (lines []string) {
	page := httptest.NewRecorder()
	m.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if rest, ours := strings.CutPrefix(line, prefix); ours {
			lines = append(lines, strings.TrimSpace(rest))
		}
	}
	return lines
}

func expect(t *testing.T, m *Metrics, want ...string) {
	t.Helper()
	got := series(m)
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Fatalf("there is no %s in:\n%s", line, strings.Join(got, "\n"))
		}
	}
}

func TestShadowModeShowsWhoWouldBeRefused(t *testing.T) {
	m := NewMetrics("test")
	call := newCaller(t, m, shadowed)
	expect(t, m, `limit_decisions_total{domain="shop",limit="trial",outcome="shadow_refused"} 0`)
	call(5, false)
	call(1, true)
	expect(t, m,
		`limit_decisions_total{domain="shop",limit="trial",outcome="admitted"} 2`,
		`limit_decisions_total{domain="shop",limit="trial",outcome="shadow_refused"} 3`)
	call(2, false)
	expect(t, m,
		`limit_decisions_total{domain="shop",limit="enforced",outcome="admitted"} 5`,
		`limit_decisions_total{domain="shop",limit="enforced",outcome="refused"} 2`,
		`limit_decisions_total{domain="shop",limit="trial",outcome="refused"} 0`,
		`decisions_total{domain="shop",outcome="admitted"} 5`,
		`decisions_total{domain="shop",outcome="refused"} 2`,
		`decisions_total{domain="shop",outcome="peeked"} 1`)
	families, err := m.Registry.Gather()
	must(t, err)
	if problems, err := promlint.NewWithMetricFamilies(families).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the names break Prometheus's rules: %v %v", problems, err)
	}
}

func TestAReloadKeepsCountsAndDropsWhatItRemoved(t *testing.T) {
	m := NewMetrics("test")
	newCaller(t, m, shadowed)(3, false)
	setPolicy(t, m, strings.Replace(shadowed, "trial", "renamed", 1))
	expect(t, m,
		`decisions_total{domain="shop",outcome="admitted"} 3`,
		`limit_decisions_total{domain="shop",limit="enforced",outcome="admitted"} 3`,
		`limit_decisions_total{domain="shop",limit="renamed",outcome="admitted"} 0`)
	if all := strings.Join(series(m), "\n"); strings.Contains(all, "trial") {
		t.Errorf("the limit is still there:\n%s", all)
	}
	m.SetPlanners(nil)
	if all := strings.Join(series(m), "\n"); strings.Contains(all, "shop") {
		t.Errorf("the domain is still there:\n%s", all)
	}
}

func TestNoCallAddsASeries(t *testing.T) {
	m := NewMetrics("test")
	setPolicy(t, m, shadowed)
	before := len(series(m))
	for i := range 1000 {
		name := fmt.Sprint("\xff", i)
		m.Decided(t.Context(), &model.Request{Domain: name}, &model.Decision{Allowed: true}, 0)
		m.Decided(t.Context(), &model.Request{Domain: "shop"}, &model.Decision{RefusedBy: name, Shadowed: []string{name}}, 0)
		m.CallFailed(codes.Code(100 + i))
	}
	expect(t, m, `limit_decisions_total{domain="shop",limit="(other)",outcome="refused"} 1000`)
	if after := len(series(m)); after != before {
		t.Errorf("there were %d series, and are %d", before, after)
	}
}

func TestWhatWasNotJudgedIsCountedByCause(t *testing.T) {
	m := NewMetrics("test")
	setPolicy(t, m, shadowed)
	request, down := &model.Request{Domain: "shop"}, errors.New("down")
	m.Decided(t.Context(), request, &model.Decision{Allowed: true, StoreErr: down}, 0)
	m.Decided(t.Context(), request, &model.Decision{StoreErr: down}, 0)
	m.Decided(t.Context(), request, &model.Decision{Allowed: true, Notes: []model.Note{{Limit: "enforced"}}}, 0)
	for _, code := range []codes.Code{codes.NotFound, codes.InvalidArgument, codes.ResourceExhausted, codes.Unavailable, codes.Internal, codes.Canceled} {
		m.CallFailed(code)
	}
	expect(t, m,
		`decisions_total{domain="shop",outcome="failed_open"} 1`, `decisions_total{domain="shop",outcome="failed_closed"} 1`,
		`undecided_total{cause="outage"} 2`, `undecided_total{cause="unknown_domain"} 1`, `undecided_total{cause="bad_call"} 2`,
		`undecided_total{cause="fault"} 1`, `lost_reports_total 1`, `limit_unjudged_total{domain="shop",limit="enforced"} 1`)
}

// fourLimits returns a function that counts a decision with four limits.
func fourLimits(t testing.TB) func() {
	m, text, d := NewMetrics("test"), "domain: shop\nlimits:\n", &model.Decision{Allowed: true}
	for _, name := range []string{"key", "org_minute", "org_day", "org_month"} {
		text += fmt.Sprintf("  - {name: %s, per: ip, allow: 1/second}\n", name)
		d.Limits = append(d.Limits, model.LimitState{Name: name})
	}
	setPolicy(t, m, text)
	ctx, request := t.Context(), &model.Request{Domain: "shop"}
	return func() { m.Decided(ctx, request, d, 0) }
}

func TestCountingAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, fourLimits(t)); n != 0 {
		t.Errorf("a decision takes %v allocations", n)
	}
}

func BenchmarkFourLimits(b *testing.B) {
	count := fourLimits(b)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			count()
		}
	})
}
