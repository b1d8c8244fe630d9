package storetest

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// timeline runs programs on a store one after another, on a clock that the case sets. If a check fails, the timeline
// ends the test and prints every program so far. Its times are milliseconds after Start. For example,
//
//	t.at(400).take(counter("c", 1400), 2, 3).wantRefused(1, 600)
//
// asks at 400 ms for 2 of a limit of 3, and checks that test 1 refuses with a wait of 600 ms.
type timeline struct {
	*testing.T
	store store.Store

	// now, domain and partition go into each program. The field now is in Unix milliseconds.
	now       int64
	domain    string
	partition uint8

	history strings.Builder
}

func newTimeline(t *testing.T, s store.Store) *timeline {
	return &timeline{T: t, store: s, now: Start, domain: "shop"}
}

// These names keep the literals in the cases short.
type (
	cells  = []step.Cell
	tests  = []step.Test
	writes = []step.Write
)

// counter returns a counter whose window, if the program opens it, ends at end.
func counter(key string, end int64) step.Cell {
	return step.Cell{Key: []byte(key), Kind: step.Counter, End: Start + end}
}

// sliding returns the sliding counter "s", whose current window is span long and ends at end.
func sliding(end, span int64) step.Cell {
	return step.Cell{Key: []byte("s"), Kind: step.Sliding, End: Start + end, WindowLength: span}
}

// bucket returns the bucket "b", which regains rate parts a millisecond and has scale parts to a token.
func bucket(rate, scale int64) step.Cell {
	return step.Cell{Key: []byte("b"), Kind: step.Bucket, Rate: rate, Scale: scale}
}

// leases returns the set of leases "l", in which a lease that the program writes expires at until.
func leases(until int64) step.Cell {
	return step.Cell{Key: []byte("l"), Kind: step.Leases, End: Start + until}
}

// at sets the clock, which may go backwards.
func (t *timeline) at(ms int64) *timeline {
	t.now = Start + ms
	return t
}

// run runs one program.
func (t *timeline) run(c cells, ts tests, ws writes) outcome {
	t.Helper()
	program := &step.Program{Now: t.now, Domain: t.domain, Partition: t.partition, Cells: c, Tests: ts, Writes: ws}
	var result step.Result
	t.wantNoError(t.store.Run(t.Context(), program, &result))
	t.history.WriteString(Describe(program, &result))
	return outcome{t: t, Result: result}
}

// take runs a plain limit on one cell: it takes need if that fits within limit, and otherwise refuses.
func (t *timeline) take(cell step.Cell, need, limit int64) outcome {
	t.Helper()
	return t.run(cells{cell}, tests{{Need: need, Capacity: limit, Rank: 1, Take: true}}, nil)
}

// write runs some writes on one cell, with no tests.
func (t *timeline) write(cell step.Cell, ws ...step.Write) outcome {
	t.Helper()
	return t.run(cells{cell}, nil, ws)
}

// wantUse reads a cell with a program of its own, so it checks what the store saved and not what it reported.
func (t *timeline) wantUse(cell step.Cell, want int64) outcome {
	t.Helper()
	read := t.run(cells{cell}, tests{{Capacity: step.Max}}, nil)
	wantEqual(t, "the use of "+string(cell.Key), read.Tests[0].Use, want)
	return read
}

func (t *timeline) wantNoError(err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v, after:\n%s", err, &t.history)
	}
}

func wantEqual[T comparable](t *timeline, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v, after:\n%s", what, got, want, &t.history)
	}
}

func wantList[T comparable](t *timeline, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v, after:\n%s", what, got, want, &t.history)
	}
}

// outcome is a program's result, with methods that check it.
type outcome struct {
	t *timeline
	step.Result
}

func (o outcome) wantAnswer(want step.Ref) outcome {
	o.t.Helper()
	wantEqual(o.t, "the answer", o.RefusedBy, want)
	return o
}

func (o outcome) wantAdmitted() outcome {
	o.t.Helper()
	return o.wantAnswer(step.NoTest)
}

// wantRefused checks which test is the answer, and that test's wait.
func (o outcome) wantRefused(test step.Ref, wait int64) outcome {
	o.t.Helper()
	o.wantAnswer(test)
	wantEqual(o.t, "the wait", o.Tests[test-1].Wait, wait)
	return o
}

// wantRan checks, for each of the program's writes, whether it ran.
func (o outcome) wantRan(want ...bool) {
	o.t.Helper()
	wantList(o.t, "which writes ran", o.Ran, want...)
}

// wantEnd checks when the first cell's window ends.
func (o outcome) wantEnd(ms int64) {
	o.t.Helper()
	wantEqual(o.t, "the end", o.Cells[0].Time-Start, ms)
}
