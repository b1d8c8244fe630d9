package storetest

import "github.com/turnike/turnike/internal/step"

// programCases are about how a program's tests and writes work together.
var programCases = []testCase{
	{"all or nothing", func(t *timeline) {
		c := cells{counter("wide", 1000), bucket(1, 1), leases(1000), counter("narrow", 1000)}
		takes := tests{
			{Cell: 0, Need: 1, Capacity: 9, Rank: 1, Take: true},
			{Cell: 1, Need: 1, Capacity: 9, Rank: 1, Take: true},
			{Cell: 3, Need: 1, Capacity: 1, Rank: 1, Take: true},
		}
		t.run(c, takes, writes{{Op: step.Lease, Cell: 2, ID: "a"}}).wantAdmitted()
		t.run(c, takes, writes{{Op: step.Lease, Cell: 2, ID: "b"}}).wantRefused(3, 1000)
		for _, cell := range c {
			t.wantUse(cell, 1)
		}
	}},

	{"the lowest rank answers, then the longest wait, then the first", func(t *timeline) {
		// The counter empties in 300 ms, the bucket in 400 and the sliding counter in 2000.
		c := cells{counter("c", 300), bucket(1, 1), sliding(1000, 1000), leases(1000)}
		t.run(c, nil, writes{{Cell: 0, N: 1}, {Cell: 1, N: 400}, {Cell: 2, N: 4}})

		fail := func(cell int, rank uint8, wait int64) step.Test {
			return step.Test{Cell: cell, Need: 1, Capacity: 0, Rank: rank, Wait: wait}
		}
		t.wantRefusedBy(2, 300, c, tests{fail(1, 2, 0), fail(0, 1, 0), fail(2, 255, 0)})
		t.wantRefusedBy(2, 400, c, tests{fail(0, 1, 0), fail(1, 1, 0), fail(3, 1, 399)})
		t.wantRefusedBy(1, 400, c, tests{fail(step.NoCell, 1, 400), fail(1, 1, 0), fail(3, 1, 400)})
		t.wantRefusedBy(2, 2000, c, tests{fail(3, 1, 1999), fail(2, 1, 0), fail(step.NoCell, 0, 9999)})
		t.wantRefusedBy(2, 2001, c, tests{fail(2, 1, 0), fail(3, 1, 2001)})
	}},

	{"waits round up before they are compared", func(t *timeline) {
		t.write(sliding(1000, 1000), step.Write{N: 7})
		t.write(bucket(3, 1), step.Write{N: 7})

		// Two waits tie if the first test is the answer in either order.
		wantTie := func(cell step.Cell, wait int64) {
			calculated := step.Test{Capacity: 3, Rank: 1}
			fixed := step.Test{Cell: step.NoCell, Need: 1, Rank: 1, Wait: wait}
			t.wantRefusedBy(1, wait, cells{cell}, tests{calculated, fixed})
			t.wantRefusedBy(1, wait, cells{cell}, tests{fixed, calculated})
		}
		wantTie(bucket(3, 1), 2)
		wantTie(sliding(1000, 1000), 1572)
		t.at(1000)
		wantTie(sliding(2000, 1000), 572)
	}},

	{"rank 0 only looks, and takes only if it passed", func(t *timeline) {
		for range 3 {
			t.run(cells{counter("c", 1000)}, tests{{Need: 1, Capacity: 2, Take: true}}, nil).wantAdmitted()
		}
		t.wantUse(counter("c", 1000), 2)
	}},

	{"conditions choose between alternatives", func(t *timeline) {
		pool := counter("pool", 1000)
		reserve := counter("reserve", 1000)
		tally := counter("tally", 1000)
		c := cells{pool, reserve, tally}
		poolThenReserve := tests{
			{Cell: 0, Need: 1, Capacity: 1, Take: true},
			{Cell: 1, Need: 1, Capacity: 1, Rank: 1, Take: true, If: step.If{-1}},
		}
		addToTally := writes{
			{Cell: 2, N: 1, If: step.If{-1, -2}, On: step.AdmissionOrRefusal}, // if neither has room
			{Cell: 2, N: 10, If: step.If{1, -2}},                              // if the pool has room
		}

		first := t.run(c, poolThenReserve, addToTally)
		first.wantAdmitted().wantRan(false, true)
		wantEqual(t, "the skipped test", first.Tests[1], step.Verdict{})
		t.wantUse(reserve, 0)

		t.run(c, poolThenReserve, addToTally).wantAdmitted().wantRan(false, false)
		t.run(c, poolThenReserve, addToTally).wantRefused(2, 1000).wantRan(true, false)
		t.wantUse(pool, 1)
		t.wantUse(reserve, 1)
		t.wantUse(tally, 11)
	}},

	{"tests see no writes", func(t *timeline) {
		take := step.Test{Need: 2, Capacity: 3, Rank: 1, Take: true}
		t.run(cells{counter("c", 1000)}, tests{take, take}, writes{{N: -1}}).wantAdmitted()
		t.wantUse(counter("c", 1000), 3)
	}},

	{"a retryable answer writes nothing", func(t *timeline) {
		c := counter("c", 1000)
		alwaysAdd := writes{{N: 1, On: step.AdmissionOrRefusal}}
		retryable := step.Test{Cell: step.NoCell, Need: 1, Rank: 2, Wait: 5, Retryable: true}
		final := step.Test{Cell: step.NoCell, Need: 1, Rank: 1}

		t.run(cells{c}, tests{retryable}, alwaysAdd).wantRefused(1, 5).wantRan(false)
		t.wantUse(c, 0)
		t.run(cells{c}, tests{retryable, final}, alwaysAdd).wantRefused(2, 0).wantRan(true)
		t.wantUse(c, 1)
	}},

	{"an end can depend on what a test saw", func(t *timeline) {
		hold := counter("hold", 0)
		pool := counter("pool", 1000)
		readPool := tests{{Cell: 1}}
		t.write(pool, step.Write{N: 100_000})

		later := step.PayOffTime{Test: 1, Add: 1_000_000, Mul: 1000, Div: 630_000}
		t.run(cells{hold, pool}, readPool, writes{{N: 1, ExtendBy: later}})
		t.wantUse(hold, 1).wantEnd(1747)

		later.Add = 1_160_000
		t.run(cells{hold, pool}, readPool, writes{{Op: step.AddAndExtend, ExtendBy: later}})
		t.wantUse(hold, 1).wantEnd(2000)
	}},
}

// wantRefusedBy runs some tests, and checks which of them is the answer and what its wait is. It also checks that the
// store chose its writes by the same answer: each possible answer has a write that adds answer+1 to an extra counter.
func (t *timeline) wantRefusedBy(want step.Ref, wait int64, c cells, ts tests) {
	t.Helper()
	extra := counter("extra", 1_000_000)
	var onePerAnswer writes
	for answer := range step.Ref(len(ts) + 1) {
		write := step.Write{Cell: len(c), N: int64(answer) + 1, On: step.RefusalBy(answer, answer)}
		onePerAnswer = append(onePerAnswer, write)
	}

	t.run(append(c, extra), ts, onePerAnswer).wantRefused(want, wait)
	t.wantUse(extra, int64(want)+1)
	t.write(extra, step.Write{Op: step.Clear})
}
