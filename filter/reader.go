package filter

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/turnike/turnike/internal/model"
)

const errNotProtobuf = model.InputError("the call is not a valid protobuf message")

// received is one message from the wire. It holds the same content twice: a reader parses received.bytes, and returns
// substrings of received.asString. So all the strings of a call take one allocation.
type received struct {
	bytes    []byte
	asString string
	// err is the first thing that is wrong with the message. Once it is set, every reader stops.
	err error
}

func newReceived(message []byte) received { return received{bytes: message, asString: string(message)} }

// size returns the message's length in bytes.
func (m *received) size() int { return len(m.asString) }

// reader returns a reader of the message's own fields.
func (m *received) reader() reader { return reader{whole: m, end: len(m.bytes)} }

// asField returns a reader that is at an imagined field, whose content is the whole message.
func (m *received) asField() reader {
	return reader{whole: m, offset: len(m.bytes), length: len(m.bytes)}
}

// reader walks the fields of a received message, or of a message inside it.
//
// Unlike protobuf's own decoder, it does not check that strings are UTF-8. If one byte in a client's header could
// make a call fail, Envoy would let that request past every limit.
type reader struct {
	// whole is the message that came from the wire.
	whole *received
	// offset is where the present field ends, and end is where the message does.
	offset, end int

	// The rest describes the present field.
	field    field
	wireType protowire.Type
	// numericValue is the value of a varint or a fixed64.
	numericValue uint64
	// length is the size in bytes of a string or an inner message.
	length int
}

// next moves to the next field, and reports whether there is one.
func (r *reader) next() bool {
	if r.offset == r.end || r.whole.err != nil {
		return false
	}
	rest := r.whole.bytes[r.offset:r.end]
	fieldNumber, wireType, tagSize := protowire.ConsumeTag(rest)
	if tagSize < 0 {
		r.whole.err = errNotProtobuf
		return false
	}

	rest = rest[tagSize:]
	var valueSize int
	switch wireType {
	case protowire.BytesType:
		var value []byte
		value, valueSize = protowire.ConsumeBytes(rest)
		r.length = len(value)
	case protowire.VarintType:
		r.numericValue, valueSize = protowire.ConsumeVarint(rest)
	case protowire.Fixed64Type:
		r.numericValue, valueSize = protowire.ConsumeFixed64(rest)
	default:
		valueSize = protowire.ConsumeFieldValue(fieldNumber, wireType, rest)
	}
	if valueSize < 0 {
		r.whole.err = errNotProtobuf
		return false
	}

	r.field = field(fieldNumber)
	r.wireType = wireType
	r.offset += tagSize + valueSize
	return true
}

// These report whether the reader is at a field. As in protobuf, a field of the wrong type is an unknown field.

func (r *reader) atBytes(f field) bool   { return r.field == f && r.wireType == protowire.BytesType }
func (r *reader) atVarint(f field) bool  { return r.field == f && r.wireType == protowire.VarintType }
func (r *reader) atFixed64(f field) bool { return r.field == f && r.wireType == protowire.Fixed64Type }

// find moves to the next string or inner message with a field number, and reports whether there is one.
func (r *reader) find(f field) bool {
	for r.next() {
		if r.atBytes(f) {
			return true
		}
	}
	return false
}

// text reads the present field as a string.
func (r *reader) text() string { return r.whole.asString[r.offset-r.length : r.offset] }

// message returns a reader of the present field's own fields.
func (r *reader) message() reader {
	return reader{whole: r.whole, offset: r.offset - r.length, end: r.offset}
}

// entry reads the present field as a map's entry. value is at the entry's value, which may be empty.
func (r *reader) entry() (key string, value reader) {
	value = reader{whole: r.whole}
	for entry := r.message(); entry.next(); {
		switch {
		case entry.atBytes(entryKey):
			key = entry.text()
		case entry.atBytes(entryValue):
			value = entry
		}
	}
	return key, value
}

// lookUp reads the present field as a Struct or a Metadata, and returns a reader that is at the value under a key.
// The value is empty if there is none.
func (r *reader) lookUp(key string) reader {
	found := reader{whole: r.whole}
	for entries := r.message(); entries.find(mapEntries); {
		if entryKey, value := entries.entry(); entryKey == key {
			found = value
		}
	}
	return found
}

// wrappedNumber reads the present field as a wrapper such as UInt32Value.
// If the wrapper is empty it returns previous, since protobuf merges a message that is repeated.
func (r *reader) wrappedNumber(previous uint64) uint64 {
	number := previous
	for wrapper := r.message(); wrapper.next(); {
		if wrapper.atVarint(wrapperValue) {
			number = wrapper.numericValue
		}
	}
	return number
}

// textAt returns the string at a path of fields inside the present field, or "" if there is none.
func (r *reader) textAt(path ...field) string {
	if len(path) == 0 {
		return r.text()
	}
	text := ""
	for inner := r.message(); inner.find(path[0]); {
		text = inner.textAt(path[1:]...)
	}
	return text
}
