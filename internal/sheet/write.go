package sheet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/textio"
)

var (
	// plainText matches text that is no formula and no list, and holds no separator or space.
	plainText = regexp.MustCompile(`^[\pL\pN#_/][\pL\pN#_/.:@+=-]*$`)
	// changedBySpreadsheets matches what a spreadsheet takes for a number or a date, and saves differently:
	// 007, 1.10, 1e5, 3-4, and numbers of more than 11 digits.
	changedBySpreadsheets = regexp.MustCompile(`^(0\d+|\d{12,}|\d+([./:eE+-]+\d+){1,2})$`)
)

// ListCell returns a CSV cell that reads back as items, and that no spreadsheet takes for a formula.
// A single item of plain text stands alone, and anything else becomes a JSON list.
func ListCell(items []string) string {
	if len(items) == 0 {
		return ""
	}
	if len(items) == 1 && canStandAlone(items[0]) {
		return items[0]
	}
	list, _ := json.Marshal(items, jsontext.AllowInvalidUTF8(true)) // Only invalid UTF-8 could make strings fail.
	// Where a spreadsheet splits cells at semicolons, the text after one could pass for a formula.
	return strings.ReplaceAll(Printable(string(list)), ";", `\u003b`)
}

func canStandAlone(item string) bool {
	isRefused := slices.Contains(nullMarkers, item) || totalsLabel.MatchString(item) || directory.IsRounded(item)
	isRefused = isRefused || textio.SeparateAccent(item) != ""
	return plainText.MatchString(item) && !changedBySpreadsheets.MatchString(item) && !isRefused
}

// Printable makes text safe for a terminal: it writes each unprintable character but the line feed as \uXXXX.
// So it does an accent that is apart from its letter. That is also JSON's escape, so JSON keeps its meaning.
func Printable(text string) string {
	out := make([]byte, 0, len(text))
	for _, char := range text {
		previous, _ := utf8.DecodeLastRune(out)
		if char == '\n' || unicode.IsPrint(char) && !textio.Combines(previous, char) {
			out = utf8.AppendRune(out, char)
			continue
		}
		for _, codeUnit := range utf16.AppendRune(nil, char) {
			out = fmt.Appendf(out, `\u%04x`, codeUnit)
		}
	}
	return string(out)
}
