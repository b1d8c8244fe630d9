package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/step"
)

// A stored key is NAME:KIND[.SUFFIX]:CALLER, and a caller is its parts joined with commas.
// Users' counts live under these keys, so nothing here may change its output.
const (
	maxClearPart = 80
	hashedBytes  = 12
)

func appendKey(key []byte, l *limit, suffix string, caller []byte) []byte {
	key = append(key, l.id...)
	if suffix != "" {
		key = append(append(key, '.'), suffix...)
	}
	return append(append(key, ':'), caller...)
}

// listHeaders hold commas of their own. In any other header a comma may join two callers' names.
var listHeaders = []string{
	"accept", "accept-encoding", "accept-language", "cookie", "forwarded", "referer", "user-agent", "via", "x-forwarded-for",
}

// caller returns whose count a limit uses, and puts the program in that caller's partition.
// If a part is an optional with no value, the limit does not apply.
func (p *planning) caller(l *limit) (caller []byte, applies bool, err error) {
	start := len(p.keys)
	for i, part := range l.per {
		if i > 0 {
			p.keys = append(p.keys, ',')
		}
		if applies, err := p.appendPart(part); err != nil || !applies {
			return nil, false, err
		}
	}
	caller = p.keys[start:len(p.keys):len(p.keys)]
	if p.program.Partition == 0 && l.kind != deny {
		p.program.Partition = p.policy.partitionOf(l, caller)
	}
	return caller, true, nil
}

func (p *Policy) partitionOf(l *limit, caller []byte) uint8 {
	if p.partition == nil {
		return 0
	}
	for range l.partitionBy {
		_, caller, _ = bytes.Cut(caller, []byte{','})
	}
	part, _, _ := bytes.Cut(caller, []byte{','})
	return uint8(1 + crc32.ChecksumIEEE(part)%step.Partitions)
}

func (p *Policy) appendAddress(key []byte, addr netip.Addr) []byte {
	if addr.Is6() {
		return netip.PrefixFrom(addr, p.ipv6Prefix).Masked().AppendTo(key)
	}
	return addr.AppendTo(key)
}

func (p *planning) appendPart(part *expr.Expr) (present bool, err error) {
	f := &p.frame
	for _, header := range part.Headers {
		if strings.Contains(f.Request.Headers.Get(header), ",") && !slices.Contains(listHeaders, header) {
			return false, errTwoCallers
		}
	}
	if part.IsAddress {
		addr, present, err := part.Address(f)
		p.keys = p.policy.appendAddress(p.keys, addr)
		return present, err
	}
	text, present, err := part.Text(f)
	if hash, standsIn := f.Request.Secrets[text]; standsIn && part.FromClient {
		// A recording's stand-in counts where the text itself did.
		if sum, _ := hex.DecodeString(strings.TrimPrefix(hash, "sha256:")); len(sum) == sha256.Size {
			p.keys = appendHash(p.keys, sum)
			return present, err
		}
	}
	p.keys = appendText(p.keys, text, part.FromClient)
	return present, err
}

func appendHash(key, sum []byte) []byte {
	return base64.RawURLEncoding.AppendEncode(append(key, '#'), sum[:hashedBytes])
}

// appendText writes one part of a caller. What is long, or could be a credential, is hashed.
func appendText(key []byte, text string, secret bool) []byte {
	if text != "" && (secret || len(text) > maxClearPart) {
		// The key's spare room saves a copy on the heap.
		sum := sha256.Sum256(append(key, text...)[len(key):])
		return appendHash(key, sum[:])
	}
	for i := range len(text) {
		switch ch := text[i]; {
		case 'a' <= ch && ch <= 'z', 'A' <= ch && ch <= 'Z', '0' <= ch && ch <= '9', strings.IndexByte("-_.:/@+=", ch) >= 0:
			key = append(key, ch)
		default:
			key = append(key, '%', "0123456789ABCDEF"[ch>>4], "0123456789ABCDEF"[ch&15])
		}
	}
	return key
}
