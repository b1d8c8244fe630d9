package descriptors

import (
	"net/http"
	"slices"
	"strings"
)

// Envoy's response code details say why a response has its code. These have a meaning of their own here.
const (
	// viaUpstream marks a response that the upstream gave, and that arrived whole.
	viaUpstream = "via_upstream"
	// notUpgraded marks the upstream's response to a request for a WebSocket, if that response is not 101.
	notUpgraded = "websocket_handshake_unsuccessful"
	// pastDeadline marks a request that ran past its deadline. On Istio's sidecars any client can set that deadline, with
	// grpc-timeout.
	pastDeadline = "max_duration_timeout"
	// noHealthyUpstream and upstreamReset start the details of a request that the upstream never answered.
	noHealthyUpstream = "no_healthy_upstream"
	upstreamReset     = "upstream_reset_before_response_started"
)

// unknownDetails stands for details that a hand-written ext_proc filter does not send.
const unknownDetails = "(unknown)"

// codeDetailsCEL is CEL for the response code details, except that it gives pastDeadline for a route's timeout that
// the client could have set. A client sets one with grpc-timeout or, from an internal address, with
// x-envoy-upstream-rq-timeout-ms. Envoy's router removes the second header before this CEL runs, so the CEL tests for
// an internal address instead.
const codeDetailsCEL = "response.code_details in ['response_timeout', 'upstream_per_try_timeout'] && " +
	"('grpc-timeout' in request.headers || 'x-envoy-internal' in request.headers) ? " +
	"'" + pastDeadline + "' : response.code_details"

var (
	// refusalDetails mark the limiter's own refusals, which were counted when they were decided, and the refusals
	// that Envoy gives when the limiter does not answer.
	refusalDetails = []string{
		"request_rate_limited",
		"ext_authz_denied",
		"rate_limiter_error",
		"ext_authz_error",
		"ext_authz_invalid", // A 500 that a client causes by sending so many headers that the policy's do not fit.
	}
	// cutShortPrefixes start the details of an upstream's response that was cut short. Its code is the upstream's.
	cutShortPrefixes = []string{
		"downstream_remote_disconnect",
		"downstream_local_disconnect",
		"upstream_reset_after_response_started",
		"http2.",
		"http3.",
	}
	// cutShortOrLocalPrefixes start the details of a response that was cut short, but also those of a reply that
	// Envoy made itself.
	cutShortOrLocalPrefixes = []string{
		"http1.",
		"stream_idle_timeout",
		pastDeadline,
		"request_overall_timeout",
		"duration_timeout",
	}
	// unreachablePrefixes start the details of Envoy's own 503 for an upstream that is down. The reset of one stream is
	// not among them, since a gRPC client can cause that with a short deadline.
	unreachablePrefixes = []string{
		noHealthyUpstream,
		upstreamReset + "{connection_",
		upstreamReset + "{local_connection_failure",
		upstreamReset + "{remote_connection_failure",
		upstreamReset + "{overflow",
	}
	// clientCausedCodes are codes that a client can make Envoy reply with after the upstream has acted on the request.
	clientCausedCodes = []int{
		http.StatusBadRequest,
		http.StatusRequestTimeout,
		http.StatusRequestEntityTooLarge,
		http.StatusRequestHeaderFieldsTooLarge,
	}
)

// noStatus is the final status of a request whose response says nothing of what the upstream did.
const noStatus = 0

// FinalStatus returns the status with which a request ended, given Envoy's response code and its details. It returns
// 0 if there was no response, or if the client or the limiter could have caused the code.
//
// A policy may refund a request by its status, so a client must not be able to choose that status. The upstream's code
// is kept. The code of a reply that Envoy makes itself is kept only if it is a 5xx that no client can cause.
func FinalStatus(code int, details string) int {
	switch {
	case code < http.StatusOK:
		return noStatus // There was no response, or only an interim one.
	case slices.Contains(refusalDetails, details):
		return noStatus
	case code == http.StatusGatewayTimeout && details == pastDeadline:
		return noStatus // The client may have set the deadline.
	case details == viaUpstream || details == notUpgraded:
		return code
	case code >= http.StatusInternalServerError:
		return code
	case code == http.StatusOK && hasAnyPrefix(details, unreachablePrefixes):
		return http.StatusServiceUnavailable // To a gRPC client, Envoy sends its 503 with the code 200.
	case slices.Contains(clientCausedCodes, code):
		return noStatus
	case hasAnyPrefix(details, cutShortPrefixes), details == unknownDetails:
		return code
	case hasAnyPrefix(details, cutShortOrLocalPrefixes) && code != http.StatusOK:
		return code // A 200 is left out because Envoy's own reply to a gRPC client always has that code.
	default:
		return noStatus
	}
}

func hasAnyPrefix(text string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
