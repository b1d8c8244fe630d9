package recording

import (
	"math"

	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// descriptor is a model.Descriptor as a recording holds it.
type descriptor struct {
	Entries []jsonapi.Entry `json:"entries"`
	Hits    int64           `json:"hits"`
	Limit   *override       `json:"limit,omitzero"`
}

// override is a model.Override as a recording holds it. Its unit is a number, as in RLS.
type override struct {
	Requests int64      `json:"requests_per_unit"`
	Unit     model.Unit `json:"unit"`
	Units    int64      `json:"unit_multiplier,omitzero"`
}

func newDescriptor(d model.Descriptor) descriptor {
	return descriptor{Entries: recordedEntries(d.Entries), Hits: d.Hits, Limit: (*override)(d.Limit)}
}

func (d descriptor) model() model.Descriptor {
	return model.Descriptor{Entries: modelEntries(d.Entries), Hits: d.Hits, Limit: (*model.DescriptorLimit)(d.Limit)}
}

// isDamaged reports whether the descriptor has a number that no live call can have.
func (d descriptor) isDamaged() bool {
	if d.Hits > step.Max || d.Hits < -step.Max-1 {
		return true
	}
	if d.Limit == nil {
		return false
	}
	return d.Limit.Unit > model.UnitWeek || !fitsUint32(d.Limit.Requests) || !fitsUint32(d.Limit.Units)
}

func fitsUint32(n int64) bool { return 0 <= n && n <= math.MaxUint32 }

func recordedEntries(entries []model.Entry) []jsonapi.Entry {
	var converted []jsonapi.Entry
	for _, entry := range entries {
		converted = append(converted, jsonapi.Entry(entry))
	}
	return converted
}

func modelEntries(entries []jsonapi.Entry) []model.Entry {
	var converted []model.Entry
	for _, entry := range entries {
		converted = append(converted, model.Entry(entry))
	}
	return converted
}
