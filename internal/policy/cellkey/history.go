package cellkey

import (
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/policy"
)

// A caller's history has up to three counters for each period. Their suffix is one of these, and then the period's end.
// The counters only grow, so that additions from several replicas can arrive in any order.
const (
	// Served is what was spent and charged.
	Served = "used"
	// Refunded is the part of Served that was given back.
	Refunded = "back"
	// Carried is the part of Served that was copied from the limit's own count, when the limit began to keep history.
	Carried = "carried"
)

// AppendHistory appends to buf the key of one of the counters of the period that ends at a time.
func AppendHistory(buf []byte, limit *policy.Limit, counter string, end int64, caller []byte) []byte {
	buf = append(buf, limit.ID...)
	buf = append(buf, '.')
	buf = append(buf, counter...)
	buf = strconv.AppendInt(buf, end, 10)
	buf = append(buf, ':')
	return append(buf, caller...)
}

// Period names one caller's period in one limit's history.
type Period struct {
	// LimitID need not be that of a limit in the present policy.
	LimitID string
	End     int64
	Caller  string
}

// ParseServed reads the key of a Served counter. It returns false for any other key.
func ParseServed(stored string) (Period, bool) {
	id := LimitID(stored)
	rest, isServed := strings.CutPrefix(stored, id+"."+Served)
	if !isServed {
		return Period{}, false
	}
	endText, caller, _ := strings.Cut(rest, ":")
	end, err := strconv.ParseInt(endText, 10, 64)
	return Period{LimitID: id, End: end, Caller: caller}, err == nil
}

// Fits reports whether the period's caller has one part for each expression in a limit's `per`.
func (p Period) Fits(limit *policy.Limit) bool { return hasParts(p.Caller, len(limit.Per)) }

// CallerValues splits the period's caller into its parts, like the function CallerValues, but needs no limit.
func (p Period) CallerValues() []string {
	if p.Caller == "" {
		return []string{}
	}
	return SplitCaller(p.Caller, strings.Count(p.Caller, ",")+1)
}
