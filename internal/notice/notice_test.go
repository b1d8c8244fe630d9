package notice

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store/memory"
)

const testSecret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="

const shopPolicy = `
domain: shop
limits:
  - {name: credits, balance: true, notify: [0]}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ready() error { return nil }

// fleet is replicas that share a store, a clock and a receiver. They do nothing in the background.
type fleet struct {
	t      *testing.T
	config Config
	clock  atomic.Int64
	status atomic.Int64

	mu  sync.Mutex
	ids []string
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{t: t}
	f.clock.Store(1_800_000_000_000)
	f.status.Store(http.StatusOK)
	secrets := must(ParseSecrets("whsec_b2xkIG9sZCBvbGQ=\r\n" + testSecret + "\n"))
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := secrets[1].Verify(must(io.ReadAll(r.Body)), r.Header); err != nil {
			t.Error(err)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.ids = append(f.ids, r.Header.Get("webhook-id"))
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(f.status.Load()))
	}))
	t.Cleanup(receiver.Close)

	webhook := must(NewWebhook(receiver.URL))
	webhook.SetSecrets(secrets)
	shared := memory.New()
	shop := must(planner.Parse("p.yaml", []byte(shopPolicy)))
	e := must(engine.New(engine.Config{Store: shared, Planners: []engine.Planner{shop}}))
	f.config = Config{Engine: e, Rows: shared, Webhook: webhook, Ready: ready, Now: f.clock.Load, Log: zap.NewNop()}
	return f
}

var empty = model.Notice{Limit: "credits", LimitID: "credits:w", Balance: true, Used: 5, Allow: 5}

// raise has a new replica store the notice, and then die.
func (f *fleet) raise() {
	s := newSender(f.config)
	s.Notify("shop", &empty, f.clock.Load())
	notice := <-s.queue
	must(0, s.store(f.t.Context(), &notice.Message))
}

// pollAfter moves the clock on, has three new replicas poll at once, and returns the attempts so far.
func (f *fleet) pollAfter(wait time.Duration) int {
	f.clock.Add(wait.Milliseconds())
	var polling sync.WaitGroup
	for range 3 {
		polling.Go(func() {
			o := newSender(f.config).outbox
			o.poll(f.t.Context())
			o.attempts.Wait()
		})
	}
	polling.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.ids)
}

func TestANoticeIsSentOnceHoweverOftenItComesUp(t *testing.T) {
	f := newFleet(t)
	for range 4 {
		f.raise()
		f.raise()
		if attempts := f.pollAfter(time.Hour); attempts != 1 {
			t.Fatalf("it was sent %d times", attempts)
		}
	}
	o := newSender(f.config).outbox
	must(0, o.follow(t.Context()))
	if len(o.entries) != 0 {
		t.Errorf("the store still has %v", o.entries)
	}
}

func TestANoticeIsRetriedForADayUnderOneID(t *testing.T) {
	f := newFleet(t)
	f.status.Store(http.StatusFound)
	f.raise()
	for i, step := range []struct {
		wait     time.Duration
		attempts int
	}{{0, 1}, {time.Second, 1}, {time.Second, 2}, {23 * time.Hour, 3}, {time.Hour, 4}, {time.Hour, 4}} {
		if attempts := f.pollAfter(step.wait); attempts != step.attempts {
			t.Fatalf("step %d: %d attempts, want %d", i, attempts, step.attempts)
		}
	}
	// The id is a stored format.
	if ids := slices.Compact(f.ids); len(ids) != 1 || ids[0] != "msg_b8b39a08ea2d26f9be334dd0b898a0a4506e" {
		t.Errorf("the ids are %v", ids)
	}
}

func TestARepeatedNoticeAllocatesNothing(t *testing.T) {
	s := newSender(newFleet(t).config)
	if allocations := testing.AllocsPerRun(10, func() { s.Notify("shop", &empty, 1) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestErrorsHoldNoCredential(t *testing.T) {
	_, secretErr := ParseSecrets("hunter2!")
	_, urlErr := NewWebhook("ftp://127.0.0.1/hunter2")
	closed := httptest.NewServer(nil)
	closed.Close()
	webhook := must(NewWebhook(closed.URL + "/hunter2"))
	webhook.SetSecrets(must(ParseSecrets(testSecret)))
	for _, err := range []error{secretErr, urlErr, webhook.post(t.Context(), "id", nil, time.Second)} {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is %v", err)
		}
	}
}
