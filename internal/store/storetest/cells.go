package storetest

import (
	"fmt"

	"github.com/turnike/turnike/internal/step"
)

var counterCases = []testCase{
	{"a counter holds its first instant and not its last", func(t *timeline) {
		t.take(counter("c", 1000), 2, 3).wantAdmitted().wantEnd(1000)
		t.at(400).take(counter("c", 1400), 2, 3).wantRefused(1, 600)
		t.take(counter("c", 1400), 1, 3).wantAdmitted().wantEnd(1000)
		t.at(999).take(counter("c", 1999), 1, 3).wantRefused(1, 1)
		t.at(1000).take(counter("c", 2000), 3, 3).wantAdmitted().wantEnd(2000)
		t.take(counter("c", 2000), 1, 4).wantAdmitted()
	}},

	{"a need that can never fit waits a window and opens none", func(t *timeline) {
		t.take(counter("c", 1000), 4, 3).wantRefused(1, 1000)
		t.take(counter("c", 1000), 0, 3).wantAdmitted()
		t.at(500).take(counter("c", 1500), 1, 3).wantAdmitted().wantEnd(1500)
	}},

	{"a refund goes only to its window, and leaves it open", func(t *timeline) {
		refund := step.Write{N: -5, OnlyWindow: Start + 1000}
		t.write(counter("c", 1000), step.Write{N: -1})
		t.take(counter("c", 1000), 2, 3)
		t.at(10).write(counter("c", 1010), refund).wantRan(true)
		t.wantUse(counter("c", 1010), 0).wantEnd(1000)
		t.at(1000).take(counter("c", 2000), 2, 3)
		t.write(counter("c", 2000), refund).wantRan(false)
		t.wantUse(counter("c", 2000), 2)
	}},

	{"push only lengthens, and clear empties", func(t *timeline) {
		t.write(counter("c", 500), step.Write{Op: step.AddAndExtend})
		t.write(counter("c", 100), step.Write{Op: step.AddAndExtend, N: 1})
		t.write(counter("c", 50), step.Write{Op: step.AddAndExtend, N: 1})
		t.wantUse(counter("c", 0), 2).wantEnd(100)
		t.write(counter("c", 900), step.Write{Op: step.AddAndExtend})
		t.write(counter("c", 0), step.Write{Op: step.Clear, OnlyWindow: Start + 100}).wantRan(false)
		t.at(899).wantUse(counter("c", 0), 2).wantEnd(900)
		t.write(counter("c", 0), step.Write{Op: step.Clear, OnlyWindow: Start + 900}).wantRan(true)
		t.wantUse(counter("c", 0), 0)
		t.write(counter("c", 2000), step.Write{N: 5}, step.Write{Op: step.Clear}, step.Write{N: 1})
		t.wantUse(counter("c", 0), 1).wantEnd(2000)
	}},
}

var slidingCases = []testCase{
	{"a sliding counter weighs in the window before", func(t *timeline) {
		first := sliding(60_000, 60_000)
		second := sliding(120_000, 60_000)
		t.at(59_000).take(first, 60, 60).wantAdmitted()
		t.take(first, 1, 60).wantRefused(1, 2000)
		t.at(60_999).take(second, 1, 60).wantRefused(1, 1)
		t.at(61_000).take(second, 1, 60).wantAdmitted()
		t.at(90_000).wantUse(second, 31)
		t.take(second, 39, 60).wantRefused(1, 10_000)
		t.at(179_999).wantUse(sliding(180_000, 60_000), 1)
		t.at(180_000).wantUse(sliding(240_000, 60_000), 0)
	}},

	{"a sliding refund reaches the window before, and no further", func(t *timeline) {
		refund := step.Write{N: -4, OnlyWindow: Start + 1000}
		t.take(sliding(1000, 1000), 10, 10)
		t.at(1000).write(sliding(2000, 1000), refund).wantRan(true)
		t.wantUse(sliding(2000, 1000), 6)
		t.take(sliding(2000, 1000), 4, 10).wantAdmitted()
		t.at(2000).write(sliding(3000, 1000), refund).wantRan(false)
		t.wantUse(sliding(3000, 1000), 4)
	}},

	{"clear empties a sliding counter's window before, too", func(t *timeline) {
		t.take(sliding(1000, 1000), 8, 8)
		t.at(1500).wantUse(sliding(2000, 1000), 4)
		t.write(sliding(2000, 1000), step.Write{Op: step.Clear})
		t.wantUse(sliding(2000, 1000), 0)
		t.take(sliding(2000, 1000), 8, 8).wantAdmitted()
		t.write(sliding(2000, 1000), step.Write{Op: step.Clear})
		t.at(2000).wantUse(sliding(3000, 1000), 0)
	}},
}

// The amounts in bucketCases are parts of a token. See step.Cell.
var bucketCases = []testCase{
	{"a bucket of 3 a second loses nothing to rounding", func(t *timeline) {
		b := bucket(3, 1000)
		t.take(b, 2000, 2000).wantAdmitted()
		t.take(b, 1000, 2000).wantRefused(1, 334)
		for _, ms := range []int64{334, 667, 1000, 1334, 1667, 2000} {
			t.at(ms-1).take(b, 1000, 2000).wantRefused(1, 1)
			t.at(ms).take(b, 1000, 2000).wantAdmitted()
		}
		t.at(50_000).take(b, 2000, 2000).wantAdmitted()
		t.take(b, 1, 2000).wantRefused(1, 1)
	}},

	{"a bucket of a quarter a second", func(t *timeline) {
		b := bucket(1, 4000)
		t.take(b, 4000, 4000).wantAdmitted()
		t.at(3999).take(b, 4000, 4000).wantRefused(1, 1)
		t.at(4000).take(b, 4000, 4000).wantAdmitted()
		t.write(b, step.Write{N: -1000})
		t.wantUse(b, 3000)
	}},

	{"a bucket keeps its tokens when its rate changes", func(t *timeline) {
		slow := bucket(1, 4000)
		fast := bucket(1, 10)
		t.take(slow, 8000, 8000)
		t.at(1999).take(slow, 1, 8000).wantAdmitted() // 1.5005 tokens are in use.
		t.wantUse(fast, 16)
		t.take(fast, 10, 20).wantRefused(1, 6)
		t.at(2005).take(fast, 10, 20).wantAdmitted()
		t.wantUse(slow, 8000)
	}},
}

var leaseCases = []testCase{
	{"leases lapse, renew and drop", func(t *timeline) {
		hold := func(id string, until int64) outcome {
			hasRoom := step.Test{Need: 1, Capacity: 2, Rank: 1, Wait: 77}
			return t.run(cells{leases(until)}, tests{hasRoom}, writes{{Op: step.Lease, ID: id}})
		}
		set := leases(0)
		hold("a", 500).wantAdmitted()
		hold("a", 100).wantAdmitted()
		hold("b \x00\xff\"", 200).wantAdmitted()
		hold("c", 300).wantRefused(1, 77).wantRan(false)
		t.at(99).wantUse(set, 2)
		t.at(100).wantUse(set, 1)
		hold("c", 300).wantAdmitted()
		t.at(99).wantUse(set, 3) // A clock that is behind still finds the lease "a".
		t.write(set, step.Write{Op: step.Drop, ID: "nobody"}, step.Write{Op: step.Drop, ID: "b \x00\xff\""})
		t.wantUse(set, 2)
		t.at(300).wantUse(set, 0)
	}},

	{"a drop with no id takes the live leases that would lapse first", func(t *timeline) {
		set := leases(0)
		t.write(set, step.Write{Op: step.Drop, N: 5})
		for id, until := range map[string]int64{"lapsed": 10, "b": 100, "a": 100, "c": 200, "d": 300, "e": 400} {
			t.write(leases(until), step.Write{Op: step.Lease, ID: id})
		}
		t.at(10).write(set, step.Write{Op: step.Drop}, step.Write{Op: step.Drop, ID: "a"})
		t.wantUse(set, 4)
		t.write(set, step.Write{Op: step.Drop, N: 2})
		t.wantUse(set, 2)
		t.at(299).wantUse(set, 2)
		t.write(set, step.Write{Op: step.Drop, N: step.Max})
		t.wantUse(set, 0)
	}},
}

// anyKindCases are about several kinds of cell, or about cells whatever their kind.
var anyKindCases = []testCase{
	{"clear empties a counter, a sliding counter and a bucket", func(t *timeline) {
		for _, c := range (cells{counter("c", 1000), sliding(1000, 1000), bucket(1, 1000)}) {
			t.write(c, step.Write{Op: step.Clear}).wantRan(true)
			t.take(c, 5000, 5000).wantAdmitted()
			t.write(c, step.Write{Op: step.Clear}).wantRan(true)
			t.wantUse(c, 0)
			t.take(c, 5000, 5000).wantAdmitted()
			t.take(c, 1, 5000).wantAnswer(1)

			t.run(cells{c}, tests{{Need: 1, Capacity: 9000, Take: true}}, writes{{Op: step.Clear}})
			t.wantUse(c, 0)
		}
	}},

	{"counts are exact up to 2^53", func(t *timeline) {
		for _, c := range (cells{counter("c", 1000), sliding(1000, 1000), bucket(1, 1)}) {
			t.take(c, step.Max-2, step.Max).wantAdmitted()
			t.take(c, 1, step.Max).wantAdmitted()
			t.take(c, 2, step.Max).wantAnswer(1)
			t.wantUse(c, step.Max-1)
			t.write(c, step.Write{N: step.Max})
			t.wantUse(c, step.Max)
			t.write(c, step.Write{N: 7 - step.Max})
			t.wantUse(c, 7)
		}
	}},

	{"a clock that is behind gains nothing, and a look leaves no trace", func(t *timeline) {
		b := bucket(1, 1)
		c := counter("c", 1000)
		t.at(100).take(b, 50, 60)
		t.take(c, 1, 1)
		t.take(sliding(1000, 1000), 9, 9)

		t.at(5000).wantUse(b, 0)
		t.wantUse(c, 0)
		t.wantUse(sliding(6000, 1000), 0)

		t.at(90).take(b, 10, 60).wantAdmitted()
		t.take(b, 1, 60).wantRefused(1, 11)
		t.at(110).wantUse(b, 50)
		t.wantUse(c, 1)
		t.wantUse(sliding(1000, 1000), 9)
	}},

	{"state belongs to its domain and partition", func(t *timeline) {
		for _, domain := range []string{"", "%", "a", "A", "a/01bejj", "a}:", "a%7D%3A", "ü\x00"} {
			for _, partition := range []uint8{0, 1, step.Partitions} {
				t.domain = domain
				t.partition = partition
				t.take(counter("c", 1000), 1, 1).wantAdmitted()
				t.take(counter("c", 1000), 1, 1).wantRefused(1, 1000)
			}
		}
	}},

	{"a program can have thousands of cells", func(t *timeline) {
		var counters cells
		var takes tests
		for i := range 2100 {
			counters = append(counters, counter(fmt.Sprint("c", i), 1000))
			takes = append(takes, step.Test{Cell: i, Need: int64(i), Capacity: step.Max, Rank: 1, Take: true})
		}
		t.run(counters, takes, nil)
		t.run(counters, takes, nil)
		for _, i := range []int{1, 999, 1000, 2099} {
			t.wantUse(counters[i], int64(2*i))
		}
	}},
}
