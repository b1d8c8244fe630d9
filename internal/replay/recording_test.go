package replay_test

import (
	"cmp"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/replay"
	"github.com/turnike/turnike/internal/testbed/testpolicy"
)

var update = flag.Bool("update", false, "write the recording that pins the format; never for a version that users have")

const pinned = "../../testdata/recordings/format-1"

var pinnedRules = loader.Paths{Policy: []string{pinned}, Directory: []string{pinned + ".directory.yaml"}}

// memoryRecorder keeps a recording in memory, with a fixed delay in place of real time.
type memoryRecorder struct{ lines []byte }

func (*memoryRecorder) Recording() bool { return true }

func (r *memoryRecorder) Record(op engine.Operation) {
	op.Ran = time.UnixMilli(op.Now).Add(5 * time.Microsecond)
	line := recording.LineOf(&op, "key")
	r.lines, _ = line.Append(r.lines)
}

func verdict(d *model.Decision) string {
	text := cmp.Or(d.RefusedBy, "admitted")
	for _, l := range d.Limits {
		text += fmt.Sprintf(" %s=%d", l.Name, l.Remaining)
	}
	return text
}

// TestFormatIsPinned has every kind of line, and every secret starts with "hush".
func TestFormatIsPinned(t *testing.T) {
	e := loadEngine(t, pinnedRules)
	ctx := t.Context()
	now := noon.UnixMilli()
	var recorder memoryRecorder
	var live []string
	e.RecordTo(&recorder)
	shop := testpolicy.Domain(t, e, "shop")
	wiring := &model.Proxy{Facts: shop.Planner.Needs().Facts}
	request := func(method, path string) model.Request {
		return model.Request{
			Domain: "shop", Proxy: wiring, Method: method, Path: path, Address: netip.MustParseAddr("2001:db8::1"),
			Headers: model.Headers{{Name: "authorization", Value: "Bearer hush-key-1"}, {Name: "cookie", Value: "hush"}},
		}
	}
	decide := func(req model.Request) []byte {
		var d model.Decision
		now++
		req.ID = fmt.Sprint("request-", now)
		must(0, e.Decide(ctx, &req, now, &d))(t)
		live = append(live, verdict(&d))
		return d.Receipt.Data
	}

	order := request("POST", "/orders?password=hush")
	order.Body = model.Body{State: model.BodyRead, Text: `{"items":["hush",2,3],"note":"hush"}`}
	receipt := decide(order)
	decide(order)
	headers := model.Headers{{Name: "location", Value: "/orders/hush-order"}, {Name: "x-cost", Value: "7"}, {Name: "set-cookie", Value: "hush"}}
	must(0, shop.Settle(ctx, receipt, &model.Outcome{Status: 201, Headers: headers, BytesReceived: 36}, now))(t)
	must(0, shop.Release(ctx, "", "hush-order", now))(t)
	decide(order)
	order.ID = fmt.Sprint("request-", now)
	must(0, shop.SettleLostDecision(ctx, &order, &model.Outcome{Status: 500, Headers: headers[1:]}, now))(t)
	order.Body = model.Body{State: model.BodyRead, Text: strings.Repeat("hush", 100_000)}
	decide(order)
	must(0, shop.Settle(ctx, decide(request("GET", "/files/hush-key-1.json?sig=hush-\xff")), &model.Outcome{Abandoned: true}, now))(t)

	asked := request("POST", "/orders")
	asked.Proxy = nil
	asked.Peek = true
	asked.Identity = []model.Entry{{Key: "tenant", Value: "acme"}, {Key: "other", Value: "hush"}}
	decide(asked)
	decide(model.Request{Domain: "shop", Event: "import", Attributes: `{"token":"hush-token","rows":{"items":[1,"hush"]}}`})
	own := model.Descriptor{Hits: 2, Entries: []model.Entry{{Key: "user", Value: "hush-user"}, {Key: "password", Value: "hush"}}}
	decide(model.Request{Domain: "shop", Proxy: new(model.Proxy), Descriptors: []model.Descriptor{own}})
	own.Limit = &model.DescriptorLimit{Requests: 9, Unit: model.UnitMinute, Units: 2}
	for range 2 {
		decide(model.Request{Domain: "mesh", Descriptors: []model.Descriptor{own, {Hits: 1, Entries: []model.Entry{{Key: "path", Value: "/hooks/hush"}}}}})
	}

	if *update {
		must(0, os.WriteFile(pinned+"-keyed.jsonl", recorder.lines, 0o644))(t)
	}
	stored := string(must(os.ReadFile(pinned + "-keyed.jsonl"))(t))
	if got := string(recorder.lines); got != stored || strings.Contains(got, "hush") {
		t.Errorf("the recording is\n%s", got)
	}

	// The first release wrote the same traffic with no key.
	for _, stored := range []string{stored, string(must(os.ReadFile(pinned + ".jsonl"))(t))} {
		var replayed []string
		e = loadEngine(t, pinnedRules)
		must(0, playText(ctx, t, e, stored, func(_ *replay.Line, d *model.Decision) error {
			if d != nil {
				replayed = append(replayed, verdict(d))
			}
			return nil
		}))(t)
		if got, want := strings.Join(replayed, "\n"), strings.Join(live, "\n"); got != want || !strings.HasPrefix(live[1], "open") || !strings.HasPrefix(live[2], "admitted") {
			t.Errorf("replayed:\n%s\nlive:\n%s", got, want)
		}
	}
}
