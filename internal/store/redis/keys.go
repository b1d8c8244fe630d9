package redis

import "github.com/turnike/turnike/internal/step"

// The names of keys are stored by users: a change here resets their counts.
const (
	// keyPrefix holds the version of both keys and values.
	keyPrefix   = "tk1:"
	joinPrefix  = "set:"
	keepPrefix  = "keep:"
	probePrefix = "probe:"
)

// partitionTags end the hash tag of each partition. They have one length, and alone they hash to
// the Cluster slots 0, 1024, 2048 and so on. CRC16 is linear, so after any domain they still land 1024 apart.
var partitionTags = [1 + step.Partitions]string{"",
	"/01bejj", "/02besr", "/03bjut", "/04anic", "/05axuo", "/06aing", "/07afha", "/08aeps",
	"/09bhtj", "/10bcml", "/11bdbr", "/12blrr", "/13bcev", "/14agya", "/15aqto", "/16aqmw",
}

// appendTag appends "{TAG}:", which comes between the prefix and a cell's key.
func appendTag(b []byte, domain string, partition uint8) []byte {
	const hex = "0123456789ABCDEF"
	b = append(b, '{')
	if domain == "" {
		b = append(b, '%') // Redis takes "{}" for no tag at all.
	}
	for i := range len(domain) {
		if c := domain[i]; 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '.' || c == '-' {
			b = append(b, c)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return append(append(b, partitionTags[partition]...), "}:"...)
}
