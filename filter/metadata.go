package filter

import (
	"slices"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// writeMetadata writes an answer's dynamic metadata, which later filters and the access log read.
// metadataHeaders names the decision's headers that Envoy takes from the metadata.
func (a *answer) writeMetadata(f field, wiring *descriptors.Wiring, d *model.Decision, metadataHeaders []string) {
	metadata := a.open(f)
	if !d.Allowed {
		a.numberMember(descriptors.StatusKey, d.Status)
		a.textMember(descriptors.RefusedByKey, d.RefusedBy)
	}
	a.writeAccessLogMembers(wiring, d)
	for _, header := range d.Headers {
		if slices.Contains(metadataHeaders, header.Name) {
			member := a.openMember(descriptors.HeaderKeyPrefix, header.Name)
			a.text(stringValue, header.Value)
			a.closeMember(member)
		}
	}
	a.writeEndReportMembers(wiring, d)
	a.closeUnlessEmpty(metadata)
}

func (a *answer) writeAccessLogMembers(wiring *descriptors.Wiring, d *model.Decision) {
	if wiring.LogsLimit {
		if limit := d.DecidingLimit(); limit != nil {
			a.textMember(descriptors.LimitKey, limit.Name)
			a.textMember(descriptors.CallerKey, string(limit.Caller))
		}
	}
	if a.requestForAccessLog != "" {
		a.textMember(descriptors.RequestKey, a.requestForAccessLog)
	}
	if len(d.Shadowed) > 0 {
		a.textListMember(descriptors.ShadowedKey, d.Shadowed)
	}
}

// writeEndReportMembers writes what Envoy needs to decide whether to send an end report, and what to put in it.
func (a *answer) writeEndReportMembers(wiring *descriptors.Wiring, d *model.Decision) {
	hasReceipt := d.Allowed && d.Receipt.AwaitsEnd() && wiring.SendsEndReports()
	if hasReceipt {
		member := a.openMember("", descriptors.ReceiptKey)
		text := a.open(stringValue)
		a.bytes = descriptors.AppendReceipt(a.bytes, d.Receipt.Data)
		a.close(text)
		a.closeMember(member)
		a.numberMember(descriptors.MinStatusKey, d.Receipt.MinStatus)
		a.numberMember(descriptors.MaxStatusKey, d.Receipt.MaxStatus)
	}

	// Without AnsweredKey, Envoy sends the end report of a lost decision, which frees the request's slots. So the key is
	// left out if the store failed and there is no receipt: a program that timed out may still have taken a slot.
	if wiring.ReportsLostDecisions && (hasReceipt || d.StoreErr == nil) {
		a.trueMember(descriptors.AnsweredKey)
	}
}
