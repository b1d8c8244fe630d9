package filter

import (
	"net/http"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// unavailableRefusal answers a request that no policy decided, because its call failed. See mustRefuse.
var unavailableRefusal = model.Decision{
	Status:    http.StatusServiceUnavailable,
	RefusedBy: "unavailable",
	Headers:   model.Headers{{Name: "content-type", Value: "application/json"}},
	Body:      `{"code":"rate_limiter_unavailable","message":"The request's rate limits cannot be checked right now."}`,
}

// mustRefuse reports whether a failed call gets a refusal in place of its gRPC error, on which Envoy by default passes
// the request. A call can be refused if it has no policy, is malformed, or caused a panic.
// A call from hand-written config is refused only for having no policy. Otherwise it gets the error, with its cause.
func (s *server) mustRefuse(r *rpc, err error) bool {
	if r.noPolicyForHost {
		return s.enforcesAny()
	}
	code := status.Code(err)
	if code != codes.NotFound && code != codes.InvalidArgument && code != codes.Internal {
		return false
	}

	domainName, generated := r.checkRequest.Domain, r.checkRequest.Wiring != ""
	if r.protocol == rlsProtocol {
		if descriptors.IsEndReport(r.rlsRequest.descriptors) {
			return false
		}
		domainName, generated = r.rlsRequest.domain, descriptors.IsGeneratedRequest(r.rlsRequest.descriptors)
	}
	domain, err := s.Engine.Domain(domainName)
	inShadow := err == nil && domain.Planner.Needs().Shadow
	if generated {
		return !inShadow
	}
	return code == codes.NotFound && s.refusesUnknownDomains()
}

// refusesUnknownDomains reports whether a call from hand-written config must name a domain that has a policy.
func (s *server) refusesUnknownDomains() bool {
	return s.enforcesAny() && !s.anyPolicy(func(needs *model.Needs) bool { return needs.OtherDomainsPass })
}

// unavailableAnswer returns unavailableRefusal in the form of an rpc's protocol.
func unavailableAnswer(r *rpc) *answer {
	contentType := model.Headers(r.checkRequest.Headers).Get("content-type")
	switch r.protocol {
	case rlsProtocol:
		contentType = descriptors.ContentType(r.rlsRequest.descriptors)
	case procProtocol:
		contentType = r.procPart.Headers.Get("content-type")
	}
	d := fixedRefusal(unavailableRefusal, contentType)

	call := &descriptors.Call{Wiring: &descriptors.Wiring{Generated: true}}
	refusal := new(answer)
	switch r.protocol {
	case rlsProtocol:
		refusal.writeRLS(call, d)
	case procProtocol:
		refusal.writeRefusal(call.Wiring, new(model.Needs), d)
	default:
		refusal.writeCheck(call, new(model.Needs), d)
	}
	return refusal
}

// fixedRefusal returns one of this package's own refusals in the form that suits a request's content type.
// It does not change the original.
func fixedRefusal(d model.Decision, contentType string) *model.Decision {
	d.Headers = slices.Clone(d.Headers)
	adaptRefusalForGRPCClient(&model.Request{Headers: model.Headers{{Name: "content-type", Value: contentType}}}, &d)
	return &d
}
