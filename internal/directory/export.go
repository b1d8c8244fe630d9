package directory

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/textio"
)

// Export is the rows that are in force in a directory, from its files and live.
type Export struct {
	tables []*Table
	// keys has the sorted keys of each table. Rows are looked up as they are written, and never copied.
	keys [][]string
}

// NewExport lists a directory's rows.
func NewExport(d *Directory) (*Export, error) {
	e := &Export{tables: d.Tables}
	for _, table := range d.Tables {
		keys, err := table.sortedKeys()
		if err != nil {
			return nil, err
		}
		e.keys = append(e.keys, keys)
	}
	return e, nil
}

func (t *Table) sortedKeys() ([]string, error) {
	keys := slices.Collect(maps.Keys(t.file.Load().rows))
	for stored := range t.live.All() {
		record := RecordOf(stored)
		if record.Gone {
			continue
		}
		key := t.Row(record).key()
		if key == "" {
			return nil, fmt.Errorf("%s has rows from when it was secret, whose ids are unknown; sync it again", t.Name)
		}
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// Write writes a directory file with one row a line, and secret ids as hashes.
// It is JSON, which is also YAML. No part of it loads without the rest.
func (e *Export) Write(w io.Writer) error {
	out := bufio.NewWriter(w) // It keeps its first error, and returns it from every later call.
	_, _ = out.WriteString("{")
	separator := "\n"
	for i, table := range e.tables {
		_, _ = fmt.Fprintf(out, "%s  %q: {", separator, table.Name)
		if err := table.writeRows(out, e.keys[i]); err != nil {
			return err
		}
		_, _ = out.WriteString("\n  }")
		separator = ",\n"
	}
	_, _ = out.WriteString("\n}\n")
	return out.Flush()
}

func (t *Table) writeRows(out io.Writer, keys []string) error {
	separator := "\n"
	for _, key := range keys {
		row := t.find(key, t.digestOfFileKey(key))
		if !row.Known() {
			continue
		}
		id, _ := jsontext.AppendQuote(nil, t.ID(row)) // An id is valid UTF-8.
		fields, err := json.Marshal(spellMinusOne(t.fieldsOf(row)), rowJSON)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%s    %s: %s", separator, escapeForYAML(id), escapeForYAML(fields)); err != nil {
			return err
		}
		separator = ",\n"
	}
	return nil
}

// spellMinusOne replaces each -1, which a file may not have, with MinusOne.
func spellMinusOne(fields map[string]any) map[string]any {
	for name, value := range fields {
		if value == int64(-1) || value == float64(-1) {
			fields[name] = jsontext.Value(MinusOne)
		}
	}
	return fields
}

// escapeForYAML escapes the characters that JSON allows in a string, and YAML refuses or takes for a line break.
// It also escapes separate accents, which a directory file may have only so.
func escapeForYAML(text []byte) []byte {
	escaped := make([]byte, 0, len(text))
	for _, char := range string(text) {
		previous, _ := utf8.DecodeLastRune(escaped)
		if char <= math.MaxUint16 && (!unicode.IsPrint(char) || textio.Combines(previous, char)) {
			escaped = fmt.Appendf(escaped, `\u%04x`, char)
		} else {
			escaped = utf8.AppendRune(escaped, char)
		}
	}
	return escaped
}
