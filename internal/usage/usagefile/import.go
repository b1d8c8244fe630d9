package usagefile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/turnike/turnike/internal/bulk"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/sheet"
	"github.com/turnike/turnike/internal/usage"
)

// importBatch is how many counts are set at a time. Redis takes about 0.3 ms over them, and decisions wait meanwhile.
const importBatch = 32

// ErrNotWhole refuses to add the counts of an upload that may have been cut short.
var ErrNotWhole = errors.New("nothing shows that the input is complete")

// RowError is a failure to check or to apply one row.
type RowError struct {
	Line int
	Err  error
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *RowError) Unwrap() error { return e.Err }

// Options say how to import.
type Options struct {
	// Add is set if rows are added to the counts. Otherwise they replace the counts.
	Add    bool
	DryRun bool
	// Whole is set if the client vouches that the upload is complete.
	Whole bool
	// NewCallers admits callers that the directory lacks.
	NewCallers bool
}

// Importer is one import in progress. Call Read, then Apply, and then Close.
type Importer struct {
	options Options
	counts  *usage.Counts
	now     func() int64

	// rows has each importRow, in the upload's order.
	rows bulk.Spool
	// keys has each row's line under its countKey, so that a repeat can be refused.
	keys bulk.Spool
	// ended counts the rows whose window is already over.
	ended int
}

// NewImporter starts an import into a domain's counts. now returns the time in Unix milliseconds.
func NewImporter(counts *usage.Counts, options Options, now func() int64) *Importer {
	return &Importer{options: options, counts: counts, now: now}
}

// Ended returns how many rows Read has left out because their window is over.
func (imp *Importer) Ended() int {
	return imp.ended
}

// Close frees the rows.
func (imp *Importer) Close() {
	imp.rows.Close()
	imp.keys.Close()
}

// importRow is an adjustment, and the line of the upload that it came from.
type importRow struct {
	line int
	model.Adjustment
}

// encode returns the row's numbers in binary, and then each of its texts after its length.
func (r *importRow) encode() []byte {
	var record []byte
	for _, number := range []int64{int64(r.line), r.Used, r.ResetAt} {
		record = binary.AppendVarint(record, number)
	}
	for _, text := range append([]string{r.Limit, r.Kind}, r.Caller...) {
		record = append(binary.AppendVarint(record, int64(len(text))), text...)
	}
	return record
}

// decodeImportRow reads what encode wrote. That does not include Set.
func decodeImportRow(record []byte) importRow {
	number := func() int64 {
		value, size := binary.Varint(record)
		record = record[size:]
		return value
	}
	var r importRow
	r.line = int(number())
	r.Used = number()
	r.ResetAt = number()

	var texts []string
	for len(record) > 0 {
		length := number()
		texts = append(texts, string(record[:length]))
		record = record[length:]
	}
	r.Limit, r.Kind, r.Caller = texts[0], texts[1], texts[2:]
	return r
}

// Read collects the adjustments of an upload.
func (imp *Importer) Read(upload io.Reader) error {
	reader := sheet.Reader{Columns: Columns, Whole: imp.options.Whole}
	if err := reader.Read(upload, imp.addRow); err != nil {
		return err
	}
	if reader.LastCellLooksCut() {
		return model.BadInput("the input stops in mid-cell, so it may have been cut off; " +
			"a whole file ends with a line break")
	}
	if err := imp.checkRepeats(); err != nil {
		return err
	}
	// Counts that were set from a part of the data can be set again from all of it. Added ones would be added twice.
	if imp.options.Add && !reader.Whole {
		return ErrNotWhole
	}
	return nil
}

// checkRepeats fails if two rows are for one count.
func (imp *Importer) checkRepeats() error {
	var previousKey, previousLine []byte
	for key, line := range imp.keys.All {
		if bytes.Equal(key, previousKey) {
			return model.BadInput("line %s: line %s has the same values in the columns limit and caller", line, previousLine)
		}
		previousKey = append(previousKey[:0], key...)
		previousLine = append(previousLine[:0], line...)
	}
	return imp.keys.Err()
}

func (imp *Importer) addRow(row *sheet.Row) error {
	adjustment, err := parseAdjustment(row)
	if err != nil {
		return err
	}
	if adjustment.ResetAt != 0 && adjustment.ResetAt <= imp.now() {
		imp.ended++
		return nil
	}

	imp.keys.Add([]byte(imp.countKey(&adjustment)), []byte(strconv.Itoa(row.Line)))
	imp.rows.Add(nil, (&importRow{line: row.Line, Adjustment: adjustment}).encode())
	return nil
}

func parseAdjustment(row *sheet.Row) (model.Adjustment, error) {
	limit, limitErr := row.Text(ColumnLimit)
	kind, kindErr := row.Text(ColumnKind)
	caller, callerErr := row.List(ColumnCaller)
	used, usedErr := row.Count(ColumnUsed)
	resetAt, resetErr := row.Time(ColumnResetAt)
	if firstErr := cmp.Or(limitErr, kindErr, callerErr, usedErr, resetErr); firstErr != nil {
		return model.Adjustment{}, firstErr
	}
	adjustment := model.Adjustment{Limit: limit, Kind: kind, Caller: caller, Used: used}
	if !resetAt.IsZero() {
		adjustment.ResetAt = max(resetAt.UnixMilli(), 1) // 0 would mean no time at all.
	}
	return adjustment, nil
}

// countKey identifies the count that a row is for. It is the same for
// two spellings of one count, such as a caller's key in the clear and its hash.
func (imp *Importer) countKey(adjustment *model.Adjustment) string {
	kind := adjustment.Kind
	if policy.IsUsageName(kind) {
		kind = "" // Both name the limit's own count.
	}

	caller, err := imp.counts.StoredCaller(adjustment.Limit, adjustment.Caller)
	if err != nil {
		caller = adjustment.Caller // The row is wrong, which Apply reports later.
	}
	return fmt.Sprintf("%q %q %q", adjustment.Limit, kind, caller)
}

// Apply checks every adjustment and then, unless this is a dry run, makes them.
// It returns how many it got through.
func (imp *Importer) Apply(ctx context.Context) (int, error) {
	// All rows get the same time, so that what was checked still holds when it is applied.
	now := imp.now()

	const checkOnly, write = true, false
	checked, err := imp.adjustAll(ctx, checkOnly, now)
	if err != nil || imp.options.DryRun {
		return checked, err
	}
	return imp.adjustAll(ctx, write, now)
}

func (imp *Importer) adjustAll(ctx context.Context, dryRun bool, now int64) (int, error) {
	checksNames := dryRun && !imp.options.NewCallers
	total := 0
	for lines, batch := range imp.batches {
		done, err := imp.counts.Adjust(ctx, batch, dryRun, now)
		for i := 0; checksNames && i < done; i++ {
			if err := imp.counts.CheckNames(batch[i].Limit, batch[i].Caller); err != nil {
				return total, &RowError{Line: lines[i], Err: err}
			}
		}
		total += done
		if err != nil {
			return total, &RowError{Line: lines[done], Err: err}
		}
	}
	return total, imp.rows.Err()
}

// batches yields the adjustments, importBatch at a time, with the line of each.
func (imp *Importer) batches(yield func(lines []int, batch []model.Adjustment) bool) {
	var lines []int
	var batch []model.Adjustment
	for _, record := range imp.rows.All {
		row := decodeImportRow(record)
		row.Set = !imp.options.Add
		lines, batch = append(lines, row.line), append(batch, row.Adjustment)
		if len(batch) < importBatch {
			continue
		}
		if !yield(lines, batch) {
			return
		}
		lines, batch = lines[:0], batch[:0]
	}
	yield(lines, batch)
}
