package filter

import (
	"slices"
	"strconv"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	procfilter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// refusalDetails are the response code details of a refusal, as the rate limit filter gives them.
const refusalDetails = "request_rate_limited"

// answerFields has the field of a ProcessingResponse that answers each phase.
var answerFields = [...]field{
	descriptors.RequestHeaders:   answerRequestHeaders,
	descriptors.ResponseHeaders:  answerResponseHeaders,
	descriptors.RequestBody:      answerRequestBody,
	descriptors.ResponseBody:     answerResponseBody,
	descriptors.RequestTrailers:  answerRequestTrailers,
	descriptors.ResponseTrailers: answerResponseTrailers,
}

// wanted says which parts Envoy is to send from now on. Envoy heeds it only in an answer to headers.
type wanted struct {
	requestBody, responseBody procfilter.ProcessingMode_BodySendMode
	// response asks for the response's headers and trailers. Waiting for trailers keeps the stream open to the end.
	response bool
}

func (a *answer) writeModeOverride(w wanted) {
	mode := a.open(answerModeOverride)
	a.varint(modeRequestBody, uint64(w.requestBody))
	a.varint(modeResponseBody, uint64(w.responseBody))
	// Trailers that follow no body must not pass while the decision waits for one.
	a.varint(modeRequestTrailers, sendIf(w.requestBody != procfilter.ProcessingMode_NONE))
	a.varint(modeResponseHeaders, sendIf(w.response))
	a.varint(modeResponseTrailers, sendIf(w.response))
	a.close(mode)
}

func sendIf(condition bool) uint64 {
	if condition {
		return uint64(procfilter.ProcessingMode_SEND)
	}
	return uint64(procfilter.ProcessingMode_SKIP)
}

// writeUnchanged lets a part go on as it is.
func (a *answer) writeUnchanged(phase descriptors.Phase) { a.text(answerFields[phase], "") }

// awaitBody answers the headers of a request whose decision waits for its body. It marks the request as undecided,
// so that generated config refuses it if the answer to the body is late. Otherwise a flood of large bodies would pass.
func (a *answer) awaitBody(wiring *descriptors.Wiring) {
	response := a.open(answerRequestHeaders)
	if wiring.Generated {
		common := a.open(phaseCommonResponse)
		mutation := a.open(commonHeaderMutation)
		a.setHeader(model.Header{Name: descriptors.UndecidedHeader, Value: "true"})
		a.close(mutation)
		a.close(common)
	}
	a.close(response)
}

// writeAdmission lets a request go on, with the decision's changes. It reports whether it withheld a header from the
// upstream, because Envoy's config would let a client forge that header.
func (a *answer) writeAdmission(
	phase descriptors.Phase, call *descriptors.Call, needs *model.Needs, d *model.Decision,
) (withheld bool) {
	wiring := call.Wiring
	a.writeStreamMetadata(wiring, d, wiring.MetadataHeaders)
	if phase == descriptors.RequestTrailers {
		a.writeUnchanged(phase)
		return false
	}

	response := a.open(answerFields[phase])
	common := a.open(phaseCommonResponse)
	mutation := a.open(commonHeaderMutation)
	for _, header := range d.UpstreamHeaders {
		if !wiring.Generated || slices.Contains(wiring.Unforgeable, header.Name) {
			a.setHeader(header)
		} else {
			withheld = true
		}
	}
	if wiring.Generated {
		a.text(mutationRemoveHeaders, descriptors.UndecidedHeader)
	} else {
		a.removeForgedHeaders(mutationRemoveHeaders, call.Request.Headers, needs, d.UpstreamHeaders)
	}
	if len(d.Receipt.ResponsePaths) > 0 {
		// A compressed response would hide its usage. Some servers read an underscore as a hyphen.
		a.text(mutationRemoveHeaders, "accept-encoding")
		a.text(mutationRemoveHeaders, "accept_encoding")
	}
	if d.UpstreamBody != "" && call.Request.Headers.Get("content-length") != "" {
		a.setHeader(model.Header{Name: "content-length", Value: strconv.Itoa(len(d.UpstreamBody))})
	}
	a.close(mutation)

	if d.UpstreamBody != "" {
		bodyMutation := a.open(commonBodyMutation)
		a.text(bodyMutationBody, d.UpstreamBody)
		a.close(bodyMutation)
	}
	a.close(common)
	a.close(response)
	return withheld
}

// writeRefusal has Envoy answer the client itself.
func (a *answer) writeRefusal(wiring *descriptors.Wiring, needs *model.Needs, d *model.Decision) {
	a.writeStreamMetadata(wiring, d, nil)
	response := a.open(answerImmediateResponse)
	status := a.open(immediateStatus)
	a.varint(httpStatusCode, uint64(d.Status))
	a.close(status)
	a.writeHeaderMutation(immediateHeaders, needs, d.Headers)
	a.text(immediateBody, d.Body)
	a.text(immediateDetails, refusalDetails)
	a.close(response)
}

// writeResponseHeaders lets a response go on, with some headers for the client.
func (a *answer) writeResponseHeaders(needs *model.Needs, headers model.Headers) {
	response := a.open(answerResponseHeaders)
	common := a.open(phaseCommonResponse)
	a.writeHeaderMutation(commonHeaderMutation, needs, headers)
	a.close(common)
	a.close(response)
}

func (a *answer) writeHeaderMutation(f field, needs *model.Needs, headers model.Headers) {
	mutation := a.open(f)
	for _, header := range headers {
		if needs.AppendsToUpstreamHeader(header.Name) {
			a.addHeader(header)
		} else if header.Value != "" {
			a.setHeader(header)
		}
	}
	a.close(mutation)
}

// setHeader adds to a HeaderMutation a header that replaces any of the same name.
func (a *answer) setHeader(h model.Header) {
	option := a.open(mutationSetHeaders)
	a.writeRawHeader(h)
	a.varint(optionAppendAction, uint64(core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD))
	a.close(option)
}

// addHeader adds to a HeaderMutation a header that goes beside any of the same name.
func (a *answer) addHeader(h model.Header) {
	option := a.open(mutationSetHeaders)
	a.writeRawHeader(h)
	appends := a.open(optionAppend)
	a.varint(wrapperValue, 1)
	a.close(appends)
	a.close(option)
}

// writeRawHeader writes the header of a HeaderValueOption. This filter reads only raw values.
func (a *answer) writeRawHeader(h model.Header) {
	header := a.open(optionHeader)
	a.text(headerKey, h.Name)
	a.text(headerRawValue, h.Value)
	a.close(header)
}

// writeStreamMetadata writes the answer's metadata. Unlike the other filters, this one has no namespace of its own.
func (a *answer) writeStreamMetadata(wiring *descriptors.Wiring, d *model.Decision, metadataHeaders []string) {
	namespaces := a.open(answerDynamicMetadata)
	namespace := a.openMember("", descriptors.Namespace)
	a.writeMetadata(structValue, wiring, d, metadataHeaders)
	a.closeMember(namespace)
	a.close(namespaces)
}
