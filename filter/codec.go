package filter

import (
	"bytes"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
)

// codec is the server's gRPC codec. It reads calls and writes answers without building protobuf messages,
// which would cost more than the decision. Every other type goes to protobuf's own codec.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{CodecV2: encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	answer, ok := v.(*answer)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	if len(answer.bytes) > maxPooledMessage {
		large := answer.bytes
		answer.bytes = nil // gRPC keeps this memory, so it need not be cloned.
		return mem.BufferSlice{mem.SliceBuffer(large)}, nil
	}
	// gRPC sends the bytes later, when the answer's memory may belong to another call.
	return mem.BufferSlice{mem.SliceBuffer(bytes.Clone(answer.bytes))}, nil
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	switch v := v.(type) {
	case *rpc:
		buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer buffer.Free()
		// An error stays in the rpc, so that the handler can tell Envoy its cause.
		v.read(buffer.ReadOnlyData())
		return nil
	case *healthpb.HealthCheckRequest:
		// Protobuf's own codec would refuse a service's name that is not UTF-8.
		message := newReceived(data.Materialize())
		for fields := message.reader(); fields.find(healthService); {
			v.Service = fields.text()
		}
		return message.err
	default:
		return c.CodecV2.Unmarshal(data, v)
	}
}
