package dropin

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/ratelimit"
	"github.com/turnike/turnike/internal/store/memory"
)

const metered = `
domain: d
descriptors:
- {key: a, rate_limit: &ten {unit: day, requests_per_unit: 10}}
- {key: s, shadow_mode: true, rate_limit: *ten}
- {key: host, value: "a.example.com:80", descriptors: [{key: ip, value_to_metric: true, descriptors: [{key: deep, rate_limit: *ten}]}]}
- {key: user, detailed_metric: true, rate_limit: *ten}
`

// meter returns a way to make a call of one descriptor, and one to read the counters that are not 0, as "NAME LABELS…".
func meter(t *testing.T, variables string) (call func(domain string, d model.Descriptor), read func() map[string]float64) {
	settings, registry := settingsOf(t, "USE_STATSD=false;"+variables), prometheus.NewRegistry()
	m := newMetrics(registry, settings, zap.NewNop())
	stop := m.stats.start()
	t.Cleanup(stop)
	domains, err := ratelimit.Compile(settings.options, ratelimit.ReadYAML("f", []byte(metered)))
	check(t, err)
	e, err := engine.New(engine.Config{Store: memory.New(), Planners: []engine.Planner{domains[0], ratelimit.Others()}, Observers: []engine.Observer{m}})
	check(t, err)
	call = func(domain string, d model.Descriptor) {
		check(t, e.Decide(t.Context(), &model.Request{Domain: domain, Descriptors: []model.Descriptor{d}}, 1, new(model.Decision)))
	}
	return call, func() map[string]float64 {
		for _, store := range m.stats.stores {
			store.Flush()
		}
		families, err := registry.Gather()
		check(t, err)
		counts := map[string]float64{}
		for _, family := range families {
			for _, m := range family.GetMetric() {
				name := strings.TrimPrefix(strings.TrimPrefix(family.GetName(), "ratelimit_service_"), "rate_limit_")
				for _, label := range m.GetLabel() {
					name += " " + label.GetValue()
				}
				if n := m.GetCounter().GetValue(); n != 0 {
					counts[strings.TrimSpace(name)] = n
				}
			}
		}
		return counts
	}
}

func descriptor(hits int64, pairs ...string) model.Descriptor {
	d := model.Descriptor{Hits: hits}
	for i := 0; i < len(pairs); i += 2 {
		d.Entries = append(d.Entries, model.Entry{Key: pairs[i], Value: pairs[i+1]})
	}
	return d
}

func TestMetricsCountHits(t *testing.T) {
	call, read := meter(t, "SHADOW_MODE=true")
	for _, hits := range []int64{7, 2, 3, 1, -4} {
		call("d", descriptor(hits, "a", "x"))
	}
	call("d", descriptor(12, "s", "x"))
	call("d", descriptor(1, "host", "a.example.com:80", "ip", "192.0.2.1", "deep", "x"))
	call(engine.OtherDomains, descriptor(1, "a", "x"))
	overridden := descriptor(1, "token", "s3cret")
	overridden.Limit = &model.DescriptorLimit{Requests: 9, Unit: model.UnitDay}
	call("d", overridden)
	want := map[string]float64{
		"total_hits d a": 13, "within_limit d a": 9, "near_limit d a": 2, "over_limit d a": 3, "total_negative_hits d a": 4, "global_shadow_mode": 2,
		"total_hits d s": 12, "near_limit d s": 2, "over_limit d s": 2, "shadow_mode d s": 2,
		"total_hits d host_a.example.com_80 ip_192_0_2_1": 1, "within_limit d host_a.example.com_80 ip_192_0_2_1": 1,
		"total_hits d token": 1, "within_limit d token": 1, "domain_not_found": 1,
	}
	if got := read(); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestCallsCannotGrowOrGarbleMetrics(t *testing.T) {
	call, read := meter(t, "")
	call("d", descriptor(1, "user", "\xff\n"+strings.Repeat("é", 1<<16)))
	for i := range maxVarying + 99 {
		call("d", descriptor(1, "user", fmt.Sprint(i)))
		call(fmt.Sprint("domain", i), descriptor(1, "user", "x"))
	}
	call("d", descriptor(1, "user", "0"))
	call("d", descriptor(1, "a", "x"))
	counts := read()
	if len(counts) != 2*(maxVarying+2) || counts["total_hits d (other)"] != 100 || counts["total_hits d user_0"] != 2 || counts["total_hits d a"] != 1 {
		t.Errorf("there are %d series, and %v hits on the rest", len(counts), counts["total_hits d (other)"])
	}
	for name := range counts {
		if len(name) > 1024 {
			t.Errorf("a series has a name of %d bytes", len(name))
		}
	}
}

func TestAUsersMappingTakesThePlaceOfTheDefault(t *testing.T) {
	file := filepath.Join(t.TempDir(), "mapping.yaml")
	variables := "USE_PROMETHEUS=true;PROMETHEUS_MAPPER_YAML=" + file
	check(t, os.WriteFile(file, []byte("mappings: [{match: 'a..b', name: c}]"), 0o600))
	if _, err := ReadSettings(strings.Split(variables, ";")); err == nil || !strings.Contains(err.Error(), "a..b") {
		t.Errorf("a bad mapping gives %v", err)
	}

	check(t, os.WriteFile(file, []byte(`mappings:
- {match: ratelimit.service.rate_limit.*.*.total_hits, name: ratelimit_service_rate_limit_total_hits, labels: {rule: $2}}
- {match: 'rate_limit\.d\.host.*\.(\w+)\.total_hits', match_type: regex, name: deep_hits, labels: {third: $1}}
- {match: ., match_type: regex, action: drop, name: dropped}
`), 0o600))
	call, read := meter(t, variables)
	call("d", descriptor(3, "a", "x"))
	call("d", descriptor(2, "host", "a.example.com:80", "ip", "192.0.2.1", "deep", "x"))
	if got, want := fmt.Sprint(read()), "map[deep_hits deep:2 total_hits a:3]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestStatsReachStatsD(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	call, read := meter(t, "USE_STATSD=true;EXTRA_TAGS=zone:a;STATSD_HOST="+host+";STATSD_PORT="+port)
	conn, err := listener.Accept()
	check(t, err)
	defer conn.Close()

	call("d", descriptor(4, "user", "x:1|c\nforged"))
	read()
	const stat = "ratelimit.service.rate_limit.d.user_x_1_c_forged."
	want := map[string]bool{stat + "total_hits.__zone=a:4|c": true, stat + "within_limit.__zone=a:4|c": true}
	for lines := bufio.NewScanner(conn); len(want) > 0; delete(want, lines.Text()) {
		if !lines.Scan() || !want[lines.Text()] {
			t.Fatalf("got the line %q, want one of %v", lines.Text(), want)
		}
	}
}
