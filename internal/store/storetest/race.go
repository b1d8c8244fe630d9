package storetest

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

const (
	raceCallers   = 40
	raceCallsEach = 25
	// raceLimit is about a third of all the calls.
	raceLimit = 333
)

// Race checks, for each kind of cell, that many concurrent callers together get exactly a limit, and that the refused
// calls take nothing from a second, wider limit. The replicas must share one empty store.
func Race(t *testing.T, replicas ...store.Store) {
	everyKind := cells{counter("c", 1000), sliding(1000, 1000), bucket(1, 1), leases(1000)}
	for _, narrow := range everyKind {
		wide := counter("wide-"+string(narrow.Key), 1000)
		admitted := runRace(t, replicas, wide, narrow)

		after := newTimeline(t, replicas[0])
		after.wantUse(wide, raceLimit)
		after.wantUse(narrow, raceLimit)
		wantEqual(after, "the number admitted", admitted, raceLimit)
	}
}

// runRace makes every caller's calls, with the callers spread over the replicas, and returns how many were admitted.
func runRace(t *testing.T, replicas []store.Store, wide, narrow step.Cell) int64 {
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for caller := range raceCallers {
		replica := replicas[caller%len(replicas)]
		callers.Go(func() {
			for call := range raceCallsEach {
				program := raceProgram(wide, narrow, fmt.Sprint(caller, "-", call))
				var result step.Result
				if err := replica.Run(t.Context(), program, &result); err != nil {
					t.Error(err)
					return
				}
				if result.Admitted() {
					admitted.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return admitted.Load()
}

// raceProgram returns a program that takes 1 from both cells or from neither. It uses leaseID if narrow holds leases.
func raceProgram(wide, narrow step.Cell, leaseID string) *step.Program {
	p := &step.Program{Now: Start, Domain: "shop"}
	wideIndex := p.AddCell(wide)
	narrowIndex := p.AddCell(narrow)
	isLeases := narrow.Kind == step.Leases

	p.AddTest(step.Test{Cell: wideIndex, Need: 1, Capacity: 2 * raceLimit, Rank: 1, Take: true})
	p.AddTest(step.Test{Cell: narrowIndex, Need: 1, Capacity: raceLimit, Rank: 1, Take: !isLeases})
	if isLeases {
		p.AddWrite(step.Write{Op: step.Lease, Cell: narrowIndex, ID: leaseID})
	}
	return p
}
