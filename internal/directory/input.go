package directory

import (
	"math"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/textio"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// position is a place in a YAML or JSON document.
type position = yamlsrc.Position

// kind is how an input was written.
type kind uint8

const (
	kindNull kind = iota
	kindText
	kindNumber
	kindBool
	kindList
	kindMap
)

var kindNames = [...]string{
	kindNull:   "null",
	kindText:   "text",
	kindNumber: "a number",
	kindBool:   "a boolean",
	kindList:   "a list",
	kindMap:    "a mapping",
}

func (k kind) String() string { return kindNames[k] }

// input is one value of a YAML or JSON document, before a schema gives it a type.
type input struct {
	kind kind
	// text is a scalar as it was written, so that 007 can stay 007.
	text string
	at   position
	// lookalike names an invisible character or a separate accent that the text has, unless that is escaped.
	lookalike string
	// inYAML is set if a person may have typed the value.
	inYAML bool
	// members visits the pairs of a mapping, or the items of a list with a zero key. JSON is streamed,
	// so members can be called only once, and only until the next input is visited.
	members func(visit func(key, member input))
}

// describeKind names the input's kind for a mistake. A no-break space after a colon turns a mapping into text.
func (in input) describeKind() string {
	if name := textio.Invisible(in.text); name != "" {
		return "text that holds " + name
	}
	return in.kind.String()
}

// isText reports whether the input can be a String. A number can: it is taken as it is written.
func (in input) isText() bool {
	return (in.kind == kindText || in.kind == kindNumber) && !isPadded(in.text)
}

// isPadded reports whether text has white space at its start or end.
// Such text is refused, because it looks like an id and would never match one.
func isPadded(text string) bool { return strings.TrimFunc(text, isPadding) != text }

// digits returns the text without the underscores that YAML allows in a number, as in 1_000.
func (in input) digits() string { return strings.ReplaceAll(in.text, "_", "") }

// number accepts any finite number.
func (in input) number() (float64, bool) {
	x, err := strconv.ParseFloat(in.digits(), 64)
	return x, in.kind == kindNumber && err == nil && !math.IsNaN(x) && !math.IsInf(x, 0)
}

// wholeNumber accepts 10.0 and 1e1 as well as 10.
func (in input) wholeNumber() (int64, bool) {
	if n, err := strconv.ParseInt(in.digits(), 10, 64); err == nil {
		return n, in.kind == kindNumber
	}

	const firstInexact = 1 << 53 // From here on, a float64 may have rounded the number.
	x, ok := in.number()
	return int64(x), ok && x == math.Trunc(x) && math.Abs(x) < firstInexact
}

// buffered returns the input with a list's items kept in memory, so that members can be called more than once.
func (in input) buffered() input {
	if in.kind != kindList {
		return in
	}

	var items []input
	in.members(func(_, item input) { items = append(items, item) })
	in.members = func(visit func(key, member input)) {
		for _, item := range items {
			visit(input{}, item)
		}
	}
	return in
}

// syntaxError says that a document cannot be read from some position on.
type syntaxError struct {
	at    position
	cause string
}

func (e *syntaxError) Error() string { return e.cause }
