package recording

import (
	"net/netip"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/recording/redact"
)

// Request is a model.Request as a recording holds it. Its clients' text is replaced by stand-ins, and its body and its
// attributes of type json by skeletons. Package redact explains both.
type Request struct {
	Domain string `json:"domain,omitzero"`
	Peek   bool   `json:"peek,omitzero"`

	Method        string          `json:"method,omitzero"`
	Host          string          `json:"host,omitzero"`
	Path          string          `json:"path,omitzero"`
	RemoteAddress netip.Addr      `json:"remote_address,omitzero"`
	Headers       jsonapi.Headers `json:"headers,omitzero"`
	BodyState     string          `json:"body_state,omitzero"`
	BodySkeleton  string          `json:"body_shape,omitzero"`
	Identity      []jsonapi.Entry `json:"identity,omitzero"`
	Descriptors   []descriptor    `json:"descriptors,omitzero"`

	Event      string         `json:"event,omitzero"`
	Attributes jsontext.Value `json:"attributes,omitzero"`

	Secrets redact.Secrets `json:"secrets,omitzero"`
	// Facts is for ParseFacts. It is left unparsed here, since most lines have the same list and can share the result.
	Facts jsontext.Value `json:"facts,omitzero"`
}

// bodyStateNames are the values of Request.BodyState.
var bodyStateNames = []string{
	model.BodyUnread:    "",
	model.BodyRead:      "read",
	model.BodyTooLarge:  "too large",
	model.BodyAmbiguous: "ambiguous",
}

// Describe returns a request in JSON as a recording holds it, for a proxy's access log. The text is valid UTF-8.
func (k *SharedKey) Describe(p engine.Planner, req *model.Request) string {
	// On an error the log's line lacks the request, and replay reports that.
	text, _ := json.Marshal(newRequest(p, k.Get(), req), writeOptions)
	return string(text)
}

// newRequest redacts a live request, and converts it for a recording.
func newRequest(p engine.Planner, key redact.Key, live *model.Request) Request {
	redacted := redactRequest(p, key, live)

	// A request with a nil Proxy came from an application and not from a proxy. If it has no body, that is not because
	// the body was left unread.
	bodyState := redacted.Body.State
	if live.Proxy == nil && bodyState == model.BodyUnread && p.Needs().MaxBody > 0 {
		bodyState = model.BodyRead
	}

	recorded := Request{
		Domain:        live.Domain,
		Peek:          live.Peek,
		Method:        redacted.Method,
		Host:          redacted.Host,
		Path:          redacted.Path,
		RemoteAddress: redacted.Address,
		Headers:       jsonapi.Headers(redacted.Headers),
		BodyState:     bodyStateNames[bodyState],
		BodySkeleton:  redacted.Body.Text,
		Identity:      recordedEntries(redacted.Identity),
		Event:         redacted.Event,
		Secrets:       redact.SecretsOf(&redacted),
		Facts:         listFacts(p, live.Proxy),
	}
	if redacted.Attributes != "" {
		recorded.Attributes = jsontext.Value(redacted.Attributes)
	}
	for _, d := range redacted.Descriptors {
		recorded.Descriptors = append(recorded.Descriptors, newDescriptor(d))
	}
	return recorded
}

// redactor is a planner that redacts its own requests, as that of package ratelimit does.
type redactor interface {
	Redact(req *model.Request, digest func(string) []byte) model.Request
}

// redactRequest returns a request without its credentials. If nothing can tell what they are, it keeps nothing.
func redactRequest(p engine.Planner, key redact.Key, live *model.Request) model.Request {
	switch p := p.(type) {
	case *planner.Planner:
		return redact.ForRecording(p, key, live)
	case redactor:
		return p.Redact(live, key.Digest)
	default:
		return model.Request{}
	}
}

// Model converts a recorded request for replay. The result has no Proxy, which comes from ParseFacts, and its body
// and attributes are still skeletons.
func (r *Request) Model() (model.Request, error) {
	bodyState := slices.Index(bodyStateNames, r.BodyState)
	attributesDamaged := len(r.Attributes) > 0 && r.Attributes.Kind() != '{'
	if bodyState < 0 || attributesDamaged || slices.ContainsFunc(r.Descriptors, descriptor.isDamaged) {
		return model.Request{}, model.BadInput("the recorded request is damaged")
	}

	req := model.Request{
		Domain:     r.Domain,
		Peek:       r.Peek,
		Method:     r.Method,
		Host:       r.Host,
		Path:       r.Path,
		Address:    r.RemoteAddress,
		Headers:    model.Headers(r.Headers),
		Body:       model.Body{State: model.BodyState(bodyState), Text: r.BodySkeleton},
		Identity:   modelEntries(r.Identity),
		Event:      r.Event,
		Attributes: string(r.Attributes),
	}
	for _, d := range r.Descriptors {
		req.Descriptors = append(req.Descriptors, d.model())
	}
	if len(r.Secrets) > 0 { // An interface that holds a nil map is not nil.
		req.Secrets = r.Secrets
	}
	return req, nil
}
