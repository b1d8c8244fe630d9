package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

// storeLatencyBuckets are in seconds.
var storeLatencyBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1}

func (m *Metrics) registerStoreCalls() {
	m.storeLatency = m.newHistogram("store_duration_seconds",
		"How long a round trip to Redis took.", storeLatencyBuckets)
	m.storePrograms = m.newCounter("store_programs_total",
		"Decisions and settlements sent to Redis. One round trip carries many.")
	m.storeErrors = m.newCounter("store_errors_total",
		"Round trips to Redis that failed.")
}

// StoreCalled counts one round trip to Redis, and the programs that it carried.
func (m *Metrics) StoreCalled(took time.Duration, programs int, err error) {
	m.storeLatency.Observe(took.Seconds())
	m.storePrograms.Add(float64(programs))
	if err != nil {
		m.storeErrors.Inc()
	}
}

// RegisterStore adds the metrics that are read from a store at each scrape. Call it once.
func (m *Metrics) RegisterStore(s store.Store) {
	m.Flag("store_up",
		"0 while Redis or a shard of it is down or out of memory, a slot's migration fails calls, "+
			"or the embedded store cannot write.",
		s.Up)
	m.Counter("store_evictions_total",
		"Counters that a full store dropped early. Redis counts others' keys too.",
		func() float64 { return float64(s.Stats().Evictions) })
	m.Gauge("clock_skew_seconds",
		"How far this machine's clock is ahead of Redis's, which limits follow.",
		func() float64 { return s.Stats().ClockSkew.Seconds() })

	// The store without a bound is for replays and tests.
	if s.Stats().MaxCounters > 0 {
		m.Gauge("store_counters",
			"Live counters in the memory or embedded store, or in this replica's copy of Redis.",
			func() float64 { return float64(s.Stats().Counters) })
		m.Gauge("store_counters_max",
			"The most counters that the process keeps.",
			func() float64 { return float64(s.Stats().MaxCounters) })
	}
	m.registerDecidingAlone(s)
}

// aloneCauses are the values of decided_alone_total's label.
var aloneCauses = map[step.Basis]string{
	step.SyncsLater:      "sync",
	step.RepeatedRefusal: "repeated_refusal",
	step.Slow:            "slow",
	step.Outage:          "outage",
}

func (m *Metrics) registerDecidingAlone(s store.Store) {
	for basis, cause := range aloneCauses {
		m.Registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name:        "turnike_decided_alone_total",
			Help:        "Decisions from this replica's copy of the counts, and not from Redis, by cause.",
			ConstLabels: prometheus.Labels{"cause": cause},
		}, func() float64 { return float64(s.Stats().DecidedByCopy[basis]) }))
	}
	m.Gauge("store_backlog",
		"Counts with additions that Redis has not had yet.",
		func() float64 { return float64(s.Stats().Backlog) })
	m.Counter("store_backlog_overflows_total",
		"Additions that Redis will never have, because the backlog was full.",
		func() float64 { return float64(s.Stats().BacklogOverflows) })
	m.Counter("store_history_dropped_total",
		"Usage and refunds that the history lacks, because their period became final before Redis could be told.",
		func() float64 { return float64(s.Stats().HistoryDropped) })
}
