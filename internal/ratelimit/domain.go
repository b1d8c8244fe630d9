package ratelimit

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// overrideName is the name of every limit that comes with a call, in a descriptor's `limit` field.
const overrideName = "override"

// Domain is the engine.Planner for one domain's tree of descriptors. It is safe for concurrent use.
type Domain struct {
	needs   model.Needs
	options Options
	files   []*File
	// root has no key. Its children are the top-level descriptors.
	root rule
	// rules has every rule below root, in the order written.
	rules    []*rule
	warnings []string
}

func newDomain(name string, options Options) *Domain {
	return &Domain{
		options: options,
		needs:   model.Needs{Domain: name, Statuses: []int{http.StatusTooManyRequests}, OtherDomainsPass: true},
	}
}

// Others returns the planner for domains that have no config. It allows every call, and ignores overrides.
func Others() *Domain { return newDomain(engine.OtherDomains, Options{}) }

// Needs asks nothing of the proxy, whose own config says what it sends.
func (d *Domain) Needs() *model.Needs { return &d.needs }

// Warnings tells of config that loaded but likely does not do what its author meant, each with its file and line.
func (d *Domain) Warnings() []string { return d.warnings }

// Names returns every name that a decision can give a limit.
func (d *Domain) Names() []string {
	names := []string{overrideName}
	for _, r := range d.rules {
		if r.limit != nil {
			names = append(names, r.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Dump returns a line for each limit, as /rlconfig shows it.
func (d *Domain) Dump() string {
	var text strings.Builder
	for _, r := range d.rules {
		if r.limit == nil {
			continue
		}
		var path string
		for level := r; level != &d.root; level = level.parent {
			path = "." + joinEntry(level.key, level.value) + path
		}
		fmt.Fprintf(&text, "%s%s: unit=%s requests_per_unit=%d, shadow_mode: %t, quota_mode: %t\n",
			d.needs.Domain, path, unitNames[r.unit], r.limit.requests, r.shadowMode, r.quotaMode)
	}
	return text.String()
}

// Settle has nothing to do: a refund is a call of its own.
func (*Domain) Settle([]byte, *model.Outcome, *engine.Settlement) error { return nil }

// RebuildReceipt returns no receipt.
func (*Domain) RebuildReceipt(*model.Request, int64) ([]byte, error) { return nil, nil }

// LongestReleaseTimeout is 0, since there are no slots.
func (*Domain) LongestReleaseTimeout() int64 { return 0 }
