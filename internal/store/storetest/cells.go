package storetest

import (
	"fmt"

	"github.com/turnike/turnike/internal/step"
)

var cellCases = []testCase{
	{"a counter holds its first instant and not its last", func(l *timeline) {
		l.take(counter("c", 1000), 2, 3).admitted().ends(1000)
		l.at(400).take(counter("c", 1400), 2, 3).refused(1, 600)
		l.take(counter("c", 1400), 1, 3).admitted().ends(1000)
		l.at(999).take(counter("c", 1999), 1, 3).refused(1, 1)
		l.at(1000).take(counter("c", 2000), 3, 3).admitted().ends(2000)
		l.take(counter("c", 2000), 1, 4).admitted()
	}},
	{"a need that can never fit waits a window and opens none", func(l *timeline) {
		l.take(counter("c", 1000), 4, 3).refused(1, 1000)
		l.take(counter("c", 1000), 0, 3).admitted()
		l.at(500).take(counter("c", 1500), 1, 3).admitted().ends(1500)
	}},
	{"a refund goes only to its window, and leaves it open", func(l *timeline) {
		refund := step.Write{N: -5, Only: Start + 1000}
		l.write(counter("c", 1000), step.Write{N: -1})
		l.take(counter("c", 1000), 2, 3)
		l.at(10).write(counter("c", 1010), refund).ran(true)
		l.uses(counter("c", 1010), 0).ends(1000)
		l.at(1000).take(counter("c", 2000), 2, 3)
		l.write(counter("c", 2000), refund).ran(false)
		l.uses(counter("c", 2000), 2)
	}},
	{"push only lengthens, and clear empties", func(l *timeline) {
		l.write(counter("c", 500), step.Write{Op: step.Push})
		l.write(counter("c", 100), step.Write{Op: step.Push, N: 1})
		l.write(counter("c", 50), step.Write{Op: step.Push, N: 1})
		l.uses(counter("c", 0), 2).ends(100)
		l.write(counter("c", 900), step.Write{Op: step.Push})
		l.write(counter("c", 0), step.Write{Op: step.Clear, Only: Start + 100}).ran(false)
		l.at(899).uses(counter("c", 0), 2).ends(900)
		l.write(counter("c", 0), step.Write{Op: step.Clear, Only: Start + 900}).ran(true)
		l.uses(counter("c", 0), 0)
		l.write(counter("c", 2000), step.Write{N: 5}, step.Write{Op: step.Clear}, step.Write{N: 1})
		l.uses(counter("c", 0), 1).ends(2000)
	}},
	{"clear empties a counter, a sliding counter and a bucket", func(l *timeline) {
		for _, c := range (cells{counter("c", 1000), sliding(1000, 1000), bucket(1, 1000)}) {
			l.write(c, step.Write{Op: step.Clear}).ran(true)
			l.take(c, 5000, 5000).admitted()
			l.write(c, step.Write{Op: step.Clear}).ran(true)
			l.uses(c, 0)
			l.take(c, 5000, 5000).admitted()
			l.equal("the answer", l.take(c, 1, 5000).Answer, 1)
			l.run(cells{c}, tests{{Need: 1, Limit: 9000, Take: true}}, writes{{Op: step.Clear}})
			l.uses(c, 0)
		}
	}},
	{"clear empties a sliding counter's window before, too", func(l *timeline) {
		l.take(sliding(1000, 1000), 8, 8)
		l.at(1500).uses(sliding(2000, 1000), 4)
		l.write(sliding(2000, 1000), step.Write{Op: step.Clear})
		l.uses(sliding(2000, 1000), 0)
		l.take(sliding(2000, 1000), 8, 8).admitted()
		l.write(sliding(2000, 1000), step.Write{Op: step.Clear})
		l.at(2000).uses(sliding(3000, 1000), 0)
	}},
	{"counts are exact up to 2^53", func(l *timeline) {
		for _, c := range (cells{counter("c", 1000), sliding(1000, 1000), bucket(1, 1)}) {
			l.take(c, step.Max-2, step.Max).admitted()
			l.take(c, 1, step.Max).admitted()
			l.equal("the answer", l.take(c, 2, step.Max).Answer, 1)
			l.uses(c, step.Max-1)
			l.write(c, step.Write{N: step.Max})
			l.uses(c, step.Max)
			l.write(c, step.Write{N: 7 - step.Max})
			l.uses(c, 7)
		}
	}},
	{"a sliding counter weighs in the window before", func(l *timeline) {
		first, second := sliding(60_000, 60_000), sliding(120_000, 60_000)
		l.at(59_000).take(first, 60, 60).admitted()
		l.take(first, 1, 60).refused(1, 2000)
		l.at(60_999).take(second, 1, 60).refused(1, 1)
		l.at(61_000).take(second, 1, 60).admitted()
		l.at(90_000).uses(second, 31)
		l.take(second, 39, 60).refused(1, 10_000)
		l.at(179_999).uses(sliding(180_000, 60_000), 1)
		l.at(180_000).uses(sliding(240_000, 60_000), 0)
	}},
	{"a sliding refund reaches the window before, and no further", func(l *timeline) {
		refund := step.Write{N: -4, Only: Start + 1000}
		l.take(sliding(1000, 1000), 10, 10)
		l.at(1000).write(sliding(2000, 1000), refund).ran(true)
		l.uses(sliding(2000, 1000), 6)
		l.take(sliding(2000, 1000), 4, 10).admitted()
		l.at(2000).write(sliding(3000, 1000), refund).ran(false)
		l.uses(sliding(3000, 1000), 4)
	}},
	{"a bucket of 3 a second loses nothing to rounding", func(l *timeline) {
		b := bucket(3, 1000)
		l.take(b, 2000, 2000).admitted()
		l.take(b, 1000, 2000).refused(1, 334)
		for _, ms := range []int64{334, 667, 1000, 1334, 1667, 2000} {
			l.at(ms-1).take(b, 1000, 2000).refused(1, 1)
			l.at(ms).take(b, 1000, 2000).admitted()
		}
		l.at(50_000).take(b, 2000, 2000).admitted()
		l.take(b, 1, 2000).refused(1, 1)
	}},
	{"a bucket of a quarter a second", func(l *timeline) {
		b := bucket(1, 4000)
		l.take(b, 4000, 4000).admitted()
		l.at(3999).take(b, 4000, 4000).refused(1, 1)
		l.at(4000).take(b, 4000, 4000).admitted()
		l.write(b, step.Write{N: -1000})
		l.uses(b, 3000)
	}},
	{"a bucket keeps its tokens when its rate changes", func(l *timeline) {
		slow, fast := bucket(1, 4000), bucket(1, 10)
		l.take(slow, 8000, 8000)
		l.at(1999).take(slow, 1, 8000).admitted() // 1.5005 tokens are in use.
		l.uses(fast, 16)
		l.take(fast, 10, 20).refused(1, 6)
		l.at(2005).take(fast, 10, 20).admitted()
		l.uses(slow, 8000)
	}},
	{"a clock that is behind gains nothing, and a look leaves no trace", func(l *timeline) {
		b, c := bucket(1, 1), counter("c", 1000)
		l.at(100).take(b, 50, 60)
		l.take(c, 1, 1)
		l.take(sliding(1000, 1000), 9, 9)
		l.at(5000).uses(b, 0)
		l.uses(c, 0)
		l.uses(sliding(6000, 1000), 0)
		l.at(90).take(b, 10, 60).admitted()
		l.take(b, 1, 60).refused(1, 11)
		l.at(110).uses(b, 50)
		l.uses(c, 1)
		l.uses(sliding(1000, 1000), 9)
	}},
	{"leases lapse, renew and drop", func(l *timeline) {
		hold := func(id string, until int64) outcome {
			return l.run(cells{leases(until)}, tests{{Need: 1, Limit: 2, Rank: 1, Wait: 77}}, writes{{Op: step.Lease, ID: id}})
		}
		set := leases(0)
		hold("a", 500).admitted()
		hold("a", 100).admitted()
		hold("b \x00\xff\"", 200).admitted()
		hold("c", 300).refused(1, 77).ran(false)
		l.at(99).uses(set, 2)
		l.at(100).uses(set, 1)
		hold("c", 300).admitted()
		l.at(99).uses(set, 3) // A clock that is behind still finds the first.
		l.write(set, step.Write{Op: step.Drop, ID: "nobody"}, step.Write{Op: step.Drop, ID: "b \x00\xff\""})
		l.uses(set, 2)
		l.at(300).uses(set, 0)
	}},
	{"a drop with no id takes the live leases that would lapse first", func(l *timeline) {
		set := leases(0)
		l.write(set, step.Write{Op: step.Drop, N: 5})
		for id, until := range map[string]int64{"lapsed": 10, "b": 100, "a": 100, "c": 200, "d": 300, "e": 400} {
			l.write(leases(until), step.Write{Op: step.Lease, ID: id})
		}
		l.at(10).write(set, step.Write{Op: step.Drop}, step.Write{Op: step.Drop, ID: "a"})
		l.uses(set, 4)
		l.write(set, step.Write{Op: step.Drop, N: 2})
		l.uses(set, 2)
		l.at(299).uses(set, 2)
		l.write(set, step.Write{Op: step.Drop, N: step.Max})
		l.uses(set, 0)
	}},
	{"state belongs to its domain and partition", func(l *timeline) {
		for _, domain := range []string{"", "%", "a", "A", "a/01bejj", "a}:", "a%7D%3A", "ü\x00"} {
			for _, partition := range []uint8{0, 1, step.Partitions} {
				l.domain, l.partition = domain, partition
				l.take(counter("c", 1000), 1, 1).admitted()
				l.take(counter("c", 1000), 1, 1).refused(1, 1000)
			}
		}
	}},
	{"a program can have thousands of cells", func(l *timeline) {
		var c cells
		var t tests
		for i := range 2100 {
			c, t = append(c, counter(fmt.Sprint("c", i), 1000)), append(t, step.Test{Cell: i, Need: int64(i), Limit: step.Max, Rank: 1, Take: true})
		}
		l.run(c, t, nil)
		l.run(c, t, nil)
		for _, i := range []int{1, 999, 1000, 2099} {
			l.uses(c[i], int64(2*i))
		}
	}},
}
