package usage

import (
	"context"
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/step"
)

// maxTopUpID is the length of the longest id, in bytes.
const maxTopUpID = 256

// TopUp is credit for one caller's balance.
type TopUp struct {
	Limit string
	// Caller has one value for each part of the limit's per.
	Caller []string
	Amount int64
	// ID names the top-up among those of its limit and caller, as a payment's id does.
	ID string
}

// AddCredit makes a top-up, unless one with its id has been made. It returns whether it did, and what is then left,
// which is negative if charges have run past the credit. After any error it is safe to repeat.
func (c *Counts) AddCredit(ctx context.Context, topUp TopUp, now int64) (added bool, left int64, err error) {
	key, err := c.keyOfTopUp(topUp)
	if err != nil {
		return false, 0, err
	}

	caller := []byte(key.Caller)
	// A repeat changes nothing, but is Durable too, since the first try may not have reached the disk.
	program := &step.Program{Now: now, Domain: c.domain.Name, Durable: true}
	program.Partition = cellkey.Partition(c.policy, key.Limit, caller)
	addCell := func(suffix string) int {
		cell := planner.BalanceCell()
		cell.Key = cellkey.Append(nil, key.Limit, suffix, caller)
		return program.AddCell(cell)
	}
	spent, credit, byID := addCell(cellkey.Own), addCell(cellkey.Credit), addCell(cellkey.TopUp(topUp.ID))
	isNew := program.AddTest(step.Test{Cell: byID, Need: topUp.Amount, Capacity: topUp.Amount, Rank: 1, Take: true})
	fits := program.AddTest(step.Test{Cell: credit, Need: topUp.Amount, Capacity: step.Max, Rank: 2, Take: true})

	var result step.Result
	if err := c.domain.Run(ctx, program, &result); err != nil {
		return false, 0, err
	}
	if earlier := result.Cells[byID].Used; result.RefusedBy == isNew && earlier != topUp.Amount {
		return false, 0, model.BadInput("this id has added %d already, so it cannot add %d; give each top-up its own",
			earlier, topUp.Amount)
	}
	if result.RefusedBy == fits {
		return false, 0, model.BadInput("all the credit that a caller is given must come to at most 2^53-1")
	}
	return result.Admitted(), result.Cells[credit].Used - result.Cells[spent].Used, nil
}

// keyOfTopUp checks a top-up, and returns the key of its balance.
func (c *Counts) keyOfTopUp(topUp TopUp) (cellkey.Key, error) {
	key, err := c.keyOf(topUp.Limit, topUp.Caller)
	switch {
	case err != nil:
		return key, err
	case key.Limit.Kind != policy.Balance:
		return key, model.BadInput("%s is %s, and only a balance takes credit", key.Limit.Name, key.Limit.Kind)
	case len(topUp.Caller) > 0 && !slices.ContainsFunc(topUp.Caller, func(part string) bool { return part != "" }):
		return key, model.BadInput("the caller is empty, and its credit would be open to anyone who gives no name")
	case topUp.Amount < 1 || topUp.Amount > step.Max:
		return key, model.BadInput("the amount must be from 1 to 2^53-1; to take credit away, adjust what is used")
	case topUp.ID == "" || len(topUp.ID) > maxTopUpID:
		return key, model.BadInput("a top-up needs an id of 1 to %d bytes, such as its payment's", maxTopUpID)
	}
	return key, nil
}

// readCredit gives each balance among counts its credit as its allowance.
func (c *Counts) readCredit(ctx context.Context, counts []count, now int64) error {
	var balances []*count
	var credits []count
	for i := range counts {
		if balance := &counts[i]; balance.creditKey != nil {
			credit := count{partition: balance.partition, cell: planner.BalanceCell()}
			credit.cell.Key = balance.creditKey
			balances = append(balances, balance)
			credits = append(credits, credit)
		}
	}
	if len(credits) == 0 {
		return nil
	}

	if err := c.read(ctx, credits, now); err != nil {
		return err
	}
	for i, balance := range balances {
		balance.usage.Allow = credits[i].usage.Used
		balance.alwaysShown = balance.alwaysShown || balance.usage.Allow > 0
	}
	return nil
}

// withoutBalances keeps a reset from giving back all that a caller has ever spent.
// It fails if the reset names a balance.
func withoutBalances(counts []count, limitName string) ([]count, error) {
	isBalance := func(c count) bool { return c.usage.Kind == balanceKind }
	if limitName != "" && slices.ContainsFunc(counts, isBalance) {
		return nil, model.BadInput("%s is a balance, which never resets; add credit, or adjust what is used", limitName)
	}
	return slices.DeleteFunc(counts, isBalance), nil
}
