package cellkey

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
)

const (
	// maxClearPart is the length of the longest part that is stored in the clear. A longer one is hashed.
	maxClearPart = 80
	// hashSize is how many bytes of a hashed part's SHA-256 are stored.
	hashSize = 12
)

// ErrTwoCallers says that a request names more than one caller.
var ErrTwoCallers = errors.New("a header that names the caller is repeated")

// listHeaders have commas in a single value. In any other header a comma may be where Envoy joined two values.
var listHeaders = []string{
	"accept", "accept-encoding", "accept-language", "cookie", "forwarded", "referer", "user-agent", "via",
	"x-forwarded-for",
}

// AppendCaller evaluates a limit's `per`, and appends the caller to buf.
// It returns false if an expression in `per` gives an empty CEL optional, as x.?y can. The limit then does not apply.
func AppendCaller(buf []byte, p *policy.Policy, limit *policy.Limit, frame *expr.Frame) ([]byte, bool, error) {
	for i, part := range limit.Per {
		if i > 0 {
			buf = append(buf, ',')
		}
		longer, present, err := AppendPart(buf, p, part, frame)
		if err != nil || !present {
			return buf, false, err
		}
		buf = longer
	}
	return buf, true, nil
}

// AppendPart evaluates one expression of a `per`, and appends its value to buf.
// It returns false for an optional with no value.
func AppendPart(buf []byte, p *policy.Policy, part *expr.Expr, frame *expr.Frame) ([]byte, bool, error) {
	for _, header := range part.Headers {
		hasComma := strings.Contains(frame.Request.Headers.Get(header), ",")
		if hasComma && !slices.Contains(listHeaders, header) {
			return buf, false, ErrTwoCallers
		}
	}

	if part.IsAddress {
		addr, present, err := part.Address(frame)
		return appendAddress(buf, addr, p.IPv6Prefix), present, err
	}

	text, present, err := part.Text(frame)
	if part.FromClient {
		return appendClientText(buf, text, frame), present, err
	}
	return AppendText(buf, text), present, err
}

// appendAddress appends an IPv4 address whole, and an IPv6 address as its network.
func appendAddress(buf []byte, addr netip.Addr, ipv6Prefix int) []byte {
	if addr.Is6() {
		return netip.PrefixFrom(addr, ipv6Prefix).Masked().AppendTo(buf)
	}
	return addr.AppendTo(buf)
}

// appendClientText appends the hash of text that a client sent, since that could be a credential.
func appendClientText(buf []byte, text string, frame *expr.Frame) []byte {
	if text == "" {
		return buf
	}
	if hash, isStandIn := frame.Request.SecretHash(text); isStandIn {
		// A recording has a stand-in in place of the client's text. Use the hash of the original text.
		digest, _ := hex.DecodeString(strings.TrimPrefix(hash, "sha256:"))
		if len(digest) == sha256.Size {
			return appendDigest(buf, digest)
		}
	}
	return appendHashed(buf, text)
}

// AppendText appends a part that is no credential: percent-encoded or, if it is long, hashed.
func AppendText(buf []byte, text string) []byte {
	const hexDigits = "0123456789ABCDEF"

	if len(text) > maxClearPart {
		return appendHashed(buf, text)
	}
	for i := range len(text) {
		char := text[i]
		if isPlain(char) {
			buf = append(buf, char)
		} else {
			buf = append(buf, '%', hexDigits[char>>4], hexDigits[char&0xf])
		}
	}
	return buf
}

// isPlain reports whether a byte goes into a key without percent-encoding.
func isPlain(char byte) bool {
	isLetter := 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z'
	isDigit := '0' <= char && char <= '9'
	return isLetter || isDigit || strings.IndexByte("-_.:/@+=", char) >= 0
}

func appendHashed(buf []byte, text string) []byte {
	// Copying the text to buf's spare capacity saves an allocation.
	textBytes := append(buf[len(buf):], text...)
	digest := sha256.Sum256(textBytes)
	return appendDigest(buf, digest[:])
}

func appendDigest(buf, digest []byte) []byte {
	buf = append(buf, '#')
	return base64.RawURLEncoding.AppendEncode(buf, digest[:hashSize])
}

var hashedPart = regexp.MustCompile(`^#[A-Za-z0-9_-]{16}$`)

// IsHashed reports whether text has the form of a hashed part.
func IsHashed(text string) bool { return hashedPart.MatchString(text) }

// CallerValues splits a stored caller into its parts, and undoes their percent-encoding. Hashed parts stay hashed.
func CallerValues(limit *policy.Limit, caller string) []string {
	return SplitCaller(caller, len(limit.Per))
}

// SplitCaller is like CallerValues, but takes the number of parts in place of the limit.
func SplitCaller(caller string, parts int) []string {
	values := strings.SplitN(caller, ",", parts)
	for i, encoded := range values {
		if plain, err := url.PathUnescape(encoded); err == nil {
			values[i] = plain
		}
	}
	return values
}

// SplitOverrideID undoes OverrideID. It returns the limit's stored name, and the caller's parts without their
// percent-encoding. A part whose encoding is invalid is left out.
func SplitOverrideID(id string) (limitName string, values []string) {
	limitName, caller, _ := strings.Cut(id, ":")
	if caller == "" {
		return limitName, nil
	}
	for part := range strings.SplitSeq(caller, ",") {
		if plain, err := url.PathUnescape(part); err == nil {
			values = append(values, plain)
		}
	}
	return limitName, values
}
