package redis

import (
	"github.com/turnike/turnike/internal/store/redis/hashtag"
)

// The names of keys are a stored format, which docs/formats.md describes. A change here resets users' counts.
const (
	// keyPrefix starts every key, and holds the version of both keys and values.
	keyPrefix = "tk1:"
	// scratchPrefix and some random text take the place of keyPrefix in a scratch store.
	scratchPrefix = "tk-scratch-"

	// One of these follows the prefix in each key that is not a cell's.
	setPrefix   = "set:"
	valuePrefix = "keep:"
	rowsPrefix  = "rows:"
	boardPrefix = "board:"
	probePrefix = "probe:"
)

// rowsKey returns the name of the hash that holds a domain's directory rows.
func (s *Store) rowsKey(domain string) string {
	return s.prefix + rowsPrefix + hashtag.Of(domain, 0) + "all"
}

// rowLogKey returns the name of the list that logs the changes to a domain's directory rows.
func (s *Store) rowLogKey(domain string) string {
	return s.prefix + rowsPrefix + hashtag.Of(domain, 0) + "log"
}
