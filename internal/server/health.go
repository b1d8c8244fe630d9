package server

import (
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

// readinessInterval is how soon gRPC health follows a condition. It follows a signal at once.
const readinessInterval = 100 * time.Millisecond

var errDraining = errors.New("the server is stopping")

// health answers for "liveness" while the process serves at all, and for its other names while it is ready.
type health struct {
	*grpchealth.Server
	names []string
	shown string
}

func newHealth(more []string) health {
	h := health{Server: grpchealth.NewServer(), names: append([]string{
		"", "readiness", "envoy.service.ratelimit.v3.RateLimitService", "envoy.service.auth.v3.Authorization",
	}, more...)}
	h.SetServingStatus("liveness", healthpb.HealthCheckResponse_SERVING)
	return h
}

// Require adds a condition of readiness. It must be quick, and its error is public.
func (s *Server) Require(condition func() error) { s.conditions = append(s.conditions, condition) }

// Ready returns why the replica should get no calls, or nil. The store's health is no part of it:
// all replicas share the store, and those that stay in give each limit's outage answer at once.
func (s *Server) Ready() error {
	if s.draining.Load() {
		return errDraining
	}
	for _, condition := range s.conditions {
		if err := condition(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) showReadiness() {
	err := s.Ready()
	if fmt.Sprint(err) == s.health.shown {
		return
	}
	s.health.shown = fmt.Sprint(err)
	status := healthpb.HealthCheckResponse_NOT_SERVING
	if err == nil {
		status = healthpb.HealthCheckResponse_SERVING
		s.Log.Info("ready")
	} else if !errors.Is(err, errDraining) {
		s.Log.Info("not ready", zap.Error(err))
	}
	for _, name := range s.health.names {
		s.health.SetServingStatus(name, status)
	}
}
