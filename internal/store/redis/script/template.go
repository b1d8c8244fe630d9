package script

import (
	"slices"
	"strconv"

	"github.com/turnike/turnike/internal/step"
)

// A template is a program without its keys and lease ids. Most programs of a batch differ only in those, since they
// apply the same limits to different callers. A template is sent once for them all, which spares Redis much parsing.
//
// A template is not a JSON list of its own, since a list costs Redis as much as several numbers. It is a run of items:
//
//	plain:    now, number of cells, plainMarker, and three items for each cell
//	general:  now, number of cells, [[cell…], [test…], [write…], number of lease ids]
const (
	plainMarker       = 0
	templateHeadItems = 3
	plainCellItems    = 3
)

// sameTemplate reports whether two programs can share a template. It must compare all that appendTemplate writes.
func sameTemplate(p, q *step.Program) bool {
	sameCell := func(a, b step.Cell) bool {
		return a.Kind == b.Kind && a.End == b.End && a.WindowLength == b.WindowLength &&
			a.Rate == b.Rate && a.Scale == b.Scale
	}
	sameWrite := func(a, b step.Write) bool {
		a.ID = b.ID
		return a == b
	}
	return p.Now == q.Now &&
		slices.Equal(p.Tests, q.Tests) &&
		slices.EqualFunc(p.Cells, q.Cells, sameCell) &&
		slices.EqualFunc(p.Writes, q.Writes, sameWrite)
}

// isPlain reports whether a program does nothing but add to all of its cells, or to none if one lacks room. The cells
// must be counters or buckets, and each must have exactly one test or write, in the cells' order.
// Most programs are plain, and run.lua has a fast path for them.
func isPlain(program *step.Program) bool {
	if len(program.Tests)+len(program.Writes) != len(program.Cells) {
		return false
	}
	for i, write := range program.Writes {
		cell := len(program.Tests) + i
		onlyAdds := write == step.Write{Op: step.Add, Cell: cell, N: write.N} && write.N > 0
		if !onlyAdds || program.Cells[cell].Kind != step.Counter {
			return false
		}
	}
	for i := range program.Tests {
		if kind := program.Cells[i].Kind; kind != step.Counter && kind != step.Bucket {
			return false
		}
		test := &program.Tests[i]
		takes := test.Take && test.Need > 0
		refusesWheneverFull := test.Rank != step.NeverRefuses && test.If == step.If{} && test.RaisedBy == 0
		if test.Cell != i || !takes || !refusesWheneverFull {
			return false
		}
	}
	return true
}

// templateItems returns how many items appendTemplate writes for a program.
func templateItems(program *step.Program) int {
	if isPlain(program) {
		return templateHeadItems + plainCellItems*len(program.Cells)
	}
	return templateHeadItems
}

func appendTemplate(out *jsonLists, program *step.Program) {
	out.numbers(program.Now, int64(len(program.Cells)))
	if !isPlain(program) {
		appendSteps(out, program)
		return
	}
	out.numbers(plainMarker)
	for i := range program.Tests {
		appendPlainCell(out, &program.Cells[i], &program.Tests[i])
	}
	for _, write := range program.Writes {
		out.numbers(program.Cells[write.Cell].End, step.Max, write.N) // Any use passes.
	}
}

// appendPlainCell writes three items: a counter's end or a bucket's list [kind, rate, scale], then the most use that
// passes, and then the need.
func appendPlainCell(out *jsonLists, cell *step.Cell, test *step.Test) {
	if cell.Kind == step.Bucket {
		appendCell(out, cell)
	} else {
		out.numbers(cell.End)
	}
	out.numbers(test.Capacity-test.Need, test.Need)
}

// appendSteps writes [[cell…], [test…], [write…], number of lease ids].
func appendSteps(out *jsonLists, program *step.Program) {
	out.open()

	out.open()
	for i := range program.Cells {
		appendCell(out, &program.Cells[i])
	}
	out.close()

	out.open()
	for i := range program.Tests {
		appendTest(out, &program.Tests[i])
	}
	out.close()

	var ids int64
	out.open()
	for i := range program.Writes {
		appendWrite(out, &program.Writes[i])
		if takesIDArg(&program.Writes[i]) {
			ids++
		}
	}
	out.close()

	out.numbers(ids)
	out.close()
}

// appendCell writes [kind, end], or [kind, end, window length] for a sliding counter, or [kind, rate, scale] for a
// bucket.
func appendCell(out *jsonLists, cell *step.Cell) {
	switch cell.Kind {
	case step.Sliding:
		out.list(int64(cell.Kind), cell.End, cell.WindowLength)
	case step.Bucket:
		out.list(int64(cell.Kind), cell.Rate, cell.Scale)
	default:
		out.list(int64(cell.Kind), cell.End)
	}
}

// appendTest writes [cell, the most use that passes, rank, amount to take, if, if, wait, retryable, raised by].
// The last five are left out if they are all 0.
func appendTest(out *jsonLists, test *step.Test) {
	var amountToTake int64
	if test.Take {
		amountToTake = test.Need
	}

	out.open()
	out.numbers(luaIndex(test.Cell), test.Capacity-test.Need, int64(test.Rank), amountToTake)
	if test.If != (step.If{}) || test.Wait != 0 || test.Retryable || test.RaisedBy != 0 {
		out.numbers(int64(test.If[0]), int64(test.If[1]), test.Wait, luaFlag(test.Retryable), int64(test.RaisedBy))
	}
	out.close()
}

// appendWrite writes [op, On.First, On.Last, if, if, cell, n, only window, test, add, mul, div].
// The last four are the write's ExtendBy, and are left out if it has none.
func appendWrite(out *jsonLists, write *step.Write) {
	out.open()
	out.numbers(int64(write.Op), int64(write.On.First), int64(write.On.Last))
	out.numbers(int64(write.If[0]), int64(write.If[1]))
	out.numbers(luaIndex(write.Cell), write.N, write.OnlyWindow)
	if extendBy := write.ExtendBy; extendBy.Test != 0 {
		out.numbers(int64(extendBy.Test), extendBy.Add, extendBy.Mul, extendBy.Div)
	}
	out.close()
}

// takesIDArg reports whether a write has an item in ARGV. A Drop with no ID has an empty one.
func takesIDArg(write *step.Write) bool {
	return write.Op == step.Lease || write.Op == step.Drop
}

// luaIndex turns a Go index into Lua's, which counts from 1. step.NoCell becomes 0.
func luaIndex(index int) int64 {
	return int64(index + 1)
}

// luaFlag returns 1 for true and 0 for false.
func luaFlag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// jsonLists writes JSON that consists of integers and nested lists, and puts in the commas. It reuses its memory.
type jsonLists struct {
	text []byte
}

func (j *jsonLists) reset() {
	j.text = j.text[:0]
}

// open starts a list.
func (j *jsonLists) open() {
	j.separate()
	j.text = append(j.text, '[')
}

// close ends the innermost open list.
func (j *jsonLists) close() {
	j.text = append(j.text, ']')
}

// numbers adds items to the innermost open list.
func (j *jsonLists) numbers(numbers ...int64) {
	for _, n := range numbers {
		j.separate()
		j.text = strconv.AppendInt(j.text, n, 10)
	}
}

// list writes a whole list.
func (j *jsonLists) list(numbers ...int64) {
	j.open()
	j.numbers(numbers...)
	j.close()
}

// separate writes a comma, unless the next item is the first of its list.
func (j *jsonLists) separate() {
	if len(j.text) > 0 && j.text[len(j.text)-1] != '[' {
		j.text = append(j.text, ',')
	}
}
