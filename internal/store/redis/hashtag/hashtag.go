// Package hashtag writes the part of a Redis key that names its domain and partition, such as "{shop/01bejj}:".
// A Cluster hashes only what is between the braces, so all the keys of a program are in one hash slot.
//
// Tags are a stored format, which docs/formats.md describes. A change here resets users' counts.
package hashtag

import "github.com/turnike/turnike/internal/step"

// End closes a hash tag.
const End = "}:"

// PartitionSuffixes end the hash tag of each partition. A domain with no partitions uses the first.
//
// They were chosen to spread a domain evenly over a Cluster. The 16 that are not empty have the same length, and by
// themselves they hash to the hash slots 0, 1024, 2048 and so on. CRC16 is linear, so with any domain in front they
// still land 1024 hash slots apart.
var PartitionSuffixes = [1 + step.Partitions]string{
	"",
	"/01bejj", "/02besr", "/03bjut", "/04anic", "/05axuo", "/06aing", "/07afha", "/08aeps",
	"/09bhtj", "/10bcml", "/11bdbr", "/12blrr", "/13bcev", "/14agya", "/15aqto", "/16aqmw",
}

// Append appends the tag of a domain's partition to a key.
func Append(key []byte, domain string, partition uint8) []byte {
	const hexDigits = "0123456789ABCDEF"

	key = append(key, '{')
	if domain == "" {
		key = append(key, '%') // Redis takes "{}" for no tag at all.
	}
	for i := range len(domain) {
		if c := domain[i]; needsEscape(c) {
			key = append(key, '%', hexDigits[c>>4], hexDigits[c&0xF])
		} else {
			key = append(key, c)
		}
	}
	key = append(key, PartitionSuffixes[partition]...)
	return append(key, End...)
}

// Of returns what Append appends.
func Of(domain string, partition uint8) string {
	var buffer [64]byte // Most tags fit, and then only the string is allocated.
	return string(Append(buffer[:0], domain, partition))
}

func needsEscape(c byte) bool {
	alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
	return !alphanumeric && c != '_' && c != '.' && c != '-'
}
