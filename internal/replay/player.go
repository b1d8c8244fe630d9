package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/notice"
)

// The reasons to skip a line.
const (
	skippedForHost   = "for a host that no policy names"
	skippedForDomain = "for a domain that no policy has"
	skippedForInput  = "an event that the policy does not declare that way, " +
		"or a call without the descriptors that it needs (see --descriptor)"
)

// Player plays lines through an engine, with each line's own time as the clock. It decides requests, and settles each
// admitted request when the clock reaches its end. It is for one goroutine.
type Player struct {
	engine *engine.Engine
	// policies has the needs of each of the engine's policies, in order of domain.
	policies    []*model.Needs
	unredacters unredacters

	// played counts the lines so far, with the one being played.
	played int64
	// request, decision and end are reused from line to line.
	request  model.Request
	decision model.Decision
	end      scheduledEnd

	// scheduled has the admitted requests whose end is known or assumed, by the time of that end.
	scheduled timeQueue[scheduledEnd]
	// open has the admitted requests whose end is a later line.
	open         openRequests
	lastOutcomes lastOutcomes

	// notices has those of the line being played, and announced those of all lines.
	notices   []notice.Message
	announced map[notice.Fingerprint]struct{}
}

// scheduledEnd is an admitted request that has yet to be settled.
type scheduledEnd struct {
	// file and number name the request's line.
	file   string
	number int

	domain  engine.Domain
	receipt []byte
	outcome model.Outcome
	// at is in Unix milliseconds.
	at int64
}

// Result is what became of a line.
type Result struct {
	Domain string
	// Decision is nil for a release, an end, and a line that was skipped. It is good until the next line is played.
	Decision *model.Decision
	// Skipped says why no policy took the line, or is empty. There are only a few such reasons.
	Skipped string
	// Notices are what a server would have sent: for this line, and for the charges of the requests that have ended
	// since the line before.
	Notices []notice.Message
}

// Refused reports whether the line is a request or an event that was refused.
func (r Result) Refused() bool { return r.Decision != nil && !r.Decision.Allowed }

// NewPlayer returns a player for an engine, whose planners must not be replaced afterwards.
func NewPlayer(e *engine.Engine) *Player {
	p := &Player{engine: e, unredacters: unredacters{}, announced: map[notice.Fingerprint]struct{}{}}
	e.SetNotifier(p.collectNotice)
	for _, name := range e.Domains() {
		domain, _ := e.Domain(name) // The engine has just listed the name.
		p.policies = append(p.policies, domain.Planner.Needs())
	}
	return p
}

// collectNotice is an engine.Notifier that keeps the first of each notice, and sends none.
func (p *Player) collectNotice(domain string, n *model.Notice, now int64) {
	fingerprint := notice.FingerprintOf(domain, n)
	if _, repeated := p.announced[fingerprint]; !repeated {
		p.announced[fingerprint] = struct{}{}
		p.notices = append(p.notices, notice.NewMessage(domain, n, now))
	}
}

// Unended counts the admitted requests whose end matters to a limit, and was to be a later line that has not come.
func (p *Player) Unended() int64 { return p.open.unended() }

// Play settles the requests that have ended by a line's time, and then plays the line. Lines must come in order of
// time. Play does not change a line, but it keeps the line's response headers, so the caller must not change those.
//
// It fails when ctx has ended, when the store fails, and on a written line that the policy rejects. Such a line of a
// log or a recording is only skipped.
func (p *Player) Play(ctx context.Context, line *Line) (Result, error) {
	p.notices = nil
	result, err := p.play(ctx, line)
	result.Notices = p.notices
	return result, err
}

func (p *Player) play(ctx context.Context, line *Line) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	if err := p.settleScheduled(ctx, line.startMillis()); err != nil {
		return Result{}, err
	}
	p.played++

	domainName, err := pickDomain(p.policies, &line.Request)
	if err != nil {
		return Result{}, line.locate(err)
	}
	if domainName == "" {
		return Result{Skipped: skippedForHost}, nil
	}

	decision, err := p.playInDomain(ctx, domainName, line)
	if err != nil {
		return skipOrFail(line, err)
	}
	return Result{Domain: domainName, Decision: decision}, nil
}

// playInDomain makes the call to the engine that a line stands for. It returns a decision if the line asks for one.
func (p *Player) playInDomain(ctx context.Context, domainName string, line *Line) (*model.Decision, error) {
	if line.Ending == EndNow && line.Release == "" {
		return nil, p.settleOpen(ctx, line) // The open request knows its domain.
	}

	domain, err := p.engine.Domain(domainName)
	if err != nil {
		return nil, err
	}
	switch {
	case line.Release != "":
		return nil, domain.Release(ctx, line.ReleaseLimit, line.Release, line.startMillis())
	case line.Ending == EndLost:
		return nil, p.settleLost(ctx, domain, line)
	default:
		return p.decide(ctx, domain, line)
	}
}

// skipOrFail deals with a line that could not be played. A log or a recording may well hold traffic that is not for
// these policies, but a user's own line that they reject is a mistake.
func skipOrFail(line *Line, err error) (Result, error) {
	if line.Format != Written {
		if _, ok := errors.AsType[*engine.UnknownDomainError](err); ok {
			return Result{Skipped: skippedForDomain}, nil
		}
		if _, ok := errors.AsType[model.InputError](err); ok {
			return Result{Skipped: skippedForInput}, nil
		}
	}
	return Result{}, line.locate(err)
}

// requestOf returns a copy of a line's request that is ready for the engine. It is good until the next call.
func (p *Player) requestOf(domain engine.Domain, line *Line) *model.Request {
	p.request = line.Request
	req := &p.request
	req.Domain = domain.Name

	if req.ID == "" {
		req.ID = strconv.FormatInt(p.played, 10)
	} else {
		req.ID = strings.Clone(req.ID) // The store keeps the ID, which shares its memory with the whole line.
	}

	if line.Facts == nil {
		return req
	}
	if req.Event == "" {
		req.Proxy = &line.Facts.Proxy
	}
	if line.Facts.Redacted {
		p.unredacters.unredact(domain, req)
	}
	return req
}

// decide decides a request or an event, and arranges for its end if it is admitted and has something to settle.
func (p *Player) decide(ctx context.Context, domain engine.Domain, line *Line) (*model.Decision, error) {
	req := p.requestOf(domain, line)
	decision := &p.decision
	if err := domain.Decide(ctx, req, line.startMillis(), decision); err != nil {
		return nil, err
	}
	if decision.StoreErr != nil {
		return nil, fmt.Errorf("the store failed: %w", decision.StoreErr)
	}
	noteUnjudgedRoutes(domain, req, decision)
	if !decision.Allowed || !decision.Receipt.AwaitsEnd() {
		return decision, nil
	}

	if line.Ending == EndLater {
		p.open.add(req.ID, openRequest{
			domain:  domain,
			receipt: slices.Clone(decision.Receipt.Data),
			class:   classOf(decision),
			start:   line.startMillis(),
			expiry:  max(line.startMillis()+endLineTimeout, decision.Receipt.SlotsUntil),
		})
	} else {
		p.scheduleEnd(domain, line, decision)
	}
	return decision, nil
}

// scheduleEnd queues the end of an admitted request, whose outcome is on its own line or must be assumed.
func (p *Player) scheduleEnd(domain engine.Domain, line *Line, decision *model.Decision) {
	outcome := line.Outcome
	duration := line.Duration
	if line.Ending == EndAssumed {
		if last, ok := p.lastOutcomes.get(classOf(decision)); ok {
			outcome.Status = last.status
			outcome.Headers = last.headers
			outcome.Values = last.values
			duration = last.duration
		}
	} else if line.Format != Written { // A written outcome is no guide to real traffic.
		p.lastOutcomes.set(classOf(decision), &outcome, duration)
	}

	if outcome.Status < decision.Receipt.MinStatus || outcome.Status > decision.Receipt.MaxStatus {
		return // Settling would change nothing.
	}
	end := scheduledEnd{
		file:    line.File,
		number:  line.Number,
		domain:  domain,
		receipt: slices.Clone(decision.Receipt.Data),
		outcome: outcome,
		at:      line.startMillis() + decision.Delay + duration,
	}
	p.scheduled.push(end.at, p.played, end)
}

// SettleUntil settles the requests that have ended by a time, as the next line would, and returns their notices.
func (p *Player) SettleUntil(ctx context.Context, now int64) ([]notice.Message, error) {
	p.notices = nil
	err := p.settleScheduled(ctx, now)
	return p.notices, err
}

// settleScheduled settles the requests that end at or before now, each at the time of its own end.
func (p *Player) settleScheduled(ctx context.Context, now int64) error {
	end := &p.end
	for p.scheduled.hasDue(now) {
		*end = p.scheduled.pop()
		if err := end.domain.Settle(ctx, end.receipt, &end.outcome, end.at); err != nil {
			return fmt.Errorf("%s:%d: cannot settle: %w", end.file, end.number, err)
		}
	}
	return nil
}

// settleOpen settles the open request whose end this line is. There is none if the replay refused that request,
// or if the traffic lacks it.
func (p *Player) settleOpen(ctx context.Context, line *Line) error {
	request, ok := p.open.remove(line.Request.ID)
	if !ok {
		return nil
	}
	now := line.startMillis()
	if !line.Outcome.Abandoned {
		p.lastOutcomes.set(request.class, &line.Outcome, max(now-request.start, 0))
	}
	return request.domain.Settle(ctx, request.receipt, &line.Outcome, now)
}

// settleLost settles a request whose decision the proxy never got, from the request's own facts.
func (p *Player) settleLost(ctx context.Context, domain engine.Domain, line *Line) error {
	req := p.requestOf(domain, line)

	// A planner with nothing to settle does not look at the request, so only planning shows if the policy takes it.
	plan, err := domain.Planner.Plan(req, line.startMillis())
	if err != nil {
		return err
	}
	plan.Free()

	p.open.remove(req.ID)
	return domain.SettleLostDecision(ctx, req, &line.Outcome, line.startMillis())
}
