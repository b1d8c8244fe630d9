package policy_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/page"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed/testpolicy"
	"github.com/turnike/turnike/internal/usage"
)

// timeline runs a policy on the real engine, on a clock that the test moves.
type timeline struct {
	t      testing.TB
	store  store.Store
	policy *planner.Planner
	engine *engine.Engine
	now    time.Time
	sent   int
	// last is the decision of the last request.
	last *model.Decision
}

// start takes a policy without its domain line, and a directory if it has tables.
func start(t testing.TB, text string, rows ...string) *timeline {
	t.Helper()
	return (&timeline{t: t, store: memory.New()}).load(text, rows...).at("2026-10-24T12:00:00Z")
}

// load changes the policy and keeps the store.
func (l *timeline) load(text string, rows ...string) *timeline {
	l.t.Helper()
	var err error
	if l.policy, err = planner.Parse("test.yaml", []byte("domain: test\n"+text)); err != nil {
		l.t.Fatal(err)
	}
	for _, text := range rows {
		path := filepath.Join(l.t.TempDir(), "directory.yaml")
		l.must(os.WriteFile(path, []byte(text), 0o600))
		l.must(directory.LoadFile(path, l.policy.Directory()))
	}
	l.engine, err = engine.New(engine.Config{Store: l.store, Planners: []engine.Planner{l.policy}})
	l.must(err)
	return l
}

func (l *timeline) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *timeline) at(instant string) *timeline {
	l.t.Helper()
	var err error
	l.now, err = time.Parse(time.RFC3339, instant)
	l.must(err)
	return l
}

func (l *timeline) after(d time.Duration) *timeline {
	l.now = l.now.Add(d)
	return l
}

// request reads "METHOD /path" and, each after " | ", headers as "name: value", and "ip ADDRESS",
// "host NAME", "identity NAME=VALUE" and "body TEXT". It also reads descriptors, as "[a=1,b=2]*HITS + [c]".
func request(text string) *model.Request {
	req := &model.Request{Domain: "test", Address: netip.MustParseAddr("198.51.100.7")}
	if strings.HasPrefix(text, "[") {
		for written := range strings.SplitSeq(text, " + ") {
			entries, hits, _ := strings.Cut(written, "*")
			d := model.Descriptor{Hits: 1}
			if hits != "" {
				d.Hits, _ = strconv.ParseInt(hits, 10, 64)
			}
			for entry := range strings.SplitSeq(strings.Trim(entries, "[]"), ",") {
				key, value, _ := strings.Cut(entry, "=")
				d.Entries = append(d.Entries, model.Entry{Key: key, Value: value})
			}
			req.Descriptors = append(req.Descriptors, d)
		}
		return req
	}
	parts := strings.Split(text, " | ")
	req.Method, req.Path, _ = strings.Cut(parts[0], " ")
	for _, part := range parts[1:] {
		switch name, value, _ := strings.Cut(part, " "); name {
		case "ip":
			req.Address = netip.MustParseAddr(value)
		case "identity":
			key, value, _ := strings.Cut(value, "=")
			req.Identity = append(req.Identity, model.Entry{Key: key, Value: value})
		case "host":
			req.Host = value
		case "body":
			req.Body = model.Body{State: model.BodyRead, Text: value}
		default:
			req.Headers = append(req.Headers, model.Header{Name: strings.TrimSuffix(name, ":"), Value: value})
		}
	}
	return req
}

func (l *timeline) decide(req *model.Request) *model.Decision {
	l.t.Helper()
	l.sent++
	req.ID, l.last = "request-"+strconv.Itoa(l.sent), new(model.Decision)
	l.must(l.engine.Decide(l.t.Context(), req, l.now.UnixMilli(), l.last))
	return l.last
}

// admits sends a request n times, and wants each admitted.
func (l *timeline) admits(n int, text string) *timeline {
	l.t.Helper()
	for i := range n {
		if !l.decide(request(text)).Allowed {
			l.t.Fatalf("%s: %s was refused on try %d of %d\n%+v", l.now, text, i+1, n, l.last)
		}
	}
	return l
}

// refuses sends a request n times, and wants each refused by the named limit.
func (l *timeline) refuses(n int, text, by string) *timeline {
	l.t.Helper()
	for i := range n {
		if l.decide(request(text)).RefusedBy != by {
			l.t.Fatalf("%s: %s was not refused by %s on try %d of %d\n%+v", l.now, text, by, i+1, n, l.last)
		}
	}
	return l
}

// allows wants exactly n admitted, and the next refused by the named limit.
func (l *timeline) allows(n int, text, by string) *timeline {
	l.t.Helper()
	return l.admits(n, text).refuses(1, text, by)
}

// says checks pairs of a header's name, or "body" or "status", and its value in the last decision.
func (l *timeline) says(pairs ...string) *timeline {
	l.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		got := l.last.Headers.Get(pairs[i])
		switch pairs[i] {
		case "body":
			got = l.last.Body
		case "status":
			got = strconv.Itoa(l.last.Status)
		case "shadowed":
			got = strings.Join(l.last.Shadowed, " ")
		}
		if got != pairs[i+1] {
			l.t.Fatalf("%s: %s is %q, want %q\n%+v", l.now, pairs[i], got, pairs[i+1], l.last)
		}
	}
	return l
}

// ends settles a decision if Envoy would report it, with response headers as pairs.
func (l *timeline) ends(d *model.Decision, status int, pairs ...string) *timeline {
	l.t.Helper()
	outcome := &model.Outcome{Status: status}
	for i := 0; i < len(pairs); i += 2 {
		outcome.Headers = append(outcome.Headers, model.Header{Name: pairs[i], Value: pairs[i+1]})
	}
	if r := d.Receipt; len(r.Data) > 0 && r.MinStatus <= status && status <= r.MaxStatus {
		l.must(l.domain().Settle(l.t.Context(), r.Data, outcome, l.now.UnixMilli()))
	}
	return l
}

// keys lists the stored keys that a request would touch.
func (l *timeline) keys(text string) string {
	l.t.Helper()
	p, err := l.policy.Plan(request(text), l.now.UnixMilli())
	l.must(err)
	program, _ := p.ProgramAndResult()
	var keys []string
	for _, cell := range program.Cells {
		keys = append(keys, string(cell.Key))
	}
	return fmt.Sprintf("%d %s", program.Partition, strings.Join(keys, " "))
}

func (l *timeline) domain() engine.Domain { return testpolicy.Domain(l.t, l.engine, "test") }

func (l *timeline) counts() *usage.Counts {
	l.t.Helper()
	counts, err := usage.Of(l.engine, "test")
	l.must(err)
	return counts
}

func (l *timeline) page() (markdown string, undescribed []string) { return page.Write(l.policy) }
