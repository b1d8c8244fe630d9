package directory

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/textio"
)

// readJSON streams a document in UTF-8 to visit, and keeps no more of it in memory than one scalar.
func readJSON(r io.Reader, visit func(root input)) error {
	stream := newJSONStream(r)
	root := stream.next()
	if errors.Is(stream.err, io.EOF) {
		return errEmpty
	}
	if stream.err != nil {
		return stream.safeError()
	}

	visit(root)
	stream.skipToDepth(0)
	if stream.err != nil {
		return stream.safeError()
	}

	extra := stream.next()
	if stream.err == nil {
		return &syntaxError{at: extra.at, cause: "there is more after the document's end; all tables go in one object"}
	}
	if errors.Is(stream.err, io.EOF) {
		return nil
	}
	return stream.safeError()
}

// jsonStream turns JSON tokens into inputs. Once err is set, its methods do nothing.
type jsonStream struct {
	decoder *jsontext.Decoder
	lines   lineCounter
	// members is the method visitMembers, bound once so that no list or object allocates a closure.
	members func(visit func(key, member input))
	err     error
}

func newJSONStream(r io.Reader) *jsonStream {
	s := &jsonStream{lines: lineCounter{reader: r, line: 1}}
	// The loader finds repeated names itself. The decoder would keep a second copy of every id to do so.
	s.decoder = jsontext.NewDecoder(&s.lines, jsontext.AllowDuplicateNames(true))
	s.members = s.visitMembers
	return s
}

// safeError returns err without the decoder's path to a syntax error, which may hold a secret id.
func (s *jsonStream) safeError() error {
	invalid, ok := errors.AsType[*jsontext.SyntacticError](s.err)
	if !ok {
		return s.err
	}
	return &syntaxError{at: s.lines.advanceTo(invalid.ByteOffset), cause: "not valid JSON: " + invalid.Err.Error()}
}

// next reads a whole scalar, or the opening bracket of a list or an object.
func (s *jsonStream) next() input {
	if s.err != nil {
		return input{}
	}
	switch s.decoder.PeekKind() {
	case '{':
		return s.open(kindMap)
	case '[':
		return s.open(kindList)
	default:
		return s.scalar()
	}
}

func (s *jsonStream) open(container kind) input {
	_, s.err = s.decoder.ReadToken()
	bracket := s.decoder.InputOffset() - 1
	return input{kind: container, at: s.lines.advanceTo(bracket), members: s.members}
}

func (s *jsonStream) scalar() input {
	raw, err := s.decoder.ReadValue()
	if err != nil {
		s.err = err
		return input{}
	}

	at := s.lines.advanceTo(s.decoder.InputOffset() - int64(len(raw)))
	switch raw.Kind() {
	case '"':
		var buffer [128]byte
		text, _ := jsontext.AppendUnquote(buffer[:0], raw) // The decoder has checked it.
		return input{kind: kindText, text: string(text), at: at, lookalike: textio.Lookalike([]byte(raw))}
	case '0':
		return input{kind: kindNumber, text: string(raw), at: at}
	case 't', 'f':
		return input{kind: kindBool, text: string(raw), at: at}
	default:
		return input{kind: kindNull, at: at}
	}
}

// visitMembers reads the list or object that was opened last, to its end.
func (s *jsonStream) visitMembers(visit func(key, member input)) {
	depth := s.decoder.StackDepth()
	bracket, _ := s.decoder.StackIndex(depth)
	for s.err == nil && !s.atClosingBracket() {
		var key input
		if bracket == '{' {
			key = s.next()
		}
		member := s.next()
		if s.err != nil {
			return
		}
		visit(key, member)
		s.skipToDepth(depth) // visit need not have read the member's own members.
	}
	s.skipToDepth(depth - 1)
}

func (s *jsonStream) atClosingBracket() bool {
	next := s.decoder.PeekKind()
	return next == '}' || next == ']'
}

func (s *jsonStream) skipToDepth(depth int) {
	for s.err == nil && s.decoder.StackDepth() > depth {
		_, s.err = s.decoder.ReadToken()
		if s.err == nil {
			s.lines.advanceTo(s.decoder.InputOffset()) // This lets the counter forget the lines that are skipped.
		}
	}
}

// lineCounter is a reader that turns offsets into positions. The offsets must never go down,
// because it remembers only the line breaks that the decoder has read ahead.
type lineCounter struct {
	reader    io.Reader
	bytesRead int64
	// line is the number of the line that holds the last offset, and lineStart is that line's own offset.
	line      int
	lineStart int64
	// laterStarts has the offsets of the lines after it.
	laterStarts []int64
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.reader.Read(p)
	for line := range bytes.Lines(p[:n]) {
		c.bytesRead += int64(len(line))
		if line[len(line)-1] == '\n' {
			c.laterStarts = append(c.laterStarts, c.bytesRead)
		}
	}
	return n, err
}

// advanceTo returns the position of an offset.
func (c *lineCounter) advanceTo(offset int64) position {
	for len(c.laterStarts) > 0 && c.laterStarts[0] <= offset {
		c.line++
		c.lineStart = c.laterStarts[0]
		c.laterStarts = c.laterStarts[1:]
	}
	return position{Line: c.line, Column: int(offset-c.lineStart) + 1}
}
