package activity

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/turnike/turnike/internal/model"
)

// otherLimit stands for every name that the planner's Names does not list.
const otherLimit = "(other)"

// traffic counts one domain's decisions on this replica. It is safe for concurrent use.
type traffic struct {
	mu sync.Mutex
	// minute is the one being counted, in minutes since 1970.
	minute int64
	total  limitTotals
	limits map[string]*limitTotals
	// The sketches count the present minute, and pastCallers has what they found in the minutes before, by minute.
	busiest, refused, shadowed sketch
	pastCallers                map[int64]rankings
	refusals                   refusalSample
	// sampler picks the requests that count in busiest. Every refusal counts in the other two.
	sampler sampler
	// unshared is set if a record would differ from the last one that was shared.
	unshared bool
}

// limitTotals counts the decisions of one limit, or of a whole domain.
type limitTotals struct {
	name string
	hash uint64
	// retired is set if the policy no longer has the limit, which then stays only as long as it has totals.
	retired bool
	present minuteTotals
	// past has the earlier minutes that had traffic, oldest first.
	past []minuteTotals
}

func newTraffic() *traffic {
	return &traffic{limits: map[string]*limitTotals{}, pastCallers: map[int64]rankings{}}
}

// setNames says which names a decision can give a limit.
func (t *traffic) setNames(names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()

	for _, limit := range t.limits {
		limit.retired = true
	}
	for _, name := range append([]string{otherLimit}, names...) {
		if t.limits[name] == nil {
			t.limits[name] = &limitTotals{name: name, hash: maphash.String(callerSeed, name)}
		}
		t.limits[name].retired = false
	}
}

func (t *traffic) limit(name string) *limitTotals {
	if limit := t.limits[name]; limit != nil {
		return limit
	}
	return t.limits[otherLimit]
}

func (t *traffic) count(req *model.Request, d *model.Decision, now int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advance(now)
	t.unshared = true

	t.total.present.Requests++
	weight := t.sampler.weight(now)
	for i := range d.Limits {
		state := &d.Limits[i]
		limit := t.limit(state.Name)
		limit.present.Requests++
		if weight > 0 && len(state.Caller) > 0 {
			t.busiest.add(limit, state.Caller, weight)
		}
	}

	if !d.Allowed {
		t.total.present.Refused++
		limit, caller := t.refuser(d, d.RefusedBy)
		limit.present.Refused++
		nth := t.refused.add(limit, caller, 1)
		t.refusals.offer(refusal{Time: now, Limit: limit.name, Method: req.Method, Status: d.Status}, caller, nth)
	}

	if len(d.Shadowed) > 0 {
		t.total.present.Shadowed++
	}
	for _, name := range d.Shadowed {
		limit, caller := t.refuser(d, name)
		limit.present.Shadowed++
		nth := t.shadowed.add(limit, caller, 1)
		t.refusals.offer(refusal{Time: now, Limit: limit.name, Method: req.Method, Shadow: true}, caller, nth)
	}
}

// refuser returns the named limit, and the caller that it had no room for.
// A built-in refusal has no caller. It is not among the decision's limits, so its request is counted here.
func (t *traffic) refuser(d *model.Decision, name string) (limit *limitTotals, caller []byte) {
	limit = t.limit(name)
	listed := false
	for i := range d.Limits {
		state := &d.Limits[i]
		if state.Name == name && state.NoRoom {
			return limit, state.Caller
		}
		listed = listed || state.Name == name
	}
	if !listed {
		limit.present.Requests++
	}
	return limit, nil
}

// advance ends the present minute, if now is in a later one.
func (t *traffic) advance(now int64) {
	minute := now / minuteMillis
	if minute <= t.minute {
		return
	}

	t.pastCallers[t.minute] = t.presentCallers()
	for past := range t.pastCallers {
		if past <= minute-callerMinutes {
			delete(t.pastCallers, past)
		}
	}
	t.busiest.reset()
	t.refused.reset()
	t.shadowed.reset()

	t.total.endMinute(t.minute, minute)
	for name, limit := range t.limits {
		limit.endMinute(t.minute, minute)
		if limit.retired && len(limit.past) == 0 {
			delete(t.limits, name)
		}
	}
	t.minute = minute
	t.unshared = len(t.total.past) > 0
}

func (t *traffic) presentCallers() rankings {
	return rankings{Busiest: t.busiest.top(), Refused: t.refused.top(), Shadowed: t.shadowed.top()}
}

// endMinute moves the present totals to the past, and forgets what is too old once the next minute has begun.
func (l *limitTotals) endMinute(ended, next int64) {
	tooOld := func(totals minuteTotals) bool { return totals.Minute <= next-totalMinutes }
	l.past = slices.DeleteFunc(l.minutes(ended), tooOld)
	l.present = minuteTotals{}
}

// minutes returns a copy of the totals of every minute that had traffic.
func (l *limitTotals) minutes(presentMinute int64) []minuteTotals {
	minutes := slices.Clone(l.past)
	if present := l.present; present.Requests > 0 {
		present.Minute = presentMinute
		minutes = append(minutes, present)
	}
	return minutes
}

// record returns all that the replica knows of the domain at now.
func (t *traffic) record(replica string, now int64) record {
	r := record{Replica: replica, Limits: map[string][]minuteTotals{}}

	t.mu.Lock()
	t.advance(now)
	r.Minute = t.minute
	r.Total = t.total.minutes(t.minute)
	for name, limit := range t.limits {
		if minutes := limit.minutes(t.minute); len(minutes) > 0 {
			r.Limits[name] = minutes
		}
	}
	callers := t.presentCallers()
	for _, past := range t.pastCallers {
		callers.add(past)
	}
	r.Refusals = t.refusals.list()
	t.mu.Unlock()

	r.Rankings = rankings{
		Busiest:  rank(callers.Busiest),
		Refused:  rank(callers.Refused),
		Shadowed: rank(callers.Shadowed),
	}
	return r
}

// takeUnshared reports whether a new record is worth sharing, and assumes that one then will be.
func (t *traffic) takeUnshared(now int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advance(now)
	unshared := t.unshared
	t.unshared = false
	return unshared
}

// markUnshared undoes takeUnshared.
func (t *traffic) markUnshared() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unshared = true
}
