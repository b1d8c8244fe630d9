package filter

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/turnike/turnike/internal/model"
)

// maxGRPCMessage bounds a refusal's message. The message travels in two headers, and some clients accept only 8 KiB
// of headers in all.
const maxGRPCMessage = 1 << 10

// adaptRefusalForGRPCClient gives a refusal its gRPC status, as headers, if the client's own request is gRPC.
// It leaves any other decision alone.
// Envoy sends such a refusal with the HTTP status 200, and with the body as the status's message.
func adaptRefusalForGRPCClient(req *model.Request, d *model.Decision) {
	if d.Allowed || !isGRPC(req.Headers.Get("content-type")) {
		return
	}
	add := func(name, value string) {
		if d.Headers.Get(name) == "" {
			d.Headers = append(d.Headers, model.Header{Name: name, Value: value})
		}
	}

	code := grpcCode(d)
	d.Body = grpcMessage(d)
	add(model.GRPCStatusHeader, strconv.Itoa(int(code)))
	add("x-envoy-ratelimited", "true") // Without it, the client's Istio sidecar would retry UNAVAILABLE.

	seconds, err := strconv.ParseUint(d.Headers.Get("retry-after"), 10, 31)
	if err != nil {
		return // Waiting does not help, or the policy does not say for how long.
	}
	wait := time.Duration(seconds) * time.Second
	add("grpc-retry-pushback-ms", strconv.FormatInt(wait.Milliseconds(), 10))
	add("grpc-status-details-bin", retryDetails(code, d.Body, wait))
}

// isGRPC reports whether Envoy takes a request with this content type for a gRPC call.
func isGRPC(contentType string) bool {
	return contentType == "application/grpc" || strings.HasPrefix(contentType, "application/grpc+")
}

// grpcCode returns the code in a refusal's own grpc-status header, or else the one that fits its HTTP status.
func grpcCode(d *model.Decision) codes.Code {
	if own, err := strconv.ParseUint(d.Headers.Get(model.GRPCStatusHeader), 10, 8); err == nil {
		return codes.Code(own)
	}
	switch d.Status {
	case http.StatusBadRequest, http.StatusLengthRequired, http.StatusUnprocessableEntity:
		return codes.InvalidArgument
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusForbidden, http.StatusUnavailableForLegalReasons:
		return codes.PermissionDenied
	case http.StatusNotFound, http.StatusGone:
		return codes.NotFound
	case http.StatusConflict:
		return codes.Aborted
	case http.StatusPreconditionFailed:
		return codes.FailedPrecondition
	case http.StatusInternalServerError:
		return codes.Internal
	case http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return codes.Unimplemented
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return codes.Unavailable
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return codes.DeadlineExceeded
	default:
		return codes.ResourceExhausted
	}
}

// grpcMessage returns the start of a refusal's body. It has no space at either end, which a header would lose.
func grpcMessage(d *model.Decision) string {
	start := d.Body[:min(len(d.Body), maxGRPCMessage)]
	message := strings.TrimSpace(strings.ToValidUTF8(start, ""))
	return cmp.Or(message, http.StatusText(d.Status))
}

// retryDetails returns a google.rpc.Status with a RetryInfo, as a binary header holds it.
func retryDetails(code codes.Code, message string, wait time.Duration) string {
	withDetails, err := status.New(code, message).WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
	if err != nil {
		return "" // The code is OK, which can have no details.
	}
	encoded, _ := proto.Marshal(withDetails.Proto()) // It fails only on text that is not UTF-8.
	return base64.RawStdEncoding.EncodeToString(encoded)
}
