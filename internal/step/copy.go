package step

// LocalAuthority says what a replica's own copy of the cells may decide when the shared store gives no answer in time.
// A program whose cells all have Sync does not wait for that answer at all, unless it has CopyMayNotDecide.
// No cell of a limit with `outage: refuse` has Sync, since a policy cannot combine the two.
//
// The memory store ignores it. The embedded store treats a disk that fails or is slow as an outage, and its own memory
// as the copy.
type LocalAuthority uint8

const (
	// CopyMayNotDecide is for a program that only the store may run, such as a reset or an import of counts.
	CopyMayNotDecide LocalAuthority = iota
	// CopyMayOnlyRefuse lets the copy refuse, and only the store admit.
	CopyMayOnlyRefuse
	// CopyMayDecideIfSlow lets the copy admit or refuse when the store is slow, but not when it is down.
	CopyMayDecideIfSlow
	// CopyMayDecideIfSlowOrDown lets the copy admit or refuse in an outage too.
	CopyMayDecideIfSlowOrDown
)

// Allows reports whether a result from a replica's copy may be used when the store has given no answer.
func (c LocalAuthority) Allows(basis Basis, admitted bool) bool {
	switch c {
	case CopyMayOnlyRefuse:
		return !admitted
	case CopyMayDecideIfSlow:
		return basis != Outage
	default:
		return c == CopyMayDecideIfSlowOrDown
	}
}

// Basis says where a result comes from: from the store or, for one of four reasons, from a replica's copy.
type Basis uint8

const (
	// FromStore, the zero value, means that the copy did not decide.
	FromStore Basis = iota
	// SyncsLater is for a program whose cells all have a Sync interval. The store hears of it at the next exchange.
	SyncsLater
	// RepeatedRefusal is for a caller that the store has just refused again and again.
	RepeatedRefusal
	// Slow is for a store that could not answer in time, because of load or distance.
	Slow
	// Outage is for any failure but slowness: the store is down or full, or could not run this program.
	Outage
	// BasisCount is the number of Basis values.
	BasisCount
)

// DecidedAlone reports whether the copy decided because the store was slow or down.
func (b Basis) DecidedAlone() bool { return b == Slow || b == Outage }

// Undecided is a result's RefusedBy if the store gave no answer and LocalAuthority forbade the copy's answer.
// Run never sets it.
const Undecided Ref = -1

// WaiveInOutage keeps the tests that have PassInOutage from refusing.
func (p *Program) WaiveInOutage() {
	for i := range p.Tests {
		if p.Tests[i].PassInOutage {
			p.Tests[i].Rank = NeverRefuses
		}
	}
}
