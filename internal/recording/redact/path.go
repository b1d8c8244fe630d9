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
	switch {
	case r.isKnownSegment(part):
		return escaped
	case r.showsDot(part):
		// "login.json" keeps its dot, so that it matches routes as it did.
		stem, suffix, _ := route.CutAtLastDot(part)
		return r.name(url.PathEscape(stem)) + "." + r.name(url.PathEscape(suffix))
	default:
		return r.name(escaped)
	}
}

// maxFormat is the length of the longest suffix that is taken for a format, such as "json", if the policy does not say.
// Cutting at any dot would give "ann.smith" two hints, which is enough to guess it.
const maxFormat = 4

// showsDot reports whether a part is redacted on either side of its last dot, because a format may follow the dot.
func (r *redactor) showsDot(part string) bool {
	_, _, changesMatch := r.env.Routes.CutSuffix(part)
	switch {
	case !changesMatch:
		// This policy ignores the suffix, but a later one may have a route for the stem.
		_, suffix, hasSuffix := route.CutAtLastDot(part)
		return hasSuffix && len(suffix) <= maxFormat && !r.isCredential(part) && !r.isRead(part) && !r.showsPath
	case r.env.Routes.Suffix == route.SuffixUnknown:
		// The stem is one of the policy's words, and its routes count. Only a row's id must stay in one piece.
		inSecretTable, _ := r.env.Knows(part)
		return !inSecretTable
	default:
		return !r.isCredential(part) && !slices.Contains(r.capturedSegments, part)
	}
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
	case isRouteWord(part):
		// A later policy may have a route with this word. Unredacter then puts the word back.
		return r.hideWord(r.env.Routes.Fold(part))
	default:
		return r.hideNonWord(part)
	}
}

// piecesOf returns the texts that can have a hint when a path has this segment: itself, its stem and its suffix.
func piecesOf(segment string) [3]string {
	stem, suffix, _ := route.CutAtLastDot(segment)
	return [...]string{segment, stem, suffix}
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
