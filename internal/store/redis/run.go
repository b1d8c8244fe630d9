package redis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/step"
)

var errStuck = errors.New("no answer has come, and the caller's deadline is near")

// Run implements store.Store, with one exception: behind a stuck batch it fails shortly before ctx's deadline.
// The program keeps its place all the same.
func (s *Store) Run(ctx context.Context, p *step.Program, r *step.Result) error {
	l := s.layout.Load()
	slot := l.slot(p)
	sh, err := l.owner(slot)
	if err != nil {
		return s.failed(err)
	}
	one := newParty(time.Now())
	one.calls = append(one.calls, call{program: p, result: r, slot: slot})
	return s.failed(sh.run(ctx, one))
}

// RunAll runs each program as Run does, all in the time of one. Those of one partition run in order.
// If any fails it fails, and the others may have run. If any's shard is down, none runs.
func (s *Store) RunAll(ctx context.Context, programs []step.Program, results []step.Result) error {
	type share struct {
		shard *shard
		party *party
	}
	l, now, shares := s.layout.Load(), time.Now(), make([]share, 0, 4)
	for i := range programs {
		slot := l.slot(&programs[i])
		sh, err := l.owner(slot)
		if err != nil {
			return s.failed(err)
		}
		at := slices.IndexFunc(shares, func(s share) bool { return s.shard == sh })
		if at < 0 {
			at, shares = len(shares), append(shares, share{sh, newParty(now)})
		}
		p := shares[at].party
		p.calls = append(p.calls, call{program: &programs[i], result: &results[i], slot: slot})
	}
	if len(shares) == 1 {
		return s.failed(shares[0].shard.run(ctx, shares[0].party))
	}
	errs := make(chan error, len(shares))
	for _, share := range shares {
		go func() { errs <- share.shard.run(ctx, share.party) }()
	}
	var err error
	for range shares {
		err = cmp.Or(err, <-errs)
	}
	return s.failed(err)
}

// run takes p over, and returns the first error among its calls.
func (sh *shard) run(ctx context.Context, p *party) error {
	defer parties.Put(p)
	out := sh.queue.outFor(p.arrived)
	if out > sh.queue.timeout/4 {
		sh.doubt()
	}
	if suspect := sh.suspect.Load(); suspect || out > time.Millisecond {
		if deadline, ok := ctx.Deadline(); ok {
			if wait := deadline.Sub(p.arrived) * 2 / 3; 0 < wait && wait < sh.queue.timeout && (suspect || out > wait/2) {
				return sh.runBehindStuck(p, wait)
			}
		}
	}
	return sh.runToEnd(p)
}

func (sh *shard) runToEnd(p *party) error {
	err := sh.queue.run(p)
	for i := 0; i < len(p.calls) && err == nil; i++ {
		c := &p.calls[i]
		if didNotRun(c.err) {
			sh.store.resend(c, p.deadline)
		}
		err = c.err
	}
	return err
}

// runBehindStuck runs a copy of p, and leaves it to itself if Redis is silent throughout the wait. Whoever set the
// deadline is about to give up, so that lets through next to nothing more, and a Redis that wakes in time still makes the charge.
func (sh *shard) runBehindStuck(p *party, wait time.Duration) error {
	own, done := newParty(p.arrived), make(chan error, 1)
	for _, c := range p.calls {
		own.calls = append(own.calls, call{program: clone(c.program), result: new(step.Result), slot: c.slot})
	}
	go func() { done <- sh.runToEnd(own) }()
	for check := time.After(wait); ; {
		select {
		case err := <-done:
			for i, c := range p.calls {
				*c.result = *own.calls[i].result
			}
			return err
		case at := <-check:
			if sh.suspect.Load() || sh.queue.outFor(at) >= wait {
				return errStuck
			}
		}
	}
}

// clone shares no memory with p, whose strings too may lie in a buffer that is used again.
func clone(p *step.Program) *step.Program {
	q := *p
	q.Domain, q.Cells, q.Tests, q.Writes = strings.Clone(p.Domain), slices.Clone(p.Cells), slices.Clone(p.Tests), slices.Clone(p.Writes)
	for i := range q.Cells {
		q.Cells[i].Key = bytes.Clone(q.Cells[i].Key)
	}
	for i := range q.Writes {
		q.Writes[i].ID = strings.Clone(q.Writes[i].ID)
	}
	return &q
}
