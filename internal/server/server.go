// Package server runs an engine as a process. It opens the ports, reloads files that change, reports health,
// and drains before it stops.
package server

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/turnike/turnike/internal/activity"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/telemetry"
	"github.com/turnike/turnike/internal/watch"
)

const (
	// stopTimeout is how long calls in progress get to finish once the ports close. Added to the default
	// drain, it ends the process before Docker kills it, which is ten seconds after SIGTERM.
	stopTimeout = 3 * time.Second

	// sampleInterval is how often Server.sampledLog may repeat a message.
	sampleInterval = 10 * time.Second
)

// Config holds what New needs. Store, Log and Metrics are required.
type Config struct {
	// Store holds the counts. The caller closes it, after Run has returned.
	Store store.Store
	// Now is the clock by which everything is decided. If it is nil, time.Now is used.
	Now func() time.Time
	Log *zap.Logger
	// Version is logged at startup.
	Version string
	Metrics *telemetry.Metrics
	// Tracer may be nil. Run closes it.
	Tracer *telemetry.Tracer
	// Drain is how long calls are still served after SIGTERM, while readiness fails.
	Drain time.Duration
	// Observers are told of each decision, as Metrics and Tracer are.
	Observers []engine.Observer
	// HealthNames are further gRPC health services that report readiness.
	HealthNames []string
}

// Server is an engine with its ports and its file watchers.
//
// Set it up with Watch, WatchRules, Require, GRPC and HTTP, and then call Run. It answers no call before Run.
// After SIGTERM it fails its readiness for the time in Config.Drain before it stops answering, so that clients
// can move to another replica.
//
// SetPlanners and Ready are safe for concurrent use. The setup methods are not, and must come before Run.
type Server struct {
	Config
	// RecordingKey hides clients' text in recordings and in access logs.
	RecordingKey *recording.SharedKey
	// Activity records who is limited, and what has changed.
	Activity *activity.Monitor

	engine   *engine.Engine
	ports    []boundPort
	watchers []*watch.Watcher
	health   *healthService

	// sampledLog is for messages that a client can cause, and so could flood the log with.
	sampledLog *zap.Logger
	// hangups receives SIGHUP, which reloads all watched files.
	hangups chan os.Signal

	readyConditions []func() error
	draining        atomic.Bool
	// longQuota is one of the limits that need a store which persists. It is nil if there is none.
	longQuota atomic.Pointer[limitName]

	// plannersMu keeps the engine and the metrics on the same planners.
	plannersMu sync.Mutex
}

// New returns a server with no planners and no ports. Once it has returned, SIGHUP does not end the process.
func New(config Config) (*Server, error) {
	if config.Drain < 0 {
		return nil, errors.New("the time to drain cannot be negative")
	}

	if config.Now == nil {
		config.Now = time.Now
	}

	monitor := activity.New(activity.Config{
		Store:   config.Store,
		Now:     config.Now,
		Version: config.Version,
		Log:     config.Log,
	})
	observers := append(slices.Clone(config.Observers), config.Metrics, monitor)
	if config.Tracer != nil {
		observers = append(observers, telemetry.SpanWriter{Metrics: config.Metrics})
	}
	eng, err := engine.New(engine.Config{
		Store:        config.Store,
		Log:          config.Log,
		Now:          config.Now,
		RetryForRoom: true,
		Observers:    observers,
	})
	if err != nil {
		return nil, err
	}

	s := &Server{
		Config:       config,
		RecordingKey: recording.NewSharedKey(config.Store),
		Activity:     monitor,
		engine:       eng,
		health:       newHealthService(config.HealthNames, config.Log),
		sampledLog:   newSampledLog(config.Log),
		hangups:      make(chan os.Signal, 1),
	}
	signal.Notify(s.hangups, syscall.SIGHUP)
	setMemoryLimit(config.Log)

	config.Metrics.RegisterStore(config.Store)
	config.Metrics.Flag("ready", "1 while this replica asks for calls.", func() bool { return s.Ready() == nil })
	return s, nil
}

// newSampledLog returns a logger that writes each message at most once per sampleInterval.
func newSampledLog(log *zap.Logger) *zap.Logger {
	const keepFirst, keepThereafter = 1, 0
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, sampleInterval, keepFirst, keepThereafter)
	}))
}

// Engine returns the engine that the server runs.
func (s *Server) Engine() *engine.Engine {
	return s.engine
}

// NowMillis returns Now in Unix milliseconds.
func (s *Server) NowMillis() int64 {
	return s.Now().UnixMilli()
}

// SetPlanners replaces all planners and their metrics. Counts carry over.
// If two planners have the same domain, it returns an error and changes nothing.
func (s *Server) SetPlanners(planners []engine.Planner) error {
	s.plannersMu.Lock()
	defer s.plannersMu.Unlock()

	if err := s.engine.SetPlanners(planners); err != nil {
		return err
	}
	s.Metrics.SetPlanners(planners)
	s.Activity.SetPlanners(planners)
	return nil
}

// Watch loads some files now. While the server runs, it loads them again when they change and on SIGHUP.
func (s *Server) Watch(files watch.Source) error {
	report := func(ok bool) {
		s.Metrics.Reloaded(files.Name, ok)
		if !ok {
			s.recordFailedReload(files.Name)
		}
	}
	watcher, err := watch.Start(files, s.Log, report)
	if err != nil {
		return err
	}
	s.watchers = append(s.watchers, watcher)
	return nil
}

// Run serves until SIGINT, until the drain after SIGTERM is over, or until a port fails.
// Only a port's failure is an error.
func (s *Server) Run() error {
	// The signals stay caught after Run returns. Otherwise a wrapper script that repeats
	// a signal would kill the process while the caller is closing the store.
	stopSignals := make(chan os.Signal, 2) // The first starts the drain, and the second cuts it short.
	signal.Notify(stopSignals, os.Interrupt, syscall.SIGTERM)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	tuneGC(ctx)
	for _, watcher := range s.watchers {
		go watcher.Run(ctx) // One goroutine each, so that a large directory does not hold up a certificate.
	}

	go s.watchStore(ctx)
	go s.startHistories(ctx)
	var sharing sync.WaitGroup
	sharing.Go(func() { s.Activity.Run(ctx) })

	s.logAddresses()
	s.health.update(s.Ready())
	portFailures := s.servePorts()
	err := s.waitForStop(stopSignals, portFailures)

	s.draining.Store(true)
	s.health.update(s.Ready())
	s.stopPorts(ctx)
	cancel()
	sharing.Wait()
	if s.Tracer != nil {
		s.Tracer.Close()
	}
	return err
}

// waitForStop returns when it is time to close the ports. Until then it handles SIGHUP, and keeps gRPC health current.
func (s *Server) waitForStop(stopSignals <-chan os.Signal, portFailures <-chan error) error {
	readinessTicker := time.NewTicker(readinessInterval)
	defer readinessTicker.Stop()

	var drainOver <-chan time.Time // Nil until the drain starts.
	for {
		select {
		case <-readinessTicker.C:
		case <-s.hangups:
			for _, watcher := range s.watchers {
				watcher.Nudge()
			}
		case received := <-stopSignals:
			wasDraining := s.draining.Swap(true)
			if wasDraining || received == os.Interrupt || s.Drain == 0 {
				return nil
			}
			s.Log.Info("draining; a second signal does not wait", zap.Duration("for", s.Drain))
			drainOver = time.After(s.Drain)
		case <-drainOver:
			return nil
		case err := <-portFailures:
			if err == nil {
				return errors.New("a port closed")
			}
			return err
		}
		s.health.update(s.Ready())
	}
}
