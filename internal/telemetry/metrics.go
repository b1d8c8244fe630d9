// Package telemetry is what an operator sees of a running server: Prometheus metrics and OpenTelemetry traces.
package telemetry

import (
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"
)

const prefix = "turnike_"

// Metrics has a bounded number of series: every label comes from the code or from a loaded policy,
// and none from a call. It is safe for concurrent use, but for two calls of SetPlanners at once.
type Metrics struct {
	Registry *prometheus.Registry

	domains  atomic.Pointer[map[string]*domainCounts]
	policies atomic.Pointer[[]Policy]

	outages, badCalls, unknownDomains, faults, lostReports prometheus.Counter

	storeLatency               prometheus.Histogram
	storePrograms, storeErrors prometheus.Counter

	reloadFailed, reloadedAt, certificateExpiry *prometheus.GaugeVec
}

// NewMetrics returns metrics in a registry of their own, with those of the Go runtime and the process.
func NewMetrics(version string) *Metrics {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	m.domains.Store(new(map[string]*domainCounts))
	m.policies.Store(new([]Policy))
	m.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.CollectorFunc(m.collectDecisions), prometheus.CollectorFunc(m.collectPolicies))

	add := promauto.With(m.Registry)
	counter := func(name, help string) prometheus.Counter {
		return add.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return add.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
	}
	gauges("build_info", "The version that runs. Always 1.", "version", "go_version").WithLabelValues(version, runtime.Version()).Set(1)

	undecided := add.NewCounterVec(prometheus.CounterOpts{Name: prefix + "undecided_total", Help: "Calls that no limit judged, by cause."}, []string{"cause"})
	m.outages, m.badCalls = undecided.WithLabelValues("outage"), undecided.WithLabelValues("bad_call")
	m.unknownDomains, m.faults = undecided.WithLabelValues("unknown_domain"), undecided.WithLabelValues("fault")
	m.lostReports = counter("lost_reports_total", "Envoy's end reports that the store failed to take.")

	m.storeLatency = add.NewHistogram(prometheus.HistogramOpts{
		Name: prefix + "store_duration_seconds", Help: "How long a round trip to Redis took.",
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1},
	})
	m.storePrograms = counter("store_programs_total", "Decisions and settlements sent to Redis. One round trip carries many.")
	m.storeErrors = counter("store_errors_total", "Round trips to Redis that failed.")

	m.reloadFailed = gauges("reload_failed", "1 while files are broken, and their last good version is in use.", "source")
	m.reloadedAt = gauges("reload_success_timestamp_seconds", "When files were last loaded without a mistake.", "source")
	m.certificateExpiry = gauges("certificate_expiry_timestamp_seconds", "When the certificate of a port expires.", "port")
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.Registry, promhttp.HandlerOpts{})
}

// Gauge adds a gauge that is read at each scrape.
func (m *Metrics) Gauge(name, help string, read func() float64) {
	promauto.With(m.Registry).NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, read)
}

// Counter adds a counter that is read at each scrape.
func (m *Metrics) Counter(name, help string, read func() float64) {
	promauto.With(m.Registry).NewCounterFunc(prometheus.CounterOpts{Name: prefix + name, Help: help}, read)
}

// Flag adds a gauge that is 1 or 0.
func (m *Metrics) Flag(name, help string, read func() bool) {
	m.Gauge(name, help, func() float64 { return oneIf(read()) })
}

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// CallFailed counts a call from Envoy that ended in an error.
func (m *Metrics) CallFailed(code codes.Code) {
	switch code {
	case codes.NotFound:
		m.unknownDomains.Inc()
	case codes.InvalidArgument, codes.ResourceExhausted:
		m.badCalls.Inc()
	case codes.Unavailable: // A decision never fails with its store.
		m.lostReports.Inc()
	case codes.Canceled, codes.DeadlineExceeded: // Envoy gave up, and counts that itself.
	default:
		m.faults.Inc()
	}
}

// StoreCalled counts a round trip to the store.
func (m *Metrics) StoreCalled(took time.Duration, programs int, err error) {
	m.storeLatency.Observe(took.Seconds())
	m.storePrograms.Add(float64(programs))
	if err != nil {
		m.storeErrors.Inc()
	}
}

// Reloaded records how a load of a source ended.
func (m *Metrics) Reloaded(source string, ok bool) {
	if ok {
		m.reloadedAt.WithLabelValues(source).SetToCurrentTime()
	}
	m.reloadFailed.WithLabelValues(source).Set(oneIf(!ok))
}

// SetCertificate records when a port's certificate expires.
func (m *Metrics) SetCertificate(port string, expiry time.Time) {
	m.certificateExpiry.WithLabelValues(port).Set(float64(expiry.Unix()))
}

func desc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

func counter(d *prometheus.Desc, n uint64, labels ...string) prometheus.Metric {
	return sample(d, prometheus.CounterValue, float64(n), labels)
}

func gauge(d *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return sample(d, prometheus.GaugeValue, value, labels)
}

func sample(d *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) prometheus.Metric {
	metric, err := prometheus.NewConstMetric(d, kind, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(d, err)
	}
	return metric
}
