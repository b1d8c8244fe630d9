package traffic

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/traffic/accesslog"
	"github.com/turnike/turnike/internal/traffic/recorded"
	"github.com/turnike/turnike/internal/traffic/wire"
)

const maxMistakes = 20

// Reader checks any number of files and merges their lines in order of time, in bounded
// memory: what does not fit goes to a temporary file. Its errors quote no value from a line.
type Reader struct {
	// Count is the number of lines to replay, and First and Last are their earliest and latest Start.
	Count, First, Last int64
	// Unreadable and Ignored have the lines of logs and recordings that are damaged, and that hold no request.
	Unreadable, Ignored Tally
	// Dropped is the number of lines that recordings say they lack.
	Dropped int64
	// Forwarded is the number of logged requests whose client may be a proxy.
	Forwarded int64

	logs     *accesslog.Parser
	onlyLogs bool
	sorter   sorter
	facts    map[string]*recorded.Facts

	line     Line
	written  lineJSON
	recorded recorded.Line
	entry    accesslog.Entry
	key      []byte
}

// NewReader tells logs from other traffic by their lines, unless c says how to read logs. Close it after use.
func NewReader(c accesslog.Config) (*Reader, error) {
	logs, err := accesslog.New(c)
	return &Reader{
		logs: logs, onlyLogs: c.TextFormat != "" || len(c.Map)+len(c.Descriptors) > 0,
		sorter: sorter{chunkSize: 32 << 20}, facts: map[string]*recorded.Facts{},
	}, err
}

// file is how far the reading of one has got. Its first line that is a request, in any format, decides which it has.
type file struct {
	name           string
	decided, isLog bool
	isRecording    bool
	mistakes       []error
	// ignored has the lines that came before that.
	ignored Tally
}

// Read adds a file, plain or gzip. A bad line in written traffic is an error; in a log or a recording it is counted.
func (r *Reader) Read(name string, from io.Reader) error {
	buffered := bufio.NewReaderSize(from, 256<<10)
	from = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if from, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	scanner := bufio.NewScanner(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 64<<10), wire.MaxSize+len("\r\n"))

	f, number := &file{name: name}, 1
	for ; scanner.Scan() && scanner.Err() == nil; number++ {
		// Files that are joined keep their byte order marks.
		text := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		r.line = Line{File: name, Number: number}
		if number == 1 && (bytes.Contains(text, []byte("\r{")) || bytes.Contains(text, []byte("\r["))) {
			return r.line.locate(errors.New("the lines end in a carriage return alone; save the file with LF or CRLF"))
		}
		if err := r.readLine(f, text); err != nil {
			return r.line.locate(err)
		}
		if f.decided && len(f.mistakes) == maxMistakes {
			break
		}
	}
	if len(f.mistakes) == maxMistakes {
		f.mistakes = append(f.mistakes, fmt.Errorf("%s: stopped reading after %d bad lines; traffic has one JSON object on each line", name, maxMistakes))
	}
	if !f.decided && f.mistakes != nil {
		f.mistakes = append(f.mistakes, fmt.Errorf("%s: no line is traffic, or from an access log in a default format; for another, see --text-format and --map", name))
	}
	if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		f.mistakes = append(f.mistakes, fmt.Errorf("%s:%d: the line is longer than %d MiB", name, number, wire.MaxSize>>20))
	} else if err != nil {
		f.mistakes = append(f.mistakes, fmt.Errorf("%s:%d: cannot read on: %w", name, number, err))
	}
	return errors.Join(f.mistakes...)
}

// readLine returns only an error that ends the reading.
func (r *Reader) readLine(f *file, text []byte) (err error) {
	l := &r.line
	isRecorded := bytes.HasPrefix(text, []byte(recorded.Prefix))
	if !f.decided && !isRecorded && (r.onlyLogs || r.logs.Claims(string(text))) {
		f.decided, f.isLog, f.mistakes = true, true, nil
		r.Ignored.merge(f.ignored)
	}
	switch {
	case f.isLog && !isRecorded:
		if err = r.logs.Parse(string(text), &r.entry); err == nil {
			if err = l.fromLog(&r.entry); err == nil && r.entry.Forwarded {
				r.Forwarded++
			}
		}
	case isRecorded:
		if !f.decided {
			// What came before was cut off a recording, as tail does.
			for i := range f.ignored {
				f.ignored[i].Text = "not a recorded line"
			}
			r.Unreadable.merge(f.ignored)
			f.mistakes = nil
		}
		f.decided, f.isRecording, err = true, true, r.readRecorded(text)
	case f.isRecording && !jsontext.Value(text).IsValid():
		err = r.readRecorded(text)
	default:
		return r.readWritten(f, text)
	}
	switch _, newer := errors.AsType[recorded.NewerError](err); {
	case newer:
		return err
	case errors.Is(err, accesslog.ErrOther) || errors.Is(err, accesslog.ErrNotHTTP) || errors.Is(err, accesslog.ErrNotAsked):
		r.Ignored.Add(err.Error(), l)
	case err != nil:
		r.Unreadable.Add(err.Error(), l)
	case isRecorded && r.recorded.Dropped > 0:
		r.Dropped += r.recorded.Dropped
	default:
		return r.add()
	}
	return nil
}

func (r *Reader) readRecorded(text []byte) (err error) {
	if err := r.recorded.Parse(text); err != nil {
		return err
	}
	if err := r.line.fromRecording(&r.recorded); err != nil {
		return err
	}
	list := r.recorded.Facts
	if r.line.Facts = r.facts[string(list)]; r.line.Facts == nil {
		if r.line.Facts, err = recorded.ParseFacts(list); err == nil {
			r.facts[string(list)] = r.line.Facts
		}
	}
	return err
}

func (r *Reader) readWritten(f *file, text []byte) error {
	l := &r.line
	err := l.parse(text, &r.written)
	if err != nil && r.recorded.Parse(text) == nil { // A tool has put a recorded line's keys in another order.
		f.decided, err = true, r.readRecorded(text)
		if err == nil && r.recorded.Dropped > 0 {
			r.Dropped += r.recorded.Dropped
			return nil
		}
	}
	if err != nil {
		if f.decided = f.decided || r.written.StartTime != ""; !f.decided {
			f.ignored.Add(accesslog.ErrOther.Error(), l)
		}
		if len(f.mistakes) < maxMistakes {
			f.mistakes = append(f.mistakes, l.locate(err))
		}
		return nil
	}
	if f.decided = true; l.Request.Wiring != nil {
		l.Facts, l.Request.Wiring = r.factsOf(l.Request.Wiring), nil
	}
	return r.add()
}

// factsOf gives one Facts for the wirings of written descriptors that are alike. Their facts have no names.
func (r *Reader) factsOf(w *model.Wiring) *recorded.Facts {
	r.key = r.key[:0]
	for _, fact := range w.Facts {
		r.key = append(r.key, 'a'+byte(fact.Kind))
	}
	for _, kind := range w.All {
		r.key = append(r.key, 'A'+byte(kind))
	}
	if r.facts[string(r.key)] == nil {
		r.facts[string(r.key)] = &recorded.Facts{Wiring: *w}
	}
	return r.facts[string(r.key)]
}

func (r *Reader) add() error {
	if r.Count++; r.Count == 1 {
		r.First = r.line.Start
	}
	r.First, r.Last = min(r.First, r.line.Start), max(r.Last, r.line.Start)
	return r.sorter.add(&r.line)
}

// Check returns an error if what was read cannot be what was meant.
func (r *Reader) Check() error {
	if r.Count == 0 && len(r.Unreadable)+len(r.Ignored) > 0 {
		return fmt.Errorf("no line holds a request that can be read; for a format of your own, see --text-format and --map\n%s%s", r.Unreadable, r.Ignored)
	}
	if unseen := r.logs.Unseen(); len(unseen) > 0 && r.Count > 0 {
		return fmt.Errorf("no line of an access log has the field %s", strings.Join(unseen, ", or "))
	}
	return nil
}

// Lines yields the lines once, with ties in the order read. Each is good until the next. Close tells if they ended early.
func (r *Reader) Lines() iter.Seq[*Line] { return r.sorter.lines }

// Close frees the temporary file.
func (r *Reader) Close() error { return r.sorter.close() }
