package step

// CopyUse says when a replica may run a program on its own copy of the cells, in place of the shared store.
// The memory store ignores it. The embedded store treats a disk that fails or is slow as an outage, and its own memory
// as the copy.
type CopyUse uint8

const (
	// CopyNeverDecides is for a program that only the store may run, such as an operator's.
	CopyNeverDecides CopyUse = iota
	// CopyOnlyRefuses lets the copy refuse, and only the store admit.
	CopyOnlyRefuses
	// CopyDecidesUnlessDown lets the copy decide when the store is slow, but not when it is down.
	// A program whose cells all have Sync does not wait for the store, so the copy decides it even in an outage.
	CopyDecidesUnlessDown
	// CopyDecidesEvenInOutage lets the copy decide in an outage too.
	CopyDecidesEvenInOutage
)

// Allows reports whether a result from a replica's copy may be used when the store has given no answer.
func (c CopyUse) Allows(basis Basis, admitted bool) bool {
	switch c {
	case CopyOnlyRefuses:
		return !admitted
	case CopyDecidesUnlessDown:
		return basis != Outage
	default:
		return c == CopyDecidesEvenInOutage
	}
}

// Basis says where a result comes from: from the store or, for one of four reasons, from a replica's copy.
type Basis uint8

const (
	// FromStore, the zero value, means that the copy did not decide.
	FromStore Basis = iota
	// SyncsLater is for a program whose cells all have a Sync interval. The store hears of it at the next exchange.
	SyncsLater
	// Repeated is for a caller that the store has just refused again and again.
	Repeated
	// Slow is for a store that could not answer in time, because of load or distance.
	Slow
	// Outage is for any failure but slowness: the store is down or full, or could not run this program.
	Outage
	// BasisCount is the number of Basis values.
	BasisCount
)

// DecidedAlone reports whether the copy decided because the store was slow or down.
func (b Basis) DecidedAlone() bool { return b == Slow || b == Outage }

// Undecided is a result's RefusedBy if the store gave no answer and CopyUse forbade the copy's answer.
// Run never sets it.
const Undecided Ref = -1

// WaiveInOutage keeps the tests that have PassInOutage from refusing.
func (p *Program) WaiveInOutage() {
	for i := range p.Tests {
		if p.Tests[i].PassInOutage {
			p.Tests[i].Rank = 0
		}
	}
}
