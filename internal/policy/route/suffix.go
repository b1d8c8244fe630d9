package route

import (
	"net/http"
	"slices"
	"strings"
)

// Suffix says whether the upstream serves "/login.json" as "/login", as Rails does.
type Suffix uint8

// The ways to read a format suffix.
const (
	SuffixUnknown  Suffix = iota // The policy does not say, so a suffix must not hide an enforced route.
	SuffixIsText                 // "login.json" is a segment of its own.
	SuffixIsFormat               // "login.json" is "login".
)

// assetSuffixes are those of the files that a site may well have beside a route, as /search.js beside /search.
var assetSuffixes = strings.Fields(`
	html htm txt md pdf css js mjs map wasm png jpg jpeg gif svg ico webp avif woff woff2 ttf otf`)

// IsAssetSuffix reports whether a suffix, without its dot, is that of a page, a script, an image or a font.
func IsAssetSuffix(suffix string) bool {
	return slices.Contains(assetSuffixes, strings.ToLower(suffix))
}

// CutSuffix cuts a path's last segment at its last dot, if what follows could be a format that changes the match.
// A segment that the policy spells out, such as "sitemap.xml", has no suffix.
func (t *Table) CutSuffix(segment string) (stem, suffix string, found bool) {
	dot := strings.LastIndexByte(segment, '.')
	if t.Suffix == SuffixIsText || dot <= 0 || dot == len(segment)-1 || t.spells(segment) {
		return segment, "", false
	}
	stem, suffix = segment[:dot], segment[dot+1:]
	if t.Suffix == SuffixUnknown && !t.spells(stem) {
		return segment, "", false
	}
	return stem, suffix, true
}

// spells reports whether the policy has a segment, in any letter case.
func (t *Table) spells(segment string) bool { return len(findInAnyCase(t.spellings, segment)) > 0 }

// matchSegments fills m.Routes for m.Segments, from which it drops a format suffix. It reports false if a suffix or
// letter case makes the match ambiguous.
func (t *Table) matchSegments(method string, m *Match) (unambiguous bool) {
	var stem, suffix string
	var hasSuffix bool
	last := len(m.Segments) - 1
	if last >= 0 {
		stem, suffix, hasSuffix = t.CutSuffix(m.Segments[last])
	}
	if hasSuffix && t.Suffix == SuffixIsFormat {
		m.Segments[last] = stem
		hasSuffix = false
	}

	t.collectRoutes(&t.root, method, m.Segments, m)
	if !t.applyCase(m) {
		return false
	}
	return !hasSuffix || isAssetRequest(method, suffix) || !t.suffixHidesRoute(method, stem, m)
}

func isAssetRequest(method, suffix string) bool {
	return headAsGet(strings.ToUpper(method)) == http.MethodGet && IsAssetSuffix(suffix)
}

// suffixHidesRoute reports whether a path could escape a limit that it would meet if its last segment were stem.
// It does not if an enforced route captures that segment, since the dot may then be part of a name.
func (t *Table) suffixHidesRoute(method, stem string, m *Match) bool {
	last := len(m.Segments) - 1
	capturesLast := func(r *Route) bool { return r.enforced && last < len(r.captures) && r.captures[last] != "" }
	if slices.ContainsFunc(m.Routes, capturesLast) {
		return false
	}

	bare := Match{Segments: slices.Clone(m.Segments)}
	bare.Segments[last] = stem
	t.collectRoutes(&t.root, method, bare.Segments, &bare)
	if !t.applyCase(&bare) {
		return true
	}
	isHidden := func(r *Route) bool { return r.mustNotBeMissed && !slices.Contains(m.Routes, r) }
	return slices.ContainsFunc(bare.Routes, isHidden)
}
