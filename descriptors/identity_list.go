package descriptors

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/model"
)

// A rate limit action cannot write a list. So over RLS, a filter first writes it into filter state as the JSON object
// {"list": [...]}, and the entry "list.NAME" carries that.
const (
	listPrefix = "list."
	// ListKey is the one key of that object.
	ListKey = "list"
)

// ListState is filter state that Envoy must set, after its auth filters, to send a list over RLS.
type ListState struct {
	Key string
	// Format gives the value of ListKey.
	Format string
}

// formatEscaper hides the characters that would end the %TYPED_CEL(…)% of a Format, by writing them as CEL escapes.
var formatEscaper = strings.NewReplacer("(", `\x28`, ")", `\x29`, "%", `\x25`)

// ListStates returns the filter state for each part of the identity that is a list.
func (w *Wiring) ListStates() []ListState {
	var states []ListState
	for _, part := range w.Identity {
		if part.List {
			value := formatEscaper.Replace(celMetadata(w.MetadataPath(part)...))
			states = append(states, ListState{Key: listState(part), Format: "%TYPED_CEL(" + value + ")%"})
		}
	}
	return states
}

func listState(part model.Identity) string { return "turnike.list." + part.Name }

func (c *Call) addList(name, object string) {
	c.addIdentity(name, ListFromJSON(gjson.Get(object, ListKey).Raw))
}

// ListText writes a list as the value of a part of the identity. An empty list is a missing value.
func ListText(items []string) string {
	if len(items) == 0 {
		return ""
	}
	text, _ := json.Marshal(items, jsontext.AllowInvalidUTF8(true)) // Strings cannot fail.
	return string(text)
}

// ListFromJSON is ListText for a JSON value. A string is a list of one, as issuers write a claim such as aud.
func ListFromJSON(document string) string {
	value := gjson.Parse(document)
	if value.Type == gjson.String && value.Str == "" {
		return ""
	}
	var items []string
	for _, item := range value.Array() {
		if item.Type != gjson.String {
			return Unusable
		}
		items = append(items, item.Str)
	}
	return ListText(items)
}
