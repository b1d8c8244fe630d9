package api

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/usage"
)

func (s *server) listOverrides(c *call) error {
	query, err := c.parseQuery("domain")
	if err != nil {
		return err
	}
	domain := query.Get("domain")
	counts, ids, err := s.overrideIDs(domain)
	if err != nil {
		return err
	}
	overrides, err := s.readOverrides(domain, counts, ids)
	if err != nil {
		return err
	}
	return c.respond(OverridesAnswer{Overrides: overrides})
}

// FindOverridesCall is the body of POST /v1/overrides/find.
type FindOverridesCall struct {
	Domain string `json:"domain"`
	// Caller is as in UsageCall, so "" stands for the counts that everyone shares. Nil selects every override.
	Caller *string `json:"caller,omitzero"`
	// Max is the most overrides to answer with. Nil sets no bound.
	Max *int `json:"max,omitzero"`
}

// FoundOverrides has the first overrides that a FindOverridesCall selects, and says how many it selects in all.
type FoundOverrides struct {
	Overrides []ShownOverride `json:"overrides"`
	Total     int             `json:"total"`
}

func (s *server) findOverrides(c *call) error {
	var input FindOverridesCall
	if err := c.readJSON(&input); err != nil {
		return err
	}
	if input.Max != nil && *input.Max < 0 {
		return model.BadInput("max must be 0 or more")
	}
	counts, ids, err := s.overrideIDs(input.Domain)
	if err != nil {
		return err
	}

	if input.Caller != nil {
		ids = keepCallersOverrides(counts, ids, *input.Caller)
	}
	total := len(ids)
	if input.Max != nil {
		ids = ids[:min(total, *input.Max)]
	}
	overrides, err := s.readOverrides(input.Domain, counts, ids)
	if err != nil {
		return err
	}
	return c.respond(FoundOverrides{Overrides: overrides, Total: total})
}

// keepCallersOverrides removes the ids of other callers' overrides.
func keepCallersOverrides(counts *usage.Counts, ids []string, caller string) []string {
	isCaller := counts.Matcher(caller)
	return slices.DeleteFunc(ids, func(id string) bool {
		_, storedCaller, _ := strings.Cut(id, ":")
		if caller == "" {
			return storedCaller != ""
		}
		limit, _ := counts.SplitOverrideID(id)
		return !isCaller(limit, storedCaller)
	})
}

// overrideIDs returns a domain's counts, and the ids of its overrides.
func (s *server) overrideIDs(domain string) (*usage.Counts, []string, error) {
	if s.Directory == nil {
		return nil, nil, errNoDirectory
	}
	ids, err := s.Directory.OverrideIDs(domain)
	if err != nil {
		return nil, nil, err
	}
	counts, err := usage.Of(s.Engine, domain)
	return counts, ids, err
}

func (s *server) readOverrides(domain string, counts *usage.Counts, ids []string) ([]ShownOverride, error) {
	var overrides []ShownOverride
	for _, id := range ids {
		row, err := s.Directory.Get(domain, directory.OverridesTable, id)
		if errors.Is(err, replica.ErrNotFound) {
			continue // It has just ended.
		}
		if err != nil {
			return nil, err
		}
		var fields overrideFields
		if err := json.Unmarshal(row.Fields, &fields); err != nil {
			return nil, err
		}

		limit, caller := counts.SplitOverrideID(id)
		overrides = append(overrides, Override{
			Count:  Count{Domain: domain, Limit: limit, Caller: caller},
			Allow:  fields.Allow,
			Rate:   fields.Rate,
			Until:  row.Expires.UTC(),
			Reason: fields.Reason,
		}.shown())
	}
	return overrides, nil
}
