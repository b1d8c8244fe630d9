package filter

import (
	"slices"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// writeCheck writes a CheckResponse. It reports whether it withheld a header from the upstream,
// because Envoy's config would let a client forge that header.
func (a *answer) writeCheck(call *descriptors.Call, needs *model.Needs, d *model.Decision) (withheld bool) {
	status := a.open(checkStatus)
	if !d.Allowed {
		a.varint(rpcStatusCode, uint64(codes.PermissionDenied))
	}
	a.close(status)

	if d.Allowed {
		withheld = a.writeOKResponse(call, needs, d)
	} else {
		a.writeDeniedResponse(needs, d)
	}
	a.writeMetadata(checkDynamicMetadata, call.Wiring, d, nil)
	return withheld
}

func (a *answer) writeOKResponse(call *descriptors.Call, needs *model.Needs, d *model.Decision) (withheld bool) {
	wiring := call.Wiring
	response := a.open(checkOKResponse)
	for _, header := range d.UpstreamHeaders {
		if !wiring.Generated || slices.Contains(wiring.Unforgeable, header.Name) {
			a.overwriteHeader(okHeaders, header)
		} else {
			withheld = true
		}
	}
	// Generated config has removed forged headers before it asks.
	if !wiring.Generated {
		a.removeForgedHeaders(okHeadersToRemove, call.Request.Headers, needs, d.UpstreamHeaders)
	}
	a.writeClientHeaders(okResponseHeadersToAdd, needs, d.Headers)
	a.close(response)
	return withheld
}

func (a *answer) writeDeniedResponse(needs *model.Needs, d *model.Decision) {
	response := a.open(checkDeniedResponse)
	status := a.open(deniedStatus)
	a.varint(httpStatusCode, uint64(d.Status))
	a.close(status)
	a.writeClientHeaders(deniedHeaders, needs, d.Headers)
	a.text(deniedBody, d.Body)
	a.close(response)
}

func (a *answer) writeClientHeaders(f field, needs *model.Needs, headers model.Headers) {
	for _, header := range headers {
		if needs.AppendsToUpstreamHeader(header.Name) {
			a.appendHeader(f, header)
		} else if header.Value != "" {
			a.overwriteHeader(f, header)
		}
	}
}

// appendHeader writes a HeaderValueOption that keeps any header of the same name, which is the default.
func (a *answer) appendHeader(f field, header model.Header) {
	option := a.open(f)
	a.header(optionHeader, header)
	a.close(option)
}

// overwriteHeader writes a HeaderValueOption that replaces any header of the same name.
func (a *answer) overwriteHeader(f field, header model.Header) {
	option := a.open(f)
	a.header(optionHeader, header)
	a.varint(optionAppendAction, uint64(core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD))
	a.close(option)
}

// removeForgedHeaders has Envoy remove the headers that only the policy may set, unless the policy is setting them.
// It also removes lookalikes of the headers that the policy reads.
//
// Some upstreams read "x_plan" as "x-plan", so every mix of dashes and underscores that the client sent is removed.
// The two plain spellings are always listed, since Envoy may not have been told to send those headers to Turnike.
func (a *answer) removeForgedHeaders(f field, sent model.Headers, needs *model.Needs, beingSet model.Headers) {
	remove := func(name string) {
		if !slices.ContainsFunc(beingSet, func(header model.Header) bool { return header.Name == name }) {
			a.text(f, name)
		}
	}
	for _, header := range sent {
		if descriptors.IsLookalike(needs, header.Name) {
			remove(header.Name)
		}
	}
	for _, name := range needs.UpstreamHeaders {
		underscored := strings.ReplaceAll(name, "-", "_")
		remove(name)
		remove(underscored)
		for _, header := range sent {
			if len(header.Name) == len(name) && strings.ReplaceAll(header.Name, "-", "_") == underscored {
				remove(header.Name)
			}
		}
	}
}
