package directory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxExpanded bounds, in bytes, what a YAML document may grow to through its aliases. A node counts as nodeWeight and its text.
const (
	maxExpanded = 256 << 20
	nodeWeight  = 16
)

// readYAML hands a document to visit. The library has no stream of events, so the whole tree is in memory meanwhile.
func readYAML(r io.Reader, visit func(value)) error {
	source, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	var root *yaml.Node
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return yamlError(err)
		}
		if len(document.Content) == 0 || yamlValue(document.Content[0]).kind == kindNull {
			continue
		}
		if root != nil {
			return &syntaxError{yamlPosition(&document), "a second YAML document starts here; all tables go in one"}
		}
		root = document.Content[0]
	}
	if root == nil {
		return errEmpty
	}
	if expandedSize(root, map[*yaml.Node]int{}) > maxExpanded {
		return fmt.Errorf("its aliases refer to themselves, or make it larger than %d MiB", maxExpanded>>20)
	}
	visit(yamlValue(root))
	return nil
}

func yamlError(err error) error {
	bad, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	cause := bad.Message
	if strings.HasPrefix(cause, "unknown anchor") { // The name may be a secret id.
		cause = "an alias has no anchor; text that starts with * needs quotes"
	} else if strings.Contains(cause, "cannot start any token") {
		cause += "; indent with spaces, not tabs, and put quotes around text that starts with @, % or `"
	}
	return &syntaxError{position{bad.Mark.Line, bad.Mark.Column}, "not valid YAML: " + cause}
}

// expandedSize takes time in step with the document as written, however far it expands.
func expandedSize(n *yaml.Node, anchors map[*yaml.Node]int) int {
	if n.Kind == yaml.AliasNode {
		if size, done := anchors[n.Alias]; done {
			return size
		}
		return maxExpanded + 1 // The alias lies inside its own anchor.
	}
	size := nodeWeight + len(n.Value)
	for _, child := range n.Content {
		size = min(size+expandedSize(child, anchors), maxExpanded+1)
	}
	if n.Anchor != "" {
		anchors[n] = size
	}
	return size
}

func yamlPosition(n *yaml.Node) position { return position{n.Line, n.Column} }

func yamlValue(n *yaml.Node) value {
	v := value{at: yamlPosition(n)}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch n.Kind {
	case yaml.MappingNode:
		v.kind, v.members = kindMap, func(visit func(key, member value)) { yamlPairs(n, visit) }
	case yaml.SequenceNode:
		v.kind, v.members = kindList, func(visit func(key, member value)) {
			for _, item := range n.Content {
				visit(value{}, yamlValue(item))
			}
		}
	default:
		v.text = n.Value
		switch n.ShortTag() {
		case "!!null":
		case "!!bool":
			v.kind = kindBool
		case "!!int", "!!float":
			v.kind = kindNumber
		default:
			v.kind = kindText
		}
	}
	return v
}

// yamlPairs visits a mapping's own pairs, then those of its merge keys (<<) that nothing before overrides.
func yamlPairs(n *yaml.Node, visit func(key, member value)) {
	var merged []value
	for i := 0; i < len(n.Content); i += 2 {
		key, member := n.Content[i], yamlValue(n.Content[i+1])
		switch {
		case key.ShortTag() != "!!merge":
			visit(yamlValue(key), member)
		case member.kind == kindList:
			member.members(func(_, item value) { merged = append(merged, item) })
		default:
			merged = append(merged, member)
		}
	}
	if merged == nil {
		return
	}
	seen := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		seen[yamlValue(n.Content[i]).text] = true
	}
	for _, source := range merged {
		if source.kind != kindMap {
			visit(value{kind: kindText, text: "<<", at: source.at}, source)
			continue
		}
		source.members(func(key, member value) {
			if !seen[key.text] {
				seen[key.text] = true
				visit(key, member)
			}
		})
	}
}
