package cache

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/store/storetest"
)

const roomy = 3000

var budgetKinds = []step.Kind{step.Counter, step.Sliding, step.Bucket}

func withReplica(t *testing.T, test func(r *replica)) {
	synctest.Test(t, func(t *testing.T) { test(newReplica(t, memory.New(), roomy)) })
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return newReplica(t, memory.New(), roomy).Store })
}

func TestAloneAReplicaAdmitsWhatWasLeftAndSendsItLater(t *testing.T) {
	for _, kind := range budgetKinds {
		for _, trouble := range []health{down, busy, frozen} {
			withReplica(t, func(r *replica) {
				known, unseen := hourly(kind, "known"), hourly(kind, "unseen")
				r.wantAdmitted(4, 4, take(known, 10))
				r.remote.become(trouble)
				r.wantAdmitted(6, 30, take(known, 10))
				r.wantAdmitted(10, 30, take(unseen, 10))
				r.recover()
				r.wantStored(10, known)
				r.wantStored(10, unseen)
				r.wantAdmitted(0, 3, take(unseen, 10))
			})
		}
	}
}

func TestTheStoreHasTheBacklogBeforeItDecidesAgain(t *testing.T) {
	withReplica(t, func(r *replica) {
		cell := hourly(step.Counter, "c")
		r.remote.become(down)
		r.wantAdmitted(7, 7, take(cell, 10))
		r.remote.become(healthy)
		r.wantAdmitted(3, 10, take(cell, 10))
	})
}

func TestACallThatMayHaveRunIsNeverAddedAgain(t *testing.T) {
	withReplica(t, func(r *replica) {
		cell := hourly(step.Counter, "c")
		r.remote.become(losesReplies)
		r.wantAdmitted(5, 5, take(cell, 10))
		r.recover()
		r.wantStored(5, cell)
	})
}

func TestWhatMayBeDecidedAlone(t *testing.T) {
	for _, c := range []struct {
		alone   step.LocalAuthority
		trouble health
		limit   int64
		decides bool
	}{
		{step.CopyMayNotDecide, busy, 0, false},
		{step.CopyMayOnlyRefuse, busy, 1, false}, {step.CopyMayOnlyRefuse, frozen, 1, false}, {step.CopyMayOnlyRefuse, down, 0, true},
		{step.CopyMayDecideIfSlow, busy, 1, true}, {step.CopyMayDecideIfSlow, frozen, 1, true}, {step.CopyMayDecideIfSlow, down, 1, false},
	} {
		withReplica(t, func(r *replica) {
			cell := hourly(step.Counter, "c")
			program := take(cell, c.limit)
			program.LocalAuthority = c.alone
			r.remote.become(c.trouble)
			if _, err := r.try(program); (err == nil) != c.decides {
				t.Errorf("%+v gave %v", c, err)
			}
			// A request that got no decision is not charged, even if the store runs it late.
			r.recover()
			if !c.decides {
				r.wantStored(0, cell)
			}
		})
	}
}

func TestATestThatPassesInAnOutageStillRefusesUnderLoad(t *testing.T) {
	withReplica(t, func(r *replica) {
		program := take(hourly(step.Counter, "c"), 2)
		program.Tests[0].PassInOutage = true
		r.remote.become(busy)
		r.wantAdmitted(2, 5, program)
		r.remote.become(down)
		r.wantAdmitted(5, 5, program)
	})
}

func TestAFloodIsRefusedFromMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := memory.New()
		r, other := newReplica(t, shared, roomy), newReplica(t, shared, roomy)
		cell := hourly(step.Counter, "c")
		r.wantAdmitted(10, 100, take(cell, 10))

		before := r.remote.jobCount()
		for range 1000 {
			r.wantAdmitted(0, 1, take(cell, 10))
			time.Sleep(time.Millisecond)
		}
		if asked := r.remote.jobCount() - before; asked < 3 || asked > 4 {
			t.Errorf("in a second the store was asked %d times", asked)
		}

		r.wantAdmitted(2, 50, take(cell, 12)) // A raised limit applies at once.

		reset := &step.Program{Domain: "shop", Cells: []step.Cell{cell}, Writes: []step.Write{{Op: step.Clear}}}
		other.admits(reset)
		time.Sleep(askAgainAfter * time.Millisecond)
		r.wantAdmitted(12, 50, take(cell, 12))
	})
}

func TestAPoliteCallerIsAlwaysDecidedByTheStore(t *testing.T) {
	withReplica(t, func(r *replica) {
		for range 100 {
			if result, _ := r.try(take(hourly(step.Counter, "c"), 1)); result.Basis != step.FromStore {
				t.Fatalf("the basis is %d", result.Basis)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestRetryableRefusalsMakeNoFlood(t *testing.T) {
	withReplica(t, func(r *replica) {
		program := take(hourly(step.Counter, "c"), 1)
		program.Tests[0].Retryable = true
		r.wantAdmitted(1, 100, program)
		if asked := r.remote.jobCount(); asked != 100 {
			t.Errorf("the store was asked %d times", asked)
		}
	})
}

func TestARefusedFloodThatSpendsIsCountedInFull(t *testing.T) {
	withReplica(t, func(r *replica) {
		cell := hourly(step.Counter, "c")
		program := take(cell, 10)
		program.Tests[0].Take = false
		program.Writes = []step.Write{{Op: step.Add, N: 1, On: step.AdmissionOrRefusal}}
		r.wantAdmitted(10, 500, program)
		r.recover()
		r.wantStored(500, cell)
	})
}

func TestSyncedReplicasMeetWithinTheInterval(t *testing.T) {
	for _, kind := range budgetKinds {
		synctest.Test(t, func(t *testing.T) {
			shared := memory.New()
			replicas := []*replica{newReplica(t, shared, roomy), newReplica(t, shared, roomy), newReplica(t, shared, roomy)}
			cell := hourly(kind, "c")
			cell.Sync = 1000

			// Each replica gets 10 requests a second.
			admitted := int64(0)
			for range 300 {
				for _, r := range replicas {
					if r.admits(take(cell, 300)) {
						admitted++
					}
				}
				time.Sleep(100 * time.Millisecond)
			}
			// A replica learns of another's request after that one's next exchange, and then its own.
			if admitted < 300 || admitted > 300+2*2*11 {
				t.Errorf("%d were admitted", admitted)
			}
			replicas[0].wantStored(admitted, cell)
			if asked := replicas[0].remote.jobCount(); asked > 32 {
				t.Errorf("in 30 s the store was asked %d times", asked)
			}
		})
	}
}

// Each replica's share is within the rate, so no replica's own copy of the bucket ever fills.
func TestASyncedBucketHoldsItsRateAcrossReplicas(t *testing.T) {
	const rate, burst, seconds = 100, 20, 30
	for _, offered := range []int{90, 270} {
		synctest.Test(t, func(t *testing.T) {
			shared := memory.New()
			replicas := []*replica{newReplica(t, shared, roomy), newReplica(t, shared, roomy), newReplica(t, shared, roomy)}
			cell := step.Cell{Key: []byte("c"), Kind: step.Bucket, Rate: rate, Scale: 1000, Sync: 1000}
			admitted := 0
			for call := range offered * seconds {
				if replicas[call%3].admits(take(cell, burst)) {
					admitted++
				}
				time.Sleep(time.Second / time.Duration(offered))
			}

			// The others' additions arrive in lumps, which can fill a replica's copy for a moment.
			least := min(offered, rate) * seconds * 97 / 100
			most := rate*seconds + burst + offered*22/10 // What is offered in two intervals and 200 ms.
			if admitted < least || admitted > most {
				t.Errorf("of %d a second, %d were admitted, want %d to %d", offered, admitted, least, most)
			}
		})
	}
}

func TestNewCallersPushOutNeitherSpentCellsNorBacklogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxCells = 300
		r := newReplica(t, memory.New(), maxCells)
		spent, owing := hourly(step.Counter, "spent"), hourly(step.Counter, "owing")
		r.wantAdmitted(3, 3, take(spent, 3))
		r.remote.become(down)
		r.wantAdmitted(2, 2, take(owing, 5))

		for i := range 20 * maxCells {
			r.wantAdmitted(1, 1, take(hourly(step.Counter, fmt.Sprint(i)), int64(1+i%2)))
		}
		if stats := r.Stats(); stats.Counters > maxCells || stats.Backlog > maxCells || stats.BacklogOverflows == 0 {
			t.Errorf("the stats are %+v", stats)
		}
		r.wantAdmitted(0, 1, take(spent, 3))
		r.wantAdmitted(3, 9, take(owing, 5))
		r.wantAdmitted(5, 9, take(hourly(step.Counter, "late"), 5))
		r.recover()
		r.wantStored(5, owing)

		time.Sleep(time.Hour + sweepInterval)
		if stats := r.Stats(); stats.Counters > 0 || r.table.exhaustedCount > 0 {
			t.Errorf("after the windows' end the stats are %+v", stats)
		}
	})
}

func slot(op step.Op, id string) *step.Program {
	program := take(hourly(step.Leases, "slots"), 2)
	program.Tests[0].Take = false
	if op == step.Drop {
		program.Tests = nil
		program.DecidesNothing = true
	}
	program.Writes = []step.Write{{Op: op, ID: id}}
	return program
}

func TestSlotsThatEndInAnOutageAreFreedAfterIt(t *testing.T) {
	for _, trouble := range []health{down, busy, frozen, losesReplies} {
		withReplica(t, func(r *replica) {
			r.wantAdmitted(1, 1, slot(step.Lease, "a"))
			r.wantAdmitted(1, 1, slot(step.Lease, "b"))
			r.remote.become(trouble)
			r.wantAdmitted(0, 1, slot(step.Lease, "c"))
			r.admits(slot(step.Drop, "a"))
			r.admits(slot(step.Drop, "b"))
			r.recover()
			r.wantStored(0, hourly(step.Leases, "slots"))
		})
	}
}

func TestSlotsAreCountedInAnOutage(t *testing.T) {
	withReplica(t, func(r *replica) {
		r.remote.become(down)
		r.wantAdmitted(2, 5, slot(step.Lease, "a"))
		r.admits(slot(step.Drop, "a"))
		r.wantAdmitted(1, 5, slot(step.Lease, "b"))
	})
}

func TestARefundInAnOutageFindsItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := memory.New()
		decider, settler := newReplica(t, shared, roomy), newReplica(t, shared, roomy)
		cell := hourly(step.Counter, "c")
		decider.wantAdmitted(3, 3, take(cell, 10))

		refund := take(cell, 0)
		refund.Tests = []step.Test{{Capacity: 1}} // A settlement may look at its cell.
		refund.DecidesNothing = true
		refund.Writes = []step.Write{{Op: step.Add, N: -1, OnlyWindow: cell.End}}
		settler.remote.become(down)
		settler.admits(refund)
		settler.recover()
		settler.wantStored(2, cell)
	})
}

func TestABacklogOutlivesTheEndOfASlidingWindow(t *testing.T) {
	withReplica(t, func(r *replica) {
		r.remote.become(down)
		r.wantAdmitted(10, 10, take(hourly(step.Sliding, "c"), 10))
		time.Sleep(90 * time.Minute)
		r.recover()
		r.wantStored(5, hourly(step.Sliding, "c"))
	})
}

func TestCloseSendsTheBacklog(t *testing.T) {
	withReplica(t, func(r *replica) {
		cell := hourly(step.Counter, "c")
		cell.Sync = 60_000
		r.wantAdmitted(4, 4, take(cell, 10))
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
		r.wantStored(4, cell)
	})
}

// Whatever the store does, one replica never admits more than the limit, and the store ends with just what was admitted.
func TestRandomFaults(t *testing.T) {
	for seed := range uint64(60) {
		withReplica(t, func(r *replica) {
			const limit = 150
			random := rand.New(rand.NewPCG(seed, 0))
			cell := hourly(budgetKinds[seed%3], "c")
			var admitted atomic.Int64
			var requests sync.WaitGroup

			for range 100 {
				r.remote.become([]health{healthy, healthy, down, busy, frozen, frozen}[random.IntN(6)])
				for range random.IntN(6) {
					program := take(cell, limit)
					program.LocalAuthority = []step.LocalAuthority{step.CopyMayDecideIfSlowOrDown, step.CopyMayDecideIfSlow, step.CopyMayOnlyRefuse}[random.IntN(3)]
					requests.Go(func() {
						result, err := r.try(program)
						if err == nil && result.Admitted() {
							admitted.Add(1)
						} else if err != nil && !errors.Is(err, errDown) && !errors.Is(err, store.ErrSlow) {
							t.Error(err)
						}
					})
					synctest.Wait()
				}
				time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
			}
			requests.Wait()
			r.recover()

			if stored := r.stored(cell); admitted.Load() > limit || stored != admitted.Load() {
				t.Errorf("seed %d: %d were admitted, and the store has %d", seed, admitted.Load(), stored)
			}
			for _, e := range r.table.entries {
				if e.forecast != 0 {
					t.Errorf("seed %d: %d is still in flight", seed, e.forecast)
				}
			}
		})
	}
}

func TestAnOperatorsProgramsOnlyUpdateTheCopy(t *testing.T) {
	withReplica(t, func(r *replica) {
		known, unseen := hourly(step.Counter, "known"), hourly(step.Counter, "unseen")
		r.wantAdmitted(1, 1, take(known, 10))
		for _, cell := range []step.Cell{known, unseen} {
			program := take(cell, 10)
			program.LocalAuthority = step.CopyMayNotDecide
			r.wantAdmitted(3, 3, program)
		}
		if counters := r.Stats().Counters; counters != 1 {
			t.Errorf("the copy has %d counts", counters)
		}
		r.remote.become(down)
		r.wantAdmitted(6, 10, take(known, 10))
	})
}

func TestCreditThatALateAdmissionTookIsGivenBack(t *testing.T) {
	withReplica(t, func(r *replica) {
		spent := step.Cell{Key: []byte("spent"), End: step.Forever}
		credit := step.Cell{Key: []byte("credit"), End: step.Forever}
		topUp := take(credit, 5)
		topUp.Now = now()
		topUp.Tests[0].Need = 5
		if err := r.remote.Run(t.Context(), topUp, new(step.Result)); err != nil {
			t.Fatal(err)
		}

		spend := &step.Program{Domain: topUp.Domain, LocalAuthority: step.CopyMayOnlyRefuse}
		readCredit := spend.AddTest(step.Test{Cell: spend.AddCell(credit), Capacity: step.Max})
		spend.AddTest(step.Test{Cell: spend.AddCell(spent), Need: 1, RaisedBy: readCredit, Rank: 1, Take: true})

		// The first time, the copy has not seen the credit and refuses. The second time, it may not admit.
		for stored := range int64(2) {
			r.remote.become(frozen)
			r.wantAdmitted(0, 3, spend)
			r.recover()
			r.wantStored(stored, spent)
			r.wantAdmitted(1, 1, spend)
		}
		r.wantAdmitted(3, 10, spend)
	})
}
