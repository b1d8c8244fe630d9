package model

import (
	"math"
	"slices"
)

// Decision is the complete answer to a Request, ready for a front end to send.
// Its header values and its body are valid UTF-8, and the header values hold no control character.
//
// A Decision can be reused after Reset, so whoever keeps a part of one must copy that part.
type Decision struct {
	Allowed bool
	// Delay is how many milliseconds an allowed request must wait for its turn.
	Delay int64
	// Status and Body are those of the response to a refused request.
	Status int
	Body   string
	// Headers are added to the client's response, and UpstreamHeaders to the request that goes upstream.
	Headers         Headers
	UpstreamHeaders Headers
	// UpstreamBody replaces the request's body, unless it is empty.
	UpstreamBody string

	// RefusedBy names the limit whose refusal the client gets, or a built-in refusal such as "ambiguous_path".
	RefusedBy string
	// Shadowed names the limits, or the built-in refusal, that would have refused the request but for shadow mode.
	Shadowed []string
	// Limits has the state of each limit that applied, in the policy's order. A limit that counts all callers as one
	// for lack of a fact comes after those, and a penalty that has just begun comes last.
	// Limits leaves out a `deny` limit or a penalty that is not in force, an `otherwise` that was not reached, and a
	// limit whose count the store could not give.
	Limits []LimitState

	// DescriptorStatuses is set only by the planner for envoyproxy/ratelimit's files, with one for each descriptor.
	// The proxy is then sent only these, Allowed, Headers and Metadata. If there is a StoreErr, the proxy is sent
	// an error instead, and follows its own failure mode.
	DescriptorStatuses []DescriptorStatus
	// Metadata is dynamic metadata to go with DescriptorStatuses: a google.protobuf.Struct in wire format, or empty.
	Metadata []byte

	Receipt Receipt
	// StoreErr is set only if neither the store nor the replica's copy decided. Each limit's `outage` then says
	// whether the request is admitted.
	StoreErr error
	// DecidedAlone is set if the replica decided from its own copy of the counts, because the store was slow or down.
	DecidedAlone bool
	// Notes are for the operator, and never reach the client.
	Notes []Note
	// Notices has one notice for each `notify` threshold that the request's callers have reached, now or earlier.
	Notices []Notice

	// callers is the memory behind each LimitState.Caller.
	callers []byte
}

// CopyCaller copies a caller into the decision's own memory, for a LimitState. The result is valid until Reset.
func (d *Decision) CopyCaller(caller []byte) []byte {
	start := len(d.callers)
	d.callers = append(d.callers, caller...)
	return slices.Clip(d.callers[start:])
}

// DecidingLimit returns the limit that refused the request or, if the request is allowed, the limit with the smallest
// share of its allowance left. It returns nil if no limit applied, or if the refusal is a built-in one.
func (d *Decision) DecidingLimit() *LimitState {
	if d.Allowed {
		return d.limitWithSmallestShareLeft()
	}
	for i := range d.Limits {
		if limit := &d.Limits[i]; limit.NoRoom && limit.Name == d.RefusedBy {
			return limit
		}
	}
	return nil
}

func (d *Decision) limitWithSmallestShareLeft() *LimitState {
	var smallest *LimitState
	for i := range d.Limits {
		if limit := &d.Limits[i]; smallest == nil || limit.shareLeft() < smallest.shareLeft() {
			smallest = limit
		}
	}
	return smallest
}

// Reset empties the decision, and keeps its memory for the next one.
func (d *Decision) Reset() {
	*d = Decision{
		Headers:            d.Headers[:0],
		UpstreamHeaders:    d.UpstreamHeaders[:0],
		Shadowed:           d.Shadowed[:0],
		Limits:             d.Limits[:0],
		DescriptorStatuses: d.DescriptorStatuses[:0],
		Metadata:           d.Metadata[:0],
		Receipt:            Receipt{Data: d.Receipt.Data[:0]},
		Notes:              d.Notes[:0],
		Notices:            d.Notices[:0],
		callers:            d.callers[:0],
	}
}

// LimitState is the state of one limit for one caller, just after a decision.
type LimitState struct {
	Name string
	// Caller says whose count this is. It is printable ASCII, in which anything that could be a credential is hashed.
	Caller []byte
	// Allowance is how much the caller may use, and Remaining the part of it that is left.
	Allowance int64
	Remaining int64
	// ResetAfter is the time until the whole allowance is back or, if nothing is left, until there is room again.
	// For a sliding window that has room, it is the time until the present window ends.
	// It is 0 for `concurrent`, `open`, `balance`, `deny` and a meter.
	ResetAfter int64
	// Window is the length of a window, or the time that a bucket takes to fill.
	// It is 0 for the kinds that have no period: `concurrent`, `open`, `balance` and `deny`.
	Window int64
	// Calendar is set if the window is a day, a week or months of a calendar, so that its length varies.
	Calendar bool
	// NoRoom is set if the request did not fit in this limit, and no `otherwise` decided in its place.
	// It is set even if the client gets another limit's refusal.
	NoRoom bool
	// Shadow is set if the limit is in shadow mode, so the client must not learn of it.
	Shadow bool
	// Unlimited is set for a meter, which has no allowance. Allowance and Remaining are then 0.
	Unlimited bool
	// Descriptor is the index in Request.Descriptors of the descriptor that the limit counted, or -1 for none.
	Descriptor int
}

// Visible reports whether the limit has an allowance that the client may learn of.
func (s *LimitState) Visible() bool { return !s.Shadow && !s.Unlimited }

// shareLeft returns Remaining as a fraction of Allowance.
func (s *LimitState) shareLeft() float64 {
	if s.Unlimited {
		return math.Inf(1)
	}
	return float64(s.Remaining) / float64(max(s.Allowance, 1))
}

// DescriptorStatus is the verdict on one descriptor, as in RLS's DescriptorStatus.
// The zero value is the verdict on a descriptor that has no limit.
type DescriptorStatus struct {
	// Over is set if the descriptor is over its limit. The call as a whole may still be allowed.
	Over      bool
	Remaining uint32

	// ResetAfter is the time until the limit's window ends. In Decision.DescriptorStatuses it is 0 if no limit applied,
	// and the fields after it are then not set.
	ResetAfter int64
	// These describe the limit, as in RLS's RateLimit.
	Name            string
	RequestsPerUnit uint32
	Unit            Unit

	// Used is the count after the call. It and the next two fields are only for metrics.
	Used int64
	// Series has three labels for metrics: the matched rule's first level of descriptors, its second level, and all
	// deeper levels joined by dots.
	Series [3]string
	// Varies is set if Series holds text from the call, so that clients could make any number of series.
	Varies bool
}

// HasLimit reports whether a limit applied to a descriptor in Decision.DescriptorStatuses.
func (s *DescriptorStatus) HasLimit() bool { return s.ResetAfter > 0 }

// Receipt is what a replica needs to settle a request. The proxy keeps it while the request runs, and sends it back in
// the end report, so the replica that settles need not be the one that decided.
type Receipt struct {
	// Data is opaque to all but the engine and the planner. It is empty if there is nothing to settle.
	Data []byte
	// MinStatus and MaxStatus are the lowest and the highest response status for which settling changes anything.
	// A request that ends with a status outside them needs no end report.
	MinStatus, MaxStatus int
	// SlotsUntil is when the last of the request's slots expires, or 0 if it took none.
	SlotsUntil int64
	// HasReserve is set if the request holds a reserve: room that is set aside until its charge is known.
	HasReserve bool
	// ReadsSize is set if settling reads Outcome.BytesReceived.
	ReadsSize bool
	// ResponsePaths are the paths to read in the response's body, if settling reads any. The slice must not be changed.
	ResponsePaths []string
}

// LastStatus is the highest status that an Outcome can have.
const LastStatus = 999

// HasSlots reports whether the request took a slot.
func (r *Receipt) HasSlots() bool { return r.SlotsUntil != 0 }

// HasSlotsOrReserve reports whether the request holds anything that it must give back if its decision is abandoned.
func (r *Receipt) HasSlotsOrReserve() bool { return r.HasSlots() || r.HasReserve }

// AwaitsEnd reports whether the request needs settling for at least one status.
// If not, any Data serves only to abandon the decision.
func (r *Receipt) AwaitsEnd() bool { return len(r.Data) > 0 && r.MinStatus <= r.MaxStatus }

// Note tells the operator that a limit could not do its whole job.
// Its fields come from the policy and never from a client, so there are few distinct notes.
type Note struct {
	Kind NoteKind
	// Limit is the limit's name. In a replay it can be a route's text.
	Limit string
	// Text is for a person to read. Code that tells notes apart uses Kind.
	Text string
	// Cause is the part of Text that says what is missing, if anything is.
	// If the missing thing is a fact, Fact describes it.
	Cause, Fact string
}

// NoteKind is the cause of a Note.
type NoteKind uint8

// The kinds of note.
const (
	// NoteExpressionFailed is for an expression that failed on what the client or the upstream sent.
	NoteExpressionFailed NoteKind = iota
	// NoteFactNotSent is for a fact that the proxy's config does not send, or that a replayed line lacks.
	NoteFactNotSent
	// NoteTableNotLoaded is for a table of the directory that is not loaded, or has a row that does not fit.
	NoteTableNotLoaded
	// NoteRowMissing is for a row that the directory lacks, and that the policy reads without testing for it.
	NoteRowMissing
	// NoteNotSettled is for a limit that counts a request, but will not be told all that it needs of the request's end.
	// It is also for an edit to the request's body that the proxy cannot make; Note.Limit is then empty.
	NoteNotSettled
	// NoteLateRefund is for a refund that the history lacks, because its period was final.
	NoteLateRefund
)

// Seconds rounds milliseconds up to whole seconds.
func Seconds(millis int64) int64 { return (millis + 999) / 1000 }
