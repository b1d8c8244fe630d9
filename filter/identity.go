package filter

import (
	"encoding/binary"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/turnike/turnike/descriptors"
)

// valueAt returns the text of the value under a namespace and keys, in a config.core.v3.Metadata. It is empty if there is none.
func valueAt(metadata *source, path []string) string {
	all := fields{src: metadata, at: len(metadata.bytes), valueLen: len(metadata.bytes)}
	namespace := all.member(path[0])
	value := namespace.member(path[1])
	for _, key := range path[2:] {
		inner := value.message()
		if !inner.find(structValue) {
			return ""
		}
		value = inner.member(key)
	}
	text := ""
	for m := value.message(); m.next(); {
		switch m.tag {
		case numberValue<<3 | uint64(protowire.Fixed64Type):
			text = descriptors.NumberText(math.Float64frombits(binary.LittleEndian.Uint64(metadata.bytes[m.at-8:])))
		case stringValue<<3 | bytesField:
			text = m.text()
		case boolValue<<3 | varintField:
			text = strconv.FormatBool(m.number != 0)
		case structValue<<3 | bytesField, listValue<<3 | bytesField:
			text = descriptors.Unusable
		}
	}
	return text
}
