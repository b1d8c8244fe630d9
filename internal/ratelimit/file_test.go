package ratelimit_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	conf "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/ratelimit"
	"github.com/turnike/turnike/internal/store/memory"
)

const head = "domain: d\ndescriptors:\n"

func parse(text string) (*ratelimit.Domain, error) { return ratelimit.Parse("f", []byte(tree(text))) }

var mistakes = [][2]string{
	{"", "f:1:1: the config needs a `domain`"},
	{"domain: [", "not valid YAML"},
	{"- a", "f:1:1: the top of the file needs a map"},
	{head + "  key: a", "f:3:3: `descriptors` needs a list"},
	{head + "- a", "f:3:3: a descriptor needs a map"},
	{head + "- {value: v}", "f:3:3: a descriptor needs a `key`"},
	{head + "- {key: [a]}", "f:3:9: `key` needs a single value"},
	{head + "- {key: a, ratelimit: {}}", "did you mean `rate_limit`?"},
	{head + "- {key: a}\n- {key: a, value: ''}", "f:4:3: `a` is given twice with the same value, first in f:3"},
	{head + "- {key: a, shadow_mode: maybe}", "f:3:25: `shadow_mode` cannot be this"},
	{head + "- {key: a, value: v, share_threshold: true}", "has share_threshold and no wildcard"},
	{head + "- {key: a, rate_limit: {unit: minutes}}", "f:3:24: the limit of `a` cannot have the unit `minutes`"},
	{head + "- {key: a, rate_limit: {unit: unknown}}", "cannot have the unit `unknown`"},
	{head + "- {key: a, rate_limit: {unit: day, unlimited: true}}", "both `unlimited` and a `unit`"},
	{head + "- {key: a, rate_limit: {unit: day, requests_per_unit: 1.5}}", "`requests_per_unit` cannot be this"},
	{head + "- {key: a, rate_limit: {unit: day, requests_per_unit: -1}}", "`requests_per_unit` cannot be this"},
	{head + "- {key: a, rate_limit: {unit: day, requests_per_unit: 4294967296}}", "`requests_per_unit` cannot be this"},
	{head + "- {key: a, rate_limit: {unit: day, name: x, replaces: [{name: x}]}}", "replaces itself"},
	{head + "- {key: a, rate_limit: {unit: day, name: x, replaces: [{name: ''}]}}", "or a limit with no name"},
	{head + "- {key: a, metadata: [1]}", "`metadata` needs a map"},
	{head + "- &self {key: a, descriptors: [*self, *self]}", "over 64 levels"},
	{head + "- &self {key: a, <<: *self}", "over 64 levels"},
	{head + strings.Repeat("#", 4<<20), "larger than 4 MiB"},
}

func TestMistakes(t *testing.T) {
	bomb := head + "- key: a\n  metadata:\n    l0: &l0 [x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("    l%d: &l%[1]d [*l%d, *l%[2]d]\n", i+1, i)
	}
	for _, c := range append(mistakes, [2]string{bomb, "over 1000000 values"},
		[2]string{head + "- &long {key: " + strings.Repeat("k", 1<<20) + "}\n" + strings.Repeat("- *long\n", 1000), "over 1000000 values"}) {
		if _, err := parse(c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.200s\ngot %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestLikelyMistakesLoadWithAWarning(t *testing.T) {
	for _, c := range [][2]string{
		{"- {key: a, =1}\n- {key: a, value: exempt}", ""},
		{"- {key: a, rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}}", "f:3:58: `shadow_mode` has no effect in `rate_limit`; move it to a descriptor"},
		{"- {key: a, unlimited: true}", "`unlimited` has no effect in a descriptor; move it to `rate_limit`"},
		{"- key: a\n  key: b", "f:4:3: `key` is repeated, and overrides line 3"},
		{"- {key: a}\n---\ndomain: e", "f:5:1: only the first document"},
		{"- {key: a, value: s3crete\u0301}", "f:3:3: this descriptor has an accent"},
		{"- {key: a, rate_limit: {unit: day}}", "missing and so 0"},
		{"- {key: a, rate_limit: {unlimited: true, requests_per_unit: 1}}", "no effect beside `unlimited`"},
		{"- {key: a, rate_limit: &m {unit: month, requests_per_unit: 1}}\n- {key: b, rate_limit: *m}", "a month is 30 days"},
		{"- {key: a, shadow_mode: true, descriptors: [{key: b, =1}]}", "not inherited"},
		{"- {key: a, value: 'x*'}\n- {key: a, value: 'xy*'}", "f:4:3: an earlier wildcard takes all"},
		{"- {key: a, descriptors: [{key: b, =1}]}\n- {key: a, value: s3cret, descriptors: [{key: c, =1}]}", "never reaches `b`"},
		{"- {key: a, detailed_metric: true, =1}", "go into metrics"},
		{"- {key: a, rate_limit: {unlimited: true, replaces: [{name: x}]}}", "no limit has the name `x`"},
		{"- {key: a, rate_limit: {unlimited: true, name: x}}\n- {key: b, shadow_mode: true, rate_limit: {unlimited: true, replaces: [{name: x}]}}", "still replaces `x`"},
		{"- {key: a, rate_limit: {unlimited: true, name: x, replaces: [{name: z}]}}\n- {key: b, rate_limit: {unlimited: true, name: z, replaces: [{name: x}]}}", "replace each other"},
	} {
		d, err := parse(head + c[0])
		check(t, err)
		if got := strings.Join(d.Warnings(), "\n"); !strings.Contains(got, c[1]) || (got == "") != (c[1] == "") || strings.Contains(got, "s3cret") {
			t.Errorf("%s\ngot %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestYAMLIsReadAsEnvoyproxyRatelimitReadsIt(t *testing.T) {
	const text = head + `- &base {key: a, value: 010, shadow_mode: yes, rate_limit: {unit: hour, requests_per_unit: 1_000}}
- {<<: *base, key: b, value: ~, rate_limit: {requests_per_unit: 0x10}}
- {key: lost, <<: [{key: c}, *base], shadow_mode: Off, rate_limit: , descriptors: [{key: 5, quota_mode: true, rate_limit: {unlimited: on}}]}
`
	const want = `d.a_010: unit=HOUR requests_per_unit=1000, shadow_mode: true, quota_mode: false
d.b: unit=HOUR requests_per_unit=16, shadow_mode: true, quota_mode: false
d.c_010.5: unit=UNKNOWN requests_per_unit=0, shadow_mode: false, quota_mode: true
`
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), string(wide)} {
		d, err := parse(saved)
		check(t, err)
		if d.Dump() != want || !ratelimit.Is([]byte(saved)) {
			t.Errorf("%q gives\n%s", saved, d.Dump())
		}
	}
}

func TestPoliciesAreToldApart(t *testing.T) {
	for _, text := range []string{"", "[", "- descriptors", "domain: d", "domain: d\nlimits: []", "limits: []\ndescriptors: []"} {
		if ratelimit.Is([]byte(text)) {
			t.Errorf("%q is taken for envoyproxy/ratelimit's", text)
		}
	}
}

func TestFilesShareADomainOnlyIfMerged(t *testing.T) {
	compile := func(merge bool, secondKey string) ([]*ratelimit.Domain, error) {
		return ratelimit.Compile(ratelimit.Options{Merge: merge},
			ratelimit.ReadYAML("one", []byte(tree(head+"- {key: a, =1}"))), ratelimit.ReadYAML("two", []byte(tree(head+"- {=2, key: "+secondKey+"}"))))
	}
	if domains, err := compile(true, "b"); err != nil || len(domains) != 1 || fmt.Sprint(domains[0].Names()) != "[a b override]" {
		t.Errorf("merged: %v, %v", domains, err)
	}
	if _, err := compile(false, "b"); !strings.Contains(fmt.Sprint(err), "two:1:9: one has the domain `d` too") {
		t.Errorf("not merged: %v", err)
	}
	if _, err := compile(true, "a"); !strings.Contains(fmt.Sprint(err), "first in one:3") {
		t.Errorf("merged with one key twice: %v", err)
	}
}

func TestResourceWithNewerFields(t *testing.T) {
	metadata, err := proto.Marshal(&structpb.Struct{Fields: map[string]*structpb.Value{"tier": structpb.NewStringValue("gold")}})
	check(t, err)
	newer := protowire.AppendBytes([]byte{7 << 3, 1, 8<<3 | 2}, metadata)
	descriptor := &conf.RateLimitDescriptor{Key: "a", RateLimit: &conf.RateLimitPolicy{Unit: 7, RequestsPerUnit: 3}}
	check(t, proto.UnmarshalOptions{Merge: true}.Unmarshal(newer, descriptor))
	domains, err := ratelimit.Compile(ratelimit.Options{Metadata: true}, ratelimit.ReadResource(&conf.RateLimitConfig{Domain: "d", Descriptors: []*conf.RateLimitDescriptor{descriptor}}))
	check(t, err)
	e, err := engine.New(engine.Config{Store: memory.New(), Planners: []engine.Planner{domains[0]}})
	check(t, err)
	d := (&rig{t: t, engine: e, now: noon}).decide(request("a=x"))
	if got := domains[0].Dump(); got != "d.a: unit=WEEK requests_per_unit=3, shadow_mode: false, quota_mode: true\n" || !strings.Contains(string(d.Metadata), "gold") {
		t.Errorf("got %s with metadata %q", got, d.Metadata)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range timelines {
		f.Add(head+tree(c.tree), "a=x,b=y a=f1#-2 k=v@1/2")
	}
	for _, c := range mistakes[:len(mistakes)-1] {
		f.Add(c[0], "a=x")
	}
	f.Fuzz(func(t *testing.T, text, call string) {
		domain, err := ratelimit.Parse("f", []byte(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Fatalf("an error has no place: %v", err)
			}
			return
		}
		e, err := engine.New(engine.Config{Store: memory.New(), Planners: []engine.Planner{domain}})
		check(t, err)
		req := request("z=z " + call)
		req.Domain = domain.Needs().Domain
		if d := (&rig{t: t, engine: e, now: noon}).decide(req); len(d.DescriptorStatuses) != len(req.Descriptors) {
			t.Fatalf("%d statuses for %d descriptors", len(d.DescriptorStatuses), len(req.Descriptors))
		}
	})
}
