package storetest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// Load is a benchmark's traffic. Each call picks an API key at random, and takes 1 from each of its counters.
type Load struct {
	Name string
	// Cells is how many counters a call has, from 1 to 4. The first counts the API key's second. The others count the
	// minute, day and month of the key's organization.
	Cells int
	// Keys is how many API keys there are.
	Keys int
	// InFlight is how many calls are made at the same time.
	InFlight int
	// History has each call also add to one period of its organization's history.
	History bool
}

// Loads are the kinds of traffic that every store is measured on.
var Loads = []Load{
	{Name: "one", Cells: 1, Keys: 100_000, InFlight: 64},
	{Name: "four", Cells: 4, Keys: 100_000, InFlight: 64},
	{Name: "history", Cells: 4, Keys: 100_000, InFlight: 64, History: true},
	{Name: "hot", Cells: 4, Keys: 1, InFlight: 64},
	{Name: "quiet", Cells: 4, Keys: 100_000, InFlight: 1},
}

const keysPerOrganization = 10

// benchWindows are the windows of a call's counters, in order.
var benchWindows = []time.Duration{time.Second, time.Minute, 24 * time.Hour, 30 * 24 * time.Hour}

// Drive makes n calls to a store, by the wall clock. It fails the benchmark unless all of them are admitted.
func (l Load) Drive(b *testing.B, s store.Store, n int) {
	var callers sync.WaitGroup
	for firstCall := range l.InFlight {
		callers.Go(func() {
			caller := newBenchCaller(l.Cells)
			history := benchCounter{window: (400 * 24 * time.Hour).Milliseconds(), prefix: "month:c1mo.used1801440000000:"}
			var result step.Result
			for call := firstCall; call < n; call += l.InFlight {
				apiKey := rand.Int64N(int64(l.Keys))
				program := caller.programFor(apiKey)
				if l.History {
					cell := program.AddCell(history.cell(apiKey/keysPerOrganization, program.Now))
					program.AddWrite(step.Write{Op: step.Add, Cell: cell, N: 1})
				}
				if err := s.Run(b.Context(), program, &result); err != nil || !result.Admitted() {
					b.Errorf("answer %d, error %v", result.RefusedBy, err)
					return
				}
			}
		})
	}
	callers.Wait()
}

// benchCaller builds one goroutine's programs. It reuses its memory, so that only the store allocates.
type benchCaller struct {
	program  step.Program
	counters []benchCounter
}

type benchCounter struct {
	window int64 // in milliseconds
	prefix string
	key    []byte // the prefix and the latest call's id
}

func newBenchCaller(counters int) *benchCaller {
	c := &benchCaller{}
	for i, window := range benchWindows[:counters] {
		prefix := fmt.Sprintf("limit-number-%d:c:", i)
		c.counters = append(c.counters, benchCounter{window: window.Milliseconds(), prefix: prefix})
	}
	return c
}

// programFor returns the program for one call. It is valid until programFor is called again.
func (c *benchCaller) programFor(apiKey int64) *step.Program {
	p := &c.program
	p.Reset("bench", time.Now().UnixMilli())
	for i := range c.counters {
		id := apiKey
		if i > 0 {
			id = apiKey / keysPerOrganization
		}
		cell := p.AddCell(c.counters[i].cell(id, p.Now))
		p.AddTest(step.Test{Cell: cell, Need: 1, Capacity: 1e9, Rank: 1, Take: true})
	}
	return p
}

func (c *benchCounter) cell(id, now int64) step.Cell {
	c.key = append(c.key[:0], c.prefix...)
	c.key = strconv.AppendInt(c.key, id, 10)
	return step.Cell{Key: c.key, End: windowStart(now, c.window) + c.window}
}
