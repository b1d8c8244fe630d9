package filter

import (
	"fmt"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store/memory"
)

func TestAPolicysCalendarWindowsHaveTheirUnitOverRLS(t *testing.T) {
	for _, c := range []struct {
		allow, at string
		want      rls.RateLimitResponse_RateLimit_Unit
	}{
		{"5/day", "2026-03-29T12:00:00Z", rls.RateLimitResponse_RateLimit_DAY}, // It has 23 hours.
		{"5/day", "2026-10-25T12:00:00Z", rls.RateLimitResponse_RateLimit_DAY}, // It has 25.
		{"5/week", "2026-03-29T12:00:00Z", rls.RateLimitResponse_RateLimit_WEEK},
		{"5/month", "2026-10-25T12:00:00Z", rls.RateLimitResponse_RateLimit_MONTH},
		{"5/year", "2028-06-01T12:00:00Z", rls.RateLimitResponse_RateLimit_YEAR},
	} {
		const format = "domain: d\nlimits: {name: a, descriptor: user, allow: %s, zone: Europe/Berlin}"
		p, err := planner.Parse("policy.yaml", fmt.Appendf(nil, format, c.allow))
		if err != nil {
			t.Fatal(err)
		}
		e, err := engine.New(engine.Config{Store: memory.New(), Planners: []engine.Planner{p}})
		if err != nil {
			t.Fatal(err)
		}
		at, err := time.Parse(time.RFC3339, c.at)
		if err != nil {
			t.Fatal(err)
		}

		client := rls.NewRateLimitServiceClient(dialServer(t, Config{Engine: e, Now: at.UnixMilli}))
		call := parse(t, new(rls.RateLimitRequest), `domain: "d" descriptors {entries {key: "user" value: "a"}}`)
		got, err := client.ShouldRateLimit(t.Context(), call)
		if err != nil || got.GetStatuses()[0].GetCurrentLimit().GetUnit() != c.want {
			t.Errorf("%s at %s gave %v, %v; want the unit %v", c.allow, c.at, got, err, c.want)
		}
	}
}

func TestCalendarWindowsKeepTheirUnit(t *testing.T) {
	const day = 24 * time.Hour
	for length, want := range map[time.Duration]model.Unit{
		day - time.Hour: model.UnitDay, day + 30*time.Minute: model.UnitDay, 7*day + time.Hour: model.UnitWeek,
		28*day - time.Hour: model.UnitMonth, 31*day + time.Hour: model.UnitMonth, 366 * day: model.UnitYear,
	} {
		if got := unitOf(&model.LimitState{Window: length.Milliseconds(), Calendar: true}); got != want {
			t.Errorf("a calendar's %s has the unit %v, want %v", length, got, want)
		}
		if got := unitOf(&model.LimitState{Window: length.Milliseconds()}); got != model.UnitUnknown {
			t.Errorf("a fixed %s has the unit %v", length, got)
		}
	}
}
