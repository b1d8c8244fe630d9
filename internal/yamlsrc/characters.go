package yamlsrc

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/turnike/turnike/internal/textio"
)

// positionOf converts a byte offset in the file.
func (t *Text) positionOf(offset int) Position {
	before := t.content[:offset]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return Position{Line: 1 + bytes.Count(before, []byte("\n")), Column: 1 + utf8.RuneCount(before[lineStart:])}
}

// falseSpacePattern matches a space that is not ASCII where YAML needs a plain one: in an indent, or after - or :.
var falseSpacePattern = regexp.MustCompile(`(?m)(?:^[ -]*|^[^#"'\n]*?\w:)([^\P{Zs} ])`)

// explain replaces the parser's error if the file has a character that is the likely cause. The parser gives no line
// for a wrong encoding, and often a later line for a wrong space.
func (t *Text) explain(err error) error {
	if err == nil {
		return nil
	}
	for offset := 0; offset < len(t.content); {
		r, size := utf8.DecodeRune(t.content[offset:])
		if r == utf8.RuneError && size == 1 {
			const cause = "the file is not in UTF-8, and may be in Windows-1252"
			return &SyntaxError{At: t.positionOf(offset), Cause: cause, Hint: "save it as UTF-8"}
		}
		offset += size
	}
	if match := falseSpacePattern.FindSubmatchIndex(t.content); match != nil {
		start, end := match[2], match[3]
		name := textio.Invisible(string(t.content[start:end]))
		return &SyntaxError{At: t.positionOf(start), Cause: "the line has " + name, Hint: "type a plain space in its place"}
	}
	return err
}

// pointOutInvisible adds to a mistake that its line has an invisible character, which is often the real cause.
func pointOutInvisible(m Mistake) Mistake {
	if len(m.Excerpt) > maxHandwrittenLine {
		return m
	}
	offset, name := textio.FindInvisible(m.Excerpt)
	if name == "" || strings.Contains(m.Cause, name) || m.Hint == textio.LookalikeHint {
		return m
	}
	column := 1 + utf8.RuneCountInString(m.Excerpt[:offset])
	m.Cause += fmt.Sprintf("; the line has %s at column %d", name, column)
	m.Hint = "delete that character, or type a plain space in its place; if it is meant, " + m.Hint
	return m
}

// HasEscapes reports whether a scalar is in double quotes, on a line with a \u escape.
// Its unusual characters then count as meant.
func (t *Text) HasEscapes(n Node) bool {
	scalar := n.target()
	line, _ := t.line(scalar.Line)
	return scalar.Style&yaml.DoubleQuotedStyle != 0 && strings.Contains(line, `\u`)
}

// ForbidLookalikes records a mistake for each value that would not match the text that it looks like.
// It reports whether there is none.
func (f *File) ForbidLookalikes(values ...Value) bool {
	ok := true
	for _, v := range values {
		offset, name := textio.FindLookalike(v.Text())
		if name != "" && !f.text.HasEscapes(Node{v.node}) {
			f.ErrorIn(v, offset, textio.LookalikeHint, "this has "+name)
			ok = false
		}
	}
	return ok
}
