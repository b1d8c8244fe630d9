package api

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"

	"github.com/turnike/turnike/internal/activity"
	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/store/redis"
	"github.com/turnike/turnike/internal/testbed"
	"github.com/turnike/turnike/internal/testbed/testpolicy"
)

const (
	// This caller has 10 requests a minute, and 2 chats at once. A 429 is given back.
	chat = `{"domain":"plans","method":"POST","path":"/v1/chat","remote_address":"198.51.100.7","headers":{"Authorization":"Bearer oauth-tiny"}}`
	// An address may have 3 unpaid invoices.
	invoice  = `{"domain":"accounts","method":"POST","path":"/api/v1/invoices","remote_address":"198.51.100.7"}`
	identify = `{"domain":"bots","event":"gateway.identify","attributes":{"application":"a"}}`
)

// with adds members to the text of a JSON object.
func with(object, more string) string { return object[:len(object)-1] + "," + more + "}" }

// testServer is a server with the shipped policies, the policy shop, and a clock that moves only when told.
type testServer struct {
	t *testing.T
	Config
	server *http.Server
	// later is how far the clock has moved.
	later atomic.Int64
	log   *zaptest.Buffer
}

func newReplica(t *testing.T, s store.Store, c Config) *testServer {
	t.Helper()
	r := &testServer{t: t, Config: c, log: new(zaptest.Buffer)}
	r.Now = func() time.Time { return time.Date(2026, 10, 24, 12, 0, 0, int(r.later.Load()), time.UTC) }
	r.Audit = zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zapcore.EncoderConfig{}), zapcore.Lock(r.log), zap.DebugLevel))
	r.Metrics = staticHandler("text/plain", nil)
	r.Directory = replica.New(replica.Config{Store: s, Now: r.Now, Synced: []string{"shop/keys", "shop/customers"}})
	t.Cleanup(r.Directory.Close)
	var err error
	r.Activity = activity.New(activity.Config{Store: s, Now: r.Now})
	r.Engine, err = engine.New(engine.Config{Store: s, Observers: []engine.Observer{r.Activity}})
	check(t, err)
	r.reload(strings.NewReplacer())
	check(t, r.Directory.Init(t.Context(), "shop"))
	r.server = NewServer(r.Config)
	return r
}

// reload loads the policies, with an edit to shop.
func (r *testServer) reload(edit *strings.Replacer) {
	r.t.Helper()
	text, err := os.ReadFile("testdata/shop.yaml")
	check(r.t, err)
	shop, err := planner.Parse("shop.yaml", []byte(edit.Replace(string(text))))
	check(r.t, err)
	check(r.t, directory.LoadFile("testdata/shop.json", shop.Directory()))
	planners, dirs := []engine.Planner{shop}, map[string]*directory.Directory{"shop": shop.Directory()}
	for _, domain := range []string{"accounts", "plans", "bots"} {
		p := testpolicy.Load(r.t, "../../policies/"+domain+".yaml", "../../testdata/acceptance/"+domain+"/directory.json")
		planners = append(planners, p)
		dirs[domain] = p.Directory()
	}
	r.Directory.Attach(dirs)
	r.catchUp()
	check(r.t, r.Engine.SetPlanners(planners))
	r.Activity.SetPlanners(planners)
}

func (r *testServer) catchUp() { check(r.t, r.Directory.Refresh(r.t.Context())) }

func local(t *testing.T) *testServer { return newReplica(t, memory.New(), Config{Loopback: true}) }

func onRedis(t *testing.T, url string) *testServer {
	s, err := redis.Open(redis.Config{URL: url + "?timeout=20s"})
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return newReplica(t, s, Config{Loopback: true, Ready: func() error { return errors.New("draining") }})
}

func twoReplicas(t *testing.T) (a, b *testServer) {
	url := testbed.Redis(t)
	return onRedis(t, url), onRedis(t, url)
}

func tokens(t *testing.T, text string) *auth.Tokens {
	t.Helper()
	tokens, err := auth.LoadTokens("", text)
	check(t, err)
	return tokens
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// call makes a call, such as "POST /v1/check", and checks its status. Headers are names and values in turn.
// It also checks every answer against the OpenAPI file.
func (r *testServer) call(status int, call, body string, headers ...string) string {
	r.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	request := httptest.NewRequestWithContext(r.t.Context(), method, "http://127.0.0.1:8080"+path, io.MultiReader(strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // As curl -d sends it.
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
		if headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	answer := httptest.NewRecorder()
	r.server.Handler.ServeHTTP(answer, request)
	if answer.Code != status {
		r.t.Errorf("%s %.200s %v: got %d %s, want %d", call, body, headers, answer.Code, answer.Body, status)
	}
	if err := conforms(request, body, answer); err != nil {
		r.t.Errorf("%s %.200s: %v", call, body, err)
	}
	return answer.Body.String()
}

// want is like call, but the answer must also contain some text, and no secret.
func (r *testServer) want(status int, call, body, text string) {
	r.t.Helper()
	if got := r.call(status, call, body); !strings.Contains(got, text) || strings.Contains(got, "secret-") {
		r.t.Errorf("%s %.200s:\n got %s\nwant %s", call, body, got, text)
	}
}

// verdict is the part of an answer to POST /v1/check that the tests look at.
type verdict struct {
	Allowed   bool              `json:"allowed"`
	Outage    bool              `json:"outage"`
	Status    int               `json:"status"`
	Ticket    string            `json:"ticket"`
	Body      string            `json:"body"`
	Headers   map[string]string `json:"headers"`
	Limits    []jsonapi.Limit   `json:"limits"`
	SettleFor statusRange       `json:"settle_for"`
}

func (r *testServer) check(body string, allowed bool) verdict {
	r.t.Helper()
	var v verdict
	answer := r.call(200, "POST /v1/check", body)
	if err := json.Unmarshal([]byte(answer), &v); err != nil || v.Allowed != allowed || !allowed && v.Ticket != "" {
		r.t.Fatalf("%.200s: got %s, want allowed: %t", body, answer, allowed)
	}
	return v
}

func (r *testServer) settle(status int, ticket, more string) {
	r.t.Helper()
	r.call(status, "POST /v1/settle", fmt.Sprintf(`{"ticket":%q%s}`, ticket, more))
}

func (r *testServer) wantLeft(want int64) {
	r.t.Helper()
	v := r.check(with(strings.Replace(chat, "/v1/chat", "/", 1), `"peek":true`), true)
	if v.Limits[0].Remaining != want || v.Ticket != "" {
		r.t.Errorf("a peek gave %+v, want %d left", v, want)
	}
}

func TestCheck(t *testing.T) {
	r := local(t)
	r.check(with(identify, `"peek":true`), true)
	if v := r.check(identify, true); v.Ticket != "" {
		t.Error("an event with nothing to settle has a ticket")
	}
	if v := r.check(identify, false); v.Status != 429 || v.Body != `{"close":4008,"retry_after":5}` || v.Headers["retry-after"] != "5" {
		t.Errorf("got %+v", v)
	}
	if v := r.check("\ufeff"+with(chat, `"body":"`+strings.Repeat(`\u0000`, 256<<10)+`"`), true); v.Headers["x-ratelimit-remaining"] != "9" {
		t.Errorf("got %+v", v)
	}
}

func TestATicketSaysWhichStatusesNeedSettling(t *testing.T) {
	r := local(t)
	if got := r.check(strings.Replace(chat, "/v1/chat", "/", 1), true).SettleFor; got.From != 429 || got.To != 429 {
		t.Errorf("for a refund of a 429: got %+v", got)
	}
	if got := r.check(chat, true).SettleFor; got.From != 0 || got.To < 599 {
		t.Errorf("for a slot: got %+v", got)
	}
}

func TestCheckSaysWhyALimitWasSkipped(t *testing.T) {
	r := local(t)
	r.want(200, "POST /v1/check", describe("user", "a", ""), `"notes":[{"limit":"banned","text":"`)
	r.want(200, "POST /v1/check", `{"domain":"plans","descriptors":[{"entries":[{"key":"k"}]}]}`, `"notes":[{"text":"no limit applies`)
}

func TestSettleChargesTheBytesReceived(t *testing.T) {
	const upload = `{"domain":"bots","method":"POST","path":"/api/v1/channels/c1/messages","remote_address":"198.51.100.7",
		"headers":{"authorization":"Bot token-1","content-type":"multipart/form-data; boundary=x"}}`
	r := local(t)
	r.settle(204, r.check(upload, true).Ticket, `,"bytes_received":1073741824`)
	if v := r.check(upload, false); !strings.Contains(v.Body, "upload_quota") {
		t.Errorf("got %+v", v)
	}
}

func TestBadCallsChangeNothing(t *testing.T) {
	r := local(t)
	ticket := r.check(chat, true).Ticket
	for _, c := range []struct {
		status           int
		call, body, want string
	}{
		{400, "POST /v1/check", "", "not a JSON object"},
		{400, "POST /v1/check", chat + "x", "not valid JSON at byte"},
		{400, "POST /v1/check", with(chat, `"peek":"no"`), "peek must be true or false"},
		{400, "POST /v1/check", with(chat, `"start_time":""`), `unknown key \"start_time\"`},
		{400, "POST /v1/check", with(chat, `"attributes":`+strings.Repeat(`{"a":`, 500_000)), "depth"},
		{400, "POST /v1/check", `{"event":"e"}`, "domain is missing"},
		{400, "POST /v1/check", `{"domain":"x","event":"e"}`, "the domains are: accounts, bots, plans, shop"},
		{400, "POST /v1/check", `{"domain":"bots","event":"gateway.nothing"}`, "gateway.nothing"},
		{400, "POST /v1/check", `{"domain":"bots","event":"fanout","attributes":{"owner":"o","channel":"c","bytes":"many"}}`, "bytes"},
		{400, "POST /v1/settle", `{}`, "ticket is missing"},
		{400, "POST /v1/settle", `{"ticket":"` + ticket + `","response_code":4290}`, "response_code must be"},
		{400, "POST /v1/release", `{"id":"a"}`, "domain is missing"},
		{400, "POST /v1/release", `{"domain":"accounts"}`, "the id to release is empty"},
		{400, "POST /v1/release", `{"domain":"accounts","id":7}`, "id must be a string"},
		{413, "POST /v1/check", chat + strings.Repeat(" ", jsonapi.MaxSize), "larger than 4 MiB"},
		{404, "POST /v1/nothing", chat, "no such path"},
		{405, "GET /v1/check", chat, "takes POST"},
	} {
		if got := r.call(c.status, c.call, c.body); !strings.Contains(got, c.want) || strings.Contains(got, "oauth-tiny") {
			t.Errorf("%s %.200s: got %s, want %s", c.call, c.body, got, c.want)
		}
	}
	r.wantLeft(9)
	r.settle(204, ticket, `,"response_code":429`)
	r.wantLeft(10)
}

func TestTicketsOnTwoReplicas(t *testing.T) {
	a, b := twoReplicas(t)
	ticket := a.check(chat, true).Ticket
	b.check(chat, true)

	raw, err := base64.RawURLEncoding.DecodeString(ticket)
	check(t, err)
	for i := range raw {
		raw[i] ^= 1
		b.settle(400, base64.RawURLEncoding.EncodeToString(raw), `,"response_code":429`)
		b.settle(400, base64.RawURLEncoding.EncodeToString(raw[:i]), `,"response_code":429`)
		raw[i] ^= 1
	}
	b.settle(400, local(t).check(chat, true).Ticket, `,"response_code":429`)
	a.check(chat, false)
	a.wantLeft(8)

	var wg sync.WaitGroup
	for i := range 32 {
		wg.Go(func() { []*testServer{a, b}[i%2].settle(204, ticket, `,"response_code":429`) })
	}
	wg.Wait()
	a.wantLeft(9)

	b.settle(204, a.check(chat, true).Ticket, "")
	a.check(chat, true)
	a.check(chat, false)
	a.wantLeft(7)
}

func TestReleaseBeforeOrAfterSettle(t *testing.T) {
	a, b := twoReplicas(t)
	create := func(id string) {
		a.settle(204, a.check(invoice, true).Ticket, `,"response_code":201,"response_headers":{"X-Invoice-Id":"`+id+`"}`)
	}
	release := func(id string) { b.call(204, "POST /v1/release", `{"domain":"accounts","id":"`+id+`"}`) }
	early := a.check(invoice, true).Ticket
	b.later.Add(int64(time.Millisecond))
	release("early")
	a.settle(204, early, `,"response_code":201,"response_headers":{"X-Invoice-Id":"early"}`)
	b.call(400, "POST /v1/release", `{"domain":"accounts","id":"1","limit":"pending"}`)
	b.call(204, "POST /v1/release", `{"domain":"accounts","id":"unknown","limit":"pending-per-ip"}`)
	for _, id := range []string{"1", "2", "3"} {
		create(id)
	}
	a.check(invoice, false)
	release("1")
	create("4")
	release("1")
	a.check(invoice, false)
}

func TestGuard(t *testing.T) {
	const body = `{"domain":"accounts","id":"a"}`
	open := local(t)
	for _, host := range []string{"localhost:8080", "LOCALHOST", "[::1]:8080"} {
		open.call(204, "POST /v1/release", body, "Host", host)
	}
	for _, headers := range [][]string{
		{"Origin", "https://page.example"},
		{"Origin", "null"},
		{"Origin", "http://127.0.0.1:3000", "Sec-Fetch-Site", "same-site"},
		{"Host", "page.example:8080", "Origin", "http://page.example:8080", "Sec-Fetch-Site", "same-origin"},
		{"Host", "localhost.page.example"},
	} {
		open.call(403, "POST /v1/check", chat, headers...)
		open.call(403, "GET /v1/usage/export?domain=shop", "", headers...)
	}
	open.wantLeft(10)

	closed := newReplica(t, memory.New(), Config{})
	closed.call(200, "GET /healthz", "", "Host", "turnike.example")
	if got := closed.call(403, "POST /v1/release", body, "Authorization", "Bearer "); !strings.Contains(got, "--api-token-file") {
		t.Errorf("got %s", got)
	}

	newReplica(t, memory.New(), Config{Loopback: true, Closed: true}).want(403, "POST /v1/release", body, "token_not_set")

	for _, loopback := range []bool{true, false} {
		r := newReplica(t, memory.New(), Config{Tokens: tokens(t, "a-long-enough-secret"), Loopback: loopback, Closed: true})
		r.call(204, "POST /v1/release", body, "Authorization", "bearer a-long-enough-secret", "Host", "turnike.example")
		for _, wrong := range []string{"", "Bearer", "Bearer a-long-enough-secre", "Bearer a-long-enough-secrets", "Basic a-long-enough-secret", "a-long-enough-secret"} {
			r.call(401, "POST /v1/release", body, "Authorization", wrong)
		}
	}
}

func TestOutage(t *testing.T) {
	server := testbed.StartRedis(t)
	r := onRedis(t, server.URL)
	ticket := r.check(chat, true).Ticket
	server.Stop()
	if v := r.check(chat, true); !v.Outage || len(v.Headers) > 0 || v.Ticket != "" {
		t.Errorf("got %+v", v)
	}
	r.settle(503, ticket, "")
	r.call(503, "POST /v1/release", `{"domain":"accounts","id":"a"}`)
	r.call(200, "GET /healthz", "")
}
