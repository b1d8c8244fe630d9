package filter

import (
	"context"
	"errors"
	"slices"

	procfilter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	"google.golang.org/grpc"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// process serves an ext_proc stream, which is one request. It returns as soon as it needs no more of the request or
// its response, and Envoy then carries on alone. An error means that the request got no decision.
func (s *server) process(stream grpc.ServerStream, r *rpc) error {
	ctx := stream.Context()
	r.checkRequest = descriptors.Check{
		Domain: grpcMetadata(ctx, descriptors.DomainMetadata),
		Wiring: grpcMetadata(ctx, descriptors.WiringMetadata),
	}
	stopWatching := s.bodies.watchQueue()
	err := s.receive(stream, r)
	stopWatching()
	if err != nil {
		return err
	}
	if r.procPart.IsLocalReply() {
		return nil // Envoy answered the request before it came to this filter, as when a token is bad.
	}
	err = s.readRequestHeaders(ctx, r)
	if errors.Is(err, errNoPolicyForHost) {
		return nil // The gateway serves other hosts too.
	}
	if err != nil {
		return s.grpcError(err)
	}

	needs := r.domain.Planner.Needs()
	if grpcMetadata(ctx, descriptors.ClusterMetadata) == descriptors.NoCluster {
		// Envoy answers this request itself, as with a redirect. Over RLS it would not have asked.
		r.answer.writeAdmission(r.procPart.Phase, &r.call, needs, &model.Decision{Allowed: true})
		return stream.SendMsg(&r.answer)
	}

	if readsBody(r) && r.call.AwaitsBody(needs, !r.procPart.Last) {
		defer s.releaseBody(r)
		hasBody, err := s.fetchBody(stream, r)
		if !hasBody {
			return err
		}
	}

	if err := s.decideStream(stream, r); err != nil {
		return err
	}
	if followsResponse(r) {
		s.follow(stream, r)
	}
	return nil
}

// fetchBody asks Envoy for the request's body, and gives it to r.call. If it reports false, the stream is over.
func (s *server) fetchBody(stream grpc.ServerStream, r *rpc) (bool, error) {
	r.answer.awaitBody(r.call.Wiring)
	// This is the last chance to ask for the response, though the decision may not need it.
	r.answer.writeModeOverride(wanted{requestBody: bufferingMode(r), response: true})
	if stream.SendMsg(&r.answer) != nil {
		return false, nil // The client has gone.
	}

	needs := r.domain.Planner.Needs()
	err := s.receiveBody(stream, r)
	switch {
	case errors.Is(err, errNoRoom):
		r.answer.writeRefusal(r.call.Wiring, needs, fixedRefusal(noRoomRefusal, r.call.Request.Headers.Get("content-type")))
		return false, stream.SendMsg(&r.answer)
	case err != nil:
		return false, unlessHungUp(err)
	case r.message.err != nil || r.procPart.Phase == 0:
		return false, s.grpcError(errNotProtobuf)
	case r.procPart.Phase == descriptors.ResponseHeaders:
		return false, nil // Envoy has answered the request itself, as it does if the body outgrows its buffer.
	}
	r.call.ReadBody(needs, &r.procPart)
	return true, nil
}

func readsBody(r *rpc) bool {
	reader, ok := r.domain.Planner.(engine.BodyReader)
	return ok && reader.ReadsBody(&r.call.Request)
}

// readRequestHeaders fills r.domain and r.call from the first part of a stream.
func (s *server) readRequestHeaders(ctx context.Context, r *rpc) (err error) {
	check, part := &r.checkRequest, &r.procPart
	if r.message.err != nil {
		return r.message.err
	}
	if part.Phase != descriptors.RequestHeaders {
		return model.InputError("the ext_proc stream does not start with a request's headers; " +
			"set the filter's request_header_mode to SEND")
	}
	r.domain, err = s.domainOfStream(r)
	if err != nil {
		return err
	}

	needs := r.domain.Planner.Needs()
	readGRPCMetadata(ctx, check)
	if err := r.call.ReadRequestHeaders(&s.wirings, needs, check, part); err != nil {
		return err
	}
	if len(needs.Identity) == 0 {
		return nil
	}

	dynamicMetadata := received{bytes: []byte(part.Metadata), asString: part.Metadata}
	r.call.ReadIdentity(needs, func(path []string, isList bool) string {
		if check.Wiring == "" && path[0] == descriptors.ClaimsNamespace && path[1] == descriptors.DefaultClaims {
			if key := soleClaimsKey(&dynamicMetadata); key != "" {
				path = slices.Concat([]string{path[0], key}, path[2:])
			}
		}
		if isList {
			return listText(metadataValue(&dynamicMetadata, path))
		}
		return metadataText(&dynamicMetadata, path)
	})
	return nil
}

// domainOfStream finds the policy that a stream names or, if it names none, the one for the request's host.
func (s *server) domainOfStream(r *rpc) (engine.Domain, error) {
	if r.checkRequest.Domain != "" {
		return s.Engine.Domain(r.checkRequest.Domain)
	}
	domain, err := s.domainOfHost(r.procPart.Headers.Get(":authority"))
	r.noPolicyForHost = errors.Is(err, errHostFitsSeveral)
	return domain, err
}

// decideStream decides the request, and sends the decision as the answer to the present part.
func (s *server) decideStream(stream grpc.ServerStream, r *rpc) error {
	s.Intake.callStarted()
	defer s.Intake.callEnded()
	ctx, needs, d := stream.Context(), r.domain.Planner.Needs(), &r.decision
	// A stream has no deadline, but Envoy passes a request whose turn comes after its timeout.
	if timeout := r.call.Wiring.Timeout; timeout > 0 && needs.MaxDelay > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if err := s.decide(ctx, r); err != nil {
		return s.grpcError(err)
	}
	if ctx.Err() != nil {
		r.domain.Abandon(d, s.Now())
		return errHungUp
	}

	s.addRequestForAccessLog(r)
	if !d.Allowed {
		r.answer.writeRefusal(r.call.Wiring, needs, d)
		return s.send(stream, r)
	}

	withheld := r.answer.writeAdmission(r.procPart.Phase, &r.call, needs, d)
	if withheld {
		s.logWithheldHeaders(r)
	}
	if r.procPart.Phase == descriptors.RequestHeaders {
		r.answer.writeModeOverride(wanted{requestBody: requestBodyMode(r), response: followsResponse(r)})
	}
	return s.send(stream, r)
}

// bufferingMode says how Envoy is to hold a body. One of no stated length may outgrow the buffer, and in the plain mode
// it can then hang. In the partial mode Envoy sends what it has, and the body counts as too large.
func bufferingMode(r *rpc) procfilter.ProcessingMode_BodySendMode {
	if r.call.Request.Headers.Get("content-length") == "" {
		return procfilter.ProcessingMode_BUFFERED_PARTIAL
	}
	return procfilter.ProcessingMode_BUFFERED
}

// requestBodyMode has a body pass through Turnike only if a limit needs its size, and the request states none.
func requestBodyMode(r *rpc) procfilter.ProcessingMode_BodySendMode {
	if r.decision.Receipt.ReadsSize && r.call.Request.Headers.Get("content-length") == "" {
		return procfilter.ProcessingMode_STREAMED
	}
	return procfilter.ProcessingMode_NONE
}
