package memory

import (
	"math/bits"

	"github.com/turnike/turnike/internal/step"
)

// evictionPriority says how much would be lost by evicting a counter or a set's member. A full store evicts the lowest
// priorities first. The numbers are part of the stored format.
type evictionPriority uint8

const (
	// removed marks what the store no longer holds.
	removed evictionPriority = 0

	// ordinary, wellUsed and penalty each begin a class of priorities. A priority is its class plus a waitBonus.
	ordinary evictionPriority = 1
	wellUsed evictionPriority = 64
	penalty  evictionPriority = 128

	// kept is never evicted, and is outside the bound.
	kept evictionPriority = 254
	// protected is never evicted.
	protected evictionPriority = 255
)

// shortLifetime is in milliseconds. A counter with no longer than this to live is never wellUsed: it is not a quota.
const shortLifetime = 60_000

// waitBonus orders the priorities within a class. It is the logarithm of the wait that a caller has run up,
// which is the share of its limit that it has used times the milliseconds for which that use lasts.
func waitBonus(share float64, lifetime int64) evictionPriority {
	wait := min(share*float64(max(lifetime, 0)), step.Max)
	return evictionPriority(bits.Len64(uint64(wait)))
}

// cellPriority returns the priority of the cell at index i after a program has run. The cell has lifetime milliseconds
// to live, and had the priority previous, which is removed if the cell is new.
//
// A new cell is ordinary however much it uses, unless it is a penalty. A flood of one-off callers writes only new
// cells, so it cannot push out a quota that a returning caller has mostly used.
func cellPriority(p *step.Program, r *step.Result, i int, lifetime int64, previous evictionPriority) evictionPriority {
	cell := &p.Cells[i]
	use := cell.Use(r.Cells[i].State, p.Now)
	if use == 0 {
		return ordinary
	}
	if cell.Penalty {
		return penalty + waitBonus(1, lifetime)
	}
	capacity := cellCapacity(p, r, i)
	if capacity == 0 {
		return max(previous, ordinary+waitBonus(1, lifetime))
	}

	use = min(use, capacity)
	oneUnit := max(cell.Scale, 1) // A bucket counts in parts of a token.
	returning := previous != removed && use > oneUnit
	halfUsed := 2*use >= capacity

	class := ordinary
	if returning && halfUsed && lifetime > shortLifetime {
		class = wellUsed
	}
	return class + waitBonus(float64(use)/float64(capacity), lifetime)
}

// cellCapacity returns the capacity of the cell at index i, or 0 if it is unknown.
// It takes that from the cell's first test that ran and could fail, or else from the cell's CapacityHint.
func cellCapacity(p *step.Program, r *step.Result, i int) int64 {
	for t := range p.Tests {
		test := &p.Tests[t]
		ran := r.Tests[t].Passed || r.Tests[t].Failed
		if test.Cell == i && ran && test.Capacity < step.Max {
			return max(test.Capacity, 1)
		}
	}
	return p.Cells[i].CapacityHint
}
