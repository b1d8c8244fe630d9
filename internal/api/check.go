package api

import (
	"context"
	"crypto/rand"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/model"
)

// checkAnswer is the answer to POST /v1/check.
type checkAnswer struct {
	jsonapi.Decision
	RefusedBy string `json:"refused_by,omitempty"`
	// Outage is set if the store failed during the call.
	Outage bool `json:"outage,omitzero"`
	// Ticket is set if the end of the request can change a count. The client passes it to POST /v1/settle.
	Ticket string `json:"ticket,omitempty"`
	// SettleFor has the response statuses for which the ticket needs settling.
	SettleFor *statusRange `json:"settle_for,omitempty"`
	Notes     []note       `json:"notes,omitempty"`
}

type statusRange struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// note tells the client why a limit could not do its whole job.
type note struct {
	Limit string `json:"limit,omitempty"`
	Text  string `json:"text"`
}

// settleCall is the body of POST /v1/settle.
type settleCall struct {
	Ticket string `json:"ticket"`
	jsonapi.Outcome
}

// releaseCall is the body of POST /v1/release.
type releaseCall struct {
	Domain string `json:"domain"`
	ID     string `json:"id"`
	Limit  string `json:"limit"`
}

// check decides a request or an event.
func (s *server) check(c *call) error {
	var input jsonapi.Request
	if err := c.readJSON(&input); err != nil {
		return err
	}
	if input.Domain == "" {
		return model.BadInput("domain is missing")
	}
	req, err := input.Model()
	if err != nil {
		return err
	}
	req.ID = rand.Text()

	domain, err := s.Engine.Domain(req.Domain)
	if err != nil {
		return err
	}
	now := s.nowMillis()
	var decision model.Decision
	if err := domain.Decide(c.Context(), &req, now, &decision); err != nil {
		return err
	}

	answer := checkAnswer{
		RefusedBy: decision.RefusedBy,
		Outage:    decision.StoreErr != nil || decision.DecidedAlone,
		Notes:     notesFor(&input, &decision),
	}
	answer.Set(&decision)
	if decision.Allowed && decision.StoreErr == nil && decision.Receipt.AwaitsEnd() {
		answer.addTicket(c.Context(), domain, &decision, now)
	}
	return c.respond(&answer)
}

// notesFor returns the notes of a decision, or a hint if the client has probably sent too little.
func notesFor(input *jsonapi.Request, decision *model.Decision) []note {
	var notes []note
	for _, decided := range decision.Notes {
		notes = append(notes, note{Limit: decided.Limit, Text: decided.Text})
	}

	// The policy cannot tell a header that the request lacked from one that the client did not pass on,
	// so it makes no note when a call with descriptors alone matches no limit.
	onlyDescriptors := input.Method == "" && input.Event == ""
	nothingApplied := decision.Allowed && decision.StoreErr == nil && len(decision.Limits) == 0
	if onlyDescriptors && nothingApplied && len(notes) == 0 {
		return []note{{Text: "no limit applies to these descriptors; " +
			"a limit on requests needs method, path, remote_address and the headers that it reads"}}
	}
	return notes
}

// addTicket gives the answer a ticket for the decision's receipt. If the store fails to provide one, the request
// stays admitted and charged. Its slots are then freed at once, since nobody could free them later.
func (a *checkAnswer) addTicket(ctx context.Context, domain engine.Domain, decision *model.Decision, now int64) {
	ticket, err := domain.Ticket(ctx, &decision.Receipt, now)
	if err != nil {
		domain.Abandon(decision, now)
		a.Outage = true
		return
	}
	a.Ticket = ticket
	a.SettleFor = &statusRange{From: decision.Receipt.MinStatus, To: decision.Receipt.MaxStatus}
}

// settle applies the end of a request that check gave a ticket for.
func (s *server) settle(c *call) error {
	var input settleCall
	if err := c.readJSON(&input); err != nil {
		return err
	}
	if input.Ticket == "" {
		return model.BadInput("ticket is missing")
	}
	outcome, err := input.Model(0)
	if err != nil {
		return err
	}

	if err := s.Engine.SettleTicket(c.Context(), input.Ticket, &outcome, s.nowMillis()); err != nil {
		return err
	}
	return c.respondEmpty()
}

// release frees the slots that the upstream has named, as when an invoice has been paid.
func (s *server) release(c *call) error {
	var input releaseCall
	if err := c.readJSON(&input); err != nil {
		return err
	}
	if input.Domain == "" {
		return model.BadInput("domain is missing")
	}

	domain, err := s.Engine.Domain(input.Domain)
	if err != nil {
		return err
	}
	if err := domain.Release(c.Context(), input.Limit, input.ID, s.nowMillis()); err != nil {
		return err
	}
	return c.respondEmpty()
}
