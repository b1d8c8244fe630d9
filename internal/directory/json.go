package directory

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// readJSON streams a document to visit, and keeps no more of it than one value.
func readJSON(r io.Reader, visit func(value)) error {
	d := &jsonDocument{lines: lineCounter{r: r, line: 1}}
	// The loader finds repeated names itself, and the decoder would keep every id to do so.
	d.decoder = jsontext.NewDecoder(&d.lines, jsontext.AllowDuplicateNames(true))
	d.members = d.walk
	root := d.next()
	if errors.Is(d.err, io.EOF) {
		return errEmpty
	}
	if d.err == nil {
		visit(root)
		d.skipTo(0)
	}
	if d.err == nil {
		if extra := d.next(); d.err == nil {
			return &syntaxError{extra.at, "there is more after the document's end; all tables go in one object"}
		} else if errors.Is(d.err, io.EOF) {
			return nil
		}
	}
	// The library's own text has the path to the mistake, which may hold a secret id.
	if bad, ok := errors.AsType[*jsontext.SyntacticError](d.err); ok {
		return &syntaxError{d.lines.position(bad.ByteOffset), "not valid JSON: " + bad.Err.Error()}
	}
	return d.err
}

type jsonDocument struct {
	decoder *jsontext.Decoder
	lines   lineCounter
	members func(func(key, member value))
	err     error
}

func (d *jsonDocument) next() value {
	if d.err != nil {
		return value{}
	}
	if open := d.decoder.PeekKind(); open == '{' || open == '[' {
		_, d.err = d.decoder.ReadToken()
		v := value{kind: kindMap, at: d.lines.position(d.decoder.InputOffset() - 1), members: d.members}
		if open == '[' {
			v.kind = kindList
		}
		return v
	}
	var raw jsontext.Value
	if raw, d.err = d.decoder.ReadValue(); d.err != nil {
		return value{}
	}
	v := value{at: d.lines.position(d.decoder.InputOffset() - int64(len(raw)))}
	switch raw.Kind() {
	case '"':
		var small [128]byte
		text, _ := jsontext.AppendUnquote(small[:0], raw) // The decoder has checked it.
		v.kind, v.text = kindText, string(text)
	case '0':
		v.kind, v.text = kindNumber, string(raw)
	case 't', 'f':
		v.kind, v.text = kindBool, string(raw)
	default:
	}
	return v
}

// walk visits the members of the list or object that was opened last.
func (d *jsonDocument) walk(visit func(key, member value)) {
	depth := d.decoder.StackDepth()
	open, _ := d.decoder.StackIndex(depth)
	for d.err == nil && d.decoder.PeekKind() != '}' && d.decoder.PeekKind() != ']' {
		var key value
		if open == '{' {
			key = d.next()
		}
		if member := d.next(); d.err == nil {
			visit(key, member)
			d.skipTo(depth)
		}
	}
	d.skipTo(depth - 1)
}

func (d *jsonDocument) skipTo(depth int) {
	for d.err == nil && d.decoder.StackDepth() > depth {
		if _, d.err = d.decoder.ReadToken(); d.err == nil {
			d.lines.position(d.decoder.InputOffset())
		}
	}
}

// lineCounter turns rising offsets into positions, and remembers only the line ends that lie ahead.
type lineCounter struct {
	r           io.Reader
	ends        []int64
	read, start int64
	line        int
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	for line := range bytes.Lines(p[:n]) {
		if c.read += int64(len(line)); line[len(line)-1] == '\n' {
			c.ends = append(c.ends, c.read)
		}
	}
	return n, err
}

func (c *lineCounter) position(offset int64) position {
	for len(c.ends) > 0 && c.ends[0] <= offset {
		c.line, c.start, c.ends = c.line+1, c.ends[0], c.ends[1:]
	}
	return position{c.line, int(offset-c.start) + 1}
}
