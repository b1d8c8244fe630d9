package filter

import (
	"strings"

	procfilter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"

	"github.com/turnike/turnike/descriptors"
)

// readPart decodes a ProcessingRequest, and reuses the memory of part.
func readPart(part *descriptors.Part, fields reader) {
	*part = descriptors.Part{Headers: part.Headers[:0]}
	for fields.next() {
		switch {
		case fields.atBytes(procRequestHeaders):
			readHTTPHeaders(part, descriptors.RequestHeaders, fields.message())
		case fields.atBytes(procResponseHeaders):
			readHTTPHeaders(part, descriptors.ResponseHeaders, fields.message())
		case fields.atBytes(procRequestBody):
			readHTTPBody(part, descriptors.RequestBody, fields.message())
		case fields.atBytes(procResponseBody):
			readHTTPBody(part, descriptors.ResponseBody, fields.message())
		case fields.atBytes(procRequestTrailers):
			readHTTPHeaders(part, descriptors.RequestTrailers, fields.message())
			part.Last = true
		case fields.atBytes(procResponseTrailers):
			readHTTPHeaders(part, descriptors.ResponseTrailers, fields.message())
			part.Last = true
		case fields.atBytes(procMetadataContext):
			part.Metadata = fields.text()
		case fields.atBytes(procAttributes):
			_, attributes := fields.entry()
			readPartAttributes(part, attributes.message())
		case fields.atBytes(procProtocolConfig):
			for config := fields.message(); config.next(); {
				if config.atVarint(configRequestBodyMode) {
					mode := procfilter.ProcessingMode_BodySendMode(config.numericValue)
					part.BuffersBody = mode == procfilter.ProcessingMode_BUFFERED ||
						mode == procfilter.ProcessingMode_BUFFERED_PARTIAL
				}
			}
		}
	}
}

// readHTTPHeaders reads HttpHeaders, or HttpTrailers, which has only the first of its fields.
func readHTTPHeaders(part *descriptors.Part, phase descriptors.Phase, fields reader) {
	part.Phase = phase
	for fields.next() {
		switch {
		case fields.atBytes(headersHeaderMap):
			for headers := fields.message(); headers.find(headerMapHeaders); {
				part.Headers = appendHeader(part.Headers, headers.message())
			}
		case fields.atVarint(headersEndOfStream):
			part.Last = fields.numericValue != 0
		}
	}
}

func readHTTPBody(part *descriptors.Part, phase descriptors.Phase, fields reader) {
	part.Phase = phase
	for fields.next() {
		switch {
		case fields.atBytes(bodyBytes):
			part.Body = fields.text()
		case fields.atVarint(bodyEndOfStream):
			part.Last = fields.numericValue != 0
		}
	}
}

func readPartAttributes(part *descriptors.Part, entries reader) {
	for entries.find(mapEntries) {
		expression, value := entries.entry()
		switch {
		case expression == descriptors.AddressAttribute:
			part.Address = valueText(value.message())
		case expression == descriptors.ProtocolAttribute:
			part.Protocol = valueText(value.message())
		case strings.HasPrefix(expression, descriptors.DetailsAttribute):
			part.Details = valueText(value.message())
		case strings.HasPrefix(expression, descriptors.SizeAttribute):
			part.Size = valueText(value.message())
		}
	}
}

// soleClaimsKey returns the key under which jwt_authn has put claims in dynamic metadata, or "" unless there is just
// one. Envoy Gateway uses the name of the token's provider, which its ext_proc filter has no way to tell.
func soleClaimsKey(metadata *received) string {
	whole := metadata.asField()
	namespace := whole.lookUp(descriptors.ClaimsNamespace)
	entries := namespace.message()
	if !entries.find(mapEntries) {
		return ""
	}
	key, _ := entries.entry()
	if entries.find(mapEntries) {
		return ""
	}
	return key
}
