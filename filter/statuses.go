package filter

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/turnike/turnike/internal/model"
)

// errUndecided leaves the request to the filter's failure_mode_deny.
var errUndecided = status.Error(codes.Unavailable, "the store failed, so nothing was decided")

// RLS returns a function that answers a RateLimitRequest as the server would, both in wire format. Its errors are gRPC's.
func RLS(c Config) func(ctx context.Context, call []byte) ([]byte, error) {
	s := newServer(c)
	return func(ctx context.Context, call []byte) ([]byte, error) {
		x := &exchange{protocol: rlsProtocol}
		x.read(call)
		err := s.respond(ctx, x)
		return x.answer.bytes, err
	}
}

// statuses writes the RateLimitResponse of a decision that has its own statuses.
func (a *answer) statuses(d *model.Decision) error {
	if d.Outage != nil {
		return errUndecided
	}
	a.code(d.Allowed)
	for i := range d.Statuses {
		s, message := &d.Statuses[i], a.open(2)
		a.code(!s.Over)
		a.varint(3, uint64(s.Remaining))
		if s.ResetAfter > 0 {
			limit := a.open(2) // current_limit
			a.varint(1, uint64(s.Limit))
			a.varint(2, uint64(s.Unit))
			a.text(3, s.Name)
			a.close(limit)
			reset := a.open(4) // duration_until_reset
			a.varint(1, uint64(model.Seconds(s.ResetAfter)))
			a.close(reset)
		}
		a.close(message)
	}
	for _, h := range d.Headers {
		a.header(3, h) // response_headers_to_add
	}
	if len(d.Metadata) > 0 {
		metadata := a.open(6)
		a.bytes = append(a.bytes, d.Metadata...)
		a.close(metadata)
	}
	return nil
}
