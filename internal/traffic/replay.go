package traffic

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// endPatience is how long, in milliseconds, a recorded request that holds no slot waits for the line of its end.
const endPatience = 60 * 60_000

// Observer sees each line with its decision, which is nil if the line asks for none and is only good during the call.
type Observer func(*Line, *model.Decision) error

// Replay plays lines, which come in order of time. It stops at the first error, and when ctx ends.
func Replay(ctx context.Context, e *engine.Engine, lines iter.Seq[*Line], observe Observer) error {
	p := NewPlayer(e)
	for line := range lines {
		result, err := p.Play(ctx, line)
		if err == nil {
			err = observe(line, result.Decision)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Player decides lines on their own clock, and settles each admitted request when it ends. It changes no line.
type Player struct {
	engine  *engine.Engine
	domains []string
	needs   []*model.Needs

	decided  int64
	request  model.Request
	decision model.Decision
	ending   queue[*ending]
	// waiting has the requests whose end is a later line, by id. It is tidied when it has doubled.
	waiting     map[string]awaited
	tidyAt      int
	neverEnding int64
	precedents  precedents
}

// ending is an admitted request that has yet to be settled.
type ending struct {
	place   Line
	domain  string
	receipt []byte
}

type awaited struct {
	domain       string
	receipt      []byte
	kind         uint64
	since, until int64
}

// Result is what became of a line. It is good until the next.
type Result struct {
	Domain string
	// Decision is nil for a release, an end, and a line that was skipped.
	Decision *model.Decision
	// Skipped says why no policy took a line of a log or a recording. There are few such causes.
	Skipped string
}

// NewPlayer returns a player for an engine whose planners stay as they are.
func NewPlayer(e *engine.Engine) *Player {
	p := &Player{engine: e, domains: e.Domains(), waiting: map[string]awaited{}}
	for _, domain := range p.domains {
		needs, _ := e.Needs(domain) // The engine has just named it.
		p.needs = append(p.needs, needs)
	}
	return p
}

// Unended counts the admitted requests whose end matters, and was to be a later line that has not come.
func (p *Player) Unended() int64 { return p.neverEnding + int64(len(p.waiting)) }

// Play first settles the requests that have ended. It fails on a written line that the engine rejects, when the store fails, and when ctx ends.
func (p *Player) Play(ctx context.Context, line *Line) (result Result, err error) {
	if err := ctx.Err(); err != nil {
		return result, err
	}
	now := line.Start / 1e6
	for len(p.ending) > 0 && p.ending[0].at <= now {
		end := heap.Pop(&p.ending).(queued[*ending])
		if err := p.engine.Settle(ctx, end.item.domain, end.item.receipt, &end.item.place.Outcome, end.at); err != nil {
			return result, end.item.place.locate(fmt.Errorf("cannot settle: %w", err))
		}
	}
	if result.Domain, err = p.domainOf(&line.Request); err == nil && result.Domain == "" {
		return Result{Skipped: "for a host that no policy names"}, nil
	} else if err == nil {
		result.Decision, err = p.play(ctx, line, result.Domain, now)
	}
	if err == nil {
		return result, nil
	}
	if _, unknown := errors.AsType[*engine.UnknownDomainError](err); unknown && line.Source != Written {
		return Result{Skipped: "for a domain that no policy has"}, nil
	}
	if _, unfit := errors.AsType[model.InputError](err); unfit && line.Source != Written {
		return Result{Skipped: "an event that the policy does not declare that way, or a call without the descriptors that it needs (see --descriptor)"}, nil
	}
	return result, line.locate(err)
}

// domainOf picks as Envoy does: by the exact host, else by the longest wildcard, else the policy that names no host. It may pick none.
func (p *Player) domainOf(req *model.Request) (string, error) {
	if req.Domain != "" {
		return req.Domain, nil
	}
	domain, best, ties := "", -1, 0
	for _, needs := range p.needs {
		fit := -1
		if len(needs.Hosts) == 0 || req.Host == "" {
			fit = 0
		}
		for i, pattern := range needs.Hosts {
			if length := len(pattern); model.MatchHost(needs.Hosts[i:i+1], req.Host) {
				if pattern[0] != '*' {
					length++ // A wildcard can be as long as its host.
				}
				fit = max(fit, length)
			}
		}
		if fit > best {
			domain, best, ties = needs.Domain, fit, 0
		} else if fit == best && fit >= 0 {
			ties++
		}
	}
	if ties > 0 {
		return "", fmt.Errorf("with several policies each line needs a domain, one of: %s; or each policy needs hosts", strings.Join(p.domains, ", "))
	}
	return domain, nil
}

// unshaper is a planner whose recordings hold shapes.
type unshaper interface{ Unshape(*model.Request) }

func (p *Player) play(ctx context.Context, line *Line, domain string, now int64) (*model.Decision, error) {
	if line.Release != "" {
		return nil, p.engine.Release(ctx, domain, line.Release, now)
	}
	if line.Ending == EndNow {
		w, ok := p.waiting[line.Request.ID]
		if delete(p.waiting, line.Request.ID); !ok {
			return nil, nil
		}
		if !line.Outcome.Abandoned {
			p.precedents.set(precedent{w.kind, line.Outcome, max(now-w.since, 0)})
		}
		return nil, p.engine.Settle(ctx, w.domain, w.receipt, &line.Outcome, now)
	}
	p.request = line.Request
	req, d := &p.request, &p.decision
	if req.Domain = domain; line.Facts != nil && req.Event == "" {
		req.Wiring = &line.Facts.Wiring
	}
	if line.Facts != nil && line.Facts.Redacted && (req.Body.Text != "" || req.Attributes != "") {
		if planner, _ := p.engine.Planner(domain); planner != nil {
			if u, ok := planner.(unshaper); ok {
				u.Unshape(req)
			}
		}
	}
	if p.decided++; req.ID == "" {
		req.ID = strconv.FormatInt(p.decided, 10)
	} else {
		req.ID = strings.Clone(req.ID) // A store keeps it, and must not keep the whole line.
	}
	if line.Ending == EndLost {
		delete(p.waiting, req.ID)
		return nil, p.engine.SettleLost(ctx, req, &line.Outcome, now)
	}
	if err := p.engine.Decide(ctx, req, now, d); err != nil {
		return nil, err
	}
	if d.Outage != nil {
		return nil, fmt.Errorf("the store failed: %w", d.Outage)
	}
	if d.Allowed && len(d.Receipt.Data) > 0 {
		p.expectEnd(line, domain, now)
	}
	return d, nil
}

func (p *Player) expectEnd(line *Line, domain string, now int64) {
	receipt, end := &p.decision.Receipt, precedent{outcome: line.Outcome, duration: line.Duration}
	if line.Source != Written {
		end.kind = kindOf(&p.decision)
	}
	switch {
	case line.Ending == EndLater:
		p.await(p.request.ID, awaited{domain, slices.Clone(receipt.Data), end.kind, now, max(now+endPatience, receipt.Until)}, now)
		return
	case line.Ending == EndAssumed:
		p.precedents.follow(&end)
	case line.Source != Written:
		p.precedents.set(end)
	}
	if status := end.outcome.Status; receipt.From <= status && status <= receipt.To {
		end.outcome.Headers = slices.Clone(end.outcome.Headers)
		place := Line{File: line.File, Number: line.Number, Outcome: end.outcome}
		heap.Push(&p.ending, queued[*ending]{now + end.duration, p.decided, &ending{place, domain, slices.Clone(receipt.Data)}})
	}
}

func (p *Player) await(id string, w awaited, now int64) {
	if before := len(p.waiting); before > p.tidyAt {
		maps.DeleteFunc(p.waiting, func(_ string, w awaited) bool { return w.until <= now })
		p.neverEnding, p.tidyAt = p.neverEnding+int64(before-len(p.waiting)), 2*len(p.waiting)+1024
	}
	p.waiting[id] = w
}
