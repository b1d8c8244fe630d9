package directory

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/turnike/turnike/internal/textio"
	"github.com/turnike/turnike/internal/yamlsrc"
)

const (
	// maxExpandedYAML is what a YAML document may grow to through its aliases, in bytes.
	maxExpandedYAML = 256 << 20
	// yamlNodeSize is what each node counts towards that, besides its text.
	yamlNodeSize = 16
)

var yamlBounds = yamlsrc.Bounds{
	Size:   maxExpandedYAML,
	SizeOf: func(text string) int { return yamlNodeSize + len(text) },
	Depth:  math.MaxInt, // The parser has a limit of its own.
}

// readYAML hands a document to visit. The parser cannot stream, so the whole tree is in memory meanwhile.
func readYAML(r io.Reader, visit func(root input)) error {
	raw, err := io.ReadAll(r)
	if err != nil {
		return err
	}

	text := textio.Decode(raw)
	if err := checkUTF8(text); err != nil {
		return err
	}

	source := yamlsrc.NewText("", text)
	root, second, err := source.OnlyDocument()
	if errors.Is(err, yamlsrc.ErrEmpty) {
		return errEmpty
	}
	if invalid, ok := errors.AsType[*yamlsrc.SyntaxError](err); ok {
		cause := explainYAMLError(invalid.Cause)
		if found := invisibleNear(text, invalid.At.Line); found != "" {
			cause += "; " + found
		}
		return &syntaxError{at: invalid.At, cause: "not valid YAML: " + cause}
	}
	if second != nil {
		return &syntaxError{at: second.Start, cause: "a second YAML document starts here; all tables go in one"}
	}
	if _, ok := yamlBounds.Check(root); !ok {
		return fmt.Errorf("its aliases refer to themselves, or make it larger than %d MiB", maxExpandedYAML>>20)
	}

	visit(yamlInput(source, root))
	return nil
}

// explainYAMLError adds a remedy to the parser's commonest messages.
func explainYAMLError(cause string) string {
	switch {
	case strings.HasPrefix(cause, "unknown anchor"):
		// The parser quotes the anchor's name, which may be a secret id.
		return "an alias has no anchor; text that starts with * needs quotes"
	case strings.Contains(cause, "cannot start any token"):
		return cause + "; indent with spaces, not tabs, and put quotes around text that starts with @, % or `"
	default:
		return cause
	}
}

func yamlInput(source *yamlsrc.Text, node yamlsrc.Node) input {
	in := input{text: node.Text(), at: node.Position(), inYAML: true}
	switch node.Kind() {
	case yamlsrc.Null:
		in.kind = kindNull
	case yamlsrc.String:
		in.kind = kindText
		if name := textio.Lookalike(in.text); name != "" && !source.HasEscapes(node) {
			in.lookalike = name
		}
	case yamlsrc.Int, yamlsrc.Float:
		in.kind = kindNumber
	case yamlsrc.Bool:
		in.kind = kindBool
	case yamlsrc.List:
		in.kind = kindList
		in.members = func(visit func(key, member input)) {
			for item := range node.Items() {
				visit(input{}, yamlInput(source, item))
			}
		}
	case yamlsrc.Map:
		in.kind = kindMap
		in.members = func(visit func(key, member input)) {
			for key, value := range node.Pairs() {
				visit(yamlInput(source, key), yamlInput(source, value))
			}
		}
	}
	return in
}
