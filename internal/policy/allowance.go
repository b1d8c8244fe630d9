package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

const defaultSlotTimeout = 10 * window.Minute

// MinRate is the fewest tokens that a bucket can gain in a period. A lower rate counts as 0.
const MinRate = 0.000001

// compileAllowance compiles the key that gives a limit its kind, such as `allow` or `bucket`.
// For a window it returns the period as stored keys spell it, such as "1m". Other kinds have no period in their keys.
func (c *compiler) compileAllowance(limit *Limit, spec *syntax.Rule, settings *syntax.Settings) (storedPeriod string) {
	//exhaustive:enforce
	switch limit.Kind {
	case ClockWindow:
		return c.compileClockWindow(limit, spec, settings)
	case FirstUseWindow, SlidingWindow:
		return c.compileFixedLengthWindow(limit, spec.Allow)
	case Bucket:
		c.compileBucket(limit, spec.Bucket)
		c.compileDelay(limit, settings.Delay)
	case Balance:
		c.compileBalance(limit, spec)
	case Concurrent:
		c.compileSlots(limit, spec.Concurrent, settings.Timeout)
	case OpenSlots:
		c.compileSlots(limit, spec.Open, settings.Timeout)
	case Cooldown:
		limit.Amount = c.seconds(spec.Cooldown)
	case Penalty:
		limit.Amount = c.seconds(spec.Penalty)
	case Deny:
		// It allows nothing.
	}
	return ""
}

// compileAllow compiles a window's count and period. It reports whether the text has both.
func (c *compiler) compileAllow(limit *Limit, allow value) bool {
	count, period, ok := cutPeriod(allow.Text())
	if !ok {
		c.Errorf(allow, "write it like 60/minute, 100/5m or plan.quota / month, for 1ms to 10 years",
			"`allow` needs a count, a slash and a period")
		return false
	}
	// If the policy has a let named unlimited, the word means that let.
	limit.Unlimited = strings.TrimSpace(count) == "unlimited" && !slices.Contains(keysOf(c.spec.Let), "unlimited")
	if limit.Unlimited {
		limit.Amount = expr.Number(step.Max)
	} else {
		limit.Amount = c.quantity(allow, count, expr.Int, expr.Optional)
	}
	limit.Clock = window.Clock{Period: period, Zone: time.UTC}
	return true
}

// compileFixedLengthWindow compiles a first-use or a sliding window, and returns its period as stored keys spell it.
func (c *compiler) compileFixedLengthWindow(limit *Limit, allow value) string {
	if !c.compileAllow(limit, allow) {
		return ""
	}
	if limit.Clock.Period.Months > 0 {
		c.Errorf(allow, "write it in days, such as 30d", "only clock windows can be months long")
	}
	limit.Clock.Period.Week = false // Here a week is any seven days.
	return limit.Clock.Period.String()
}

// compileClockWindow returns the window as stored keys spell it:
// the period, then any @ZONE, then + if it has `renews`.
func (c *compiler) compileClockWindow(limit *Limit, spec *syntax.Rule, settings *syntax.Settings) string {
	if !c.compileAllow(limit, spec.Allow) {
		return ""
	}
	period := limit.Clock.Period
	id := period.String()

	// A setting that does not suit the period is a mistake on the limit itself, and is ignored if it is inherited.
	if period.Calendar() {
		limit.Clock.Zone = c.compileZone(settings.Zone)
	} else if spec.Zone.Set() {
		c.Errorf(spec.Zone, "remove it; other windows are counted from the Unix epoch",
			"`zone` is for a day, a week, or months")
	}
	if limit.Clock.Zone != time.UTC {
		id += "@" + limit.Clock.Zone.String()
	}

	limit.Renews = c.compileRenews(period, spec.Renews, settings.Renews)
	if limit.Renews != nil {
		id += "+"
	}
	return id
}

func (c *compiler) compileZone(v value) *time.Location {
	if !v.Sound() {
		return time.UTC
	}
	zone, err := time.LoadLocation(v.Text())
	if err != nil || zone == time.Local {
		c.Errorf(v, "name one from the IANA database, such as Europe/Istanbul", "`%s` is not a time zone", v.Text())
		return time.UTC
	}
	return zone
}

func (c *compiler) compileBucket(limit *Limit, spec *syntax.Bucket) {
	rate, period, hasPeriod := cutPeriod(spec.Rate.Text())
	if !hasPeriod {
		period = window.Period{Millis: window.Second}
	}
	if period.Months > 0 {
		c.Errorf(spec.Rate, "give the rate for a fixed time, such as 30d", "a bucket cannot refill by the month")
	}
	limit.Clock.Period = period
	limit.Rate = c.quantity(spec.Rate, rate, expr.Int, expr.Double, expr.Optional)
	if tokens, ok := limit.Rate.ConstantNumber(); ok && tokens < MinRate {
		c.Errorf(spec.Rate, "give a rate of at least 0.000001; for credit that never refills use `balance`, "+
			"and to refuse everything use `deny`", "this bucket would never refill")
	}
	limit.Amount = c.quantity(spec.Burst, spec.Burst.Text(), expr.Int, expr.Optional)
}

func (c *compiler) compileDelay(limit *Limit, delay value) {
	if !delay.Sound() {
		return
	}
	limit.Delay = c.length(delay)
	if limit.Delay > window.Minute {
		c.Errorf(delay, "write a time of up to 1m; few clients wait longer", "`delay` cannot be `%s`", delay.Text())
	}
	c.needs.MaxDelay = max(c.needs.MaxDelay, limit.Delay)
}

// compileSlots compiles a cap on requests in flight, or on open things.
func (c *compiler) compileSlots(limit *Limit, slots, timeout value) {
	limit.Amount = c.quantity(slots, slots.Text(), expr.Int, expr.Optional)
	limit.Timeout = defaultSlotTimeout
	if timeout.Set() {
		limit.Timeout = c.length(timeout)
	} else if limit.Kind == OpenSlots {
		c.Errorf(slots, "add `timeout`, such as the time after which the thing expires", "an open thing needs a timeout")
	}
}
