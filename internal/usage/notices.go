package usage

import (
	"context"
	"slices"

	"github.com/turnike/turnike/internal/bulk"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// HasNotices reports whether any limit has `notify`.
func (c *Counts) HasNotices() bool {
	return slices.ContainsFunc(c.policy.AllLimits, func(limit *policy.Limit) bool { return limit.Notify != nil })
}

// Notices calls visit, perhaps twice, with each threshold that a stored count or tally has reached.
// It takes one scan of the store. clock gives Unix milliseconds.
func (c *Counts) Notices(ctx context.Context, clock func() int64, visit func(model.Notice) error) error {
	var keys []cellkey.Key
	var tallies []cellkey.Tally
	visitBatch := func() error {
		ofCounts, err := c.noticesOfCounts(ctx, keys, clock())
		if err != nil {
			return err
		}
		ofTallies, err := c.noticesOfTallies(ctx, tallies, clock())
		if err != nil {
			return err
		}
		keys, tallies = keys[:0], tallies[:0]
		for _, notice := range slices.Concat(ofCounts, ofTallies) {
			if err := visit(notice); err != nil {
				return err
			}
		}
		return nil
	}

	err := c.domain.Scan(ctx, "", func(partition uint8, stored string) error {
		bulk.Pace()
		limit := c.policy.LimitsByID[cellkey.LimitID(stored)]
		if limit == nil || limit.Notify == nil {
			return nil
		}
		// A scan may give a key twice, and a batch must not have it twice.
		if key, ok := cellkey.Parse(c.policy, stored); ok && key.Suffix == cellkey.Own && !slices.Contains(keys, key) {
			keys = append(keys, key)
		} else if tally, ok := cellkey.ParseTally(c.policy, stored); ok && !slices.Contains(tallies, tally) {
			tallies = append(tallies, tally)
		}
		if len(keys) < cellsPerProgram && len(tallies) < cellsPerProgram {
			return nil
		}
		return visitBatch()
	})
	if err != nil {
		return err
	}
	return visitBatch()
}

// noticesOfCounts judges balances and open windows by the allowances that their callers have now.
func (c *Counts) noticesOfCounts(ctx context.Context, keys []cellkey.Key, now int64) ([]model.Notice, error) {
	counts := make([]count, len(keys))
	for i, key := range keys {
		counts[i] = c.countAt(key, cellkey.CallerValues(key.Limit, key.Caller), now)
		if key.Limit.Reserve != nil {
			counts[i].reservedKey = cellkey.Append(nil, key.Limit, cellkey.Reserved, []byte(key.Caller))
		}
	}
	if err := c.read(ctx, counts, now); err != nil {
		return nil, err
	}
	var notices []model.Notice
	for i, key := range keys {
		usage := &counts[i].usage
		notices = append(notices, c.planner.NoticesOf(key, withoutHashes(usage.Caller), usage)...)
	}
	return notices, nil
}

// noticesOfTallies judges windows, which may have ended, by the allowances that their requests had.
//
// It also lowers a tally that is above the count of its open window. That follows a reset where only a request can tell
// the allowance. It also follows a move of the billing day, since a count then stays in its old window.
func (c *Counts) noticesOfTallies(ctx context.Context, tallies []cellkey.Tally, now int64) ([]model.Notice, error) {
	programs := make([]step.Program, len(tallies))
	for i, tally := range tallies {
		own := step.Cell{Key: cellkey.Append(nil, tally.Limit, cellkey.Own, []byte(tally.Caller))}
		programs[i] = c.readingOf(c.partitionOf(tally.Key), now, tallyCell(tally), own)
	}
	results := make([]step.Result, len(tallies))
	if err := c.domain.RunAll(ctx, programs, results); err != nil {
		return nil, err
	}

	var notices []model.Notice
	var corrections []step.Program
	for i, tally := range tallies {
		tallied, own := results[i].Cells[0].Used, results[i].Cells[1]
		excess := tallied
		if own.Time == tally.End {
			excess -= own.Used
		}
		switch {
		case now >= tally.End || excess <= 0:
			notices = append(notices, planner.NoticesOfTally(tally, tallied)...)
		case own.Time != tally.End && now >= tally.End-store.Slack:
			// The window may have ended by another replica's clock. A later scan judges it.
		default:
			correction := step.Program{Now: now, Domain: c.domain.Name, Partition: programs[i].Partition}
			correction.AddWrite(step.Write{Op: step.Add, Cell: correction.AddCell(tallyCell(tally)), N: -excess})
			corrections = append(corrections, correction)
		}
	}
	return notices, c.domain.RunAll(ctx, corrections, results[:len(corrections)])
}

func tallyCell(tally cellkey.Tally) step.Cell {
	cell := planner.TallyCell(tally.Limit, tally.End, tally.Allowance)
	cell.Key = cellkey.AppendTally(nil, tally.Limit, tally.End, tally.Allowance, []byte(tally.Caller))
	return cell
}

// copyToTally has a program that changes a count, which is its cell at an index, change the count's tally too.
func (c *count) copyToTally(program *step.Program, index int) {
	if c.key.Suffix != cellkey.Own || c.usage.Shadow || !planner.HasTally(c.key.Limit, c.usage.Allow) {
		return
	}
	tally := cellkey.Tally{Key: c.key, End: program.Cells[index].End, Allowance: c.usage.Allow}
	planner.RepeatWrites(program, index, program.AddCell(tallyCell(tally)))
}
