package notice

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/cache"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/usage"
)

// remote stands in for Redis. Its fields are set only while no job is being started.
type remote struct {
	*memory.Store
	// down fails each job. frozen does too, but keeps the job's program in late, to be run after all.
	down, frozen bool
	late         []func()
}

func (r *remote) LongestJob() time.Duration    { return time.Hour }
func (r *remote) IsHealthy(string, uint8) bool { return !r.down }

func (r *remote) Start(jobs ...*store.Job) {
	for _, job := range jobs {
		job.Err, job.MayHaveRun = errors.New("no answer"), r.frozen
		if r.frozen {
			var sent step.Clone
			sent.Set(job.Program)
			r.late = append(r.late, func() { must(0, r.Run(context.Background(), &sent.Program, new(step.Result))) })
		} else if !r.down {
			job.Err = r.Run(context.Background(), job.Program, job.Result)
		}
		job.Done()
	}
}

// site is replicas that share a store, in a synctest bubble. They lose every notice that a request raises,
// as if they were killed at that moment.
type site struct {
	t      *testing.T
	shared *memory.Store
	shop   *planner.Planner
	// raised has the ids of the notices that were lost.
	raised   []string
	notReady error
	caches   []*cache.Store
}

type replica struct {
	*site
	*engine.Engine
	remote *remote
	cache  *cache.Store
}

func now() int64 { return time.Now().UnixMilli() }

func (s *site) start() *replica {
	r := &replica{site: s, remote: &remote{Store: s.shared}}
	r.cache = cache.New(r.remote, cache.Config{MaxCells: 1000, Now: now})
	s.caches = append(s.caches, r.cache)
	s.t.Cleanup(func() { must(0, r.cache.Close()) })
	r.Engine = must(engine.New(engine.Config{Store: r.cache, Planners: []engine.Planner{s.shop}}))
	r.SetNotifier(func(domain string, n *model.Notice, _ int64) { s.raised = append(s.raised, idOf(domain, n)) })
	return r
}

// stopFor stops the replicas, whose timers would make a long sleep slow, and sleeps.
func (s *site) stopFor(pause time.Duration) {
	for _, running := range s.caches {
		must(0, running.Close())
	}
	time.Sleep(pause)
}

// decide makes requests whose header x-plan is 10, and returns the last one's receipt.
func (r *replica) decide(requests int) []byte {
	var d model.Decision
	for range requests {
		request := model.Request{Domain: "shop", Path: "/", Headers: model.Headers{{Name: "x-plan", Value: "10"}}}
		must(0, r.Decide(r.t.Context(), &request, now(), &d))
	}
	return d.Receipt.Data
}

func (r *replica) settle(receipt []byte, status int) {
	must(0, must(r.Domain("shop")).Settle(r.t.Context(), receipt, &model.Outcome{Status: status}, now()))
}

func (r *replica) counts() *usage.Counts { return must(usage.Of(r.Engine, "shop")) }

func (r *replica) adjust(amount int64) {
	must(r.counts().Adjust(r.t.Context(), []model.Adjustment{{Limit: "n", Kind: "window", Used: amount}}, false, now()))
}

func (r *replica) topUp() {
	_, _, err := r.counts().AddCredit(r.t.Context(), usage.TopUp{Limit: "n", Amount: 10, ID: "a"}, now())
	must(0, err)
}

// recover brings Redis back, and has the replica send what it owes.
func (r *replica) recover() {
	synctest.Wait()
	r.remote.down = false
	must(0, r.cache.Close())
}

// scan has a new replica scan, and returns the notices that are then in the outbox.
func (s *site) scan() (texts, ids []string) {
	ready := func() error { return s.notReady }
	sender := newSender(Config{Engine: s.start().Engine, Rows: s.shared, Ready: ready, Now: now, Log: zap.NewNop()})
	must(0, sender.scan(s.t.Context(), "shop"))
	must(0, sender.outbox.follow(s.t.Context()))
	for id, stored := range sender.outbox.entries {
		var message Message
		must(0, json.Unmarshal([]byte(stored.Body), &message))
		texts = append(texts, fmt.Sprintf("%s at %d of %d", message.Data.Threshold, message.Data.Used, message.Data.Allow))
		ids = append(ids, id)
	}
	slices.Sort(texts)
	return texts, ids
}

func shopWith(limit string) *planner.Planner {
	return must(planner.Parse("p.yaml", []byte("domain: shop\nlimits: [{name: n, "+limit+"}]")))
}

// outlastWindow sleeps until the window has ended, and the store has dropped its count.
func outlastWindow() { time.Sleep(3 * time.Minute) }

func TestTheScanFindsEveryNoticeThatIsDueAndNoOther(t *testing.T) {
	const (
		quota   = "allow: 10/minute, notify: [50%, 100%]"
		byPlan  = `allow: "int(headers['x-plan']) / minute", notify: [50%, 100%]`
		credits = "balance: true, notify: [5, 0]"
		monthly = "allow: 10/month, notify: [50%], renews: "
		day     = 24 * time.Hour
	)
	half := []string{"50% at 6 of 10"}

	for name, c := range map[string]struct {
		limit string
		play  func(a, b *replica)
		want  []string
	}{
		"the replica is killed": {quota, func(a, _ *replica) {
			a.decide(11)
			outlastWindow()
		}, []string{"100% at 10 of 10", "50% at 10 of 10"}},
		"a call times out, and runs later": {quota, func(a, b *replica) {
			a.decide(4)
			b.remote.frozen = true
			b.decide(2)
			outlastWindow()
			for _, run := range b.remote.late {
				run()
			}
		}, half},
		"replicas cross it in sum while Redis is down": {quota, func(a, b *replica) {
			a.remote.down, b.remote.down = true, true
			a.decide(3)
			b.decide(3)
			outlastWindow()
			a.recover()
			b.recover()
		}, half},
		"replicas cross it in sum between two syncs": {quota + ", sync: 10s", func(a, b *replica) {
			time.Sleep(time.Minute - time.Millisecond)
			a.decide(3)
			b.decide(3)
			outlastWindow()
		}, half},
		"a charge crosses it": {quota + ", charge: 6", func(a, b *replica) {
			b.settle(a.decide(1), 200)
			outlastWindow()
		}, half},
		"an adjustment crosses it": {quota, func(a, b *replica) {
			a.decide(2)
			b.adjust(4)
			outlastWindow()
		}, half},
		"only the request knows the allowance": {byPlan, func(a, _ *replica) {
			a.decide(6)
			outlastWindow()
		}, half},
		"a balance runs low": {credits, func(a, _ *replica) {
			a.topUp()
			a.decide(6)
		}, []string{"5 at 6 of 10"}},
		"a charge empties a balance": {credits + ", reserve: 3, charge: 12", func(a, b *replica) {
			a.topUp()
			b.settle(a.decide(1), 200)
		}, []string{"0 at 12 of 10", "5 at 12 of 10"}},
		"a reserve was lost in the window before": {quota + ", reserve: 4, charge: 6", func(a, _ *replica) {
			a.decide(1)
			outlastWindow()
			a.settle(a.decide(1), 200)
			if len(a.raised) != 1 {
				a.t.Errorf("the charge raised %v", a.raised)
			}
		}, half},
		// The clock starts on 1 January. The count that is open ends on the 10th, wherever the day moves to.
		"the billing day moves forward": {monthly + "10", func(a, _ *replica) {
			a.decide(1)
			a.shop = shopWith(monthly + "20")
			a.start().decide(5)
			a.scan()
			a.stopFor(10 * day)
		}, half},
		"the billing day moves back": {monthly + "10", func(a, _ *replica) {
			a.decide(1)
			a.shop = shopWith(monthly + "2")
			a.start().decide(5)
			a.scan()
			a.stopFor(day + time.Minute)
		}, half},
		"the allowance is cut": {quota, func(a, _ *replica) {
			a.decide(3)
			a.shop = shopWith("allow: 5/minute, notify: [50%, 100%]")
		}, []string{"50% at 3 of 5"}},

		"the allowance is cut for the next window": {quota, func(a, _ *replica) {
			a.decide(3)
			outlastWindow()
			a.shop = shopWith("allow: 3/minute, notify: [50%, 100%]")
		}, nil},
		"it was in shadow": {quota + ", shadow: true", func(a, _ *replica) {
			a.decide(6)
			a.adjust(6)
			a.scan()
			outlastWindow()
			a.shop = shopWith(quota)
		}, nil},
		"requests were refunded": {quota + ", refund: response.status >= 500", func(a, b *replica) {
			for range 6 {
				b.settle(a.decide(1), 500)
			}
		}, nil},
		"the count was reset": {quota, func(a, _ *replica) {
			a.decide(3)
			must(a.counts().Reset(a.t.Context(), nil, "n", now()))
			a.decide(3)
			outlastWindow()
		}, nil},
		"the count was lowered, and its allowance not known": {byPlan, func(a, _ *replica) {
			a.decide(3)
			a.adjust(-3)
			a.decide(3)
			a.scan()
			outlastWindow()
		}, nil},
		"a window is only reserved": {quota + ", reserve: 6, charge: 1", func(a, b *replica) {
			first := a.decide(1)
			b.decide(2)
			a.settle(first, 200)
		}, nil},
		"a balance is only reserved": {credits + ", reserve: 6, charge: 1", func(a, b *replica) {
			a.topUp()
			first := a.decide(1)
			b.decide(2)
			a.settle(first, 200)
		}, nil},
		"the caller has left the limit": {quota, func(a, _ *replica) {
			a.decide(3)
			a.shop = shopWith(`when: "1 > 2", allow: 3/minute, notify: [50%, 100%]`)
		}, nil},
		"the replica is not ready": {quota, func(a, _ *replica) {
			a.adjust(6)
			a.notReady = errors.New("it has no rows yet")
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &site{t: t, shared: memory.New(), shop: shopWith(c.limit)}
				c.play(s.start(), s.start())
				got, ids := s.scan()
				if !slices.Equal(got, c.want) {
					t.Errorf("the scan found %q, want %q", got, c.want)
				}
				for _, id := range s.raised {
					if !slices.Contains(ids, id) {
						t.Errorf("a request raised %s, and the scan found %v", id, ids)
					}
				}
			})
		})
	}
}

func TestReplicasRestAfterAScanInProportionToIt(t *testing.T) {
	for took, rest := range map[time.Duration]time.Duration{
		time.Millisecond: shortestRest, time.Second: restPerWork * time.Second, time.Hour: longestRest,
	} {
		domain := must(newFleet(t).config.Engine.Domain("shop"))
		ended := took.Milliseconds() + 1
		must(0, renewTurn(t.Context(), domain, 1, ended))
		early := must(takeTurn(t.Context(), domain, ended+rest.Milliseconds()-1))
		onTime := must(takeTurn(t.Context(), domain, ended+rest.Milliseconds()))
		if early || !onTime {
			t.Errorf("after a scan of %v the rest is not %v", took, rest)
		}
	}
}
