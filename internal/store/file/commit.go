package file

import (
	"context"
	"errors"
	"time"

	"github.com/turnike/turnike/internal/step"
)

// maxCommitWait is the longest that a program waits for the disk.
const maxCommitWait = 5 * time.Second

var errSlowDisk = errors.New("the store's disk has not taken a change to a balance in time")

// commit is one flush, which all the programs that ran before it began can wait for together.
type commit struct {
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// Run implements store.Store. A program that is Durable, or that changes a Durable cell, waits for the disk.
//
// If the disk fails, the program's LocalAuthority says what follows, as it does when Redis fails. A result that may
// stand without the store stands. An admission that may not is undone. An operator's change stays in memory,
// with an error.
func (s *Store) Run(ctx context.Context, program *step.Program, result *step.Result) error {
	err := s.Store.Run(ctx, program, result)
	if err != nil || !needsCommit(program, result) {
		return err
	}
	return s.afterCommit(ctx, program, result, s.awaitCommit(ctx))
}

// RunAll implements store.Store. It is as Run, with one wait for all the programs.
func (s *Store) RunAll(ctx context.Context, programs []step.Program, results []step.Result) error {
	if err := s.Store.RunAll(ctx, programs, results); err != nil {
		return err
	}

	var waiting []int
	for i := range programs {
		if needsCommit(&programs[i], &results[i]) {
			waiting = append(waiting, i)
		}
	}
	if len(waiting) == 0 {
		return nil
	}

	commitErr := s.awaitCommit(ctx)
	var lastErr error
	for _, i := range waiting {
		if err := s.afterCommit(ctx, &programs[i], &results[i], commitErr); err != nil {
			lastErr = err
		}
	}
	return lastErr
}

func needsCommit(program *step.Program, result *step.Result) bool {
	for i := range program.Cells {
		if program.Cells[i].Durable && result.Cells[i].Changed {
			return true
		}
	}
	return program.Durable
}

// afterCommit returns the error of a program whose commit gave commitErr, and undoes the program if need be.
func (s *Store) afterCommit(ctx context.Context, program *step.Program, result *step.Result, commitErr error) error {
	if commitErr == nil || program.LocalAuthority.Allows(step.Outage, result.Admitted()) {
		return nil
	}
	if program.LocalAuthority == step.CopyMayOnlyRefuse {
		// The request will be refused, so its caller must not pay. The memory store never fails.
		_ = s.Store.Run(ctx, undoing(program, result), new(step.Result))
	}
	return commitErr
}

// awaitCommit waits until all changes so far are on the disk. It gives up after two thirds of the time to ctx's
// deadline, so that a refusal still reaches a proxy that would pass the request on a timeout.
func (s *Store) awaitCommit(ctx context.Context) error {
	patience := maxCommitWait
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)*2/3)
	}

	next := s.joinNextCommit()
	select {
	case <-next.done:
		return next.err
	case <-time.After(patience):
		return errSlowDisk
	}
}

// joinNextCommit returns the commit that has not yet begun, and starts one if there is none.
func (s *Store) joinNextCommit() *commit {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.nextCommit == nil {
		s.nextCommit = &commit{done: make(chan struct{})}
		go s.runNextCommit()
	}
	return s.nextCommit
}

// runNextCommit waits for any flush in progress, while more programs join the next commit, and then flushes.
func (s *Store) runNextCommit() {
	s.flushMu.Lock()
	defer s.flushMu.Unlock()

	s.commitMu.Lock()
	current := s.nextCommit
	s.nextCommit = nil
	s.commitMu.Unlock()

	current.err = s.explainWriteError(s.flushLocked())
	close(current.done)
}

// undoing returns a program that takes back the additions and the leases of one that has run.
func undoing(program *step.Program, result *step.Result) *step.Program {
	undo := &step.Program{Now: program.Now, Domain: program.Domain, Partition: program.Partition, Cells: program.Cells}
	subtract := func(cell int, amount int64) {
		write := step.Write{Op: step.Add, Cell: cell, N: -amount}
		if program.Cells[cell].Kind != step.Bucket {
			write.OnlyWindow = result.Cells[cell].Time
		}
		undo.AddWrite(write)
	}

	for i, test := range program.Tests {
		if result.Took(program, i) {
			subtract(test.Cell, test.Need)
		}
	}
	for i, write := range program.Writes {
		if result.Ran[i] && write.Op == step.Add {
			subtract(write.Cell, write.N)
		}
		if result.Ran[i] && write.Op == step.Lease {
			undo.AddWrite(step.Write{Op: step.Drop, Cell: write.Cell, ID: write.ID})
		}
	}
	return undo
}
