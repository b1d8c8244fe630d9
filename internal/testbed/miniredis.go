package testbed

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
)

// StartMiniredis starts a miniredis that ends with the test.
func StartMiniredis(t testing.TB) *miniredis.Miniredis {
	redis := miniredis.RunT(t)
	// miniredis panics if an INFO is running while it closes, so its connections are ended first.
	t.Cleanup(redis.Server().Close)
	return redis
}
