package directory

import (
	"encoding/binary"
	"iter"
	"math"
	"strconv"
)

// Row is one immutable row. Fields are addressed by their index in the schema, and one that is
// not set reads as its type's zero value. The zero Row is the row of an id that is not known.
//
// A row is packed into one string, so that a million of them cost little memory and collecting:
// chunks, each after its length in four bytes. The first is the row's key, and one follows for
// each field. An empty chunk is a field that is not set; any other starts with its Type.
// A live row is packed as its Record is, and finds its fields by name.
type Row struct {
	packed string
	// live is the schema to read a live row by, and id its key as a file's row would have it.
	live *Schema
	id   string
}

// Known reports whether the directory has this row.
func (r Row) Known() bool { return r.packed != "" }

func (r Row) key() string {
	if r.live != nil {
		return r.id
	}
	key, _ := cutChunk(r.packed)
	return key
}

func (r Row) field(i int) (value string, set bool) {
	if r.live != nil {
		value = namedField(r.packed, r.live.Fields[i])
	} else {
		rest := r.packed
		for range i + 2 {
			value, rest = cutChunk(rest)
		}
	}
	if value == "" {
		return "", false
	}
	return value[1:], true
}

// Has reports whether a field is set.
func (r Row) Has(i int) bool {
	_, set := r.field(i)
	return set
}

// Misfit reports whether a field that is not set has a stored value of a type that it cannot be read from.
func (r Row) Misfit(i int) bool {
	return r.live != nil && namedChunk(r.packed, r.live.Fields[i].Name) != "" && !r.Has(i)
}

// Text reads a String or a Date.
func (r Row) Text(i int) string {
	value, _ := r.field(i)
	return value
}

// Int reads an Int.
func (r Row) Int(i int) int64 {
	if value, set := r.field(i); set {
		return int64(binary.LittleEndian.Uint64([]byte(value)))
	}
	return 0
}

// Double reads a Double.
func (r Row) Double(i int) float64 { return math.Float64frombits(uint64(r.Int(i))) }

// Bool reads a Bool.
func (r Row) Bool(i int) bool { return r.Text(i) == "1" }

// List reads a List.
func (r Row) List(i int) []string {
	var items []string
	for rest := r.Text(i); rest != ""; {
		var item string
		item, rest = cutChunk(rest)
		items = append(items, item)
	}
	return items
}

func cutChunk(s string) (chunk, rest string) {
	if s == "" {
		return "", ""
	}
	end := 4 + int(binary.LittleEndian.Uint32([]byte(s[:4])))
	return s[4:end], s[end:]
}

// namedChunks yields the name and the chunk of each field in a Record's body.
func namedChunks(body string) iter.Seq2[string, string] {
	return func(yield func(name, chunk string) bool) {
		for _, rest := cutChunk(body); rest != ""; {
			var name, chunk string
			name, rest = cutChunk(rest)
			if chunk, rest = cutChunk(rest); !yield(name, chunk) {
				return
			}
		}
	}
}

func namedChunk(body, field string) string {
	for name, chunk := range namedChunks(body) {
		if name == field {
			return chunk
		}
	}
	return ""
}

func namedField(body string, f Field) string {
	chunk := namedChunk(body, f.Name)
	if chunk != "" && Type(chunk[0]) != f.Type {
		return retype(chunk, f.Type)
	}
	return chunk
}

// retype reads a value that was written under another type by its spelling. It is not set if that does not fit.
func retype(chunk string, to Type) string {
	v := value{kind: kindText, text: chunk[1:]}
	switch Type(chunk[0]) {
	case Int:
		v.text = strconv.FormatInt(int64(binary.LittleEndian.Uint64([]byte(v.text))), 10)
	case Double:
		v.text = strconv.FormatFloat(math.Float64frombits(binary.LittleEndian.Uint64([]byte(v.text))), 'f', -1, 64)
	case Bool:
		v.text = strconv.FormatBool(v.text == "1")
	case List:
		return ""
	default:
	}
	if to == Int || to == Double {
		v.kind = kindNumber
	} else if to == Bool && (v.text == "true" || v.text == "false") {
		v.kind = kindBool
	}
	if retyped, fits := to.appendField(nil, v); fits {
		return string(retyped)
	}
	return ""
}
