package planner

import (
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
)

// writeReceipt lists an admitted request's claims on the limits whose counts the request's end can change.
func (p *plan) writeReceipt(receipt *model.Receipt) {
	for i := range p.applied {
		applied := &p.applied[i]
		limit := applied.limit
		if !applied.endMatters() {
			continue
		}
		if !p.isInHistory(applied) {
			applied.periodEnd = 0
		}

		hasTaken := p.hasTaken(applied)
		switch {
		case !hasTaken && applied.periodEnd == 0:
			continue
		case !hasTaken:
			applied.onlyHistory = true
		case limit.Kind.HasSlots():
			applied.slotExpiry = applied.span.End
			receipt.SlotsUntil = max(receipt.SlotsUntil, applied.slotExpiry)
		case limit.Kind == policy.Bucket:
			applied.tokensTakenAt = p.result.Cells[applied.cell].Time
		default:
			applied.windowEnd = p.result.Cells[applied.cell].Time
		}

		receipt.HasReserve = receipt.HasReserve || hasTaken && applied.reserved > 0
		applied.mayNotify = p.sendsNotices(applied)
		receipt.ReadsSize = receipt.ReadsSize || limit.ReadsSize
		if limit.ReadsResponse {
			receipt.ResponsePaths = p.policy.Env.ResponsePaths
		}

		isFirst := len(receipt.Data) == 0
		if isFirst || limit.MinReportedStatus < receipt.MinStatus {
			receipt.MinStatus = limit.MinReportedStatus
		}
		receipt.MaxStatus = max(receipt.MaxStatus, limit.MaxReportedStatus)
		receipt.Data = p.appendClaim(receipt.Data, applied)
	}
}

// endMatters reports whether the end of a request that counts in a limit can change that count.
func (a *appliedLimit) endMatters() bool {
	limit := a.limit
	// Even a slot that no end report frees must be freed if the decision is abandoned, and so never reaches Envoy.
	canChange := limit.NeedsEndReport() || limit.Kind.HasSlots()
	spendsNowOrLater := a.cost > 0 || a.cost == 0 && limit.Charge != nil
	return canChange && spendsNowOrLater
}

// hasTaken reports whether the request was admitted, and counts in a limit.
func (p *plan) hasTaken(applied *appliedLimit) bool {
	if !p.result.Admitted() || p.frame.Request.Peek {
		return false
	}
	ref := p.decidingTest(applied)
	// A request that had no room can still be admitted, in shadow or by a fallback.
	return ref != 0 && (p.verdict(ref).Passed || applied.limit.Spend == policy.SpendAlways)
}

// RebuildReceipt makes up the receipt of a request whose decision the proxy never got.
// Settling that receipt frees the request's slots as usual, and applies `charge` and `restart`. It refunds no cost.
func (pl *Planner) RebuildReceipt(req *model.Request, now int64) ([]byte, error) {
	p, err := pl.startPlan(req, now)
	if err != nil {
		return nil, err
	}
	defer p.Free()
	p.planRules()
	if p.rejection != nil {
		return nil, nil // A rejected request takes nothing, and its caller may be unclear.
	}

	var data []byte
	for i := range p.applied {
		applied := &p.applied[i]
		limit := applied.limit
		applied.reserved = 0 // The store may never have seen the request.
		applied.mayNotify = p.sendsNotices(applied)
		actsOnOutcome := limit.Charge != nil || limit.Restart != nil
		switch {
		case applied.cost < 0:
			// The request gave back, and took nothing.
		case limit.Kind.HasSlots() && req.ID != "":
			applied.slotExpiry = applied.span.End
			data = p.appendClaim(data, applied)
		case actsOnOutcome && applied.primary == noPrimary:
			data = p.appendClaim(data, applied)
		}
	}
	return data, nil
}
