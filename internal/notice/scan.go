package notice

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/usage"
)

// One replica at a time scans a domain. Then all rest for restPerWork times as long as that took, within these bounds.
// So a small store is scanned every few seconds, and a large one for a small share of the time.
const (
	restPerWork  = 30
	shortestRest = 5 * time.Second
	longestRest  = 10 * time.Minute
	// turnInterval is how often a replica asks for the turn, and how often the one that has it renews it.
	turnInterval = time.Second
)

// scanUntilDone stores the notices that the store's counts show, whether or not a request has raised them.
func (s *Sender) scanUntilDone(ctx context.Context) {
	everyTurnInterval(ctx, func() {
		for _, domain := range s.engine.Domains() {
			if err := s.scan(ctx, domain); err != nil && ctx.Err() == nil {
				s.log.Warn("the scan for notices that are due failed, and will be repeated", zap.Error(err))
			}
		}
	})
}

func everyTurnInterval(ctx context.Context, work func()) {
	ticker := time.NewTicker(turnInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			work()
		case <-ctx.Done():
			return
		}
	}
}

// scan stores the notices of a domain's counts, if this replica gets the turn.
func (s *Sender) scan(ctx context.Context, domainName string) error {
	counts, err := usage.Of(s.engine, domainName)
	canNotify := err == nil && counts.HasNotices() && s.ready() == nil
	if !canNotify {
		return nil
	}
	domain, err := s.engine.Domain(domainName)
	if err != nil {
		return err
	}

	began := s.now()
	if taken, err := takeTurn(ctx, domain, began); !taken {
		return err
	}
	scanning, stopRenewing := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer stopRenewing()
	renewing.Go(func() {
		// If this fails, another replica may scan too, which does no harm.
		everyTurnInterval(scanning, func() { _ = renewTurn(ctx, domain, began, s.now()) })
	})

	err = counts.Notices(ctx, s.now, func(n model.Notice) error { return s.storeFound(ctx, domainName, &n) })
	if err != nil {
		return err
	}
	return renewTurn(ctx, domain, began, s.now())
}

// storeFound stores a notice at once. It does not use the queue, which a scan could overfill.
func (s *Sender) storeFound(ctx context.Context, domain string, n *model.Notice) error {
	fingerprint := FingerprintOf(domain, n)
	if s.hasSeen(fingerprint) {
		return nil
	}
	if err := s.store(ctx, new(NewMessage(domain, n, s.now()))); err != nil {
		return err
	}
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	s.remember(fingerprint)
	return nil
}

// turnProgram returns a program whose one cell is the turn, which lasts through the rest after a scan.
func turnProgram(domain engine.Domain, began, now int64) *step.Program {
	rest := min(max(restPerWork*(now-began), shortestRest.Milliseconds()), longestRest.Milliseconds())
	program := &step.Program{Now: now, Domain: domain.Name}
	program.AddCell(step.Cell{Key: []byte("#notice-scan"), End: now + rest, NeverEvict: true})
	return program
}

func takeTurn(ctx context.Context, domain engine.Domain, now int64) (taken bool, err error) {
	program := turnProgram(domain, now, now)
	program.AddTest(step.Test{Need: 1, Capacity: 1, Rank: 1, Take: true})
	var result step.Result
	err = domain.Run(ctx, program, &result)
	return err == nil && result.Admitted(), err
}

func renewTurn(ctx context.Context, domain engine.Domain, began, now int64) error {
	program := turnProgram(domain, began, now)
	program.AddWrite(step.Write{Op: step.AddAndExtend, N: 1})
	return domain.Run(ctx, program, new(step.Result))
}
