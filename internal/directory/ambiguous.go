package directory

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnike/turnike/internal/textio"
)

// The functions in this file find text that would load, but not as what its writer saw or meant.

var (
	// roundedNumber matches what a spreadsheet makes of a long numeric id, such as 1.23457E+11.
	roundedNumber = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)
	// maybeThousands matches a number such as 1.250, which means 1250 in some locales.
	maybeThousands = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}\.\d{3}$`)
)

// IsRounded reports whether text is a long number that a spreadsheet has rounded, such as 1.23457E+11.
func IsRounded(text string) bool {
	return strings.Contains(text, "+") && roundedNumber.MatchString(text)
}

// MayGroupThousands reports whether a number's point may be a mark between thousands, as in 1.250.
func MayGroupThousands(text string) bool {
	return strings.Contains(text, ".") && maybeThousands.MatchString(text)
}

// MinusOne is how to write -1 where it really is a number, and does not stand for "no limit".
const MinusOne = "-1.0"

// ambiguity says why a number may not mean what it reads as, or returns "".
// Programs write 10.000 and -1 for doubles, so a double is doubted only in YAML.
func (t Type) ambiguity(in input) string {
	doubted := t == Int || t == Double && in.inYAML
	switch {
	case !doubted || in.kind != kindNumber:
		return ""
	case in.text == "-1":
		return "-1 often stands for no limit, but would allow nothing; leave the field out, or write " +
			MinusOne + " for the number"
	case strings.HasSuffix(in.text, ".000") && MayGroupThousands(in.text):
		return "a point before three digits may group thousands; write 1000 or 1.0"
	default:
		return ""
	}
}

// checkNewID is checkID for a row that is being written. A stored row that fails it can still be read and deleted.
func checkNewID(id string) error {
	if name := textio.Invisible(id); name != "" {
		return fmt.Errorf("an id holds %s", name)
	}
	if IsRounded(id) {
		return errors.New("an id is a number that a spreadsheet has rounded, as in 1.2E+15; format the column as text")
	}
	return checkID(id)
}

const (
	zeroWidthSpace = '\u200b'
	wordJoiner     = '\u2060'
	byteOrderMark  = '\ufeff'
)

// isPadding reports whether a character is white space, of any width.
func isPadding(char rune) bool {
	return unicode.IsSpace(char) || char == zeroWidthSpace || char == wordJoiner || char == byteOrderMark
}

// checkUTF8 returns an error with the first line that is not UTF-8.
func checkUTF8(text []byte) error {
	at := position{Column: 1}
	for line := range bytes.Lines(text) {
		at.Line++
		if !utf8.Valid(line) {
			return &syntaxError{at: at, cause: "this line is not UTF-8, and may be Windows-1252; save the file as UTF-8"}
		}
	}
	return nil
}

// invisibleNear tells of an invisible character on the line where a parser stopped or on the one before, or returns "".
func invisibleNear(text []byte, stoppedAt int) string {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if number != stoppedAt && number != stoppedAt-1 {
			continue
		}
		if name := textio.Invisible(string(line)); name != "" {
			return fmt.Sprintf("line %d holds %s", number, name)
		}
	}
	return ""
}
