package directory

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// kind is how a value was written, whatever the format.
type kind uint8

const (
	kindNull kind = iota
	kindText
	kindNumber
	kindBool
	kindList
	kindMap
)

func (k kind) String() string {
	return [...]string{"null", "text", "a number", "a boolean", "a list", "a mapping"}[k]
}

type position struct{ line, column int }

// value is one value of a document. A scalar keeps the text it was written with, so that 007 can stay 007.
type value struct {
	kind kind
	text string
	at   position
	// members walks a list or a mapping. It can be called once, and only until the next value is visited.
	members func(visit func(key, member value))
}

func (v value) isText() bool { return (v.kind == kindText || v.kind == kindNumber) && !padded(v.text) }

// padded text is refused: it looks like an id, and would never match one.
func padded(text string) bool { return strings.TrimSpace(text) != text }

// wants says, by Type, what a field may hold.
var wants = []string{
	"text", "a whole number", "a number", "true or false", "a list of texts", "a date (2026-01-31) or an RFC 3339 time",
}

// appendField appends v as Row reads it, and reports whether it fits the type. Null appends nothing.
func (t Type) appendField(b []byte, v value) ([]byte, bool) {
	if v.kind == kindNull {
		return b, true
	}
	b = append(b, byte(t))
	switch t {
	case Int:
		n, ok := v.whole()
		return binary.LittleEndian.AppendUint64(b, uint64(n)), ok
	case Double:
		x, ok := v.number()
		return binary.LittleEndian.AppendUint64(b, math.Float64bits(x)), ok
	case Bool:
		if strings.EqualFold(v.text, "true") {
			b = append(b, '1')
		}
		return b, v.kind == kindBool
	case List:
		ok := v.kind == kindList
		if ok {
			v.members(func(_, item value) {
				b, ok = appendChunk(b, item.text), ok && item.isText()
			})
		}
		return b, ok
	case Date:
		layout := time.RFC3339
		if len(v.text) == len(time.DateOnly) {
			layout = time.DateOnly
		}
		_, err := time.Parse(layout, v.text)
		return append(b, v.text...), err == nil
	default:
		return append(b, v.text...), v.isText()
	}
}

func (v value) number() (float64, bool) {
	x, err := strconv.ParseFloat(strings.ReplaceAll(v.text, "_", ""), 64)
	return x, v.kind == kindNumber && err == nil && !math.IsNaN(x) && !math.IsInf(x, 0)
}

func (v value) whole() (int64, bool) {
	if n, err := strconv.ParseInt(strings.ReplaceAll(v.text, "_", ""), 10, 64); err == nil {
		return n, v.kind == kindNumber
	}
	x, ok := v.number()
	return int64(x), ok && x == math.Trunc(x) && math.Abs(x) < 1<<53
}

// buffered returns v with a list's items kept, so that it can be read more than once.
func (v value) buffered() value {
	if v.kind == kindList {
		var items []value
		v.members(func(_, item value) { items = append(items, item) })
		v.members = func(visit func(key, member value)) {
			for _, item := range items {
				visit(value{}, item)
			}
		}
	}
	return v
}

const hashPrefix = "sha256:"

// appendKey appends the chunk that a row starts with, for an id as its owner writes it.
func (s *Schema) appendKey(b []byte, id string) ([]byte, error) {
	switch {
	case id == "":
		return b, errors.New("an id is empty")
	case padded(id):
		return b, errors.New("an id has white space at its start or end")
	case !s.Secret:
		return appendChunk(b, id), nil
	case len(id) >= len(hashPrefix) && strings.EqualFold(id[:len(hashPrefix)], hashPrefix):
		digest, err := hex.DecodeString(id[len(hashPrefix):])
		if err != nil || len(digest) != sha256.Size {
			return b, errors.New("an id that starts with sha256: must go on with 64 hex digits")
		}
		return appendChunk(b, digest), nil
	default:
		digest := hash(id)
		return appendChunk(b, digest[:]), nil
	}
}

func appendChunk[T string | []byte](b []byte, chunk T) []byte {
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(chunk))), chunk...)
}
