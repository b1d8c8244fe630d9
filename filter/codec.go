package filter

import (
	"bytes"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
)

// codec reads calls and writes answers without building messages. Other services get protobuf's own codec.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if a, ok := v.(*answer); ok {
		// gRPC sends the bytes after the call has given its memory back.
		return mem.BufferSlice{mem.SliceBuffer(bytes.Clone(a.bytes))}, nil
	}
	return c.CodecV2.Marshal(v)
}

// Unmarshal leaves a mistake in an exchange for its handler, which can name the cause.
func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	switch v := v.(type) {
	case *exchange:
		buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer buffer.Free()
		v.read(buffer.ReadOnlyData())
		return nil
	case *healthpb.HealthCheckRequest:
		message := data.Materialize()
		src := source{bytes: message, text: string(message)}
		for f := src.fields(); f.find(1); {
			v.Service = f.text()
		}
		return src.err
	}
	return c.CodecV2.Unmarshal(data, v)
}
