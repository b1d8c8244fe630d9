package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/api/sheet"
	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/live"
	"github.com/turnike/turnike/internal/model"
)

// usageColumns are the keys of Usage. An import ignores allow and overridden.
var usageColumns = []sheet.Column{
	{Name: "limit", Required: true}, {Name: "kind"}, {Name: "caller", Type: directory.List}, {Name: "used", Type: directory.Int, Required: true},
	{Name: "allow"}, {Name: "overridden"}, {Name: "reset_at", Type: directory.Date},
}

const (
	columnLimit = iota
	columnKind
	columnCaller
	columnUsed
	columnAllow
	columnOverridden
	columnResetAt
)

// export reads every count before it answers, and gives its length, so that no part can pass for the whole.
func (s *server) export(c *call) error {
	query, err := c.query("domain", "limit", "format")
	if err != nil {
		return err
	}
	write, contentType := usageCSV, "text/csv; charset=utf-8"
	switch query.Get("format") {
	case "", "csv":
	case "jsonl":
		write, contentType = usageLines, "application/jsonl"
	default:
		return model.BadInput("format must be csv or jsonl")
	}
	c.takeTime()
	var usage []Usage
	err = s.Engine.Export(c.Context(), query.Get("domain"), query.Get("limit"), s.now(), func(u model.Usage) error {
		usage = append(usage, usageOf(u))
		return c.Context().Err()
	})
	if err != nil {
		return err
	}
	slices.SortFunc(usage, func(a, b Usage) int {
		return cmp.Or(cmp.Compare(a.Limit, b.Limit), slices.Compare(a.Caller, b.Caller), cmp.Compare(a.Kind, b.Kind))
	})
	var text bytes.Buffer
	if err := write(&text, usage); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Content-Length", strconv.Itoa(text.Len()))
	for chunk := range slices.Chunk(text.Bytes(), 1<<20) {
		_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(maxStall))
		_, _ = c.w.Write(chunk) // It fails only if the caller has gone.
	}
	return nil
}

func usageLines(text *bytes.Buffer, usage []Usage) error {
	for i := range usage {
		line, err := json.Marshal(&usage[i], lenient)
		if err != nil {
			return err
		}
		text.WriteString(sheet.Printable(string(line)) + "\n")
	}
	return nil
}

func usageCSV(text *bytes.Buffer, usage []Usage) error {
	w, cells := csv.NewWriter(text), make([]string, len(usageColumns))
	for i, column := range usageColumns {
		cells[i] = column.Name
	}
	_ = w.Write(cells) // Error reports a failure.
	for _, u := range usage {
		clear(cells)
		cells[columnLimit], cells[columnKind], cells[columnCaller] = u.Limit, u.Kind, sheet.ListCell(u.Caller)
		cells[columnUsed], cells[columnOverridden] = strconv.FormatInt(u.Used, 10), strconv.FormatBool(u.Overridden)
		if u.Allow != nil {
			cells[columnAllow] = strconv.FormatInt(*u.Allow, 10)
		}
		if !u.ResetAt.IsZero() {
			cells[columnResetAt] = u.ResetAt.Format(time.RFC3339Nano)
		}
		_ = w.Write(cells)
	}
	w.Flush()
	return w.Error()
}

// ImportAnswer says what an import did or, in a dry run, would do.
type ImportAnswer struct {
	Imported int `json:"imported"`
	// Ended counts the rows that were left out because their window is over.
	Ended  int  `json:"ended"`
	DryRun bool `json:"dry_run,omitzero"`
}

// importBatch bounds the programs that are in memory at once.
const importBatch = 1024

func (s *server) importUsage(c *call) error {
	var out ImportAnswer
	var add bool
	reader := sheet.Reader{Columns: usageColumns}
	query, err := c.query("domain", "add", "dry_run", "whole")
	if err := cmp.Or(err, flags(query, map[string]*bool{"add": &add, "dry_run": &out.DryRun, "whole": &reader.Whole})); err != nil {
		return err
	}
	// Once begun, an import does not stop halfway because its caller has gone.
	ctx, domain := context.WithoutCancel(c.Context()), query.Get("domain")
	if _, err := s.Engine.Adjust(ctx, domain, nil, true, s.now()); err != nil {
		return err
	}
	if err := s.loaded(domain); err != nil {
		return err
	}
	var rows []model.Adjustment
	var lines []int
	seen := map[string]int{}
	err = reader.Read(c.upload(), func(row *sheet.Row) error {
		a, err := adjustmentOf(row)
		if err != nil {
			return err
		}
		if a.Set = !add; a.ResetAt != 0 && a.ResetAt <= s.now() {
			out.Ended++
			return nil
		}
		key := s.countKey(domain, &a)
		if first := seen[key]; first != 0 {
			return row.Errorf("line %d has the same limit and caller", first)
		}
		seen[key], rows, lines = row.Line, append(rows, a), append(lines, row.Line)
		return nil
	})
	if err != nil {
		return err
	}
	// One time for all the rows, so that what was checked holds while they are applied.
	now := s.now()
	pass := func(dryRun bool) (done int, err error) {
		for batch := range slices.Chunk(rows, importBatch) {
			n, err := s.Engine.Adjust(ctx, domain, batch, dryRun, now)
			if done += n; err != nil {
				return done, err
			}
		}
		return done, nil
	}
	if out.Imported, err = pass(true); err == nil && !out.DryRun {
		out.Imported, err = pass(false)
	}
	c.note(zap.String("domain", domain), zap.Bool("add", add), zap.Bool("dry_run", out.DryRun), zap.Int("imported", out.Imported))
	if bad, ok := errors.AsType[model.InputError](err); ok {
		return model.BadInput("line %d: %v", lines[out.Imported], bad)
	} else if add && storeFailed(err) {
		return unavailable(fmt.Sprintf("the store failed at line %d, which may have been added; those before it were, and those after it were not", lines[out.Imported]))
	}
	return c.answer(out, err)
}

// loaded fails while a table is missing, since callers' windows may depend on it.
func (s *server) loaded(domain string) error {
	if s.Directory == nil {
		return nil
	}
	for _, t := range s.Directory.Status() {
		if t.Domain == domain && !t.Loaded {
			return fmt.Errorf("%s: %w; sync it before importing", t.Table, live.ErrNotLoaded)
		}
	}
	return nil
}

// ownKinds name a limit's own count, as an empty kind does.
var ownKinds = []string{"window", "bucket", "concurrent", "open", "cooldown", "penalty"}

// countKey is the same for two ways to name one count.
func (s *server) countKey(domain string, a *model.Adjustment) string {
	kind := a.Kind
	if slices.Contains(ownKinds, kind) {
		kind = ""
	}
	if id, err := s.Engine.OverrideID(domain, a.Limit, a.Caller); err == nil {
		return kind + " " + id
	}
	return fmt.Sprintf("%q %q %q", a.Limit, kind, a.Caller)
}

func adjustmentOf(row *sheet.Row) (model.Adjustment, error) {
	limit, limitErr := row.Text(columnLimit)
	kind, kindErr := row.Text(columnKind)
	caller, callerErr := row.List(columnCaller)
	used, usedErr := row.Count(columnUsed)
	resetAt, resetErr := row.Time(columnResetAt)
	a := model.Adjustment{Limit: limit, Kind: kind, Caller: caller, Used: used, ResetAt: millisOf(resetAt)}
	return a, cmp.Or(limitErr, kindErr, callerErr, usedErr, resetErr)
}
