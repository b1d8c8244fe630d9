package planner

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

const (
	// never is a wait with no known end: waiting does not help, or nobody can say how long it takes.
	never = step.Max
	// concurrentWait is what a request is told to wait when a `concurrent` limit has no free slot.
	concurrentWait = window.Second
)

// planLimit adds a limit's steps to the program, and reports whether the limit applies. On an error it adds no steps.
func (p *plan) planLimit(limit *policy.Limit, inherited branch) (applies bool, err error) {
	applied := appliedLimit{
		claim:      claim{limit: limit},
		route:      p.frame.Scope.Route,
		descriptor: inherited.descriptor,
		runsIf:     inherited.runsIf,
		primary:    inherited.primary,
		cell:       step.NoCell,
	}
	if inherited.sharesCount {
		applied.caller = p.chooseSharedCaller(limit)
	} else if applied.caller, applies, err = p.chooseCallerAndPartition(limit); err != nil || !applies {
		return false, err
	}
	applies, err = p.evalAmounts(&applied)
	if err != nil || !applies {
		return false, err
	}
	if err := p.checkSettlementInputs(&applied); err != nil {
		return false, err
	}
	var levels []level
	if !inherited.sharesCount {
		levels, err = p.evalEscalation(&applied)
		if err != nil {
			return false, err
		}
	}
	applied.inShadow = inShadow(limit, &p.frame)
	applied.historyCost = applied.cost // Kept apart, because addBorrowing sets cost to 0.

	if limit.Kind != policy.Deny {
		var cell step.Cell
		cell, applied.span = applied.cellAt(p.program.Now)
		applied.cell = p.addCell(limit, cellkey.Own, applied.caller, cell)
	}
	oncePerRequest := limit.Kind.HasSlots() || limit.Kind == policy.Cooldown
	if oncePerRequest && p.costPlannedSoFar(&applied) > 0 {
		return true, nil // Another descriptor of this request has taken the slot, or started the cooldown.
	}

	p.addTestsAndWrites(&applied, levels)
	p.applied = append(p.applied, applied)
	if len(limit.Otherwise.Rules) > 0 {
		p.planOtherwise(len(p.applied)-1, inherited)
	}
	return true, nil
}

// checkSettlementInputs looks at the two things that settling needs: an end report, and the values for the receipt.
// A missing end report usually gives only a note. A value that cannot be worked out gives an error.
func (p *plan) checkSettlementInputs(applied *appliedLimit) error {
	if err := p.checkEndReport(applied); err != nil {
		return err
	}
	return p.checkCarriedLets(applied.limit)
}

// checkEndReport is for a limit that needs an end report, or a fact in one, that Envoy's config does not send.
// It returns nil if the limit can count all the same, and otherwise an expr.UnknownError (see unjudged.go).
func (p *plan) checkEndReport(applied *appliedLimit) error {
	limit := applied.limit
	err := p.frame.CheckSent(limit.ReportFacts...)
	if err == nil {
		return nil
	}
	if applied.descriptor != noDescriptor {
		return nil // Hand-written config can settle a limit on descriptors by sending the descriptor again.
	}

	effect := "this limit counts but is never settled"
	if limit.Kind.HasSlots() {
		// Only a timeout would free the slots. A limit with `outage: pass` or `outage: refuse` follows that setting
		// instead. A replay leaves the limit out, since the live requests did free their slots.
		if limit.Outage != policy.OutageLocal || p.frame.Request.Proxy.IsReplayed() {
			return err
		}
		effect = "this limit's slots may be freed only by their timeout"
	}
	cause, _ := errors.AsType[expr.UnknownError](err)
	p.noteUnknown(model.NoteNotSettled, limit, cause, effect)
	return nil
}

// checkCarriedLets evaluates the policy's `let` variables whose values the receipt carries to the request's end,
// where an expression such as `charge` reads them.
func (p *plan) checkCarriedLets(limit *policy.Limit) error {
	for _, let := range limit.Carried.Lets {
		if _, _, err := let.Value.Text(&p.frame); err != nil {
			return err
		}
		if err := p.frame.DanglingRow().Err(); err != nil && limit.Charge != nil {
			return err // A price of 0 would make the request free.
		}
	}
	return nil
}

// addTestsAndWrites adds a limit's tests and writes.
// levels is empty unless the limit has `escalate`: see escalation.go.
func (p *plan) addTestsAndWrites(applied *appliedLimit, levels []level) {
	applied.firstTest = p.nextTest()
	test := p.roomTest(applied)
	switch {
	case applied.limit.Borrow && test.Need > 0:
		p.addBorrowing(applied, test)
	case applied.limit.Kind == policy.Balance:
		test.RaisedBy = p.addCreditTest(applied)
		applied.ownTest = p.addTestAndSpend(applied, test)
	case len(levels) > 0:
		p.addEscalation(applied, test, levels)
	default:
		applied.ownTest = p.addTestAndSpend(applied, test)
	}
	applied.lastTest = p.newestTest()

	if applied.cell != step.NoCell && applied.cost > 0 {
		p.plannedCost[applied.cell] = min(p.plannedCost[applied.cell]+applied.cost, step.Max)
	}
}

// costPlannedSoFar returns what the request's earlier descriptors spend on a limit's cell.
// A test sees none of its own program's writes, so the test must ask for room for that amount too.
func (p *plan) costPlannedSoFar(applied *appliedLimit) int64 {
	if applied.cell == step.NoCell {
		return 0
	}
	return p.plannedCost[applied.cell]
}

// roomTest returns the test of whether a limit's own cell has room for the request.
func (p *plan) roomTest(applied *appliedLimit) step.Test {
	limit := applied.limit
	test := step.Test{
		Cell:     applied.cell,
		Need:     p.roomNeeded(applied),
		Capacity: applied.inCellUnits(applied.allowance),
		If:       applied.runsIf,
		Rank:     limit.Rank,
		// An end report that frees a slot or a reserve may be on its way, so the engine can try again.
		// A limit with `descriptor:` is left out, since hand-written Envoy config may send no end reports.
		Retryable: (limit.Kind.HasSlots() || applied.reserved > 0) && applied.descriptor == noDescriptor,
	}
	switch limit.Kind {
	case policy.Deny, policy.OpenSlots:
		test.Wait = never
	case policy.Concurrent:
		test.Wait = concurrentWait
	case policy.Bucket:
		p.allowForDelay(applied, &test)
	}
	if test.Need == 0 {
		test.Capacity = step.Max // A request that is free, or gives back, fits even over the limit.
	}
	if applied.inShadow || applied.isMeter() {
		test.Rank = step.NeverRefuses
	}
	return test
}

// roomNeeded returns how much room a request needs in a limit's own cell, in the cell's units.
func (p *plan) roomNeeded(applied *appliedLimit) int64 {
	limit := applied.limit
	switch {
	case applied.cost < 0:
		return 0
	case !limit.Kind.IsBudget():
		return 1
	case applied.cost == 0 && (limit.Charge != nil || limit.Spend == policy.SpendAlways):
		// A limit that charges later, or has `spend: always`, refuses even a free request once nothing is left.
		return applied.inCellUnits(1)
	default:
		return applied.inCellUnits(min(applied.cost+p.costPlannedSoFar(applied), step.Max))
	}
}

// addTestAndSpend adds a test of a limit's own cell, and the write that spends the cost. It returns the test.
func (p *plan) addTestAndSpend(applied *appliedLimit, test step.Test) step.Ref {
	limit := applied.limit
	if applied.reserved > 0 {
		p.addReserve(applied, test)
	}
	if applied.cost == 0 || limit.Kind == policy.Penalty {
		return p.program.AddTest(test) // A penalty is started by an escalation, and not by its own requests.
	}

	// Usually the test's Need is exactly the cost, and is spent only on admission.
	// Setting test.Take then spends it, and no step.Write is needed.
	needIsCost := !limit.Kind.HasSlots() && applied.cost > 0 && p.costPlannedSoFar(applied) == 0
	if needIsCost && limit.Spend == policy.SpendAdmitted {
		test.Take = true
		return p.program.AddTest(test)
	}

	// Unless a case below changes that, the write runs if the test passes and the request is admitted.
	write := step.Write{Op: step.Add, Cell: applied.cell, N: applied.inCellUnits(applied.cost), If: step.If{p.nextTest()}}
	switch {
	case limit.Kind.HasSlots() && applied.cost < 0:
		write.Op = step.Drop
		write.N = -applied.cost
		write.On = step.AdmissionOrRefusal
	case limit.Kind.HasSlots():
		write.Op = step.Lease
		write.ID = p.ensureSlotID()
	case applied.cost < 0 || limit.Spend == policy.SpendIfRoom:
		write.On = step.AdmissionOrRefusal
	case limit.Spend == policy.SpendAlways:
		write.If = test.If
		write.On = step.AdmissionOrRefusal
	}
	p.program.AddWrite(write)
	return p.program.AddTest(test)
}

// addReserve adds the write that takes an admitted request's reserve. test must be the next test that is added.
//
// The test asks no room for the reserve. So the reserve counts only against later requests, until this request ends.
func (p *plan) addReserve(applied *appliedLimit, test step.Test) {
	condition := step.If{p.nextTest()}
	if applied.limit.Spend == policy.SpendAlways {
		condition = test.If
	}
	amount := applied.inCellUnits(applied.reserved)
	p.program.AddWrite(step.Write{Op: step.Add, Cell: applied.cell, N: amount, If: condition})
	applied.reservesIf = condition
}

func (p *plan) ensureSlotID() string {
	if p.slotID == "" {
		p.slotID = rand.Text()
	}
	return p.slotID
}

// addBorrowing adds the steps of a limit that admits a cost above its whole allowance.
//
// A request with such a cost puts the caller in debt, and the limit then refuses the caller. The debt ends when
// the cost, and what the window had spent, are paid off at the limit's rate. For example, a cost of 250 against
// an unused 100 a minute is paid off 2.5 minutes after the window began.
func (p *plan) addBorrowing(applied *appliedLimit, test step.Test) {
	// A debt is timed from the window's start. So End is that start, and the write's ExtendBy adds the debt's length.
	debtCell := p.addCell(applied.limit, cellkey.Debt, applied.caller, step.Cell{End: applied.span.Start})
	applied.debtTest = p.program.AddTest(step.Test{Cell: debtCell, Need: 1, Capacity: 1, If: test.If, Rank: test.Rank})
	test.If = step.If{applied.debtTest}

	borrows := applied.cost > applied.allowance && applied.allowance > 0
	if !borrows {
		applied.ownTest = p.addTestAndSpend(applied, test)
		return
	}

	// This test always passes. It is there to read what the window has spent.
	test.Need = 0
	test.Capacity = step.Max
	applied.ownTest = p.program.AddTest(test)
	payOffTime := step.PayOffTime{
		Test: applied.ownTest,
		Add:  applied.cost,
		Mul:  applied.span.End - applied.span.Start,
		Div:  applied.allowance,
	}
	p.program.AddWrite(step.Write{Op: step.Add, Cell: debtCell, N: 1, If: step.If{applied.ownTest}, ExtendBy: payOffTime})
	// Nothing is added to the count itself, so there is nothing to give back.
	applied.cost = 0
	applied.reserved = 0
}

// planOtherwise plans the limits that decide in place of p.applied[index] when that has no room.
func (p *plan) planOtherwise(index int, inherited branch) {
	primary := p.applied[index]

	// A step.If has room for two terms, and a nested `otherwise` or an escalation needs the second one.
	// So runsIf is always kept to one term.
	hasNoRoom := -primary.ownTest
	if inherited.runsIf == (step.If{}) {
		inherited.runsIf = step.If{hasNoRoom}
	} else {
		// With no cell and no Need, this test passes whenever it runs. So it joins two terms into one.
		both := p.program.AddTest(step.Test{Cell: step.NoCell, If: step.If{inherited.runsIf[0], hasNoRoom}})
		inherited.runsIf = step.If{both}
	}
	inherited.primary = index
	inherited.sharesCount = false
	earlierUnjudged := len(p.unjudged)
	p.planList(&primary.limit.Otherwise, inherited)
	anyIgnored := ignoreUnjudgedFallbacks(p.unjudged[earlierUnjudged:])
	if anyIgnored {
		return // The primary keeps its rank, so it refuses when it has no room, as if it had no `otherwise`.
	}

	// A fallback in shadow cannot decide in place of a limit that is enforced.
	canDecide := func(fallback appliedLimit) bool { return fallback.inShadow == primary.inShadow }
	if !slices.ContainsFunc(p.applied[index+1:], canDecide) {
		return
	}
	p.applied[index].hasFallback = true
	for ref := primary.firstTest; ref <= primary.lastTest; ref++ {
		p.test(ref).Rank = step.NeverRefuses
	}
}

// chargeForRefusals adds the writes that apply a limit's `charge` to a request that one of the policy's limits refuses.
// Only a limit with `spend: if-room` or `spend: always` charges for that. A refusal gets no end report, so the program
// that refuses must also charge.
func (p *plan) chargeForRefusals() {
	for i := range p.applied {
		if charger := &p.applied[i]; charger.limit.RefusalCharges != nil {
			p.addRefusalCharges(charger)
		}
	}
}

func (p *plan) addRefusalCharges(charger *appliedLimit) {
	condition := step.If{charger.ownTest}
	if charger.limit.Spend == policy.SpendAlways {
		condition = p.test(charger.firstTest).If
	}

	var previous *step.Write
	for i := range p.applied {
		refuser := &p.applied[i]
		charge := charger.inCellUnits(charger.limit.RefusalCharges[refuser.limit.RefusalIndex])
		if charge == 0 {
			continue
		}
		// Consecutive limits whose refusals have the same charge share one write.
		if previous != nil && previous.N == charge && previous.On.Last+1 == refuser.firstTest {
			previous.On.Last = refuser.lastTest
			continue
		}
		index := p.program.AddWrite(step.Write{
			Op: step.Add, Cell: charger.cell, N: charge, If: condition,
			On: step.RefusalBy(refuser.firstTest, refuser.lastTest),
		})
		previous = &p.program.Writes[index]
	}
}

// addCell adds one of a caller's cells to the program, unless it is there already, and returns its index.
func (p *plan) addCell(limit *policy.Limit, suffix string, caller []byte, cell step.Cell) int {
	start := len(p.keyBuffer)
	p.keyBuffer = cellkey.Append(p.keyBuffer, limit, suffix, caller)
	cell.Key = p.keyBufferFrom(start)
	return p.addKeyedCell(limit, cell)
}

// addKeyedCell is addCell for a cell whose Key is set already.
func (p *plan) addKeyedCell(limit *policy.Limit, cell step.Cell) int {
	// A cell repeats only when several descriptors select one limit, or an escalation names its penalty.
	severalDescriptors := len(p.applied) > 0 && len(p.frame.Request.Descriptors) > 1
	if severalDescriptors || limit.Kind == policy.Penalty {
		if index, found := p.findCell(cell.Key); found {
			existing := &p.program.Cells[index]
			existing.End = max(existing.End, cell.End)
			return index
		}
	}
	p.plannedCost = append(p.plannedCost, 0)
	return p.program.AddCell(cell)
}

// findCell returns the index of the program's cell that has a key.
func (p *plan) findCell(key []byte) (index int, found bool) {
	// Beyond this many cells a map is used, so that a call with many descriptors does not take quadratic time.
	const fewCells = 64

	cells := p.program.Cells
	if len(cells) <= fewCells {
		index = slices.IndexFunc(cells, func(cell step.Cell) bool { return bytes.Equal(cell.Key, key) })
		return index, index >= 0
	}

	if p.cellsByKey == nil {
		p.cellsByKey = map[string]int{}
	}
	for i := len(p.cellsByKey); i < len(cells); i++ {
		p.cellsByKey[string(cells[i].Key)] = i
	}
	index, found = p.cellsByKey[string(key)]
	return index, found
}

// keyBufferFrom returns what was appended to the key buffer since it had the length start.
func (p *plan) keyBufferFrom(start int) []byte { return slices.Clip(p.keyBuffer[start:]) }
