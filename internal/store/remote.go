package store

import (
	"errors"
	"time"

	"github.com/turnike/turnike/internal/step"
)

// ErrSlow is wrapped in each error that comes from load or distance, and not from an outage.
var ErrSlow = errors.New("the store is slow")

// Remote is a Store across a network. Its programs can run in the background, so that a request need not wait for them.
type Remote interface {
	Store

	// Start queues jobs and returns at once. Jobs of the same domain and partition run in the order given.
	// Each job's Done is called exactly once, perhaps before Start returns.
	Start(jobs ...*Job)

	// LongestJob is about the longest that a job takes, to succeed or to fail.
	LongestJob() time.Duration

	// IsHealthy reports whether the part of the store that holds a partition is up, shows no sign of trouble, and has
	// memory left. It does not block.
	IsHealthy(domain string, partition uint8) bool
}

// Job is a program for a Remote. The job, its program and its result belong to the store until Done is called.
type Job struct {
	Program *step.Program
	Result  *step.Result
	// MaxQueueLag, unless it is 0, fails the job at once with ErrSlow if earlier jobs have already waited longer than
	// MaxQueueLag. Jobs that one call of Start puts in the same queue share the most lenient setting.
	MaxQueueLag time.Duration
	// Done must be quick, since it holds up other jobs.
	Done func()

	// The store sets these before it calls Done.

	// Err is nil if the program ran, and Result is filled.
	Err error
	// MayHaveRun is set if Err leaves it open whether the program ran, as a timeout does.
	MayHaveRun bool
	// SendNumber tells an older answer from a newer one: a job with a higher number was sent later. Jobs that are sent
	// together share a number, and those on the same cells get Done in the order in which they ran.
	SendNumber uint64
}
