package filter

import (
	"encoding/binary"
	"errors"
	"net/http"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

const (
	// maxSmallBody is the size of the largest message that needs no room in the bodyBudget. Intake bounds those.
	maxSmallBody = 64 << 10
	// readStep is how much of a message is taken from gRPC at a time, so that gRPC can reuse its buffers.
	readStep = 256 << 10
)

var errNoRoom = errors.New("there is no room for a large body")

// noRoomRefusal is the answer that the Lua filter gives to a flood of large bodies in the other modes.
var noRoomRefusal = model.Decision{
	Status:    http.StatusServiceUnavailable,
	RefusedBy: "too_many_large_bodies",
	Headers:   model.Headers{{Name: "content-type", Value: "application/json"}, {Name: "retry-after", Value: "1"}},
	Body:      `{"code":"too_many_large_bodies","message":"Too many large requests at once. Try again later."}`,
}

// transportStream is the stream beneath a grpc.ServerStream. Unlike RecvMsg, it tells a message's size before the
// message is in memory. grpc-go does not promise these methods; without them every test that sends a body fails.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// receiveBody is like receive, for the part that should hold the request's body. It returns errNoRoom if the request
// must be refused. Otherwise the caller must call releaseBody.
func (s *server) receiveBody(stream grpc.ServerStream, r *rpc) error {
	r.resetAnswer()
	transport := grpc.ServerTransportStreamFromContext(stream.Context()).(transportStream)
	var header [5]byte // A flag for compression, and the size.
	if err := transport.ReadMessageHeader(header[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(header[1:]))

	if size > maxSmallBody {
		if !s.bodies.take(size) {
			return s.shedBody(transport, r, size)
		}
		r.heldBytes = size
	}

	message := make([]byte, size)
	for start := 0; start < size; start += readStep {
		piece, err := transport.Read(min(readStep, size-start))
		if err != nil {
			return err
		}
		piece.CopyTo(message[start:])
		piece.Free()
	}
	r.read(message)
	return nil
}

// shedBody deals with a body that has no room. In shadow no client may notice, so it is skipped as too large to read.
func (s *server) shedBody(transport transportStream, r *rpc, size int) error {
	needs := r.domain.Planner.Needs()
	s.Log.Warn("too many large bodies at once; some are not read", zap.String("domain", needs.Domain))
	if !needs.ShadowBodies {
		return errNoRoom
	}

	for start := 0; start < size; start += readStep {
		piece, err := transport.Read(min(readStep, size-start))
		if err != nil {
			return err
		}
		piece.Free()
	}
	r.procPart = descriptors.Part{Phase: descriptors.RequestBody, Skipped: true}
	return nil
}

// releaseBody gives back the room that an rpc's body took, if any.
func (s *server) releaseBody(r *rpc) {
	if r.heldBytes > 0 {
		s.bodies.release(r.heldBytes)
		r.heldBytes = 0
	}
}
