// Package filter serves the gRPC calls of Envoy's rate limit filter (RLS v3), and of its ext_authz and ext_proc
// filters. It turns a call into a request or an end report for the engine, and a decision into an answer.
// It also makes a request wait out its `delay` (delay.go), and refuses one that reaches no policy (unavailable.go).
//
// A call's way starts in handler.go. It is then decoded by rls_read.go or authz_read.go, handled by rls.go or authz.go,
// and answered by rls_answer.go or authz_answer.go. The files named proc do the same for ext_proc's streams.
package filter

import (
	"context"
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

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// logInterval is how often each message is logged at most, however many calls cause it.
const logInterval = 10 * time.Second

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
	// RedactForAccessLog returns a request with its credentials redacted, for an Envoy whose access log is to be replayed.
	RedactForAccessLog func(engine.Planner, *model.Request) string
	// Failed is told of each call that fails, even if a refusal is then sent in place of the error.
	// It is not told of errHungUp, or of errDropInStoreFailed, which the engine's observers see in the decision.
	Failed func(codes.Code)
	// AfterRLS is given the message of each RLS call in wire format, with its answer or its gRPC error.
	// It returns the answer to send, and must keep neither the message nor the answer.
	AfterRLS func(message string, answer []byte, took time.Duration, err error) []byte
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

// RLS returns a function that answers a RateLimitRequest as the server would. The message and the answer are
// in protobuf's wire format, and an error is a gRPC status.
func RLS(c Config) func(ctx context.Context, message []byte) ([]byte, error) {
	s := newServer(c)
	return func(ctx context.Context, message []byte) ([]byte, error) {
		r := &rpc{protocol: rlsProtocol}
		r.read(message)
		err := s.handle(ctx, r)
		return r.answer.bytes, err
	}
}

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
