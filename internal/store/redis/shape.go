package redis

import (
	"slices"
	"strconv"

	"github.com/turnike/turnike/internal/step"
)

func sameShape(p, q *step.Program) bool {
	return p.Now == q.Now && slices.Equal(p.Tests, q.Tests) &&
		slices.EqualFunc(p.Cells, q.Cells, func(a, b step.Cell) bool {
			return a.Kind == b.Kind && a.End == b.End && a.Span == b.Span && a.Rate == b.Rate && a.Scale == b.Scale
		}) &&
		slices.EqualFunc(p.Writes, q.Writes, func(a, b step.Write) bool {
			a.ID = b.ID
			return a == b
		})
}

// isPlain reports whether p does nothing but take from each of its counters if all have room.
func isPlain(p *step.Program) bool {
	if len(p.Writes) > 0 || len(p.Tests) != len(p.Cells) {
		return false
	}
	for i := range p.Tests {
		if t := &p.Tests[i]; t.Cell != i || p.Cells[i].Kind != step.Counter || !t.Take || t.Need <= 0 || t.Rank == 0 || t.If != (step.If{}) {
			return false
		}
	}
	return true
}

// appendPlainShape appends [now, [end…], [limit - need…], [need…]].
func appendPlainShape(b []byte, p *step.Program) []byte {
	b = append(appendNumbers(append(b, '['), p.Now), '[')
	for i := range p.Cells {
		b = appendNumbers(b, p.Cells[i].End)
	}
	b = append(endList(b), '[')
	for i := range p.Tests {
		b = appendNumbers(b, p.Tests[i].Limit-p.Tests[i].Need)
	}
	b = append(endList(b), '[')
	for i := range p.Tests {
		b = appendNumbers(b, p.Tests[i].Need)
	}
	return endList(endList(b))
}

// appendShape appends [now, [cell…], [test…], [write…], number of ids]. What follows a "|" is left out if it is all 0.
//
//	cell   [kind, end], and span if it is sliding; a bucket is [kind, rate, scale]
//	test   [cell or 0, limit - need, rank, what it takes | if, if, wait, tentative]
//	write  [cell, op, n, from, to, if, if, only | later's test, add, mul, div]
func appendShape(b []byte, p *step.Program) []byte {
	b = append(appendNumbers(append(b, '['), p.Now), '[')
	for i := range p.Cells {
		switch c := &p.Cells[i]; c.Kind {
		case step.Sliding:
			b = appendList(b, int64(c.Kind), c.End, c.Span)
		case step.Bucket:
			b = appendList(b, int64(c.Kind), c.Rate, c.Scale)
		case step.Counter, step.Leases:
			b = appendList(b, int64(c.Kind), c.End)
		}
	}
	b = append(endList(b), '[')
	for i := range p.Tests {
		t := &p.Tests[i]
		b = appendNumbers(append(b, '['), int64(t.Cell+1), t.Limit-t.Need, int64(t.Rank), t.Need*bit(t.Take))
		if t.If != (step.If{}) || t.Wait != 0 || t.Tentative {
			b = appendNumbers(b, int64(t.If[0]), int64(t.If[1]), t.Wait, bit(t.Tentative))
		}
		b = endList(b)
	}
	b = append(endList(b), '[')
	var ids int64
	for i := range p.Writes {
		w := &p.Writes[i]
		b = appendNumbers(append(b, '['), int64(w.Cell+1), int64(w.Op), w.N, int64(w.From), int64(w.To), int64(w.If[0]), int64(w.If[1]), w.Only)
		if t := w.Later; t.Test != 0 {
			b = appendNumbers(b, int64(t.Test), t.Add, t.Mul, t.Div)
		}
		b = endList(b)
		ids += bit(hasID(w))
	}
	return endList(appendNumbers(endList(b), ids))
}

func hasID(w *step.Write) bool { return w.Op == step.Lease || w.Op == step.Drop }

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// Every item is appended with a comma after it, and endList takes the last comma back.
func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = append(strconv.AppendInt(b, n, 10), ',')
	}
	return b
}

func appendList(b []byte, numbers ...int64) []byte {
	return endList(appendNumbers(append(b, '['), numbers...))
}

func endList(b []byte) []byte {
	if b[len(b)-1] == ',' {
		b = b[:len(b)-1]
	}
	return append(b, "],"...)
}
