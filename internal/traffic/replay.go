package traffic

import (
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// Observer sees each line with its decision, which is nil for a release and is only good during the call.
type Observer func(*Line, *model.Decision) error

// Replay decides lines, which come in order of time, and settles each admitted request when it ends.
// It stops at the first line that the engine rejects, when the store fails, and when ctx ends.
func Replay(ctx context.Context, e *engine.Engine, lines iter.Seq[*Line], observe Observer) error {
	r := &replay{engine: e, domains: e.Domains()}
	for line := range lines {
		if err := ctx.Err(); err != nil {
			return err
		}
		now := line.Start / 1e6
		for len(r.open) > 0 && r.open[0].at <= now {
			end := heap.Pop(&r.open).(*ending)
			if err := e.Settle(ctx, end.line.Request.Domain, end.receipt, &end.line.Outcome, end.at); err != nil {
				return end.line.locate(fmt.Errorf("cannot settle: %w", err))
			}
		}
		decision, err := r.decide(ctx, line, now)
		if err != nil {
			return line.locate(err)
		}
		if err := observe(line, decision); err != nil {
			return err
		}
	}
	return nil
}

type replay struct {
	engine   *engine.Engine
	domains  []string
	decided  int64
	decision model.Decision
	open     endings
}

func (r *replay) decide(ctx context.Context, line *Line, now int64) (*model.Decision, error) {
	req, d := &line.Request, &r.decision
	if req.Domain == "" {
		if len(r.domains) != 1 {
			return nil, fmt.Errorf("with several policies each line needs a domain, one of: %s", strings.Join(r.domains, ", "))
		}
		req.Domain = r.domains[0]
	}
	if line.Release != "" {
		return nil, r.engine.Release(ctx, req.Domain, line.Release, now)
	}
	r.decided++
	req.ID = strconv.FormatInt(r.decided, 10)
	if err := r.engine.Decide(ctx, req, now, d); err != nil {
		return nil, err
	}
	if d.Outage != nil {
		return nil, fmt.Errorf("the store failed: %w", d.Outage)
	}
	if status := line.Outcome.Status; d.Allowed && len(d.Receipt.Data) > 0 && d.Receipt.From <= status && status <= d.Receipt.To {
		heap.Push(&r.open, &ending{now + line.Duration, r.decided, line, slices.Clone(d.Receipt.Data)})
	}
	return d, nil
}

// ending is an admitted request that has yet to be settled.
type ending struct {
	at, order int64
	line      *Line
	receipt   []byte
}

// endings is a heap, with the earliest first.
type endings []*ending

func (h endings) Len() int      { return len(h) }
func (h endings) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h endings) Less(i, j int) bool {
	return cmp.Or(h[i].at-h[j].at, h[i].order-h[j].order) < 0
}
func (h *endings) Push(x any) { *h = append(*h, x.(*ending)) }
func (h *endings) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
