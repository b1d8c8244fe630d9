package usage

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/step"
)

// cellsPerProgram bounds how long one program of an operator's holds the store.
const cellsPerProgram = 64

// count is one stored cell, and what an operator is shown of it.
type count struct {
	key       cellkey.Key
	partition uint8
	cell      step.Cell
	// creditKey is set for a balance's own count. It is the key of the cell that holds its allowance.
	creditKey []byte
	// reservedKey, if it is set, names the cell that has the count's reserves, which the usage then leaves out.
	reservedKey []byte
	// usage lacks Used and ResetAt until the cell has been read.
	usage model.Usage
	// stepAllowance is set for the cell of an escalation's step. It is the limit's allowance during that step.
	stepAllowance *int64
	// group is the same for the counts of limits that count per the same thing. It is "" for any other cell.
	group string
	// alwaysShown is set if the count is shown even when empty: it is shared, or has an allowance of its own.
	alwaysShown bool
}

// These are values of model.Usage.Kind. All three kinds of window have the same one.
var (
	windowKind  = policy.ClockWindow.UsageName()
	balanceKind = policy.Balance.UsageName()
)

// countAt describes the cell under a key. values are the caller's parts, in the clear where they are known.
func (c *Counts) countAt(key cellkey.Key, values []string, now int64) count {
	limit := key.Limit
	caller := []byte(key.Caller)
	known := withoutHashes(values)

	var described count
	if key.Suffix == cellkey.Own {
		described = ownCount(limit, c.planner.ForCaller(limit, caller, known, now))
	} else {
		described = c.extraCount(limit, key.Suffix, known)
	}
	described.key = key
	described.partition = cellkey.Partition(c.policy, limit, caller)
	described.cell.Key = cellkey.Append(nil, limit, key.Suffix, caller)
	if described.usage.Kind == balanceKind {
		described.creditKey = cellkey.Append(nil, limit, cellkey.Credit, caller)
	}
	described.usage.Limit = limit.Name
	described.usage.Caller = cellkey.CallerValues(limit, key.Caller)
	return described
}

// withoutHashes returns a caller's values with "" for each that is hashed, and so not known.
func withoutHashes(values []string) []string {
	known := slices.Clone(values)
	for i, value := range known {
		if cellkey.IsHashed(value) {
			known[i] = ""
		}
	}
	return known
}

// ownCount describes a limit's own cell.
func ownCount(limit *policy.Limit, forCaller planner.CallerLimit) count {
	own := count{
		cell:  forCaller.Cell,
		usage: model.Usage{Kind: limit.Kind.UsageName(), Allow: forCaller.Allowance, Overridden: forCaller.Overridden},
	}
	own.usage.Shadow = forCaller.Shadow
	own.usage.Unlimited = limit.Unlimited && !forCaller.Overridden
	if forCaller.MayApply && !limit.Kind.IsPause() {
		own.group = "per " + limit.PerText()
		isShared := len(limit.Per) == 0
		hasOwnAllowance := forCaller.Overridden || forCaller.Allowance > 0 && !limit.Amount.Constant()
		own.alwaysShown = isShared || hasOwnAllowance
	}
	return own
}

// extraCount describes one of the cells that a balance, borrowing or an escalation keeps beside a limit's own.
func (c *Counts) extraCount(limit *policy.Limit, suffix string, values []string) count {
	if limit.Kind == policy.Balance {
		return count{cell: planner.BalanceCell(), usage: model.Usage{Kind: suffix, Allow: planner.UnknownAllowance}}
	}
	extra := count{usage: model.Usage{Kind: suffix, Allow: 1}}
	if limit.Escalation == nil {
		return extra
	}
	for i, escalationStep := range limit.Escalation.Stages {
		switch suffix {
		case cellkey.RunSuffix(i):
			extra.usage.Allow = escalationStep.After
		case cellkey.StageSuffix(i):
			extra.cell.Penalty = true
			extra.stepAllowance = new(c.allowanceFor(limit, values, escalationStep.Allow))
		}
	}
	return extra
}

// allowanceFor evaluates an allowance for a limit's caller. It may return planner.UnknownAllowance.
func (c *Counts) allowanceFor(limit *policy.Limit, values []string, allow *expr.Expr) int64 {
	var frame expr.Frame
	c.policy.Env.Assume(&frame, limit.Per, values)
	allowance, known, _ := allow.NonNegativeInt(&frame)
	if !known {
		return planner.UnknownAllowance
	}
	return allowance
}

// read fills in what each count holds. It takes one round trip for cellsPerProgram counts, whatever their partitions.
func (c *Counts) read(ctx context.Context, counts []count, now int64) error {
	for some := range slices.Chunk(counts, cellsPerProgram) {
		batches := batchesOf(some)
		programs := make([]step.Program, len(batches))
		for i, batch := range batches {
			programs[i] = *c.programReading(batch, now)
		}
		results := make([]step.Result, len(batches))
		if err := c.domain.RunAll(ctx, programs, results); err != nil {
			return err
		}
		for i, batch := range batches {
			setStates(batch, &results[i], now)
		}
	}
	return c.readCredit(ctx, counts, now)
}

// programReading returns a program that reads the cells of a batch, and then those of their reserves.
func (c *Counts) programReading(batch []*count, now int64) *step.Program {
	program := c.programOn(batch, now)
	for cell := range batch {
		program.AddTest(step.Test{Cell: cell, Capacity: step.Max})
	}
	for _, count := range batch {
		if count.reservedKey != nil {
			program.AddTest(step.Test{Cell: program.AddCell(step.Cell{Key: count.reservedKey}), Capacity: step.Max})
		}
	}
	return program
}

// setStates fills in a batch from the result of its programReading.
func setStates(batch []*count, result *step.Result, now int64) {
	reserves := result.Cells[len(batch):]
	for cell, count := range batch {
		state := result.Cells[cell].State
		if count.reservedKey != nil {
			state.Used = max(state.Used-reserves[0].Used, 0)
			reserves = reserves[1:]
		}
		count.setState(state, now)
	}
}

// clear empties counts that have been read.
func (c *Counts) clear(ctx context.Context, counts []count, now int64) error {
	var result step.Result
	for _, batch := range batchesOf(counts) {
		program := c.programOn(batch, now)
		for cell, count := range batch {
			write := step.Write{Op: step.Clear, Cell: cell}
			if count.cell.Kind == step.Leases {
				write = step.Write{Op: step.Drop, Cell: cell, N: max(count.usage.Used, 1)}
			}
			program.AddWrite(write)
			count.copyToTally(program, cell)
		}
		if err := c.runInParts(ctx, program, &result); err != nil {
			return err
		}
	}
	return nil
}

// batchesOf groups counts so that each group can be one program: it is small, and lies in one partition.
func batchesOf(counts []count) [][]*count {
	var byPartition [step.Partitions + 1][]*count
	for i := range counts {
		partition := counts[i].partition
		byPartition[partition] = append(byPartition[partition], &counts[i])
	}
	var batches [][]*count
	for _, inPartition := range byPartition {
		batches = slices.AppendSeq(batches, slices.Chunk(inPartition, cellsPerProgram))
	}
	return batches
}

// programOn returns a program that has the cells of a batch, in order, and no steps yet.
func (c *Counts) programOn(batch []*count, now int64) *step.Program {
	program := &step.Program{Now: now, Domain: c.domain.Name, Partition: batch[0].partition}
	for _, count := range batch {
		program.AddCell(count.cell)
	}
	return program
}

// setState fills in the usage from what the cell holds.
func (c *count) setState(state step.State, now int64) {
	// A bucket counts in parts of a token, and a token that is partly used counts as used.
	scale := cmp.Or(c.cell.Scale, 1)
	c.usage.Used = (c.cell.Use(state, now) + scale - 1) / scale

	// A bucket whose allowance is not known was read at a rate that is not its own.
	rateUnknown := c.cell.Kind == step.Bucket && c.usage.Allow == planner.UnknownAllowance
	if c.usage.Used > 0 && c.cell.Kind != step.Leases && c.cell.End != step.Forever && !rateUnknown {
		c.usage.ResetAt = now + c.cell.Wait(state, 0, now)
	}
}
