package telemetry

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/turnike/turnike/internal/model"
)

// propagator reads the caller's trace from B3 or W3C headers. If a call has both, W3C wins, because it is last.
var propagator = propagation.NewCompositeTextMapPropagator(b3.New(), propagation.TraceContext{})

// traceHeaders are the headers that propagator reads.
var traceHeaders = []string{
	"traceparent", "tracestate",
	"b3", "x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid", "x-b3-sampled", "x-b3-flags",
}

// tracedMethods are the gRPC methods that get a span. A client can call
// a method of any name, and that name must not become the name of a span.
var tracedMethods = []string{
	"envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
	"envoy.service.auth.v3.Authorization/Check",
	"envoy.service.ext_proc.v3.ExternalProcessor/Process",
}

// untracedPaths are the HTTP paths of probes and scrapes.
var untracedPaths = []string{"/healthz", "/readyz", "/healthcheck", "/metrics"}

// startSpan starts a server span, as a child of the span that the call's headers name.
func (t *Tracer) startSpan(
	ctx context.Context, name string, headers propagation.TextMapCarrier,
) (context.Context, trace.Span) {
	return t.tracer.Start(propagator.Extract(ctx, headers), name, trace.WithSpanKind(trace.SpanKindServer))
}

// WrapHTTP returns a handler that traces each call of next, except probes and scrapes.
// If next is a ServeMux, the span is named for the pattern that matched, such as "POST /v1/check".
func (t *Tracer) WrapHTTP(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.Contains(untracedPaths, r.URL.Path) {
			next.ServeHTTP(w, r)
			return
		}

		ctx, span := t.startSpan(r.Context(), "HTTP", propagation.HeaderCarrier(r.Header))
		defer span.End()

		r = r.WithContext(ctx)
		next.ServeHTTP(w, r)
		if r.Pattern != "" {
			span.SetName(r.Pattern)
		}
	})
}

// GRPCOption returns the option that has a gRPC server trace the calls and streams of Envoy's filters.
func (t *Tracer) GRPCOption() grpc.ServerOption {
	return grpc.StatsHandler(grpcSpans{tracer: t})
}

// grpcSpans is a stats.Handler that starts and ends the spans of gRPC calls.
// An interceptor would not do: grpc-go calls none for a unary method that is served as a stream.
type grpcSpans struct {
	tracer *Tracer
}

// TagRPC starts a call's span.
func (g grpcSpans) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	method := strings.TrimPrefix(info.FullMethodName, "/")
	if !slices.Contains(tracedMethods, method) {
		return ctx
	}

	headers := propagation.MapCarrier{}
	for _, name := range traceHeaders {
		if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
			headers[name] = values[0]
		}
	}
	ctx, _ = g.tracer.startSpan(ctx, method, headers) // HandleRPC finds the span in ctx.
	return ctx
}

// HandleRPC ends a call's span when the call ends.
func (grpcSpans) HandleRPC(ctx context.Context, event stats.RPCStats) {
	end, isEnd := event.(*stats.End)
	if !isEnd {
		return
	}
	span := trace.SpanFromContext(ctx)
	if end.Error != nil {
		span.SetStatus(codes.Error, status.Code(end.Error).String())
	}
	span.End()
}

func (grpcSpans) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (grpcSpans) HandleConn(context.Context, stats.ConnStats)                       {}

// SpanWriter is an engine.Observer that writes each decision into the span of its call.
// It writes only the domain and limit names that Metrics knows, so that no client's text reaches a span.
type SpanWriter struct {
	Metrics *Metrics
}

// Decided implements engine.Observer.
func (w SpanWriter) Decided(ctx context.Context, req *model.Request, decision *model.Decision, _ int64) {
	span := trace.SpanFromContext(ctx)
	domain := w.Metrics.domain(req.Domain)
	if !span.IsRecording() || domain == nil {
		return
	}

	span.SetAttributes(
		attribute.String("turnike.domain", domain.name),
		attribute.String("turnike.outcome", outcomeLabels[outcomeOf(req, decision)]),
	)
	if !decision.Allowed {
		span.SetAttributes(
			attribute.String("turnike.limit", domain.limit(decision.RefusedBy).name),
			attribute.Int("turnike.status", decision.Status),
		)
	} else if deciding := decision.DecidingLimit(); deciding != nil {
		span.SetAttributes(
			attribute.String("turnike.limit", domain.limit(deciding.Name).name),
			attribute.Int64("turnike.remaining", deciding.Remaining),
		)
	}

	var shadowRefused []string
	for _, name := range decision.Shadowed {
		shadowRefused = append(shadowRefused, domain.limit(name).name)
	}
	if len(shadowRefused) > 0 {
		span.SetAttributes(attribute.StringSlice("turnike.shadow_refused", shadowRefused))
	}

	if decision.StoreErr != nil {
		span.SetStatus(codes.Error, "the store failed")
	}
}
