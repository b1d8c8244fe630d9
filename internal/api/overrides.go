package api

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/usage"
)

// Override gives one caller another allowance in one limit, until a time.
// It is stored as a row of the directory's table of overrides, which expires at that time.
type Override struct {
	Count
	// Allow is the allowance of a window, the burst of a bucket, or the number of slots. Nil keeps the policy's.
	Allow *int64 `json:"allow,omitzero"`
	// Rate is the rate of a bucket. Nil keeps the policy's.
	Rate   *float64  `json:"rate,omitzero"`
	Until  time.Time `json:"until"`
	Reason string    `json:"reason,omitzero"`
}

// maxReason is the length of the longest Override.Reason, in bytes.
const maxReason = 200

// ShownOverride is an override in an answer.
type ShownOverride struct {
	Override
	// Lifted is set if the allowance is the highest there is, and so as good as none.
	Lifted bool `json:"lifted,omitzero"`
}

func (o Override) shown() ShownOverride {
	return ShownOverride{Override: o, Lifted: o.Allow != nil && *o.Allow == step.Max}
}

// overrideFields are the fields of an override's row.
type overrideFields struct {
	Allow  *int64   `json:"allow"`
	Rate   *float64 `json:"rate"`
	Reason string   `json:"reason,omitzero"`
}

// OverrideCall is the body of POST /v1/overrides/set.
type OverrideCall struct {
	Override
	// NewCaller confirms that a name which is not known yet may be stored in the clear.
	NewCaller bool `json:"new_caller,omitzero"`
}

// OverridesAnswer lists the overrides in force.
type OverridesAnswer struct {
	Overrides []ShownOverride `json:"overrides"`
}

func (s *server) setOverride(c *call) error {
	var input OverrideCall
	if err := c.readJSON(&input); err != nil {
		return err
	}
	override := input.Override
	c.addAudit(override.auditFields()...)

	counts, id, err := s.locateOverride(&override.Count)
	if err != nil {
		return err
	}
	if err := s.validateOverride(c.Context(), counts, &override); err != nil {
		return err
	}
	if !input.NewCaller {
		if err := s.requireKnownCaller(c, counts, &override.Count); err != nil {
			return err
		}
	}
	c.addAudit(
		zap.Int64p("allow", override.Allow),
		zap.Float64p("rate", override.Rate),
		zap.Time("until", override.Until),
	)
	if override.Reason != "" {
		c.addAudit(zap.String("reason", override.Reason))
	}

	if err := s.storeOverride(c, counts, id, &override); err != nil {
		return err
	}
	c.storedCaller = override.Caller
	return c.respond(override.shown())
}

// storeOverride writes an override's row, and then sets its caller to the stored form, which may be a hash.
func (s *server) storeOverride(c *call, counts *usage.Counts, id string, override *Override) error {
	fields, err := json.Marshal(overrideFields{Allow: override.Allow, Rate: override.Rate, Reason: override.Reason})
	if err != nil {
		return err
	}
	row := replica.Input{ID: id, Fields: fields, Expires: override.Until}
	if err := s.Directory.Put(c.Context(), override.Domain, directory.OverridesTable, row); err != nil {
		return err
	}
	override.Limit, override.Caller = counts.SplitOverrideID(id)
	return nil
}

// locateOverride returns the counts of a count's domain, and the id of the row that overrides the count.
func (s *server) locateOverride(count *Count) (*usage.Counts, string, error) {
	if s.Directory == nil {
		return nil, "", errNoDirectory
	}
	counts, err := usage.Of(s.Engine, count.Domain)
	if err != nil {
		return nil, "", err
	}
	id, err := counts.OverrideID(count.Limit, count.Caller)
	if err != nil {
		return nil, "", err
	}
	return counts, id, nil
}

func (s *server) validateOverride(ctx context.Context, counts *usage.Counts, override *Override) error {
	switch {
	case override.Allow == nil && override.Rate == nil:
		return model.BadInput("give allow or, for a bucket, rate or both")
	case outOfRange(override.Allow) || outOfRange(override.Rate):
		return model.BadInput("allow and rate must be from 0 to 2^53-1")
	case override.Rate != nil && !s.isBucket(ctx, counts, &override.Count):
		return model.BadInput("%s is not a bucket, so it has no rate; give allow", override.Limit)
	}
	return s.validateTerm(override.Until, override.Reason)
}

// validateTerm checks an override's end and its reason.
func (s *server) validateTerm(until time.Time, reason string) error {
	if !until.After(s.Now()) {
		return model.BadInput("until must be a time that lies ahead")
	}
	if len(reason) > maxReason {
		return model.BadInput("reason may have %d bytes at most", maxReason)
	}
	return nil
}

// outOfRange reports whether a number is given, and is one that no count can hold.
func outOfRange[T int64 | float64](number *T) bool {
	return number != nil && (*number < 0 || *number > step.Max)
}

// isBucket reports whether a count's limit is a bucket. Only a bucket accepts an adjustment of the kind "bucket".
func (s *server) isBucket(ctx context.Context, counts *usage.Counts, count *Count) bool {
	const dryRun = true
	trial := model.Adjustment{Limit: count.Limit, Kind: "bucket", Caller: count.Caller}
	_, err := counts.Adjust(ctx, []model.Adjustment{trial}, dryRun, s.nowMillis())
	return err == nil
}

// removeOverride fails if there is no such override, so that a misspelt caller does not look like a success.
func (s *server) removeOverride(c *call) error {
	var count Count
	if err := c.readJSON(&count); err != nil {
		return err
	}
	c.addAudit(count.auditFields()...)
	counts, id, err := s.locateOverride(&count)
	if err != nil {
		return err
	}

	// Another replica may have set the override a moment ago.
	if err := s.Directory.Refresh(c.Context()); err != nil {
		return err
	}
	_, err = s.Directory.Get(count.Domain, directory.OverridesTable, id)
	if errors.Is(err, replica.ErrNotFound) {
		return notFound("this caller has no override of " + count.Limit)
	}
	if err != nil {
		return err
	}

	_, c.storedCaller = counts.SplitOverrideID(id)

	const noVersion = 0
	if err := s.Directory.Delete(c.Context(), count.Domain, directory.OverridesTable, id, noVersion); err != nil {
		return err
	}
	return c.respondEmpty()
}
