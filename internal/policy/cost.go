package policy

import (
	"slices"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/step"
)

// UnmeasuredBytes is the charge that makes up for a Content-Length that was left out.
const UnmeasuredBytes = "cost == 0 ? response.bytes_received : 0"

// compileCost compiles what a request spends from a budget: `cost`, `spend`, `charge` and `reserve`.
func (c *compiler) compileCost(limit *Limit, spec *syntax.Rule, settings *syntax.Settings) {
	limit.Cost = c.quantity(settings.Cost, settings.Cost.Text(), expr.Int)
	switch settings.Spend.Text() {
	case "if-room":
		limit.Spend = SpendIfRoom
	case "always":
		limit.Spend = SpendAlways
	}

	if limit.Kind == Balance {
		limit.Spend = SpendAdmitted // A block's `spend` must not take credit for a refused request.
	}

	limit.Charge = c.expression(settings.Charge, expr.Settling, expr.Int, expr.Bool)
	if limit.Charge != nil && limit.Spend != SpendAdmitted && len(limit.Charge.Carried.Lets) > 0 {
		c.Errorf(settings.Charge, "test the request in `when`",
			"with `spend`, `charge` cannot read the let `%s`", limit.Charge.Carried.Lets[0].Name)
	}
	if spec.Reserve.Set() && !settings.Charge.Set() {
		c.Errorf(spec.Reserve, "add `charge`, or use `cost`", "there is no `charge` to reserve for")
	}

	if limit.Charge != nil {
		c.compileReserve(limit, settings)
		if !settings.Cost.Set() {
			limit.Cost = expr.Number(0)
		}
	}
	limit.addContentLengthExprs(limit.Reserve)
	chargesBytes := limit.Charge != nil && limit.Charge.DependsOn.BytesReceived
	if !chargesBytes {
		limit.addContentLengthExprs(limit.Cost)
	}
	// Not every config can tell that a GET has a body of no stated length. Such a body is charged at the end.
	if limit.Cost != nil && limit.Cost.Definition == "content_length" && !settings.Charge.Set() {
		limit.Charge = c.expressionIn(settings.Cost, UnmeasuredBytes, expr.Settling)
	}
}

// compileReserve sets the Reserve of a limit that has a charge.
func (c *compiler) compileReserve(limit *Limit, settings *syntax.Settings) {
	limit.statesReserve = settings.Reserve.Set()
	var reserve *expr.Expr
	if limit.statesReserve {
		reserve = c.quantity(settings.Reserve, settings.Reserve.Text(), expr.Int)
	} else {
		reserve = expr.Number(float64(c.possibleCharge(limit, settings.Cost.Set())))
	}

	if reserve != nil && reserve.Constant() {
		if amount, _, _ := reserve.NonNegativeInt(nil); amount == 0 {
			return
		}
	}
	limit.Reserve = reserve
}

// possibleCharge returns the most that a charge can be, as far as that is known before the response.
// An amount that only the response tells counts as 1, unless the limit's cost already stands in for it.
func (c *compiler) possibleCharge(limit *Limit, hasCost bool) int64 {
	var most int64
	for _, value := range c.atEachStatus(limit, limit.Charge) {
		if value.readsMore && (limit.Charge.Is(expr.Bool) || !hasCost) {
			value.n = 1
		}
		most = max(most, value.n)
	}
	return min(most, step.Max)
}

// addContentLengthExprs adds to a limit's ContentLengthExprs those of the expressions that read Content-Length.
func (l *Limit) addContentLengthExprs(expressions ...*expr.Expr) {
	for _, e := range expressions {
		if readsLength(e) {
			l.ContentLengthExprs = append(l.ContentLengthExprs, e)
		}
	}
}

// NeedsLength reports whether the limit can refuse a request for leaving out Content-Length.
func (l *Limit) NeedsLength() bool {
	escalatesByLength := l.Escalation != nil && readsLength(l.Escalation.When)
	return len(l.ContentLengthExprs) > 0 || escalatesByLength || slices.ContainsFunc(l.Conditions, readsLength)
}

func readsLength(e *expr.Expr) bool { return e != nil && e.DependsOn.ContentLength }
