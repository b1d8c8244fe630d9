package page

import (
	"slices"

	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
)

// unlimited stands for an amount that has no value.
const unlimited = "unlimited"

// allowance returns the text of the column "Allowance".
func (b *builder) allowance(limit *policy.Limit) string {
	switch limit.Kind {
	case policy.Deny:
		return "none"
	case policy.Balance:
		return "your prepaid credit"
	case policy.Penalty:
		return "none for " + b.duration(limit.Amount) + ", once it has begun"
	case policy.Cooldown:
		return "one, then a pause of " + b.duration(limit.Amount)
	}

	text := allowanceText(limit, func(e *expr.Expr) string { return b.amount(limit, e) })
	if slices.Contains(b.tiered, limit) {
		return "[by tier](#tiers)"
	}
	return text
}

// allowanceText writes the allowance of a window, a bucket or a cap, as in "100 per minute".
// It calls amountText for the text of each number.
func allowanceText(limit *policy.Limit, amountText func(*expr.Expr) string) string {
	amount := amountText(limit.Amount)
	if amount == unlimited || limit.Unlimited {
		return unlimited
	}

	period := limit.Clock.Period
	//exhaustive:enforce
	switch limit.Kind {
	case policy.ClockWindow:
		return amount + " per " + shortPeriodText(period)
	case policy.Bucket:
		return amountText(limit.Rate) + " per " + shortPeriodText(period) + ", in bursts of up to " + amount
	case policy.Concurrent:
		return amount + " at once"
	case policy.OpenSlots:
		return amount + " open at a time"
	case policy.FirstUseWindow:
		return amount + " in " + periodText(period) + " from the first"
	case policy.SlidingWindow:
		return amount + " in any " + shortPeriodText(period)
	case policy.Deny, policy.Balance, policy.Penalty, policy.Cooldown:
		// builder.allowance writes these.
	}
	return amount
}

// amount returns the text of one of a limit's numbers: its value if all callers have the same, or else a phrase.
// If the number is the limit's allowance or rate, and the tier decides it, the limit joins the table of tiers.
func (b *builder) amount(limit *policy.Limit, e *expr.Expr) string {
	if text, known := b.evaluate(e, anyCaller); known {
		return text
	}

	isAllowance := e == limit.Amount || e == limit.Rate
	if !isAllowance || !b.knownByTier(e) {
		if e.DependsOn.Now {
			return b.describe(e, "a number that depends on the time")
		}
		return b.describe(e, "a number that depends on the caller")
	}
	if !slices.Contains(b.tiered, limit) {
		b.tiered = append(b.tiered, limit)
	}
	return "by tier"
}

// duration returns the text of an expression that gives a length of time.
func (b *builder) duration(e *expr.Expr) string {
	if !e.Constant() {
		return b.describe(e, "a time that depends on the request")
	}
	millis, _, _ := e.Millis(new(expr.Frame))
	return durationText(millis)
}
