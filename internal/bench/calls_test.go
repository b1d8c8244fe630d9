//go:build linux

package bench_test

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2/hpack"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// This file turns a workload's requests into the gRPC calls that Envoy makes under generated config.

// messageCapacity is enough for most calls, so that building one seldom has to grow it.
const messageCapacity = 1024

// envoyRequest is a request together with what Envoy learns of it on the way.
type envoyRequest struct {
	*request
	domain string
	// id is empty unless the policy has slots.
	id string
	// encodedBody is empty unless the request has a body and the policy reads bodies.
	encodedBody string
	// receipt is empty until a decision brings one.
	receipt string
}

func (w *installed) nextEnvoyRequest() *envoyRequest {
	r := &envoyRequest{request: w.nextRequest(), domain: w.needs.Domain}
	if w.needs.Slots {
		r.id = rand.Text()
	}
	if r.body != "" && w.needs.MaxBody > 0 {
		r.encodedBody = descriptors.MarkRead + base64.StdEncoding.EncodeToString([]byte(r.body))
	}
	return r
}

// valueFor returns what Envoy would send for an entry of a generated descriptor, or "" if it would skip the entry.
func (r *envoyRequest) valueFor(entry *descriptors.Entry) string {
	kind, headerName, _ := strings.Cut(entry.Key, ".")
	switch kind {
	case "remote_address":
		return r.address
	case "method":
		return r.method
	case "host":
		return requestHost
	case "path":
		return r.path
	case "header":
		return r.headers.Get(headerName)
	case "body":
		return r.encodedBody
	case "id":
		return r.id
	case "receipt":
		return r.receipt
	case "due":
		return "1"
	case "code":
		return strconv.Itoa(r.status)
	case "response":
		return r.responseHeaders.Get(headerName)
	case "details":
		return "via_upstream"
	case "size":
		return strconv.Itoa(len(r.body))
	default:
		return entry.Text
	}
}

// rlsCall returns a call with the request's own descriptors if it has any, and otherwise with the generated one.
func (r *envoyRequest) rlsCall(generated []descriptors.Entry) *rpc {
	payload := make(message, 0, messageCapacity).addString(rlsRequestDomain, r.domain)
	if r.descriptors == nil {
		payload = payload.addMessage(rlsRequestDescriptors, r.fillDescriptor(generated))
	}
	for _, entry := range r.descriptors {
		descriptor := message(nil).addEntry(descriptorEntries, entry.Key, entry.Value)
		payload = payload.addMessage(rlsRequestDescriptors, descriptor)
	}
	return &rpc{method: rls.RateLimitService_ShouldRateLimit_FullMethodName, payload: payload}
}

func (r *envoyRequest) fillDescriptor(entries []descriptors.Entry) message {
	descriptor := make(message, 0, messageCapacity)
	for i := range entries {
		if value := r.valueFor(&entries[i]); value != "" {
			descriptor = descriptor.addEntry(descriptorEntries, entries[i].Key, value)
		}
	}
	return descriptor
}

// endReport returns the end report that a decision's metadata asks for, given the request's status, or nil if none is due.
// generated has the descriptors of the generated config's end reports.
func (r *envoyRequest) endReport(generated [][]descriptors.Entry, metadata message) *rpc {
	var lowestStatus, highestStatus int
	for field := range metadata.all(structFields) {
		value := field.first(entryValue)
		switch string(field.first(entryKey)) {
		case descriptors.ReceiptKey:
			r.receipt = string(value.first(valueString))
		case descriptors.MinStatusKey:
			lowestStatus = int(value.double(valueNumber))
		case descriptors.MaxStatusKey:
			highestStatus = int(value.double(valueNumber))
		}
	}
	if r.receipt == "" || r.status < lowestStatus || r.status > highestStatus {
		return nil
	}
	return r.rlsCall(generated[0])
}

// rlsCalls returns the workload's traffic as calls to the rate limit service.
func (w *installed) rlsCalls() callGenerator {
	wiring := descriptors.For(w.needs)
	decideEntries := wiring.DecideEntries()
	endReports := wiring.EndReports("")

	return func() *rpc {
		r := w.nextEnvoyRequest()
		call := r.rlsCall(decideEntries)
		call.readDecision = func(response message) (bool, *rpc) {
			admitted := response.varint(rlsResponseOverallCode) == uint64(rls.RateLimitResponse_OK)
			return admitted, r.endReport(endReports, response.first(rlsResponseDynamicMetadata))
		}
		return call
	}
}

// authzCalls returns the workload's traffic as ext_authz calls. Their end reports go to the rate limit service.
func (w *installed) authzCalls() callGenerator {
	wiring := descriptors.For(w.needs)
	// Over ext_authz the response carries its own status and headers, so the wiring lists none.
	wiring.Statuses = nil
	wiring.MetadataHeaders = nil
	endReports := wiring.EndReports("")
	headerNames := wiring.Names(model.FactHeader)
	sendsAddress := wiring.Sends(model.Fact{Kind: model.FactAddress})
	fixedAttributes := fixedAuthzAttributes(w.needs.Domain, wiring)

	return func() *rpc {
		r := w.nextEnvoyRequest()
		attributes := append(r.authzAttributes(headerNames), fixedAttributes...)
		call := &rpc{method: auth.Authorization_Check_FullMethodName, payload: wrap(checkRequestAttributes, attributes)}
		if sendsAddress {
			call.metadata = append(call.metadata, hpack.HeaderField{Name: descriptors.AddressMetadata, Value: r.address})
		}
		if wiring.SendsRequestID {
			call.metadata = append(call.metadata, hpack.HeaderField{Name: descriptors.IDMetadata, Value: r.id})
		}
		call.readDecision = func(response message) (bool, *rpc) {
			admitted := len(response.first(checkResponseStatus)) == 0 // The status OK has only zero values.
			return admitted, r.endReport(endReports, response.first(checkResponseDynamicMetadata))
		}
		return call
	}
}

// fixedAuthzAttributes returns the fields of an AttributeContext that are the same in every call.
func fixedAuthzAttributes(domain string, wiring *descriptors.Wiring) message {
	socketAddress := message(nil).addString(socketAddressAddress, "127.0.0.1")
	peer := wrap(peerAddress, wrap(addressSocketAddress, socketAddress))
	return message(nil).
		addMessage(attributesSource, peer).
		addMessage(attributesDestination, peer).
		addEntry(attributesContextExtensions, descriptors.DomainExtension, domain).
		addEntry(attributesContextExtensions, descriptors.WiringKey, wiring.String())
}

// authzAttributes returns the fields of an AttributeContext that describe the request, with only the named headers.
func (r *envoyRequest) authzAttributes(headerNames []string) message {
	headers := make(message, 0, messageCapacity/4).addHeader(":method", r.method)
	for _, header := range r.headers {
		if slices.Contains(headerNames, header.Name) {
			headers = headers.addHeader(header.Name, header.Value)
		}
	}
	httpRequest := make(message, 0, messageCapacity/2).
		addString(httpID, randomID()).
		addString(httpMethod, r.method).
		addString(httpPath, r.path).
		addString(httpHost, requestHost).
		addString(httpScheme, "http").
		addString(httpProtocol, "HTTP/1.1").
		addMessage(httpHeaderMap, headers)

	attributes := wrap(attributesRequest, wrap(requestHTTP, httpRequest))
	if r.encodedBody != "" {
		attributes = attributes.addMessage(attributesMetadataContext, bodyMetadata(r.encodedBody))
	}
	return attributes
}

// bodyMetadata returns the Metadata in which generated config passes a request's body.
func bodyMetadata(encodedBody string) message {
	value := message(nil).addString(valueString, encodedBody)
	namespace := wrap(structFields, mapEntry(descriptors.BodyKey, value))
	return wrap(metadataFilterMetadata, mapEntry(descriptors.Namespace, namespace))
}
