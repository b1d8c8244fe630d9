package model

// Usage is one stored count, as an operator sees it.
type Usage struct {
	// Limit is the limit's name.
	Limit string
	// Kind is "window", "bucket", "balance", "concurrent", "open", "cooldown" or "penalty" for a limit's own count.
	// For the state that is kept beside a window's count it is "hold", "over", "run1" and so on, or "step1" and so on
	// (an escalation that is in force).
	// Beside a balance it is "credit", for all that has been added, or "topup-" and the hash of one top-up's id.
	Kind string
	// Caller has one value for each expression in the limit's `per`. A value that is stored as a hash reads "#…".
	Caller []string
	// Used is in whole units. For a bucket, it is the tokens that are missing, rounded up.
	Used int64
	// Allow is the caller's allowance, or -1 if that depends on more than who the caller is.
	// For a balance it is all the credit that has been added.
	Allow int64
	// Unlimited is set for a meter, whose Allow means nothing.
	Unlimited bool
	// Overridden is set if Allow comes from an override.
	Overridden bool
	// Shadow is set if the limit is in shadow mode for this caller.
	Shadow bool
	// ResetAt is when the count is back at zero. It is 0 if that time is not known, or the count is zero now.
	ResetAt int64
}

// Period is what one caller used of one limit, from Start until End.
type Period struct {
	// Limit and Caller are as in Usage.
	Limit      string
	Caller     []string
	Start, End int64
	Used       int64
	// Final is set once Used can no longer change.
	Final bool
	// StoredAs tells apart two periods that are otherwise alike, as from before and after a change of window.
	StoredAs string
}

// Adjustment changes one caller's count.
type Adjustment struct {
	// Limit is the limit's name.
	Limit string
	// Kind is as in Usage. Empty means the limit's own count.
	Kind string
	// Caller is as in Usage. A value that is stored as a hash can be given either as that hash or in the clear.
	Caller []string
	// Used is added to the count or, if Set is true, replaces it.
	Used int64
	Set  bool
	// ResetAt matters only if Set is true. It is the end of the window that Used belongs to, or 0 for the current
	// window. If that time has passed, the adjustment does nothing.
	ResetAt int64
}
