package descriptors

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/model"
)

var needs = &model.Needs{
	Domain: "shop",
	Facts: []model.Fact{
		{Kind: model.FactAddress}, {Kind: model.FactMethod}, {Kind: model.FactHost}, {Kind: model.FactPath},
		{Kind: model.FactHeader, Name: "authorization"}, {Kind: model.FactHeader, Name: "x-key"},
		{Kind: model.FactBody, Name: "* /a/**"}, {Kind: model.FactBody, Name: "POST /100%/a,b;c=$2C"},
		{Kind: model.FactReport}, {Kind: model.FactResponseHeader, Name: "x-id"},
	},
	Slots: true, ReportsLostDecisions: true, MaxBody: 8,
	Statuses: []int{403, 429}, ClientHeaders: []string{"ratelimit"}, UpstreamHeaders: []string{"x-plan"},
}

// Envoys that are deployed send this text, so it must keep its meaning.
const deployed = "v1;address;method;host;path;headers=authorization,x-key;bodies=* /a/**,POST /100$25/a$2Cb$3Bc=$242C;" +
	"report;response=x-id;ids;lost;statuses=403,429;writes=ratelimit;strips=x-plan"

func TestAWiringSurvivesItsText(t *testing.T) {
	want := For(needs)
	if got := want.String(); got != deployed {
		t.Errorf("the text is\n%s, want\n%s", got, deployed)
	}
	want.Lookalikes = nil // No call tells of these.
	for _, text := range []string{deployed, deployed + ";later=a,b"} {
		if got, err := parseWiring(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, %v", text, got, err)
		}
	}
}

func FuzzWiring(f *testing.F) {
	f.Add(deployed)
	f.Fuzz(func(t *testing.T, text string) {
		w, err := parseWiring(text)
		if err != nil || len(text) > 1000 {
			return
		}
		again, err := parseWiring(w.String())
		if err != nil || again.String() != w.String() {
			t.Fatalf("%q was written as %q, and read back as %v, %v", text, w, again, err)
		}
	})
}

func TestWiringsAreInternedAndBounded(t *testing.T) {
	var wirings Wirings
	first, _ := wirings.parse(deployed)
	if again, _ := wirings.parse(strings.Clone(deployed)); first == nil || again != first {
		t.Error("one text gave two wirings")
	}
	for i := range 3 * maxWirings {
		if _, err := wirings.parse(fmt.Sprint("v1;headers=h", i)); err != nil || len(wirings.cached()) > maxWirings {
			t.Fatalf("%d wirings are kept (%v)", len(wirings.cached()), err)
		}
	}
}

// sentByEnvoy returns the descriptors that Envoy would make from some entries, given the values that it finds.
func sentByEnvoy(t *testing.T, entries []Entry, values map[string]string) []model.Descriptor {
	t.Helper()
	var d model.Descriptor
	for _, e := range entries {
		value, found := values[e.Key]
		if e.Source == Constant {
			value, found = e.Text, true
		}
		if found {
			d.Entries = append(d.Entries, model.Entry{Key: e.Key, Value: value})
		} else if e.Required {
			t.Fatalf("no value for %s", e.Key)
		}
	}
	return []model.Descriptor{d}
}

func TestWhatEnvoyIsToldToSendIsReadBack(t *testing.T) {
	values := map[string]string{
		"remote_address": "2001:db8::1", "method": "POST", "host": "h", "path": "/a?b", "header.x-key": "k\xff", "id": "7",
		"body": MarkRead + base64.StdEncoding.EncodeToString([]byte("a\x00b")),
		"due":  "1", "receipt": string(AppendReceipt(nil, []byte{0, 255})), "code": "201", "details": viaUpstream, "size": "3", "response.x-id": "inv",
	}
	var wirings Wirings
	wiring, _ := wirings.parse(deployed)
	request := model.Request{
		Domain: "shop", ID: "7", Proxy: &wiring.Proxy, Method: "POST", Host: "h", Path: "/a?b", Address: netip.MustParseAddr("2001:db8::1"),
		Headers: model.Headers{{Name: "x-key", Value: "k\xff"}}, Body: model.Body{State: model.BodyRead, Text: "a\x00b"}, Descriptors: []model.Descriptor{},
	}
	outcome := model.Outcome{Status: 201, Headers: model.Headers{{Name: "x-id", Value: "inv"}}, BytesReceived: 3}
	reports := wiring.EndReports("answers")

	var c Call
	read := func(entries []Entry, want Purpose) {
		t.Helper()
		if err := c.ReadRLS(&wirings, needs, sentByEnvoy(t, entries, values)); err != nil || c.Purpose != want {
			t.Fatalf("the purpose is %d, want %d (%v)", c.Purpose, want, err)
		}
	}
	read(wiring.DecideEntries(), Decide)
	if !reflect.DeepEqual(c.Request, request) {
		t.Errorf("the request is %+v", c.Request)
	}
	read(reports[0], Settle)
	if !reflect.DeepEqual(c.Outcome, outcome) || string(c.Receipt) != "\x00\xff" {
		t.Errorf("the report is %+v with %q", c.Outcome, c.Receipt)
	}
	read(reports[1], SettleLostDecision)
	if !reflect.DeepEqual(c.Outcome, outcome) || !reflect.DeepEqual(c.Request, request) {
		t.Errorf("the lost report is %+v of %+v", c.Outcome, c.Request)
	}
}

func descriptor(keysAndValues ...string) model.Descriptor {
	var d model.Descriptor
	for pair := range slices.Chunk(keysAndValues, 2) {
		d.Entries = append(d.Entries, model.Entry{Key: pair[0], Value: pair[1]})
	}
	return d
}

func TestAUsersOwnDescriptorsGiveFacts(t *testing.T) {
	var c Call
	own := []model.Descriptor{
		descriptor("path", "/a", "header.X-Key", "1", "id", "chosen", "body", "x", "code", "500"),
		descriptor("remote_address", "192.0.2.1", "path", "/b", "header.x-key", "2"), {},
	}
	if err := c.ReadRLS(new(Wirings), needs, own); err != nil {
		t.Fatal(err)
	}
	want := model.Request{
		Domain: "shop", Path: "/a", Address: netip.MustParseAddr("192.0.2.1"), Headers: model.Headers{{Name: "x-key", Value: "1"}}, Descriptors: own,
		Proxy: &model.Proxy{Facts: []model.Fact{{Kind: model.FactAddress}, {Kind: model.FactPath}}, AllOf: []model.FactKind{model.FactHeader}},
	}
	if c.Purpose != Decide || !reflect.DeepEqual(c.Request, want) {
		t.Errorf("got %+v with %+v", c.Request, c.Request.Proxy)
	}
}

func TestNumbersKeepTheirDigits(t *testing.T) {
	for want, x := range map[string]float64{
		"1234567": 1234567, "9007199254740992": 1 << 53, "-0.1": -0.1, "0.000001": 1e-6, "1234567.891": 1234567.891, "0": 1e-30, Unusable: 1 << 63,
	} {
		if got := NumberText(x); got != want {
			t.Errorf("%v is written %s", x, got)
		}
	}
}

func TestAHeaderThatOldWiringDoesNotRemoveIsNoIdentity(t *testing.T) {
	needs := &model.Needs{Identity: []model.Identity{{Name: "account", Header: "x-account"}}}
	for wiring, parts := range map[string]int{"v1;headers=x-account": 0, "": 0, "v1;strips=x-account": 1} {
		var c Call
		if err := c.ReadCheck(new(Wirings), needs, &Check{Wiring: wiring, Headers: []model.Header{{Name: "x-account", Value: "a"}}}); err != nil {
			t.Fatal(err)
		}
		c.ReadIdentity(needs, nil)
		if len(c.Request.Identity) != parts {
			t.Errorf("under %q the identity is %v", wiring, c.Request.Identity)
		}
	}
}

func TestMalformedCallsAreNamed(t *testing.T) {
	for want, d := range map[string]model.Descriptor{
		`version "v2"`:  descriptor(WiringKey, "v2;address"),
		`version "v3"`:  descriptor(reportKey, "v3", "receipt", "AA"),
		"no number":     descriptor(WiringKey, "v1;statuses=many"),
		"is over":       descriptor(WiringKey, "v1;"+strings.Repeat("a", MaxWiring)),
		"body entry":    descriptor(WiringKey, "v1", "body", MarkRead+"!"),
		"receipt is mi": descriptor(reportKey, "v1"),
	} {
		err := new(Call).ReadRLS(new(Wirings), needs, []model.Descriptor{d})
		if _, ok := errors.AsType[model.InputError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an input error with %q", err, want)
		}
	}
}

func TestOnlyTheUpstreamsJudgementIsAStatus(t *testing.T) {
	for _, tc := range []struct {
		code    int
		details string
		want    int
	}{
		{400, viaUpstream, 400}, {101, viaUpstream, 0}, {0, "downstream_remote_disconnect", 0}, {100, "downstream_remote_disconnect", 0},
		{400, "http1.codec_error", 0}, {408, "stream_idle_timeout", 0}, {200, "stream_idle_timeout", 0}, {401, "jwt_authn_access_denied", 0},
		{503, "no_healthy_upstream", 503}, {503, "request_rate_limited", 0}, {503, "ext_authz_denied", 0}, {500, "ext_authz_invalid", 0},
		{401, "http2.remote_reset", 401}, {200, "downstream_remote_disconnect", 200}, {408, "http2.remote_reset", 0},
		{400, notUpgraded, 400}, {401, "stream_idle_timeout", 401}, {201, "http1.codec_error", 201},
		{504, pastDeadline, 0}, {500, pastDeadline, 500}, {504, "response_timeout", 504},
	} {
		if got := FinalStatus(tc.code, tc.details); got != tc.want {
			t.Errorf("%d %s is the status %d, want %d", tc.code, tc.details, got, tc.want)
		}
	}
}

func TestABodyOverANewerCapIsTooLarge(t *testing.T) {
	if body, err := decodeBody(MarkRead+base64.StdEncoding.EncodeToString([]byte("123456789")), 8); err != nil || body.State != model.BodyTooLarge {
		t.Errorf("got %+v, %v", body, err)
	}
}

func TestBodiesFromAHandWrittenExtAuthz(t *testing.T) {
	const partial = "x-envoy-auth-partial-body"
	for name, tc := range map[string]struct {
		body    string
		headers []string
		want    model.BodyState
		unsent  bool
	}{
		"whole":                {body: "{}", headers: []string{partial, "false"}, want: model.BodyRead},
		"empty":                {want: model.BodyRead},
		"at the cap":           {body: "12345678", headers: []string{partial, "false", "content-length", "8"}, want: model.BodyRead},
		"chunked, at the cap":  {body: "12345678", headers: []string{partial, "false"}, want: model.BodyTooLarge},
		"cut":                  {body: "12", headers: []string{partial, "true"}, want: model.BodyTooLarge},
		"shorter than it says": {body: "12", headers: []string{partial, "false", "content-length", "3"}, want: model.BodyTooLarge},
		"multipart":            {body: "12", headers: []string{partial, "true", "content-type", "Multipart/Form-Data ; boundary=b"}, want: model.BodyUnread},
		"multipart, nearly":    {body: "12", headers: []string{partial, "false", "content-type", "mult\u0130part/form-data"}, want: model.BodyRead},
		"two content types":    {headers: []string{"content-type", "multipart/form-data", "Content-Type", "application/json"}, want: model.BodyAmbiguous},
		"upgrade":              {headers: []string{"upgrade", "websocket"}, want: model.BodyAmbiguous},
		"no with_request_body": {headers: []string{"content-length", "2"}, want: model.BodyUnread, unsent: true},
	} {
		check := Check{Body: tc.body}
		for pair := range slices.Chunk(tc.headers, 2) {
			check.Headers = append(check.Headers, model.Header{Name: pair[0], Value: pair[1]})
		}
		var c Call
		if err := c.ReadCheck(new(Wirings), needs, &check); err != nil {
			t.Fatal(err)
		}
		if c.Request.Body.State != tc.want || c.Wiring.Sends(model.Fact{Kind: model.FactBody, Name: "* /"}) == tc.unsent || c.Wiring.SendsEndReports() {
			t.Errorf("%s: got %+v with %+v", name, c.Request.Body, c.Wiring)
		}
	}
}
