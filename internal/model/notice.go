package model

import "strconv"

// Notice says that a caller has reached one of the thresholds of a limit's `notify`.
// A planner gives the same notice again with each later request, so whoever sends notices must skip repeats.
type Notice struct {
	// Limit is the limit's name, and LimitID the id under which its counts are stored.
	Limit, LimitID string
	// Caller is as in LimitState, and has CallerParts parts: one for each expression in the limit's `per`.
	Caller      []byte
	CallerParts int
	// Threshold is a percentage of a window's allowance or, if Balance is set, an amount that is left.
	Threshold int64
	Balance   bool
	// For a balance, Used is all that has been spent, and Allow all that has been added.
	Used, Allow int64
	// End is when the window ends. It is 0 for a balance.
	End int64
}

// Occurrence returns a number that is the same for all repeats of a notice.
// A caller can reach a threshold anew in each window, or after each top-up, and the number then changes.
func (n *Notice) Occurrence() int64 {
	if n.Balance {
		return n.Allow
	}
	return n.End
}

// ThresholdText returns the threshold as a policy writes it, such as "80%" or "500".
func (n *Notice) ThresholdText() string {
	text := strconv.FormatInt(n.Threshold, 10)
	if n.Balance {
		return text
	}
	return text + "%"
}
