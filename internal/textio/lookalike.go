package textio

import (
	"fmt"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Ids, paths and headers are matched byte for byte, so text that only looks the same does not match.
// The functions in this file find the characters that make it differ.

const (
	firstAccent      = '\u0300'
	noBreakSpace     = '\u00a0'
	zeroWidthSpace   = '\u200b'
	nonJoiner        = '\u200c'
	joiner           = '\u200d'
	ideographicSpace = '\u3000'
	firstFlagTag     = '\U000e0020'
	lastFlagTag      = '\U000e007f'
)

// LookalikeHint says what to do about a character that Lookalike has named.
const LookalikeHint = `type the text again; if it is meant, write it as an escape such as \u0301 or \u00a0, ` +
	`in double quotes in YAML or JSON`

// Lookalike names an invisible character or a separate accent in text, or returns "".
// Give it text as it is spelt in its file, where an escape shows that such a character is meant.
func Lookalike[T string | []byte](text T) string {
	if isASCII(text) {
		return ""
	}
	if name := Invisible(string(text)); name != "" {
		return name
	}
	return SeparateAccent(string(text))
}

func isASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// Invisible names the first character that looks like a space or like nothing, or returns "".
func Invisible(text string) string {
	var previous rune
	for _, char := range text {
		inScript := previous > unicode.MaxASCII && belongsToScript(char)
		previous = char
		switch {
		case inScript || char <= unicode.MaxASCII && (unicode.IsPrint(char) || unicode.IsSpace(char)):
		case char == noBreakSpace:
			return "a no-break space (U+00A0)"
		case char == zeroWidthSpace:
			return "a zero-width space (U+200B)"
		case unicode.In(char, unicode.Z, unicode.Cf, unicode.Cc):
			return fmt.Sprintf("an invisible character (%U)", char)
		}
	}
	return ""
}

// belongsToScript reports whether some scripts, or emoji, need an invisible character after one of their own.
func belongsToScript(char rune) bool {
	isFlagTag := firstFlagTag <= char && char <= lastFlagTag
	return char == nonJoiner || char == joiner || char == ideographicSpace || isFlagTag
}

// SeparateAccent names the first accent that follows its letter as a character of its own, or returns "".
// Text from macOS's file names and from PDFs is like that (NFD), while keyboards type one character (NFC).
func SeparateAccent(text string) string {
	var previous rune
	for _, char := range text {
		if Combines(previous, char) {
			return fmt.Sprintf("an accent that is apart from its letter (%U, as in NFD)", char)
		}
		previous = char
	}
	return ""
}

// Combines reports whether two characters in a row can be written as one, as e and U+0301 can as é.
func Combines(letter, accent rune) bool {
	if accent < firstAccent || norm.NFC.PropertiesString(string(accent)).BoundaryBefore() {
		return false
	}
	composed := norm.NFC.String(string(letter) + string(accent))
	return utf8.RuneCountInString(composed) == 1
}
