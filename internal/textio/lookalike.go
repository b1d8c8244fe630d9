package textio

import (
	"cmp"
	"fmt"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Ids, paths and headers are matched byte for byte, so text that only looks the same does not match.
// The functions in this file find the characters that make it differ. Use them only on text that is matched:
// text that is only shown needs such characters, as French does a no-break space.

const (
	firstAccent        = '\u0300'
	noBreakSpace       = '\u00a0'
	narrowNoBreakSpace = '\u202f'
	zeroWidthSpace     = '\u200b'
	nonJoiner          = '\u200c'
	joiner             = '\u200d'
	ideographicSpace   = '\u3000'
	firstFlagTag       = '\U000e0020'
	lastFlagTag        = '\U000e007f'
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
	_, name := FindLookalike(string(text))
	return name
}

func isASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// FindLookalike is Lookalike, and also returns the character's byte offset.
func FindLookalike(text string) (offset int, name string) {
	if isASCII(text) {
		return 0, ""
	}
	return find(text, func(previous, char rune) string {
		return cmp.Or(nameInvisible(previous, char), nameAccent(previous, char))
	})
}

// Invisible names the first character that looks like a space or like nothing, or returns "".
func Invisible(text string) string {
	_, name := FindInvisible(text)
	return name
}

// FindInvisible is Invisible, and also returns the character's byte offset.
func FindInvisible(text string) (offset int, name string) { return find(text, nameInvisible) }

// SeparateAccent names the first accent that follows its letter as a character of its own, or returns "".
// Text from macOS's file names and from PDFs is like that (NFD), while keyboards type one character (NFC).
func SeparateAccent(text string) string {
	_, name := find(text, nameAccent)
	return name
}

// find returns the first character for which nameOf has a name.
func find(text string, nameOf func(previous, char rune) string) (offset int, name string) {
	var previous rune
	for offset, char := range text {
		if name := nameOf(previous, char); name != "" {
			return offset, name
		}
		previous = char
	}
	return 0, ""
}

func nameInvisible(previous, char rune) string {
	isPlain := char <= unicode.MaxASCII && (unicode.IsPrint(char) || unicode.IsSpace(char))
	switch {
	case isPlain || BelongsToScript(previous, char):
		return ""
	case char == noBreakSpace || char == narrowNoBreakSpace:
		return fmt.Sprintf("a no-break space (%U)", char)
	case char == zeroWidthSpace:
		return "a zero-width space (U+200B)"
	case unicode.In(char, unicode.Z, unicode.Cf, unicode.Cc, unicode.Other_Default_Ignorable_Code_Point):
		return fmt.Sprintf("an invisible character (%U)", char)
	default:
		return ""
	}
}

// BelongsToScript reports whether an invisible character is part of the spelling of the one before it,
// as a joiner is in Persian, in Hindi and in emoji.
func BelongsToScript(previous, char rune) bool {
	if previous <= unicode.MaxASCII {
		return false
	}
	isEmojiPart := firstFlagTag <= char && char <= lastFlagTag || unicode.Is(unicode.Variation_Selector, char)
	return char == nonJoiner || char == joiner || char == ideographicSpace || isEmojiPart
}

func nameAccent(previous, char rune) string {
	if !Combines(previous, char) {
		return ""
	}
	return fmt.Sprintf("an accent that is apart from its letter (%U, as in NFD)", char)
}

// Combines reports whether two characters in a row can be written as one, as e and U+0301 can as é.
func Combines(letter, accent rune) bool {
	if accent < firstAccent || norm.NFC.PropertiesString(string(accent)).BoundaryBefore() {
		return false
	}
	composed := norm.NFC.String(string(letter) + string(accent))
	return utf8.RuneCountInString(composed) == 1
}
