package filter

import (
	"math"
	"strconv"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// readCheck decodes a CheckRequest, and reuses the memory of check.
func readCheck(check *descriptors.Check, message reader) {
	*check = descriptors.Check{Headers: check.Headers[:0]}
	for message.find(checkAttributes) {
		readAttributes(check, message.message())
	}
}

func readAttributes(check *descriptors.Check, fields reader) {
	for fields.next() {
		switch {
		case fields.atBytes(attributesSource):
			check.Peer = fields.textAt(peerAddress, addressSocketAddress, socketAddressAddress)
		case fields.atBytes(attributesRequest):
			for request := fields.message(); request.find(requestHTTP); {
				readHTTPRequest(check, request.message())
			}
		case fields.atBytes(attributesContextExtensions):
			key, value := fields.entry()
			switch key {
			case descriptors.DomainExtension:
				check.Domain = value.text()
			case descriptors.WiringKey:
				check.Wiring = value.text()
			}
		case fields.atBytes(attributesMetadataContext):
			namespace := fields.lookUp(descriptors.Namespace)
			encodedBody := namespace.lookUp(descriptors.BodyKey)
			check.EncodedBody = encodedBody.textAt(stringValue)
			check.Metadata = fields.text()
		}
	}
}

func readHTTPRequest(check *descriptors.Check, fields reader) {
	for fields.next() {
		switch {
		case fields.atBytes(httpMethod):
			check.Method = fields.text()
		case fields.atBytes(httpPath):
			check.Path = fields.text()
		case fields.atBytes(httpHost):
			check.Host = fields.text()
		case fields.atBytes(httpBody), fields.atBytes(httpRawBody):
			check.Body = fields.text()
		case fields.atBytes(httpHeaders):
			check.Headers = appendHeader(check.Headers, fields.message())
		case fields.atBytes(httpHeaderMap):
			for headers := fields.message(); headers.find(headerMapHeaders); {
				check.Headers = appendHeader(check.Headers, headers.message())
			}
		}
	}
}

// appendHeader reads a HeaderValue, or an entry of the map of headers, whose fields have the same numbers.
func appendHeader(headers []model.Header, fields reader) []model.Header {
	if len(headers) == descriptors.MaxHeaders {
		fields.whole.err = model.BadInput("the call has more than %d headers", descriptors.MaxHeaders)
		return headers
	}
	var header model.Header
	for fields.next() {
		switch {
		case fields.atBytes(headerKey):
			header.Name = fields.text()
		case fields.atBytes(headerValue), fields.atBytes(headerRawValue):
			header.Value = fields.text()
		}
	}
	return append(headers, header)
}

// metadataText returns the text of a value in Envoy's dynamic metadata, or "" if there is none.
// The path is a namespace and at least one key.
func metadataText(metadata *received, path []string) string {
	return valueText(metadataValue(metadata, path))
}

// metadataValue returns the fields of the google.protobuf.Value at a path, which are none if there is no such value.
func metadataValue(metadata *received, path []string) reader {
	whole := metadata.asField()
	namespace := whole.lookUp(path[0])
	value := namespace.lookUp(path[1])
	for _, key := range path[2:] {
		fields := value.message()
		if !fields.find(structValue) {
			return reader{whole: metadata}
		}
		value = fields.lookUp(key)
	}
	return value.message()
}

// listText reads a google.protobuf.Value as descriptors.ListFromJSON reads JSON.
func listText(fields reader) string {
	if valueText(fields) == "" {
		return ""
	}
	values := []reader{fields}
	if fields.find(listValue) {
		values = nil
		for list := fields.message(); list.find(listValues); {
			values = append(values, list.message())
		}
	}

	var items []string
	for _, value := range values {
		if !value.find(stringValue) {
			return descriptors.Unusable
		}
		items = append(items, value.text())
	}
	return descriptors.ListText(items)
}

// valueText reads a google.protobuf.Value as a part of the caller's identity.
func valueText(fields reader) string {
	text := ""
	for fields.next() {
		switch {
		case fields.atFixed64(numberValue):
			text = descriptors.NumberText(math.Float64frombits(fields.numericValue))
		case fields.atBytes(stringValue):
			text = fields.text()
		case fields.atVarint(boolValue):
			text = strconv.FormatBool(fields.numericValue != 0)
		case fields.atBytes(structValue), fields.atBytes(listValue):
			text = descriptors.Unusable
		}
	}
	return text
}
