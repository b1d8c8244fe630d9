package directory

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Cell is one field of a live row as its owner wrote it.
type Cell struct {
	Name, Text string
	// JSON is set if Text is a JSON value. Otherwise it is a cell of a CSV file, and Name may be in any letter case.
	JSON bool
}

// cellValue reads a CSV cell as PostgreSQL and spreadsheets write this type. What it cannot read stays text.
func (t Type) cellValue(text string) value {
	v := value{kind: kindText, text: text}
	switch {
	case text == "":
		v.kind = kindNull
	case t == Int || t == Double:
		if decimal.MatchString(text) {
			v.kind = kindNumber
		}
	case t == Bool:
		switch strings.ToLower(text) {
		case "t", "true", "y", "yes", "1":
			return value{kind: kindBool, text: "true"}
		case "f", "false", "n", "no", "0":
			return value{kind: kindBool, text: "false"}
		}
	case t == Date:
		if at, ok := parseTime(text); ok {
			v.text = at.Format(time.RFC3339Nano)
		}
	case t == List && text[0] == '[':
		if list, err := jsonValue(text); err == nil {
			return list
		}
	case t == List && array.MatchString(text):
		return arrayValue(text)
	}
	return v
}

const arrayItem = `"(?:[^"\\]|\\.)*"|[^\s"\\{},](?:[^"\\{},]*[^\s"\\{},])?`

var (
	decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	// array is a PostgreSQL array of one dimension.
	array   = regexp.MustCompile(`(?s)^\{\s*(?:(?:` + arrayItem + `)\s*(?:,\s*(?:` + arrayItem + `)\s*)*)?\}$`)
	item    = regexp.MustCompile(`(?s)` + arrayItem)
	escaped = regexp.MustCompile(`(?s)\\(.)`)
)

func arrayValue(text string) value {
	return value{kind: kindList, members: func(visit func(key, member value)) {
		for _, text := range item.FindAllString(text, -1) {
			switch {
			case text[0] == '"':
				visit(value{}, value{kind: kindText, text: escaped.ReplaceAllString(text[1:len(text)-1], "$1")})
			case strings.EqualFold(text, "null"):
				visit(value{}, value{})
			default:
				visit(value{}, value{kind: kindText, text: text})
			}
		}
	}}
}

// parseTime reads a time with a zone, as RFC 3339 or PostgreSQL writes it.
func parseTime(text string) (time.Time, bool) {
	text = strings.Replace(text, " ", "T", 1)
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		at, err = time.Parse("2006-01-02T15:04:05Z07", text)
	}
	return at, err == nil
}

func lacksZone(text string) bool {
	_, ok := parseTime(text + "Z")
	return ok
}

// ParseVersion reads a row's version: a whole number, or a time, which counts in microseconds. Empty text is 0, no version.
func ParseVersion(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if at, ok := parseTime(text); ok {
		n, err = at.UnixMicro(), nil
	}
	if text != "" && (err != nil || n < 0) {
		return 0, errors.New("a version must be a whole number from 0, or a time with a zone, such as 2026-01-31T12:00:00Z")
	}
	return n, nil
}
