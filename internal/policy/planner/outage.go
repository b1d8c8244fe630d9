package planner

import (
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/step"
)

// setOutageRules turns the `outage` of each limit that applies into the program's LocalAuthority
// and its tests' PassInOutage.
func (p *plan) setOutageRules() {
	var anyRefusesInOutage, anyNeedsCopyInOutage bool
	for i := range p.applied {
		applied := &p.applied[i]
		outage := applied.limit.Outage
		// A denial and an allowance of 0 refuse whatever the counts are. So `outage: pass` does not waive them,
		// and the replica's copy must run the program to give that refusal.
		needsCounts := applied.limit.Kind != policy.Deny && applied.allowance > 0
		switch {
		case outage == policy.OutageRefuse && !applied.inShadow:
			anyRefusesInOutage = true
		case outage == policy.OutagePass && needsCounts:
			for ref := applied.firstTest; ref <= applied.lastTest; ref++ {
				p.test(ref).PassInOutage = true
			}
			if applied.limit.Keep > 0 {
				// The copy must record the admitted requests, to add them to the history once Redis is back.
				anyNeedsCopyInOutage = true
			}
		default:
			anyNeedsCopyInOutage = true
		}
	}

	switch {
	case anyRefusesInOutage:
		p.program.LocalAuthority = step.CopyMayOnlyRefuse
	case anyNeedsCopyInOutage:
		p.program.LocalAuthority = step.CopyMayDecideIfSlowOrDown
	default:
		// Every limit has `outage: pass`. So in an outage the store's error stands, and the request passes.
		p.program.LocalAuthority = step.CopyMayDecideIfSlow
	}
}

// isWaived reports whether a test had no say, because the store is down and its limit has `outage: pass`.
func (p *plan) isWaived(ref step.Ref) bool {
	return p.result.Basis == step.Outage && p.test(ref).PassInOutage
}
