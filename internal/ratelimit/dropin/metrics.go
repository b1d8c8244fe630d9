package dropin

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	gostats "github.com/lyft/gostats"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

const (
	metricPrefix = "ratelimit_service_"
	statPrefix   = "ratelimit.service."
	// maxVarying is how many sets of labels may hold text from calls. Later ones are counted under overflowLabel.
	maxVarying    = 2000
	overflowLabel = "(other)"
)

// hitKind is one of the counters that each rule has. They count hits, and not calls.
type hitKind int

const (
	totalHits hitKind = iota
	withinLimit
	nearLimit
	overLimit
	shadowMode
	negativeHits
	hitKinds
)

var hitMetrics = [hitKinds]struct{ name, help string }{
	totalHits:    {"total_hits", "Hits on a rule."},
	withinLimit:  {"within_limit", "Hits that left a rule within its limit."},
	nearLimit:    {"near_limit", "Hits between NEAR_LIMIT_RATIO of a limit and the limit."},
	overLimit:    {"over_limit", "Hits beyond a limit, in shadow mode too."},
	shadowMode:   {"shadow_mode", "Hits beyond a limit that is in shadow mode."},
	negativeHits: {"total_negative_hits", "Hits that were given back."},
}

// metrics are those of envoyproxy/ratelimit, both under its default mapping for Prometheus and as stats.
// Calls cannot make them grow without bound. They are safe for concurrent use.
type metrics struct {
	nearRatio   float32
	latencyUnit time.Duration
	stats       *stats

	requests                counter
	latency                 prometheus.Observer
	latencyStats            []gostats.Timer
	storeErrors, callErrors counter
	loads, loadErrors       counter
	globalShadow            counter
	unknownDomains          counter
	hits                    [hitKinds]*prometheus.CounterVec

	mu    sync.RWMutex
	rules map[ruleLabels]*ruleCounters
	// varying is how many keys of rules hold text from calls.
	varying int
}

// counter is one count, in each form that it takes.
type counter struct {
	metric prometheus.Counter
	stats  []gostats.Counter
}

func (c *counter) Inc() { c.Add(1) }

func (c *counter) Add(n int64) {
	c.metric.Add(float64(n))
	for _, stat := range c.stats {
		stat.Add(uint64(n))
	}
}

// ruleLabels name a rule. deeper has the levels below key2, which only a stat's name holds.
type ruleLabels struct{ domain, key1, key2, deeper string }

func (l ruleLabels) statName(kind string) string {
	levels := []string{statPrefix + "rate_limit", l.domain, l.key1, l.key2, l.deeper, kind}
	return strings.Join(slices.DeleteFunc(levels, func(level string) bool { return level == "" }), ".")
}

type ruleCounters [hitKinds]counter

func newMetrics(registry *prometheus.Registry, settings *Settings, log *zap.Logger) *metrics {
	stats := newStats(&settings.stats, registry, log)
	factory := promauto.With(registry)
	if stats.mapped != nil {
		factory = promauto.With(nil) // The user's mapping takes the place of the default.
	}
	vector := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, labels)
	}
	plain := func(name, help string) counter {
		return counter{vector(name, help).WithLabelValues(), stats.counters(statPrefix + name)}
	}
	failures := vector("should_rate_limit_error", "Calls that ended in an error.", "err_type")
	failure := func(kind string) counter {
		return counter{failures.WithLabelValues(kind), stats.counters(statPrefix + "call.should_rate_limit." + kind)}
	}

	const method = "ShouldRateLimit"
	const methodStats = "ratelimit_server." + method
	requests := vector("total_requests", "Calls over gRPC.", "grpc_method")
	unknownDomains := vector("rate_limit_domain_not_found", "Descriptors of a domain that has no config.")
	latency := factory.NewHistogramVec(
		prometheus.HistogramOpts{Name: metricPrefix + "response_time_seconds", Help: "How long a call over gRPC took."},
		[]string{"grpc_method"})

	m := &metrics{
		nearRatio:    settings.nearRatio,
		latencyUnit:  settings.latencyUnit,
		stats:        stats,
		requests:     counter{requests.WithLabelValues(method), stats.counters(methodStats + ".total_requests")},
		latency:      latency.WithLabelValues(method),
		latencyStats: stats.timers(methodStats + ".response_time"),
		storeErrors:  failure("redis_error"),
		callErrors:   failure("service_error"),
		loads:        plain("config_load_success", "Configs put in force."),
		loadErrors:   plain("config_load_error", "Configs rejected."),
		globalShadow: plain("global_shadow_mode", "Calls that only SHADOW_MODE let pass."),
		unknownDomains: counter{
			metric: unknownDomains.WithLabelValues(),
			stats:  stats.counters(ruleLabels{domain: overflowLabel}.statName("domain_not_found")),
		},
		rules: map[ruleLabels]*ruleCounters{},
	}
	for kind, metric := range hitMetrics {
		m.hits[kind] = vector("rate_limit_"+metric.name, metric.help, "domain", "key1", "key2")
	}
	return m
}

func (m *metrics) countGRPCCall(took time.Duration) {
	m.requests.Inc()
	m.latency.Observe(float64(took) / float64(m.latencyUnit))
	for _, timer := range m.latencyStats {
		timer.AddValue(float64(took.Milliseconds()))
	}
}

func (m *metrics) countError(err error) {
	if status.Code(err) == codes.Unavailable {
		m.storeErrors.Inc()
	} else {
		m.callErrors.Inc()
	}
}

// Decided implements engine.Observer.
func (m *metrics) Decided(_ context.Context, req *model.Request, d *model.Decision, _ int64) {
	if req.Peek {
		return
	}
	if req.Domain == engine.OtherDomains {
		m.unknownDomains.Add(int64(len(d.DescriptorStatuses)))
	}

	shadowedByRules := 0
	for i := range d.Limits {
		limit := &d.Limits[i]
		result := &d.DescriptorStatuses[limit.Descriptor]
		hits := req.Descriptors[limit.Descriptor].Hits
		labels := ruleLabels{domain: req.Domain, key1: result.Series[0], key2: result.Series[1], deeper: result.Series[2]}
		m.countHits(m.countersOf(labels, result.Varies), limit, hits, result.Used)
		if limit.NoRoom && limit.Shadow {
			shadowedByRules++
		}
	}
	if len(d.Shadowed) > shadowedByRules {
		m.globalShadow.Inc()
	}
}

// countHits counts one descriptor's hits. used is the limit's count with those hits in it.
func (m *metrics) countHits(counters *ruleCounters, limit *model.LimitState, hits, used int64) {
	if hits < 0 {
		counters[negativeHits].Add(-hits)
		return
	}
	counters[totalHits].Add(hits)
	if near := m.nearHits(limit.Allowance, hits, used); near > 0 {
		counters[nearLimit].Add(near)
	}
	if !limit.NoRoom {
		counters[withinLimit].Add(hits)
		return
	}

	over := min(hits, used-limit.Allowance)
	counters[overLimit].Add(over)
	if limit.Shadow {
		counters[shadowMode].Add(over)
	}
}

// nearHits returns how many of the hits fell between nearRatio of the limit and the limit.
func (m *metrics) nearHits(limit, hits, used int64) int64 {
	threshold := int64(float32(limit) * m.nearRatio)
	from := max(used-hits, threshold)
	to := min(used, limit)
	return max(to-from, 0)
}

// countersOf returns a rule's counters, and makes them at first use. varies says that a label holds text from a call.
func (m *metrics) countersOf(labels ruleLabels, varies bool) *ruleCounters {
	m.mu.RLock()
	counters := m.rules[labels]
	full := m.varying >= maxVarying
	m.mu.RUnlock()

	switch {
	case counters != nil:
		return counters
	case varies && full:
		return m.countersOf(ruleLabels{domain: labels.domain, key1: overflowLabel}, false)
	default:
		return m.addCounters(labels, varies)
	}
}

func (m *metrics) addCounters(labels ruleLabels, varies bool) *ruleCounters {
	m.mu.Lock()
	defer m.mu.Unlock()
	if counters := m.rules[labels]; counters != nil {
		return counters // Another call has just made them.
	}

	// A label may be a slice of a large call, which it must not keep in memory.
	labels.key1 = strings.Clone(labels.key1)
	labels.key2 = strings.Clone(labels.key2)
	labels.deeper = strings.Clone(labels.deeper)

	counters := new(ruleCounters)
	for kind, vector := range m.hits {
		counters[kind] = counter{
			metric: vector.WithLabelValues(labels.domain, labels.key1, labels.key2),
			stats:  m.stats.counters(labels.statName(hitMetrics[kind].name)),
		}
	}
	m.rules[labels] = counters
	if varies {
		m.varying++
	}
	return counters
}
