package envoy

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// YAML writes a message as Envoy reads it. The same message always gives the same text.
func YAML(m proto.Message) ([]byte, error) {
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	if err != nil {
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
