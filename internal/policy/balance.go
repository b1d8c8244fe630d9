package policy

import (
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
)

// compileBalance compiles a limit on prepaid credit. An `outage` that it inherits does not apply to it.
func (c *compiler) compileBalance(limit *Limit, spec *syntax.Rule) {
	limit.Amount = expr.Number(0)
	limit.Outage = OutageRefuse
	if spec.Outage.Sound() && outageOf(spec.Outage) != OutageRefuse {
		c.Errorf(spec.Outage, "remove it; only the store admits against a balance",
			"a balance cannot have `outage: %s`", spec.Outage.Text())
	}
}

// StartWithCredit has every caller of a balance start with an amount, for a run on an empty store, such as a replay.
// It must come before the first request. It reports false if the policy has no balance of that name.
func (p *Policy) StartWithCredit(limitName string, amount int64) bool {
	for _, limit := range p.AllLimits {
		if limit.Name == limitName && limit.Kind == Balance {
			limit.Amount = expr.Number(float64(amount))
			return true
		}
	}
	return false
}
