package descriptors

import (
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// A body mark is what the Lua filter of generated config puts under BodyKey: either the request's body, or the
// reason why it could not be read. A body that the filter did not look at has no mark.
const (
	// MarkRead is followed by the body. The body is in base64, because Envoy's metadata would cut it at a NUL.
	MarkRead = "read:"
	// MarkTooLarge stands for a body larger than Needs.MaxBody.
	MarkTooLarge = "too-large"
	// MarkAmbiguous stands for a body that came with an Upgrade header, or with two content types.
	MarkAmbiguous = "ambiguous"
)

// decodeBody returns the body that the Lua filter of generated config sent: one of the marks above, and after
// MarkRead the body in base64.
func decodeBody(mark string, maxBody int) (model.Body, error) {
	switch mark {
	case "":
		return model.Body{State: model.BodyUnread}, nil
	case MarkTooLarge:
		return model.Body{State: model.BodyTooLarge}, nil
	case MarkAmbiguous:
		return model.Body{State: model.BodyAmbiguous}, nil
	}

	encoded, isRead := strings.CutPrefix(mark, MarkRead)
	text, err := base64.StdEncoding.DecodeString(encoded)
	if !isRead || err != nil {
		return model.Body{}, model.BadInput("the body entry is damaged; generate Envoy's config again")
	}
	// Envoy has checked the size too, but its config may be older than the policy and allow larger bodies.
	if len(text) > maxBody {
		return model.Body{State: model.BodyTooLarge}, nil
	}
	return model.Body{State: model.BodyRead, Text: string(text)}, nil
}

// bufferedBody returns the body for the text that a hand-written ext_authz filter sent through with_request_body.
// It applies the same rules as the Lua filter of generated config.
//
// sent is false if the request has a body and the filter is not configured to send it.
func bufferedBody(headers model.Headers, text string, maxBody int) (body model.Body, sent bool) {
	if isAmbiguous(headers) {
		return model.Body{State: model.BodyAmbiguous}, true
	}
	if model.IsMultipart(headers.Get("content-type")) {
		return model.Body{State: model.BodyUnread}, true
	}

	contentLength := headers.Get("content-length")
	statedSize := parseSize(contentLength)
	// Envoy sets this header to "true" or "false" whenever it sends a body, and drops one that a client set.
	partial := headers.Get("x-envoy-auth-partial-body")
	if partial == "" && text == "" && statedSize > 0 {
		return model.Body{State: model.BodyUnread}, false
	}

	truncated := partial == "true" || statedSize > uint64(len(text))
	// If a body of no stated length pauses exactly at the filter's maximum, Envoy calls it whole though more may follow.
	maybeTruncated := contentLength == "" && text != "" && len(text) == maxBody
	if truncated || maybeTruncated || len(text) > maxBody {
		return model.Body{State: model.BodyTooLarge}, true
	}
	return model.Body{State: model.BodyRead, Text: text}, true
}

// isAmbiguous reports whether a request has an Upgrade header, or two content types.
func isAmbiguous(headers model.Headers) bool {
	return headers.Get("upgrade") != "" || strings.Contains(headers.Get("content-type"), ",")
}

// parseSize reads a number of bytes, up to step.Max. Text that is not a number gives 0.
func parseSize(text string) uint64 {
	size, _ := strconv.ParseUint(text, 10, 64) // A number that is out of range gives the largest uint64.
	return min(size, step.Max)
}
