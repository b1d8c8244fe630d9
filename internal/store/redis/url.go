package redis

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

var urlOptions = []string{"client_name", "db", "protocol", "skip_verify", "timeout"}

// parseURL returns a client's options, and the timeout or 0. Its errors quote nothing
// of the URL, since a password with a stray "/" or "?" could be in any part of it.
func parseURL(text string) (option rueidis.ClientOption, timeout time.Duration, err error) {
	bad := errors.New("the Redis URL cannot be read; write redis://[USER:PASSWORD@]HOST[:PORT][/DB], with any of / ? # % in the password percent-encoded")
	u, err := url.Parse(text)
	if err != nil || u.Opaque != "" || u.Fragment != "" || u.User == nil && u.Host != "" && strings.Contains(text, "@") {
		return option, 0, bad
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return option, 0, bad
	}
	for name := range query {
		if !slices.Contains(urlOptions, name) {
			return option, 0, fmt.Errorf("the Redis URL has an unknown option; the options are: %s", strings.Join(urlOptions, ", "))
		}
	}
	if query.Has("timeout") {
		if timeout, err = time.ParseDuration(query.Get("timeout")); err != nil || timeout <= 0 {
			return option, 0, errors.New("the timeout in the Redis URL must be a time above 0, such as 500ms")
		}
	}
	if option, err = rueidis.ParseURL(text); err != nil {
		return option, 0, bad
	}
	option.ForceSingleClient = true
	option.DisableCache = true
	option.DisableRetry = true    // A charge that timed out may have been made.
	option.PipelineMultiplex = -1 // One connection.
	option.ReadBufferEachConn, option.WriteBufferEachConn = 64<<10, 64<<10
	option.Dialer.Timeout = max(timeout, time.Second)
	return option, timeout, nil
}
