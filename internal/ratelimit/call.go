package ratelimit

import (
	"slices"
	"sync"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

const (
	// maxHits caps a descriptor's cost. It is far over any limit, and far under step.Max,
	// so the store can fail to add it only to a count that is already far over its limit.
	maxHits = 1 << 48
	// maxUnits caps the length of an override's window. So many years still end before step.Max.
	maxUnits = 100_000
	// maxPooledInput keeps the memory of an unusually large call out of the pool, in bytes.
	maxPooledInput = 16 << 10
)

// overrideRule is the rule of every descriptor that brings its own limit. It is in no tree.
var overrideRule = &rule{name: overrideName, ruleSpec: ruleSpec{limit: new(limitSpec)}}

// round is one trip to the store.
type round uint8

const (
	noRound round = iota
	// readRound reads the counts, and changes none.
	readRound
	// chargeRound adds hits.
	chargeRound
)

// call is one request's engine.Plan, and an engine.MultiPlan: each count has a program of its own,
// in the partition that its key picks.
type call struct {
	domain *Domain
	req    *model.Request
	now    int64

	counts []count
	// unlimited has the indexes of the descriptors whose rule says `unlimited`.
	unlimited []int
	// replaced has the names of the limits that the call's other limits replace.
	replaced []string
	// keys and hashInput are memory for making the counts' keys.
	keys, hashInput []byte

	lastRound round
	// programs and results are indexed as counts is.
	programs []step.Program
	results  []step.Result

	emptyProgram step.Program
	emptyResult  step.Result
}

var callPool = sync.Pool{New: func() any { return new(call) }}

// Plan implements engine.Planner.
func (d *Domain) Plan(req *model.Request, now int64) (engine.Plan, error) {
	if len(req.Descriptors) == 0 {
		const format = "the domain %s is in envoyproxy/ratelimit's format, so a call needs descriptors"
		return nil, model.BadInput(format, d.needs.Domain)
	}

	c := callPool.Get().(*call)
	c.reset(d, req, now)
	for i := range req.Descriptors {
		c.match(i)
	}
	if len(c.replaced) > 0 {
		c.counts = slices.DeleteFunc(c.counts, c.isReplaced)
	}
	return c, nil
}

// reset readies a call from the pool, and keeps its memory.
func (c *call) reset(domain *Domain, req *model.Request, now int64) {
	c.domain = domain
	c.req = req
	c.now = now
	c.lastRound = noRound
	c.counts = c.counts[:0]
	c.unlimited = c.unlimited[:0]
	c.replaced = c.replaced[:0]
	c.keys = c.keys[:0]
}

func (c *call) isReplaced(n count) bool { return slices.Contains(c.replaced, n.rule.limit.name) }

// match finds the limit of one descriptor: the one that it brings, or else the tree's.
func (c *call) match(index int) {
	descriptor := &c.req.Descriptors[index]
	if c.usesOverride(descriptor) {
		override := descriptor.Limit
		units := min(max(override.Units, 1), maxUnits)
		c.addCount(count{descriptor: index, rule: overrideRule, limit: override.Requests}, override.Unit, units)
		return
	}

	r := c.domain.root.find(descriptor.Entries)
	if r == nil || r.limit == nil {
		return
	}
	c.replaced = append(c.replaced, r.limit.replaces...)
	if r.limit.unlimited {
		c.unlimited = append(c.unlimited, index)
		return
	}
	c.addCount(count{descriptor: index, rule: r, limit: int64(r.limit.requests)}, r.unit, 1)
}

// usesOverride is false for an override with no unit, which is no limit, and in a domain that has no config.
func (c *call) usesOverride(descriptor *model.Descriptor) bool {
	override := descriptor.Limit
	return override != nil && override.Unit != model.UnitUnknown && c.domain.needs.Domain != engine.OtherDomains
}

// addCount completes a count that has its descriptor, rule and limit. Its window is so many units long.
func (c *call) addCount(n count, unit model.Unit, units int64) {
	descriptor := &c.req.Descriptors[n.descriptor]
	n.hits = min(max(descriptor.Hits, -maxHits), maxHits)
	c.setWindow(&n, unit, units)
	c.setKey(&n, descriptor.Entries)
	c.counts = append(c.counts, n)
}

// ProgramAndResult implements engine.Plan. The program is empty, because the work is in the rounds.
func (c *call) ProgramAndResult() (*step.Program, *step.Result) {
	return &c.emptyProgram, &c.emptyResult
}

// NextRound implements engine.MultiPlan. A call usually has one round, which charges every count.
// A peek has one that only reads. With Options.SpareOthers a call reads first, and then charges.
func (c *call) NextRound() ([]step.Program, []step.Result) {
	if c.lastRound == noRound {
		if c.req.Peek || c.domain.options.SpareOthers {
			return c.startRound(readRound)
		}
		for i := range c.counts {
			c.counts[i].charged = true
		}
		return c.startRound(chargeRound)
	}

	c.collectResults()
	if c.lastRound == chargeRound || c.req.Peek {
		return nil, nil
	}

	refused := c.refusal() != nil
	for i := range c.counts {
		n := &c.counts[i]
		n.charged = !refused || n.over() || n.isRefund()
	}
	return c.startRound(chargeRound)
}

// startRound gives each count a program that reads it and, if the count is charged, adds its hits.
func (c *call) startRound(next round) ([]step.Program, []step.Result) {
	c.lastRound = next
	c.programs = resized(c.programs, len(c.counts))
	c.results = resized(c.results, len(c.counts))
	for i := range c.counts {
		c.writeProgram(&c.programs[i], &c.counts[i])
	}
	return c.programs, c.results
}

// resized keeps the elements beyond a slice's length, so that their own memory is used again.
func resized[T any](items []T, length int) []T { return slices.Grow(items[:0], length)[:length] }

func (c *call) writeProgram(program *step.Program, n *count) {
	program.Reset(c.domain.needs.Domain, c.now)
	program.Partition = n.partition
	// While Redis is down, Envoy gets an error, as from envoyproxy/ratelimit.
	program.LocalAuthority = step.CopyMayDecideIfSlow
	cell := program.AddCell(step.Cell{Key: n.key, End: n.windowEnd, CapacityHint: n.limit})

	// A count goes on rising past its limit, so the store is given a limit that always has room.
	test := step.Test{Cell: cell, Capacity: step.Max, Rank: 1}
	if n.charged && n.hits > 0 {
		test.Need = n.hits
		test.Take = true
	}
	if n.charged && n.isRefund() {
		program.AddWrite(step.Write{Op: step.Add, N: n.hits})
	}
	program.AddTest(test)
}

// collectResults sets each count's use from the last round. The store reports the use from before the hits.
func (c *call) collectResults() {
	for i := range c.counts {
		n := &c.counts[i]
		n.used = c.results[i].Tests[0].Use
		if n.charged || c.lastRound == readRound {
			n.used = max(n.used+n.hits, 0)
		}
	}
}

// Free implements engine.Plan.
func (c *call) Free() {
	c.req = nil
	if cap(c.hashInput) <= maxPooledInput {
		callPool.Put(c)
	}
}
