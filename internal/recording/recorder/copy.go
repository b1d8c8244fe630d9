package recorder

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// stringHeaderBytes is the memory that a string takes beside its text.
const stringHeaderBytes = 16

// copier makes a deep copy of an operation. Even strings are copied, because they can point into a buffer that the
// next call reuses.
type copier struct {
	// size is roughly the bytes that the copy takes.
	size int64
}

func (c *copier) operation(op engine.Operation) engine.Operation {
	op.Domain = c.text(op.Domain)
	op.Release = c.text(op.Release)
	op.ReleaseLimit = c.text(op.ReleaseLimit)
	if op.Request != nil {
		op.Request = c.request(*op.Request)
		op.Request.Domain = op.Domain
	}
	if op.Decision != nil {
		op.Decision = recordedPartOf(op.Decision)
	}
	if op.Outcome != nil {
		op.Outcome = c.outcome(*op.Outcome)
	}
	return op
}

// request copies all of a request but its Domain, which the operation has too, and its ID, which is not recorded.
func (c *copier) request(req model.Request) *model.Request {
	req.Domain = ""
	req.ID = ""
	req.Method = c.text(req.Method)
	req.Host = c.text(req.Host)
	req.Path = c.text(req.Path)
	req.Headers = c.headers(req.Headers)
	req.Body.Text = c.text(req.Body.Text)
	req.Identity = c.entries(req.Identity)
	req.Descriptors = c.descriptors(req.Descriptors)
	req.Event = c.text(req.Event)
	req.Attributes = c.text(req.Attributes)
	return &req
}

// recordedPartOf copies the fields of a decision that recording.LineOf reads.
func recordedPartOf(decision *model.Decision) *model.Decision {
	limits := make([]model.LimitState, len(decision.Limits))
	for i := range limits {
		limits[i].Name = strings.Clone(decision.Limits[i].Name)
		limits[i].Allowance = decision.Limits[i].Allowance
	}
	return &model.Decision{
		Allowed:      decision.Allowed,
		RefusedBy:    decision.RefusedBy,
		StoreErr:     decision.StoreErr,
		Limits:       limits,
		DecidedAlone: decision.DecidedAlone,
		Receipt: model.Receipt{
			Data:      slices.Clone(decision.Receipt.Data),
			MinStatus: decision.Receipt.MinStatus,
			MaxStatus: decision.Receipt.MaxStatus,
		},
	}
}

func (c *copier) outcome(outcome model.Outcome) *model.Outcome {
	outcome.Headers = c.headers(outcome.Headers)
	outcome.Body = c.text(outcome.Body)
	outcome.Values = slices.Clone(outcome.Values)
	for i := range outcome.Values {
		outcome.Values[i].JSON = c.text(outcome.Values[i].JSON)
	}
	return &outcome
}

func (c *copier) descriptors(descriptors []model.Descriptor) []model.Descriptor {
	copies := slices.Clone(descriptors)
	for i, descriptor := range descriptors {
		copies[i].Entries = c.entries(descriptor.Entries)
		if descriptor.Limit != nil {
			copies[i].Limit = new(*descriptor.Limit)
		}
	}
	return copies
}

func (c *copier) entries(entries []model.Entry) []model.Entry {
	copies := slices.Clone(entries)
	for i, entry := range entries {
		copies[i] = model.Entry{Key: c.text(entry.Key), Value: c.text(entry.Value)}
	}
	return copies
}

func (c *copier) headers(headers model.Headers) model.Headers {
	copies := slices.Clone(headers)
	for i, header := range headers {
		copies[i] = model.Header{Name: c.text(header.Name), Value: c.text(header.Value)}
	}
	return copies
}

func (c *copier) text(text string) string {
	c.size += stringHeaderBytes + int64(len(text))
	return strings.Clone(text)
}
