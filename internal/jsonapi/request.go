package jsonapi

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// methodCharacters are those that a method may have, once it is in upper case.
const methodCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

// Request is one thing to decide: an event, an HTTP request, descriptors, or an HTTP request with descriptors.
// Any of them may have an identity.
type Request struct {
	Domain string `json:"domain"`
	Peek   bool   `json:"peek"`

	Method        string  `json:"method"`
	Host          string  `json:"host"`
	Path          string  `json:"path"`
	RemoteAddress string  `json:"remote_address"`
	Headers       Headers `json:"headers"`
	Body          *string `json:"body"`

	Identity    Identity     `json:"identity"`
	Descriptors []Descriptor `json:"descriptors"`

	Event      string         `json:"event"`
	Attributes jsontext.Value `json:"attributes"`
}

// isHTTP reports whether r has any part of an HTTP request.
func (r *Request) isHTTP() bool {
	return r.Method != "" || r.Host != "" || r.Path != "" || r.RemoteAddress != "" ||
		len(r.Headers) > 0 || r.Body != nil
}

// Empty reports whether r has nothing but a domain.
func (r *Request) Empty() bool {
	return !r.isHTTP() && len(r.Descriptors) == 0 && len(r.Identity) == 0 &&
		r.Event == "" && len(r.Attributes) == 0 && !r.Peek
}

// Model checks r and converts it to the request that the engine takes.
func (r *Request) Model() (model.Request, error) {
	req := model.Request{Domain: r.Domain, Peek: r.Peek, Event: r.Event, Identity: r.Identity}

	switch r.Attributes.Kind() {
	case jsontext.KindInvalid, jsontext.KindNull: // There are none.
	case jsontext.KindBeginObject:
		req.Attributes = string(r.Attributes)
	default:
		return req, model.BadInput("attributes must be an object")
	}

	hasRequest := r.isHTTP() || len(r.Descriptors) > 0
	switch {
	case r.Event != "" && hasRequest:
		return req, model.BadInput(
			"an event has attributes, and no method, host, path, remote_address, headers, body or descriptors")
	case r.Event != "":
		return req, nil
	case req.Attributes != "":
		return req, model.BadInput("attributes need an event")
	case !hasRequest:
		return req, model.BadInput(
			"there is nothing to decide: give method, path and remote_address, or an event, or descriptors")
	}

	var err error
	req.Descriptors, err = convertDescriptors(r.Descriptors)
	if err != nil {
		return req, err
	}

	if r.isHTTP() {
		err = r.copyHTTPParts(&req)
	} else {
		err = readAsRLSCall(&req)
	}
	return req, err
}

// copyHTTPParts checks the method, path and address of r, and copies its HTTP request to req.
func (r *Request) copyHTTPParts(req *model.Request) error {
	method := strings.ToUpper(r.Method)
	switch {
	case method == "":
		return model.BadInput("method is missing")
	case strings.Trim(method, methodCharacters) != "":
		return model.BadInput("method must be one word, such as GET")
	case r.Path == "":
		return model.BadInput("path is missing")
	case r.Path[0] != '/' && r.Path != "*":
		return model.BadInput("path must start with /; the host goes under host")
	}
	address, err := parseAddress(r.RemoteAddress)
	if err != nil {
		return err
	}

	req.Method = method
	req.Path = r.Path
	req.Address = address.WithZone("")
	req.Headers = model.Headers(r.Headers)
	req.Host = cmp.Or(r.Host, req.Headers.Get("host"))
	if r.Body != nil {
		req.Body = model.Body{State: model.BodyRead, Text: *r.Body}
	}
	return nil
}

// parseAddress reads an IP address, with or without a port.
func parseAddress(text string) (netip.Addr, error) {
	if text == "" {
		return netip.Addr{}, model.BadInput("remote_address is missing")
	}
	if address, err := netip.ParseAddr(text); err == nil {
		return address, nil
	}
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr(), nil
	}
	return netip.Addr{}, model.BadInput("remote_address is not an IP address")
}

// readAsRLSCall is for a request that has only descriptors. It replaces req with what the server would make of those
// descriptors in a call from a user's own Envoy config: an entry remote_address gives the client's address, for one.
func readAsRLSCall(req *model.Request) error {
	var call descriptors.Call
	err := call.ReadRLS(new(descriptors.Wirings), &model.Needs{Domain: req.Domain}, req.Descriptors)
	if err != nil || call.Purpose != descriptors.Decide || call.Wiring.Generated {
		return model.BadInput("the first key of the descriptors is kept for Turnike's own Envoy config")
	}

	call.Request.Peek = req.Peek
	if len(req.Identity) > 0 {
		// The descriptors' wiring sends no identity, so the request gets a copy that does.
		wiring := call.Request.Proxy
		call.Request.Identity = req.Identity
		call.Request.Proxy = &model.Proxy{
			Facts: wiring.Facts,
			AllOf: append(slices.Clip(wiring.AllOf), model.FactIdentity),
		}
	}
	*req = call.Request
	return nil
}
