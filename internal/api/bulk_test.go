package api

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
)

// tripCounter counts the round trips that run programs, and fails the one numbered failAt.
type tripCounter struct {
	store.Store
	trips, failAt atomic.Int64
}

func (s *tripCounter) Run(ctx context.Context, program *step.Program, result *step.Result) error {
	if s.trips.Add(1) == s.failAt.Load() {
		return errors.New("the connection broke")
	}
	return s.Store.Run(ctx, program, result)
}

func (s *tripCounter) RunAll(ctx context.Context, programs []step.Program, results []step.Result) error {
	s.trips.Add(1)
	return s.Store.RunAll(ctx, programs, results)
}

func TestImportsAndExportsShareRoundTrips(t *testing.T) {
	const rows, set = 320, "POST /v1/usage/import?domain=plans&whole=true&new_callers=true"
	upload := "limit,caller,used\n"
	for i := range rows {
		upload += fmt.Sprintf("month,org%d,5\n", i) // The policy spreads them over its partitions.
	}
	counter := &tripCounter{Store: memory.New()}
	r := newReplica(t, counter, Config{Loopback: true})

	r.want(200, set, upload, `"imported":320`)
	if trips := counter.trips.Swap(0); trips > rows/32 {
		t.Errorf("the import took %d round trips", trips)
	}
	if exported := strings.Count(r.call(200, "GET /v1/usage/export?domain=plans", ""), ",5,"); exported != rows {
		t.Errorf("the export has %d of the counts", exported)
	}
	if trips := counter.trips.Swap(0); trips > rows/64 {
		t.Errorf("the export took %d round trips", trips)
	}

	// Additions cannot be repeated, so they go one at a time, and a failure leaves only one in doubt.
	counter.failAt.Store(33)
	r.want(503, set+"&add=true", upload, "line 34, which may have been added")
	if added := strings.Count(r.call(200, "GET /v1/usage/export?domain=plans", ""), ",10,"); added != 32 {
		t.Errorf("%d counts were added to, want those before line 34", added)
	}
}
