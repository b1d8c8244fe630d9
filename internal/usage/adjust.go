package usage

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// Adjust checks all the adjustments and then, unless dryRun is set, makes them in order.
// It returns how many it got through. After an InputError that is the index of the wrong one, and none was made.
func (c *Counts) Adjust(ctx context.Context, adjustments []model.Adjustment, dryRun bool, now int64) (int, error) {
	programs := make([]*step.Program, len(adjustments))
	for i := range adjustments {
		program, err := c.adjustmentProgram(&adjustments[i], now)
		if err != nil {
			return i, err
		}
		programs[i] = program
	}
	if dryRun {
		return len(programs), nil
	}

	onlySets := !slices.ContainsFunc(adjustments, func(a model.Adjustment) bool { return !a.Set })
	if onlySets {
		return c.setTogether(ctx, programs)
	}

	var result step.Result
	for i, program := range programs {
		if err := c.runInParts(ctx, program, &result); err != nil {
			return i, err
		}
	}
	return len(programs), nil
}

// setTogether runs programs that set counts, in one round trip. After an error any may have run, and all can run again.
func (c *Counts) setTogether(ctx context.Context, programs []*step.Program) (int, error) {
	batch := make([]step.Program, 0, len(programs))
	for _, program := range programs {
		if len(program.Cells) > 0 {
			batch = append(batch, *program)
		}
	}
	if err := c.domain.RunAll(ctx, batch, make([]step.Result, len(batch))); err != nil {
		return 0, err
	}
	return len(programs), nil
}

// adjustmentProgram returns the program that makes an adjustment. It has no cells if there is nothing to do.
func (c *Counts) adjustmentProgram(a *model.Adjustment, now int64) (*step.Program, error) {
	key, err := c.keyOf(a.Limit, a.Caller)
	if err != nil {
		return nil, err
	}
	if a.Kind != key.Limit.Kind.UsageName() {
		key.Suffix = a.Kind
	}
	if err := checkAmount(a, key); err != nil {
		return nil, err
	}

	target := c.countAt(key, a.Caller, now)
	program := &step.Program{Now: now, Domain: c.domain.Name, Partition: target.partition}
	windowHasEnded := a.Set && a.ResetAt != 0 && a.ResetAt <= now
	addsNothing := !a.Set && a.Used == 0
	if windowHasEnded || addsNothing {
		return program, nil
	}
	if err := checkEnd(a, key, &target, now); err != nil {
		return nil, err
	}
	addAdjustment(program, a, &target)
	return program, nil
}

func checkAmount(a *model.Adjustment, key cellkey.Key) error {
	limit := key.Limit
	switch {
	case !cellkey.AllowsSuffix(limit, key.Suffix):
		return model.BadInput("%s is %s, and has no count of the kind %.32q", limit.Name, limit.Kind, a.Kind)
	case a.Used < -step.Max || a.Used > step.Max || a.Set && a.Used < 0:
		return model.BadInput("a count must be from 0 to 2^53-1")
	case limit.Kind.NeverResets() && a.ResetAt != 0:
		return model.BadInput("%s is %s, which never resets", limit.Name, limit.Kind)
	case limit.Kind.HasSlots() && (a.Set || a.Used > 0):
		return model.BadInput("%s counts slots, which only requests take; a negative number frees the oldest",
			limit.Name)
	}
	return nil
}

// givesEnd reports whether an adjustment says when its counter ends.
func givesEnd(a *model.Adjustment, cell step.Cell) bool {
	return a.Set && a.ResetAt != 0 && cell.Kind == step.Counter
}

// checkEnd fails if an adjustment gives its counter an end that is wrong, or gives none where one is needed.
func checkEnd(a *model.Adjustment, key cellkey.Key, target *count, now int64) error {
	const longestMonth = 31 * window.Day
	limit := key.Limit
	cell := target.cell

	if !givesEnd(a, cell) {
		anchorUnknown := limit.Renews != nil && target.usage.Allow == planner.UnknownAllowance
		if a.Used > 0 && cell.Kind == step.Counter && (cell.End <= now || anchorUnknown) {
			return model.BadInput("when this count of %s ends depends on more than the caller; "+
				"set it, and give the time at which it resets", limit.Name)
		}
		return nil
	}

	if limit.Renews != nil {
		// A count keeps its end when the billing day moves, so any end within a month of the period will do.
		latestEnd := now + int64(limit.Clock.Period.Months+1)*longestMonth
		if limit.Clock.Period.Months == 0 {
			latestEnd = now + 2*limit.Clock.Period.Millis
		}
		if a.ResetAt > latestEnd {
			return model.BadInput("no window of %s that is open now ends as late as the time given", limit.Name)
		}
		return nil
	}
	if key.Suffix == cellkey.Own && limit.Kind == policy.ClockWindow && a.ResetAt != cell.End {
		return model.BadInput("the present window of %s ends at %s, which is not the time given",
			limit.Name, window.Format(cell.End))
	}
	return nil
}

// addAdjustment adds a cell to a program, with the writes that adjust it.
func addAdjustment(program *step.Program, a *model.Adjustment, target *count) {
	cell := target.cell
	if givesEnd(a, cell) {
		cell.End = a.ResetAt
	}
	index := program.AddCell(cell)

	switch {
	case cell.Kind == step.Leases:
		program.AddWrite(step.Write{Op: step.Drop, Cell: index, N: -a.Used})
		return
	case givesEnd(a, cell):
		program.AddWrite(step.Write{Op: step.Clear, Cell: index})
	case a.Set:
		// Subtracting the most that a cell can hold empties it, and keeps its end.
		program.AddWrite(step.Write{Op: step.Add, Cell: index, N: -step.Max})
		if cell.Kind == step.Sliding {
			previousWindowEnd := cell.End - cell.WindowLength
			program.AddWrite(step.Write{Op: step.Add, Cell: index, N: -step.Max, OnlyWindow: previousWindowEnd})
		}
	}

	scale := cmp.Or(cell.Scale, 1)
	largest := step.Max / scale
	program.AddWrite(step.Write{Op: step.Add, Cell: index, N: min(max(a.Used, -largest), largest) * scale})
	target.copyToTally(program, index)
}
