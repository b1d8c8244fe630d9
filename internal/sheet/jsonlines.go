package sheet

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/textio"
)

// jsonLineReader reads each line as one flat JSON object. It keeps the memory that lines share.
type jsonLineReader struct {
	*Reader
	decoder jsontext.Decoder
	// given says which columns the current line has named, even if only with null.
	given []bool
}

func (r *Reader) readJSONLines(text *bufio.Reader) error {
	lines := jsonLineReader{Reader: r, given: make([]bool, len(r.Columns))}
	for lineNumber := 1; ; lineNumber++ {
		line, err := text.ReadBytes('\n')
		atEOF := errors.Is(err, io.EOF)
		if err != nil && !atEOF {
			return err
		}
		if err := lines.readLine(lineNumber, bytes.TrimSpace(line)); err != nil {
			return err
		}
		if atEOF {
			return nil
		}
	}
}

// readLine reads a trimmed line, which is blank, the line End, or a row.
func (r *jsonLineReader) readLine(lineNumber int, line []byte) error {
	if len(line) == 0 {
		return nil
	}
	if err := r.beginRow(lineNumber); err != nil {
		return err
	}
	if string(line) == End {
		r.markEnd()
		return nil
	}

	err := r.readObject(line)
	// The library's full message has the path to the mistake, and a key in that path may be a credential.
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return r.row.Errorf("not valid JSON at byte %d: %v; each line is one whole object", syntax.ByteOffset+1, syntax.Err)
	}
	return err
}

func (r *jsonLineReader) readObject(line []byte) error {
	r.decoder.Reset(bytes.NewBuffer(line), jsontext.AllowDuplicateNames(true)) // setMember finds duplicates.
	clear(r.given)

	if first, err := r.decoder.ReadToken(); err != nil || first.Kind() != '{' {
		return r.row.Errorf("not a JSON object")
	}
	for {
		token, err := r.decoder.ReadToken()
		if err != nil {
			return err
		}
		if token.Kind() == '}' {
			break
		}
		name := token.String()
		value, err := r.decoder.ReadValue()
		if err != nil {
			return err
		}
		if err := r.setMember(name, value); err != nil {
			return err
		}
	}

	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return r.row.Errorf("there is more after the object; each has a line of its own, which ends with LF or CRLF")
	}
	return r.finishRow()
}

// setMember copies one member of the object into the row. A null leaves its column with no value.
func (r *jsonLineReader) setMember(name string, value jsontext.Value) error {
	column := r.columnIndex(name)
	switch {
	case column == noColumn && value.Kind() == '{':
		// The name is not quoted: the key of an object may be a credential, as it is in a directory file.
		return r.row.Errorf("a line is one flat object, with the keys: %s", r.columnList())
	case column == noColumn:
		return r.row.Errorf("unknown field %.64q; the fields are: %s", name, r.columnList())
	case r.given[column]:
		return r.row.Errorf("%s is given twice", r.Columns[column].Name)
	}

	if r.Columns[column].IsID {
		if found := textio.Lookalike([]byte(value)); found != "" {
			return r.row.Errorf("%s holds %s; %s", r.Columns[column].Name, found, lookalikeHint)
		}
	}

	r.given[column] = true
	r.named[column] = true
	if value.Kind() != 'n' {
		r.row.Values[column] = append(r.row.Values[column], value...)
	}
	return nil
}
