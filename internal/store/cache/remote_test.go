package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
)

// health is how a fakeRemote treats a job.
type health int

const (
	healthy health = iota
	// down fails a job at once.
	down
	// busy turns a job away, as a full queue does.
	busy
	// frozen holds a job until the health changes.
	frozen
	// losesReplies runs a job, and then fails it.
	losesReplies
)

var errDown = errors.New("down")

// fakeRemote is a store.Remote on the memory store.
type fakeRemote struct {
	*memory.Store

	// unhealthy is for IsHealthy, which must take no lock.
	unhealthy atomic.Bool

	mu     sync.Mutex
	health health
	held   []*store.Job
	// jobsRun is also the Order of the last job.
	jobsRun uint64
}

func (f *fakeRemote) Start(jobs ...*store.Job) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, job := range jobs {
		f.start(job)
	}
}

func (f *fakeRemote) start(job *store.Job) {
	job.Err, job.MayHaveRun = nil, false
	switch f.health {
	case frozen:
		f.held = append(f.held, job)
		return
	case down:
		job.Err = errDown
	case busy:
		job.Err = store.ErrSlow
	default:
		f.jobsRun++
		job.SendNumber = f.jobsRun
		job.Err = f.Run(context.Background(), job.Program, job.Result)
		if f.health == losesReplies {
			job.Err, job.MayHaveRun = errDown, true
		}
	}
	job.Done()
}

func (f *fakeRemote) LongestJob() time.Duration { return time.Hour }

func (f *fakeRemote) IsHealthy(string, uint8) bool { return !f.unhealthy.Load() }

// become changes the health, and starts the held jobs again.
func (f *fakeRemote) become(next health) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.health = next
	f.unhealthy.Store(next != healthy)
	held := f.held
	f.held = nil
	for _, job := range held {
		f.start(job)
	}
}

func (f *fakeRemote) jobCount() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.jobsRun
}

// replica is a Store in a synctest bubble, where sleeping takes no real time.
type replica struct {
	t *testing.T
	*Store
	remote *fakeRemote
}

func now() int64 { return time.Now().UnixMilli() }

func newReplica(t *testing.T, shared *memory.Store, maxCells int) *replica {
	remote := &fakeRemote{Store: shared}
	r := &replica{t: t, Store: New(remote, Config{MaxCells: maxCells, Now: now}), remote: remote}
	t.Cleanup(func() {
		remote.become(healthy)
		_ = r.Close() // The memory store's Close does nothing.
	})
	return r
}

// hourly returns a cell of some kind whose use lasts for about an hour.
func hourly(kind step.Kind, key string) step.Cell {
	const hour = 3_600_000
	return step.Cell{Key: []byte(key), Kind: kind, End: now() - now()%hour + hour, WindowLength: hour, Rate: 1, Scale: 1000 * hour}
}

// take returns a program that takes 1 from a cell with a limit.
func take(cell step.Cell, limit int64) *step.Program {
	unit := int64(1)
	if cell.Kind == step.Bucket {
		unit = cell.Scale
	}
	if cell.Kind != step.Sliding {
		cell.WindowLength = 0
	}
	return &step.Program{
		Now: now(), Domain: "shop", LocalAuthority: step.CopyMayDecideIfSlowOrDown, Cells: []step.Cell{cell},
		Tests: []step.Test{{Need: unit, Capacity: limit * unit, Rank: 1, Take: true}},
	}
}

// try runs a program with a deadline as Envoy's, and returns its result.
func (r *replica) try(program *step.Program) (*step.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Millisecond)
	defer cancel()
	program.Now = now()
	result := new(step.Result)
	return result, r.Run(ctx, program, result)
}

func (r *replica) admits(program *step.Program) bool {
	result, err := r.try(program)
	return err == nil && result.Admitted()
}

// wantAdmitted runs a program many times, and checks how often it is admitted.
func (r *replica) wantAdmitted(want, tries int, program *step.Program) {
	r.t.Helper()
	admitted := 0
	for range tries {
		if r.admits(program) {
			admitted++
		}
	}
	if admitted != want {
		r.t.Fatalf("%d of %d were admitted, want %d", admitted, tries, want)
	}
}

// recover heals the remote, and gives the backlog time to reach it.
func (r *replica) recover() {
	r.remote.become(healthy)
	time.Sleep(time.Second)
}

// stored returns the use of a cell in the remote, in whole requests.
func (r *replica) stored(cell step.Cell) int64 {
	program := take(cell, 0)
	var result step.Result
	if err := r.remote.Run(context.Background(), program, &result); err != nil {
		r.t.Fatal(err)
	}
	unit := program.Tests[0].Need
	return (result.Tests[0].Use + unit - 1) / unit
}

func (r *replica) wantStored(want int64, cell step.Cell) {
	r.t.Helper()
	if got := r.stored(cell); got != want {
		r.t.Fatalf("the store has %d, want %d", got, want)
	}
}
