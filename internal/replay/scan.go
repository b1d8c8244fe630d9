package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/textio"
)

const (
	fileReadBuffer = 64 << 10
	// maxLineSize includes the line's ending.
	maxLineSize = jsonapi.MaxSize + len("\r\n")

	gzipMagic     = "\x1f\x8b"
	byteOrderMark = "\ufeff"
)

var errTooLong = fmt.Errorf("the line is longer than %d MiB", jsonapi.MaxSize>>20)

// scanner cuts a file, plain or gzip, into lines of UTF-8. Unlike a bufio.Scanner, it goes on after a line that is too
// long, and it never holds more of that line than maxLineSize.
type scanner struct {
	reader *bufio.Reader
	buffer []byte
	atEOF  bool

	// number, text and tooLong describe the line that scan found. text has no space around it, is good until the
	// next scan, and is nil if the line is too long.
	number  int
	text    []byte
	tooLong bool

	// err is what stopped the scanner before the end of the file, if anything did.
	err error
}

func newScanner(file io.Reader) (*scanner, error) {
	buffered := bufio.NewReaderSize(file, fileReadBuffer)
	var content io.Reader = buffered
	if magic, _ := buffered.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		content = unzipped
	}
	return &scanner{reader: bufio.NewReader(textio.NewReader(content))}, nil
}

// scan moves to the next line that is not blank. It returns false at the end of the file, or after an error.
func (s *scanner) scan() bool {
	for !s.atEOF {
		s.number++
		if err := s.readLine(); err != nil {
			s.err = fmt.Errorf("cannot read on: %w", err)
			return false
		}

		// Files that were joined keep their byte order marks.
		s.text = bytes.TrimSpace(bytes.TrimPrefix(s.buffer, []byte(byteOrderMark)))
		if s.number == 1 && lineAfterCR.Match(s.text) {
			s.err = errors.New("the lines end in a carriage return alone; save the file with LF or CRLF")
			return false
		}
		if s.tooLong {
			s.text = nil
			return true
		}
		if len(s.text) > 0 {
			return true
		}
	}
	return false
}

// readLine reads to the end of a line, and keeps as much of it in the buffer as fits in maxLineSize.
func (s *scanner) readLine() error {
	s.buffer = s.buffer[:0]
	s.tooLong = false
	for {
		piece, err := s.reader.ReadSlice('\n')
		if len(s.buffer)+len(piece) > maxLineSize {
			s.tooLong = true
		}
		if !s.tooLong {
			s.buffer = append(s.buffer, piece...)
		}

		if errors.Is(err, io.EOF) {
			s.atEOF = true
			return nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// lineAfterCR matches where one line is really several, each of which ends in a carriage return alone.
// Lines of traffic open with a brace, and lines of text logs with a bracket or an address.
var lineAfterCR = regexp.MustCompile(`\r[{\[\d]`)
