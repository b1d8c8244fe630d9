package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/turnike/turnike/internal/step"
)

const (
	// Random programs share the keys "0" to "7". A key's number decides its kind, so there are two keys of each kind.
	randomKeys = 8
	// randomWindow is the unit of every window and lease, in milliseconds. It is short, so that cells often expire.
	randomWindow   = 20
	randomLeaseIDs = 12
)

var randomKinds = []step.Kind{step.Counter, step.Sliding, step.Bucket, step.Leases}

// Random makes valid programs, which a test runs on two stores to compare the results. A seed always gives the same
// programs.
//
// The programs share a few keys. Most of their numbers are small, so that limits are often met exactly, and some are
// huge, to show any rounding. The clock moves on by a few milliseconds a program, and each program's time is a little
// behind it, as with replicas whose clocks differ.
type Random struct {
	rand   *rand.Rand
	domain string
	clock  int64
	last   *step.Program
}

// NewRandom returns a Random whose programs have a domain that is unique to the seed.
func NewRandom(seed uint64) *Random {
	return &Random{rand: rand.New(rand.NewPCG(seed, 0)), domain: fmt.Sprint("random-", seed), clock: Start}
}

// Probe returns a program that reads every key and writes nothing. Its time is before that of any other program,
// so it sees even the state that has since expired.
func (r *Random) Probe() *step.Program {
	p := &step.Program{Now: Start - 100, Domain: r.domain}
	for key := range randomKeys {
		p.AddCell(r.cell(key, p.Now))
	}
	return p
}

// Next returns a new program.
func (r *Random) Next() *step.Program {
	if r.last != nil && r.oneIn(3) {
		r.last = r.variantOf(r.last)
	} else {
		r.last = r.newProgram()
	}
	return r.last
}

func (r *Random) newProgram() *step.Program {
	r.clock += r.rand.Int64N(12)
	lag := r.rand.Int64N(10)
	p := &step.Program{Now: r.clock - lag, Domain: r.domain}
	if r.oneIn(5) {
		r.addPlainLimits(p)
	} else {
		r.addAnySteps(p)
	}
	return p
}

// addPlainLimits adds counters and buckets with one test each, and perhaps a counter that is only added to.
// A store may have a fast path for such a program.
func (r *Random) addPlainLimits(p *step.Program) {
	halves := r.distinct(3, randomKeys/2)
	for i, half := range halves {
		key := 2 * half // The even keys are the counters and buckets.
		if i == len(halves)-1 && r.oneIn(2) {
			p.AddWrite(step.Write{Op: step.Add, Cell: p.AddCell(r.cell(key, p.Now)), N: r.number()})
			return
		}
		p.AddTest(step.Test{
			Cell:     p.AddCell(r.cell(key, p.Now)),
			Need:     r.number(),
			Capacity: r.number(),
			Rank:     uint8(r.rand.IntN(8)),
			Take:     !r.oneIn(8),
		})
	}
}

// addAnySteps adds up to four each of cells, tests and writes.
func (r *Random) addAnySteps(p *step.Program) {
	for _, key := range r.distinct(4, randomKeys) {
		p.AddCell(r.cell(key, p.Now))
	}
	for range r.between(0, 4) {
		p.AddTest(r.test(p))
	}
	for range r.between(0, 4) {
		p.AddWrite(r.write(p))
	}
}

// variantOf returns a copy of a program with new lease ids and at most one other change.
// It catches a store that takes a program for an earlier one that was nearly the same.
func (r *Random) variantOf(original *step.Program) *step.Program {
	p := *original
	p.Cells = slices.Clone(p.Cells)
	p.Writes = slices.Clone(p.Writes)
	for i := range p.Writes {
		p.Writes[i].ID = r.leaseID(p.Writes[i].Op)
	}

	switch r.rand.IntN(4) {
	case 0:
		p.Now++
	case 1:
		key := int(p.Cells[0].Key[0] - '0')
		p.Cells[0] = r.cell(key, p.Now)
	}
	return &p
}

// cell returns the cell of a key's number, with random settings.
func (r *Random) cell(key int, now int64) step.Cell {
	cell := step.Cell{
		Key:  []byte{'0' + byte(key)},
		Kind: randomKinds[key%len(randomKinds)],
		End:  windowStart(now, randomWindow) + randomWindow*r.rand.Int64N(6),
	}
	switch cell.Kind {
	case step.Sliding:
		cell.WindowLength = randomWindow * int64(key)
		cell.End = windowStart(now, cell.WindowLength) + cell.WindowLength
	case step.Bucket:
		cell.Rate = 1
		cell.Scale = 7
		if r.oneIn(4) {
			cell.Rate = r.positiveNumber()
			cell.Scale = r.positiveNumber()
		}
	case step.Counter, step.Leases:
	}
	return cell
}

// windowStart returns when the window that holds now began, for windows of a length that are counted from time 0.
func windowStart(now, length int64) int64 { return now - now%length }

// test returns a test that may come next in p.
func (r *Random) test(p *step.Program) step.Test {
	test := step.Test{
		Cell:      r.between(step.NoCell, len(p.Cells)-1),
		Need:      r.number(),
		Capacity:  r.number(),
		Wait:      r.rand.Int64N(2) * r.rand.Int64N(60), // Half of the waits are 0.
		If:        r.condition(len(p.Tests)),
		Rank:      uint8(r.rand.IntN(3)),
		Retryable: r.oneIn(10),
	}
	mayTake := test.Cell != step.NoCell && p.Cells[test.Cell].Kind != step.Leases
	test.Take = mayTake && !r.oneIn(3)
	if mayTake && p.Cells[test.Cell].Kind == step.Counter && r.oneIn(2) {
		test.RaisedBy = step.Ref(r.between(0, len(p.Tests)))
	}
	return test
}

// write returns a write that may come next in p.
func (r *Random) write(p *step.Program) step.Write {
	write := step.Write{
		Cell: r.rand.IntN(len(p.Cells)),
		N:    r.number(),
		If:   r.condition(len(p.Tests)),
		On:   step.AdmissionOrRefusal,
	}
	if r.oneIn(2) {
		write.On.First = step.Ref(r.between(0, len(p.Tests)))
		write.On.Last = write.On.First + step.Ref(r.between(0, 1))
	}

	cell := p.Cells[write.Cell]
	switch cell.Kind {
	case step.Leases:
		write.Op = r.oneOf(step.Lease, step.Lease, step.Lease, step.Drop)
		write.ID = r.leaseID(write.Op)
		return write
	case step.Counter:
		write.Op = r.oneOf(step.Add, step.Add, step.AddAndExtend, step.Clear)
		if len(p.Tests) > 0 && r.oneIn(4) {
			write.ExtendBy = r.term(len(p.Tests))
		}
	case step.Sliding, step.Bucket:
		write.Op = step.Add
	}

	if r.oneIn(4) {
		write.N = -write.N
	}
	if r.oneIn(4) {
		windowsBack := r.rand.Int64N(3)
		write.OnlyWindow = cell.End - cell.WindowLength*windowsBack
	}
	return write
}

// condition returns a condition on the tests numbered up to lastTest.
func (r *Random) condition(lastTest int) step.If {
	var condition step.If
	for i := range condition {
		if r.oneIn(3) {
			condition[i] = step.Ref(r.between(-lastTest, lastTest))
		}
	}
	return condition
}

// term returns a duration that depends on one of the tests numbered up to lastTest.
func (r *Random) term(lastTest int) step.PayOffTime {
	return step.PayOffTime{
		Test: step.Ref(r.between(1, lastTest)),
		Add:  r.number() - 3, // Some are negative.
		Mul:  r.number(),
		Div:  r.positiveNumber(),
	}
}

// leaseID returns the ID for a write. Every Lease has one, and half of the Drops.
func (r *Random) leaseID(op step.Op) string {
	if op == step.Lease || (op == step.Drop && r.oneIn(2)) {
		return fmt.Sprint("id", r.rand.IntN(randomLeaseIDs))
	}
	return ""
}

// number returns an amount from 0 to step.Max. Three quarters of them are below 8.
func (r *Random) number() int64 {
	switch r.rand.IntN(20) {
	case 0:
		return step.Max - r.rand.Int64N(3)
	case 1:
		return r.rand.Int64N(step.Max >> r.rand.IntN(40))
	case 2, 3, 4:
		return r.rand.Int64N(300)
	default:
		return r.rand.Int64N(8)
	}
}

func (r *Random) positiveNumber() int64 { return max(r.number(), 1) }

// oneIn is true once in n calls, on average.
func (r *Random) oneIn(n int) bool { return r.rand.IntN(n) == 0 }

// oneOf picks an operation. To make one more likely, repeat it.
func (r *Random) oneOf(ops ...step.Op) step.Op { return ops[r.rand.IntN(len(ops))] }

// between returns a number from low to high, inclusive.
func (r *Random) between(low, high int) int { return low + r.rand.IntN(high-low+1) }

// distinct returns from 1 to maxCount different numbers that are each less than below.
func (r *Random) distinct(maxCount, below int) []int {
	shuffled := r.rand.Perm(below)
	return shuffled[:r.between(1, maxCount)]
}
