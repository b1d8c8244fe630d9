// Package window reads lengths of time, and finds the window that holds an instant.
// Times are Unix milliseconds.
package window

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Lengths in milliseconds.
const (
	Second = 1000
	Minute = 60 * Second
	Hour   = 60 * Minute
	Day    = 24 * Hour
	// Longest bounds every length of time.
	Longest = 10 * 366 * Day
)

// Period is a fixed length of time, or a number of calendar months.
type Period struct {
	Millis int64
	Months int
	// Week is set for one week, which on the calendar starts on a Monday.
	Week bool
}

var (
	periodPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)?\s*([a-z]+)$`)
	units         = map[string]Period{
		"ms": {Millis: 1}, "millisecond": {Millis: 1},
		"s": {Millis: Second}, "sec": {Millis: Second}, "second": {Millis: Second},
		"m": {Millis: Minute}, "min": {Millis: Minute}, "minute": {Millis: Minute},
		"h": {Millis: Hour}, "hour": {Millis: Hour},
		"d": {Millis: Day}, "day": {Millis: Day},
		"w": {Millis: 7 * Day, Week: true}, "week": {Millis: 7 * Day, Week: true},
		"month": {Months: 1}, "year": {Months: 12},
	}
)

// ParsePeriod reads "minute", "5s", "1.5h", "30 days", "3 months" and the like, from 1 ms to 10 years.
func ParsePeriod(text string) (p Period, ok bool) {
	text = strings.TrimSpace(text)
	match := periodPattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil || match[2] == "m" && strings.HasSuffix(text, "M") { // M could be months.
		return p, false
	}
	if p, ok = units[match[2]]; !ok && len(match[2]) > 3 {
		p, ok = units[strings.TrimSuffix(match[2], "s")]
	}
	if match[1] == "" || !ok {
		return p, ok
	}
	count, _ := strconv.ParseFloat(match[1], 64)
	if p.Months > 0 {
		months := count * float64(p.Months)
		return Period{Months: int(months)}, months == math.Trunc(months) && months >= 1 && months <= 120
	}
	millis := math.Round(count * float64(p.Millis))
	return Period{Millis: int64(millis), Week: p.Week && count == 1}, millis >= 1 && millis <= Longest
}

// Calendar reports whether the period is one that a time zone shifts: a day, a week, or months.
func (p Period) Calendar() bool { return p.Months > 0 || p.Week || p.Millis == Day }

// String gives equal periods equal names. Stored keys hold it, so it must not change.
func (p Period) String() string {
	switch {
	case p.Months > 0:
		return strconv.Itoa(p.Months) + "mo"
	case p.Week:
		return "1w"
	}
	for _, unit := range []string{"d", "h", "m", "s"} {
		if length := units[unit].Millis; p.Millis%length == 0 {
			return strconv.FormatInt(p.Millis/length, 10) + unit
		}
	}
	return strconv.FormatInt(p.Millis, 10) + "ms"
}

// Span is a window. It holds its first instant and not its last.
type Span struct{ Start, End int64 }

// Clock divides time into windows: on a zone's calendar if its period is a calendar one,
// and otherwise counted from the Unix epoch. It is safe for concurrent use.
type Clock struct {
	Period Period
	Zone   *time.Location
	last   atomic.Pointer[Span]
}

// Anchor is when a customer's months renew. The zero Anchor is the calendar's: 1 January at midnight.
// It is the months since January, times monthLength, plus the time since the month began on the wall clock.
type Anchor int64

const monthLength = 31 * Day

// AnchorOfDay returns the anchor of a day of the month. A day out of range gives the nearest.
func AnchorOfDay(day int64) Anchor { return Anchor((min(max(day, 1), 31) - 1) * Day) }

// AnchorOfDate returns the anchor of a date, or of an RFC 3339 time as the clock's zone sees it.
func (c *Clock) AnchorOfDate(text string) (Anchor, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		if t, err = time.Parse(time.RFC3339, text); err != nil {
			return 0, err
		}
		t = t.In(c.Zone)
	}
	sinceMonth := int64(t.Day()-1)*Day + int64(t.Hour())*Hour + int64(t.Minute())*Minute + int64(t.Second())*Second
	return Anchor(int64(t.Month()-1)*monthLength + sinceMonth), nil
}

// At returns the window that holds now. Only periods of months heed the anchor.
func (c *Clock) At(now int64, anchor Anchor) Span {
	if !c.Period.Calendar() {
		start := now - (now%c.Period.Millis+c.Period.Millis)%c.Period.Millis
		return Span{start, start + c.Period.Millis}
	}
	if last := c.last.Load(); anchor == 0 && last != nil && last.Start <= now && now < last.End {
		return *last
	}
	local := time.UnixMilli(now).In(c.Zone)
	span, n := Span{c.boundary(local, anchor, 0), 0}, 0
	for ; span.Start > now; span.Start = c.boundary(local, anchor, n) {
		n--
	}
	for span.End = c.boundary(local, anchor, n+1); span.End <= now; span.End = c.boundary(local, anchor, n+1) {
		span.Start, n = span.End, n+1
	}
	if anchor == 0 {
		c.last.Store(new(span))
	}
	return span
}

// boundary returns the start of the nth window after one that starts near local.
func (c *Clock) boundary(local time.Time, anchor Anchor, n int) int64 {
	year, month, day := local.Date()
	switch {
	case c.Period.Week:
		return c.instant(time.Date(year, month, day-(int(local.Weekday())+6)%7+7*n, 0, 0, 0, 0, time.UTC))
	case c.Period.Months == 0:
		return c.instant(time.Date(year, month, day+n, 0, 0, 0, 0, time.UTC))
	}
	months := year*12 + int(month) - 1
	months += n*c.Period.Months - (months-int(anchor/monthLength))%c.Period.Months
	first := time.Date(0, time.Month(months+1), 1, 0, 0, 0, 0, time.UTC)
	day = min(int(anchor%monthLength/Day), first.AddDate(0, 1, -1).Day()-1)
	return c.instant(first.AddDate(0, 0, day).Add(time.Duration(anchor%Day) * time.Millisecond))
}

// instant returns when the zone's clocks first reach a time, which is given as if in UTC.
func (c *Clock) instant(wall time.Time) int64 {
	// Start a day early, and follow the zone's changes until the time falls before the next one.
	for at := wall.Add(-24 * time.Hour).In(c.Zone); ; {
		_, offset := at.Zone()
		_, change := at.ZoneBounds()
		reached := wall.Add(-time.Duration(offset) * time.Second)
		if change.IsZero() || reached.Before(change) || !change.After(at) {
			return max(reached.UnixMilli(), at.UnixMilli())
		}
		at = change
	}
}

// Format writes a time as RFC 3339 does, in UTC.
func Format(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }
