package filter

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// parse fills a message from protobuf's text format.
func parse[M proto.Message](t testing.TB, m M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	return m
}

func marshal(t testing.TB, m proto.Message) []byte {
	t.Helper()
	message, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func FuzzReadRLS(f *testing.F) {
	for _, text := range []string{
		``,
		`domain: "d" hits_addend: 3 descriptors {entries {key: "a" value: "b"} entries {key: "c"}} descriptors {hits_addend {}}`,
		`descriptors {hits_addend {value: 18446744073709551615} is_negative_hits: true limit {requests_per_unit: 1}} descriptors {}`,
		`descriptors {limit {requests_per_unit: 7 unit: HOUR unit_multiplier {value: 3}}} descriptors {limit {unit: 257}} descriptors {limit {}}`,
	} {
		f.Add(marshal(f, parse(f, new(rls.RateLimitRequest), text)))
	}
	r := new(rpc) // Each input meets what the last one left.
	f.Fuzz(func(t *testing.T, message []byte) {
		r.read(message)
		var want rls.RateLimitRequest
		if proto.Unmarshal(message, &want) != nil || len(message) > 2*descriptors.MaxDescriptors {
			return
		}
		if r.message.err != nil || r.rlsRequest.domain != want.GetDomain() || len(r.rlsRequest.descriptors) != len(want.GetDescriptors()) {
			t.Fatalf("got %+v, %v; want %v", r.rlsRequest, r.message.err, &want)
		}
		for i, d := range want.GetDescriptors() {
			hits := int64(max(1, want.GetHitsAddend()))
			if d.GetHitsAddend() != nil {
				hits = int64(min(d.GetHitsAddend().GetValue(), step.Max))
			}
			if d.GetIsNegativeHits() {
				hits = -hits
			}
			var entries []model.Entry
			for _, e := range d.GetEntries() {
				entries = append(entries, model.Entry{Key: e.GetKey(), Value: e.GetValue()})
			}
			var override *model.DescriptorLimit
			if l := d.GetLimit(); l != nil {
				override = &model.DescriptorLimit{Requests: int64(l.GetRequestsPerUnit()), Units: int64(l.GetUnitMultiplier().GetValue())}
				if unit := int(l.GetUnit()); 0 <= unit && unit <= int(model.UnitWeek) {
					override.Unit = model.Unit(unit)
				}
			}
			if got := r.rlsRequest.descriptors[i]; got.Hits != hits || !reflect.DeepEqual(got.Limit, override) || !slices.Equal(got.Entries, entries) {
				t.Fatalf("descriptor %d is %+v, want %v", i, got, d)
			}
		}
	})
}

func FuzzReadCheck(f *testing.F) {
	for _, text := range []string{
		``,
		`attributes {source {address {socket_address {address: "192.0.2.1" port_value: 1}}} destination {address {socket_address {address: "::1"}}}
			request {http {id: "1" method: "GET" path: "/" host: "h" headers {key: "a" value: "b"} headers {key: "c"} body: "text"}}}`,
		`attributes {context_extensions {key: "domain" value: "d"} context_extensions {key: "turnike" value: "v1"}
			request {http {header_map {headers {key: "a" raw_value: "\xff"} headers {key: "a" value: "2"}} raw_body: "\x00\xff"}}
			metadata_context {filter_metadata {key: "turnike" value {fields {key: "body" value {string_value: "read:"}}}} filter_metadata {key: "other"}}}`,
	} {
		f.Add(marshal(f, parse(f, new(auth.CheckRequest), text)))
	}
	r := &rpc{protocol: authzProtocol}
	f.Fuzz(func(t *testing.T, message []byte) {
		r.read(message)
		var call auth.CheckRequest
		if proto.Unmarshal(message, &call) != nil || len(message) > descriptors.MaxHeaders {
			return
		}
		if r.message.err != nil {
			t.Fatalf("%v was refused: %v", &call, r.message.err)
		}
		// Values are compared on the message as an encoder writes it, with no field given twice.
		r.read(marshal(t, &call))
		a := call.GetAttributes()
		http := a.GetRequest().GetHttp()
		want := descriptors.Check{
			Domain: a.GetContextExtensions()["domain"], Wiring: a.GetContextExtensions()["turnike"],
			EncodedBody: a.GetMetadataContext().GetFilterMetadata()["turnike"].GetFields()["body"].GetStringValue(),
			Peer:        a.GetSource().GetAddress().GetSocketAddress().GetAddress(),
			Method:      http.GetMethod(), Host: http.GetHost(), Path: http.GetPath(), Body: cmp.Or(string(http.GetRawBody()), http.GetBody()),
		}
		for _, name := range slices.Sorted(maps.Keys(http.GetHeaders())) {
			want.Headers = append(want.Headers, model.Header{Name: name, Value: http.GetHeaders()[name]})
		}
		for _, h := range http.GetHeaderMap().GetHeaders() {
			want.Headers = append(want.Headers, model.Header{Name: h.GetKey(), Value: cmp.Or(string(h.GetRawValue()), h.GetValue())})
		}
		got := r.checkRequest
		got.Metadata = "" // FuzzValueAt reads it.
		if len(got.Headers) == 0 {
			got.Headers = nil
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %+v\nwant %+v", got, want)
		}
	})
}

func FuzzValueAt(f *testing.F) {
	for _, value := range []string{`string_value: "a"`, `number_value: 1234567.25`, `bool_value: false`, `null_value: 0`, `list_value {}`, `struct_value {}`} {
		f.Add(marshal(f, parse(f, new(core.Metadata),
			`filter_metadata {key: "n" value {fields {key: "a" value {struct_value {fields {key: "b" value {`+value+`}}}}}}}`)))
	}
	find := func(message []byte) string {
		return metadataText(new(newReceived(message)), []string{"n", "a", "b"})
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		find(message)
		var metadata core.Metadata
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(message, &metadata) != nil {
			return
		}
		want := descriptors.Unusable
		switch v := metadata.GetFilterMetadata()["n"].GetFields()["a"].GetStructValue().GetFields()["b"]; v.GetKind().(type) {
		case nil, *structpb.Value_NullValue, *structpb.Value_StringValue:
			want = v.GetStringValue()
		case *structpb.Value_NumberValue:
			want = descriptors.NumberText(v.GetNumberValue())
		case *structpb.Value_BoolValue:
			want = strconv.FormatBool(v.GetBoolValue())
		}
		if got := find(marshal(t, &metadata)); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func expectAnswer(t *testing.T, a *answer, got, want proto.Message) {
	t.Helper()
	if err := proto.Unmarshal(a.bytes, got); err != nil || !proto.Equal(got, want) {
		t.Errorf("got  %v (%v)\nwant %v", got, err, want)
	}
}

func metadataField(key, value string) string {
	return ` fields {key: "` + key + `" value {` + value + `}}`
}

var (
	generated = descriptors.For(&model.Needs{
		Facts: []model.Fact{{Kind: model.FactReport}}, ReportsLostDecisions: true, ClientHeaders: []string{"old"}, UpstreamHeaders: []string{"x-old"},
	})
	admitted = model.Decision{
		Allowed: true, Shadowed: []string{"a", "b"}, Receipt: model.Receipt{Data: []byte{255}, MaxStatus: 499},
		Headers:         model.Headers{{Name: "old", Value: "1"}, {Name: "new", Value: "2"}},
		UpstreamHeaders: model.Headers{{Name: "x-old", Value: "3"}, {Name: "x-new", Value: "4"}},
	}
	longBody = strings.Repeat("ç", 20_000) // Its length takes three bytes.
	refused  = model.Decision{Status: 451, Body: longBody, RefusedBy: "quota", Headers: model.Headers{{Name: "old", Value: "1"}}}

	shadowed = metadataField("turnike_shadowed", `list_value {values {string_value: "a"} values {string_value: "b"}}`)
	answered = metadataField("turnike_answered", `bool_value: true`)
	receipt  = metadataField("turnike_receipt", `string_value: "/w"`) + metadataField("turnike_from", `number_value: 0`) + metadataField("turnike_to", `number_value: 499`)
	refusal  = metadataField("turnike_status", `number_value: 451`) + metadataField("turnike_refused_by", `string_value: "quota"`)
)

func TestRLSAnswers(t *testing.T) {
	own := new(descriptors.Wiring)
	for name, tc := range map[string]struct {
		wiring   *descriptors.Wiring
		decision model.Decision
		want     string
	}{
		"nothing to say": {own, model.Decision{Allowed: true}, `overall_code: OK`},
		"wiring older than the policy": {generated, admitted, `overall_code: OK
			response_headers_to_add {key: "new" value: "2"} request_headers_to_add {key: "x-old" value: "3"}
			dynamic_metadata {` + shadowed + receipt + answered + metadataField("turnike_h_old", `string_value: "1"`) + `}`},
		"a user's own config": {own, admitted, `overall_code: OK
			response_headers_to_add {key: "old" value: "1"} response_headers_to_add {key: "new" value: "2"} dynamic_metadata {` + shadowed + `}`},
		"a refusal": {generated, refused, `overall_code: OVER_LIMIT response_headers_to_add {key: "old" value: "1"}
			raw_body: "` + longBody + `" dynamic_metadata {` + refusal + answered + `}`},
		"an outage is reported as lost": {generated, model.Decision{Allowed: true, StoreErr: errNotProtobuf}, `overall_code: OK`},
	} {
		t.Run(name, func(t *testing.T) {
			var a answer
			a.writeRLS(&descriptors.Call{Wiring: tc.wiring}, &tc.decision)
			expectAnswer(t, &a, new(rls.RateLimitResponse), parse(t, new(rls.RateLimitResponse), tc.want))
		})
	}
}

func TestEachDescriptorShowsItsTightestLimit(t *testing.T) {
	d := model.Decision{Status: 451, RefusedBy: "quota", Limits: []model.LimitState{
		{Descriptor: 0, Name: "roomy", Allowance: 9, Remaining: 8, Window: 1000},
		{Descriptor: 0, Name: "tight", Allowance: 100, Remaining: 2, ResetAfter: 1001, Window: 300_000},
		{Descriptor: 0, Name: "shadow", Allowance: 1, NoRoom: true, Shadow: true},
		{Descriptor: 1, Name: "spent", Allowance: 1, ResetAfter: 9_000_000},
		{Descriptor: 1, Name: "minute", Allowance: 9, Remaining: 1, ResetAfter: 1000, Window: 60_000, NoRoom: true},
		{Descriptor: 1, Name: "hour", Allowance: 9, Remaining: 2, ResetAfter: 5000, Window: 3_600_000, NoRoom: true},
		{Descriptor: 3, Name: "huge", Allowance: step.Max, Remaining: math.MaxUint32 + 1, Window: 31 * 86_400_000},
		{Descriptor: -1, Name: "other", NoRoom: true},
	}}
	var a answer
	a.writeRLS(&descriptors.Call{Wiring: new(descriptors.Wiring), Request: model.Request{Descriptors: make([]model.Descriptor, 4)}}, &d)
	expectAnswer(t, &a, new(rls.RateLimitResponse), parse(t, new(rls.RateLimitResponse), `overall_code: OVER_LIMIT
		statuses {code: OK current_limit {name: "tight" requests_per_unit: 100} limit_remaining: 2 duration_until_reset {seconds: 2}}
		statuses {code: OVER_LIMIT current_limit {name: "hour" requests_per_unit: 9 unit: HOUR} limit_remaining: 2 duration_until_reset {seconds: 5}}
		statuses {code: OK}
		statuses {code: OK current_limit {name: "huge" requests_per_unit: 4294967295 unit: MONTH} limit_remaining: 4294967295 duration_until_reset {}}
		dynamic_metadata {`+refusal+`}`))
}

func TestCheckAnswers(t *testing.T) {
	set := func(list, key, value string) string {
		return ` ` + list + ` {header {key: "` + key + `" value: "` + value + `"} append_action: ` + core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD.String() + `}`
	}
	forClient := set("response_headers_to_add", "old", "1") + set("response_headers_to_add", "new", "2")
	for name, tc := range map[string]struct {
		wiring   *descriptors.Wiring
		decision model.Decision
		want     string
	}{
		"wiring older than the policy": {generated, admitted, `status {} ok_response {` + set("headers", "x-old", "3") + forClient + `}
			dynamic_metadata {` + shadowed + receipt + answered + `}`},
		"a user's own config": {new(descriptors.Wiring), admitted, `status {} ok_response {` + set("headers", "x-old", "3") + set("headers", "x-new", "4") +
			forClient + ` headers_to_remove: ["x_old", "x-a-b", "x_a_b", "x_a-b"]} dynamic_metadata {` + shadowed + `}`},
		"a refusal": {generated, refused, `status {code: 7} denied_response {status {code: 451} ` + set("headers", "old", "1") + ` body: "` + longBody + `"}
			dynamic_metadata {` + refusal + answered + `}`},
	} {
		t.Run(name, func(t *testing.T) {
			var a answer
			call := descriptors.Call{Wiring: tc.wiring, Request: model.Request{Headers: model.Headers{{Name: "x_a-b"}, {Name: "x-a-c"}}}}
			a.writeCheck(&call, &model.Needs{UpstreamHeaders: []string{"x-old", "x-a-b"}}, &tc.decision)
			expectAnswer(t, &a, new(auth.CheckResponse), parse(t, new(auth.CheckResponse), tc.want))
		})
	}
}
