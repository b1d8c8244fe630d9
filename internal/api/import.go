package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/usage"
	"github.com/turnike/turnike/internal/usage/usagefile"
)

// ImportAnswer says what an import did or, in a dry run, would do.
type ImportAnswer struct {
	Imported int `json:"imported"`
	// Ended counts the rows that were left out because their window is over.
	Ended  int  `json:"ended"`
	DryRun bool `json:"dry_run,omitzero"`
}

// importUsage sets counts, or adds to them, from an upload with the columns of an export.
// It changes nothing until it has read and checked every row.
func (s *server) importUsage(c *call) error {
	domain, options, err := parseImportQuery(c)
	if err != nil {
		return err
	}
	counts, err := usage.Of(s.Engine, domain)
	if err != nil {
		return err
	}
	if err := s.requireTablesLoaded(domain); err != nil {
		return err
	}

	imp := usagefile.NewImporter(counts, options, s.nowMillis)
	defer imp.Close()
	err = imp.Read(c.uploadReader())
	if errors.Is(err, usagefile.ErrNotWhole) {
		return errNotWhole
	}
	if err != nil {
		return err
	}

	// Once it has begun, an import does not stop halfway because its client has gone.
	imported, err := imp.Apply(context.WithoutCancel(c.Context()))
	c.addAudit(
		zap.String("domain", domain),
		zap.Bool("add", options.Add),
		zap.Bool("dry_run", options.DryRun),
		zap.Int("imported", imported),
	)
	if rowErr, ok := errors.AsType[*usagefile.RowError](err); ok {
		return describeRowFailure(rowErr, options)
	}
	if err != nil {
		return err
	}
	return c.respond(ImportAnswer{Imported: imported, Ended: imp.Ended(), DryRun: options.DryRun})
}

// parseImportQuery returns the domain and the options of POST /v1/usage/import.
func parseImportQuery(c *call) (string, usagefile.Options, error) {
	query, err := c.parseQuery("domain", "add", "dry_run", "whole", "new_callers")
	if err != nil {
		return "", usagefile.Options{}, err
	}
	add, addErr := boolParam(query, "add")
	dryRun, dryRunErr := boolParam(query, "dry_run")
	whole, wholeErr := boolParam(query, "whole")
	newCallers, newCallersErr := boolParam(query, "new_callers")
	options := usagefile.Options{Add: add, DryRun: dryRun, Whole: whole, NewCallers: newCallers}
	return query.Get("domain"), options, cmp.Or(addErr, dryRunErr, wholeErr, newCallersErr)
}

// requireTablesLoaded fails while one of a domain's tables is not loaded, since a caller's window may depend on it.
func (s *server) requireTablesLoaded(domain string) error {
	if s.Directory == nil {
		return nil
	}
	for _, status := range s.Directory.Status() {
		if status.Domain == domain && !status.Loaded {
			return fmt.Errorf("%s: %w; sync it before importing", status.Table, replica.ErrNotLoaded)
		}
	}
	return nil
}

// describeRowFailure adds the upload's line to an error from Apply, where the client needs to know it.
func describeRowFailure(failure *usagefile.RowError, options usagefile.Options) error {
	line, err := failure.Line, failure.Err
	if inputErr, ok := errors.AsType[model.InputError](err); ok {
		return model.BadInput("line %d: %v", line, inputErr)
	}
	if options.Add && isStoreFailure(err) {
		return storeUnavailable(fmt.Sprintf("the store failed at line %d, which may have been added; "+
			"those before it were, and those after it were not", line))
	}
	return err
}
