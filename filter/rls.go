package filter

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/turnike/turnike/descriptors"
)

// handleRLS handles an RLS call, which is a request to decide or an end report.
func (s *server) handleRLS(ctx context.Context, r *rpc) error {
	domain, err := s.Engine.Domain(r.rlsRequest.domain)
	if err != nil {
		return err
	}
	r.domain = domain
	call := &r.call
	if err := call.ReadRLS(&s.wirings, domain.Planner.Needs(), r.rlsRequest.descriptors); err != nil {
		return err
	}

	switch call.Purpose {
	case descriptors.Settle:
		err = domain.Settle(ctx, call.Receipt, &call.Outcome, s.Now())
	case descriptors.SettleLostDecision:
		err = domain.SettleLostDecision(ctx, &call.Request, &call.Outcome, s.Now())
	default:
		return s.decideRLS(ctx, r)
	}
	r.answer.acknowledgeEndReport()
	return errors.Join(err, s.decideAddedDescriptors(ctx, r))
}

// decideAddedDescriptors counts descriptors that the operator added to Envoy's config with apply_on_stream_done.
// Envoy puts them after the end report's descriptor, in the same call, and their decision is not sent.
func (s *server) decideAddedDescriptors(ctx context.Context, r *rpc) error {
	added := r.rlsRequest.descriptors[1:]
	if len(added) == 0 {
		return nil
	}
	r.call.ReadAddedDescriptors(r.domain.Planner.Needs(), added)
	return r.domain.Decide(ctx, &r.call.Request, s.Now(), &r.decision)
}

func (s *server) decideRLS(ctx context.Context, r *rpc) error {
	d := &r.decision
	if err := s.decide(ctx, r); err != nil {
		return err
	}

	// A planner of envoyproxy/ratelimit's files gives the status of each descriptor itself.
	if len(d.DescriptorStatuses) > 0 {
		if d.StoreErr != nil {
			return errDropInStoreFailed
		}
		r.answer.writeDropInRLS(d)
		return nil
	}

	if !d.Allowed && !canAnswerWith(r.call.Wiring, d.Status) {
		s.Log.Warn("Envoy's config lacks a refusal's status and gives 429 instead; generate it again",
			zap.String("domain", r.domain.Name), zap.Int("status", d.Status))
	}
	s.addRequestForAccessLog(r)
	if withheld := r.answer.writeRLS(&r.call, d); withheld {
		s.logWithheldHeaders(r)
	}
	return nil
}

// canAnswerWith reports false if Envoy is known to be unable to give a client an HTTP status. An RLS answer has
// no field for the status, so generated config can give only 429 and the statuses that it lists.
func canAnswerWith(wiring *descriptors.Wiring, status int) bool {
	return !wiring.Generated || status == http.StatusTooManyRequests || slices.Contains(wiring.Statuses, status)
}
