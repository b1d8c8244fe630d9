package descriptors

import (
	"cmp"
	"crypto/rand"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// Over ext_proc, Envoy opens a stream for each request, and sends the request and its response in parts.

// WiringMetadata is the gRPC metadata in which generated config sends its wiring's text with each stream.
const WiringMetadata = "x-turnike-wiring"

// UndecidedHeader marks a request that Envoy must refuse unless Turnike decides it. Envoy refuses a request that still
// has the header after the ext_proc filter, so Turnike removes the header when it admits the request.
const UndecidedHeader = "x-turnike-undecided"

// MinBuffer is the size of a body that any generated config can hold: Envoy Gateway's buffer, which is the smallest.
const MinBuffer = 32 << 10

// An ext_proc filter sends each attribute with its CEL expression as the key. Turnike knows a key by these prefixes.
const (
	// AddressAttribute is the client's address and port.
	AddressAttribute = "source.address"
	// ProtocolAttribute is the client's version of HTTP.
	ProtocolAttribute = "request.protocol"
	// DetailsAttribute says who made the response.
	DetailsAttribute = "response.code_details"
	// SizeAttribute is the size of the request's body.
	SizeAttribute = "request.size"
)

// ResponseAttributes are the attributes that generated config sends with a response's headers.
var ResponseAttributes = []string{codeDetailsCEL, sizeCEL}

// StreamHeaders are the headers that Turnike reads of a stream, whatever the policy reads.
var StreamHeaders = []string{":authority", ":method", ":path", ":status", "content-length", "content-type", "upgrade"}

// askedFor are the kinds of fact that Turnike asks Envoy for during a stream, when it needs them.
// The text of an ext_proc wiring does not list them.
var askedFor = []model.FactKind{model.FactBody, model.FactReport, model.FactResponseBody, model.FactBodyEdit}

// Phase says which part of a request or a response a message holds.
type Phase uint8

// The phases. The zero Phase is none of them.
const (
	RequestHeaders Phase = iota + 1
	ResponseHeaders
	RequestBody
	ResponseBody
	RequestTrailers
	ResponseTrailers
)

// Part holds what Turnike reads of one message in a stream.
type Part struct {
	Phase Phase
	// Headers are headers or trailers. They include pseudo-headers, and may repeat a name.
	Headers model.Headers
	Body    string
	// Skipped is set for a body that Turnike had no room to read.
	Skipped bool
	// Last is set if the request, or the response, has nothing after this part.
	Last bool

	// Metadata is all the dynamic metadata, in protobuf's wire format.
	Metadata string
	// These are the attributes. Each is empty if it was not sent.
	Address, Protocol, Details, Size string
	// BuffersBody is set in the first part, if the filter is configured to hold a request until its body has been sent.
	BuffersBody bool
}

// IsLocalReply reports whether the part is known to start a response that Envoy made itself.
func (p *Part) IsLocalReply() bool {
	return p.Phase == ResponseHeaders && p.Details != "" && p.Details != viaUpstream
}

// ReadRequestHeaders fills c from the first part of a stream, except for the body and the identity.
// check holds the stream's gRPC metadata, any of which may be missing. Errors are of type model.InputError.
func (c *Call) ReadRequestHeaders(wirings *Wirings, needs *model.Needs, check *Check, part *Part) error {
	c.reset(needs.Domain)

	request := &c.Request
	request.Method = part.Headers.Get(":method")
	request.Host = part.Headers.Get(":authority")
	request.Path = part.Headers.Get(":path")
	request.Headers = appendJoinedHeaders(request.Headers, withoutPseudoHeaders(part.Headers))
	if check.Address != "" {
		request.Address = parseAddress(check.Address)
	} else if address, err := netip.ParseAddrPort(part.Address); err == nil {
		request.Address = address.Addr().WithZone("")
	}
	if mustMarkBody(needs, request, part) {
		markBody(request)
	}
	if needs.Slots {
		request.ID = rand.Text()
	}

	if check.Wiring == "" {
		c.setWiring(handWrittenWiring(streamTraits(needs, check, part)))
		return nil
	}
	return c.completeGeneratedRequest(wirings, check.Wiring, "", needs.MaxBody)
}

// mustMarkBody reports whether a request gets model.BodyFollowsHeader, which a Lua filter adds in the other modes.
func mustMarkBody(needs *model.Needs, request *model.Request, part *Part) bool {
	if part.Last || request.Headers.Get("content-length") != "" {
		return false
	}
	if needs.Preflights && request.Method == "OPTIONS" {
		return true // A request with a body, or an upgrade, must not pass for a browser's preflight.
	}
	// Over HTTP/3, a request with no body may end after its headers too.
	endIsKnown := part.Protocol != "" && part.Protocol != "HTTP/3"
	return needs.Lengths && endIsKnown && request.Headers.Get("upgrade") == ""
}

// markBody gives a request model.BodyFollowsHeader, in place of any that the client sent, which may be empty.
func markBody(request *model.Request) {
	isMark := func(header model.Header) bool { return header.Name == model.BodyFollowsHeader }
	request.Headers = addHeader(slices.DeleteFunc(request.Headers, isMark), model.BodyFollowsHeader, "true")
}

func withoutPseudoHeaders(headers model.Headers) model.Headers {
	for len(headers) > 0 && strings.HasPrefix(headers[0].Name, ":") { // They come first.
		headers = headers[1:]
	}
	return headers
}

// streamTraits returns what the first part of a stream shows about hand-written config.
func streamTraits(needs *model.Needs, check *Check, part *Part) configTraits {
	traits := overExtProc | sendsMethod | sendsHost | sendsPath
	if check.Address != "" || part.Address != "" {
		traits |= sendsAddress
	}
	// A filter that is not configured to buffer may not send the body when asked, and pass the request undecided.
	if part.BuffersBody || part.Last {
		traits |= sendsBody
	}
	// No client can set metadata. A client can set a header, so an identity in a header is trusted only if the config
	// sends IdentityMetadata.
	fromHeader := func(identity model.Identity) bool { return identity.Header != "" }
	if check.Identified || !slices.ContainsFunc(needs.Identity, fromHeader) {
		traits |= sendsIdentity
	}
	if check.Logs {
		traits |= wantsLogs
	}
	return traits
}

// AwaitsBody is for a request whose body the policy reads. It reports whether the decision must wait for ReadBody.
// If not, the headers have told all that can be known of the body. The rules are those of the Lua filter.
func (c *Call) AwaitsBody(needs *model.Needs, hasBody bool) bool {
	headers, body := c.Request.Headers, &c.Request.Body
	length := headers.Get("content-length")
	switch {
	case isAmbiguous(headers):
		body.State = model.BodyAmbiguous
	case model.IsMultipart(headers.Get("content-type")), !c.Wiring.Sends(model.Fact{Kind: model.FactBody}):
		body.State = model.BodyUnread
	case !hasBody:
		body.State = model.BodyRead
	case parseSize(length) > uint64(c.maxBody(needs)), needs.ShadowBodies && length == "":
		body.State = model.BodyTooLarge
	default:
		return true
	}
	return false
}

// maxBody returns the size of the largest body that can be read. Envoy's config may be older than the policy.
func (c *Call) maxBody(needs *model.Needs) int {
	if c.Wiring.Generated {
		return min(needs.MaxBody, max(c.Wiring.Buffer, MinBuffer))
	}
	return needs.MaxBody
}

// ReadBody gives the request the body that it has waited for.
func (c *Call) ReadBody(needs *model.Needs, part *Part) {
	// A body is not the last part if trailers follow, or if it has outgrown Envoy's buffer.
	// Only generated config says how large the buffer is.
	mayBeCut := !part.Last && !c.Wiring.Generated &&
		parseSize(c.Request.Headers.Get("content-length")) != uint64(len(part.Body))
	switch {
	case part.Phase != RequestBody:
		// Trailers came with no body, and an answer to them cannot set the upstream's headers.
		c.Request.Body = model.Body{State: model.BodyAmbiguous}
	case len(part.Body) > c.maxBody(needs), mayBeCut, part.Skipped:
		c.Request.Body = model.Body{State: model.BodyTooLarge}
	default:
		c.Request.Body = model.Body{State: model.BodyRead, Text: part.Body}
	}
	c.Outcome.BytesReceived = int64(len(part.Body))
}

// ReadResponseHeaders fills the status and the headers of c.Outcome.
func (c *Call) ReadResponseHeaders(part *Part) {
	code, _ := strconv.Atoi(part.Headers.Get(":status")) // What is not a number gives 0, which means no status.
	c.Outcome.Status = FinalStatus(code, cmp.Or(part.Details, unknownDetails))
	c.Outcome.Headers = appendJoinedHeaders(c.Outcome.Headers[:0], withoutPseudoHeaders(part.Headers))
	c.statedSize = part.Size
}

// ReadTrailers adds a gRPC call's status to c.Outcome, if the response's trailers have one.
func (c *Call) ReadTrailers(trailers model.Headers) {
	if status := trailers.Get(model.GRPCStatusHeader); status != "" {
		c.Outcome.Headers = slices.Insert(c.Outcome.Headers, 0, model.Header{Name: model.GRPCStatusHeader, Value: status})
	}
}

// EndStream completes c.Outcome. The size of a body that did not pass through Turnike is the size that Envoy gave with
// the response's headers or, failing that, the request's Content-Length.
func (c *Call) EndStream() {
	stated := parseSize(cmp.Or(c.statedSize, c.Request.Headers.Get("content-length")))
	c.Outcome.BytesReceived = cmp.Or(c.Outcome.BytesReceived, int64(stated))
}
