package directory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// draft gathers a table's next rows, which no look-up sees until they are all good.
type draft struct {
	*Schema
	rows map[string]string
	// named is set once a file has this table.
	named bool
	// fields holds the row being read, by the schema's index.
	fields [][]byte
}

func newDraft(s *Schema) *draft {
	return &draft{Schema: s, rows: map[string]string{}, fields: make([][]byte, len(s.Fields))}
}

// tableReader types rows for every policy that declares one table. Each keeps the fields that it declares.
type tableReader struct {
	drafts  []*draft
	mistake func(at position, format string, args ...any)
	name    string
	// secret is set if any policy says so. Messages then show neither ids nor values.
	secret bool
	// declared has every policy's field names, and given says which of them the row being read has had.
	declared []string
	given    []bool
	id       value
	packed   []byte
	visit    func(name, v value)
}

func newTableReader(drafts []*draft, mistake func(position, string, ...any)) *tableReader {
	t := &tableReader{drafts: drafts, mistake: mistake, name: drafts[0].Name}
	for _, d := range drafts {
		d.named, t.secret = true, t.secret || d.Secret
		for _, f := range d.Fields {
			if !slices.Contains(t.declared, f.Name) {
				t.declared = append(t.declared, f.Name)
			}
		}
	}
	t.given, t.visit = make([]bool, len(t.declared)), t.field
	return t
}

func (t *tableReader) fail(at position, format string, args ...any) {
	row := t.name
	if !t.secret {
		row = fmt.Sprintf("%s[%.64q]", t.name, t.id.text)
	}
	t.mistake(at, "%s: %s", row, fmt.Sprintf(format, args...))
}

// read types a row's fields into each draft's.
func (t *tableReader) read(id, fields value) {
	t.id = id
	clear(t.given)
	for _, d := range t.drafts {
		for i := range d.fields {
			d.fields[i] = d.fields[i][:0]
		}
	}
	if fields.kind == kindMap {
		fields.members(t.visit)
	} else if fields.kind != kindNull {
		t.fail(fields.at, "a row is a mapping from fields to values, not %s", fields.kind)
	}
}

func (t *tableReader) row(id, fields value) {
	t.read(id, fields)
	for _, d := range t.drafts {
		var err error
		if t.packed, err = d.appendKey(t.packed[:0], id.text); err != nil {
			t.fail(id.at, "%v", err)
			return
		}
		for _, field := range d.fields {
			t.packed = appendChunk(t.packed, field)
		}
		row, before := Row{packed: string(t.packed)}, len(d.rows)
		if d.rows[row.key()] = row.packed; len(d.rows) == before {
			if d.Secret {
				t.fail(id.at, "this id is given twice, in the clear or as sha256:")
			} else {
				t.fail(id.at, "this id is given twice")
			}
			return
		}
	}
}

func (t *tableReader) field(name, v value) {
	index := slices.Index(t.declared, name.text)
	if index < 0 {
		t.unknownField(name, v)
		return
	}
	if t.given[index] {
		t.fail(name.at, "the field %s is given twice", name.text)
		return
	}
	t.given[index] = true
	v = v.buffered()
	for _, d := range t.drafts {
		i := slices.IndexFunc(d.Fields, func(f Field) bool { return f.Name == name.text })
		if i < 0 {
			continue
		}
		var fits bool
		if d.fields[i], fits = d.Fields[i].Type.appendField(d.fields[i], v); !fits {
			t.fail(v.at, "%s must be %s, not %s", name.text, wants[d.Fields[i].Type], t.describe(v))
			return
		}
	}
}

func (t *tableReader) describe(v value) string {
	switch {
	case v.kind == kindList:
		what := v.kind.String()
		v.members(func(_, item value) {
			if padded(item.text) {
				what = "a list that holds " + t.describe(item)
			} else if !item.isText() {
				what = "a list that holds " + item.kind.String()
			}
		})
		return what
	case v.kind == kindMap:
		return v.kind.String()
	case padded(v.text):
		return "text with white space at its start or end"
	case t.secret && v.kind == kindText:
		return "this text"
	case t.secret:
		return "this value"
	case v.kind == kindText:
		return fmt.Sprintf("the text %.64q", v.text)
	default:
		return fmt.Sprintf("%.64s", v.text)
	}
}

func (t *tableReader) unknownField(name, v value) {
	hint := "the fields are: " + strings.Join(t.declared, ", ")
	if len(t.declared) == 0 {
		hint = "the table has no fields"
	}
	if i := slices.IndexFunc(t.declared, func(known string) bool { return resembles(name.text, known) }); i >= 0 {
		hint = fmt.Sprintf("did you mean %q?", t.declared[i])
	} else if t.secret && (v.kind == kindMap || v.kind == kindNull) {
		// This may be a row that is indented too far, and its name a credential.
		t.fail(name.at, "no policy declares this field; %s", hint)
		return
	}
	t.fail(name.at, "no policy declares the field %.64q; %s", name.text, hint)
}

// resembles reports whether a name is likely a slip for a known one.
func resembles(name, known string) bool {
	slips := min(len(known)/3, 2)
	return len(name) <= len(known)+slips && levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(known)) <= slips
}
