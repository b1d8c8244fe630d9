package server

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/loader/history"
	"github.com/turnike/turnike/internal/telemetry"
	"github.com/turnike/turnike/internal/watch"
)

// firstRowsTimeout is how long startup waits for the directory's rows from the store.
// If they take longer, the ports open, and readiness fails until the rows arrive.
const firstRowsTimeout = time.Second

// replicasTimeout bounds the wait for the store's list of replicas.
const replicasTimeout = time.Second

// WatchRules has the server decide by the policy and directory files at paths, and by the rows that the replica
// reads from the store. The files are loaded now, and again whenever they change.
func (s *Server) WatchRules(paths loader.Paths, rows *replica.Replica) error {
	reloader := &policyReloader{server: s, paths: paths, rows: rows}
	reloader.history = history.New(s.Store, s.Log, reloader.rows.OverrideIDs)
	reloader.paths.Check = reloader.history.Check
	err := s.Watch(watch.Source{
		Name:     "rules",
		Files:    paths.Files,
		Load:     reloader.loadAll,
		Outdated: reloader.review,
		Part:     &watch.Source{Name: "directory", Files: paths.DirectoryFiles, Load: reloader.loadDirectory},
	})
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), firstRowsTimeout)
	defer cancel()
	_ = rows.Refresh(ctx) // After a failure the replica logs the cause, and keeps trying.

	// An edit that may end overrides can be judged only now that they have been read.
	if reloader.history.NeedsReload() {
		commit, err := reloader.loadAll()
		if err != nil {
			return err
		}
		commit()
	}
	reloader.history.Serving = true

	s.Require(rows.Ready)
	s.Require(reloader.ready)
	s.Metrics.RegisterDirectory(rows)
	return nil
}

// policyReloader puts what the loader reads into effect in a server. One watcher calls it, so it needs no lock.
// Only ready is for any goroutine.
type policyReloader struct {
	server  *Server
	paths   loader.Paths
	rows    *replica.Replica
	history *history.History
	// current is the set in effect. It is nil before the first load.
	current *loader.Set
	// loaded is current, as the log of changes needs it.
	loaded *loadedSet
	// yields is set while this replica leaves the requests to others, which have no edit that loses counts.
	yields atomic.Bool
}

// loadAll reads the policy files and the directory files. If only some of the edits are
// valid, it returns both an error and a function that commits the valid ones.
func (r *policyReloader) loadAll() (commit func(), err error) {
	next, err := r.paths.Reload(r.current)
	if next == nil {
		return nil, err
	}
	if r.current == nil {
		if err := r.history.CheckDirectories(next); err != nil {
			return nil, err
		}
	}
	return func() { r.commit(next) }, err
}

// loadDirectory is like loadAll, but reads only the directory files.
func (r *policyReloader) loadDirectory() (commit func(), err error) {
	next, err := r.paths.ReloadRows(r.current)
	if next == nil {
		return nil, err
	}
	return func() { r.commit(next) }, err
}

// review is called every few seconds. It reports whether the policies must be checked again.
func (r *policyReloader) review() bool {
	r.yields.Store(r.shouldYield())
	return r.history.NeedsReload()
}

// shouldYield reports whether this replica started with an edit that loses counts, while another runs without it.
// With no such replica this one must go on, since counts that start again are better than no limits.
func (r *policyReloader) shouldYield() bool {
	ctx, cancel := context.WithTimeout(context.Background(), replicasTimeout)
	defer cancel()
	for domain, accepted := range r.history.TooLate() {
		for _, other := range r.server.Activity.Overview(ctx, domain, nil).Replicas {
			if !other.Self && slices.Contains(accepted, other.Policy) {
				return true
			}
		}
	}
	return false
}

func (r *policyReloader) ready() error {
	if r.yields.Load() {
		return errors.New("the policy has an edit that loses counts, so other replicas serve; the log says what to do")
	}
	return nil
}

func (r *policyReloader) commit(next *loader.Set) {
	r.history.Commit(next)
	r.rows.Attach(next.Directories())
	for _, policy := range next.Policies {
		r.rows.SetFileTime(policy.Domain, policy.DirectoryTime)
	}
	_ = r.server.SetPlanners(next.Planners()) // It fails only on a repeated domain, which no set has.

	r.server.longQuota.Store(findLongQuota(next))
	r.server.reportPolicies(next)
	if r.current != nil {
		r.server.logBreakingChanges(r.current, next)
	}
	r.current = next

	loaded := newLoadedSet(next)
	r.server.Activity.SetHashes(loaded.hashes)
	if r.loaded != nil {
		r.server.recordReload(r.loaded, loaded)
	}
	r.loaded = loaded
}

// reportPolicies shows the policies that have just been loaded in the log and in the metrics.
func (s *Server) reportPolicies(set *loader.Set) {
	var infos []telemetry.PolicyInfo
	for _, policy := range set.Policies {
		s.Log.Info("loaded a policy",
			zap.String("domain", policy.Domain),
			zap.String("hash", policy.Hash),
			zap.String("rows", policy.RowCounts()))
		infos = append(infos, telemetry.PolicyInfo{
			Domain:        policy.Domain,
			Hash:          policy.Hash,
			DirectoryTime: policy.DirectoryTime,
		})
	}
	s.Metrics.SetPolicies(infos)

	for _, warning := range set.Warnings() {
		s.Log.Warn(warning)
	}
}

// logBreakingChanges warns of each edit that resets counts or needs new Envoy config.
func (s *Server) logBreakingChanges(old, next *loader.Set) {
	for _, change := range loader.Compare(old, next) {
		if change.Breaking {
			s.Log.Warn("the edit is in effect, and `turnike check --against` would have failed it",
				zap.String("domain", change.Domain),
				zap.String("change", change.Text))
		}
	}
}
