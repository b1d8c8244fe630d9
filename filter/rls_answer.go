package filter

import (
	"math"
	"slices"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// writeRLS writes a RateLimitResponse. It reports whether it withheld a header from the upstream,
// because Envoy's config would let a client forge that header.
func (a *answer) writeRLS(call *descriptors.Call, d *model.Decision) (withheld bool) {
	wiring := call.Wiring
	a.varint(rlsOverallCode, rlsCode(d.Allowed))
	// With hand-written config, Envoy can make X-RateLimit headers from each descriptor's status.
	// Generated config does not ask for that.
	if !wiring.Generated {
		a.writeDescriptorStatuses(len(call.Request.Descriptors), d)
	}

	// response_headers_to_add would add to a header that the upstream also sends. Generated config can
	// overwrite such a header from the metadata instead.
	var metadataHeaders []string
	if d.Allowed {
		metadataHeaders = wiring.MetadataHeaders
	}
	for _, header := range d.Headers {
		if header.Value != "" && !slices.Contains(metadataHeaders, header.Name) {
			a.header(rlsResponseHeadersToAdd, header)
		}
	}

	if d.Allowed {
		for _, header := range d.UpstreamHeaders {
			if slices.Contains(wiring.Unforgeable, header.Name) {
				a.header(rlsRequestHeadersToAdd, header)
			} else {
				withheld = true
			}
		}
	} else if d.Body != "" {
		a.text(rlsRawBody, d.Body)
	}
	a.writeMetadata(rlsDynamicMetadata, wiring, d, metadataHeaders)
	return withheld
}

// writeDropInRLS writes the RateLimitResponse of a decision from envoyproxy/ratelimit's files.
// The planner has already filled its DescriptorStatuses and its Metadata.
func (a *answer) writeDropInRLS(d *model.Decision) {
	a.varint(rlsOverallCode, rlsCode(d.Allowed))
	for i := range d.DescriptorStatuses {
		status := &d.DescriptorStatuses[i]
		a.writeDescriptorStatus(status, status.HasLimit())
	}
	for _, header := range d.Headers {
		a.header(rlsResponseHeadersToAdd, header)
	}
	metadata := a.open(rlsDynamicMetadata)
	a.bytes = append(a.bytes, d.Metadata...)
	a.closeUnlessEmpty(metadata)
}

// acknowledgeEndReport writes a RateLimitResponse that says OK. The request is over, so there is nothing to refuse.
func (a *answer) acknowledgeEndReport() { a.varint(rlsOverallCode, uint64(rls.RateLimitResponse_OK)) }

// rlsCode returns OK or OVER_LIMIT.
func rlsCode(ok bool) uint64 {
	if ok {
		return uint64(rls.RateLimitResponse_OK)
	}
	return uint64(rls.RateLimitResponse_OVER_LIMIT)
}

// writeDescriptorStatuses writes a DescriptorStatus for each of a call's descriptors.
// It describes the tightest of the visible limits that counted the descriptor.
func (a *answer) writeDescriptorStatuses(descriptorCount int, d *model.Decision) {
	// Most calls have few descriptors, and then this needs no allocation.
	var few [16]*model.LimitState
	chosen := slices.Grow(few[:0], descriptorCount)[:descriptorCount]
	for i := range d.Limits {
		limit := &d.Limits[i]
		if limit.Descriptor >= 0 && limit.Visible() && outranksForStatus(limit, chosen[limit.Descriptor]) {
			chosen[limit.Descriptor] = limit
		}
	}

	for _, limit := range chosen {
		if limit == nil {
			a.writeDescriptorStatus(&model.DescriptorStatus{}, false)
			continue
		}
		a.writeDescriptorStatus(&model.DescriptorStatus{
			Over:            limit.NoRoom && !d.Allowed,
			Remaining:       clampToUint32(limit.Remaining),
			ResetAfter:      max(limit.ResetAfter, 0),
			Name:            limit.Name,
			RequestsPerUnit: clampToUint32(limit.Allowance),
			Unit:            unitOf(limit),
		}, true)
	}
}

// outranksForStatus reports whether a descriptor's status should describe limit and not other, which may be nil.
// A limit with no room outranks one with room. Of two with room, the one with less left wins. Otherwise the later
// reset wins.
func outranksForStatus(limit, other *model.LimitState) bool {
	switch {
	case other == nil:
		return true
	case limit.NoRoom != other.NoRoom:
		return limit.NoRoom
	case limit.NoRoom || limit.Remaining == other.Remaining:
		return limit.ResetAfter > other.ResetAfter
	default:
		return limit.Remaining < other.Remaining
	}
}

func (a *answer) writeDescriptorStatus(status *model.DescriptorStatus, hasLimit bool) {
	message := a.open(rlsStatuses)
	a.varint(statusCode, rlsCode(!status.Over))
	if status.Remaining > 0 {
		a.varint(statusLimitRemaining, uint64(status.Remaining))
	}
	if hasLimit {
		limit := a.open(statusCurrentLimit)
		a.varint(limitRequestsPerUnit, uint64(status.RequestsPerUnit))
		a.varint(limitUnit, uint64(status.Unit))
		a.text(limitName, status.Name)
		a.close(limit)

		// This is rounded up. Envoy would drop a fraction of a second, and the client would come back too soon.
		reset := a.open(statusDurationUntilReset)
		a.varint(durationSeconds, uint64(model.Seconds(status.ResetAfter)))
		a.close(reset)
	}
	a.close(message)
}

func clampToUint32(n int64) uint32 { return uint32(min(max(n, 0), math.MaxUint32)) }

// unitOf returns the unit that is as long as a limit's window, such as UnitMinute. A window of several units, such as 5
// minutes, gives UnitUnknown: Envoy before 1.40 would ignore a multiplier, and tell clients of the wrong window.
func unitOf(limit *model.LimitState) model.Unit {
	const day = 24 * time.Hour

	length := time.Duration(limit.Window) * time.Millisecond
	if limit.Calendar {
		length = length.Round(day) // A zone's clocks may change within the window.
	}
	switch {
	case length == time.Second:
		return model.UnitSecond
	case length == time.Minute:
		return model.UnitMinute
	case length == time.Hour:
		return model.UnitHour
	case length == day:
		return model.UnitDay
	case length == 7*day:
		return model.UnitWeek
	case 28*day <= length && length <= 31*day:
		return model.UnitMonth
	case length == 365*day, length == 366*day && limit.Calendar:
		return model.UnitYear
	default:
		return model.UnitUnknown
	}
}
