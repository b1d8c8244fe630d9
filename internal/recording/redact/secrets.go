package redact

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// Secrets is the `secrets` object of a recorded request, and implements model.Secrets. It has eight kinds of entry:
//
//	"secret-90c1d2e3f4a5b6c7":                       "keyed"         a stand-in that nothing but the Key leads to
//	"secret-4f2a9c01d3e5b768":                       "sha256:4f2a…"  a stand-in, and the hash of what it hides
//	"secret-5be0c7a1f2d39e48":                       "word:9c01"     a stand-in, and the wordHint of a word in the path
//	"secret-07d41b9e6c3a85f2":                       "keyed:odd"     a stand-in for a segment too odd for a hint
//	"ruled out":                                     "me/search"     literals of routes that the path does not hide
//	"secret-4f2a9c01d3e5b768 startsWith[\"live_\"]": "true"          a recorded call
//	"mended 9b1c0e7a55d2f4c3":                       "true"          a recorded result
//	"mended":                                        "true"          present if there is any recorded result
//
// Users' recordings hold these keys and values, so the way that they are made must not change.
type Secrets map[string]string

// SecretsOf returns the secrets of a request that this package redacted or that a recording held. For a live request,
// it returns nil.
func SecretsOf(req *model.Request) Secrets {
	secrets, _ := req.Secrets.(Secrets)
	return secrets
}

const (
	standInPrefix = "secret-"
	standInDigits = 16
	hashPrefix    = "sha256:"
	hintPrefix    = "word:"
	// capitalsMark ends the hint of a word that has capitals.
	capitalsMark = "^"
	// keyed is the entry of a stand-in that has no hash.
	keyed = "keyed"
	// keyedNonWord is like keyed, and also says that isRouteWord is false for the hidden text.
	keyedNonWord = "keyed:odd"
	// ruledOutKey is the key of the entry that recordRuledOut writes.
	ruledOutKey = "ruled out"
	// failedCall is the recorded result of a call that failed, such as int('abc').
	failedCall = "failed"
	// recordedResultKey starts the key of each recorded result. Alone, it marks the few requests that have any.
	recordedResultKey = "mended"
)

// standInPattern also matches a stand-in that upperAscii has been applied to.
var standInPattern = regexp.MustCompile(`(?i)` + standInPrefix + `[0-9a-f]{16}`)

// hide returns the stand-in for text, and adds it to the request's secrets. Empty text stays empty.
func (r *redactor) hide(text string) string {
	if text == "" {
		return ""
	}
	standIn := r.key.StandIn(text)
	r.addStandIn(standIn, r.entryOf(text))
	return standIn
}

// hideNumber is hide for the digits of a JSON number. The stand-in is a whole number of 15 digits, which a double
// holds exactly.
func (r *redactor) hideNumber(digits string) string {
	const (
		smallest = 100_000_000_000_000
		count    = 900_000_000_000_000
	)
	number := smallest + binary.BigEndian.Uint64(r.key.Digest(digits))%count
	standIn := strconv.FormatUint(number, 10)
	r.addStandIn(standIn, r.entryOf(digits))
	return standIn
}

// hideWord returns a stand-in that a later policy can recognise, if it spells the word out.
func (r *redactor) hideWord(word string) string {
	hint := hintOf(word)
	for known := range r.env.Words() {
		for _, piece := range piecesOf(known) {
			if piece != word && hintOf(piece) == hint {
				return r.hide(word) // Replay would take it for that piece.
			}
		}
	}
	standIn := r.key.StandIn(word)
	r.addStandIn(standIn, hint.String())
	return standIn
}

// hideNonWord returns a stand-in for a segment of a path that isRouteWord is false for.
func (r *redactor) hideNonWord(segment string) string {
	standIn := r.key.StandIn(segment)
	r.addStandIn(standIn, keyedNonWord)
	return standIn
}

// wordHint is enough to pick a word out of the few that a policy has. It is too little to give a secret back, since one
// guess in 65,536 fits it.
type wordHint struct {
	// checksum is of the word in lower case, so that replay sees that "Login" is a spelling of "login".
	checksum    uint16
	hasCapitals bool
}

func hintOf(word string) wordHint {
	lower := strings.ToLower(word)
	return wordHint{checksum: uint16(crc32.ChecksumIEEE([]byte(lower))), hasCapitals: lower != word}
}

func (h wordHint) String() string {
	text := fmt.Sprintf("%s%04x", hintPrefix, h.checksum)
	if h.hasCapitals {
		text += capitalsMark
	}
	return text
}

// entryOf returns what Secrets has for hidden text: the id of its row in a secret table, if it has one.
func (r *redactor) entryOf(text string) string {
	if inSecretTable, _ := r.env.Knows(text); !inSecretTable {
		return keyed
	}
	_, hash := unkeyedStandIn(text)
	return hash
}

func (r *redactor) addStandIn(standIn, hash string) {
	if r.secrets == nil {
		r.secrets = Secrets{}
	}
	r.secrets[standIn] = hash
}

// Hash implements model.Secrets.
func (s Secrets) Hash(standIn string) (hash string, ok bool) {
	hash = s[standIn]
	return hash, strings.HasPrefix(hash, hashPrefix)
}

// HasKeyedStandIn implements model.Secrets.
func (s Secrets) HasKeyedStandIn(text string) bool {
	isKeyed := func(standIn string) bool {
		entry := s[strings.ToLower(standIn)]
		return entry == keyed || entry == keyedNonWord
	}
	return slices.ContainsFunc(standInPattern.FindAllString(text, -1), isKeyed)
}

// RecordedCall implements model.Secrets.
func (s Secrets) RecordedCall(text, function string, args []string) (result string, hidden, recorded bool) {
	if !s.hidesFromCall(text, function, args) {
		return "", false, false
	}
	result, recorded = s[callKey(text, function, args)]
	if result == failedCall {
		return "", false, false // It fails on the stand-in too.
	}
	return result, true, recorded
}

// hidesFromCall reports whether redacted text has a stand-in in the part that a call looks at.
func (s Secrets) hidesFromCall(text, function string, args []string) bool {
	before, found := s.textBeforeStandIn(text)
	if !found {
		return false
	}

	switch function {
	case "split":
		// If the separator still shows, the stand-ins are for the pieces, as in a path.
		visible := standInPattern.ReplaceAllString(text, "")
		return !strings.Contains(visible, args[0])
	case "startsWith":
		// The text before the stand-in decides, unless the prefix matches all of that and goes on.
		prefix := args[0]
		return len(prefix) > len(before) && strings.HasPrefix(prefix, before)
	default:
		return true
	}
}

// textBeforeStandIn finds the first of the request's stand-ins in text. It ignores what only looks like one.
func (s Secrets) textBeforeStandIn(text string) (before string, found bool) {
	if !strings.Contains(text, "-") {
		return "", false
	}
	for _, match := range standInPattern.FindAllStringIndex(text, -1) {
		start, end := match[0], match[1]
		if s[strings.ToLower(text[start:end])] != "" {
			return text[:start], true
		}
	}
	return "", false
}

// callKey returns the key of a recorded call. The text is the redacted one.
func callKey(text, function string, args []string) string {
	return fmt.Sprintf("%s %s%q", text, function, args)
}

// HasRecordedResults implements model.Secrets.
func (s Secrets) HasRecordedResults() bool { return s[recordedResultKey] != "" }

// RecordedResult implements model.Secrets.
func (s Secrets) RecordedResult(expression string, operands []string) (result string, ok bool) {
	result, ok = s[resultKey(expression, operands)]
	return result, ok
}

func (s Secrets) setRecordedResult(expression string, operands []string, result string) {
	s[resultKey(expression, operands)] = result
	s[recordedResultKey] = "true"
}

// resultKey returns the key of a recorded result. The operands are those of the redacted request. They are hashed,
// since some come from the directory.
func resultKey(expression string, operands []string) string {
	const keptBytes = 8
	parts := append([]string{expression}, operands...)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return recordedResultKey + " " + hex.EncodeToString(sum[:keptBytes])
}
