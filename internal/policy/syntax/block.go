package syntax

import (
	"cmp"
	"slices"
)

// IsBlock reports whether the rule holds other rules, and is not a limit.
func (r *Rule) IsBlock() bool { return r.Limits != nil || r.First != nil }

// Inner returns the rules directly inside a block, or a limit's alternatives.
func (r *Rule) Inner() []Rule { return slices.Concat(r.Limits, r.First, r.Otherwise) }

// Inherit returns the settings, with those that they leave out taken from outer.
func (s *Settings) Inherit(outer *Settings) Settings {
	merged := Settings{
		Per:     s.Per,
		Headers: s.Headers,
		Cost:    cmp.Or(s.Cost, outer.Cost),
		Rank:    cmp.Or(s.Rank, outer.Rank),
		Window:  cmp.Or(s.Window, outer.Window),
		Zone:    cmp.Or(s.Zone, outer.Zone),
		Renews:  cmp.Or(s.Renews, outer.Renews),
		Timeout: cmp.Or(s.Timeout, outer.Timeout),
		Spend:   cmp.Or(s.Spend, outer.Spend),
		Refund:  cmp.Or(s.Refund, outer.Refund),
		Charge:  cmp.Or(s.Charge, outer.Charge),
		Reserve: cmp.Or(s.Reserve, outer.Reserve),
		Shadow:  cmp.Or(s.Shadow, outer.Shadow),
		Outage:  cmp.Or(s.Outage, outer.Outage),
		Keep:    cmp.Or(s.Keep, outer.Keep),
		Delay:   cmp.Or(s.Delay, outer.Delay),
		Sync:    cmp.Or(s.Sync, outer.Sync),
		Refuse:  cmp.Or(s.Refuse, outer.Refuse),
	}
	// An empty list is not left out: it means "none".
	if s.Per == nil {
		merged.Per = outer.Per
	}
	if s.Headers == nil {
		merged.Headers = outer.Headers
	}
	return merged
}
