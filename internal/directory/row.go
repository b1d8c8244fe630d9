package directory

import (
	"encoding/binary"
	"math"
)

// Row is one immutable row. Fields are addressed by their index in the schema, and one that is
// not set reads as its type's zero value. The zero Row is the row of an id that is not known.
//
// A row is packed into one string, so that a million of them cost little memory and collecting:
// chunks, each after its length in four bytes. The first is the row's key, and one follows for
// each field. An empty chunk is a field that is not set; any other starts with a filler byte.
type Row struct{ packed string }

// Known reports whether the directory has this row.
func (r Row) Known() bool { return r.packed != "" }

func (r Row) key() string {
	key, _ := cutChunk(r.packed)
	return key
}

func (r Row) field(i int) (value string, set bool) {
	rest := r.packed
	for range i + 2 {
		value, rest = cutChunk(rest)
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
