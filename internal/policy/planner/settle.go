package planner

import (
	"bytes"
	"net/http"
	"slices"
	"sync"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/jsonstream"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/step"
)

// settler turns one request's end into writes. Its memory is reused for later requests.
type settler struct {
	receipt   receipt
	frame     expr.Frame
	admission expr.Admission
	out       *engine.Settlement
}

var settlers = sync.Pool{New: func() any { return new(settler) }}

// Settle fills out with the writes that a receipt and its request's outcome call for.
func (pl *Planner) Settle(receiptData []byte, outcome *model.Outcome, out *engine.Settlement) error {
	s := settlers.Get().(*settler)
	defer settlers.Put(s)
	if err := s.receipt.parse(pl.Policy, receiptData); err != nil {
		return err
	}

	outcome = pl.ExtractBodyValues(outcome)
	s.admission = expr.Admission{}
	if s.receipt.admittedAt != 0 {
		s.admission.Since = max(out.Program.Now-s.receipt.admittedAt, 0)
	}
	s.frame = expr.Frame{Outcome: outcome, Admission: &s.admission}
	// A 1xx status is not the upstream's final answer, and counts as no status.
	if outcome.Status >= http.StatusOK {
		s.frame.Status = outcome.Status
	}

	s.out = out
	s.out.Program.Partition = s.receipt.partition
	for i := range s.receipt.claims {
		c := &s.receipt.claims[i]
		s.admission.Lets = s.receipt.lets[c.firstLet:]
		s.settle(&c.claim)
	}
	return nil
}

// ExtractBodyValues returns an outcome whose Body is replaced by the Values that the policy reads of that body.
// It returns outcome itself if there is no Body, or if the policy reads no response's body.
func (pl *Planner) ExtractBodyValues(outcome *model.Outcome) *model.Outcome {
	if outcome.Body == "" || len(pl.Env.ResponsePaths) == 0 {
		return outcome
	}
	read := *outcome
	read.Body, read.Values = "", jsonstream.Read(pl.Env.ResponsePaths, outcome.Body)
	return &read
}

func (s *settler) settle(c *claim) {
	limit := c.limit
	s.frame.Cost = c.cost
	refunds := (c.wasCounted() || c.onlyHistory) && s.holds(limit, limit.Refund)

	//exhaustive:enforce
	switch limit.Kind {
	case policy.Concurrent:
		s.freeSlot(c)
	case policy.OpenSlots:
		if refunds || s.frame.Outcome.Abandoned {
			s.freeSlot(c)
		} else {
			s.nameSlot(c)
		}
	case policy.Cooldown:
		if refunds {
			s.write(c, step.Write{Op: step.Clear, OnlyWindow: c.windowEnd})
		} else if s.holds(limit, limit.Restart) {
			s.write(c, step.Write{Op: step.AddAndExtend, N: 1})
		}
	case policy.ClockWindow, policy.FirstUseWindow, policy.SlidingWindow, policy.Bucket, policy.Balance:
		s.settleBudget(c, refunds)
	case policy.Penalty, policy.Deny:
		// No request takes anything from these.
	}
}

// settleBudget settles a claim on a window, a bucket or a balance.
func (s *settler) settleBudget(c *claim, refunds bool) {
	charge := s.chargeOf(c, refunds)
	if c.limit.Keep > 0 {
		change := charge
		if refunds {
			change -= c.cost
		}
		s.settleHistory(c, change)
	}
	if c.onlyHistory {
		return
	}

	if refunds {
		s.giveBack(c, c.cost)
		s.addToTally(c, -c.cost)
	}
	if c.reserved > 0 {
		s.freeReserve(c)
	}
	if charge > 0 {
		s.write(c, step.Write{Op: step.Add, N: c.inCellUnits(charge)})
		s.addToTally(c, charge)
		if c.mayNotify && c.limit.Notify != nil {
			s.watchForNotices(c)
		}
	}
}

func (s *settler) freeSlot(c *claim) {
	s.write(c, step.Write{Op: step.Drop, ID: s.receipt.slotID})
}

// nameSlot reads from the response the name by which the application will release an open slot.
func (s *settler) nameSlot(c *claim) {
	limit := c.limit
	if limit.Release == nil || s.frame.Status == 0 {
		return
	}
	name, _, err := limit.Release.Text(&s.frame)
	s.noteFailure(limit, err)
	if name == "" {
		return
	}
	key := cellkey.Append(nil, limit, cellkey.Own, c.caller)
	s.out.Named = append(s.out.Named, engine.NamedSlot{
		Name: name, Key: string(key), ID: s.receipt.slotID, AdmittedAt: s.receipt.admittedAt, Until: c.slotExpiry,
	})
}

// freeReserve gives back what a claim has reserved. If that is all that a first-use window holds, the window closes,
// so that it opens with the first request that counts.
func (s *settler) freeReserve(c *claim) {
	s.giveBack(c, c.reserved)
	s.forgetReserve(c)
	if c.limit.Kind == policy.FirstUseWindow && c.cost == 0 {
		hasOnlyThisReserve := s.out.Program.AddTest(step.Test{Cell: s.cellOf(c), Capacity: c.reserved})
		s.write(c, step.Write{Op: step.Clear, OnlyWindow: c.windowEnd, If: step.If{hasOnlyThisReserve}})
	}
}

// giveBack gives back an amount that a claim took: to a bucket, a balance, or the window that the amount came from.
func (s *settler) giveBack(c *claim, amount int64) {
	s.write(c, step.Write{Op: step.Add, N: -c.inCellUnits(amount), OnlyWindow: c.windowEnd})
}

// chargeOf returns what a limit's `charge` makes of the response. refunded says whether the cost was given back.
func (s *settler) chargeOf(c *claim, refunded bool) int64 {
	charge := c.limit.Charge
	if charge == nil || s.frame.Outcome.Abandoned {
		return 0
	}

	amount, _, err := charge.NonNegativeInt(&s.frame)
	s.noteFailure(c.limit, err)
	switch {
	case err != nil && charge.Is(expr.Bool):
		amount = 1 // A condition that cannot be evaluated counts as true.
	case amount == 0 && s.hidesUsage(charge):
		amount = c.reserved // The request keeps all that it took.
		if refunded {
			amount += c.cost
		}
	case err != nil && refunded:
		amount = c.cost // The charge was to replace this estimate, so the estimate stands.
	}
	return amount
}

// hidesUsage reports whether a request may have been served, though the response's body lacks the amount that charge
// reads. That is so after a hang-up, and for a stream that never says what it used.
func (s *settler) hidesUsage(charge *expr.Expr) bool {
	return s.frame.Status < http.StatusMultipleChoices && !charge.Is(expr.Bool) && charge.FindsNothing(s.frame.Outcome)
}

// holds evaluates a condition on the response. It reports false if the condition is nil, or the request got no status.
func (s *settler) holds(limit *policy.Limit, condition *expr.Expr) bool {
	if s.frame.Status == 0 {
		return false
	}
	holds, err := condition.BoolOrDefault(&s.frame, false)
	s.noteFailure(limit, err)
	return holds
}

func (s *settler) noteFailure(limit *policy.Limit, err error) {
	if err == nil {
		return
	}
	s.out.Notes = append(s.out.Notes, model.Note{
		Kind:  model.NoteExpressionFailed,
		Limit: limit.Name,
		Text:  "an expression on the response failed; the request keeps what it took",
	})
}

// write adds a write on a claim's cell.
func (s *settler) write(c *claim, write step.Write) {
	write.Cell = s.cellOf(c)
	s.out.Program.AddWrite(write)
}

// cellOf returns the index of a claim's cell, which it adds if the program lacks it.
func (s *settler) cellOf(c *claim) int { return s.cellWithSuffix(c, cellkey.Own) }

// cellWithSuffix is cellOf for a cell that differs from the claim's own cell only in its key's suffix.
func (s *settler) cellWithSuffix(c *claim, suffix string) int {
	cell, _ := c.cellAt(s.out.Program.Now)
	start := len(s.out.Keys)
	s.out.Keys = cellkey.Append(s.out.Keys, c.limit, suffix, c.caller)
	cell.Key = s.out.Keys[start:]
	return s.findOrAddCell(cell)
}

// findOrAddCell returns the index of the program's cell that has the same key, and adds the cell if there is none.
func (s *settler) findOrAddCell(cell step.Cell) int {
	program := &s.out.Program
	index := slices.IndexFunc(program.Cells, func(other step.Cell) bool { return bytes.Equal(other.Key, cell.Key) })
	if index < 0 {
		index = program.AddCell(cell)
	}
	return index
}

// ReleaseExpression implements engine.Releaser.
func (pl *Planner) ReleaseExpression(limitName string) (source string, ok bool) {
	for _, limit := range pl.AllLimits {
		if limit.Name == limitName && limit.Release != nil {
			return limit.Release.Source, true
		}
	}
	return "", false
}
