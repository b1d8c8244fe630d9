package activity

import (
	"time"

	"github.com/turnike/turnike/internal/step"
)

// aloneFor is how long after its last such decision a replica still says that it decides alone.
const aloneFor = 10 * time.Second

// Hashes tell which files a replica has loaded for a domain. Each is "" if it is not known, or there is no file.
type Hashes struct {
	Policy    string `json:"policy_hash"`
	Directory string `json:"directory_hash"`
}

// State is how a replica is doing.
type State struct {
	Name    string    `json:"name"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	// Seen is when the replica gave this state.
	Seen time.Time `json:"seen"`
	// Alone is why the replica has lately decided without the store: "outage" or "slow". It is "" if it has not.
	Alone string `json:"alone"`
	// ClockSkew is how far its clock is ahead of Redis's.
	ClockSkew float64 `json:"clock_skew_seconds"`
}

// heartbeat is what a replica posts of itself. Its JSON is a stored format.
type heartbeat struct {
	State
	Domains map[string]Hashes `json:"domains"`
}

// aloneWatch notices when the store's counts of decisions made alone rise.
type aloneWatch struct {
	counts [step.BasisCount]uint64
	rose   [step.BasisCount]time.Time
}

// cause takes the latest counts, and returns a State.Alone.
func (w *aloneWatch) cause(counts [step.BasisCount]uint64, storeIsUp bool, now time.Time) string {
	for basis, count := range counts {
		if count > w.counts[basis] {
			w.counts[basis] = count
			w.rose[basis] = now
		}
	}
	switch {
	case !storeIsUp || now.Sub(w.rose[step.Outage]) < aloneFor:
		return "outage"
	case now.Sub(w.rose[step.Slow]) < aloneFor:
		return "slow"
	default:
		return ""
	}
}

// SetHashes says which files the replica has loaded, by domain. The monitor keeps the map.
func (m *Monitor) SetHashes(hashes map[string]Hashes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hashes = hashes
}

func (m *Monitor) heartbeat() heartbeat {
	now := m.config.Now().UTC()
	stats := m.config.Store.Stats()

	m.mu.Lock()
	defer m.mu.Unlock()
	state := State{
		Name:      m.name,
		Version:   m.config.Version,
		Started:   m.started,
		Seen:      now,
		Alone:     m.alone.cause(stats.DecidedByCopy, m.config.Store.Up(), now),
		ClockSkew: stats.ClockSkew.Seconds(),
	}
	return heartbeat{State: state, Domains: m.hashes}
}
