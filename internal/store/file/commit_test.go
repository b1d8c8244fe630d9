package file

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/step"
)

// spend runs a decision that takes n from a durable counter and a slot. It returns what both held before.
func spend(ctx context.Context, s *Store, alone step.LocalAuthority, n int64) (spent, slots int64, err error) {
	p := step.Program{Now: start, Domain: "shop", LocalAuthority: alone}
	balance := p.AddCell(step.Cell{Key: []byte("balance"), End: step.Forever, Durable: true})
	leases := p.AddCell(step.Cell{Key: []byte("slots"), Kind: step.Leases, End: start + hour})
	p.AddTest(step.Test{Cell: balance, Need: n, Capacity: step.Max, Rank: 1, Take: n > 0})
	p.AddTest(step.Test{Cell: leases, Capacity: step.Max})
	if n > 0 {
		p.AddWrite(step.Write{Op: step.Lease, Cell: leases, ID: "request"})
	}
	var r step.Result
	err = s.Run(ctx, &p, &r)
	return r.Tests[0].Use, r.Tests[1].Use, err
}

func TestWhatWasSpentOutlastsACrash(t *testing.T) {
	c := config(t.TempDir())
	s := openUnflushed(t, c)
	var clients sync.WaitGroup
	for range 50 {
		clients.Go(func() {
			if _, _, err := spend(t.Context(), s, step.CopyMayOnlyRefuse, 3); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	s.crash(t)

	if spent, _, err := spend(t.Context(), open(t, c), step.CopyMayOnlyRefuse, 0); err != nil || spent != 150 {
		t.Errorf("%d of 150 is spent: %v", spent, err)
	}
}

func TestASpendThatTheDiskDoesNotTakeIsRefusedAndFree(t *testing.T) {
	s := open(t, config(t.TempDir()))
	wantNothingTaken := func() {
		t.Helper()
		if spent, slots, err := spend(t.Context(), s, step.CopyMayOnlyRefuse, 0); err != nil || spent != 0 || slots != 0 {
			t.Errorf("%d is spent, and %d slots are taken: %v", spent, slots, err)
		}
	}

	s.flushMu.Lock() // The disk stalls.
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, _, err := spend(ctx, s, step.CopyMayOnlyRefuse, 3); !errors.Is(err, errSlowDisk) {
		t.Errorf("a stalled disk gave %v", err)
	}
	wantNothingTaken()
	add(t, s, 0, 1) // Other decisions do not wait.
	s.flushMu.Unlock()

	moved := s.recordsPath() + ".moved"
	check(t, os.Rename(s.recordsPath(), moved))
	if _, _, err := spend(t.Context(), s, step.CopyMayOnlyRefuse, 3); err == nil {
		t.Error("a failed disk gave no error")
	}
	wantNothingTaken()
	if _, _, err := spend(t.Context(), s, step.CopyMayDecideIfSlowOrDown, 3); err != nil {
		t.Errorf("a program that needs no store gave %v", err)
	}
	check(t, os.Rename(moved, s.recordsPath()))
}

// BenchmarkSpend gives the wait of one client with -cpu 1, and the pace of many with more.
func BenchmarkSpend(b *testing.B) {
	s := open(b, config(b.TempDir()))
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, _, err := spend(b.Context(), s, step.CopyMayOnlyRefuse, 1); err != nil {
				b.Error(err)
			}
		}
	})
}
