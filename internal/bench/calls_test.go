//go:build linux

package bench_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// message is protobuf, written and read in place. Generated code would cost the driver more than the server spends.
type message []byte

func (m message) text(number protowire.Number, value string) message {
	return protowire.AppendString(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) nest(number protowire.Number, inner message) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), inner)
}

// pair adds a message that has a key in field 1 and a value in another.
func (m message) pair(number protowire.Number, key string, valueNumber protowire.Number, value string) message {
	m = protowire.AppendVarint(protowire.AppendTag(m, number, protowire.BytesType), uint64(2+protowire.SizeBytes(len(key))+protowire.SizeBytes(len(value))))
	return m.text(1, key).text(valueNumber, value)
}

func nested(number protowire.Number, inner message) message { return message(nil).nest(number, inner) }

// all yields the content of each field that has a number.
func (m message) all(number protowire.Number) iter.Seq[message] {
	return func(yield func(message) bool) {
		for rest := m; len(rest) > 0; {
			found, kind, tag := protowire.ConsumeTag(rest)
			value := rest[tag : tag+protowire.ConsumeFieldValue(found, kind, rest[tag:])]
			if rest = rest[tag+len(value):]; kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if found == number && !yield(value) {
				return
			}
		}
	}
}

func (m message) first(number protowire.Number) message {
	for value := range m.all(number) {
		return value
	}
	return nil
}

// exchange is a request with what Envoy learns of it on the way.
type exchange struct {
	*request
	id, bodyMark, receipt string
}

func (s *site) exchange() *exchange {
	x := &exchange{request: s.next()}
	if s.needs.Slots {
		x.id = rand.Text()
	}
	if x.body != "" && s.needs.MaxBody > 0 {
		x.bodyMark = descriptors.MarkRead + base64.StdEncoding.EncodeToString([]byte(x.body))
	}
	return x
}

const host = "api.example.com"

// value is what Envoy would find for an entry of a generated descriptor.
func (x *exchange) value(e *descriptors.Entry) string {
	switch kind, name, _ := strings.Cut(e.Key, "."); kind {
	case "remote_address":
		return x.address
	case "method":
		return x.method
	case "host":
		return host
	case "path":
		return x.path
	case "header":
		return x.headers.Get(name)
	case "body":
		return x.bodyMark
	case "id":
		return x.id
	case "receipt":
		return x.receipt
	case "due":
		return "1"
	case "code":
		return strconv.Itoa(x.status)
	case "response":
		return x.responseHeaders.Get(name)
	case "details":
		return "via_upstream"
	case "size":
		return strconv.Itoa(len(x.body))
	}
	return e.Text
}

func (x *exchange) rateLimitRequest(domain string, entries []descriptors.Entry) *rpc {
	m := make(message, 0, 1024).text(1, domain)
	for _, e := range x.entries {
		m = m.nest(2, message(nil).pair(1, e.Key, 2, e.Value))
	}
	if x.entries == nil {
		descriptor := make(message, 0, 1024)
		for i := range entries {
			if value := x.value(&entries[i]); value != "" {
				descriptor = descriptor.pair(1, entries[i].Key, 2, value)
			}
		}
		m = m.nest(2, descriptor)
	}
	return &rpc{method: rls.RateLimitService_ShouldRateLimit_FullMethodName, message: m}
}

// report returns the end report that an answer's metadata asks for, given the request's status, or nil.
func (x *exchange) report(domain string, reports [][]descriptors.Entry, metadata message) *rpc {
	var from, to float64
	for member := range metadata.all(1) {
		switch value := member.first(2); string(member.first(1)) {
		case descriptors.ReceiptKey:
			x.receipt = string(value.first(3))
		case descriptors.FromKey:
			from = math.Float64frombits(binary.LittleEndian.Uint64(value.first(2)))
		case descriptors.ToKey:
			to = math.Float64frombits(binary.LittleEndian.Uint64(value.first(2)))
		}
	}
	if x.receipt == "" || float64(x.status) < from || float64(x.status) > to {
		return nil
	}
	return x.rateLimitRequest(domain, reports[0])
}

// rlsCalls are those of the Envoy config that is generated for RLS.
func (s *site) rlsCalls() func() *rpc {
	decide, reports := s.wiring().Decide(), s.wiring().EndReports("")
	return func() *rpc {
		x := s.exchange()
		call := x.rateLimitRequest(s.needs.Domain, decide)
		call.read = func(answer []byte) (bool, *rpc) {
			code := message(answer).first(1)
			return slices.Equal(code, message{byte(rls.RateLimitResponse_OK)}), x.report(s.needs.Domain, reports, message(answer).first(6))
		}
		return call
	}
}

// authzCalls are those of the Envoy config that is generated for ext_authz.
func (s *site) authzCalls() func() *rpc {
	w := s.wiring()
	w.Statuses, w.Writes = nil, nil
	reports, names, sendsAddress := w.EndReports(""), w.Names(model.FactHeader), w.Sends(model.Fact{Kind: model.FactAddress})
	peer := nested(1, nested(1, message(nil).text(2, "127.0.0.1")))
	always := nested(1, peer).nest(2, peer).pair(10, descriptors.DomainExtension, 2, s.needs.Domain).pair(10, descriptors.WiringKey, 2, w.String())
	return func() *rpc {
		x, call := s.exchange(), &rpc{method: auth.Authorization_Check_FullMethodName}
		if sendsAddress {
			call.metadata = append(call.metadata, hpack.HeaderField{Name: descriptors.AddressMetadata, Value: x.address})
		}
		if w.IDs {
			call.metadata = append(call.metadata, hpack.HeaderField{Name: descriptors.IDMetadata, Value: x.id})
		}
		headers := make(message, 0, 256).pair(1, ":method", 3, x.method)
		for _, h := range x.headers {
			if slices.Contains(names, h.Name) {
				headers = headers.pair(1, h.Name, 3, h.Value)
			}
		}
		http := make(message, 0, 512).text(1, anyID()).text(2, x.method).text(4, x.path).text(5, host).text(6, "http").text(10, "HTTP/1.1").nest(13, headers)
		attributes := nested(4, nested(2, http))
		if x.bodyMark != "" {
			mark := nested(1, message(nil).text(1, descriptors.BodyKey).nest(2, message(nil).text(3, x.bodyMark)))
			attributes = attributes.nest(11, nested(1, message(nil).text(1, descriptors.Namespace).nest(2, mark)))
		}
		call.message = nested(1, append(attributes, always...))
		call.read = func(answer []byte) (bool, *rpc) {
			return len(message(answer).first(1)) == 0, x.report(s.needs.Domain, reports, message(answer).first(4))
		}
		return call
	}
}
