package redact

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/policy/query"
	"github.com/turnike/turnike/internal/policy/route"
)

// target redacts a request target. It drops the fragment, and the query parameters that the policy does not read.
func (r *redactor) target(target string) string {
	target, _, _ = strings.Cut(target, "#")
	path, query, _ := strings.Cut(target, "?")

	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = r.segment(segment)
	}
	path = strings.Join(segments, "/")

	query = r.query(query)
	if query == "" {
		return path
	}
	return path + "?" + query
}

func (r *redactor) query(text string) string {
	var kept []string
	for pair := range strings.SplitSeq(text, "&") {
		for _, name := range r.env.MisspeltParameters(pair) {
			kept = append(kept, url.QueryEscape(name)+"[]=") // This spelling fails alike, and has none of the client's text.
		}
		key, value, _ := strings.Cut(pair, "=")
		if pair != "" && r.env.ReadsQuery(query.Unescape(key)) {
			kept = append(kept, key+"="+url.QueryEscape(r.text(query.Unescape(value))))
		}
	}
	return strings.Join(kept, "&")
}

// ambiguousSeparator matches what ends a segment for some upstream servers and not for others.
var ambiguousSeparator = regexp.MustCompile(`(?i)[\\;]|%2f|%5c|%0a$`)

// segment redacts one segment, which is still escaped. It keeps the ambiguous separators, so that a path which was
// rejected as ambiguous is rejected in a replay too. In any other path, a credential stays in one piece.
func (r *redactor) segment(escaped string) string {
	separators := ambiguousSeparator.FindAllString(escaped, -1)
	if len(separators) == 0 || !r.pathIsAmbiguous && r.isCredential(route.Unescape(escaped)) {
		return r.segmentPart(escaped)
	}

	var redacted strings.Builder
	for i, part := range ambiguousSeparator.Split(escaped, -1) {
		if i > 0 {
			redacted.WriteString(separators[i-1])
		}
		redacted.WriteString(r.segmentPart(part))
	}
	return redacted.String()
}

// segmentPart redacts a whole segment, or the part of one between two ambiguous separators.
func (r *redactor) segmentPart(escaped string) string {
	part := route.Unescape(escaped)
	stem, suffix, hasSuffix := r.env.Routes.CutSuffix(part)
	switch {
	case r.isKnownSegment(part):
		return escaped
	case hasSuffix && r.showsDot(part):
		// "login.json" keeps its dot, so that it matches routes as it did.
		return r.name(url.PathEscape(stem)) + "." + r.name(url.PathEscape(suffix))
	default:
		return r.name(escaped)
	}
}

// showsDot reports whether a part that may have a format suffix is redacted on either side of its dot.
func (r *redactor) showsDot(part string) bool {
	if r.env.Routes.Suffix == route.SuffixUnknown {
		// The stem is one of the policy's words, and its routes count. Only a row's id must stay in one piece.
		inSecretTable, _ := r.env.Knows(part)
		return !inSecretTable
	}
	return !r.isCredential(part) && !slices.Contains(r.capturedSegments, part)
}

// name redacts text of a path that is not cut up any further.
func (r *redactor) name(escaped string) string {
	part := route.Unescape(escaped)
	switch {
	case r.isKnownSegment(part):
		return escaped
	case r.isCredential(part), r.isRead(part):
		return r.hide(r.countedForm(part))
	case r.showsPath:
		return escaped
	}

	// A later policy may have a route for this text, or for its stem. Unredacter then puts the word back.
	if stem, suffix, hasSuffix := route.CutAtLastDot(part); hasSuffix && part == r.lastSegment {
		return r.name(url.PathEscape(stem)) + "." + r.suffix(suffix)
	}
	if !isRouteWord(part) {
		return r.hideNonWord(part)
	}
	return r.hideWord(r.env.Routes.Fold(part))
}

// shownSuffixes are the formats that a recording shows at the end of a path.
var shownSuffixes = []string{"json", "xml", "csv", "html"}

// suffix redacts what follows the last dot of a path. It gets no hint, since two hints would give "ann.smith" away.
func (r *redactor) suffix(suffix string) string {
	if slices.Contains(shownSuffixes, strings.ToLower(suffix)) {
		return suffix
	}
	return r.hide(suffix)
}

// routeWordPattern matches what the literal segments of routes tend to be, such as exports, v2, sitemap.xml or
// shop.v1.CartService.
var routeWordPattern = regexp.MustCompile(`^` + namePattern + `(\.` + namePattern + `)*$`)

const (
	// namePattern matches letters that may end in a version, such as "v1beta2".
	namePattern  = `[A-Za-z_.$:-]+([0-9]{1,2}([A-Za-z]+[0-9]?)?)?`
	maxRouteWord = 64
)

func isRouteWord(text string) bool {
	return len(text) <= maxRouteWord && routeWordPattern.MatchString(text)
}

// isKnownSegment reports whether a part of a path is public, or is one of the policy's words.
func (r *redactor) isKnownSegment(part string) bool {
	switch part {
	case ".", "..", "*":
		return true
	}
	isWord := r.env.Words()[r.env.Routes.Fold(part)] || r.env.Routes.Spells(part)
	return r.isPublic(part) || (isWord && r.entryOf(part) == keyed)
}

// isCredential reports whether text is hidden, and is counted per, looked up in a secret table,
// or the id of a row there.
func (r *redactor) isCredential(text string) bool {
	inSecretTable, _ := r.env.Knows(text)
	return inSecretTable || (r.isSuspect(text) && !r.isPublic(text))
}

// isRead reports whether a part of a path is in a capture that the policy reads, or in a suspect.
func (r *redactor) isRead(part string) bool {
	hasPart := func(segment string) bool { return strings.Contains(segment, part) }
	return slices.ContainsFunc(r.capturedSegments, hasPart) || r.isPartOfSuspect(part)
}
