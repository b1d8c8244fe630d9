package yamlsrc

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxHandwrittenLine is the longest line that is searched for a slip, such as a bare !. Longer lines are written by
// programs.
const maxHandwrittenLine = 4096

const syntaxHint = "indent with spaces, and put quotes around a value that starts with ! * & or {, holds ': ', " +
	"or holds , ? { } [ ] inside {…} or […]"

var (
	valueBounds = Bounds{Size: MaxValues, SizeOf: func(string) int { return 1 }, Depth: MaxDepth}
	textBounds  = Bounds{Size: MaxSize, SizeOf: func(text string) int { return len(text) }, Depth: MaxDepth}
)

// Parse reads a file in Turnike's own language. It returns the File, which has any mistakes, and the file's one
// document with its aliases and merge keys written out. The document is not set if the file cannot be read at all.
func Parse(name string, raw []byte) (*File, Value) {
	if len(raw) > MaxSize {
		f := newFile(name, nil)
		f.add(Start, fmt.Sprintf("the file is larger than %d MiB", MaxSize>>20), "keep lists of callers in the directory")
		return f, Value{}
	}

	f := newFile(name, raw)
	root, second, err := f.text.OnlyDocument()
	if syntaxErr, ok := errors.AsType[*SyntaxError](err); ok {
		f.add(syntaxErr.At.OrStart(), "this is not valid YAML: "+syntaxErr.Cause, cmp.Or(syntaxErr.Hint, syntaxHint))
		return f, Value{}
	}
	if err != nil {
		f.add(Start, err.Error(), "see that it is the right file, and was saved whole")
		return f, Value{}
	}
	if second != nil {
		f.add(second.Root.Position(), "a second document starts here", "put it in a file of its own")
	}

	if at, ok := valueBounds.Check(root); !ok {
		f.mistakes = append(f.mistakes, f.text.OutOfBounds(at))
		return f, Value{}
	}
	if at, ok := textBounds.Check(root); !ok {
		cause := fmt.Sprintf("the file has over %d MiB of text, with its aliases written out", MaxSize>>20)
		f.add(at, cause, "repeat long values less often")
		return f, Value{}
	}
	return f, Value{f.expand(root)}
}

// expand returns a copy of a node that has no aliases, merge keys, repeated keys or tags.
func (f *File) expand(n Node) *yaml.Node {
	original := n.target()
	if tag := f.writtenTag(original); tag != "" && tag != stringTag {
		f.Errorf(Value{original}, "put quotes around an expression that starts with !", "YAML reads %s as a tag", tag)
		return brokenAt(original)
	}

	expanded := *original
	expanded.Content = make([]*yaml.Node, len(original.Content))
	for i, child := range original.Content {
		expanded.Content[i] = f.expand(Node{child})
	}
	if expanded.Kind == yaml.MappingNode {
		expanded.Content = f.distinctPairs(Node{&expanded})
	}
	return &expanded
}

// writtenTag returns the tag that a node is written with, or "". It looks in the file's text for a bare !,
// because the parser drops one, which would turn the expression "! paid" into "paid".
func (f *File) writtenTag(n *yaml.Node) string {
	if n.Style&yaml.TaggedStyle != 0 {
		return n.Tag
	}

	line, _ := f.text.line(n.Line)
	if n.Kind != yaml.ScalarNode || len(line) >= maxHandwrittenLine || !strings.Contains(line, "! ") {
		return ""
	}
	characters := []rune(line)
	if n.Column <= len(characters) && characters[n.Column-1] == '!' {
		return "!"
	}
	return ""
}

// distinctPairs returns a map's keys and values in turn, after merging. Of a repeated key it keeps the first.
func (f *File) distinctPairs(mapping Node) []*yaml.Node {
	for _, repeat := range mapping.Repeats() {
		hint := fmt.Sprintf("it is first given on line %d; remove or rename one", repeat.First.Position().Line)
		f.Errorf(Value{repeat.Key.written}, hint, "`%s` is repeated", repeat.Key.Text())
	}

	var content []*yaml.Node
	seen := map[string]bool{}
	for key, value := range mapping.Pairs() {
		if key.IsMergeKey() {
			f.Errorf(Value{key.written}, "give it an alias of a map, such as *base", "<< needs a map")
			continue
		}
		if !seen[key.Text()] {
			seen[key.Text()] = true
			content = append(content, key.written, value.written)
		}
	}
	return content
}
