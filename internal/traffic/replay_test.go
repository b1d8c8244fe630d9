package traffic_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/store/redis"
	"github.com/turnike/turnike/internal/testbed"
	"github.com/turnike/turnike/internal/traffic"
)

var noon = time.Date(2026, 10, 24, 12, 0, 0, 0, time.UTC)

func line(millis int, rest string) string {
	return fmt.Sprintf(`{"start_time":%q,%s}`+"\n", noon.Add(time.Duration(millis)*time.Millisecond).Format(time.RFC3339Nano), rest)
}

// chat takes one of the two slots that the plans policy gives this caller.
func chat(millis, duration int) string {
	return line(millis, fmt.Sprintf(`"method":"POST","path":"/v1/chat","remote_address":"198.51.100.7","headers":{"authorization":"Bearer oauth-tiny"},"duration":%d`, duration))
}

func replay(ctx context.Context, t testing.TB, e *engine.Engine, text string, observe traffic.Observer) error {
	return traffic.Replay(ctx, e, must(traffic.Read("t.jsonl", strings.NewReader(text)))(t), observe)
}

func TestRequestsEndOnTheRecordingsClock(t *testing.T) {
	var got []string
	text := chat(100, 0) + chat(0, 5000) + chat(0, 100) + chat(99, 0) + chat(100, 1) + chat(100, 0)
	must(0, replay(t.Context(), t, shipped(t, memory.New(), "plans"), text, func(l *traffic.Line, d *model.Decision) error {
		got = append(got, fmt.Sprint(l.Number, d.Allowed))
		return nil
	}))(t)
	if want := "[2 true 3 true 4 false 1 true 5 true 6 false]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestReplayStops(t *testing.T) {
	server := testbed.StartRedis(t)
	s := must(redis.Open(redis.Config{URL: server.URL + "?timeout=5s"}))(t)
	defer func() { _ = s.Close() }()
	text := chat(0, 9) + chat(1, 9)
	err := replay(t.Context(), t, shipped(t, s, "plans"), text, func(*traffic.Line, *model.Decision) error {
		server.Stop()
		return nil
	})
	if !strings.HasPrefix(fmt.Sprint(err), "t.jsonl:2: the store failed") {
		t.Errorf("with no store: %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	err = replay(ctx, t, shipped(t, memory.New(), "plans"), text, func(*traffic.Line, *model.Decision) error {
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("when interrupted: %v", err)
	}

	both := shipped(t, memory.New(), "accounts", "plans")
	for text, want := range map[string]string{
		chat(0, 0):                                  "t.jsonl:1: with several policies each line needs a domain, one of: accounts, plans",
		line(0, `"domain":"x","release":"a"`):       `t.jsonl:1: no policy has the domain "x"`,
		line(0, `"domain":"plans","event":"never"`): "never",
	} {
		if err := replay(t.Context(), t, both, text, traffic.JSONLines(io.Discard)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestReports(t *testing.T) {
	var out bytes.Buffer
	var summary traffic.Summary
	printJSON := traffic.JSONLines(&out)
	for i, d := range []*model.Decision{
		{Allowed: true, Shadowed: []string{"trial"}, Limits: []model.LimitState{{Name: "trial", Shadow: true}}, Notes: []model.Note{{Limit: "a", Text: "no luck"}}},
		{Status: 429, Body: `"`, RefusedBy: "a", Headers: model.Headers{{Name: "retry-after", Value: "2"}}, Limits: []model.LimitState{{Name: "a", Limit: 5, ResetAfter: 1250}}},
		nil,
	} {
		l := &traffic.Line{Number: i + 1, Start: noon.Add(time.Duration(i) * time.Minute).UnixNano()}
		summary.Add(l, d)
		must(0, printJSON(l, d))(t)
	}
	const want = `{"line":1,"allowed":true,"headers":{},"upstream_headers":{},"limits":[],"shadowed":["trial"]}
{"line":2,"allowed":false,"status":429,"headers":{"retry-after":"2"},"body":"\"","upstream_headers":{},"limits":[{"name":"a","limit":5,"remaining":0,"reset_after":1.25}]}
{"line":3,"allowed":true}
Replayed 2m0s from 2026-10-24T12:00:00Z
        2  decided
        1  admitted
        1  refused (50.0%)
        1  released

Refused by
        1  a

Would be refused by (shadow mode)
        1  trial

Limits that could not do their whole job
        1  a: no luck
`
	if got := out.String() + summary.String() + summary.Notes(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// BenchmarkReplay reads, sorts and decides 100,000 lines from 10,000 addresses, half of them signed in.
func BenchmarkReplay(b *testing.B) {
	const count = 100_000
	for domain, key := range map[string]string{"accounts": "key-custom", "plans": "key-pro-1"} {
		var text strings.Builder
		for i := range count {
			n := i * 7919 % 10_000
			text.WriteString(line(i*100-n%300, fmt.Sprintf(
				`"method":"GET","host":"api.example.com","path":"/api/v1/invoices/%d","remote_address":"10.0.%d.%d","headers":{"authorization":"Bearer %s"},"response_code":200,"duration":12`,
				i, n/256, n%256, []string{key, "unknown"}[i%2])))
		}
		var summary traffic.Summary
		for output, observe := range map[string]traffic.Observer{
			"json":    traffic.JSONLines(io.Discard),
			"summary": func(l *traffic.Line, d *model.Decision) error { summary.Add(l, d); return nil },
		} {
			b.Run(domain+"/"+output, func(b *testing.B) {
				for b.Loop() {
					must(0, replay(b.Context(), b, shipped(b, memory.New(), domain), text.String(), observe))(b)
				}
				b.ReportMetric(float64(b.N*count)/b.Elapsed().Seconds(), "lines/s")
			})
		}
	}
}
