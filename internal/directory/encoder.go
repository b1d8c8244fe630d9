package directory

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxRow is the size of the largest live row, in bytes: its id, and its fields as JSON.
const MaxRow = 64 << 10

// Encoder types live rows by the rules of a file's. Its errors never hold a secret id. It is for one goroutine.
type Encoder struct {
	draft  *draft
	reader *tableReader
	byName []int
	err    error
}

// NewEncoder returns an encoder for one table.
func NewEncoder(s *Schema) *Encoder {
	e := &Encoder{draft: newDraft(s)}
	e.reader = newTableReader([]*draft{e.draft}, func(_ position, format string, args ...any) {
		if e.err == nil {
			e.err = fmt.Errorf(format, args...)
		}
	})
	for i := range s.Fields {
		e.byName = append(e.byName, i)
	}
	slices.SortFunc(e.byName, func(a, b int) int { return strings.Compare(s.Fields[a].Name, s.Fields[b].Name) })
	return e
}

// Encode returns a record with a key and a body, or the row's first mistake. Fields is a JSON object, or empty.
func (e *Encoder) Encode(id string, fields []byte) (Record, error) {
	r, err := e.draft.Record(id)
	switch {
	case err != nil:
		return r, err
	case !utf8.ValidString(id):
		return r, errors.New("an id is not UTF-8")
	case len(id)+len(fields) > MaxRow:
		return r, fmt.Errorf("a row may have %d KiB at most", MaxRow>>10)
	case len(fields) == 0:
		fields = []byte("{}")
	}
	e.err = nil
	if err := readJSON(bytes.NewReader(fields), func(row value) { e.reader.read(value{text: id}, row) }); errors.Is(err, errEmpty) {
		return r, errors.New("a row with no fields is written {}")
	} else if err != nil {
		return r, err
	}
	body := append(make([]byte, 0, 256), r.Body...)
	for _, i := range e.byName {
		if chunk := e.draft.fields[i]; len(chunk) > 0 {
			body = appendChunk(appendChunk(body, e.draft.Fields[i].Name), chunk)
		}
	}
	r.Body = string(body)
	return r, e.err
}

// ParseVersion reads a row's version: a whole number, or an RFC 3339 time, which counts in microseconds. Empty text is 0, no version.
func ParseVersion(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if at, notTime := time.Parse(time.RFC3339, text); notTime == nil {
		n, err = at.UnixMicro(), nil
	}
	if text != "" && (err != nil || n < 0) {
		return 0, errors.New("a version must be a whole number from 0, or a time with a zone, such as 2026-01-31T12:00:00Z")
	}
	return n, nil
}
