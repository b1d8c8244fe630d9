package descriptors

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// What an ext_authz filter can send beside the request. A client can set none of it.
const (
	// DomainExtension is the context extension that names the policy.
	DomainExtension = "domain"
	// The rest are gRPC metadata. DomainMetadata stands in for the extension.
	DomainMetadata  = "x-turnike-domain"
	AddressMetadata = "x-turnike-address"
	IDMetadata      = "x-turnike-id"
	// ClusterMetadata is NoCluster, and then the cluster of the request's route.
	ClusterMetadata = "x-turnike-cluster"
	// With the value "true", these stand for what identityKey and logKey say over RLS.
	IdentityMetadata = "x-turnike-identity"
	LogMetadata      = "x-turnike-log"
)

// NoCluster stands alone for a redirect or a direct response. It is not empty, since Envoy would then send nothing.
const NoCluster = "to:"

// MaxHeaders is the most request headers that one ext_authz call may hold. By default Envoy accepts 100.
const MaxHeaders = 10_000

// Check is what an ext_authz call says.
type Check struct {
	// Domain and Wiring are context extensions, and BodyMark is dynamic metadata.
	Domain, Wiring, BodyMark string
	// Peer is the other end of the connection. Address is the client as Envoy's listener sees it, if it was sent.
	Peer, Address string
	ID            string
	// Metadata is all the dynamic metadata, as protobuf.
	Metadata string
	// Identified and Logs are what IdentityMetadata and LogMetadata say.
	Identified, Logs bool

	Method, Host, Path string
	// Headers may repeat a name.
	Headers []model.Header
	Body    string
}

// ReadCheck fills c from an ext_authz call for the policy with these needs, and reorders the
// call's headers. Its errors are of type model.InputError.
func (c *Call) ReadCheck(ws *Wirings, needs *model.Needs, check *Check) error {
	c.reset(needs.Domain)
	req := &c.Request
	req.ID, req.Method, req.Host, req.Path = check.ID, check.Method, check.Host, check.Path
	// No request header gives the address: whether a client could have set one depends on the listener.
	req.Address = parseAddress(cmp.Or(check.Address, check.Peer))
	req.Headers = joinRepeats(req.Headers, check.Headers)
	if check.Wiring != "" {
		c.bodyMark = check.BodyMark
		return c.readWiring(ws, needs, check.Wiring)
	}

	sent := kinds(1<<model.FactAddress | 1<<model.FactMethod | 1<<model.FactHost | 1<<model.FactPath)
	var hasBody bool
	if req.Body, hasBody = bufferedBody(req.Headers, check.Body, needs.MaxBody); hasBody {
		sent |= 1 << model.FactBody
	}
	c.identified, c.logs = check.Identified, check.Logs
	c.wireOwn(sent)
	return nil
}

func joinRepeats(dst model.Headers, headers []model.Header) model.Headers {
	for i := range headers {
		headers[i].Name = strings.ToLower(headers[i].Name)
	}
	slices.SortStableFunc(headers, func(a, b model.Header) int { return strings.Compare(a.Name, b.Name) })
	for len(headers) > 0 {
		joined, n := headers[0], 1
		for n < len(headers) && headers[n].Name == joined.Name {
			n++
		}
		if n > 1 {
			values := make([]string, n)
			for i := range values {
				values[i] = headers[i].Value
			}
			joined.Value = strings.Join(values, ",")
		}
		dst, headers = append(dst, joined), headers[n:]
	}
	return dst
}
