package e2e

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

const probeMaxBody = 100_000

// probe is a planner that shows a test exactly what Envoy sent, and answers as the request's header
// `probe` says: "refuse STATUS", "refuse-large", "report FROM TO", "outage" or "wait".
// Its receipt is the request's path.
type probe struct {
	t     *testing.T
	needs model.Needs
	// gate, while locked, holds the requests that say "wait".
	gate     sync.RWMutex
	requests chan model.Request
	reports  chan probeReport
}

type probeReport struct {
	receipt string
	outcome model.Outcome
}

func newProbe(t *testing.T) *probe {
	return &probe{t: t, requests: make(chan model.Request, 2000), reports: make(chan probeReport, 2000), needs: model.Needs{
		Domain: "probe",
		Facts: []model.Fact{
			{Kind: model.FactAddress}, {Kind: model.FactMethod}, {Kind: model.FactHost}, {Kind: model.FactPath},
			{Kind: model.FactHeader, Name: "authorization"}, {Kind: model.FactHeader, Name: "content-type"}, {Kind: model.FactHeader, Name: "probe"},
			{Kind: model.FactHeader, Name: "user-agent"}, {Kind: model.FactHeader, Name: "x-key"}, {Kind: model.FactHeader, Name: "x-request-id"},
			{Kind: model.FactBody, Name: "* /hooks/**"}, {Kind: model.FactBody, Name: "POST /orders/*/notes"},
			{Kind: model.FactReport}, {Kind: model.FactResponseHeader, Name: "x-order"},
		},
		Slots: true, ReportsLostDecisions: true, MaxBody: probeMaxBody,
		Statuses: []int{403, 429, 451, 503}, ClientHeaders: []string{"x-left", "x-unset"}, UpstreamHeaders: []string{"x-plan-name"},
	}}
}

func (p *probe) Needs() *model.Needs          { return &p.needs }
func (p *probe) LongestReleaseTimeout() int64 { return 0 }

func (*probe) Names() []string { return nil }

func (*probe) ReadsBody(req *model.Request) bool {
	return strings.HasPrefix(req.Path, "/hooks") || req.Method == "POST" && strings.HasSuffix(req.Path, "/notes")
}

func (p *probe) Plan(req *model.Request, _ int64) (engine.Plan, error) {
	seen := *req
	seen.Headers = slices.Clone(req.Headers)
	seen.Identity = slices.Clone(req.Identity)
	p.requests <- seen
	if req.Headers.Get("probe") == "wait" {
		p.gate.RLock()
		defer p.gate.RUnlock()
	}
	return &probePlan{req: req}, nil
}

func (p *probe) RebuildReceipt(req *model.Request, _ int64) ([]byte, error) {
	return []byte("lost " + req.Path + " " + req.ID), nil
}

func (p *probe) Settle(receipt []byte, outcome *model.Outcome, _ *engine.Settlement) error {
	seen := *outcome
	seen.Headers = slices.Clone(outcome.Headers)
	p.reports <- probeReport{string(receipt), seen}
	return nil
}

type probePlan struct {
	req     *model.Request
	program step.Program
	result  step.Result
}

func (p *probePlan) ProgramAndResult() (*step.Program, *step.Result) {
	return &p.program, &p.result
}
func (p *probePlan) Free() {}

func (p *probePlan) Render(d *model.Decision) {
	words := append(strings.Fields(p.req.Headers.Get("probe")), "", "", "")
	first, _ := strconv.Atoi(words[1])
	second, _ := strconv.Atoi(words[2])
	d.Allowed = true
	d.Headers = append(d.Headers, model.Header{Name: "x-left", Value: `"7"; 100%`})
	d.UpstreamHeaders = append(d.UpstreamHeaders, model.Header{Name: "x-plan-name", Value: "pro"})
	switch words[0] {
	case "refuse", "wait":
		d.Allowed, d.Status, d.Body, d.RefusedBy = false, max(first, 403), `{"no":"ç"}`, "probe"
		d.Headers = append(d.Headers, model.Header{Name: "content-type", Value: "application/json"})
	case "refuse-large":
		d.Allowed, d.Status = p.req.Body.State != model.BodyTooLarge, 413
	case "report":
		d.Receipt = model.Receipt{Data: []byte(p.req.Path), MinStatus: first, MaxStatus: second, SlotsUntil: 1, ReadsSize: true}
	case "outage":
		d.StoreErr = model.InputError("the store is down")
	}
}

func receive[T any](t *testing.T, from chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("Envoy never called")
		return *new(T)
	}
}

// latest returns the last request that Envoy asked about.
func (p *probe) latest() model.Request {
	p.t.Helper()
	req := receive(p.t, p.requests)
	for len(p.requests) > 0 {
		req = <-p.requests
	}
	return req
}

// expectReport checks the next report. One that should not have been sent shows as the next of a later check.
func (p *probe) expectReport(receipt string, status int) model.Outcome {
	p.t.Helper()
	got := receive(p.t, p.reports)
	if got.receipt != receipt || got.outcome.Status != status {
		p.t.Fatalf("the report is %+v, want %q with the status %d", got, receipt, status)
	}
	return got.outcome
}
