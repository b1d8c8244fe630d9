package planner

import (
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/step"
)

// An escalation takes a caller through levels. Level 0 is the limit's usual allowance, and stage n leads from
// level n to level n+1. Beside the limit's own count, a caller has these cells:
//
//	stage n  is set while the caller is at level n+1; a stage that starts a penalty uses the penalty's cell
//	run n    counts the windows in a row that had a refusal at level n, and lapses after a window with none
//	over     is set by the first refusal in a window, so that each window adds to a run only once

// level is where one stage of an escalation leads, worked out for one request.
type level struct {
	// after is how many windows in a row must have a refusal.
	after int64
	// length is how long the level lasts, in milliseconds.
	length int64
	// allowance is the caller's allowance during the level, unless the level is a penalty.
	allowance int64
	// penalty is nil unless the stage starts one, for penaltyCaller.
	penalty       *policy.Limit
	penaltyCaller []byte
}

// penaltyStart is the write by which an escalation starts a penalty. Its zero value starts none.
type penaltyStart struct {
	penalty *policy.Limit
	// write is an index into the program's writes.
	write  int
	length int64
}

// evalEscalation returns the levels above 0 that the request's caller can reach: levels[n] is level n+1.
// There are none if an override or a descriptor gives the allowance.
func (p *plan) evalEscalation(applied *appliedLimit) ([]level, error) {
	escalation := applied.limit.Escalation
	if escalation == nil || applied.customAllowance {
		return nil, nil
	}
	escalates, err := evalCondition(escalation.When, &p.frame)
	if err != nil || !escalates {
		return nil, err
	}

	levels := make([]level, 0, len(escalation.Stages))
	for i := range escalation.Stages {
		next, reachable, err := p.evalLevel(&escalation.Stages[i])
		if err != nil || !reachable {
			return levels, p.causeOfNoValue(err)
		}
		levels = append(levels, next)
	}
	return levels, nil
}

// evalLevel returns where a stage leads. The level cannot be reached if its caller or its length has no value.
func (p *plan) evalLevel(from *policy.Stage) (next level, reachable bool, err error) {
	next = level{after: from.After, penalty: from.Start}
	if from.Start != nil {
		next.penaltyCaller, reachable, err = p.chooseCallerAndPartition(from.Start)
		if err != nil || !reachable {
			return next, false, err
		}
		next.length, reachable, err = from.Start.Amount.Millis(&p.frame)
		return next, reachable, err
	}

	next.allowance, _, err = from.Allow.NonNegativeInt(&p.frame)
	if err != nil {
		return next, false, err
	}
	next.length, reachable, err = from.Seconds.Millis(&p.frame)
	return next, reachable, err
}

// escalationCells is where an escalation's cells, and the tests that read them, are in the program.
type escalationCells struct {
	// stages and runs have the cells of each stage, and over is the "over" cell.
	stages, runs []int
	over         int
	// atLevel[n] is the condition that the caller is at level n. A level that is a penalty has no entry, since the
	// penalty is a limit with a test of its own.
	atLevel []step.If
	// firstRefusal passes if the caller has not yet been refused in this window.
	firstRefusal step.Ref
	// runIsShort[n] passes if one more window with a refusal would not complete run n.
	runIsShort []step.Ref
}

// addEscalation adds an escalation's steps. Each level but a penalty gets a test of the limit's own cell, and only
// the test of the caller's level runs.
func (p *plan) addEscalation(applied *appliedLimit, test step.Test, levels []level) {
	var cells escalationCells
	p.addLevelTests(&cells, applied, levels, test.If)
	p.addRunTests(&cells, applied, levels)

	applied.ownTest = p.nextTest()
	for n, condition := range cells.atLevel {
		test.If = condition
		if n > 0 && test.Need > 0 {
			test.Capacity = levels[n-1].allowance
		}
		levelTest := p.addTestAndSpend(applied, test)
		p.addRefusalWrites(&cells, applied, levels, n, levelTest)
	}
}

// addLevelTests adds the tests that find out which level the caller is at.
func (p *plan) addLevelTests(cells *escalationCells, applied *appliedLimit, levels []level, condition step.If) {
	cells.stages = make([]int, len(levels))
	cells.atLevel = make([]step.If, 1, len(levels)+1)

	// noStageSoFar holds if none of the stages that were tested so far is in force.
	noStageSoFar := condition
	for n, next := range levels {
		stageCell := step.Cell{End: p.program.Now + next.length, Penalty: true}
		if next.penalty != nil {
			cells.stages[n] = p.addCell(next.penalty, cellkey.Own, next.penaltyCaller, stageCell)
			break
		}
		cells.stages[n] = p.addCell(applied.limit, cellkey.StageSuffix(n), applied.caller, stageCell)
		notInForce := p.addBelowTest(cells.stages[n], 1, noStageSoFar)
		cells.atLevel = append(cells.atLevel, step.If{noStageSoFar[0], -notInForce})
		noStageSoFar = step.If{notInForce}
	}
	cells.atLevel[0] = noStageSoFar
}

// addRunTests adds the tests that find out whether a refusal now would complete a run.
func (p *plan) addRunTests(cells *escalationCells, applied *appliedLimit, levels []level) {
	limit := applied.limit
	cells.over = p.addCell(limit, cellkey.Over, applied.caller, step.Cell{End: applied.span.End})
	cells.firstRefusal = p.addBelowTest(cells.over, 1, step.If{})

	nextWindowEnd := limit.Clock.At(applied.span.End, applied.anchor).End
	cells.runs = make([]int, len(levels))
	cells.runIsShort = make([]step.Ref, len(levels))
	for n, next := range levels {
		cells.runs[n] = p.addCell(limit, cellkey.RunSuffix(n), applied.caller, step.Cell{End: nextWindowEnd})
		cells.runIsShort[n] = p.addBelowTest(cells.runs[n], next.after-1, step.If{})
	}
}

// addBelowTest adds a test that passes if a cell's count is below a number. It never refuses.
func (p *plan) addBelowTest(cell int, below int64, condition step.If) step.Ref {
	return p.program.AddTest(step.Test{Cell: cell, Need: 1, Capacity: below, If: condition, Rank: step.NeverRefuses})
}

// addRefusalWrites adds the writes for a caller's first refusal in a window, by levelTest, the test of level n.
func (p *plan) addRefusalWrites(
	cells *escalationCells, applied *appliedLimit, levels []level, n int, levelTest step.Ref,
) {
	const always step.Ref = 0
	write := func(op step.Op, cell int, alsoIf step.Ref) int {
		return p.program.AddWrite(step.Write{
			Op: op, Cell: cell, N: 1, If: step.If{cells.firstRefusal, alsoIf},
			On: step.RefusalBy(levelTest, levelTest),
		})
	}

	write(step.Add, cells.over, always)
	if n == len(levels) {
		return // There is no higher level.
	}

	runIsShort := cells.runIsShort[n]
	runIsComplete := -runIsShort
	write(step.AddAndExtend, cells.runs[n], runIsShort)
	write(step.Clear, cells.runs[n], runIsComplete)
	startsNextLevel := write(step.AddAndExtend, cells.stages[n], runIsComplete)

	// Starting the next level ends level n, unless the next is a penalty in shadow, which the client must not notice.
	next := levels[n]
	penaltyInShadow := next.penalty != nil && inShadow(next.penalty, &p.frame)
	if n > 0 && !penaltyInShadow {
		write(step.Clear, cells.stages[n-1], runIsComplete)
	}
	if n+1 < len(levels) {
		write(step.Clear, cells.runs[n+1], runIsComplete)
	}
	if next.penalty != nil {
		applied.penaltyStart = penaltyStart{penalty: next.penalty, write: startsNextLevel, length: next.length}
	}
}

// stageTestOf returns the test of the stage that put the caller at a level above 0. levelTest is that level's own test.
func (a *appliedLimit) stageTestOf(levelTest step.Ref) step.Ref {
	stageIndex := levelTest - a.ownTest - 1
	return a.firstTest + stageIndex
}
