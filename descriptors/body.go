package descriptors

import (
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// The marks that generated config puts under BodyKey. A body that it did not look at has none.
const (
	// MarkRead is followed by the body in base64, because Envoy's metadata would cut it at a NUL.
	MarkRead      = "read:"
	MarkTooLarge  = "too-large"
	MarkAmbiguous = "ambiguous"
)

// MaxCall is the size of the largest call that is read. It has ample room for the largest body
// that a policy may read, in base64, with the most headers that Envoy allows.
const MaxCall = 32 << 20

// markedBody checks the size again, because Envoy's cap may be older than the policy's.
func markedBody(mark string, maxBody int) (model.Body, error) {
	switch mark {
	case "":
		return model.Body{}, nil
	case MarkTooLarge:
		return model.Body{State: model.BodyTooLarge}, nil
	case MarkAmbiguous:
		return model.Body{State: model.BodyAmbiguous}, nil
	}
	encoded, read := strings.CutPrefix(mark, MarkRead)
	text, err := base64.StdEncoding.DecodeString(encoded)
	switch {
	case !read || err != nil:
		return model.Body{}, model.BadInput("the body entry is damaged; generate Envoy's config again")
	case len(text) > maxBody:
		return model.Body{State: model.BodyTooLarge}, nil
	}
	return model.Body{State: model.BodyRead, Text: string(text)}, nil
}

// bufferedBody judges the body that ext_authz's with_request_body gave, as the Lua of generated config would.
// sent is false if the request has a body and the filter is not set to send it.
func bufferedBody(headers model.Headers, text string, maxBody int) (body model.Body, sent bool) {
	contentType, length := headers.Get("content-type"), headers.Get("content-length")
	// Envoy sets this header whenever it sends a body, and drops a client's.
	partial := headers.Get("x-envoy-auth-partial-body")
	size := parseSize(length)
	switch {
	case headers.Get("upgrade") != "" || strings.Contains(contentType, ","):
		return model.Body{State: model.BodyAmbiguous}, true
	case model.IsMultipart(contentType):
		return model.Body{}, true
	case partial == "" && text == "" && size > 0:
		return model.Body{}, false
	case partial == "true" || len(text) > maxBody || size > uint64(len(text)),
		// A body of no stated length that pauses at the filter's maximum claims to be whole.
		length == "" && text != "" && len(text) == maxBody:
		return model.Body{State: model.BodyTooLarge}, true
	}
	return model.Body{State: model.BodyRead, Text: text}, true
}

// parseSize returns 0 for what is no number, and at most step.Max.
func parseSize(text string) uint64 {
	size, _ := strconv.ParseUint(text, 10, 64) // Out of range gives the largest.
	return min(size, step.Max)
}
