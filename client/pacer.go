package client

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// call is one request, through all its tries.
type call struct {
	Scope
	host             string
	write            bool
	maxWait, spacing time.Duration
	notBefore        time.Time
}

func (c *call) caller() key { return hash("caller", c.host, c.Caller) }
func (c *call) route() key  { return hash("route", c.host, c.Caller, c.Route) }
func (c *call) lane() key   { return c.route().with(hash(c.Resource)) }

func (c *call) quota(l limit) key {
	if l.perResource {
		return c.caller().with(l.id).with(hash(c.Resource))
	}
	return c.caller().with(l.id)
}

// pacer lets a request go only when all that is known of its limits allows it. Its zero value is ready.
type pacer struct {
	mu sync.Mutex
	// met has the limits that each route's last answer named, and each caller's, which are the guess for a new route.
	met    cache[met]
	quotas cache[quota]
	brakes cache[brake]
	// queues keep each lane in order, so that only its first request looks at the limits.
	queues cache[chan struct{}]
	// news is closed by the next answer.
	news chan struct{}
}

type met struct {
	known  bool
	limits []limit
}

// turn is one try that has been let go.
type turn struct {
	*call
	sent   time.Time
	claims []claim
	// own holds back the route, all the caller, and writes all writes to the host.
	own, all, writes *brake
}

type claim struct {
	quota  *quota
	before int64
}

func (p *pacer) await(ctx context.Context, c *call) (*turn, error) {
	if err := sleep(ctx, c.notBefore, nil); err != nil {
		return nil, err
	}
	p.mu.Lock()
	queue := p.queues.get(c.lane())
	if *queue == nil {
		*queue = make(chan struct{}, 1)
	}
	p.mu.Unlock()
	select {
	case *queue <- struct{}{}:
		defer func() { <-*queue }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		t, opens, news := p.start(c)
		if t != nil {
			return t, nil
		}
		if err := sleep(ctx, opens, news); err != nil {
			return nil, err
		}
	}
}

func sleep(ctx context.Context, until time.Time, news <-chan struct{}) error {
	if wait := time.Until(until); wait > 0 {
		select {
		case <-time.After(wait):
		case <-news:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// start returns a turn, or else when to ask again.
func (p *pacer) start(c *call) (_ *turn, opens time.Time, news <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	t := p.plan(c, now)
	opens = latest(t.own.opens(0, now), t.all.opens(c.spacing, now))
	if c.write {
		opens = latest(opens, t.writes.opens(0, now))
	}
	for _, claim := range t.claims {
		if at := claim.quota.opens(); at.Sub(now) <= max(c.maxWait, patience) {
			opens = latest(opens, at)
		}
	}
	if opens.After(now) {
		if p.news == nil {
			p.news = make(chan struct{})
		}
		return nil, opens, p.news
	}
	for i := range t.claims {
		t.claims[i].before = t.claims[i].quota.take(now)
	}
	for _, b := range t.brakes() {
		b.lastSent = now
	}
	return t, now, nil
}

// plan finds what a request must pass.
func (p *pacer) plan(c *call, now time.Time) *turn {
	t := &turn{call: c, sent: now, all: p.brakes.get(c.caller()), writes: p.brakes.get(hash("writes", c.host))}
	m := p.met.get(c.route())
	if slices.ContainsFunc(m.limits, func(l limit) bool { return l.perResource }) {
		t.own = p.brakes.get(c.lane())
	} else {
		t.own = p.brakes.get(c.route())
	}
	// A quota that no answer names lets one request go at a time.
	if !m.known {
		scout := c.route()
		if m = p.met.get(c.caller()); !m.known {
			scout = c.caller()
		}
		t.claims = append(t.claims, claim{quota: p.quotas.get(scout)})
	}
	for _, l := range m.limits {
		t.claims = append(t.claims, claim{quota: p.quotas.get(c.quota(l))})
	}
	return t
}

func (t *turn) brakes() []*brake {
	if t.write {
		return []*brake{t.own, t.all, t.writes}
	}
	return []*brake{t.own, t.all}
}

// finish ends a turn, whose answer is nil if none came. It returns when to try again, or the zero time for never.
func (p *pacer) finish(t *turn, a *answer) (retryAt time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); a != nil {
		p.learn(t, a, now)
		if a.passing {
			retryAt = p.slow(t, a, now)
		} else if !a.refused {
			for _, b := range t.brakes() {
				b.ease(t.sent)
			}
		}
	}
	for _, claim := range t.claims {
		claim.quota.answered++
	}
	if p.news != nil {
		close(p.news)
		p.news = nil
	}
	return retryAt
}

func (p *pacer) learn(t *turn, a *answer, now time.Time) {
	var limits []limit
	for _, r := range a.reports {
		if r.reset == 0 || slices.Contains(limits, r.limit) {
			continue
		}
		limits = append(limits, r.limit)
		q := p.quotas.get(t.quota(r.limit))
		i := slices.IndexFunc(t.claims, func(c claim) bool { return c.quota == q })
		if i < 0 {
			i, t.claims = len(t.claims), append(t.claims, claim{q, q.take(now)})
		}
		q.learn(r, t.claims[i].before, now)
	}
	if len(limits) == 0 && a.refused { // Some refusals leave the headers out.
		return
	}
	*p.met.get(t.route()) = met{true, limits}
	if guess := p.met.get(t.caller()); len(limits) > 0 || !guess.known {
		*guess = met{true, slices.DeleteFunc(slices.Clone(limits), func(l limit) bool { return l.perResource })}
	}
}

// slow holds back those that would meet the same refusal.
func (p *pacer) slow(t *turn, a *answer, now time.Time) (retryAt time.Time) {
	if a.wait > t.maxWait {
		return time.Time{}
	}
	b := p.plan(t.call, now).own // The answer may have shown that the route has a bucket for each resource.
	if a.scope == "global" {
		b = t.all
	}
	b.press(t.sent, now)
	wait := a.wait
	if wait == 0 || b.streak > 2 { // A wait that has twice been too short is a guess, as for a slot.
		backoff := time.Second << min(max(b.streak-1, 0), 5)
		wait = max(wait, min(backoff+rand.N(backoff/2), t.maxWait))
	}
	b.until = latest(b.until, now.Add(wait))
	if a.scope == "shared" {
		// The whole wait may be for one resource alone, so other writes only pause, and then go slower.
		t.writes.press(t.sent, now)
		t.writes.until = latest(t.writes.until, now.Add(min(wait, mostGap)))
	}
	if a.unsafe {
		return time.Time{}
	}
	return now.Add(wait)
}
