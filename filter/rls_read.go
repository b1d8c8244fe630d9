package filter

import (
	"slices"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// rlsRequest is a decoded RateLimitRequest. Reading another into it reuses its memory.
type rlsRequest struct {
	domain      string
	descriptors []model.Descriptor
	// entries is the memory of all the descriptors' entries.
	entries []model.Entry
}

func (req *rlsRequest) read(message reader) {
	*req = rlsRequest{descriptors: req.descriptors[:0], entries: req.entries[:0]}

	// The call's hits_addend is the descriptors' default and comes after them, so there are two passes.
	defaultHits := uint64(1)
	for fields := message; fields.next(); {
		switch {
		case fields.atBytes(rlsDomain):
			req.domain = fields.text()
		case fields.atVarint(rlsHitsAddend):
			defaultHits = uint64(max(1, uint32(fields.numericValue)))
		}
	}

	for fields := message; fields.find(rlsDescriptors); {
		if len(req.descriptors) == descriptors.MaxDescriptors {
			fields.whole.err = model.BadInput("the call has more than %d descriptors", descriptors.MaxDescriptors)
			return
		}
		req.descriptors = append(req.descriptors, req.readDescriptor(fields.message(), defaultHits))
	}
}

func (req *rlsRequest) readDescriptor(fields reader, defaultHits uint64) model.Descriptor {
	var descriptor model.Descriptor
	var hits uint64
	var hasOwnHits, isNegative bool

	firstEntry := len(req.entries)
	for fields.next() {
		switch {
		case fields.atBytes(descriptorEntries):
			req.readEntry(&fields)
		case fields.atBytes(descriptorLimit):
			if descriptor.Limit == nil {
				descriptor.Limit = new(model.DescriptorLimit)
			}
			readDescriptorLimit(descriptor.Limit, fields.message())
		case fields.atBytes(descriptorHitsAddend):
			hits = fields.wrappedNumber(hits)
			hasOwnHits = true
		case fields.atVarint(descriptorIsNegativeHits):
			isNegative = fields.numericValue != 0
		}
	}
	descriptor.Entries = slices.Clip(req.entries[firstEntry:])

	if !hasOwnHits {
		hits = defaultHits
	}
	descriptor.Hits = int64(min(hits, step.Max))
	if isNegative {
		descriptor.Hits = -descriptor.Hits
	}
	return descriptor
}

// readEntry reads the field that a descriptor's reader is at.
func (req *rlsRequest) readEntry(fields *reader) {
	if len(req.entries) == descriptors.MaxEntries {
		fields.whole.err = model.BadInput("the call has more than %d descriptor entries", descriptors.MaxEntries)
		return
	}
	key, value := fields.entry()
	req.entries = append(req.entries, model.Entry{Key: key, Value: value.text()})
}

// readDescriptorLimit reads a RateLimitOverride, and keeps the fields of limit that the message leaves out.
func readDescriptorLimit(limit *model.DescriptorLimit, fields reader) {
	for fields.next() {
		switch {
		case fields.atVarint(overrideRequestsPerUnit):
			limit.Requests = int64(uint32(fields.numericValue))
		case fields.atVarint(overrideUnit):
			limit.Unit = knownUnit(uint32(fields.numericValue))
		case fields.atBytes(overrideUnitMultiplier):
			multiplier := fields.wrappedNumber(uint64(limit.Units))
			limit.Units = int64(uint32(multiplier))
		}
	}
}

func knownUnit(number uint32) model.Unit {
	if number > uint32(model.UnitWeek) {
		return model.UnitUnknown
	}
	return model.Unit(number)
}
