package policy

import (
	"cmp"
	"regexp"
	"strconv"
	"time"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/policy/window"
)

// compileRenews returns when a clock window's periods begin, or nil if they follow the calendar.
// own is the limit's own `renews`, and setting is that or else the one that it inherits.
func (c *compiler) compileRenews(period window.Period, own, setting value) *expr.Expr {
	switch {
	case !setting.Set():
		return nil
	case period.Months > 0:
		return c.compileAnchor(setting)
	case !period.Calendar():
		if own.Set() {
			c.Errorf(own, "remove it; other windows are counted from the Unix epoch",
				"`renews` is for a day, a week, or months")
		}
		return nil
	case !own.Set() && renewsMonths(c.spec.Limits, value{}, setting):
		return nil // A billing date is not meant to move the days and weeks beside its months.
	}

	renews := c.compileAnchor(setting)
	if renews == nil || !renews.Is(expr.Int) {
		return renews
	}
	if own.Set() {
		c.Errorf(own, "write a date on that weekday, such as 2026-01-04 for Sunday, or a time such as "+
			"2026-01-04T09:00:00Z", "a day or a week cannot begin on a day of the month")
	}
	return nil
}

// renewsMonths reports whether a block's `renews` is inherited by any window of months in the rules, at any depth.
func renewsMonths(rules []syntax.Rule, inherited, renews value) bool {
	for i := range rules {
		rule := &rules[i]
		setting := cmp.Or(rule.Renews, inherited)
		_, period, _ := cutPeriod(rule.Allow.Text())
		if setting == renews && period.Months > 0 {
			return true
		}
		if renewsMonths(rule.Inner(), setting, renews) {
			return true
		}
	}
	return false
}

// datePattern matches the start of what is meant as a date, such as 04/03/2026, and which CEL would read as arithmetic.
var datePattern = regexp.MustCompile(`^\d+ *[-/.] *\d`)

// compileAnchor compiles a day of the month, a date, or an expression for either.
func (c *compiler) compileAnchor(v value) *expr.Expr {
	clock := window.Clock{Zone: time.UTC}
	if _, err := clock.AnchorOfDate(v.Text()); err == nil {
		// Without quotes, CEL would read 2026-03-15 as a subtraction.
		return c.expressionIn(v, strconv.Quote(v.Text()), expr.Limiting)
	}
	const hint = "write a day from 1 to 31, a date such as 2026-03-15, or an expression for one"
	if datePattern.MatchString(v.Text()) {
		c.Errorf(v, hint, "`%s` is not a date in the form year-month-day", v.Text())
		return nil
	}

	renews := c.expression(v, expr.Limiting, expr.Int, expr.String, expr.Timestamp)
	if renews == nil || !renews.Constant() {
		return renews
	}
	if day, _, _ := renews.Int(nil); renews.Is(expr.Int) && (day < 1 || day > 31) {
		c.Errorf(v, hint, "no month has a day %d", day)
	}
	text, _, _ := renews.Text(nil)
	if _, err := clock.AnchorOfDate(text); err != nil && renews.Is(expr.String) {
		c.Errorf(v, hint, "`%s` is not a date in the form year-month-day", text)
	}
	return renews
}
