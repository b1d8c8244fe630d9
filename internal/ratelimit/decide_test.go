package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/ratelimit"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/store/redis"
	"github.com/turnike/turnike/internal/testbed"
)

// noon is on a Saturday.
var noon = time.Date(2026, 10, 24, 12, 0, 0, 250e6, time.UTC).UnixMilli()

// rig is an engine with a clock that the test moves.
type rig struct {
	t      testing.TB
	engine *engine.Engine
	now    int64
}

// newRig takes the descriptors of the domain "d".
func newRig(t testing.TB, s store.Store, o ratelimit.Options, descriptors string) *rig {
	t.Helper()
	domains, err := ratelimit.Compile(o, ratelimit.ReadYAML("d.yaml", []byte("domain: d\ndescriptors:\n"+descriptors)))
	check(t, err)
	e, err := engine.New(engine.Config{Store: s, Planners: []engine.Planner{domains[0], ratelimit.Others()}})
	check(t, err)
	return &rig{t: t, engine: e, now: noon}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// request reads descriptors such as "a=1,b=2 c=3#5 d=4@10/2x30": after # come the hits, and after @ an override's requests, unit and units.
func request(call string) *model.Request {
	req := &model.Request{Domain: "d"}
	for text := range strings.FieldsSeq(call) {
		d := model.Descriptor{Hits: 1}
		text, override, overridden := strings.Cut(text, "@")
		if overridden {
			d.Limit = new(model.DescriptorLimit)
			_, _ = fmt.Sscanf(override, "%d/%dx%d", &d.Limit.Requests, &d.Limit.Unit, &d.Limit.Units) // The last may be left out.
		}
		text, hits, costed := strings.Cut(text, "#")
		if costed {
			d.Hits, _ = strconv.ParseInt(hits, 10, 64)
		}
		for entry := range strings.SplitSeq(text, ",") {
			key, value, _ := strings.Cut(entry, "=")
			d.Entries = append(d.Entries, model.Entry{Key: key, Value: value})
		}
		req.Descriptors = append(req.Descriptors, d)
	}
	return req
}

func (r *rig) decide(req *model.Request) *model.Decision {
	r.t.Helper()
	d := new(model.Decision)
	check(r.t, r.engine.Decide(context.Background(), req, r.now, d))
	return d
}

// play runs lines of the form "CALL -> ANSWER", or "+DURATION". An answer is ok or over, then for each
// descriptor REMAINING/LIMIT, with ! if it is over, or - with no limit, or * if it is unlimited.
func (r *rig) play(script string) {
	r.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		line = strings.TrimSpace(line)
		if wait, err := time.ParseDuration(line); err == nil {
			r.now += wait.Milliseconds()
			continue
		}
		call, want, _ := strings.Cut(line, " -> ")
		d := r.decide(request(call))
		check(r.t, d.StoreErr)
		got := "over"
		if d.Allowed {
			got = "ok"
		}
		for _, s := range d.DescriptorStatuses {
			switch {
			case s.ResetAfter > 0 && s.Over:
				got += fmt.Sprintf(" %d/%d!", s.Remaining, s.RequestsPerUnit)
			case s.ResetAfter > 0:
				got += fmt.Sprintf(" %d/%d", s.Remaining, s.RequestsPerUnit)
			case s.Remaining == 1<<32-1:
				got += " *"
			default:
				got += " -"
			}
		}
		if got != want {
			r.t.Errorf("%s: got %s", line, got)
		}
	}
}

func perMinute(n int) string {
	return fmt.Sprintf("rate_limit: {unit: minute, requests_per_unit: %d}", n)
}

// tree expands each =N in a config to a limit of N a minute.
func tree(text string) string {
	for n := 9; n >= 0; n-- {
		text = strings.ReplaceAll(text, "="+strconv.Itoa(n), perMinute(n))
	}
	return text
}

var timelines = []struct {
	name         string
	options      ratelimit.Options
	tree, script string
}{
	{name: "a refused call is charged to every limit", tree: "- {key: a, =1}\n- {key: b, =5}", script: `
		a=x b=x -> ok 0/1 4/5
		a=x b=x -> over 0/1! 3/5
		a=y b=x c=x -> ok 0/1 2/5 -
		b=x b=x b=x -> over 1/5 0/5 0/5!
		+59749ms
		a=x -> over 0/1!
		+1ms
		a=x -> ok 0/1`},
	{name: "costs, reads and refunds", tree: "- {key: a, =5}", script: `
		a=x#5 -> ok 0/5
		a=x#0 -> ok 0/5
		a=x#4 -> over 0/5!
		a=x#0 -> over 0/5!
		a=x#-1 -> ok 0/5
		a=x#-5 -> ok 2/5
		a=x#-99 a=x -> ok 5/5 4/5
		a=y#-3 -> ok 5/5
		a=y -> ok 4/5
		a=y#9007199254740991 a=y#9007199254740991 -> over 0/5! 0/5!
		a=y -> over 0/5!`},
	{name: "a value, then the first wildcard, then the key", tree: `
- {key: a, =1}
- {key: a, value: "x*", =2}
- {key: a, value: "*y*z", =3}
- {key: a, value: xyz, =4}
- {key: b, value: "ab*ba", =5}
- {key: "k*", value: v, =6}`, script: `
		a=xyz a=xayz a=yz a=zy a= -> ok 3/4 1/2 2/3 0/1 0/1
		a=x1 a=x2 -> ok 1/2 1/2
		b=aba b=abba c=abba -> ok - 4/5 -
		key=v key=w -> ok 5/6 -`},
	{name: "depth must be equal, and there is no way back", tree: `
- {key: a, =1, descriptors: [{key: b, =2}]}
- {key: a, value: vip, descriptors: [{key: c, =3}]}`, script: `
		a=x a=x,b=y a=x,b=y,c=z b=y -> ok 0/1 1/2 - -
		a=vip a=vip,b=y a=vip,c=z -> ok - - 2/3`},
	{name: "a shared wildcard has one count, also below it", tree: `
- {key: a, value: "f*", share_threshold: true, =3, descriptors: [{key: b, =5}]}`, script: `
		a=f1 a=f2 -> ok 2/3 1/3
		a=f1,b=x a=f2,b=x a=f2,b=y -> ok 4/5 3/5 4/5`},
	{name: "no descriptor passes for another", tree: `
- {key: a, =1, descriptors: [{key: b, =1}]}
- {key: a_free, rate_limit: {unlimited: true}}`, script: `
		a=x_b_y a=x,b=y -> ok 0/1 0/1
		a=x_b_,b=y a=x,b=_b_y -> ok 0/1 0/1
		a=free a_free=x -> ok 0/1 *`},
	{name: "replaces", tree: `
- {key: a, rate_limit: {name: low, unit: hour, requests_per_unit: 1}}
- {key: b, rate_limit: {unit: hour, requests_per_unit: 9, replaces: [{name: low}]}}
- {key: c, rate_limit: {unlimited: true, replaces: [{name: low}]}}`, script: `
		a=x b=x -> ok - 8/9
		c=x a=x -> ok * -
		a=x -> ok 0/1`},
	{name: "shadow_mode counts, and is not inherited", tree: "- {key: a, shadow_mode: true, =1, descriptors: [{key: b, =0}]}", script: `
		a=x a=x -> ok 0/1 0/1
		a=x,b=y -> over 0/0!`},
	{name: "global shadow leaves the statuses", options: ratelimit.Options{Shadow: true}, tree: "- {key: a, =0}", script: "a=x -> ok 0/0!"},
	{name: "quotas refuse only together", tree: "- {key: a, quota_mode: true, =1}\n- {key: b, quota_mode: true, =2}\n- {key: c, =0}", script: `
		a=x b=x -> ok 0/1 1/2
		a=x b=x -> ok 0/1! 0/2
		a=x b=x z=x -> over 0/1! 0/2! -
		a=y c=x -> over 0/1 0/0!`},
	{name: "global quota", options: ratelimit.Options{Quota: true}, tree: "- {key: a, =0}\n- {key: u, rate_limit: {unlimited: true}}", script: `
		a=x u=x -> over 0/0! *
		a=x z=x -> ok 0/0! -`},
	{name: "an override skips the tree, unless it has no unit", tree: "- {key: a, shadow_mode: true, =5}", script: `
		a=x@1/1 a=x@2/3 z=x@3/3 -> ok 0/1 1/2 2/3
		a=x@1/1 -> over 0/1!
		a=x@9/0 a=x@9/2 a=x@9/1x60 -> ok 4/5 7/9 6/9
		a=x@1/6x4294967295 -> ok 0/1`},
	{name: "sparing the others", options: ratelimit.Options{SpareOthers: true}, tree: `
- {key: a, =2}
- {key: b, =9}
- {key: s, shadow_mode: true, =0}
- {key: q, quota_mode: true, =0}
- {key: r, quota_mode: true, =9}`, script: `
		a=x b=x -> ok 1/2 8/9
		a=x#2 b=x -> over 0/2! 8/9
		a=x#0 b=x#-1 -> over 0/2! 9/9
		s=x b=x -> ok 0/0 8/9
		q=x r=x b=x -> ok 0/0! 8/9 7/9`},
}

func TestTimelines(t *testing.T) {
	url := testbed.Redis(t) + "?timeout=20s"
	for _, c := range timelines {
		t.Run(c.name, func(t *testing.T) {
			newRig(t, memory.New(), c.options, tree(c.tree)).play(c.script)
			s, err := redis.Open(redis.Config{URL: url, Scratch: true})
			check(t, err)
			defer s.Close()
			newRig(t, s, c.options, tree(c.tree)).play(c.script)
		})
	}
}

func TestWindowsCountFrom1970(t *testing.T) {
	for unit, want := range map[string]string{
		"second": "2026-10-24 12:00:01", "Minute": "2026-10-24 12:01:00", "HOUR": "2026-10-24 13:00:00", "day": "2026-10-25 00:00:00",
		"week": "2026-10-29 00:00:00", "month": "2026-11-03 00:00:00", "year": "2026-12-18 00:00:00", "MONTH": "2026-11-01 00:00:00",
	} {
		r := newRig(t, memory.New(), ratelimit.Options{CalendarMonth: unit == "MONTH"}, "- {key: a, rate_limit: {name: n, requests_per_unit: 1, unit: "+unit+"}}")
		s := r.decide(request("a=x")).DescriptorStatuses[0]
		if got := time.UnixMilli(noon + s.ResetAfter).UTC().Format(time.DateTime); got != want || s.Name != "n" || s.Unit == model.UnitUnknown {
			t.Errorf("a %s ends at %s, not %s: %+v", unit, got, want, s)
		}
	}
}

func TestHeaders(t *testing.T) {
	r := newRig(t, memory.New(), ratelimit.Options{Headers: []string{"L", "R", "T"}}, tree("- {key: a, =9}\n- {key: b, =3}\n- {key: c, =0}"))
	for call, want := range map[string]string{
		"a=1 b=1": "[{L 3} {R 2} {T 60}]", "c=2 b=2#4 a=2#9": "[{L 3} {R 0} {T 60}]", "z=3": "[]",
	} {
		if got := fmt.Sprint(r.decide(request(call)).Headers); got != want {
			t.Errorf("%s: got %s, want %s", call, got, want)
		}
	}
}

func TestMetadataOfThePassedRulesIsMerged(t *testing.T) {
	r := newRig(t, memory.New(), ratelimit.Options{Metadata: true}, tree(`
- {key: a, =9, detailed_metric: true, metadata: {m: {x: 1}, l: [yes, "no", ~]}}
- {key: b, =9, metadata: {m: {x: 2, z: s}}}
- {key: c, =0, metadata: {over: 1}}`))
	for _, c := range [][2]string{
		{"a=x b=x c=x", `{"metadata":{"l":[true,"no",null],"m":{"x":1,"z":"s"}}}`},
		{"a=x", `{"metadata":{"l":[true,"no",null],"m":{"x":1}}}`},
		{"c=x", `{}`},
	} {
		var got, want structpb.Struct
		check(t, errors.Join(proto.Unmarshal(r.decide(request(c[0])).Metadata, &got), protojson.Unmarshal([]byte(c[1]), &want)))
		if !proto.Equal(&got, &want) {
			t.Errorf("%s: got %v, want %s", c[0], &got, c[1])
		}
	}
}

func TestPeeksUnknownDomainsAndEmptyCalls(t *testing.T) {
	r := newRig(t, memory.New(), ratelimit.Options{}, tree("- {key: a, =1}"))
	peek, stranger := request("a=x"), request("a=x@0/1")
	peek.Peek, stranger.Domain = true, "other"
	if d := r.decide(peek); !d.Allowed || d.DescriptorStatuses[0].Remaining != 0 {
		t.Errorf("a peek got %+v", d)
	}
	if d := r.decide(stranger); !d.Allowed || d.DescriptorStatuses[0] != (model.DescriptorStatus{}) {
		t.Errorf("an unknown domain got %+v", d)
	}
	r.play("a=x -> ok 0/1")
	if _, ok := errors.AsType[model.InputError](r.engine.Decide(t.Context(), request(""), noon, new(model.Decision))); !ok {
		t.Error("a call with no descriptors is no bad input")
	}
}

// recorder keeps the keys and partitions that it is asked for.
type recorder struct {
	store.Store
	keys       []string
	partitions map[uint8]bool
}

func (r *recorder) RunAll(ctx context.Context, programs []step.Program, results []step.Result) error {
	for _, p := range programs {
		r.keys = append(r.keys, string(p.Cells[0].Key))
		r.partitions[p.Partition] = true
	}
	return r.Store.RunAll(ctx, programs, results)
}

func TestKeysAreStableHashedAndSpread(t *testing.T) {
	s := &recorder{Store: memory.New(), partitions: map[uint8]bool{}}
	const descriptors = "- {key: token, value: s3cret, =5}\n- {key: token, =5}"
	r := newRig(t, s, ratelimit.Options{}, tree(descriptors))
	d := r.decide(request("token=s3cret"))
	// Users' counts are stored under this key.
	if want := "rl:60:#IX3mWPfmYhmQuJfLMSHv"; s.keys[0] != want || d.Limits[0].Name != "token" || !strings.HasSuffix(want, ":"+string(d.Limits[0].Caller)) {
		t.Errorf("the key is %s, not %s, of %+v", s.keys[0], want, d.Limits[0])
	}
	for i := range 200 {
		r.decide(request(fmt.Sprint("token=", i)))
	}
	if len(s.partitions) != step.Partitions || s.partitions[0] {
		t.Errorf("the partitions are %v", s.partitions)
	}
	newRig(t, s, ratelimit.Options{KeyPrefix: "p"}, tree(descriptors)).play("token=s3cret -> ok 4/5")
	newRig(t, s, ratelimit.Options{}, tree("- {key: token, =9}")).play("token=s3cret -> ok 7/9")
}

func TestReplicasOnAClusterShareExactCounts(t *testing.T) {
	cluster := testbed.StartCluster(t, 0)
	var allowed atomic.Int32
	var callers sync.WaitGroup
	for range 2 {
		s, err := redis.Open(redis.Config{URL: cluster.URL + "?timeout=20s"})
		check(t, err)
		defer s.Close()
		r := newRig(t, s, ratelimit.Options{}, tree("- {key: a, =9}\n- {key: b, =9}"))
		for i := range 40 {
			callers.Go(func() {
				if d := r.decide(request(fmt.Sprintf("a=x b=%d b=%d", i, i+40))); d.Allowed {
					allowed.Add(1)
				}
			})
		}
	}
	callers.Wait()
	if allowed.Load() != 9 {
		t.Errorf("%d calls passed a limit of 9", allowed.Load())
	}
	for _, slot := range []int{0, 8000, 16383} {
		if n, err := cluster.Master(slot).Do("DBSIZE").AsInt64(); n == 0 {
			t.Errorf("the master of slot %d has no key: %v", slot, err)
		}
	}
}

func BenchmarkFourDescriptors(b *testing.B) {
	r := newRig(b, memory.New(), ratelimit.Options{}, tree("- {key: a, =9}\n- {key: b, =9}\n- {key: c, =9}\n- {key: d, =9}"))
	req, d := request("a=key b=organization c=organization d=organization"), new(model.Decision)
	b.ReportAllocs()
	for b.Loop() {
		check(b, r.engine.Decide(context.Background(), req, noon, d))
	}
}
