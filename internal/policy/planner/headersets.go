package planner

import (
	"strconv"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
)

// addHeaderSets adds the headers that tell the client where it stands: each header set that reports
// at least one of the limits that applied.
func (p *plan) addHeaderSets() {
	if p.event != nil {
		return
	}
	for set, headers := range p.policy.HeaderSets {
		lowest := p.limitWithLeastLeft(set)
		if lowest == nil {
			continue
		}
		switch set {
		case policy.IETFSet:
			p.addIETFHeader("ratelimit-policy", appendQuotaPolicy)
			p.addIETFHeader("ratelimit", p.appendQuotaState)
		case policy.XRateLimitSet:
			p.headers.addNumber("x-ratelimit-limit", lowest.state.Allowance)
			p.headers.addNumber("x-ratelimit-remaining", lowest.state.Remaining)
			if lowest.waitingHelps() {
				p.headers.addNumber("x-ratelimit-reset", model.Seconds(lowest.state.ResetAfter))
			}
		default:
			p.setTemplateSubject(lowest, 0)
			p.addHeaders(headers)
		}
	}
}

// reportedIn reports whether a header set tells the client of the limit.
func (a *appliedLimit) reportedIn(set int) bool { return a.headerSets&(1<<set) != 0 }

// limitWithLeastLeft returns the limit with the least left of those that a header set reports, or nil if it has none.
func (p *plan) limitWithLeastLeft(set int) *appliedLimit {
	var lowest *appliedLimit
	for i := range p.applied {
		applied := &p.applied[i]
		if applied.reportedIn(set) && (lowest == nil || applied.hasLessLeftThan(lowest)) {
			lowest = applied
		}
	}
	return lowest
}

// hasLessLeftThan reports whether a has less left than other or, with as much left, resets later.
func (a *appliedLimit) hasLessLeftThan(other *appliedLimit) bool {
	if a.state.Remaining != other.state.Remaining {
		return a.state.Remaining < other.state.Remaining
	}
	return model.Seconds(a.state.ResetAfter) > model.Seconds(other.state.ResetAfter)
}

// addIETFHeader adds a header of draft-ietf-httpapi-ratelimit-headers, revision 10. It lists each limit once,
// as its quoted name and then what appendParameters adds.
func (p *plan) addIETFHeader(name string, appendParameters func([]byte, *appliedLimit) []byte) {
	buf := p.headers.values
	separator := ""
	for i := range p.applied {
		applied := &p.applied[i]
		if !applied.reportedIn(policy.IETFSet) || p.otherDescriptorIsListed(i) {
			continue
		}
		buf = append(buf, separator...)
		buf = append(buf, '"')
		buf = append(buf, applied.limit.Name...)
		buf = append(buf, '"')
		buf = appendParameters(buf, applied)
		separator = ", "
	}
	p.headers.values = buf
	p.headers.endValue(name)
}

// otherDescriptorIsListed reports whether the limit of p.applied[index] is listed for another descriptor instead.
// A limit is listed for the descriptor with the least left, or for the first of those that tie.
func (p *plan) otherDescriptorIsListed(index int) bool {
	applied := &p.applied[index]
	if applied.descriptor == noDescriptor {
		return false
	}
	sameLimit := func(i int) bool {
		return 0 <= i && i < len(p.applied) && p.applied[i].limit == applied.limit && p.applied[i].headerSets != 0
	}

	// A descriptor to list instead is usually nearby, so searching outwards keeps a call with many descriptors quick.
	for distance := 1; distance < len(p.applied); distance++ {
		if earlier := index - distance; sameLimit(earlier) && !applied.hasLessLeftThan(&p.applied[earlier]) {
			return true
		}
		if later := index + distance; sameLimit(later) && p.applied[later].hasLessLeftThan(applied) {
			return true
		}
	}
	return false
}

// appendQuotaPolicy appends the allowance and its window, such as ";q=100;w=60".
func appendQuotaPolicy(buf []byte, applied *appliedLimit) []byte {
	buf = appendParameter(buf, ";q=", applied.state.Allowance)
	buf = append(buf, applied.limit.QuotaUnit...)
	if applied.limit.Kind.HasSlots() || applied.state.Window == 0 {
		return buf
	}
	return appendParameter(buf, ";w=", model.Seconds(applied.state.Window))
}

// appendQuotaState appends what is left and when it resets, such as ";r=40;t=23".
func (p *plan) appendQuotaState(buf []byte, applied *appliedLimit) []byte {
	buf = appendParameter(buf, ";r=", applied.state.Remaining)
	if applied.limit.Kind.HasSlots() || !applied.waitingHelps() {
		return buf
	}
	reset := applied.state.ResetAfter
	if applied.state.NoRoom {
		// By the draft, Retry-After should not be earlier than the reset.
		reset = min(reset, p.verdict(p.decidingTest(applied)).Wait)
	}
	return appendParameter(buf, ";t=", model.Seconds(reset))
}

func appendParameter(buf []byte, prefix string, value int64) []byte {
	// This is the largest integer that a structured field can hold (RFC 9651).
	const largest = 999_999_999_999_999

	buf = append(buf, prefix...)
	return strconv.AppendInt(buf, min(value, largest), 10)
}
