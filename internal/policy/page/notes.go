package page

import (
	"slices"
	"time"

	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/window"
)

// limitNotes returns sentences on whatever a limit does besides counting each admitted request once.
func (b *builder) limitNotes(limit *policy.Limit) []string {
	return slices.Concat(calendarNotes(limit), b.costNotes(limit), b.countingNotes(limit), b.escalationNotes(limit))
}

// varies reports whether an expression is written and is not a constant.
func varies(e *expr.Expr) bool { return e != nil && !e.Constant() }

func calendarNotes(limit *policy.Limit) []string {
	if limit.Kind != policy.ClockWindow || !limit.Clock.Period.Calendar() {
		return nil
	}
	zone := limit.Clock.Zone.String()
	if limit.Renews != nil {
		return []string{"It renews " + renewalText(limit) + ", in " + zone + "."}
	}
	return []string{"It follows the calendar, in " + zone + "."}
}

// renewalText says when the periods of a limit with `renews` begin, as in "each Sunday at 09:00".
func renewalText(limit *policy.Limit) string {
	clock := &limit.Clock
	switch {
	case clock.Period.Months > 0:
		return "on your billing date"
	case varies(limit.Renews) && clock.Period.Week:
		return "on the weekday and at the time of your billing date"
	case varies(limit.Renews):
		return "each day at the time of your billing date"
	}

	text, _, _ := limit.Renews.Text(new(expr.Frame))
	anchor, _ := clock.AnchorOfDate(text) // The policy's compiler has checked it.
	wallClock := window.Clock{Period: clock.Period, Zone: time.UTC}
	start := time.UnixMilli(wallClock.At(0, anchor).Start).UTC()
	if clock.Period.Week {
		return start.Format("each Monday at 15:04")
	}
	return start.Format("each day at 15:04")
}

// costNotes says what a request costs when it starts, and what is charged when it ends.
func (b *builder) costNotes(limit *policy.Limit) []string {
	var notes []string
	if varies(limit.Cost) {
		notes = append(notes, "A request costs "+b.describe(limit.Cost, "an amount that depends on it")+".")
	} else if limit.Cost != nil {
		if cost := b.amount(limit, limit.Cost); cost != "0" {
			notes = append(notes, "A request costs "+cost+".")
		}
	}

	if len(limit.ContentLengthExprs) > 0 {
		notes = append(notes, "A request that sends a body must give its length.")
	}

	if limit.Charge == nil {
		return notes
	}
	if limit.Charge.Source == b.policy.Env.Source(policy.UnmeasuredBytes) {
		if len(limit.ContentLengthExprs) > 0 {
			return notes
		}
		return append(notes, "One that gives no length costs the bytes that it sent.")
	}
	charge := b.describe(limit.Charge, "an amount that depends on its answer")
	return append(notes, "When a request has ended, this is added: "+charge+".")
}

// countingNotes says which requests count, and for how long.
func (b *builder) countingNotes(limit *policy.Limit) []string {
	var notes []string
	if limit.Spend != policy.SpendAdmitted {
		notes = append(notes, "Refused requests count too.")
	}
	if varies(limit.Refund) {
		condition := b.describe(limit.Refund, "its answer is of a certain kind")
		notes = append(notes, "A request does not count if "+condition+".")
	}
	if varies(limit.Restart) {
		condition := b.describe(limit.Restart, "the answer is of a certain kind")
		notes = append(notes, "The pause begins again if "+condition+".")
	}
	if limit.Kind.HasSlots() {
		notes = append(notes, "One stops counting after "+durationText(limit.Timeout)+" at the latest.")
	}
	if limit.Delay > 0 {
		notes = append(notes, "A request that would fit within "+durationText(limit.Delay)+" waits for its turn.")
	}
	if limit.Kind == policy.Balance {
		notes = append(notes, "Credit never expires. Once it is spent, only adding more helps.")
	}
	if limit.Borrow {
		notes = append(notes, "A larger cost is admitted, and leaves no room until it is paid off at that rate.")
	}
	return notes
}

// escalationNotes says what happens to a caller who is refused in one window after another.
func (b *builder) escalationNotes(limit *policy.Limit) []string {
	escalation := limit.Escalation
	if escalation == nil {
		return nil
	}

	var notes []string
	for i, step := range escalation.Stages {
		windows := plural(step.After, "window")
		if i > 0 {
			windows = plural(step.After, "more window")
		}
		notes = append(notes, "After refusals in "+windows+" in a row, "+b.escalationEffect(limit, step)+".")
	}
	if varies(escalation.When) {
		notes = append(notes, "That holds only "+b.describe(escalation.When, "under certain conditions")+".")
	}
	return notes
}

func (b *builder) escalationEffect(limit *policy.Limit, step policy.Stage) string {
	if step.Start != nil {
		return code(step.Start.Name) + " begins"
	}
	return "the allowance is " + b.amount(limit, step.Allow) + " for " + b.duration(step.Seconds)
}
