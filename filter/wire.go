package filter

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/turnike/turnike/internal/model"
)

// A tag is a field's number and wire type. A field of the wrong type is an unknown field, as it is to protobuf.
const (
	varintField = uint64(protowire.VarintType)
	bytesField  = uint64(protowire.BytesType)
)

const errNotProtobuf = model.InputError("the call is not a valid protobuf message")

// source is one received message, as bytes to parse and as a string to take values from.
type source struct {
	bytes []byte
	text  string
	// err is the first thing wrong with the message, and ends all reading.
	err error
}

// fields walks the fields of one message within a source. It never checks that a string is UTF-8:
// a call refused for one byte of a client's header would let that request skip every limit.
type fields struct {
	src      *source
	at, end  int
	tag      uint64
	number   uint64 // The value of a varint field.
	valueLen int    // The length of a bytes field, which ends at `at`.
}

func (s *source) fields() fields { return fields{src: s, end: len(s.bytes)} }

// next moves to the next field, and reports whether there is one.
func (f *fields) next() bool {
	if f.at == f.end || f.src.err != nil {
		return false
	}
	rest := f.src.bytes[f.at:f.end]
	number, wireType, n := protowire.ConsumeTag(rest)
	size := -1
	switch {
	case n < 0:
	case wireType == protowire.BytesType:
		var value []byte
		value, size = protowire.ConsumeBytes(rest[n:])
		f.valueLen = len(value)
	case wireType == protowire.VarintType:
		f.number, size = protowire.ConsumeVarint(rest[n:])
	default:
		size = protowire.ConsumeFieldValue(number, wireType, rest[n:])
	}
	if size < 0 {
		f.src.err = errNotProtobuf
		return false
	}
	f.tag, f.at = protowire.EncodeTag(number, wireType), f.at+n+size
	return true
}

// find moves to the next bytes field of a number.
func (f *fields) find(number uint64) bool {
	for f.next() {
		if f.tag == number<<3|bytesField {
			return true
		}
	}
	return false
}

func (f *fields) text() string    { return f.src.text[f.at-f.valueLen : f.at] }
func (f *fields) message() fields { return fields{src: f.src, at: f.at - f.valueLen, end: f.at} }

// pair reads the field as a map's entry, or a message of that shape, and leaves value at its second field.
func (f *fields) pair() (key string, value fields) {
	value.src = f.src
	for m := f.message(); m.next(); {
		switch m.tag {
		case 1<<3 | bytesField:
			key = m.text()
		case 2<<3 | bytesField:
			value = m
		}
	}
	return key, value
}

// wrapped reads the field as a wrapper of a number, which keeps the value that it had if the wrapper is empty.
func (f *fields) wrapped(number uint64) uint64 {
	for m := f.message(); m.next(); {
		if m.tag == 1<<3|varintField {
			number = m.number
		}
	}
	return number
}

// textAt returns the string at a path of field numbers below the field.
func (f *fields) textAt(path ...uint64) (text string) {
	if len(path) == 0 {
		return f.text()
	}
	m := f.message()
	for m.find(path[0]) {
		text = m.textAt(path[1:]...)
	}
	return text
}

// answer is a protobuf message being written. Its field numbers are all below 16.
type answer struct {
	bytes []byte
	// request goes in the metadata, if the wiring asks for it.
	request string
}

func (a *answer) varint(number byte, value uint64) {
	a.bytes = binary.AppendUvarint(append(a.bytes, number<<3|byte(varintField)), value)
}

func (a *answer) text(number byte, value string) {
	a.bytes = protowire.AppendString(append(a.bytes, number<<3|byte(bytesField)), value)
}

// open starts a bytes field, which holds all that is written until close is given the result.
func (a *answer) open(number byte) int {
	a.bytes = append(a.bytes, number<<3|byte(bytesField), 0)
	return len(a.bytes)
}

func (a *answer) close(start int) {
	size := uint64(len(a.bytes) - start)
	if size >= 0x80 {
		var room [binary.MaxVarintLen64]byte
		a.bytes = slices.Insert(a.bytes, start, room[:protowire.SizeVarint(size)-1]...)
	}
	binary.PutUvarint(a.bytes[start-1:], size)
}

// header writes a config.core.v3.HeaderValue.
func (a *answer) header(number byte, h model.Header) {
	m := a.open(number)
	a.text(1, h.Name)
	a.text(2, h.Value)
	a.close(m)
}

// The fields of a google.protobuf.Value.
const (
	numberValue = 2
	stringValue = 3
	boolValue   = 4
	structValue = 5
	listValue   = 6
)

// member is an open member of a google.protobuf.Struct.
type member struct{ entry, value int }

// openMember starts a member, whose Value holds all that is written until closeMember.
func (a *answer) openMember(keyPrefix, key string) member {
	entry := a.open(1)
	k := a.open(1)
	a.bytes = append(append(a.bytes, keyPrefix...), key...)
	a.close(k)
	return member{entry, a.open(2)}
}

func (a *answer) closeMember(m member) {
	a.close(m.value)
	a.close(m.entry)
}

func (a *answer) textMember(keyPrefix, key, value string) {
	m := a.openMember(keyPrefix, key)
	a.text(stringValue, value)
	a.closeMember(m)
}

func (a *answer) numberMember(key string, value int) {
	m := a.openMember("", key)
	a.bytes = protowire.AppendFixed64(append(a.bytes, numberValue<<3|byte(protowire.Fixed64Type)), math.Float64bits(float64(value)))
	a.closeMember(m)
}
