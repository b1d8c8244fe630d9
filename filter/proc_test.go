package filter

import (
	"slices"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	proc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/proto"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// FuzzReadPart checks that any bytes can be read, and that they come through whole as a header and as a chunk.
func FuzzReadPart(f *testing.F) {
	f.Add([]byte("a\xff\x00"), true)
	f.Add([]byte("\x12\x04\x0a\x02\x0a\x7f"), false)
	f.Fuzz(func(t *testing.T, data []byte, last bool) {
		r := &rpc{protocol: procProtocol}
		r.read(data)
		read := func(request *proc.ProcessingRequest) descriptors.Part {
			message, err := proto.Marshal(request)
			r.read(message)
			if err != nil || r.message.err != nil {
				t.Fatal(err, r.message.err)
			}
			return r.procPart
		}

		headers := &core.HeaderMap{Headers: []*core.HeaderValue{{Key: "a", RawValue: data}}}
		got := read(&proc.ProcessingRequest{Request: &proc.ProcessingRequest_RequestHeaders{
			RequestHeaders: &proc.HttpHeaders{Headers: headers, EndOfStream: last},
		}})
		want := model.Headers{{Name: "a", Value: string(data)}}
		if got.Phase != descriptors.RequestHeaders || got.Last != last || !slices.Equal(got.Headers, want) {
			t.Errorf("the headers are read as %+v", got)
		}

		got = read(&proc.ProcessingRequest{Request: &proc.ProcessingRequest_ResponseBody{
			ResponseBody: &proc.HttpBody{Body: data, EndOfStream: last},
		}})
		if got.Phase != descriptors.ResponseBody || got.Last != last || got.Body != string(data) || len(got.Headers) > 0 {
			t.Errorf("the chunk is read as %+v", got)
		}
	})
}

func TestAStreamsHostChoosesTheClosestPolicy(t *testing.T) {
	const host = "A.shop.test:443"
	widestFirst := [][]string{{"other.test"}, nil, {"*.test"}, {"b.test", "*.shop.test"}, {"a.shop.test"}}
	for i := 1; i < len(widestFirst); i++ {
		if hostFit(widestFirst[i], host) <= hostFit(widestFirst[i-1], host) {
			t.Errorf("%v fits no better than %v", widestFirst[i], widestFirst[i-1])
		}
	}
}
