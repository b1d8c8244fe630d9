package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
)

const (
	now  = 1_800_000_000_000
	hour = 3_600_000
)

// oneSlot is a planner with a single slot. It also counts every program that got to write, and
// gives one back at each settling. An outcome's x-name header keeps the slot until that name is released.
type oneSlot struct{}

func cells(p *step.Program) (slot, count int) {
	return p.AddCell(step.Cell{Key: []byte("slot"), Kind: step.Leases, End: p.Now + hour}), p.AddCell(step.Cell{Key: []byte("count"), End: p.Now + hour})
}

func (oneSlot) Needs() *model.Needs          { return &model.Needs{Domain: "d"} }
func (oneSlot) LongestReleaseTimeout() int64 { return hour }

func (oneSlot) RebuildReceipt(req *model.Request, _ int64) ([]byte, error) {
	return []byte(req.ID), nil
}

func (oneSlot) Plan(req *model.Request, now int64) (engine.Plan, error) {
	p := &slotPlan{id: req.ID, program: step.Program{Domain: "d", Now: now}}
	slot, count := cells(&p.program)
	p.program.AddTest(step.Test{Cell: slot, Need: 1, Capacity: 1, Rank: 1, Retryable: true})
	if !req.Peek {
		p.program.AddWrite(step.Write{Op: step.Lease, Cell: slot, ID: req.ID})
		p.program.AddWrite(step.Write{Cell: count, N: 1, On: step.AdmissionOrRefusal})
	}
	return p, nil
}

func (oneSlot) Settle(receipt []byte, outcome *model.Outcome, s *engine.Settlement) error {
	slot, count := cells(&s.Program)
	s.Program.AddWrite(step.Write{Cell: count, N: -1})
	if name := outcome.Headers.Get("x-name"); name != "" {
		s.Named = []engine.NamedSlot{{Name: name, Key: "slot", ID: string(receipt), Until: s.Program.Now + hour}}
	} else {
		s.Program.AddWrite(step.Write{Op: step.Drop, Cell: slot, ID: string(receipt)})
	}
	return nil
}

type slotPlan struct {
	id      string
	program step.Program
	result  step.Result
}

func (p *slotPlan) ProgramAndResult() (*step.Program, *step.Result) {
	return &p.program, &p.result
}
func (p *slotPlan) Free() {}

func (p *slotPlan) Render(d *model.Decision) {
	d.Notes = append(d.Notes, model.Note{Limit: "slot", Text: "a note"})
	if d.Allowed = d.StoreErr != nil || p.result.Admitted(); d.StoreErr != nil {
		return
	}
	d.Limits = append(d.Limits, model.LimitState{Remaining: p.result.Cells[1].Used})
	if d.Allowed {
		d.Receipt = model.Receipt{Data: []byte(p.id), SlotsUntil: p.program.Now + hour}
	}
}

// flaky is a store that a test can break, and that can lose all it has.
type flaky struct {
	store.Store
	down atomic.Bool
}

var errDown = errors.New("down")

func (f *flaky) Run(ctx context.Context, p *step.Program, r *step.Result) error {
	if f.down.Load() {
		return errDown
	}
	return f.Store.Run(ctx, p, r)
}

type rig struct {
	*engine.Engine
	t     *testing.T
	store *flaky
	logs  *observer.ObservedLogs
}

func newRig(t *testing.T, s *flaky, wait bool) *rig {
	if s == nil {
		s = &flaky{Store: memory.New()}
	}
	core, logs := observer.New(zap.InfoLevel)
	e, err := engine.New(engine.Config{Store: s, Planners: []engine.Planner{oneSlot{}}, Log: zap.New(core), RetryForRoom: wait})
	r := &rig{e, t, s, logs}
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Error(err)
	}
}

func (r *rig) decide(id string) *model.Decision {
	r.t.Helper()
	var d model.Decision
	r.must(r.Decide(r.t.Context(), &model.Request{Domain: "d", ID: id, Peek: id == ""}, now, &d))
	return &d
}

func (r *rig) expect(free bool, count int64) {
	r.t.Helper()
	if d := r.decide(""); d.Allowed != free || d.Limits[0].Remaining != count {
		r.t.Errorf("the slot is free: %t, and the count is %d; want %t and %d", d.Allowed, d.Limits[0].Remaining, free, count)
	}
}

func TestDomains(t *testing.T) {
	if _, err := engine.New(engine.Config{Planners: []engine.Planner{oneSlot{}, oneSlot{}}}); err == nil {
		t.Error("two planners share a domain")
	}
	err := newRig(t, nil, false).Decide(t.Context(), &model.Request{Domain: "x"}, now, new(model.Decision))
	if _, ok := errors.AsType[*engine.UnknownDomainError](err); !ok || !strings.HasSuffix(err.Error(), "the domains are: d") {
		t.Errorf("got %v", err)
	}
}

func TestWaitsForASlotAndWritesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil, true)
		first := r.decide("a")
		time.AfterFunc(12*time.Millisecond, func() { r.must(r.domain().Settle(t.Context(), first.Receipt.Data, &model.Outcome{}, now)) })
		if !r.decide("b").Allowed {
			t.Error("a request that overtook the end report was refused")
		}
		r.expect(false, 1)

		began := time.Now()
		if r.decide("c").Allowed || time.Since(began) != 50*time.Millisecond {
			t.Errorf("a request with no slot was answered after %s", time.Since(began))
		}
		r.expect(false, 2)

		began = time.Now()
		if newRig(t, r.store, false).decide("d").Allowed || time.Since(began) != 0 {
			t.Error("an engine that must not wait did")
		}
	})
}

func TestUnheardDecisionsFreeTheirSlots(t *testing.T) {
	r := newRig(t, nil, false)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	r.must(r.Decide(ctx, &model.Request{Domain: "d", ID: "a"}, now, new(model.Decision)))
	r.expect(true, 0)

	r.decide("b")
	r.must(r.domain().SettleLostDecision(t.Context(), &model.Request{Domain: "d", ID: "b"}, &model.Outcome{}, now))
	r.expect(true, 0)
}

func TestOutageIsADecisionAndTroubleIsLoggedOnce(t *testing.T) {
	r := newRig(t, nil, false)
	r.store.down.Store(true)
	for range 3 {
		if d := r.decide("a"); !d.Allowed || !errors.Is(d.StoreErr, errDown) {
			t.Errorf("got %+v", d)
		}
	}
	if err := r.domain().Settle(t.Context(), []byte("a"), &model.Outcome{}, now); !errors.Is(err, errDown) {
		t.Errorf("settling gave %v", err)
	}
	if r.logs.Len() != 2 || r.logs.FilterMessage("a note").Len() != 1 {
		t.Errorf("the log is %v", r.logs.All())
	}
}

func TestReleaseBeforeOrAfterTheReport(t *testing.T) {
	r := newRig(t, nil, false)
	settle := func(id string) {
		r.must(r.domain().Settle(t.Context(), r.decide(id).Receipt.Data, &model.Outcome{Headers: model.Headers{{Name: "x-name", Value: "name of " + id}}}, now))
	}
	settle("a")
	r.must(r.domain().Release(t.Context(), "", "name of b", now))
	r.expect(false, 0)
	r.must(r.domain().Release(t.Context(), "", "name of a", now))
	r.expect(true, 0)
	settle("b")
	r.expect(true, 0)

	settle("c")
	r.must(r.domain().Release(t.Context(), "", "name of a", now))
	r.expect(false, 0)
}

func TestTickets(t *testing.T) {
	r := newRig(t, nil, false)
	ticket, err := r.domain().Ticket(t.Context(), &r.decide("a").Receipt, now)
	r.must(err)
	r.decide("b")
	refused := func(e *rig, ticket string, at int64, want string) {
		t.Helper()
		err := e.SettleTicket(t.Context(), ticket, &model.Outcome{}, at)
		if _, ok := errors.AsType[model.InputError](err); !ok || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	refused(r, ticket[:20], now, "damaged")
	refused(r, "B"+ticket[1:], now, "newer version")
	refused(newRig(t, nil, false), ticket, now, "not issued on this store")
	refused(newRig(t, r.store, false), ticket, now+hour, "expired")
	r.expect(false, 2)
	for range 2 {
		r.must(newRig(t, r.store, false).SettleTicket(t.Context(), ticket, &model.Outcome{}, now))
		r.expect(true, 1)
	}
}

func TestTicketsOutliveAStoreThatLostTheKey(t *testing.T) {
	r := newRig(t, nil, false)
	ticket, err := r.domain().Ticket(t.Context(), &r.decide("a").Receipt, now)
	r.must(err)
	r.store.Store = memory.New()
	r.must(r.SettleTicket(t.Context(), ticket, &model.Outcome{}, now+2000))
	r.must(newRig(t, r.store, false).SettleTicket(t.Context(), ticket, &model.Outcome{}, now+2000))
}

func (oneSlot) Names() []string { return nil }

func (r *rig) domain() engine.Domain {
	domain, err := r.Domain("d")
	r.must(err)
	return domain
}
