package model

import (
	"net/netip"
	"strings"
)

// Request is one thing to decide: an HTTP request, a call with descriptors, or an event.
// Its strings hold the bytes that a client sent, and need not be valid UTF-8.
type Request struct {
	// Domain selects the policy.
	Domain string
	// ID identifies the request, and its slots are stored under it. It must not be text that a client can choose.
	// If it is empty, a random one is used.
	ID string
	// Proxy says which facts the proxy sends. Nil means all of them, end reports included.
	Proxy *Proxy
	// Peek asks what the decision would be, and changes no count.
	Peek bool
	// DelayDeadline, unless it is 0, is the time past which the request cannot be delayed, in Unix milliseconds.
	DelayDeadline int64

	Method string
	Host   string
	// Path is the request target as sent, with its query.
	Path string
	// Address is the client's.
	Address netip.Addr
	Headers Headers
	Body    Body

	// Identity is what the proxy's auth filters found out about the client, keyed by the policy's name for each part.
	// A number is in decimal digits, a bool is "true" or "false", and a list is a JSON array.
	Identity []Entry

	// Descriptors are those that the user's own Envoy config makes, in the order sent. The ones that Turnike
	// generates to carry facts are not among them.
	Descriptors []Descriptor

	// Secrets is set only in a redacted request, such as one that is replayed.
	Secrets Secrets

	// Event names something that an application reports and Envoy never sees, such as a failed login.
	Event string
	// Attributes describes the event, as a JSON object. It may be empty.
	Attributes string
}

// Unusable stands for a part of the identity that the proxy has, and cannot send as the policy's type.
const Unusable = "(unusable)"

// MethodOverrideHeaders are those by which a POST asks some upstreams to treat it as another method.
var MethodOverrideHeaders = []string{"x-http-method", "x-http-method-override", "x-method-override"}

// MethodOverrideKey is the query parameter that does the same.
const MethodOverrideKey = "_method"

// BodyFollowsHeader marks a request that has a body of no stated length. Envoy removes transfer-encoding, so without
// the mark a request with one of the BodilessMethods would seem to have no body. A client gains nothing by sending it.
const BodyFollowsHeader = "x-turnike-body-follows"

// BodilessMethods are those that seldom have a body, so that clients send them with no Content-Length.
var BodilessMethods = []string{"GET", "HEAD", "DELETE", "OPTIONS", "TRACE"}

// Body is a request's body, as far as the proxy read it.
type Body struct {
	State BodyState
	Text  string
}

// MediaType returns a content type in lower case and without parameters: "Text/HTML; charset=utf-8" gives "text/html".
// As in HTTP, it lowers only ASCII letters, and trims only spaces and tabs.
func MediaType(contentType string) string {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.Map(lowerASCII, strings.Trim(mediaType, " \t"))
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// IsMultipart reports whether a content type is multipart/form-data. Such a body is never read.
func IsMultipart(contentType string) bool { return MediaType(contentType) == "multipart/form-data" }

// BodyState says whether a body was read and, if not, why.
type BodyState uint8

// The states of a body.
const (
	BodyUnread    BodyState = iota // The policy does not read it on this route, it is multipart, or it was not sent.
	BodyRead                       // Text is all of it, and may be empty.
	BodyTooLarge                   // It is, or may be, larger than Needs.MaxBody or than there was room for.
	BodyAmbiguous                  // It came with Upgrade or two content types, or trailers came in its place.
)

// Descriptor is one descriptor in a call of Envoy's rate limit service (RLS).
type Descriptor struct {
	Entries []Entry
	// Hits is what the descriptor adds to a count: its own hits_addend, or else the call's, or else 1.
	// It is negative if the descriptor has is_negative_hits.
	Hits int64
	// Limit is the limit that Envoy sent with the descriptor, or nil.
	Limit *DescriptorLimit
}

// DescriptorLimit is a limit that Envoy's config sets for a descriptor. It allows Requests in each period.
type DescriptorLimit struct {
	Requests int64
	Unit     Unit
	// Units is the period's length, in Unit. 0 means 1.
	Units int64
}

// Unit is a unit of time, numbered as in RLS. A value that RLS does not define is UnitUnknown.
type Unit uint8

// The units.
const (
	UnitUnknown Unit = iota
	UnitSecond
	UnitMinute
	UnitHour
	UnitDay
	UnitMonth
	UnitYear
	UnitWeek
)

// Entry is one key and its value, in a descriptor or in Request.Identity.
type Entry struct{ Key, Value string }

// Get returns the value of the first entry that has the key, and whether there is one.
func (d *Descriptor) Get(key string) (string, bool) {
	for i := range d.Entries {
		if d.Entries[i].Key == key {
			return d.Entries[i].Value, true
		}
	}
	return "", false
}

// Header is one header, with its name in lower case.
type Header struct{ Name, Value string }

// Headers is a list of headers. In a Request it holds each name once, with repeated values joined by commas.
// Over RLS, a header that no expression reads, or one from hand-written config, may have only its first value.
type Headers []Header

// Get returns the value under a lower-case name, or "" if there is none.
func (h Headers) Get(name string) string {
	for i := range h {
		if h[i].Name == name {
			return h[i].Value
		}
	}
	return ""
}

// GRPCStatusHeader holds a gRPC call's status. In an Outcome, it also stands for the trailer of that name.
const GRPCStatusHeader = "grpc-status"

// Outcome is how an admitted request ended.
type Outcome struct {
	// Status is the response's HTTP status. It is 0 if there was no response, or if Envoy made the response itself for a
	// reason that the client or Turnike could have caused. Envoy's own 503 for an upstream that is down is kept.
	// See descriptors.FinalStatus.
	Status int
	// Headers are the response's.
	Headers Headers
	// Values are those that the policy reads of the response's body. A body that was cut short has none.
	Values []BodyValue
	// Body is the response's whole body, from a front end that has it. The planner then finds the Values itself.
	Body string
	// BytesReceived is the size of the request's body.
	BytesReceived int64
	// Abandoned is set if Turnike knows that the proxy did not get the decision.
	// No end report will bring the receipt back, so settling this outcome is what frees the slots and reserves.
	Abandoned bool
}
