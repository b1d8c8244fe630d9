package envoy

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// YAML writes a message as Envoy reads it. The same message always gives the same text.
func YAML(m proto.Message) ([]byte, error) {
	b := new(builder)
	return b.yaml(b.json(m))
}

func (b *builder) json(m proto.Message) json.RawMessage {
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	b.err = errors.Join(b.err, err)
	return text
}

// yaml writes what encoding/json can, unless the builder has met a mistake.
func (b *builder) yaml(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err := errors.Join(b.err, err); err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	restyle(&document)
	return yaml.Dump(&document, yaml.WithIndent(2), yaml.WithCompactSeqIndent(true), yaml.WithLineWidth(-1))
}

var (
	word = regexp.MustCompile(`^[A-Za-z][\w./-]*$`)
	// Envoy reads YAML 1.1, in which these words are no strings.
	keyword = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// restyle turns JSON's style into block style. A string keeps its quotes unless it is a plain word.
func restyle(n *yaml.Node) {
	unwrapTyped(n)
	switch {
	case n.Kind != yaml.ScalarNode, word.MatchString(n.Value) && !keyword.MatchString(n.Value):
		n.Style = 0
	case strings.Contains(n.Value, "\n"):
		n.Style = yaml.LiteralStyle
	}
	for _, child := range n.Content {
		restyle(child)
	}
}
