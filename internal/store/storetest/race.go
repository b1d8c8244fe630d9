package storetest

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// Race checks, for each kind of cell, that many callers at once on replicas of one
// empty store get exactly a limit, and that those refused spend nothing of another.
func Race(t *testing.T, replicas ...store.Store) {
	const callers, each, limit = 40, 25, 333
	for _, narrow := range (cells{counter("c", 1000), sliding(1000, 1000), bucket(1, 1), leases(1000)}) {
		wide := counter("wide-"+string(narrow.Key), 1000)
		var admitted atomic.Int64
		var group sync.WaitGroup
		for caller := range callers {
			group.Go(func() {
				for i := range each {
					p := &step.Program{Now: Start, Domain: "shop", Cells: cells{wide, narrow}, Tests: tests{
						{Need: 1, Limit: 2 * limit, Rank: 1, Take: true},
						{Cell: 1, Need: 1, Limit: limit, Rank: 1, Take: narrow.Kind != step.Leases},
					}}
					if narrow.Kind == step.Leases {
						p.AddWrite(step.Write{Op: step.Lease, Cell: 1, ID: fmt.Sprint(caller, "-", i)})
					}
					var r step.Result
					if err := replicas[caller%len(replicas)].Run(t.Context(), p, &r); err != nil {
						t.Error(err)
						return
					}
					if r.Answer == step.Admitted {
						admitted.Add(1)
					}
				}
			})
		}
		group.Wait()
		l := &timeline{T: t, store: replicas[0], now: Start, domain: "shop"}
		l.uses(wide, limit)
		l.uses(narrow, limit)
		l.equal("the number admitted", admitted.Load(), limit)
	}
}
