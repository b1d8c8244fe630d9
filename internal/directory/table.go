package directory

import (
	"encoding/hex"
	"iter"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Table has the rows of the directory files, and live rows laid over them.
// It is safe for concurrent use, and a look-up never leaves the process.
type Table struct {
	Schema
	file atomic.Pointer[fileRows]
	live *Overlay
	// liveOnly is set for a table that no file can have rows for.
	liveOnly bool
	// loadedAt is the state that the overlay must reach before the table counts as loaded.
	loadedAt State
}

// fileRows is what the directory files say of one table. It never changes; Load replaces it whole.
type fileRows struct {
	// rows has packed rows by their key: the id or, in a secret table, the id's SHA-256 as 32 raw bytes.
	rows map[string]string
	// hasFile is set if the directory has any file, and inFile if one of them names this table.
	hasFile, inFile bool
	// hash is Directory.FileHash.
	hash string
	// expected has the counts that the files state under expectRowsKey.
	expected map[string]int
	// filled counts, for each of the schema's fields, the rows that have it. It is nil with no file.
	filled []int
}

func newTable(s Schema) *Table {
	t := &Table{Schema: s, live: &Overlay{}}
	t.file.Store(&fileRows{})
	return t
}

// Attach lays live rows over the file's. It is called after Load, and before the table goes into use.
// A table that is synced, or whose directory has no file, counts as loaded only once the live rows are Complete.
func (t *Table) Attach(live *Overlay, synced bool) {
	t.live = live
	file := t.file.Load()
	switch {
	case t.liveOnly:
		t.loadedAt = Unread
	case synced || !file.hasFile:
		t.loadedAt = Complete
	case file.inFile:
		t.loadedAt = Filling
	default:
		t.loadedAt = Unsynced
	}
}

// Loaded reports whether an id that the table lacks is truly unknown, and not just still to be read from the store.
// It is true of a table that was never attached.
func (t *Table) Loaded() bool { return t.live.State() >= t.loadedAt }

// NeedsSync reports whether the table counts as loaded only after a sync.
func (t *Table) NeedsSync() bool { return t.loadedAt == Complete }

// Find returns the row of an id as a client presents it. It does not take "sha256:<hex>" for a secret id,
// so a hash is never a credential.
func (t *Table) Find(id string) Row {
	if id == "" {
		return Row{}
	}
	if !t.Secret && t.live.empty() {
		return t.fileRow(id) // This saves hashing the id.
	}
	return t.find(id, hashID(id))
}

// ByID is Find for operators, who may also give a secret id as "sha256:<hex>".
func (t *Table) ByID(id string) Row {
	digest, err := t.digest(id)
	if err != nil {
		return Row{}
	}
	return t.find(id, digest)
}

func (t *Table) find(id string, digest idDigest) Row {
	if stored := t.live.find(&digest); stored != "" {
		record := RecordOf(stored)
		if !record.Gone && !t.live.expired(&record) {
			return t.liveRow(&record, id)
		}
		if record.Hides {
			return Row{}
		}
	}

	if t.Secret {
		return t.fileRow(string(digest[:]))
	}
	return t.fileRow(id)
}

func (t *Table) fileRow(key string) Row { return Row{packed: t.file.Load().rows[key]} }

func (t *Table) liveRow(record *Record, id string) Row {
	key := id
	if t.Secret {
		key = digestInKey(record.Key)
	}
	return Row{packed: record.Body, liveSchema: &t.Schema, liveKey: key}
}

// Row reads a record as a look-up would.
func (t *Table) Row(r Record) Row { return t.liveRow(&r, r.ID()) }

// ID returns a row's id in a form that is safe to store and show: "sha256:<hex>" if it is secret.
func (t *Table) ID(r Row) string {
	if t.Secret && r.Known() {
		return hashPrefix + hex.EncodeToString([]byte(r.key()))
	}
	return r.key()
}

// Len returns the number of rows, including those that expired in the last two minutes or so.
// It is one atomic load for Overrides. In a table with both file rows and live rows, it reads every file row.
func (t *Table) Len() int {
	count := int(t.live.present.Load())
	if t.liveOnly {
		return count
	}
	if t.live.empty() {
		return len(t.file.Load().rows)
	}

	for key := range t.file.Load().rows {
		if !t.isCovered(key) {
			count++
		}
	}
	return count
}

// isCovered reports whether a live record replaces or hides the file row with the given key.
func (t *Table) isCovered(key string) bool {
	digest := t.digestOfFileKey(key)
	stored := t.live.find(&digest)
	if stored == "" {
		return false
	}
	record := RecordOf(stored)
	return !record.Gone || record.Hides
}

func (t *Table) digestOfFileKey(key string) idDigest {
	if t.Secret {
		return idDigest([]byte(key))
	}
	return hashID(key)
}

// FileRecords yields a record with no fields for each of the file's rows.
func (t *Table) FileRecords() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for key := range t.file.Load().rows {
			if !yield(t.newRecord(key, t.digestOfFileKey(key))) {
				return
			}
		}
	}
}

// FileRows yields the rows of the directory files, in no order.
func (t *Table) FileRows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for _, packed := range t.file.Load().rows {
			if !yield(Row{packed: packed}) {
				return
			}
		}
	}
}

// HasArrived reports whether a directory file names the table, or it has live rows. If not, rows may yet come.
func (t *Table) HasArrived() bool { return t.file.Load().inFile || !t.live.empty() }

// Text reads a String field by its name. A name that the table does not declare gives the row's id.
func (t *Table) Text(r Row, field string) string {
	if i := t.fieldIndex(field); i >= 0 {
		return r.Text(i)
	}
	return t.ID(r)
}

// InFile reports whether the file has a row with a record's id, and whether that row has the same fields.
func (t *Table) InFile(r Record) (has, same bool) {
	live := t.Row(r)
	file := t.fileRow(live.key())
	if !file.Known() {
		return false, false
	}
	for i := range t.Fields {
		if file.value(i) != live.value(i) {
			return true, false
		}
	}
	return true, true
}

// Unreadable counts, by field name, the live rows with a value that the schema has no field for,
// or that does not fit its field's type.
func (t *Table) Unreadable() map[string]int {
	counts := map[string]int{}
	if t.live.empty() {
		return counts
	}
	for row := range t.live.All() {
		for name, value := range bodyFields(RecordOf(row).Body) {
			i := t.fieldIndex(name)
			if i < 0 || value.as(t.Fields[i].Type) == unset {
				counts[name]++
			}
		}
	}
	return counts
}

// Texts returns the values that a String field has in any row, in a file or live. It is nil for any other field.
func (t *Table) Texts(field string) map[string]bool {
	i := t.fieldIndex(field)
	if i < 0 || t.Fields[i].Type != String {
		return nil
	}
	texts := map[string]bool{}
	for row := range t.FileRows() {
		texts[row.Text(i)] = true
	}
	t.anyLive(func(r Record) bool {
		texts[t.Row(r).Text(i)] = true
		return false
	})
	return texts
}

// hasInField reports whether any row, in a file or live, has a String field that equals the text.
func (t *Table) hasInField(text string) bool {
	// Both kinds of row hold such a field as this chunk, so there is no need to unpack them.
	value := append([]byte{byte(String)}, text...)
	chunk := string(appendChunk(nil, value))

	for _, packed := range t.file.Load().rows {
		if strings.Contains(packed, chunk) {
			return true
		}
	}
	return t.anyLive(func(r Record) bool { return strings.Contains(r.Body, chunk) })
}

// anyLive reports whether any record that is not Gone matches.
func (t *Table) anyLive(matches func(Record) bool) bool {
	if t.live.empty() {
		return false
	}
	for row := range t.live.All() {
		if record := RecordOf(row); !record.Gone && matches(record) {
			return true
		}
	}
	return false
}

// rowJSON sorts fields by name, and escapes what is unsafe in HTML or JavaScript.
var rowJSON = json.JoinOptions(
	json.Deterministic(true),
	jsontext.EscapeForHTML(true),
	jsontext.EscapeForJS(true),
	jsontext.AllowInvalidUTF8(true),
)

// JSON returns an object of the fields that a row has set.
func (t *Table) JSON(r Row) ([]byte, error) { return json.Marshal(t.fieldsOf(r), rowJSON) }

func (t *Table) fieldsOf(r Row) map[string]any {
	object := map[string]any{}
	for i, field := range t.Fields {
		if !r.Has(i) {
			continue
		}
		switch field.Type {
		case Int:
			object[field.Name] = r.Int(i)
		case Double:
			object[field.Name] = r.Double(i)
		case Bool:
			object[field.Name] = r.Bool(i)
		case List:
			object[field.Name] = r.List(i)
		default:
			object[field.Name] = r.Text(i)
		}
	}
	return object
}

// Overruled returns the ids of the rows in which the files do not have their way. A live record replaces or hides
// the file's row, or keeps a row that the files had in old and have no more. old may be nil.
func (t *Table) Overruled(old *Table) []string {
	var ids []string
	for stored := range t.live.All() {
		record := RecordOf(stored)
		inForce := !record.Gone && !t.live.expired(&record)
		inFile, same := t.InFile(record)
		wasInFile := false
		if old != nil {
			wasInFile, _ = old.InFile(record)
		}

		replaces := inForce && inFile && !same
		hides := !inForce && inFile && record.Hides
		outlives := inForce && !inFile && wasInFile
		if replaces || hides || outlives {
			ids = append(ids, t.ID(t.Row(record)))
		}
	}
	slices.Sort(ids)
	return ids
}

// Current returns the row that is in force for a record's id.
func (t *Table) Current(r Record) Row { return t.find(r.ID(), idDigest([]byte(digestInKey(r.Key)))) }
