package api

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/turnike/turnike/internal/bulk"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/sheet"
	"github.com/turnike/turnike/internal/usage"
	"github.com/turnike/turnike/internal/usage/usagefile"
)

// exportFormat is a value of the parameter format.
type exportFormat struct {
	contentType string
	// header is the first line, if the format has one.
	header string
	encode func(exportRow) ([]byte, error)
}

// exportRow is one line of an export. It marshals as a JSON object whose keys are the columns' names.
type exportRow interface {
	csvCells() []string
}

func parseExportFormat(name string, columns []string) (exportFormat, error) {
	switch name {
	case "", "csv":
		header := strings.Join(columns, ",") + "\n"
		return exportFormat{contentType: "text/csv; charset=utf-8", header: header, encode: newCSVEncoder()}, nil
	case "jsonl":
		return exportFormat{contentType: "application/jsonl", encode: encodeJSONLine}, nil
	default:
		return exportFormat{}, model.BadInput("format must be csv or jsonl")
	}
}

// exportUsage answers with every count that is in use. It spools them all before
// it answers, and sends Content-Length, so that no client can take a part for the whole.
func (s *server) exportUsage(c *call) error {
	query, err := c.parseQuery("domain", "limit", "format")
	if err != nil {
		return err
	}
	format, err := parseExportFormat(query.Get("format"), sheet.Names(usagefile.Columns))
	if err != nil {
		return err
	}

	counts, err := usage.Of(s.Engine, query.Get("domain"))
	if err != nil {
		return err
	}
	limit := query.Get("limit")

	c.disableWriteTimeout()
	var lines bulk.Spool
	defer lines.Close()
	err = counts.Export(c.Context(), limit, s.nowMillis(), func(count model.Usage) error {
		row := newUsage(count)
		line, err := format.encode(&row)
		lines.Add(sortKey(row.Limit, row.Caller, row.Kind), line)
		return cmp.Or(err, c.Context().Err())
	})
	if err != nil {
		return err
	}
	return writeExport(c.writer, format, &lines)
}

// sortKey orders rows by limit, then by each part of the caller, and then by last.
func sortKey(limit string, caller []string, last string) []byte {
	var key []byte
	for _, part := range slices.Concat([]string{limit}, caller, []string{last}) {
		// The end of a part sorts before any byte in one, a NUL included.
		key = append(key, strings.ReplaceAll(part, "\x00", "\x00\x01")...)
		key = append(key, 0, 0)
	}
	return key
}

// distinct yields the first line of each key, since a scan may meet a count twice.
func distinct(lines *bulk.Spool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var previous []byte
		for key, line := range lines.All {
			if !bytes.Equal(key, previous) && !yield(line) {
				return
			}
			previous = append(previous[:0], key...)
		}
	}
}

// writeExport answers with a body that may take any time to send, so long as no part takes more than maxStall.
func writeExport(w http.ResponseWriter, format exportFormat, lines *bulk.Spool) error {
	size := len(format.header)
	for line := range distinct(lines) {
		size += len(line)
	}
	if err := lines.Err(); err != nil {
		return err
	}
	w.Header().Set("Content-Type", format.contentType)
	w.Header().Set("Content-Length", strconv.Itoa(size))

	// After a failure from here on, the body is shorter than its length, which tells the client.
	body := bufio.NewWriterSize(patientWriter{w}, 64<<10)
	_, _ = body.WriteString(format.header)
	for line := range distinct(lines) {
		if _, err := body.Write(line); err != nil {
			break
		}
	}
	_ = body.Flush()
	return nil
}

// patientWriter allows each write maxStall.
type patientWriter struct{ w http.ResponseWriter }

func (p patientWriter) Write(part []byte) (int, error) {
	// Only a test's recorder has no deadlines.
	_ = http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(maxStall))
	return p.w.Write(part)
}

func encodeJSONLine(row exportRow) ([]byte, error) {
	line, err := json.Marshal(row, allowInvalidUTF8)
	return []byte(sheet.Printable(string(line)) + "\n"), err
}

// newCSVEncoder returns a function that encodes a row as a line, which is good until its next call.
func newCSVEncoder() func(exportRow) ([]byte, error) {
	var line bytes.Buffer
	writer := csv.NewWriter(&line)
	return func(row exportRow) ([]byte, error) {
		line.Reset()
		_ = writer.Write(row.csvCells()) // writer.Error reports any failure.
		writer.Flush()
		return line.Bytes(), writer.Error()
	}
}

func (row *Usage) csvCells() []string {
	cells := make([]string, len(usagefile.Columns))
	cells[usagefile.ColumnLimit] = row.Limit
	cells[usagefile.ColumnKind] = row.Kind
	cells[usagefile.ColumnCaller] = sheet.ListCell(row.Caller)
	cells[usagefile.ColumnUsed] = strconv.FormatInt(row.Used, 10)
	cells[usagefile.ColumnOverridden] = strconv.FormatBool(row.Overridden)
	if row.Allow != nil {
		cells[usagefile.ColumnAllow] = strconv.FormatInt(*row.Allow, 10)
	}
	if !row.ResetAt.IsZero() {
		cells[usagefile.ColumnResetAt] = row.ResetAt.Format(time.RFC3339Nano)
	}
	return cells
}
