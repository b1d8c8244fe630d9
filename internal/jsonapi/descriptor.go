package jsonapi

import (
	"math"
	"strings"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// Descriptor has the keys of Envoy's RateLimitDescriptor.
type Descriptor struct {
	Entries  []Entry   `json:"entries"`
	Hits     *int64    `json:"hits_addend"`
	Negative bool      `json:"is_negative_hits"`
	Limit    *Override `json:"limit"`
}

// Entry is one key and value of a descriptor.
type Entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Override has the keys of Envoy's RateLimitOverride.
type Override struct {
	Requests *int64 `json:"requests_per_unit"`
	Unit     string `json:"unit"`
	Units    *int64 `json:"unit_multiplier"`
}

var unitsByName = map[string]model.Unit{
	"SECOND": model.UnitSecond,
	"MINUTE": model.UnitMinute,
	"HOUR":   model.UnitHour,
	"DAY":    model.UnitDay,
	"WEEK":   model.UnitWeek,
	"MONTH":  model.UnitMonth,
	"YEAR":   model.UnitYear,
}

// convertDescriptors checks a request's descriptors, within the bounds that an RLS call has too, and converts them.
func convertDescriptors(list []Descriptor) ([]model.Descriptor, error) {
	if len(list) > descriptors.MaxDescriptors {
		return nil, model.BadInput("there are more than %d descriptors", descriptors.MaxDescriptors)
	}

	var converted []model.Descriptor
	entries := 0
	for i, given := range list {
		override, err := given.Limit.convert(i)
		if err != nil {
			return nil, err
		}
		hits, err := given.signedHits(i)
		if err != nil {
			return nil, err
		}
		entries += len(given.Entries)
		if entries > descriptors.MaxEntries {
			return nil, model.BadInput("the descriptors have more than %d entries", descriptors.MaxEntries)
		}

		descriptor := model.Descriptor{Hits: hits, Limit: override}
		descriptor.Entries, err = given.convertEntries(i)
		if err != nil {
			return nil, err
		}
		converted = append(converted, descriptor)
	}
	return converted, nil
}

// signedHits returns the hits to add, which are 1 by default. index is the descriptor's place, for errors.
func (d *Descriptor) signedHits(index int) (int64, error) {
	hits := int64(1)
	if d.Hits != nil {
		hits = *d.Hits
	}
	if hits < 0 || hits > step.Max {
		return 0, model.BadInput(
			"descriptors.%d.hits_addend must be from 0 to 2^53-1; is_negative_hits gives hits back", index)
	}
	if d.Negative {
		return -hits, nil
	}
	return hits, nil
}

// convertEntries checks and converts the entries. index is the descriptor's place, for errors.
func (d *Descriptor) convertEntries(index int) ([]model.Entry, error) {
	if len(d.Entries) == 0 {
		return nil, model.BadInput("descriptors.%d has no entries", index)
	}
	var entries []model.Entry
	for _, entry := range d.Entries {
		if entry.Key == "" {
			return nil, model.BadInput("descriptors.%d has an entry with no key", index)
		}
		entries = append(entries, model.Entry(entry))
	}
	return entries, nil
}

// convert checks and converts an override, which may be nil. index is its descriptor's place, for errors.
func (o *Override) convert(index int) (*model.DescriptorLimit, error) {
	if o == nil {
		return nil, nil
	}
	if o.Requests == nil || *o.Requests < 0 || *o.Requests > math.MaxUint32 {
		return nil, model.BadInput("descriptors.%d.limit needs requests_per_unit, from 0 to 2^32-1", index)
	}
	unit, ok := unitsByName[strings.ToUpper(o.Unit)]
	if !ok {
		return nil, model.BadInput(
			"descriptors.%d.limit needs a unit: SECOND, MINUTE, HOUR, DAY, WEEK, MONTH or YEAR", index)
	}

	override := &model.DescriptorLimit{Requests: *o.Requests, Unit: unit}
	if o.Units != nil {
		if *o.Units < 1 || *o.Units > math.MaxUint32 {
			return nil, model.BadInput("descriptors.%d.limit.unit_multiplier must be from 1 to 2^32-1", index)
		}
		override.Units = *o.Units
	}
	return override, nil
}
