package step

import (
	"math/big"
	"math/rand/v2"
	"testing"
)

// The suite in storetest checks what programs do, by example. These tests check the general rules on random states.

// eachState calls check with many random counters, sliding counters and buckets, each with some use at now.
func eachState(check func(random *rand.Rand, c Cell, s State, now int64)) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		now := 1_800_000_000_000 + random.Int64N(1e9)
		c := Cell{Kind: Kind(random.IntN(3)), WindowLength: 1 + random.Int64N(1<<random.IntN(28)), Rate: 1 + random.Int64N(1000), Scale: 1 + random.Int64N(4000)}
		s := State{Time: windowEnd(c, now), Used: 1 + random.Int64N(1<<random.IntN(24))}
		switch c.Kind {
		case Sliding:
			s.Extra = random.Int64N(1 << random.IntN(24))
		case Bucket:
			s.Time, s.Extra = now, c.Scale
		case Counter, Leases:
		}
		c.End = windowEnd(c, now)
		check(random, c, s, now)
	}
}

func windowEnd(c Cell, now int64) int64 { return now - now%c.WindowLength + c.WindowLength }

func useAt(c Cell, s State, now int64) int64 {
	c.End = windowEnd(c, now)
	return c.Use(c.advance(s, now), now)
}

func TestAWaitIsEnoughAndNoLonger(t *testing.T) {
	eachState(func(random *rand.Rand, c Cell, s State, now int64) {
		room := random.Int64N(c.Use(s, now))
		wait := c.Wait(s, room, now)
		if before, after := useAt(c, s, now+wait-1), useAt(c, s, now+wait); before <= room || after > room {
			t.Fatalf("%+v with %+v at %d: a wait of %d for room %d goes from %d to %d", c, s, now, wait, room, before, after)
		}
	})
}

func TestAStateIsEmptyFromItsExpiryAndNoSooner(t *testing.T) {
	eachState(func(_ *rand.Rand, c Cell, s State, _ int64) {
		expiry := c.Expiry(s)
		if before, after := useAt(c, s, expiry-1), useAt(c, s, expiry); before == 0 || after != 0 {
			t.Fatalf("%+v with %+v: the use goes from %d to %d at %d", c, s, before, after, expiry)
		}
	})
}

func TestRescalingABucketRoundsUpByLessThanAPart(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20_000 {
		s := State{Time: 1, Used: random.Int64N(1 << 32), Extra: 1 + random.Int64N(1<<random.IntN(20))}
		c := Cell{Kind: Bucket, Rate: 1, Scale: 1 + random.Int64N(1<<random.IntN(20))}
		got := c.advance(s, 1).Used
		if exact := big.NewRat(s.Used*c.Scale, s.Extra); big.NewRat(got, 1).Cmp(exact) < 0 || big.NewRat(got-1, 1).Cmp(exact) >= 0 {
			t.Fatalf("%+v at a scale of %d has %d parts, want %s rounded up", s, c.Scale, got, exact)
		}
	}
}

func TestAResultKeepsNothingOfTheLastProgram(t *testing.T) {
	p := &Program{Now: 1, Cells: []Cell{{End: 9}}, Tests: []Test{{Need: 1, Rank: 1}}, Writes: []Write{{N: 1, On: AdmissionOrRefusal}}}
	var r Result
	r.Reset(p)
	Run(p, &r)
	if r.RefusedBy != 1 || !r.Ran[0] || !r.Cells[0].Changed {
		t.Fatalf("the result is %+v", r)
	}
	r.Reset(p)
	if !r.Admitted() || r.Ran[0] || r.Cells[0] != (CellResult{}) || r.Tests[0] != (Verdict{}) {
		t.Errorf("after a reset the result is %+v", r)
	}
}
