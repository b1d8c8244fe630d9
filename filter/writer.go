package filter

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/turnike/turnike/internal/model"
)

// writer builds a protobuf message, field by field, in memory that is reused.
type writer struct {
	bytes []byte
}

func (w *writer) tag(f field, wireType protowire.Type) {
	w.bytes = append(w.bytes, byte(protowire.EncodeTag(protowire.Number(f), wireType)))
}

func (w *writer) varint(f field, value uint64) {
	w.tag(f, protowire.VarintType)
	w.bytes = binary.AppendUvarint(w.bytes, value)
}

func (w *writer) double(f field, value float64) {
	w.tag(f, protowire.Fixed64Type)
	w.bytes = protowire.AppendFixed64(w.bytes, math.Float64bits(value))
}

func (w *writer) text(f field, value string) {
	w.tag(f, protowire.BytesType)
	w.bytes = protowire.AppendString(w.bytes, value)
}

// openField is where the content of a field starts, while the field's length is not yet known.
type openField int

// open starts an inner message or a string. All that is written goes inside that field, until close is called.
func (w *writer) open(f field) openField {
	w.tag(f, protowire.BytesType)
	w.bytes = append(w.bytes, 0) // Most lengths fit in one byte.
	return openField(len(w.bytes))
}

// close writes the length of an open field.
func (w *writer) close(opened openField) {
	start := int(opened)
	length := uint64(len(w.bytes) - start)
	if extra := protowire.SizeVarint(length) - 1; extra > 0 {
		var room [binary.MaxVarintLen64]byte
		w.bytes = slices.Insert(w.bytes, start, room[:extra]...)
	}
	binary.PutUvarint(w.bytes[start-1:], length)
}

// closeUnlessEmpty closes an open field or, if nothing was written into it, removes it.
func (w *writer) closeUnlessEmpty(opened openField) {
	const tagAndLength = 2

	if len(w.bytes) == int(opened) {
		w.bytes = w.bytes[:opened-tagAndLength]
		return
	}
	w.close(opened)
}

// header writes a HeaderValue.
func (w *writer) header(f field, h model.Header) {
	header := w.open(f)
	w.text(headerKey, h.Name)
	w.text(headerValue, h.Value)
	w.close(header)
}

// openMember is a member of a google.protobuf.Struct whose Value is being written.
type openMember struct{ entry, value openField }

// openMember starts a member of a Struct. Its key is given in two parts, to save joining them.
func (w *writer) openMember(keyPrefix, key string) openMember {
	entry := w.open(mapEntries)
	keyField := w.open(entryKey)
	w.bytes = append(w.bytes, keyPrefix...)
	w.bytes = append(w.bytes, key...)
	w.close(keyField)
	return openMember{entry: entry, value: w.open(entryValue)}
}

func (w *writer) closeMember(member openMember) {
	w.close(member.value)
	w.close(member.entry)
}

func (w *writer) textMember(key, value string) {
	member := w.openMember("", key)
	w.text(stringValue, value)
	w.closeMember(member)
}

func (w *writer) numberMember(key string, value int) {
	member := w.openMember("", key)
	w.double(numberValue, float64(value))
	w.closeMember(member)
}

func (w *writer) trueMember(key string) {
	member := w.openMember("", key)
	w.varint(boolValue, protowire.EncodeBool(true))
	w.closeMember(member)
}

func (w *writer) textListMember(key string, texts []string) {
	member := w.openMember("", key)
	list := w.open(listValue)
	for _, text := range texts {
		item := w.open(listValues)
		w.text(stringValue, text)
		w.close(item)
	}
	w.close(list)
	w.closeMember(member)
}
