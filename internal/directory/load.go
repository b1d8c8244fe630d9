package directory

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The largest files, in bytes. JSON is streamed; YAML costs some twenty times its size while it loads.
const (
	MaxJSON = 1 << 30
	MaxYAML = 16 << 20
)

const maxMistakes = 20

var errEmpty = errors.New("the file is empty; a directory with no rows is written {}")

// File is a directory file and the directories that it is for.
type File struct {
	// Path is read as JSON if it ends in .json, and otherwise as YAML.
	Path string
	For  []*Directory
}

// LoadFile is Load for one file.
func LoadFile(path string, dirs ...*Directory) error { return Load(File{Path: path, For: dirs}) }

// Load replaces the rows of every table with those of the files. If there is a mistake it changes
// nothing, and the error lists the mistakes, one a line. It never holds a secret id.
func Load(files ...File) error {
	l := &loader{drafts: map[*Table]*draft{}}
	for _, file := range files {
		l.file(file)
	}
	for _, s := range l.suspects {
		if !s.meant.named {
			l.path = s.path
			l.mistake(s.key.at, "no policy has the table %q; did you mean %q? If not, add that table too, even if empty", s.key.text, s.meant.Name)
		}
	}
	if l.count > maxMistakes {
		l.mistakes = append(l.mistakes, fmt.Errorf("and %d more", l.count-maxMistakes))
	}
	if l.count > 0 {
		return errors.Join(l.mistakes...)
	}
	for table, d := range l.drafts {
		table.file.Store(&fileRows{rows: d.rows, given: true, named: d.named})
	}
	return nil
}

type loader struct {
	drafts   map[*Table]*draft
	suspects []suspect
	path     string
	mistakes []error
	count    int
}

// suspect is an unknown table whose name is close to a known one's. It is a mistake if no file has that one.
type suspect struct {
	path  string
	key   value
	meant *draft
}

type syntaxError struct {
	at    position
	cause string
}

func (e *syntaxError) Error() string { return e.cause }

func (l *loader) mistake(at position, format string, args ...any) {
	if l.count++; l.count > maxMistakes {
		return
	}
	where := l.path
	if at.line > 0 {
		where = fmt.Sprintf("%s:%d:%d", l.path, at.line, at.column)
	}
	l.mistakes = append(l.mistakes, fmt.Errorf("%s: %w", where, fmt.Errorf(format, args...)))
}

func (l *loader) file(file File) {
	l.path = file.Path
	tables := map[string][]*draft{}
	for _, dir := range file.For {
		for _, t := range dir.Tables {
			if l.drafts[t] == nil {
				l.drafts[t] = newDraft(&t.Schema)
			}
			tables[t.Name] = append(tables[t.Name], l.drafts[t])
		}
	}
	err := readFile(file.Path, func(root value) { l.tables(root, tables) })
	if bad, ok := errors.AsType[*syntaxError](err); ok {
		l.mistake(bad.at, "%s", bad.cause)
	} else if bad, ok := errors.AsType[*os.PathError](err); ok {
		l.mistake(position{}, "cannot read the directory file: %w", bad.Err)
	} else if err != nil {
		l.mistake(position{}, "%w", err)
	}
}

func readFile(path string, visit func(value)) error {
	read, limit := readYAML, int64(MaxYAML)
	tooLarge := fmt.Errorf("a YAML directory may have %d MiB at most; write a larger one as JSON, in a file named *.json", MaxYAML>>20)
	if strings.EqualFold(filepath.Ext(path), ".json") {
		read, limit, tooLarge = readJSON, MaxJSON, fmt.Errorf("a JSON directory may have %d MiB at most", MaxJSON>>20)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil && info.Size() > limit {
		return tooLarge
	}
	return read(transform.NewReader(&cappedReader{f, limit, tooLarge}, unicode.BOMOverride(transform.Nop)), visit)
}

// cappedReader fails once it has passed its limit. It is for pipes, whose size is not known ahead.
type cappedReader struct {
	r        io.Reader
	left     int64
	tooLarge error
}

func (c *cappedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if c.left -= int64(n); c.left < 0 {
		return 0, c.tooLarge
	}
	return n, err
}

func (l *loader) tables(root value, tables map[string][]*draft) {
	if root.kind != kindMap {
		l.mistake(root.at, "a directory is a mapping from table names to tables, not %s", root.kind)
		return
	}
	seen := map[string]bool{}
	root.members(func(name, rows value) {
		drafts := tables[name.text]
		if drafts == nil {
			for known, drafts := range tables {
				if resembles(name.text, known) {
					l.suspects = append(l.suspects, suspect{l.path, name, drafts[0]})
				}
			}
			return
		}
		if seen[name.text] {
			l.mistake(name.at, "the table %s is given twice", name.text)
		}
		seen[name.text] = true
		table := newTableReader(drafts, l.mistake)
		if rows.kind == kindMap {
			rows.members(table.row)
		} else if rows.kind != kindNull {
			l.mistake(rows.at, "%s: a table is a mapping from ids to rows, not %s", name.text, rows.kind)
		}
	})
}
