package model

// Usage is one stored count, as an operator sees it.
type Usage struct {
	Limit string
	// Kind is "window", "bucket", "concurrent", "open", "cooldown" or "penalty", or for the state
	// beside a window's count: "hold", "step1" and so on (an escalation in force), "run1" and so on, and "over".
	Kind string
	// Caller has one value for each expression in the limit's per. One that is stored hashed reads "#…".
	Caller []string
	// Used is in whole units; for a bucket it is the tokens that are missing, rounded up.
	Used int64
	// Allow is what the caller may use, or -1 if that depends on more than who the caller is.
	Allow int64
	// Overridden is set if Allow comes from an override.
	Overridden bool
	// ResetAt is when the count is empty again, or 0 if that is not known or it is empty.
	ResetAt int64
}

// Adjustment changes one caller's count. A caller's value may be given in the clear or as Usage shows it.
type Adjustment struct {
	Limit string
	// Kind may be empty, for the limit's own count.
	Kind   string
	Caller []string
	// Used is added to the count or, with Set, replaces it.
	Used int64
	Set  bool
	// ResetAt, with Set, is the end of the window that Used belongs to, or 0 for the present one.
	// If it has passed, the adjustment does nothing.
	ResetAt int64
}
