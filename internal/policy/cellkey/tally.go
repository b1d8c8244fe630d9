package cellkey

import (
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/policy"
)

// tallySuffix is followed by the window's end, a hyphen and the allowance.
const tallySuffix = ".tally"

// Tally names a second counter of what a caller used in one window, under one allowance. A clock window with `notify`
// keeps tallies, which outlive their window so that no notice is lost.
type Tally struct {
	// Key is the key of the limit's own count.
	Key
	End, Allowance int64
}

// AppendTally appends the key of a tally to buf.
func AppendTally(buf []byte, limit *policy.Limit, end, allowance int64, caller []byte) []byte {
	buf = append(buf, limit.ID...)
	buf = append(buf, tallySuffix...)
	buf = strconv.AppendInt(buf, end, 10)
	buf = append(buf, '-')
	buf = strconv.AppendInt(buf, allowance, 10)
	buf = append(buf, ':')
	return append(buf, caller...)
}

// ParseTally reads the key of a tally. It returns false for any other key, and for a limit that the policy lacks.
func ParseTally(p *policy.Policy, stored string) (Tally, bool) {
	id := LimitID(stored)
	rest, isTally := strings.CutPrefix(stored, id+tallySuffix)
	if !isTally {
		return Tally{}, false
	}
	numbers, caller, _ := strings.Cut(rest, ":")
	endText, allowanceText, _ := strings.Cut(numbers, "-")
	end, endErr := strconv.ParseInt(endText, 10, 64)
	allowance, allowanceErr := strconv.ParseInt(allowanceText, 10, 64)

	key, isKnown := Parse(p, id+":"+caller)
	return Tally{Key: key, End: end, Allowance: allowance}, isKnown && endErr == nil && allowanceErr == nil
}
