package diff

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/window"
)

// sameWindow reports whether two limits are of one kind and have the same windows, however they spell them.
func sameWindow(a, b *StoredLimit) bool {
	if a.Window == b.Window {
		return true
	}
	periodA, zoneA, renewsA := a.splitWindow()
	periodB, zoneB, renewsB := b.splitWindow()
	return periodA == periodB && renewsA == renewsB && sameZone(zoneA, zoneB)
}

// CalendarIDs returns the IDs of the limits that may follow a calendar. No other window has two spellings.
func (l Layout) CalendarIDs() map[string]bool {
	ids := map[string]bool{}
	for _, limit := range l.Limits {
		if limit.Lasting && strings.HasPrefix(limit.Window, "c") {
			ids[limit.ID] = true
		}
	}
	return ids
}

// Respelt returns the limits that the stored IDs have only under another spelling of their window, with that spelling.
func (l Layout) Respelt(storedIDs []string) Layout {
	var respelt Layout
	for _, limit := range l.Limits {
		if slices.Contains(storedIDs, limit.ID) {
			continue
		}
		for _, id := range storedIDs {
			spelling, sameName := strings.CutPrefix(id, limit.StoredName()+":")
			before := limit
			before.ID = id
			before.Window = spelling
			before.RenewsOnTheFirst = true // A key does not say, and a count keeps its own end anyway.
			if sameName && sameWindow(&before, &limit) {
				respelt.Limits = append(respelt.Limits, before)
				break
			}
		}
	}
	return respelt
}

// splitWindow takes PERIOD[@ZONE][+] apart. A `renews` that changes nothing counts as none.
func (s *StoredLimit) splitWindow() (kindAndPeriod, zone string, renews bool) {
	rest, renews := strings.CutSuffix(s.Window, "+")
	kindAndPeriod, zone, _ = strings.Cut(rest, "@")
	return kindAndPeriod, zone, renews && !s.RenewsOnTheFirst
}

// sameZone reports whether two zones' clocks agree from now on, as far as two years can tell. "" is UTC.
func sameZone(nameA, nameB string) bool {
	const hours = 2 * 366 * 24

	a, errA := time.LoadLocation(nameA)
	b, errB := time.LoadLocation(nameB)
	if errA != nil || errB != nil {
		return nameA == nameB
	}
	instant := time.Now()
	for range hours {
		_, offsetA := instant.In(a).Zone()
		_, offsetB := instant.In(b).Zone()
		if offsetA != offsetB {
			return false
		}
		instant = instant.Add(time.Hour)
	}
	return true
}

// renewsOnTheFirst reports whether a limit has a `renews` that gives the same windows as none would.
func renewsOnTheFirst(limit *policy.Limit) bool {
	if limit.Renews == nil || !limit.Renews.Constant() {
		return false
	}
	text, _, _ := limit.Renews.Text(new(expr.Frame))
	anchor, err := limit.Clock.AnchorOfDate(text)
	if err != nil {
		day, _ := strconv.ParseInt(text, 10, 64)
		anchor = window.AnchorOfDay(day)
	}
	const anyInstant = 0
	return limit.Clock.At(anyInstant, anchor) == limit.Clock.At(anyInstant, 0)
}

// isLasting reports whether a limit's counts can matter for a day or more.
func isLasting(limit *policy.Limit) bool {
	period := limit.Clock.Period
	switch {
	case period.Months > 0 || period.Millis >= window.Day || limit.Timeout >= window.Day:
		return true
	case limit.Kind.NeverResets():
		return true
	case limit.Kind.IsPause():
		return mayLastADay(limit.Amount)
	case limit.Kind == policy.Bucket:
		burst, knowsBurst := limit.Amount.ConstantNumber()
		rate, knowsRate := limit.Rate.ConstantNumber()
		return knowsBurst && knowsRate && burst/rate*float64(period.Millis) >= window.Day
	case limit.Escalation != nil:
		return slices.ContainsFunc(limit.Escalation.Stages, func(stage policy.Stage) bool {
			return stage.Seconds != nil && mayLastADay(stage.Seconds)
		})
	default:
		return false
	}
}

func mayLastADay(length *expr.Expr) bool {
	seconds, known := length.ConstantNumber()
	return !known || seconds*window.Second >= window.Day
}
