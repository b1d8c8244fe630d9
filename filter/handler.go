package filter

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// errDropInStoreFailed answers a call when the store has failed and the domain is a drop-in one: its rules come from
// envoyproxy/ratelimit's files. Envoy then follows its failure mode. A Turnike policy follows `outage` instead.
var errDropInStoreFailed = status.Error(codes.Unavailable, "the store failed, so nothing was decided")

var errTooLate = status.Error(codes.DeadlineExceeded, "the call was cancelled or timed out before it was decided")

// serve is the gRPC handler of all three protocols. It lends the call an rpc, and deals with any error or panic.
func (s *server) serve(stream grpc.ServerStream, p protocol) (err error) {
	r := s.rpcs.Get().(*rpc)
	defer func() {
		if fault := recover(); fault != nil {
			s.Log.Error("a call met a fault in Turnike", zap.Any("fault", fault), zap.Stack("stack"))
			err = status.Error(codes.Internal, "the call met a fault in Turnike; see its log")
		}
		if err != nil && s.Failed != nil && !errors.Is(err, errDropInStoreFailed) && !errors.Is(err, errHungUp) {
			s.Failed(status.Code(err))
		}
		if err != nil && s.mustRefuse(r, err) {
			err = stream.SendMsg(unavailableAnswer(r))
		}
	}()

	r.protocol = p
	if p == procProtocol {
		err = s.process(stream, r)
	} else {
		err = s.serveUnary(stream, r)
	}
	// After an error the deferred function still reads r, so no other call may have it.
	if err == nil && r.message.size() <= maxPooledMessage {
		s.rpcs.Put(r)
	}
	return err
}

// serveUnary serves an RLS or ext_authz call: it receives one message, and sends one answer.
func (s *server) serveUnary(stream grpc.ServerStream, r *rpc) error {
	if err := s.receive(stream, r); err != nil {
		return err
	}
	s.Intake.callStarted()
	defer s.Intake.callEnded()
	if err := s.handle(stream.Context(), r); err != nil {
		return err
	}
	return s.send(stream, r)
}

// receive waits for a message, has the codec call r.read, and empties the answer.
func (s *server) receive(stream grpc.ServerStream, r *rpc) error {
	r.resetAnswer()
	err := stream.RecvMsg(r)
	if status.Code(err) == codes.ResourceExhausted {
		s.Log.Warn("a call is too large", zap.Error(err))
	}
	return err
}

// send sends an answer. If a decision cannot be sent, no end report will bring its receipt back. So send frees the
// slots and reserves that the decision took.
func (s *server) send(stream grpc.ServerStream, r *rpc) error {
	err := stream.SendMsg(&r.answer)
	if err != nil && r.call.Purpose == descriptors.Decide {
		r.domain.Abandon(&r.decision, s.Now())
	}
	return err
}

// handle gives a decoded message to its protocol's handler, which acts on it and writes r.answer.
// The error is a gRPC status.
func (s *server) handle(ctx context.Context, r *rpc) error {
	hasHook := s.AfterRLS != nil && r.protocol == rlsProtocol
	var start time.Time
	if hasHook {
		start = time.Now()
	}

	var err error
	switch {
	case r.message.err != nil:
		err = r.message.err
	case r.protocol == rlsProtocol:
		err = s.handleRLS(ctx, r)
	default:
		err = s.handleAuthz(ctx, r)
	}
	err = s.grpcError(err)

	if hasHook {
		r.answer.bytes = s.AfterRLS(r.message.asString, r.answer.bytes, time.Since(start), err)
	}
	return err
}

// decide fills r.decision, and waits out any delay. It returns errTooLate if Envoy has already given up on the call.
func (s *server) decide(ctx context.Context, r *rpc) error {
	if ctx.Err() != nil {
		return errTooLate
	}
	var err error
	if r.domain.Planner.Needs().MaxDelay > 0 {
		err = s.decideAndWait(ctx, r)
	} else {
		err = r.domain.Decide(ctx, &r.call.Request, s.Now(), &r.decision)
	}
	if err != nil {
		return err
	}
	adaptRefusalForGRPCClient(&r.call.Request, &r.decision)
	return nil
}

// grpcError logs why a call failed, and returns that as a gRPC status.
func (s *server) grpcError(err error) error {
	if err == nil || errors.Is(err, errDropInStoreFailed) || errors.Is(err, errTooLate) || errors.Is(err, errHungUp) {
		return err
	}
	if _, ok := errors.AsType[*engine.UnknownDomainError](err); ok {
		s.Log.Warn("a call names an unknown domain", zap.Error(err))
		return status.Error(codes.NotFound, err.Error())
	}
	if _, ok := errors.AsType[model.InputError](err); ok {
		s.Log.Warn("a call is malformed", zap.Error(err))
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return status.Error(codes.Unavailable, "the store failed") // The engine has logged it.
}

// addRequestForAccessLog puts the redacted request in the answer, if Envoy's config asks for it for the access log.
func (s *server) addRequestForAccessLog(r *rpc) {
	if r.call.Wiring.LogsRequest && s.RedactForAccessLog != nil {
		r.answer.requestForAccessLog = s.RedactForAccessLog(r.domain.Planner, &r.call.Request)
	}
}

func (s *server) logWithheldHeaders(r *rpc) {
	needs := r.domain.Planner.Needs()
	s.Log.Warn("Envoy's config does not remove a header from clients' requests, "+
		"so the upstream does not get it from the policy; use the config of `turnike envoy`",
		zap.String("domain", needs.Domain), zap.Strings("headers", needs.UpstreamHeaders))
}
