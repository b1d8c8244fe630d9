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

// Load is a benchmark's traffic: calls that each take from a key's second and, with more
// Cells, from the minute, day and month of an organization of ten keys.
type Load struct {
	Name                  string
	Cells, Keys, InFlight int
}

// Loads are the kinds of traffic that every store is measured on.
var Loads = []Load{{"one", 1, 100_000, 64}, {"four", 4, 100_000, 64}, {"hot", 4, 1, 64}, {"quiet", 4, 100_000, 1}}

// Drive makes n calls on the wall clock.
func (l Load) Drive(b *testing.B, s store.Store, n int) {
	var group sync.WaitGroup
	for caller := range l.InFlight {
		group.Go(func() {
			var p step.Program
			var r step.Result
			var keys [4][]byte
			for i := range keys {
				keys[i] = fmt.Appendf(nil, "limit-number-%d:c:", i)
			}
			head := len(keys[0])
			for call := caller; call < n; call += l.InFlight {
				p.Reset("bench", time.Now().UnixMilli())
				id := rand.Int64N(int64(l.Keys))
				for i, span := range []int64{1000, 60_000, 86_400_000, 30 * 86_400_000}[:l.Cells] {
					if i == 1 {
						id /= 10
					}
					keys[i] = strconv.AppendInt(keys[i][:head], id, 10)
					cell := p.AddCell(step.Cell{Key: keys[i], End: p.Now - p.Now%span + span})
					p.AddTest(step.Test{Cell: cell, Need: 1, Limit: 1e9, Rank: 1, Take: true})
				}
				if err := s.Run(b.Context(), &p, &r); err != nil || r.Answer != step.Admitted {
					b.Errorf("answer %d, error %v", r.Answer, err)
					return
				}
			}
		})
	}
	group.Wait()
}
