package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/go-json-experiment/json/jsontext"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.yaml.in/yaml/v4"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/turnike/turnike/internal/testbed"
)

func TestMonitoringNamesRealMetrics(t *testing.T) {
	t.Parallel()
	cert, key := testbed.NewAuthority(t).Issue("turnike")
	policy := "--policy=" + fileWith(t, "shop.yaml", keyedShop)
	receiver := httptest.NewServer(nil)
	defer receiver.Close()
	r := startReplica(t, policy, "--directory="+fileWith(t, "rows.yaml", "{}"), "--grpc-tls-cert="+cert, "--grpc-tls-key="+key,
		"--webhook-url="+receiver.URL, "--webhook-secret-file="+fileWith(t, "secret", "whsec_c2VjcmV0"))
	ours := r.call("/metrics", "")
	exposed := ours
	for _, mode := range []string{"rls", "ext_authz", "ext_proc"} {
		front, admin := startGateway(t, nil, policy, "--mode="+mode, "--limiter="+r.GRPC) // It speaks no TLS, and so fails open.
		expectIn(t, fetch(nil, front, ""), "200 ok")
		stats := fetch(nil, admin+"/stats/prometheus", "")
		if !regexp.MustCompile(`failure_mode_allowed\{.*\} 1\n`).MatchString(stats) {
			t.Errorf("%s: no counter shows the request that passed undecided", mode)
		}
		exposed += stats
	}

	// A selector's labels must be real too, unless Prometheus or Grafana supplies them.
	selector := regexp.MustCompile(`\b((?:turnike|envoy|process)_\w+)(?:\{([^}]*)\})?`)
	matcher := regexp.MustCompile(`\w+="[^"]*"`)
	for _, file := range []string{"deploy/monitoring/alerts.yaml", "deploy/monitoring/dashboard.json", "docs/monitoring.md"} {
		found := selector.FindAllStringSubmatch(strings.ReplaceAll(textOf(t, "../../"+file), `\"`, `"`), -1)
		if len(found) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, m := range found {
			for _, label := range append(matcher.FindAllString(m[2], -1), "") {
				if !regexp.MustCompile(`(?m)^(# TYPE )?`+m[1]+`[{ ].*`+regexp.QuoteMeta(label)).MatchString(exposed) && !strings.Contains(exposed, "{"+m[1]+"=") {
					t.Errorf("%s: nothing exposes %s %s", file, m[1], label)
				}
			}
		}
	}
	page := textOf(t, "../../docs/monitoring.md")
	for _, m := range regexp.MustCompile(`# TYPE (turnike_\w+)`).FindAllStringSubmatch(ours, -1) {
		if !strings.Contains(page, "`"+m[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", m[1])
		}
	}
}

func TestEveryAlertSaysWhatToDo(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations struct{ Summary, Action string }
			}
		}
	}
	check(t, yaml.Unmarshal([]byte(textOf(t, "../../deploy/monitoring/alerts.yaml")), &file))
	if len(file.Groups) == 0 || !jsontext.Value(textOf(t, "../../deploy/monitoring/dashboard.json")).IsValid() {
		t.Fatal("there are no rules, or the dashboard is not JSON")
	}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if rule.Annotations.Summary == "" || rule.Annotations.Action == "" {
				t.Errorf("%s needs a summary and an action", rule.Alert)
			}
		}
	}
}

// spanCollector takes OTLP over gRPC and over HTTP.
type spanCollector struct {
	collectorpb.UnimplementedTraceServiceServer
	grpc, http string

	mu        sync.Mutex
	byService map[string][]*tracepb.Span
}

func startCollector(t *testing.T) *spanCollector {
	c := &spanCollector{byService: map[string][]*tracepb.Span{}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	g := grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(g, c)
	go func() { _ = g.Serve(listener) }() // It ends with Stop.
	t.Cleanup(g.Stop)
	h := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var export collectorpb.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &export) != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = c.Export(r.Context(), &export)
	}))
	t.Cleanup(h.Close)
	c.grpc, c.http = listener.Addr().String(), h.URL
	return c
}

func (c *spanCollector) Export(_ context.Context, export *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, batch := range export.ResourceSpans {
		for _, a := range batch.Resource.Attributes {
			for _, scope := range batch.ScopeSpans {
				if service := a.Value.GetStringValue(); a.Key == "service.name" {
					c.byService[service] = append(c.byService[service], scope.Spans...)
				}
			}
		}
	}
	return new(collectorpb.ExportTraceServiceResponse), nil
}

func (c *spanCollector) spans(service string) []*tracepb.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byService[service]
}

func TestSpansJoinTheCallersTraceAndHoldNothingOfTheClient(t *testing.T) {
	t.Parallel()
	c := startCollector(t)
	r := startReplica(t, "--policy="+fileWith(t, "shop.yaml", keyedShop), "--directory="+fileWith(t, "rows.yaml", "credentials: {private-key: {burst: 1}}"),
		"OTEL_EXPORTER_OTLP_ENDPOINT="+c.http, "OTEL_SERVICE_NAME=limiter")
	const traceID = "0123456789abcdef0123456789abcdef"
	parent := func(n int) string { return fmt.Sprintf("%016d", n) }
	r.decide("private-key", "traceparent", "00-"+traceID+"-"+parent(1)+"-01")
	r.decide("private-key", "b3", traceID+"-"+parent(2)+"-1")
	r.decide("private-key", "traceparent", "00-"+traceID+"-"+parent(9)+"-00") // Its caller does not sample it.
	r.call("/private-path", "", "b3", traceID+"-"+parent(3)+"-1")
	r.call("/metrics", "")
	r.health("")
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-b3-traceid", traceID, "x-b3-spanid", parent(4), "x-b3-sampled", "1")
	answer, err := rls.NewRateLimitServiceClient(r.dial()).ShouldRateLimit(ctx, &rls.RateLimitRequest{Domain: "private-domain"})
	if answer.GetOverallCode() != rls.RateLimitResponse_OVER_LIMIT {
		t.Errorf("an unknown domain got %v, %v", answer, err)
	}
	r.awaitMetric(`undecided_total{cause="unknown_domain"} 1`)
	r.Signal(os.Interrupt)
	r.AwaitCleanEnd()

	want := map[string][]string{
		parent(1): {"POST /v1/check", `"shop"`, `"admitted"`, `"keyed"`},
		parent(2): {"POST /v1/check", `"refused"`, `"keyed"`, "429"},
		parent(3): {"SPAN_KIND_SERVER"},
		parent(4): {"RateLimitService/ShouldRateLimit"},
	}
	spans := c.spans("limiter")
	if len(spans) != len(want) {
		t.Fatalf("got %d spans, want %d: %v", len(spans), len(want), spans)
	}
	for _, span := range spans {
		parts, text := want[hex.EncodeToString(span.ParentSpanId)], span.String()
		if parts == nil || hex.EncodeToString(span.TraceId) != traceID || strings.Contains(text, "private") || strings.Contains(text, "192.0.2.1") {
			t.Errorf("this span is astray, or tells of the client: %s", text)
		}
		expectIn(t, text, parts...)
	}
}

func TestSpansAreChildrenOfEnvoys(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"rls", "ext_authz", "ext_proc"} {
		c, policy := startCollector(t), "--policy="+fileWith(t, "shop.yaml", roomyShop)
		r := startReplica(t, policy, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://"+c.grpc, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_BSP_SCHEDULE_DELAY=20")
		front, _ := startGateway(t, func(config string) string {
			tracing := `tracing: {provider: {name: envoy.tracers.opentelemetry, typed_config: {"@type": type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig, ` +
				`service_name: envoy, grpc_service: {google_grpc: {target_uri: "` + c.grpc + `", stat_prefix: traces}}}}}`
			return regexp.MustCompile(`(?m)^( +)use_remote_address:`).ReplaceAllString(config, "${1}"+tracing+"\n$0") +
				"layered_runtime: {layers: [{name: test, static_layer: {tracing.opentelemetry.min_flush_spans: 1}}]}\n"
		}, policy, "--mode="+mode, "--limiter="+r.GRPC)
		expectIn(t, fetch(nil, front, ""), "200 ok")
		testbed.Await(t, mode+": a span of Turnike has a parent in Envoy", func() bool {
			for _, ours := range c.spans("turnike") {
				for _, theirs := range c.spans("envoy") {
					if string(ours.TraceId)+string(ours.ParentSpanId) == string(theirs.TraceId)+string(theirs.SpanId) {
						expectIn(t, ours.String(), `"roomy"`)
						return true
					}
				}
			}
			return false
		})
	}
}
