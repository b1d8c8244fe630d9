package model

import (
	"slices"
	"strings"
)

// CleanHost returns a request's host in lower case, with no port and no last dot.
func CleanHost(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host = host[:i]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// MatchHost reports whether a request's host is one of the patterns, or below one that starts with "*.".
func MatchHost(patterns []string, host string) bool {
	host = CleanHost(host)
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return pattern == host || pattern[0] == '*' && strings.HasSuffix(host, pattern[1:])
	})
}
