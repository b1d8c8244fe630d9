package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnike/turnike/internal/directory"
)

// Policy is what the metrics tell of a policy that is in use.
type Policy struct {
	Domain, Hash string
	Tables       []*directory.Table
	// DirectoryTime is when the oldest of its directory files was written, or zero.
	DirectoryTime time.Time
}

// SetPolicies replaces the policies that the metrics tell of.
func (m *Metrics) SetPolicies(policies []Policy) { m.policies.Store(&policies) }

var (
	policyDesc        = desc("policy_info", "The policy in use, with the start of its file's SHA-256. Always 1.", "domain", "hash")
	rowsDesc          = desc("directory_rows", "Rows in a table of the directory.", "domain", "table")
	directoryTimeDesc = desc("directory_file_timestamp_seconds", "When the oldest directory file in use was written.", "domain")
)

func (m *Metrics) collectPolicies(out chan<- prometheus.Metric) {
	for _, p := range *m.policies.Load() {
		out <- gauge(policyDesc, 1, p.Domain, p.Hash)
		for _, t := range p.Tables {
			out <- gauge(rowsDesc, float64(t.Len()), p.Domain, t.Name)
		}
		if !p.DirectoryTime.IsZero() {
			out <- gauge(directoryTimeDesc, float64(p.DirectoryTime.Unix()), p.Domain)
		}
	}
}
