package descriptors

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// DomainExtension is the context extension that names the policy of an ext_authz call. No client can set it.
const DomainExtension = "domain"

// An ext_authz or ext_proc filter can send this gRPC metadata with a call. No client can set any of it.
const (
	// DomainMetadata names the policy of a call that has no DomainExtension.
	DomainMetadata = "x-turnike-domain"
	// AddressMetadata is the client's address as Envoy's listener sees it.
	AddressMetadata = "x-turnike-address"
	// IDMetadata is the request's id. The slots that the request takes are stored under that id.
	IDMetadata = "x-turnike-id"
	// ClusterMetadata is NoCluster followed by the name of the cluster that the request is routed to.
	ClusterMetadata = "x-turnike-cluster"
	// IdentityMetadata is "true" if a hand-written config sends the identity.
	IdentityMetadata = "x-turnike-identity"
	// LogMetadata is "true" if a hand-written config wants LimitKey and CallerKey in the answer's metadata.
	LogMetadata = "x-turnike-log"
)

// NoCluster is the whole value of ClusterMetadata for a redirect or a direct response, which have no cluster. The
// value has this prefix because Envoy does not send empty metadata.
const NoCluster = "to:"

// Check holds what Turnike reads of an ext_authz call: its CheckRequest and its gRPC metadata.
// For an ext_proc stream it holds only the gRPC metadata, from which Domain and Wiring then come too.
type Check struct {
	// Domain is the context extension DomainExtension.
	Domain string
	// Wiring is the context extension WiringKey. It is empty in a call from hand-written config.
	Wiring string

	// Metadata is all the dynamic metadata, in protobuf's wire format.
	Metadata string
	// EncodedBody is the dynamic metadata under BodyKey.
	EncodedBody string

	// Peer is the address of the connection's other end.
	Peer string
	// Address is AddressMetadata, and ID is IDMetadata. Each is empty if it was not sent.
	Address, ID string
	// Identified is set by IdentityMetadata, and Logs by LogMetadata.
	Identified, Logs bool

	Method, Host, Path string
	// Headers may repeat a name.
	Headers []model.Header
	// Body is what the filter's with_request_body setting sent. Generated config sends EncodedBody instead.
	Body string
}

// ReadCheck fills c from an ext_authz call, for the policy that has these needs. The call's purpose is always
// Decide. ReadCheck reorders check.Headers, and its errors are of type model.InputError.
func (c *Call) ReadCheck(wirings *Wirings, needs *model.Needs, check *Check) error {
	c.reset(needs.Domain)

	request := &c.Request
	request.ID = check.ID
	request.Method = check.Method
	request.Host = check.Host
	request.Path = check.Path
	request.Headers = appendJoinedHeaders(request.Headers, check.Headers)
	// The address never comes from a request header: whether a client could have set one depends on the listener.
	request.Address = parseAddress(cmp.Or(check.Address, check.Peer))

	if check.Wiring == "" {
		c.readHandWrittenCheck(check, needs.MaxBody)
		// A request with a body, or an upgrade, must not pass for a browser's preflight.
		mayBePreflight := needs.Preflights && request.Method == "OPTIONS"
		hidesBody := check.Body != "" && (needs.Lengths || mayBePreflight)
		if hidesBody || mayBePreflight && request.Headers.Get("upgrade") != "" {
			markBody(request)
		}
		return nil
	}
	return c.completeGeneratedRequest(wirings, check.Wiring, check.EncodedBody, needs.MaxBody)
}

// readHandWrittenCheck reads the body of a call from hand-written config, and infers the call's wiring.
func (c *Call) readHandWrittenCheck(check *Check, maxBody int) {
	body, bodySent := bufferedBody(c.Request.Headers, check.Body, maxBody)
	c.Request.Body = body

	traits := sendsAddress | sendsMethod | sendsHost | sendsPath // Every ext_authz call has these.
	if bodySent {
		traits |= sendsBody
	}
	if check.Identified {
		traits |= sendsIdentity
	}
	if check.Logs {
		traits |= wantsLogs
	}
	c.setWiring(handWrittenWiring(traits))
}

// appendJoinedHeaders appends each header to dst once, with its name in lower case and its values joined by commas.
// To do so it changes and sorts headers in place.
func appendJoinedHeaders(dst model.Headers, headers []model.Header) model.Headers {
	for i := range headers {
		headers[i].Name = strings.ToLower(headers[i].Name)
	}
	slices.SortStableFunc(headers, func(a, b model.Header) int { return strings.Compare(a.Name, b.Name) })

	for len(headers) > 0 {
		name := headers[0].Name
		count := 1
		for count < len(headers) && headers[count].Name == name {
			count++
		}
		dst = append(dst, model.Header{Name: name, Value: joinValues(headers[:count])})
		headers = headers[count:]
	}
	return dst
}

// joinValues joins the values of some headers with commas. For a single header it does not allocate.
func joinValues(headers []model.Header) string {
	if len(headers) == 1 {
		return headers[0].Value
	}
	values := make([]string, len(headers))
	for i, header := range headers {
		values[i] = header.Value
	}
	return strings.Join(values, ",")
}
