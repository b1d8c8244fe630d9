// Package filter serves the gRPC calls of Envoy's rate limit filter (RLS v3), and of its ext_authz and ext_proc
// filters. It turns a call into a request or an end report for the engine, and a decision into an answer.
// It also makes a request wait out its `delay` (delay.go), and refuses one that reaches no policy (unavailable.go).
//
// A call is decoded by rls_read.go or authz_read.go, handled by rls.go or authz.go,
// and answered by rls_answer.go or authz_answer.go. The files named proc do the same for ext_proc's streams.
package filter

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

const (
	// logInterval is how often each message is logged at most, however many calls cause it.
	logInterval = 10 * time.Second
	// maxPooledMessage is the size of the largest call or answer whose memory is reused.
	maxPooledMessage = 16 << 10
)

// errDropInStoreFailed answers a call when the store has failed and the domain is a drop-in one: its rules come from
// envoyproxy/ratelimit's files. Envoy then follows its failure mode. A Turnike policy follows `outage` instead.
var errDropInStoreFailed = status.Error(codes.Unavailable, "the store failed, so nothing was decided")

var errTooLate = status.Error(codes.DeadlineExceeded, "the call was cancelled or timed out before it was decided")

// Config is what a server is made of. All but Engine may be left out.
type Config struct {
	Engine *engine.Engine
	Log    *zap.Logger
	// Now gives Unix milliseconds. The default is the wall clock.
	Now func() int64
	// Health answers gRPC health checks. The default always says that it serves.
	Health *health.Server
	// Intake is told of the calls in progress. It holds calls back only if the server's listener comes from
	// Intake.Listener.
	Intake *Intake
	// Closing is closed when the server is about to stop. Each ext_proc stream that is waiting for a response to end then
	// stops waiting, and settles its request.
	Closing <-chan struct{}
	// Options are applied after the server's own.
	Options []grpc.ServerOption
	// Describe returns a request with its credentials redacted, for an Envoy whose access log is to be replayed.
	Describe func(engine.Planner, *model.Request) string
	// Failed is told of each call that fails, even if a refusal is then sent in place of the error.
	// It is not told of errHungUp, or of errDropInStoreFailed, which the engine's observers see in the decision.
	Failed func(codes.Code)
	// AfterRLS is given each RLS call in wire format, with its answer or its gRPC error.
	// It returns the answer to send, and must keep neither the call nor the answer.
	AfterRLS func(call string, answer []byte, took time.Duration, err error) []byte
}

type server struct {
	Config
	wirings descriptors.Wirings
	// rpcs holds the *rpc values that are free for reuse.
	rpcs sync.Pool
	// delayed counts the requests that a bucket's `delay` is holding back, or may be about to.
	delayed atomic.Int64
	bodies  bodyBudget
}

func newServer(c Config) *server {
	if c.Now == nil {
		c.Now = func() int64 { return time.Now().UnixMilli() }
	}
	if c.Intake == nil {
		c.Intake = NewIntake()
	}
	if c.Log == nil {
		c.Log = zap.NewNop()
	}
	c.Log = c.Log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, logInterval, 1, 0)
	}))
	return &server{Config: c, rpcs: sync.Pool{New: func() any { return new(rpc) }}}
}

// NewServer returns a server of RLS v3, ext_authz v3, ext_proc v3 and gRPC health.
func NewServer(c Config) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(descriptors.MaxCall),
		// A worker keeps its grown stack, where a new goroutine would have to grow one for each call.
		grpc.NumStreamWorkers(256),
		// With fixed flow-control windows, gRPC does not ping the client after each burst of calls. With a small one
		// for the connection, a backlog waits in Envoy, which drops the calls that outlast their deadline.
		grpc.StaticStreamWindowSize(1 << 20),
		grpc.StaticConnWindowSize(256 << 10),
		// Envoy's connection_keepalive pings idle connections. By default grpc-go hangs up on a client that does.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{
			MinTime:             time.Nanosecond,
			PermitWithoutStream: true,
		}),
	}
	grpcServer := grpc.NewServer(append(options, c.Options...)...)

	s := newServer(c)
	s.register(grpcServer, "envoy.service.ratelimit.v3.RateLimitService", "ShouldRateLimit", rlsProtocol)
	s.register(grpcServer, "envoy.service.auth.v3.Authorization", "Check", authzProtocol)
	s.register(grpcServer, "envoy.service.ext_proc.v3.ExternalProcessor", "Process", procProtocol)
	if c.Health == nil {
		c.Health = health.NewServer()
	}
	healthpb.RegisterHealthServer(grpcServer, c.Health)
	return grpcServer
}

// RLS returns a function that answers a RateLimitRequest as the server would. The call and the answer are in
// protobuf's wire format, and an error is a gRPC status.
func RLS(c Config) func(ctx context.Context, call []byte) ([]byte, error) {
	s := newServer(c)
	return func(ctx context.Context, call []byte) ([]byte, error) {
		r := &rpc{protocol: rlsProtocol}
		r.read(call)
		err := s.respond(ctx, r)
		return r.answer.bytes, err
	}
}

type protocol uint8

const (
	rlsProtocol protocol = iota
	authzProtocol
	procProtocol
)

// register serves even a unary method as a stream, because only a stream's handler learns that its answer was not sent.
func (s *server) register(grpcServer *grpc.Server, service, method string, p protocol) {
	handler := func(_ any, stream grpc.ServerStream) error { return s.serve(stream, p) }
	isStream := p == procProtocol
	desc := grpc.StreamDesc{StreamName: method, Handler: handler, ClientStreams: isStream, ServerStreams: isStream}
	grpcServer.RegisterService(&grpc.ServiceDesc{
		ServiceName: service,
		Streams:     []grpc.StreamDesc{desc},
	}, nil)
}

// rpc is one call and its answer, in each form that they take. Its memory is reused for later calls.
type rpc struct {
	// noPolicyForHost is set if the call names no domain, and the request's Host header does not single out a policy.
	// An RLS call always names its domain.
	noPolicyForHost bool

	protocol protocol
	message  received
	// The decoded message is in rls for RLS, in check for ext_authz, and in part for ext_proc.
	// An ext_proc stream also keeps its gRPC metadata in check.
	rls   rlsRequest
	check descriptors.Check
	part  descriptors.Part
	// heldBytes is how much of the server's bodyBudget the request's body holds.
	heldBytes int

	domain engine.Domain
	// call is what was read from the decoded message. It holds the model.Request that the engine decides.
	call     descriptors.Call
	decision model.Decision
	answer   answer
}

// answer is a RateLimitResponse, a CheckResponse or a ProcessingResponse, as it is being written.
type answer struct {
	writer
	// describedRequest goes in the answer's metadata, unless it is empty.
	describedRequest string
}

// read decodes a message, and keeps no reference to it. It leaves any error in r.message.
func (r *rpc) read(message []byte) {
	r.message = newReceived(message)
	switch r.protocol {
	case rlsProtocol:
		r.rls.read(r.message.reader())
	case procProtocol:
		readPart(&r.part, r.message.reader())
	default:
		readCheck(&r.check, r.message.reader())
	}
	r.message.bytes = nil
}

// resetAnswer empties the answer, and keeps its memory.
func (r *rpc) resetAnswer() { r.answer = answer{writer: writer{bytes: r.answer.bytes[:0]}} }

// serve serves one call or one stream.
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
		err = s.serveCall(stream, r)
	}
	if err == nil && len(r.message.text) <= maxPooledMessage {
		s.rpcs.Put(r)
	}
	return err
}

// serveCall receives one call, and sends its answer.
func (s *server) serveCall(stream grpc.ServerStream, r *rpc) error {
	if err := s.receive(stream, r); err != nil {
		return err
	}
	s.Intake.enter()
	defer s.Intake.leave()
	if err := s.respond(stream.Context(), r); err != nil {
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

// respond fills r.answer, or returns a gRPC error.
func (s *server) respond(ctx context.Context, r *rpc) error {
	if s.AfterRLS == nil || r.protocol != rlsProtocol {
		return s.grpcError(s.handle(ctx, r))
	}
	start := time.Now()
	err := s.grpcError(s.handle(ctx, r))
	r.answer.bytes = s.AfterRLS(r.message.text, r.answer.bytes, time.Since(start), err)
	return err
}

func (s *server) handle(ctx context.Context, r *rpc) error {
	if r.message.err != nil {
		return r.message.err
	}
	if r.protocol == rlsProtocol {
		return s.handleRLS(ctx, r)
	}
	return s.handleAuthz(ctx, r)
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

// describeRequest puts the redacted request in the answer, if Envoy's config asks for it for the access log.
func (s *server) describeRequest(r *rpc) {
	if r.call.Wiring.LogsRequest && s.Describe != nil {
		r.answer.describedRequest = s.Describe(r.domain.Planner, &r.call.Request)
	}
}

func (s *server) logWithheldHeaders(r *rpc) {
	needs := r.domain.Planner.Needs()
	s.Log.Warn("Envoy's config does not remove a header from clients' requests, "+
		"so the upstream does not get it from the policy; use the config of `turnike envoy`",
		zap.String("domain", needs.Domain), zap.Strings("headers", needs.UpstreamHeaders))
}
