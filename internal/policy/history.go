package policy

import (
	"regexp"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/policy/window"
)

const (
	// defaultPeriodsKept is how many ended periods a limit keeps, unless it has `keep`.
	defaultPeriodsKept = 3
	// leastGrace is as long as a ticket lasts, unless it holds a slot.
	leastGrace = window.Hour
)

// History says how a limit keeps what it has served in each period. Both times are milliseconds from a period's end.
type History struct {
	// Keep is how long a period is kept. It is 0 if the limit keeps none.
	Keep int64
	// Grace is how long a period still takes refunds, charges, and what replicas admitted alone.
	Grace int64
}

var zeroLengthPattern = regexp.MustCompile(`^0+[a-z]*$`)

// FormerLimit returns what the ID of a window that is no longer in the policy tells of it: its name and its periods.
// That is enough to read its history. It returns nil if the ID is not a window's.
func (p *Policy) FormerLimit(id string) *Limit {
	match := windowIDPattern.FindStringSubmatch(id)
	if match == nil {
		return nil
	}
	storedName, periodText, zoneName := match[1], match[2], match[3]

	period, ok := window.ParsePeriod(strings.Replace(periodText, "mo", "month", 1))
	zone, err := time.LoadLocation(zoneName)
	if !ok || err != nil {
		return nil
	}

	former := &Limit{ID: id, Name: strings.TrimRight(storedName, "~")}
	former.Clock = window.Clock{Period: period, Zone: zone}
	former.Grace = leastGrace
	for _, limit := range p.AllLimits {
		if limit.StoredName() == storedName {
			former.Name = limit.Name // It has another window now, and may have been renamed.
		}
	}
	return former
}

// windowIDPattern matches the ID of a clock or first-use window, such as month:c1mo@Asia/Tokyo+.
var windowIDPattern = regexp.MustCompile(`^([^:]+):[cf](\w+)(?:@(.+?))?\+?$`)

// compileHistory sets a limit's Keep. own is the limit's own `keep`, and inherited is that or else its block's.
// A block's `keep` applies only to limits that keep history by default: to 1000/day, but not to 10/second.
func (c *compiler) compileHistory(limit *Limit, own, inherited value) {
	hasPeriods := limit.Kind == ClockWindow || limit.Kind == FirstUseWindow
	if !hasPeriods || !own.Set() && !limit.keepsByDefault() {
		return
	}

	if !inherited.Set() {
		limit.Keep = defaultPeriodsKept * limit.Clock.Period.Longest()
	} else if keep, ok := window.ParsePeriod(inherited.Text()); ok {
		limit.Keep = keep.Longest()
	} else if inherited.Sound() && !zeroLengthPattern.MatchString(inherited.Text()) {
		c.Errorf(inherited, "write it like 400d or 13 months, up to 10 years, or 0 to keep none",
			"`%s` is not a length of time", inherited.Text())
	}
	c.KeepsHistory = c.KeepsHistory || limit.Keep > 0
}

// keepsByDefault reports whether a window lasts a day or more, and counts per named callers, such as accounts.
// A client cannot invent those, and so cannot fill the store with history.
func (l *Limit) keepsByDefault() bool {
	if l.Clock.Period.Longest() < window.Day {
		return false
	}
	named := l.Unlimited && len(l.Per) == 0
	for _, part := range l.Per {
		if part == nil || part.FromClient || part.Unbounded || part.Is(expr.Address) {
			return false
		}
		named = named || part.Named
	}
	return named
}

// setGracePeriods lets an ended period take changes for as long as a ticket can last, but for at most half of its
// Keep. For the rest of that time the period is final.
func (c *compiler) setGracePeriods() {
	ticketLife := int64(leastGrace)
	for _, limit := range c.AllLimits {
		ticketLife = max(ticketLife, limit.Timeout)
	}
	for _, limit := range c.AllLimits {
		limit.Grace = leastGrace
		if limit.Refund != nil || limit.Charge != nil {
			limit.Grace = ticketLife
		}
		limit.Grace = min(limit.Grace, limit.Keep/2)
	}
}

// compileMeter keeps an unlimited window out of all headers, and refuses the keys that need an allowance.
func (c *compiler) compileMeter(limit *Limit, spec *syntax.Rule) {
	if !limit.Unlimited {
		return
	}
	limit.HeaderSets = 0
	if limit.Borrow || spec.Escalate != nil || len(spec.Otherwise) > 0 || len(spec.Notify) > 0 {
		c.Errorf(spec.Allow, "remove that key, or give the limit a count",
			"an unlimited window is never full, so it cannot have `borrow`, `escalate`, `otherwise` or `notify`")
	}
}
