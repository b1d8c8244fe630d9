package telemetry

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

var (
	decisionsDesc = newDesc("decisions_total",
		"Requests decided, by what became of them.", "domain", "outcome")
	limitDecisionsDesc = newDesc("limit_decisions_total",
		"Requests that a limit admitted, refused, or would have refused were it not in shadow mode.",
		"domain", "limit", "outcome")
	limitUnjudgedDesc = newDesc("limit_unjudged_total",
		"Times that a limit could not do its whole job. The log says why.", "domain", "limit")
)

// otherLimit is the label for every limit that its planner's Names does not list.
const otherLimit = "(other)"

// outcome is what became of a request.
type outcome uint8

const (
	admitted outcome = iota
	refused
	peeked       // The caller only asked where it stands, and spent nothing.
	failedOpen   // The store failed, and the request passed.
	failedClosed // The store failed, and the request was refused.
	numOutcomes
)

var outcomeLabels = [numOutcomes]string{
	admitted:     "admitted",
	refused:      "refused",
	peeked:       "peeked",
	failedOpen:   "failed_open",
	failedClosed: "failed_closed",
}

func outcomeOf(req *model.Request, decision *model.Decision) outcome {
	switch {
	case req.Peek:
		return peeked
	case decision.StoreErr != nil && decision.Allowed:
		return failedOpen
	case decision.StoreErr != nil:
		return failedClosed
	case decision.Allowed:
		return admitted
	default:
		return refused
	}
}

// domainCounters counts the decisions of one domain. Its set of limits never changes, so it is read with no lock.
// A reload makes a new domainCounters, which points to the same counters.
type domainCounters struct {
	name     string
	outcomes *[numOutcomes]atomic.Uint64
	limits   map[string]*limitCounters
}

// limitCounters counts the decisions of one limit.
type limitCounters struct {
	name          string
	admitted      atomic.Uint64
	refused       atomic.Uint64
	shadowRefused atomic.Uint64
	unjudged      atomic.Uint64
}

// newDomainCounters returns the counters for a planner. It takes over those
// of previous that the planner still needs. previous is nil for a new domain.
func newDomainCounters(planner engine.Planner, previous *domainCounters) *domainCounters {
	if previous == nil {
		previous = &domainCounters{outcomes: new([numOutcomes]atomic.Uint64)}
	}
	domain := &domainCounters{
		name:     planner.Needs().Domain,
		outcomes: previous.outcomes,
		limits:   map[string]*limitCounters{},
	}

	names := append([]string{otherLimit}, planner.Names()...)
	for _, name := range names {
		limit := previous.limits[name]
		if limit == nil {
			limit = &limitCounters{name: name}
		}
		domain.limits[name] = limit
	}
	return domain
}

// limit returns the counters of the named limit, or those of otherLimit if the name is unknown.
func (d *domainCounters) limit(name string) *limitCounters {
	if limit := d.limits[name]; limit != nil {
		return limit
	}
	return d.limits[otherLimit]
}

// domain returns the counters of the named domain, or nil if no planner has it.
func (m *Metrics) domain(name string) *domainCounters {
	return (*m.domains.Load())[name]
}

// SetPlanners makes the decision metrics show the domains and limits of these planners, and no others.
// A new series starts at 0, and an existing one keeps its value.
func (m *Metrics) SetPlanners(planners []engine.Planner) {
	domains := map[string]*domainCounters{}
	for _, planner := range planners {
		name := planner.Needs().Domain
		domains[name] = newDomainCounters(planner, m.domain(name))
	}
	m.domains.Store(&domains)
}

// Decided implements engine.Observer. It neither locks nor allocates.
func (m *Metrics) Decided(_ context.Context, req *model.Request, decision *model.Decision, _ int64) {
	domain := m.domain(req.Domain)
	if domain == nil {
		m.unknownDomains.Inc()
		return
	}

	outcome := outcomeOf(req, decision)
	domain.outcomes[outcome].Add(1)
	switch outcome {
	case peeked:
		return
	case failedOpen, failedClosed:
		m.outages.Inc()
	case refused:
		domain.limit(decision.RefusedBy).refused.Add(1)
	case admitted:
		for i := range decision.Limits {
			name := decision.Limits[i].Name
			if !slices.Contains(decision.Shadowed, name) {
				domain.limit(name).admitted.Add(1)
			}
		}
	}

	for _, name := range decision.Shadowed {
		domain.limit(name).shadowRefused.Add(1)
	}
	for _, note := range decision.Notes {
		domain.limit(note.Limit).unjudged.Add(1)
	}
}

func (m *Metrics) collectDecisions(out chan<- prometheus.Metric) {
	for _, domain := range *m.domains.Load() {
		for outcome, label := range outcomeLabels {
			out <- counterSample(decisionsDesc, domain.outcomes[outcome].Load(), domain.name, label)
		}
		for name, limit := range domain.limits {
			out <- counterSample(limitDecisionsDesc, limit.admitted.Load(), domain.name, name, "admitted")
			out <- counterSample(limitDecisionsDesc, limit.refused.Load(), domain.name, name, "refused")
			out <- counterSample(limitDecisionsDesc, limit.shadowRefused.Load(), domain.name, name, "shadow_refused")
			out <- counterSample(limitUnjudgedDesc, limit.unjudged.Load(), domain.name, name)
		}
	}
}
