package policytest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/explain"
	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/window"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// request is all that a step, and the file, test and steps around it, say of a request. Its texts may still hold $n.
// It is an event if event is set. Otherwise it is an HTTP request if method is set, with or without descriptors.
type request struct {
	method, host, path string
	from               string
	// A header or a part of the identity whose value is empty is not sent. That is how a step takes back one that
	// it inherits.
	headers, identity model.Headers
	body              *string
	contentType       string

	descriptors [][]jsonapi.Entry
	hits        *int64

	event string
	// attributes is JSON.
	attributes string
	peek       bool

	// outcome and duration say how the request ends if it is admitted.
	outcome  jsonapi.Outcome
	duration window.Period
}

func (r *request) isEvent() bool { return r.event != "" }
func (r *request) isHTTP() bool  { return !r.isEvent() && r.method != "" }

// request returns the inherited request, with what a spec says in place of what it inherits.
func (b *builder) request(inherited request, spec *requestSpec) request {
	req := inherited

	b.file.ForbidLookalikes(spec.Send)
	for _, header := range spec.Headers {
		b.file.ForbidLookalikes(header.Value)
	}

	if spec.Send.Set() {
		req.method, req.host, req.path = b.parseSend(spec.Send)
	}
	req.from = cmp.Or(spec.From.Text(), req.from)
	req.headers = mergeHeaders(req.headers, spec.Headers)
	req.identity = b.mergeIdentity(req.identity, spec.Identity)
	if isScalar(spec.Body) {
		req.body = new(spec.Body.Text())
		req.contentType = ""
	} else if spec.Body.Set() {
		req.body = new(asJSON(spec.Body))
		req.contentType = "application/json"
	}

	if spec.Descriptors != nil {
		req.descriptors = readDescriptors(spec.Descriptors)
	}
	if spec.Hits.Set() {
		req.hits = new(int64(spec.Hits.Int(1)))
	}

	if spec.Send.Set() || spec.Descriptors != nil {
		req.event = "" // A request takes the place of an inherited event.
	}
	req.event = cmp.Or(spec.Event.Text(), req.event)
	if spec.Attributes.Set() {
		req.attributes = asJSON(spec.Attributes)
	}
	req.peek = spec.Peek.Is(req.peek)

	if spec.Response != nil {
		req.duration = b.period(spec.Response.After)
		req.outcome = readOutcome(spec.Response)
	}
	return req
}

// parseSend reads a `send`, such as "GET /items" or "POST https://api.example.com/items".
func (b *builder) parseSend(send yamlsrc.Value) (method, host, path string) {
	fields := strings.Fields(send.Text())
	if len(fields) != 2 || !isPathOrURL(fields[1]) {
		b.file.Errorf(send, "write it as GET /items, or POST https://api.example.com/items",
			"`send` needs a method and a path")
		return http.MethodGet, "", "/" // A sound request keeps the one mistake from causing others.
	}
	_, host, path = explain.SplitURL(fields[1])
	return fields[0], host, path
}

func isPathOrURL(text string) bool {
	return strings.HasPrefix(text, "/") || strings.Contains(text, "://")
}

func readDescriptors(specs []pairs) [][]jsonapi.Entry {
	descriptors := make([][]jsonapi.Entry, len(specs))
	for i, entries := range specs {
		for _, entry := range entries {
			descriptors[i] = append(descriptors[i], jsonapi.Entry{Key: entry.Key.Text(), Value: entry.Value.Text()})
		}
	}
	return descriptors
}

func readOutcome(spec *responseSpec) jsonapi.Outcome {
	outcome := jsonapi.Outcome{
		ResponseCode:    new(float64(spec.Status.Int(http.StatusOK))),
		ResponseHeaders: jsonapi.Headers(mergeHeaders(nil, spec.Headers)),
	}
	if spec.Body.Set() {
		outcome.ResponseBody = jsontext.Value(asJSON(spec.Body))
	}
	if spec.Bytes.Set() {
		const notANumber = -1 // Outcome.Model rejects it, and says what is allowed.
		outcome.BytesReceived = new(float64(spec.Bytes.Int(notANumber)))
	}
	return outcome
}

// mergeHeaders returns the inherited headers, with the written ones added or in their place.
func mergeHeaders(inherited model.Headers, written pairs) model.Headers {
	merged := slices.Clone(inherited)
	for _, header := range written {
		merged = replaceOrAdd(merged, strings.ToLower(header.Key.Text()), header.Value.Text())
	}
	return merged
}

// mergeIdentity is mergeHeaders for the parts of an identity, whose names must be exactly those in the policy.
func (b *builder) mergeIdentity(inherited model.Headers, written []yamlsrc.Entry[yamlsrc.Tree]) model.Headers {
	var known []string
	for _, part := range b.policy.Planner.Needs().Identity {
		known = append(known, part.Name)
	}

	merged := slices.Clone(inherited)
	for _, part := range written {
		name := part.Key.Text()
		if !slices.Contains(known, name) {
			b.file.Errorf(part.Key, yamlsrc.Suggest(name, known), "the policy has no identity `%s`", name)
		}
		text := part.Value.Text()
		if isMap(part.Value) {
			b.file.Errorf(part.Value.Value, "write one value, or a list of strings", "an identity cannot be a map")
		} else if len(part.Value.Children()) > 0 {
			text = asJSON(part.Value)
		}
		merged = replaceOrAdd(merged, name, text)
	}
	return merged
}

func replaceOrAdd(list model.Headers, name, value string) model.Headers {
	list = slices.DeleteFunc(list, func(other model.Header) bool { return other.Name == name })
	return append(list, model.Header{Name: name, Value: value})
}

// checkRequest records the mistakes of a step that sends a request: keys that would not be sent, and whatever would
// keep the policy from deciding it.
func (b *builder) checkRequest(spec *stepSpec, req *request) {
	if !req.isEvent() && !req.isHTTP() && len(req.descriptors) == 0 {
		b.file.Errorf(spec.At, "give it, or its test, `send: GET /path`, an `event` or `descriptors`",
			"this step has nothing to send")
		return
	}
	if hint := unsentKeysHint(&spec.requestSpec, req); hint != "" {
		b.file.Errorf(spec.At, hint, "a part of this step would not be sent")
	}

	hosts := b.policy.Planner.Needs().Hosts
	if req.isHTTP() && req.host != "" && len(hosts) > 0 && !model.MatchHost(hosts, req.host) {
		b.file.Errorf(spec.At, "its hosts are "+strings.Join(hosts, ", "),
			"Envoy would not ask the policy about %s", req.host)
	}

	if err := b.tryPlanning(req); err != nil {
		b.file.Errorf(spec.At, "mend it here, or where it is handed down from", "%s", withTestKeys(err))
	}
}

// unsentKeysHint returns a hint if a step has keys of its own that do not go with its kind of request, or else "".
func unsentKeysHint(own *requestSpec, req *request) string {
	hasHTTPKeys := own.Send.Set() || own.From.Set() || own.Headers != nil || own.Body.Set()
	if (hasHTTPKeys && !req.isHTTP()) || (own.Descriptors != nil && req.isEvent()) {
		return "`from`, `headers` and `body` go with `send`, and an event has only `attributes`"
	}
	if (own.Attributes.Set() && !req.isEvent()) || (own.Hits.Set() && len(req.descriptors) == 0) {
		return "`attributes` go with `event`, and `hits` with `descriptors`"
	}
	return ""
}

// tryPlanning returns the error, if any, with which the policy would reject the first repeat of a request.
func (b *builder) tryPlanning(req *request) error {
	line, err := req.line(b.policy.Domain, 1)
	if err != nil {
		return err
	}
	plan, err := b.policy.Planner.Plan(&line.Request, defaultStart.UnixMilli())
	if err != nil {
		return err
	}
	plan.Free()
	return nil
}

var jsonToTestKeys = strings.NewReplacer("remote_address", "`from`", "response_code", "the response's `status`")

// withTestKeys returns the text of an error about a request's JSON, with the keys named as a test file names them.
func withTestKeys(err error) string { return jsonToTestKeys.Replace(err.Error()) }
