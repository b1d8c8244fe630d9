package filter

import (
	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// maxPooledMessage is the size of the largest message or answer whose memory is reused.
const maxPooledMessage = 16 << 10

type protocol uint8

const (
	rlsProtocol protocol = iota
	authzProtocol
	procProtocol
)

// rpc holds all that the server has for one gRPC call or stream. Its memory is reused for later calls.
type rpc struct {
	protocol protocol
	// message is what Envoy sent, in wire format.
	message received

	// The message is decoded into one of these three, by protocol.
	rlsRequest rlsRequest
	// checkRequest is for ext_authz. ext_proc fills only those of its fields that come from gRPC metadata.
	checkRequest descriptors.Check
	// procPart is the part of an HTTP request or response that an ext_proc message carries.
	procPart descriptors.Part

	domain engine.Domain
	// call is what the message asks for, in terms that are the same for every protocol.
	// It holds the model.Request that the engine decides.
	call     descriptors.Call
	decision model.Decision
	answer   answer

	// noPolicyForHost is set if the call names no domain, and the request's Host header does not single out a policy.
	// An RLS call always names its domain.
	noPolicyForHost bool
	// heldBytes is how much of the server's bodyBudget the request's body holds.
	heldBytes int
}

// answer is a RateLimitResponse, a CheckResponse or a ProcessingResponse, as it is being written.
type answer struct {
	writer
	// requestForAccessLog is the request with its credentials redacted, if Envoy's config logs that for later replay.
	// It goes in the answer's metadata.
	requestForAccessLog string
}

// read decodes a message, and keeps no reference to it. It leaves any error in r.message.
func (r *rpc) read(message []byte) {
	r.message = newReceived(message)
	switch r.protocol {
	case rlsProtocol:
		r.rlsRequest.read(r.message.reader())
	case procProtocol:
		readPart(&r.procPart, r.message.reader())
	default:
		readCheck(&r.checkRequest, r.message.reader())
	}
	r.message.bytes = nil // gRPC reuses this memory.
}

// resetAnswer empties the answer, and keeps its memory.
func (r *rpc) resetAnswer() { r.answer = answer{writer: writer{bytes: r.answer.bytes[:0]}} }
