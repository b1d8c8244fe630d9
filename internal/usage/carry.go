package usage

import (
	"context"
	"errors"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// carryAgainAfter is the time between two passes over a limit's counts.
const carryAgainAfter = window.Minute

// Carrier starts the history of a limit that has counts already, as after an upgrade or a new `keep`. It tops each
// caller's open period up to the caller's own count, and then notes in the store that the limit is done.
//
// In a rolling upgrade older replicas go on adding to the counts alone, so it repeats until it finds nothing to carry.
// Any number of replicas may carry at once. The zero value is ready for use, and is not safe for concurrent use.
type Carrier struct {
	// nextPass is step.Max for a limit that is done.
	nextPass map[domainLimit]int64
}

type domainLimit struct{ domain, limitID string }

// Carry makes the passes that are due. One that fails is due again at once. clock gives Unix milliseconds.
func (c *Carrier) Carry(ctx context.Context, e *engine.Engine, clock func() int64) error {
	if c.nextPass == nil {
		c.nextPass = map[domainLimit]int64{}
	}
	var failures []error
	for _, domain := range e.Domains() {
		counts, err := Of(e, domain)
		if err != nil {
			continue // Only Turnike's own language has history.
		}
		for _, limit := range counts.policy.AllLimits {
			id := domainLimit{domain: domain, limitID: limit.ID}
			if limit.Keep == 0 || clock() < c.nextPass[id] {
				continue
			}
			done, err := counts.carryLimit(ctx, limit, clock)
			switch {
			case err != nil:
				failures = append(failures, err)
			case done:
				c.nextPass[id] = step.Max
			default:
				c.nextPass[id] = clock() + carryAgainAfter
			}
		}
	}
	return errors.Join(failures...)
}

// carryLimit makes one pass over a limit's counts, unless the store says that the limit is done.
func (c *Counts) carryLimit(ctx context.Context, limit *policy.Limit, clock func() int64) (done bool, err error) {
	var result step.Result
	marker := step.Program{Now: clock(), Domain: c.domain.Name}
	marker.AddCell(step.Cell{Key: []byte("#history:" + limit.ID), End: marker.Now + window.Longest, NeverEvict: true})
	marker.AddTest(step.Test{Need: 1, Capacity: 1})
	if err := c.domain.Run(ctx, &marker, &result); err != nil {
		return false, err
	}
	if result.Tests[0].Failed {
		return true, nil
	}

	foundAny := false
	err = c.scan(ctx, limit.Name, func(key cellkey.Key) error {
		if key.Limit != limit || key.Suffix != cellkey.Own {
			return nil
		}
		found, err := c.carryCount(ctx, key, clock())
		foundAny = foundAny || found
		return err
	})
	if err != nil || foundAny && !mayExceedHistory(limit) {
		return false, err
	}

	marker.Tests[0].Take = true
	return true, c.domain.Run(ctx, &marker, &result)
}

// mayExceedHistory reports whether a limit's count can be above its history though every replica writes both.
// A further pass would take the difference for usage.
func mayExceedHistory(limit *policy.Limit) bool {
	return limit.Reserve != nil || limit.Sync != 0 || limit.Spend != policy.SpendAdmitted ||
		limit.Kind == policy.FirstUseWindow
}

// carryCount adds to a caller's history what its own count has and the history lacks. It reports whether there was any.
func (c *Counts) carryCount(ctx context.Context, key cellkey.Key, now int64) (found bool, err error) {
	limit := key.Limit
	own := step.Cell{Key: cellkey.Append(nil, limit, cellkey.Own, []byte(key.Caller))}
	var result step.Result
	partition := c.partitionOf(key)
	err = c.domain.Run(ctx, new(c.readingOf(partition, now, own)), &result)
	if err != nil || result.Cells[0].Used == 0 {
		return false, err
	}
	ownEnd := result.Cells[0].Time

	// A count keeps its end when the billing day moves, while new requests go into the period of the new day.
	present := period{key: key, end: limit.Clock.At(now, c.forCaller(key, now).Anchor).End}
	target := present
	if limit.Kind == policy.ClockWindow {
		target.end = ownEnd
	}
	cells := []step.Cell{own, target.cell(cellkey.Carried), target.cell(cellkey.Served), target.cell(cellkey.Refunded)}
	if present != target {
		cells = append(cells, present.cell(cellkey.Served), present.cell(cellkey.Refunded))
	}
	if err := c.domain.Run(ctx, new(c.readingOf(partition, now, cells...)), &result); err != nil {
		return false, err
	}

	count, carried, history := result.Cells[0], result.Cells[1], result.Cells[2:]
	missing := count.Used
	for i := 0; i < len(history); i += 2 {
		served, refunded := history[i], history[i+1]
		missing -= served.Used - refunded.Used
	}
	if missing <= 0 || count.Time != ownEnd {
		return false, nil
	}
	missing = min(missing, step.Max)

	// The test fails if another replica has carried since the reading.
	program := step.Program{Now: now, Domain: c.domain.Name, Partition: partition}
	carriedCell := program.AddCell(target.cell(cellkey.Carried))
	servedCell := program.AddCell(target.cell(cellkey.Served))
	program.AddTest(step.Test{Cell: carriedCell, Capacity: carried.Used, Rank: 1})
	program.AddWrite(step.Write{Op: step.Add, Cell: carriedCell, N: missing})
	program.AddWrite(step.Write{Op: step.Add, Cell: servedCell, N: missing})
	return true, c.domain.Run(ctx, &program, &result)
}
