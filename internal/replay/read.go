package replay

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/replay/accesslog"
)

// maxMistakes is how many bad lines of one written file are reported.
const maxMistakes = 20

// Reader checks any number of files and merges their lines in order of time. Its memory is bounded: what does not fit
// goes to a temporary file. Its errors quote no value from a line, since any value may be a credential.
//
// Call Read for each file, then Check, then Lines, and at last Close.
type Reader struct {
	// Count is the number of lines to replay, and First and Last are their earliest and latest Start.
	Count, First, Last int64
	// Unreadable has the damaged lines of logs and recordings.
	Unreadable Tally
	// Ignored has the lines of logs that are sound but hold no request, such as a proxy's own messages.
	Ignored Tally
	// Dropped is the number of lines that recordings say they lack.
	Dropped int64
	// Forwarded is the number of logged requests whose client may be a proxy.
	Forwarded int64

	parser *parser
	sorter sorter
}

// NewReader returns a reader that tells access logs from other traffic by their lines, unless logConfig says how to
// read logs.
func NewReader(logConfig accesslog.Config) (*Reader, error) {
	logs, err := accesslog.New(logConfig)
	if err != nil {
		return nil, err
	}
	return &Reader{parser: newParser(logs), sorter: sorter{chunkSize: defaultChunkSize}}, nil
}

// trafficFile is the state of one file that is being read.
type trafficFile struct {
	name    string
	scanner *scanner

	// The first line that holds a request, in any format, decides the file's format.
	format      Format
	formatKnown bool
	// preamble counts the lines before that one. What they are depends on the format.
	preamble Cause

	// mistakes has an error for each bad line of written traffic.
	mistakes []error
}

// Read adds the lines of a file, plain or gzip. A bad line in written traffic is an error. In a log or a recording it
// is only counted.
func (r *Reader) Read(name string, content io.Reader) error {
	scanner, err := newScanner(content)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	file := &trafficFile{name: name, scanner: scanner}
	err = r.readLines(file)
	return errors.Join(append(file.mistakes, err)...)
}

// readLines reads a file to its end. It returns only an error that stops the reading, and not the file's mistakes.
func (r *Reader) readLines(file *trafficFile) error {
	for file.scanner.scan() {
		if err := r.readLine(file); err != nil {
			return err
		}
	}

	if err := file.scanner.err; err != nil {
		return fmt.Errorf("%s:%d: %w", file.name, file.scanner.number, err)
	}
	if !file.formatKnown && file.preamble.Count > 0 {
		return fmt.Errorf("%s: no line is traffic, or from an access log in a default format; "+
			"JSON needs one object on each line, and for another format, see --text-format and --map", file.name)
	}
	return nil
}

// readLine takes the line that the file's scanner is at.
func (r *Reader) readLine(file *trafficFile) error {
	scanner := file.scanner
	if !file.formatKnown && !scanner.tooLong {
		file.format, file.formatKnown = r.parser.detectFormat(scanner.text)
		if file.formatKnown {
			r.countPreamble(file)
		}
	}

	line := parsedLine{Line: Line{File: file.name, Number: scanner.number, Format: file.format}}
	if !file.formatKnown {
		file.preamble.add(&line.Line)
	}
	if scanner.tooLong {
		return r.reject(file, &line.Line, errTooLong)
	}
	if err := r.parser.parse(scanner.text, file.format, &line); err != nil {
		return r.reject(file, &line.Line, err)
	}
	return r.accept(&line)
}

// countPreamble deals with the lines before a file's first request, once that has shown the format. They have been
// taken for mistakes so far, which is right only in written traffic: a log opens with the proxy's own messages, and
// `tail` can cut a recording's first line.
func (r *Reader) countPreamble(file *trafficFile) {
	if file.preamble.Count == 0 || file.format == Written {
		return
	}
	file.mistakes = nil
	if file.format == AccessLog {
		r.Ignored.addAll(accesslog.ErrOther.Error(), file.preamble)
	} else {
		r.Unreadable.addAll("not a recorded line", file.preamble)
	}
}

// reject counts a line that cannot be replayed, or notes it as a mistake. It returns an error if reading must stop.
func (r *Reader) reject(file *trafficFile, line *Line, cause error) error {
	if _, tooNew := errors.AsType[recording.NewerError](cause); tooNew {
		return line.locate(cause)
	}

	switch {
	case holdsNoRequest(cause):
		r.Ignored.Add(cause.Error(), line)
	case line.Format != Written:
		r.Unreadable.Add(cause.Error(), line)
	case len(file.mistakes) < maxMistakes:
		file.mistakes = append(file.mistakes, line.locate(cause))
	case file.formatKnown: // Until it is known, these lines may be a log's long preamble.
		return fmt.Errorf("%s: stopped reading after %d bad lines; traffic has one JSON object on each line",
			file.name, maxMistakes)
	}
	return nil
}

// holdsNoRequest reports whether an error is that of a log's line which is sound, but has nothing to replay.
func holdsNoRequest(err error) bool {
	return errors.Is(err, accesslog.ErrOther) ||
		errors.Is(err, accesslog.ErrNotHTTP) ||
		errors.Is(err, accesslog.ErrNotAsked)
}

// accept counts a good line, and hands it to the sorter unless it is a recording's gap.
func (r *Reader) accept(line *parsedLine) error {
	r.Dropped += line.dropped
	if line.dropped > 0 {
		return nil
	}

	if line.forwarded {
		r.Forwarded++
	}
	if r.Count == 0 || line.Start < r.First {
		r.First = line.Start
	}
	r.Last = max(r.Last, line.Start)
	r.Count++

	if err := r.sorter.add(&line.Line); err != nil {
		return line.locate(err)
	}
	return nil
}

// Check returns an error if what was read cannot be what the user meant: it has no request, or no line of a log
// has a field that the user named.
func (r *Reader) Check() error {
	if r.Count == 0 && len(r.Unreadable)+len(r.Ignored) > 0 {
		return fmt.Errorf("no line holds a request that can be read; "+
			"for a format of your own, see --text-format and --map\n%s%s", r.Unreadable, r.Ignored)
	}
	if r.Count == 0 {
		return errors.New("the traffic is empty, which is often a failed export")
	}
	if unseen := r.parser.logs.Unseen(); len(unseen) > 0 {
		return fmt.Errorf("no line of an access log has the field %s", strings.Join(unseen, ", or "))
	}
	return nil
}

// Lines gives the lines in order of time, and lines of one time in the order read. It can be ranged over once.
// Each Line is overwritten by the next, but the strings and lists in it can be kept.
// It ends early if the temporary file cannot be read, and Close then returns the error.
func (r *Reader) Lines() iter.Seq[*Line] { return r.sorter.merge }

// MissingShare returns the share of the traffic, from 0 to 1, that is damaged or was never recorded.
func (r *Reader) MissingShare() float64 {
	missing := r.Unreadable.Total() + r.Dropped
	return float64(missing) / float64(max(missing+r.Count, 1))
}

// Close frees the temporary file. It returns an error if Lines could not read all the lines back from that file.
func (r *Reader) Close() error { return r.sorter.close() }
