package api

import (
	"crypto/rand"
	"net/http"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/traffic/wire"
)

type checkAnswer struct {
	wire.Decision
	RefusedBy string `json:"refused_by,omitempty"`
	Outage    bool   `json:"outage,omitzero"`
	Ticket    string `json:"ticket,omitempty"`
}

type settleCall struct {
	Ticket string `json:"ticket"`
	wire.Outcome
}

type releaseCall struct {
	Domain string `json:"domain"`
	ID     string `json:"id"`
}

func (s *server) check(w http.ResponseWriter, r *http.Request) error {
	var call wire.Request
	if err := read(w, r, &call); err != nil {
		return err
	}
	if call.Domain == "" {
		return model.BadInput("domain is missing")
	}
	req, err := call.Model()
	if err != nil {
		return err
	}
	req.ID = rand.Text()
	var d model.Decision
	now := s.Now().UnixMilli()
	if err := s.Engine.Decide(r.Context(), &req, now, &d); err != nil {
		return err
	}
	answer := checkAnswer{RefusedBy: d.RefusedBy, Outage: d.Outage != nil}
	answer.Set(&d)
	if d.Allowed && d.Outage == nil && len(d.Receipt.Data) > 0 {
		if answer.Ticket, err = s.Engine.Ticket(r.Context(), req.Domain, &d.Receipt, now); err != nil {
			// The request is charged and stays admitted, but nobody could free its slots.
			s.Engine.Abandon(req.Domain, &d, now)
			answer.Outage = true
		}
	}
	reply(w, http.StatusOK, &answer)
	return nil
}

func (s *server) settle(w http.ResponseWriter, r *http.Request) error {
	var call settleCall
	if err := read(w, r, &call); err != nil {
		return err
	}
	if call.Ticket == "" {
		return model.BadInput("ticket is missing")
	}
	outcome, err := call.Model(0)
	if err != nil {
		return err
	}
	return done(w, s.Engine.SettleTicket(r.Context(), call.Ticket, &outcome, s.Now().UnixMilli()))
}

func (s *server) release(w http.ResponseWriter, r *http.Request) error {
	var call releaseCall
	if err := read(w, r, &call); err != nil {
		return err
	}
	if call.Domain == "" {
		return model.BadInput("domain is missing")
	}
	return done(w, s.Engine.Release(r.Context(), call.Domain, call.ID, s.Now().UnixMilli()))
}

func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
