package directory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/turnike/turnike/internal/textio"
)

// draft gathers a table's next file rows. No look-up sees them until every file has loaded.
type draft struct {
	*Schema
	// rows is laid out as fileRows.rows is.
	rows map[string]string
	// inFile is set once a file names this table.
	inFile bool
	// fileHashes has the start of the SHA-256 of each file that is for this table's directory.
	fileHashes []string
	// expected has the counts that the files state under expectRowsKey.
	expected map[string]int
	// filled counts, for each of the schema's fields, the rows that have it.
	filled []int
	// values holds a fieldValue for each of the schema's fields, for the row that is being read.
	values [][]byte
}

func newDraft(s *Schema) *draft {
	return &draft{
		Schema:   s,
		rows:     map[string]string{},
		expected: map[string]int{},
		filled:   make([]int, len(s.Fields)),
		values:   make([][]byte, len(s.Fields)),
	}
}

// countFields adds the row that was just read to filled.
func (d *draft) countFields() {
	for i, value := range d.values {
		if len(value) > 0 {
			d.filled[i]++
		}
	}
}

// reportFunc records a mistake.
type reportFunc func(at position, format string, args ...any)

// rowReader checks the rows of one table, and packs them. Several policies may declare the table, each with
// its own fields. Each has a draft, which keeps only the fields that it declares.
type rowReader struct {
	table  string
	drafts []*draft
	report reportFunc
	// secret is set if any policy makes the table secret. Mistakes then show neither ids nor values.
	secret bool
	// declared has the names of every policy's fields.
	declared []string
	// visitField is the method readField, bound once so that no row allocates a closure.
	visitField func(name, value input)

	// These are for the row that is being read. given is indexed as declared is.
	id     string
	given  []bool
	packed []byte
}

func newRowReader(drafts []*draft, report reportFunc) *rowReader {
	r := &rowReader{table: drafts[0].Name, drafts: drafts, report: report}
	for _, d := range drafts {
		d.inFile = true
		r.secret = r.secret || d.Secret
		for _, field := range d.Fields {
			if !slices.Contains(r.declared, field.Name) {
				r.declared = append(r.declared, field.Name)
			}
		}
	}
	r.given = make([]bool, len(r.declared))
	r.visitField = r.readField
	return r
}

// fail reports a mistake in the row that is being read.
func (r *rowReader) fail(at position, format string, args ...any) {
	row := r.table
	if !r.secret {
		row = fmt.Sprintf("%s[%.64q]", r.table, r.id)
	}
	r.report(at, "%s: %s", row, fmt.Sprintf(format, args...))
}

// addRow reads a row, and adds it to every draft.
func (r *rowReader) addRow(id, fields input) {
	r.readFields(id.text, fields)
	for _, d := range r.drafts {
		row, err := r.pack(d)
		if err != nil {
			r.fail(id.at, "%v", err)
			return
		}

		if id.lookalike != "" {
			r.fail(id.at, "an id holds %s; %s", id.lookalike, textio.LookalikeHint)
			return
		}
		d.countFields()

		// The map's length tells of a repeated id without a second look-up.
		before := len(d.rows)
		d.rows[row.key()] = row.packed
		if len(d.rows) > before {
			continue
		}
		if d.Secret {
			r.fail(id.at, "this id is given twice, in the clear or as sha256:")
		} else {
			r.fail(id.at, "this id is given twice")
		}
		return
	}
}

// pack returns the row that was just read, as a file row of one draft.
func (r *rowReader) pack(d *draft) (Row, error) {
	packed, err := d.appendKey(r.packed[:0], r.id)
	if err != nil {
		return Row{}, err
	}
	for _, value := range d.values {
		packed = appendChunk(packed, value)
	}
	r.packed = packed
	return Row{packed: string(packed)}, nil
}

// readFields reads a row into each draft's values.
func (r *rowReader) readFields(id string, fields input) {
	r.id = id
	clear(r.given)
	for _, d := range r.drafts {
		for i := range d.values {
			d.values[i] = d.values[i][:0]
		}
	}

	if fields.kind == kindMap {
		fields.members(r.visitField)
	} else if fields.kind != kindNull {
		r.fail(fields.at, "a row is a mapping from fields to values, not %s", fields.describeKind())
	}
}

func (r *rowReader) readField(name, value input) {
	declaredAt := slices.Index(r.declared, name.text)
	if declaredAt < 0 {
		r.failUnknownField(name, value)
		return
	}
	if r.given[declaredAt] {
		r.fail(name.at, "the field %s is given twice", name.text)
		return
	}
	r.given[declaredAt] = true

	value = value.buffered() // Each draft reads it.
	for _, d := range r.drafts {
		i := d.fieldIndex(name.text)
		if i < 0 {
			continue
		}
		fieldType := d.Fields[i].Type
		if doubt := fieldType.ambiguity(value); doubt != "" {
			r.fail(value.at, "%s is ambiguous, since %s", name.text, doubt)
			return
		}
		packed, fits := fieldType.appendValue(d.values[i], value)
		d.values[i] = packed
		if !fits {
			r.fail(value.at, "%s must be %s, not %s", name.text, typeDescriptions[fieldType], r.describe(value))
			return
		}
	}
	isMatched := slices.ContainsFunc(r.drafts, func(d *draft) bool { return d.Matched[name.text] })
	if isMatched {
		r.forbidLookalikes(name.text, value)
	}
}

// forbidLookalikes refuses a value that a policy would find unequal to text that looks the same.
func (r *rowReader) forbidLookalikes(field string, value input) {
	if value.kind == kindList {
		value.members(func(_, item input) { r.forbidLookalikes(field, item) })
	} else if value.lookalike != "" {
		r.fail(value.at, "%s holds %s; %s", field, value.lookalike, textio.LookalikeHint)
	}
}

// describe says what a value is, for a mistake. It quotes nothing from a secret table.
func (r *rowReader) describe(value input) string {
	switch {
	case value.kind == kindList:
		return r.describeList(value)
	case value.kind == kindMap:
		return value.kind.String()
	case textio.Invisible(value.text) != "":
		return value.describeKind()
	case isPadded(value.text):
		return "text with white space at its start or end"
	case r.secret && value.kind == kindText:
		return "this text"
	case r.secret:
		return "this value"
	case value.kind == kindText:
		return fmt.Sprintf("the text %.64q", value.text)
	default:
		return fmt.Sprintf("%.64s", value.text)
	}
}

// describeList tells of the last item that a List cannot hold, if there is one.
func (r *rowReader) describeList(list input) string {
	description := list.kind.String()
	list.members(func(_, item input) {
		if isPadded(item.text) {
			description = "a list that holds " + r.describe(item)
		} else if !item.isText() {
			description = "a list that holds " + item.kind.String()
		}
	})
	return description
}

func (r *rowReader) failUnknownField(name, value input) {
	if invisible := textio.Invisible(name.text); invisible != "" {
		r.fail(name.at, "a field's name holds %s", invisible)
		return
	}
	for _, known := range r.declared {
		if resembles(name.text, known) {
			r.fail(name.at, "no policy declares the field %.64q; did you mean %q?", name.text, known)
			return
		}
	}

	hint := "the fields are: " + strings.Join(r.declared, ", ")
	if len(r.declared) == 0 {
		hint = "the table has no fields"
	}
	if r.secret && (value.kind == kindMap || value.kind == kindNull) {
		// This may be a row that is indented too far, and its name a credential.
		r.fail(name.at, "no policy declares this field; %s", hint)
		return
	}
	r.fail(name.at, "no policy declares the field %.64q; %s", name.text, hint)
}

// resembles reports whether a name is likely a misspelling of a known one.
// It allows one typo for every three letters, and two at most.
func resembles(name, known string) bool {
	typos := min(len(known)/3, 2)
	if len(name) > len(known)+typos {
		return false
	}
	return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(known)) <= typos
}
