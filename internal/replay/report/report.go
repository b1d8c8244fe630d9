// Package report adds up a replay and presents it: who was refused, who came close, and whom a change would hit.
//
// A Report counts each line as it is played. Its Summary holds the finished tables, and writes them as text or as
// an HTML page. A DecisionWriter prints every decision as JSON, in place of a summary.
package report

import (
	"github.com/turnike/turnike/internal/look"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/replay"
)

// anyCaller stands for the caller of a built-in refusal, which has none. A real caller has no brackets.
const anyCaller = "(any)"

// Report adds up a replay, in memory that grows with the policies and not with the traffic.
// Its totals are exact. Its counts by caller are exact while a limit has at most twice rankingSize callers.
type Report struct {
	input  *replay.Reader
	axis   look.Axis
	limits map[limitKey]*limitStats

	admitted, refused, releases int64
	// delayed counts the admitted requests that wait for their turn, and longestDelay is in milliseconds.
	delayed, longestDelay int64
	// requestsByInterval has the number of decisions in each interval of the axis.
	requestsByInterval []int64

	// hasBaseline is set if the lines were also played under the rules in use, which --against names.
	hasBaseline                 bool
	newlyRefused, newlyAdmitted int64
	baseline                    baselineCheck

	// notices counts those that a server would have sent.
	notices map[noticeKey]int64

	caveats caveatCounts
}

type limitKey struct{ domain, name string }

// limitStats is what one limit, or one built-in refusal, did during the replay.
type limitStats struct {
	limitKey
	// applied counts the requests that the limit judged, and shadowed those that it would have refused but for
	// shadow mode.
	applied, refused, shadowed int64
	// refusalsByInterval is nil until the limit refuses.
	refusalsByInterval []int64

	refusedCallers  ranking
	shadowedCallers ranking
	// peaks has the largest share of its allowance that each admitted caller used.
	peaks ranking
	// changes has, for each caller, the requests that are newly refused less those that are newly admitted.
	changes ranking
}

// New returns an empty report on the traffic that input has read.
func New(input *replay.Reader) *Report {
	axis := look.NewAxis(input.First, input.Last)
	return &Report{
		input:              input,
		axis:               axis,
		limits:             map[limitKey]*limitStats{},
		notices:            map[noticeKey]int64{},
		requestsByInterval: make([]int64, axis.Intervals),
		caveats:            newCaveatCounts(),
	}
}

// Decided returns the number of requests and events that got a decision.
func (r *Report) Decided() int64 { return r.admitted + r.refused }

// AllSkipped reports whether there were requests, and no policy took any of them.
func (r *Report) AllSkipped() bool { return r.Decided() == 0 && len(r.caveats.skipped) > 0 }

// NewlyRefused returns the number of requests that only the baseline admitted.
func (r *Report) NewlyRefused() int64 { return r.newlyRefused }

// Add counts a line and its result. baseline is the line's result under the rules in use, or nil if no change is
// being tried.
func (r *Report) Add(line *replay.Line, result replay.Result, baseline *replay.Result) {
	if baseline != nil {
		r.addChange(result, *baseline)
		r.baseline.add(line, *baseline)
	}

	r.addNotices(result.Notices)

	switch {
	case result.Skipped != "":
		r.caveats.skipped.Add(result.Skipped, line)
	case line.Release != "":
		r.releases++
	case result.Decision != nil:
		r.addVerdict(line, result)
		r.addLimitStates(result)
		r.caveats.add(line, result)
	}
}

// addChange counts a request that only one of the two sets of rules refused.
func (r *Report) addChange(result, baseline replay.Result) {
	r.hasBaseline = true
	switch {
	case result.Refused() && !baseline.Refused():
		r.newlyRefused++
		limit, caller := r.refusingLimit(result)
		limit.changes.add(caller, 1)
	case baseline.Refused() && !result.Refused():
		r.newlyAdmitted++
		limit, caller := r.refusingLimit(baseline)
		limit.changes.add(caller, -1)
	}
}

// addVerdict counts a request as admitted, or as refused by one limit.
func (r *Report) addVerdict(line *replay.Line, result replay.Result) {
	interval := r.axis.IntervalOf(line.Start)
	r.requestsByInterval[interval]++
	if result.Decision.Allowed {
		r.admitted++
		if delay := result.Decision.Delay; delay > 0 {
			r.delayed++
			r.longestDelay = max(r.longestDelay, delay)
		}
		return
	}

	r.refused++
	limit, caller := r.refusingLimit(result)
	limit.refused++
	limit.refusedCallers.add(caller, 1)
	if limit.refusalsByInterval == nil {
		limit.refusalsByInterval = make([]int64, r.axis.Intervals)
	}
	limit.refusalsByInterval[interval]++
}

// addLimitStates counts a request for every limit that applied to it.
func (r *Report) addLimitStates(result replay.Result) {
	decision := result.Decision
	for _, name := range decision.Shadowed {
		r.statsOf(result.Domain, name).shadowed++
	}
	for i := range decision.Limits {
		state := &decision.Limits[i]
		r.statsOf(result.Domain, state.Name).addState(state, decision.Allowed)
	}
}

func (l *limitStats) addState(state *model.LimitState, admitted bool) {
	l.applied++
	switch {
	case state.NoRoom && state.Shadow:
		l.shadowedCallers.add(state.Caller, 1)
	case admitted && !state.NoRoom && state.Allowance > 0:
		l.peaks.raisePeak(state.Caller, state.Allowance-state.Remaining, state.Allowance)
	}
}

// refusingLimit returns the limit that refused a request, and the caller whose count was full.
func (r *Report) refusingLimit(result replay.Result) (limit *limitStats, caller []byte) {
	limit = r.statsOf(result.Domain, result.Decision.RefusedBy)
	if state := result.Decision.DecidingLimit(); state != nil {
		return limit, state.Caller
	}
	return limit, []byte(anyCaller)
}

// statsOf returns the stats of a limit, and makes them at its first mention.
func (r *Report) statsOf(domain, name string) *limitStats {
	key := limitKey{domain: domain, name: name}
	stats := r.limits[key]
	if stats == nil {
		stats = &limitStats{limitKey: key}
		r.limits[key] = stats
	}
	return stats
}
