package directory

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnike/turnike/internal/textio"
)

// The largest files, in bytes. JSON is streamed; YAML costs some twenty times its size while it loads.
const (
	MaxJSON = 1 << 30
	MaxYAML = 16 << 20
)

// fileHashSize is how many bytes of a file's SHA-256 tell it from other versions.
const fileHashSize = 6

// maxMistakes is how many mistakes Load lists. It only counts the rest.
const maxMistakes = 20

var (
	errEmpty        = errors.New("the file is empty; a directory with no rows is written {}")
	errJSONTooLarge = fmt.Errorf("a JSON directory may have %d MiB at most", MaxJSON>>20)
	errYAMLTooLarge = fmt.Errorf(
		"a YAML directory may have %d MiB at most; write a larger one as JSON, in a file named *.json", MaxYAML>>20)
)

// File is a directory file and the directories that it is for.
type File struct {
	// Path is read as JSON if it ends in .json, and otherwise as YAML.
	Path string
	For  []*Directory
}

// LoadFile is Load for one file.
func LoadFile(path string, dirs ...*Directory) error { return Load(File{Path: path, For: dirs}) }

// Load replaces the file rows of every table with those of the files. If there is a mistake it changes
// nothing, and the error lists the mistakes, one a line. The error never holds a secret id.
func Load(files ...File) error {
	l := &loader{drafts: map[*Table]*draft{}}
	for _, file := range files {
		l.loadFile(file)
	}
	l.reportMisspeltTables()
	if err := l.err(); err != nil {
		return err
	}

	for table, loaded := range l.drafts {
		table.file.Store(&fileRows{
			rows:     loaded.rows,
			hasFile:  true,
			inFile:   loaded.inFile,
			hash:     strings.Join(loaded.fileHashes, "+"),
			expected: loaded.expected,
			filled:   loaded.filled,
		})
	}
	return nil
}

// loader is the state of one call of Load.
type loader struct {
	drafts     map[*Table]*draft
	nearMisses []nearMiss
	// path is the file that mistakes are reported in.
	path         string
	mistakes     []error
	mistakeCount int
}

// nearMiss is a table that no policy declares, whose name is close to that of a declared table.
// A file may hold tables for other servers, so this is a mistake only if no file has the declared table.
type nearMiss struct {
	path  string
	name  input
	meant *draft
}

func (l *loader) report(at position, format string, args ...any) {
	l.mistakeCount++
	if l.mistakeCount > maxMistakes {
		return
	}

	where := l.path
	if at.Line > 0 {
		where = fmt.Sprintf("%s:%d:%d", l.path, at.Line, at.Column)
	}
	l.mistakes = append(l.mistakes, fmt.Errorf("%s: %w", where, fmt.Errorf(format, args...)))
}

func (l *loader) err() error {
	if unlisted := l.mistakeCount - maxMistakes; unlisted > 0 {
		return errors.Join(append(l.mistakes, fmt.Errorf("and %d more", unlisted))...)
	}
	return errors.Join(l.mistakes...)
}

func (l *loader) loadFile(file File) {
	l.path = file.Path
	declared := l.draftsByName(file.For)
	digest := sha256.New()
	err := readFile(file.Path, digest, func(root input) { l.loadTables(root, declared) })
	if err == nil {
		hash := hex.EncodeToString(digest.Sum(nil)[:fileHashSize])
		for _, drafts := range declared {
			for _, d := range drafts {
				d.fileHashes = append(d.fileHashes, hash)
			}
		}
		return
	}

	if invalid, ok := errors.AsType[*syntaxError](err); ok {
		l.report(invalid.at, "%s", invalid.cause)
	} else if unreadable, ok := errors.AsType[*os.PathError](err); ok {
		l.report(position{}, "cannot read the directory file: %w", unreadable.Err)
	} else {
		l.report(position{}, "%w", err)
	}
}

// draftsByName returns a draft for each table of the directories. Several of them may declare the same name.
func (l *loader) draftsByName(dirs []*Directory) map[string][]*draft {
	byName := map[string][]*draft{}
	for _, dir := range dirs {
		for _, table := range dir.Tables {
			if l.drafts[table] == nil {
				l.drafts[table] = newDraft(&table.Schema)
			}
			byName[table.Name] = append(byName[table.Name], l.drafts[table])
		}
	}
	return byName
}

func (l *loader) loadTables(root input, declared map[string][]*draft) {
	if root.kind != kindMap {
		l.report(root.at, "a directory is a mapping from table names to tables, not %s", root.describeKind())
		return
	}

	seen := map[string]bool{}
	root.members(func(name, rows input) {
		drafts := declared[name.text]
		if drafts == nil {
			l.loadUndeclared(name, rows, declared)
			return
		}
		if seen[name.text] {
			l.report(name.at, "the table %s is given twice", name.text)
		}
		seen[name.text] = true

		reader := newRowReader(drafts, l.report)
		if rows.kind == kindMap {
			rows.members(reader.addRow)
		} else if rows.kind != kindNull {
			l.report(rows.at, "%s: a table is a mapping from ids to rows, not %s", name.text, rows.describeKind())
		}
	})
}

// loadUndeclared handles a top-level key that is no policy's table.
func (l *loader) loadUndeclared(name, value input, declared map[string][]*draft) {
	switch invisible := textio.Invisible(name.text); {
	case invisible != "":
		// A row that is indented with no-break spaces is such a key.
		l.report(name.at, "this line holds %s", invisible)
	case name.text == expectRowsKey:
		l.loadExpected(value, declared)
	default:
		l.noteNearMisses(name, declared)
	}
}

func (l *loader) noteNearMisses(name input, declared map[string][]*draft) {
	for known, drafts := range declared {
		if resembles(name.text, known) {
			l.nearMisses = append(l.nearMisses, nearMiss{path: l.path, name: name, meant: drafts[0]})
		}
	}
}

func (l *loader) reportMisspeltTables() {
	const format = "no policy has the table %q; did you mean %q? If not, add that table too, even if empty"
	for _, miss := range l.nearMisses {
		if !miss.meant.inFile {
			l.path = miss.path
			l.report(miss.name.at, format, miss.name.text, miss.meant.Name)
		}
	}
}

// readFile hands a file's document to visit, and its bytes to digest.
func readFile(path string, digest io.Writer, visit func(root input)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	isJSON := strings.EqualFold(filepath.Ext(path), ".json")
	content := io.TeeReader(file, digest)
	capped := &cappedReader{reader: content, left: MaxYAML, tooLarge: errYAMLTooLarge}
	if isJSON {
		capped = &cappedReader{reader: content, left: MaxJSON, tooLarge: errJSONTooLarge}
	}
	if info, err := file.Stat(); err == nil && info.Size() > capped.left {
		return capped.tooLarge
	}

	if isJSON {
		return readJSON(textio.NewReader(capped), visit)
	}
	return readYAML(capped, visit)
}

// cappedReader fails once it has passed its limit. It is for pipes, whose size is not known ahead.
type cappedReader struct {
	reader   io.Reader
	left     int64
	tooLarge error
}

func (c *cappedReader) Read(p []byte) (int, error) {
	n, err := c.reader.Read(p)
	c.left -= int64(n)
	if c.left < 0 {
		return 0, c.tooLarge
	}
	return n, err
}
