package traffic

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnike/turnike/internal/traffic/wire"
)

const maxMistakes = 20

// Read checks all of a traffic file, plain or gzip, and returns its lines in order of start_time,
// with ties in the file's order. Its error lists the bad lines, and quotes no value from them.
func Read(name string, r io.Reader) (iter.Seq[*Line], error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 64<<10), wire.MaxSize+len("\r\n"))

	var lines []*Line
	var mistakes []error
	var scratch lineJSON
	number := 1
	for ; scanner.Scan() && scanner.Err() == nil; number++ {
		if len(bytes.TrimSpace(scanner.Bytes())) == 0 {
			continue
		}
		line := &Line{File: name, Number: number}
		if err := line.parse(scanner.Bytes(), &scratch); err == nil {
			lines = append(lines, line)
		} else if mistakes = append(mistakes, line.locate(err)); len(mistakes) == maxMistakes {
			mistakes = append(mistakes, fmt.Errorf("%s: stopped reading after %d bad lines; traffic has one JSON object on each line", name, maxMistakes))
			break
		}
	}
	if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		mistakes = append(mistakes, fmt.Errorf("%s:%d: the line is longer than %d MiB", name, number, wire.MaxSize>>20))
	} else if err != nil {
		mistakes = append(mistakes, fmt.Errorf("%s:%d: cannot read on: %w", name, number, err))
	}
	if mistakes != nil {
		return nil, errors.Join(mistakes...)
	}
	slices.SortFunc(lines, func(a, b *Line) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.Number-b.Number) })
	return slices.Values(lines), nil
}

func (l *Line) locate(err error) error { return fmt.Errorf("%s:%d: %w", l.File, l.Number, err) }
