package recording

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
)

// Facts says what a line of traffic can tell about its request. With it, replay can tell a header that the client did
// not send from one that was not recorded. Many lines share one Facts, so it must not change once it is in use.
//
// A recording holds it as a list of names, such as ["address", "path", "header.x-api-key", "query.page"].
type Facts struct {
	// Proxy has the facts that the line holds.
	Proxy model.Proxy
	// Redacted is set if the line holds only Parts of its query, its descriptors and its JSON, and the JSON as skeletons.
	Redacted bool
	// Parts are those that the recording's policy read, such as "query.page". See expr.Env.Reads.
	Parts []string
}

// factKindNames start the names of facts in a recording.
var factKindNames = []string{
	model.FactAddress:        "address",
	model.FactMethod:         "method",
	model.FactHost:           "host",
	model.FactPath:           "path",
	model.FactHeader:         "header",
	model.FactBody:           "body",
	model.FactReport:         "report",
	model.FactResponseHeader: "response",
	model.FactIdentity:       "identity",
	model.FactResponseBody:   "response_body",
	model.FactBodyEdit:       "body_edit",
}

// alwaysKept are the facts that a recording keeps even if its policy does not read them.
var alwaysKept = []model.Fact{
	{Kind: model.FactAddress},
	{Kind: model.FactMethod},
	{Kind: model.FactHost},
	{Kind: model.FactPath},
}

// factName returns a fact's name in a recording, such as "path" or "header.x-api-key".
func factName(fact model.Fact) string {
	return strings.TrimSuffix(factKindNames[fact.Kind]+"."+fact.Name, ".")
}

// listFacts returns Request.Facts: the names of all that the proxy sends and that redaction keeps.
// Only a policy's planner has facts. For any other, listFacts returns nil.
func listFacts(p engine.Planner, proxy *model.Proxy) jsontext.Value {
	policyPlanner, ok := p.(*planner.Planner)
	if !ok {
		return nil
	}

	var names []string
	for _, fact := range slices.Concat(alwaysKept, p.Needs().Facts) {
		name := factName(fact)
		if proxy.Sends(fact) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	names = append(names, policyPlanner.Env.Reads()...)

	list, _ := json.Marshal(names, writeOptions) // It cannot fail on strings.
	return list
}

// ParseFacts parses Request.Facts, which may be empty.
func ParseFacts(list []byte) (*Facts, error) {
	var names []string
	if len(list) > 0 {
		if err := json.Unmarshal(list, &names); err != nil {
			return nil, model.BadInput("the recorded request's facts are damaged")
		}
	}

	facts := &Facts{Proxy: model.Proxy{Replayed: true}, Redacted: true}
	for _, name := range names {
		kindName, rest, _ := strings.Cut(name, ".")
		if kind := slices.Index(factKindNames, kindName); kind >= 0 {
			facts.Proxy.Facts = append(facts.Proxy.Facts, model.Fact{Kind: model.FactKind(kind), Name: rest})
		} else {
			facts.Parts = append(facts.Parts, name)
		}
	}
	return facts, nil
}
