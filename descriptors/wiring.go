package descriptors

import (
	"slices"
	"time"

	"github.com/turnike/turnike/internal/model"
)

// Wiring describes one Envoy config: which facts it sends to the limiter, and what it does with the answers.
//
// To generate config, get a Wiring from For. That config sends the Wiring's String in its calls, and reading a call
// parses the text back into a Wiring. A Wiring must not change once it is in use, because calls share it.
type Wiring struct {
	// Proxy lists the facts that are sent. Planners see only this part.
	model.Proxy
	// Generated is false for hand-written config, of which nothing is known but what the present call shows.
	Generated bool
	// OverExtProc is set if Envoy calls over ext_proc. Turnike then sees a request's end itself, and needs no end report.
	OverExtProc bool
	// Buffer is the size of the largest body that Envoy can hold over ext_proc. It is 0 if that is not known.
	Buffer int
	// Timeout is how long Envoy waits for an answer over ext_proc. It is 0 if that is not known.
	Timeout time.Duration
	// SendsRequestID is set if Envoy gives each request an id, which the end report of a lost decision repeats.
	SendsRequestID bool
	// ReportsLostDecisions is set if Envoy reports the end of a request whose decision never reached it, as after a
	// timeout. The decision may still have taken a slot. There is no receipt, so the report repeats the request's facts.
	ReportsLostDecisions bool
	// Statuses are the HTTP statuses that Envoy can give to a refusal that came over RLS. It can always give 429.
	Statuses []int
	// MetadataHeaders names the response headers that Envoy writes from the metadata of an RLS or ext_proc answer.
	MetadataHeaders []string
	// Unforgeable names the request headers that Envoy strips from what a client sends, so that only Turnike sets them.
	Unforgeable []string
	// Lookalikes are other spellings of the headers that the policy reads, such as x_api_key. Envoy removes them, since
	// some upstreams would read them in place of the header. This is empty in a Wiring that was read from a call.
	Lookalikes []string
	// LogsLimit is set if Envoy wants the deciding limit and its caller in the answer's metadata, for an access log.
	LogsLimit bool
	// LogsRequest is set if Envoy wants the request in the answer's metadata, redacted as in a recording.
	LogsRequest bool
	// ClientHop, unless it is 0, is the client's place in X-Forwarded-For, counted from 1 at the right.
	// See SetClientHop.
	ClientHop int
	// Claims is jwt_authn's payload_in_metadata. Empty means DefaultClaims.
	Claims string
	// Identity says where Envoy finds each part of the identity. The wiring's text has only a digest of each part, so
	// this is empty in a Wiring that was read from a call.
	Identity []model.Identity

	// firstValueOnly are the headers among the facts that no expression reads. Envoy sends only the first value of
	// each, which needs no CEL.
	firstValueOnly []model.Fact
}

// For returns the wiring that meets a policy's needs, and no more.
func For(needs *model.Needs) *Wiring {
	w := &Wiring{
		Proxy:           model.Proxy{Facts: needs.Facts},
		Generated:       true,
		SendsRequestID:  needs.Slots,
		Statuses:        needs.Statuses,
		MetadataHeaders: needs.ClientHeaders,
		Unforgeable:     headersToStrip(needs),
		Identity:        needs.Identity,
	}
	w.ReportsLostDecisions = w.SendsEndReports() && needs.ReportsLostDecisions
	if needs.MethodOverrides {
		w.addHeaders(model.MethodOverrideHeaders...)
	}
	if !needs.Shadow {
		w.Lookalikes = lookalikes(w.Names(model.FactHeader))
	}
	if needs.Lengths {
		w.addHeaders(model.BodyFollowsHeader)
	}
	return w
}

// SendContentType has Envoy send content-type. By it Turnike knows a gRPC client, whose refusal has another form.
func (w *Wiring) SendContentType() { w.addHeaders("content-type") }

// addHeaders has Envoy send some headers that Turnike itself reads.
func (w *Wiring) addHeaders(names ...string) {
	w.Facts = slices.Clone(w.Facts)
	for _, name := range names {
		if fact := (model.Fact{Kind: model.FactHeader, Name: name}); !w.Sends(fact) {
			w.firstValueOnly = append(w.firstValueOnly, fact)
			w.Facts = append(w.Facts, fact)
		}
	}
	slices.SortFunc(w.Facts, model.Fact.Compare)
}

// headersToStrip returns the request headers that no client may set: those that the limiter sets for the upstream,
// and those in which an auth filter passes the identity.
func headersToStrip(needs *model.Needs) []string {
	names := slices.Clone(needs.UpstreamHeaders)
	for _, part := range needs.Identity {
		if part.Header != "" && !slices.Contains(names, part.Header) {
			names = append(names, part.Header)
		}
	}
	return names
}

// SendsEndReports reports whether Envoy sends end reports.
func (w *Wiring) SendsEndReports() bool {
	return !w.OverExtProc && w.Sends(model.Fact{Kind: model.FactReport})
}

// Names returns the names of the wiring's facts of one kind, such as the names of its headers.
func (w *Wiring) Names(kind model.FactKind) []string {
	var names []string
	for _, fact := range w.Facts {
		if fact.Kind == kind {
			names = append(names, fact.Name)
		}
	}
	return names
}
