package filter

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store/memory"
)

const (
	shop = `
domain: shop
headers: []
limits:
  - {name: user, descriptor: user, allow: 10/minute}
  - {name: many, descriptor: key, allow: 1000000000/minute}
`
	slots = `
domain: slots
limits:
  - {name: slot, concurrent: 1, timeout: 1m}
`
	rlsMethod   = rls.RateLimitService_ShouldRateLimit_FullMethodName
	checkMethod = auth.Authorization_Check_FullMethodName
)

func noon() int64 { return 12 * 3_600_000 }

func newEngine(t testing.TB) *engine.Engine {
	t.Helper()
	var planners []engine.Planner
	for _, text := range []string{shop, slots} {
		p, err := planner.Parse("policy.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		planners = append(planners, p)
	}
	e, err := engine.New(engine.Config{Store: memory.New(), Planners: planners})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func dial(t *testing.T, log *zap.Logger) *grpc.ClientConn {
	t.Helper()
	return dialServer(t, Config{Engine: newEngine(t), Log: log, Now: noon})
}

func dialServer(t *testing.T, config Config) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(config)
	go func() { _ = server.Serve(listener) }() // It ends with Stop.
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() }) // The test is over.
	return conn
}

// invoke sends bytes as they are, as the server's own codec does with an answer.
func invoke(t *testing.T, conn *grpc.ClientConn, method string, message []byte) error {
	return conn.Invoke(t.Context(), method, &answer{writer: writer{bytes: message}}, new(emptypb.Empty), grpc.ForceCodecV2(newCodec()))
}

func TestHitsAreHonoured(t *testing.T) {
	client := rls.NewRateLimitServiceClient(dial(t, nil))
	const user = `entries {key: "user" value: "a"}`
	for _, tc := range []struct {
		call string
		left uint32
		code rls.RateLimitResponse_Code
	}{
		{`descriptors {` + user + `}`, 9, rls.RateLimitResponse_OK},
		{`descriptors {` + user + `} hits_addend: 3`, 6, rls.RateLimitResponse_OK},
		{`descriptors {` + user + ` hits_addend {}} hits_addend: 3`, 6, rls.RateLimitResponse_OK},
		{`descriptors {` + user + ` hits_addend {value: 2} is_negative_hits: true}`, 8, rls.RateLimitResponse_OK},
		{`descriptors {` + user + ` hits_addend {value: 18446744073709551615}}`, 8, rls.RateLimitResponse_OVER_LIMIT},
	} {
		got, err := client.ShouldRateLimit(t.Context(), parse(t, new(rls.RateLimitRequest), `domain: "shop" `+tc.call))
		if err != nil || got.GetOverallCode() != tc.code || got.GetStatuses()[0].GetCode() != tc.code || got.GetStatuses()[0].GetLimitRemaining() != tc.left {
			t.Errorf("%s gave %v, %v", tc.call, got, err)
		}
	}
}

func TestManyDescriptorsEachGetTheirOwnStatus(t *testing.T) {
	const users = descriptors.MaxDescriptors / 2
	call := `domain: "shop"`
	for i := range 2 * users {
		call += fmt.Sprintf(` descriptors {entries {key: "user" value: "%d"} hits_addend {value: %d}}`, i%users, 1+i%users%5)
	}
	got, err := rls.NewRateLimitServiceClient(dial(t, nil)).ShouldRateLimit(t.Context(), parse(t, new(rls.RateLimitRequest), call))
	if err != nil || len(got.GetStatuses()) != 2*users {
		t.Fatalf("got %d statuses and %v", len(got.GetStatuses()), err)
	}
	for i, s := range got.GetStatuses() {
		if want := 10 - 2*(1+i%users%5); int(s.GetLimitRemaining()) != want {
			t.Errorf("descriptor %d has %d left, want %d", i, s.GetLimitRemaining(), want)
		}
	}
}

func TestABadCallGetsAnErrorThatNamesTheCause(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	conn := dial(t, zap.New(core))
	call := func(text string) []byte { return marshal(t, parse(t, new(rls.RateLimitRequest), text)) }
	check := func(text string) []byte { return marshal(t, parse(t, new(auth.CheckRequest), text)) }
	for _, tc := range []struct {
		method  string
		message []byte
		code    codes.Code
		want    string
	}{
		{rlsMethod, call(`domain: "other" descriptors {entries {key: "turnike.report"}}`), codes.NotFound, `"other"; the domains are: shop, slots`},
		{rlsMethod, []byte("\x0a\x05a"), codes.InvalidArgument, "not a valid protobuf"},
		{rlsMethod, call(`domain: "shop"` + strings.Repeat(` descriptors {}`, descriptors.MaxDescriptors+1)), codes.InvalidArgument, "more than 256 descriptors"},
		{rlsMethod, call(`domain: "shop" descriptors {` + strings.Repeat(` entries {}`, descriptors.MaxEntries+1) + `}`), codes.InvalidArgument, "more than 2048"},
		{rlsMethod, call(`domain: "shop" descriptors {entries {key: "turnike.report" value: "v9"}}`), codes.InvalidArgument, `version "v9"`},
		{rlsMethod, call(`domain: "shop" descriptors {entries {key: "turnike.report" value: "v1"} entries {key: "receipt" value: "AA"}}`), codes.InvalidArgument, "damaged"},
		{rlsMethod, make([]byte, descriptors.MaxCall+1), codes.ResourceExhausted, "larger than max"},
		{checkMethod, nil, codes.InvalidArgument, "no HTTP request"},
		{checkMethod, check(`attributes {request {http {method: "GET"}}}`), codes.InvalidArgument, "names no domain"},
		{checkMethod, check(`attributes {request {http {header_map {` + strings.Repeat(` headers {}`, descriptors.MaxHeaders+1) + `}}}}`), codes.InvalidArgument, "more than 10000 headers"},
		{healthpb.Health_Check_FullMethodName, []byte("\x0a\x01\xff"), codes.NotFound, "unknown service"},
	} {
		if err := invoke(t, conn, tc.method, tc.message); status.Code(err) != tc.code || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %v with %q", err, tc.code, tc.want)
		}
	}
	if n := logs.FilterMessageSnippet("malformed").Len(); n == 0 || n > 2 {
		t.Errorf("malformed calls were logged %d times", n)
	}
	if err := invoke(t, conn, healthpb.Health_Check_FullMethodName, nil); err != nil {
		t.Errorf("the server is not healthy: %v", err)
	}
}

func TestGeneratedConfigGetsARefusalInPlaceOfAnError(t *testing.T) {
	conn := dial(t, nil)
	for _, domain := range []string{"shop", "other"} {
		call := parse(t, new(rls.RateLimitRequest), `domain: "`+domain+`" descriptors {entries {key: "turnike" value: "v9"}}`)
		got, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), call)
		if err != nil || got.GetOverallCode() != rls.RateLimitResponse_OVER_LIMIT {
			t.Errorf("%s over RLS gave %v, %v", domain, got, err)
		}

		check := parse(t, new(auth.CheckRequest), `attributes {request {http {method: "GET"}}
			context_extensions {key: "domain" value: "`+domain+`"} context_extensions {key: "turnike" value: "v9"}}`)
		checked, err := auth.NewAuthorizationClient(conn).Check(t.Context(), check)
		if err != nil || checked.GetDeniedResponse().GetStatus().GetCode() != 503 {
			t.Errorf("%s over ext_authz gave %v, %v", domain, checked, err)
		}
	}
}

func TestHandWrittenConfigGetsARefusalForAnUnknownDomain(t *testing.T) {
	conn := dial(t, nil)
	got, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{Domain: "other"})
	if err != nil || got.GetOverallCode() != rls.RateLimitResponse_OVER_LIMIT {
		t.Errorf("RLS gave %v, %v", got, err)
	}
	check := parse(t, new(auth.CheckRequest),
		`attributes {request {http {method: "GET"}} context_extensions {key: "domain" value: "other"}}`)
	checked, err := auth.NewAuthorizationClient(conn).Check(t.Context(), check)
	if err != nil || checked.GetDeniedResponse().GetStatus().GetCode() != 503 {
		t.Errorf("ext_authz gave %v, %v", checked, err)
	}
}

// oneCall is a stream that holds one call, and fails to send if it has an error.
type oneCall struct {
	grpc.ServerStream
	message   mem.BufferSlice
	sendError error
	sent      mem.BufferSlice
}

func (*oneCall) Context() context.Context { return context.Background() }
func (c *oneCall) RecvMsg(m any) error    { return codec{}.Unmarshal(c.message, m) }

func (c *oneCall) SendMsg(m any) (err error) {
	if c.sendError == nil {
		c.sent, err = codec{}.Marshal(m)
		return err
	}
	return c.sendError
}

func callOf(t testing.TB, text string) *oneCall {
	return &oneCall{message: mem.BufferSlice{mem.SliceBuffer(marshal(t, parse(t, new(rls.RateLimitRequest), text)))}}
}

func TestAnAnswerThatIsNotDeliveredFreesItsSlot(t *testing.T) {
	failures := 0
	s := newServer(Config{Engine: newEngine(t), Now: noon, Failed: func(codes.Code) { failures++ }})
	for i, tc := range []struct {
		sendError error
		want      rls.RateLimitResponse_Code
	}{{io.EOF, rls.RateLimitResponse_UNKNOWN}, {nil, rls.RateLimitResponse_OK}, {nil, rls.RateLimitResponse_OVER_LIMIT}} {
		call := callOf(t, `domain: "slots" descriptors {entries {key: "turnike" value: "v1;report"}}`)
		call.sendError = tc.sendError
		err := s.serve(call, rlsProtocol)
		var got rls.RateLimitResponse
		if newCodec().Unmarshal(call.sent, &got) != nil || got.GetOverallCode() != tc.want {
			t.Errorf("call %d gave %v, %v", i, &got, err)
		}
	}
	if failures != 1 {
		t.Errorf("the hook was told of %d failed calls", failures)
	}
}

// BenchmarkCall is all that a call costs but gRPC's transport.
func BenchmarkCall(b *testing.B) {
	s := newServer(Config{Engine: newEngine(b)})
	call := callOf(b, `domain: "shop" descriptors {entries {key: "key" value: "k1"}}`)
	b.ReportAllocs()
	for b.Loop() {
		if err := s.serve(call, rlsProtocol); err != nil {
			b.Fatal(err)
		}
	}
}
