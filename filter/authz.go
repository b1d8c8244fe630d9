package filter

import (
	"context"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// handleAuthz handles an ext_authz call, which is always a request to decide.
func (s *server) handleAuthz(ctx context.Context, r *rpc) error {
	if r.checkRequest.Method == "" {
		return model.InputError("the call describes no HTTP request; " +
			"Turnike serves ext_authz's HTTP filter, not its network filter")
	}
	domain, err := s.domainOfCheck(ctx, r)
	if err != nil {
		return err
	}
	r.domain = domain
	needs := domain.Planner.Needs()
	if err := s.fillCallFromCheck(ctx, r, needs); err != nil {
		return err
	}

	d := &r.decision
	if grpcMetadata(ctx, descriptors.ClusterMetadata) == descriptors.NoCluster {
		// Envoy answers this request itself, as with a redirect. No end report would follow,
		// and over RLS Envoy would not have asked.
		d.Reset()
		d.Allowed = true
	} else if err := s.decide(ctx, r); err != nil {
		return err
	}

	s.addRequestForAccessLog(r)
	if withheld := r.answer.writeCheck(&r.call, needs, d); withheld {
		s.logWithheldHeaders(r)
	}
	return nil
}

// domainOfCheck finds the domain of an ext_authz call, which has no field for one.
// A call that names none gets the server's only policy, or else the one for its host.
func (s *server) domainOfCheck(ctx context.Context, r *rpc) (engine.Domain, error) {
	check := &r.checkRequest
	if check.Domain != "" {
		return s.Engine.Domain(check.Domain)
	}
	if name := grpcMetadata(ctx, descriptors.DomainMetadata); name != "" {
		return s.Engine.Domain(name)
	}
	names := s.Engine.Domains()
	if len(names) == 1 {
		return s.Engine.Domain(names[0])
	}
	if check.Host != "" {
		// A host with no policy must not pass: at a sidecar or a waypoint, any host reaches the application.
		domain, err := s.domainOfHost(check.Host)
		r.noPolicyForHost = err != nil
		return domain, err
	}
	return engine.Domain{}, model.BadInput(
		"the ext_authz call names no domain; set the context extension %q or the gRPC metadata %q to one of: %s",
		descriptors.DomainExtension, descriptors.DomainMetadata, strings.Join(names, ", "))
}

// fillCallFromCheck fills r.call from the CheckRequest and its gRPC metadata.
func (s *server) fillCallFromCheck(ctx context.Context, r *rpc, needs *model.Needs) error {
	check := &r.checkRequest
	readGRPCMetadata(ctx, check)
	if err := r.call.ReadCheck(&s.wirings, needs, check); err != nil {
		return err
	}

	if len(needs.Identity) > 0 {
		dynamicMetadata := received{bytes: []byte(check.Metadata), asString: check.Metadata}
		r.call.ReadIdentity(needs, func(path []string, isList bool) string {
			if isList {
				return listText(metadataValue(&dynamicMetadata, path))
			}
			return metadataText(&dynamicMetadata, path)
		})
	}
	return nil
}

// readGRPCMetadata fills the fields of a check that only the call's gRPC metadata has.
func readGRPCMetadata(ctx context.Context, check *descriptors.Check) {
	check.Address = grpcMetadata(ctx, descriptors.AddressMetadata)
	check.ID = grpcMetadata(ctx, descriptors.IDMetadata)
	if handWritten := check.Wiring == ""; handWritten {
		check.Identified = grpcMetadata(ctx, descriptors.IdentityMetadata) == "true"
		check.Logs = grpcMetadata(ctx, descriptors.LogMetadata) == "true"
	}
}

// grpcMetadata returns the first value under a key of the call's gRPC metadata, or "".
func grpcMetadata(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}
