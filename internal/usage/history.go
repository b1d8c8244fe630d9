package usage

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/bulk"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/step"
)

// lastWriteMargin is how long after a period has closed the writes that were on their way have arrived.
const lastWriteMargin = 2 * window.Second

// HistoryQuery selects periods. A field that is empty selects all.
type HistoryQuery struct {
	// Caller is as for Show.
	Caller string
	Limit  string
	// Period is a month such as 2027-03, or a day such as 2027-03-14.
	// It selects the periods that start then, in their limit's zone.
	Period string
}

func (q HistoryQuery) check() error {
	_, monthErr := time.Parse("2006-01", q.Period)
	_, dayErr := time.Parse(time.DateOnly, q.Period)
	if q.Period != "" && monthErr != nil && dayErr != nil {
		return model.BadInput("the period %.32q is not a month such as 2027-03, or a day such as 2027-03-14", q.Period)
	}
	return nil
}

func (q HistoryQuery) hasStart(start int64, zone *time.Location) bool {
	return q.Period == "" || strings.HasPrefix(time.UnixMilli(start).In(zone).Format(time.DateOnly), q.Period)
}

// History calls visit with each stored period that a query selects. They come in no order, and one may come twice.
// They include those of limits that have since been removed, or given another window or per.
func (c *Counts) History(ctx context.Context, query HistoryQuery, now int64, visit func(model.Period) error) error {
	if err := query.check(); err != nil {
		return err
	}
	isCaller := map[*policy.Limit]func(stored string) bool{}
	formerLimits := map[string]*policy.Limit{}
	anyStored := false

	var batch []storedPeriod
	err := c.domain.Scan(ctx, c.storedNameOf(query.Limit), func(partition uint8, stored string) error {
		bulk.Pace()
		key, ok := cellkey.ParseServed(stored)
		if !ok {
			return nil
		}
		limit := c.limitOf(key, formerLimits)
		if limit == nil || query.Limit != "" && limit.Name != query.Limit {
			return nil
		}
		anyStored = true
		if isCaller[limit] == nil {
			isCaller[limit] = c.callerMatcher(limit, query.Caller)
		}
		if !isCaller[limit](key.Caller) {
			return nil
		}
		start := c.startOf(key, limit, now)
		if query.hasStart(start, limit.Clock.Zone) {
			batch = append(batch, storedPeriod{Period: key, limit: limit, start: start, partition: partition})
		}
		if len(batch) < cellsPerProgram {
			return nil
		}
		err := c.visitPeriods(ctx, batch, now, visit)
		batch = batch[:0]
		return err
	})
	if err != nil {
		return err
	}
	if !anyStored {
		return c.checkKeepsHistory(query.Limit)
	}
	return c.visitPeriods(ctx, batch, now, visit)
}

// storedNameOf returns what the keys of the limit with a name start with, whether or not it is still in the policy.
func (c *Counts) storedNameOf(limitName string) string {
	for _, limit := range c.policy.AllLimits {
		if limit.Name == limitName {
			return strings.TrimRight(limit.StoredName(), "~")
		}
	}
	return limitName
}

// limitOf returns the policy's limit that keeps a period, or else its policy.FormerLimit, which it caches in former.
func (c *Counts) limitOf(key cellkey.Period, former map[string]*policy.Limit) *policy.Limit {
	limit := c.policy.LimitsByID[key.LimitID]
	if limit != nil && limit.Keep > 0 && key.Fits(limit) {
		return limit
	}
	if former[key.LimitID] == nil {
		former[key.LimitID] = c.policy.FormerLimit(key.LimitID)
	}
	return former[key.LimitID]
}

// checkKeepsHistory fails unless the named limit or, if name is "", some limit keeps history.
// So no bill is empty by mistake.
func (c *Counts) checkKeepsHistory(name string) error {
	const remedy = "give `keep`, such as 400d, to a window that does not slide"

	limits, err := c.limitsNamed(name)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(limits, func(limit *policy.Limit) bool { return limit.Keep > 0 }):
		return nil
	case name != "":
		return model.BadInput("%s keeps no history; %s", name, remedy)
	default:
		return model.BadInput("no limit of %s keeps history; %s", c.domain.Name, remedy)
	}
}

// callerMatcher returns a test of whether one of a limit's stored callers is the one that an operator has named.
func (c *Counts) callerMatcher(limit *policy.Limit, caller string) func(stored string) bool {
	if caller == "" {
		return func(string) bool { return true }
	}

	var wantedParts []string
	for _, part := range c.asEachPart(limit, caller) {
		if part.possible {
			wantedParts = append(wantedParts, part.text)
		}
	}
	if len(limit.Per) == 0 {
		// A former limit's per is unknown. It may have stored the caller as shown, as text, or as a secret id.
		// For a key, it may have stored the key's owner.
		wantedParts = []string{caller, string(cellkey.AppendText(nil, caller)), secretID(caller)}
		for _, owner := range c.ownerNames(caller) {
			wantedParts = append(wantedParts, string(cellkey.AppendText(nil, owner)))
		}
	}
	owners := c.ownersOf(caller, limit)

	isWanted := func(part string) bool { return slices.Contains(wantedParts, part) }
	return func(stored string) bool {
		isOwner := slices.Contains(owners, cellkey.Key{Limit: limit, Caller: stored})
		return isOwner || slices.ContainsFunc(strings.Split(stored, ","), isWanted)
	}
}

// period names one caller's period in one limit.
type period struct {
	key cellkey.Key
	end int64
}

// cell returns one of the period's counters.
func (p period) cell(counter string) step.Cell {
	cell := planner.HistoryCell(p.key.Limit, p.end)
	cell.Key = cellkey.AppendHistory(nil, p.key.Limit, counter, p.end, []byte(p.key.Caller))
	return cell
}

// readingOf returns a program that only reads cells of one caller.
func (c *Counts) readingOf(partition uint8, now int64, cells ...step.Cell) step.Program {
	program := step.Program{Now: now, Domain: c.domain.Name, Partition: partition}
	for _, cell := range cells {
		program.AddTest(step.Test{Cell: program.AddCell(cell), Capacity: step.Max})
	}
	return program
}

// forCaller measures a limit for a stored caller.
func (c *Counts) forCaller(key cellkey.Key, now int64) planner.CallerLimit {
	values := withoutHashes(cellkey.CallerValues(key.Limit, key.Caller))
	return c.planner.ForCaller(key.Limit, []byte(key.Caller), values, now)
}

// storedPeriod is a period that a scan has found.
type storedPeriod struct {
	cellkey.Period
	limit     *policy.Limit
	start     int64
	partition uint8
}

// visitPeriods reads periods from the store, and calls visit with those that have not expired.
func (c *Counts) visitPeriods(
	ctx context.Context, periods []storedPeriod, now int64, visit func(model.Period) error,
) error {
	programs := make([]step.Program, len(periods))
	for i, found := range periods {
		p := period{key: cellkey.Key{Limit: found.limit, Caller: found.Caller}, end: found.End}
		programs[i] = c.readingOf(found.partition, now, p.cell(cellkey.Served), p.cell(cellkey.Refunded))
	}
	results := make([]step.Result, len(periods))
	if err := c.domain.RunAll(ctx, programs, results); err != nil {
		return err
	}

	for i, p := range periods {
		served, refunded := results[i].Cells[0], results[i].Cells[1]
		if served.Used == 0 {
			continue
		}
		if err := visit(p.describe(max(served.Used-refunded.Used, 0), now)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Counts) startOf(p cellkey.Period, limit *policy.Limit, now int64) int64 {
	var anchor window.Anchor
	if limit.Renews != nil {
		anchor = c.forCaller(cellkey.Key{Limit: limit, Caller: p.Caller}, now).Anchor
	}
	return limit.Clock.EndingAt(p.End, anchor).Start
}

func (p storedPeriod) describe(used, now int64) model.Period {
	values := p.CallerValues()
	if p.Fits(p.limit) {
		values = cellkey.CallerValues(p.limit, p.Caller) // Only the limit can tell an empty name from none.
	}
	return model.Period{
		Limit:    p.limit.Name,
		Caller:   values,
		Start:    p.start,
		End:      p.End,
		Used:     used,
		Final:    now >= p.End+p.limit.Grace+lastWriteMargin,
		StoredAs: p.LimitID + "/" + strconv.Itoa(int(p.partition)),
	}
}
