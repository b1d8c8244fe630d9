// Package store says what the engine needs of a place that keeps state.
package store

import (
	"context"

	"github.com/turnike/turnike/internal/step"
)

// Slack is how long a store keeps state after it has run out, in milliseconds,
// so that a replica whose clock is behind still finds it.
const Slack = 60_000

// Store runs programs atomically across every process that shares it. It never
// reads a clock to decide: the caller's time does. It is safe for concurrent use.
type Store interface {
	// Run runs p, which has at least one cell, and fills r as step.Run does. It keeps nothing
	// of either. It returns when the outcome is known or the store's own timeout has passed,
	// even if ctx ends first; only a store that is plainly stuck gives up before ctx's deadline. After an error the program may or may not have run.
	Run(ctx context.Context, p *step.Program, r *step.Result) error

	// Join adds a member to the named set until a time, or a later one that it already has,
	// and returns in sorted order all the members that last beyond now. It does both atomically.
	Join(ctx context.Context, name, member string, now, until int64) ([]string, error)

	// Keep stores value for good under a name that has none, and returns what the name then holds.
	Keep(ctx context.Context, name, value string) (string, error)

	Close() error
}
