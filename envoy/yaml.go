package envoy

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// YAML writes a message as Envoy reads it, or any value that has a JSON form, with the messages in it.
// The same value always gives the same text.
func YAML(value any) ([]byte, error) {
	text, err := marshalJSON(value)
	if err != nil {
		return nil, err
	}

	// JSON is also YAML, and parsing it into nodes keeps the order of the fields.
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	restyle(&document)

	const noLineLimit = -1
	return yaml.Dump(&document, yaml.WithIndent(2), yaml.WithCompactSeqIndent(true), yaml.WithLineWidth(noLineLimit))
}

// messageMarshalers write a message with the field names that Envoy's documentation uses.
var messageMarshalers = json.MarshalFunc[proto.Message](protojson.MarshalOptions{UseProtoNames: true}.Marshal)

// marshalJSON returns JSON that is the same from run to run, and that a YAML parser reads correctly.
func marshalJSON(value any) ([]byte, error) {
	return json.Marshal(value,
		json.WithMarshalers(messageMarshalers),
		json.Deterministic(true),
		jsontext.EscapeForJS(true),      // YAML would read a bare U+2028 or U+2029 as a line break.
		jsontext.AllowInvalidUTF8(true), // Such bytes become U+FFFD.
	)
}

var (
	// plainScalar matches text that needs no quotes, unless it is a reservedScalar.
	plainScalar = regexp.MustCompile(`^[A-Za-z][\w./-]*$`)
	// reservedScalar matches text that is a bool or null in YAML 1.1, the version that Envoy reads.
	reservedScalar = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// restyle turns a tree that was parsed from JSON into YAML as a person would write it: in block style, with few
// quotes, and with the user's own typed_configs unwrapped.
func restyle(node *yaml.Node) {
	const defaultStyle yaml.Style = 0 // Block style for a collection, and no quotes for a scalar.

	unwrapTypedStruct(node)
	switch {
	case node.Kind != yaml.ScalarNode:
		node.Style = defaultStyle
	case plainScalar.MatchString(node.Value) && !reservedScalar.MatchString(node.Value):
		node.Style = defaultStyle
	case strings.Contains(node.Value, "\n"):
		node.Style = yaml.LiteralStyle
	}
	for _, child := range node.Content {
		restyle(child)
	}
}
