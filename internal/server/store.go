package server

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/usage"
)

const storeWatchInterval = time.Second

// watchStore warns of the ways in which the store loses counts without failing any call. It runs until ctx ends.
func (s *Server) watchStore(ctx context.Context) {
	ticker := time.NewTicker(storeWatchInterval)
	defer ticker.Stop()

	var evictions uint64
	var warnedOfQuota bool
	for {
		stats := s.Store.Stats()
		if stats.Evictions > evictions {
			s.sampledLog.Warn("the store is full and is evicting counts, each of which starts again; "+
				"raise --max-counters, or Redis's maxmemory", zap.Uint64("evictions", stats.Evictions))
		}
		evictions = stats.Evictions

		quota := s.longQuota.Load()
		atRisk := quota != nil && stats.NotPersistent
		if atRisk && !warnedOfQuota {
			s.Log.Warn("Redis does not persist each write, so a crash resets long quotas or takes them back to "+
				"the last snapshot; set appendonly yes", zap.String("domain", quota.domain), zap.String("limit", quota.limit))
		}
		warnedOfQuota = atRisk

		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// startHistories carries open periods into the history of each limit that begins to keep one. It runs until ctx ends.
func (s *Server) startHistories(ctx context.Context) {
	ticker := time.NewTicker(storeWatchInterval)
	defer ticker.Stop()

	var carrier usage.Carrier
	for {
		if s.Store.Up() {
			if err := carrier.Carry(ctx, s.engine, s.NowMillis); err != nil && ctx.Err() == nil {
				s.sampledLog.Warn("the counts of open periods are not yet in the history; trying again", zap.Error(err))
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// limitName names a limit of a policy.
type limitName struct {
	domain, limit string
}

// findLongQuota returns the first limit whose counts last a day or more, or nil if there is none.
func findLongQuota(set *loader.Set) *limitName {
	for _, loaded := range set.Policies {
		if loaded.Own == nil {
			continue // envoyproxy/ratelimit treats Redis as a cache.
		}
		for _, limit := range loaded.Own.CountingLimits() {
			period := limit.Clock.Period
			if period.Months > 0 || period.Millis >= window.Day || limit.Kind.NeverResets() {
				return &limitName{domain: loaded.Domain, limit: limit.Name}
			}
		}
	}
	return nil
}
