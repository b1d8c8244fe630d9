// Package store defines the interface of a place that keeps Turnike's state: the cells that programs run on, the
// directory's rows, and a few named sets, values and boards. The packages memory, file and redis implement it,
// and all three pass the one suite in storetest.
package store

import (
	"context"
	"time"

	"github.com/turnike/turnike/internal/step"
)

// Slack is how long a store keeps state after it has expired, in milliseconds,
// so that a replica whose clock is behind still finds it.
const Slack = 60_000

// Store runs programs atomically across every process that shares it. It is safe for concurrent use.
//
// A store decides by the time in its arguments, in Unix milliseconds, and never by a clock of its own.
// So tests and replays can run at any speed.
type Store interface {
	// Run runs a program, which must have at least one cell, and fills the result as step.Run does.
	// It keeps no reference to either argument. After an error, the program may or may not have run.
	//
	// Run waits for the result or for the store's own timeout, even if ctx is cancelled first. But before ctx's
	// deadline, package cache may stop waiting for Redis, and package file for the disk.
	Run(ctx context.Context, program *step.Program, result *step.Result) error

	// RunAll runs programs[i] into results[i] as Run does, all in one round trip. Each program is atomic, but the list
	// as a whole is not. Programs of the same domain and partition run in order. After an error, any may have run.
	RunAll(ctx context.Context, programs []step.Program, results []step.Result) error

	// Scan calls visit with each cell of a domain whose key starts with prefix, and stops at visit's first error.
	// It does not block decisions, and visit may run programs. A cell that exists throughout the scan is
	// visited at least once. A cell may be visited twice, or be empty by the time it is visited.
	Scan(ctx context.Context, domain, prefix string, visit func(partition uint8, key string) error) error

	// AddToSet adds a member, which expires at until, to the named set. It returns the members that have not expired
	// at now, sorted. It does both atomically. A member that is already in the set keeps the later of its two expiries.
	AddToSet(ctx context.Context, name, member string, now, until int64) ([]string, error)

	// GetOrSet returns the value stored under a name. If there is none, it first stores the given value, which never
	// expires. Replicas use it to agree on one value, such as the key for tickets.
	GetOrSet(ctx context.Context, name, value string) (string, error)

	Rows
	Boards

	// Up reports whether the store can save counts at present. It does not block.
	Up() bool

	// Stats says how full the store is, for metrics.
	Stats() Stats

	// Close releases the store's connections and files.
	Close() error
}

// Stats says how full and how healthy a store is.
type Stats struct {
	// Counters is how many counters the store holds, and MaxCounters is how many it may hold.
	// With Redis they are about the replica's copy.
	Counters, MaxCounters int
	// Evictions is how many counters the store has dropped before they expired, because it was full.
	Evictions uint64

	// ClockSkew is how far this machine's clock is ahead of Redis's.
	ClockSkew time.Duration
	// NotPersistent is set if Redis says that it keeps no append-only file.
	NotPersistent bool

	// DecidedByCopy counts the decisions that came from the replica's copy, by step.Basis.
	DecidedByCopy [step.BasisCount]uint64
	// Backlog is how many cells wait to have their changes sent to Redis, or to be read from Redis again.
	// BacklogOverflows counts the changes that will never be sent, because too many were waiting.
	Backlog          int
	BacklogOverflows uint64
	// HistoryDropped is the sum of the amounts, without their signs, that will never be sent to Redis because their
	// count became final first (step.Cell.FinalAt).
	HistoryDropped uint64
}
