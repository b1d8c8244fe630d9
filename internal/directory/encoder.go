package directory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxRecord is the size of the largest live row, in bytes: its id, and its fields' names and values.
const MaxRecord = 64 << 10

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

// Encode returns a record with a key and a body, or the row's first mistake.
func (e *Encoder) Encode(id string, cells []Cell) (Record, error) {
	e.err = nil
	e.reader.read(value{text: id}, value{kind: kindMap, members: func(visit func(name, v value)) {
		for _, c := range cells {
			name, v, err := e.cell(c)
			if err != nil {
				e.reader.fail(position{}, "%.64s: %v", name, err)
			}
			visit(value{text: name}, v)
		}
	}})
	r, err := e.draft.Record(id)
	if err != nil {
		e.reader.fail(position{}, "%v", err)
	} else if !utf8.ValidString(id) {
		e.reader.fail(position{}, "the id is not UTF-8")
	}
	body := append(make([]byte, 0, 256), r.Body...)
	for _, i := range e.byName {
		if chunk := e.draft.fields[i]; len(chunk) > 0 {
			body = appendChunk(appendChunk(body, e.draft.Fields[i].Name), chunk)
		}
	}
	if r.Body = string(body); len(body) > MaxRecord {
		e.reader.fail(position{}, "a row may have %d KiB at most", MaxRecord>>10)
	}
	return r, e.err
}

func (e *Encoder) cell(c Cell) (name string, v value, err error) {
	i := slices.Index(e.reader.declared, c.Name)
	if i < 0 && !c.JSON {
		i = slices.IndexFunc(e.reader.declared, func(name string) bool { return strings.EqualFold(name, c.Name) })
	}
	if i < 0 {
		// A name that may be a credential is shown only beside a plain value.
		if c.JSON && c.Text != "null" && !strings.HasPrefix(c.Text, "{") {
			v.kind = kindText
		}
		return c.Name, v, nil
	}
	f := e.draft.Fields[i]
	switch {
	case len(c.Text) > MaxRecord:
		err = fmt.Errorf("a row may have %d KiB at most", MaxRecord>>10)
	case !utf8.ValidString(c.Text):
		err = errors.New("the text is not UTF-8")
	case c.JSON:
		v, err = jsonValue(c.Text)
	default:
		if v = f.Type.cellValue(c.Text); f.Type == List && v.kind == kindText {
			err = errors.New(`a list is written {a,b} or ["a","b"]`)
		}
	}
	if f.Type == Date && lacksZone(v.text) {
		err = errors.New("the time has no zone; end it with Z or an offset such as +02:00")
	}
	return f.Name, v, err
}

func jsonValue(text string) (v value, err error) {
	if len(text) >= 2 && text[0] == '"' {
		unquoted, err := jsontext.AppendUnquote(nil, text)
		if err == nil {
			return value{kind: kindText, text: string(unquoted)}, nil
		}
	}
	err = readJSON(strings.NewReader(text), func(root value) { v = root.buffered() })
	if errors.Is(err, errEmpty) {
		err = errors.New("the value is missing")
	}
	return v, err
}

// Cells splits a JSON object into its members.
func Cells(object []byte) ([]Cell, error) {
	d := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true))
	if d.PeekKind() != '{' {
		return nil, errors.New(`a row is a JSON object, such as {"plan": "pro"}`)
	}
	var cells []Cell
	_, err := d.ReadToken()
	for err == nil && d.StackDepth() > 0 {
		var name jsontext.Token
		if name, err = d.ReadToken(); err == nil && name.Kind() == '"' {
			c := Cell{Name: name.String(), JSON: true}
			var raw jsontext.Value
			raw, err = d.ReadValue()
			c.Text = string(raw)
			cells = append(cells, c)
		}
	}
	if err == nil {
		if _, err = d.ReadToken(); errors.Is(err, io.EOF) {
			return cells, nil
		}
		return nil, errors.New("there is more after the row's end")
	}
	// The library's own text has the path to the mistake, which may hold a secret id.
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = bad.Err
	}
	return nil, fmt.Errorf("not valid JSON: %w", err)
}
