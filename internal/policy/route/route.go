// Package route matches request paths against a policy's routes.
//
// A client must not escape a limit by spelling a path differently, so a path is decoded and cleaned before it is
// matched. Some spellings mean different paths to different upstream servers. Table.Match reports such a path as
// ambiguous if the difference could change which limits apply.
package route

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/turnike/turnike/internal/textio"
)

// The wildcards of a path template.
const (
	anySegment  = "*"  // Matches exactly one segment.
	anySegments = "**" // Matches any number of segments, none included. It can only come last.
)

// Route is a path template with one method or with any, such as "GET /items/{id}" or "/files/**".
// Table.Add makes routes, and they are compared by pointer.
type Route struct {
	// Text is the route as the policy writes it, without the table's prefix.
	Text string
	// Method is in upper case. It is empty for a route that matches any method.
	Method string

	template
	// mustNotBeMissed is set if a request could escape a limit by not matching the route.
	mustNotBeMissed bool
	// mustNotBeAssumed is set if a request might fare better by matching it.
	mustNotBeAssumed bool
	// hasShadowLimit is set if a limit in shadow has the route.
	hasShadowLimit bool
}

// enforced reports whether the route decides whether a client is refused. See Enforce.
func (r *Route) enforced() bool { return r.mustNotBeMissed || r.mustNotBeAssumed }

// template is a parsed path template. "/items/{id}/*" has the segments [items * *] and the captures ["" id ""].
type template struct {
	// segments are decoded literals and wildcards.
	segments []string
	// captures has the name of each segment, or "" for a segment that is not captured.
	captures []string
}

// Pattern returns the route as model.FactBody names it, such as "* /v1/items/*" for "/items/{id}" under "/v1".
func (r *Route) Pattern() string {
	method := r.Method
	if method == "" {
		method = "*"
	}
	return method + " /" + strings.Join(r.segments, "/")
}

// Overlaps reports whether one request can match both routes. It ignores the letter case of paths.
func (r *Route) Overlaps(other *Route) bool {
	if r.Method != "" && other.Method != "" && headAsGet(r.Method) != headAsGet(other.Method) {
		return false
	}

	left, right := r.segments, other.segments
	for !matchesAnyRest(left) && !matchesAnyRest(right) {
		if len(left) == 0 || len(right) == 0 {
			return len(left) == len(right)
		}
		if left[0] != anySegment && right[0] != anySegment && !strings.EqualFold(left[0], right[0]) {
			return false
		}
		left, right = left[1:], right[1:]
	}
	return true
}

// headAsGet gives HEAD and GET one name, since a HEAD request can match a route of either.
func headAsGet(method string) string {
	if method == http.MethodHead {
		return http.MethodGet
	}
	return method
}

// matchesAnyRest reports whether all that is left of a template is "**".
func matchesAnyRest(segments []string) bool {
	return len(segments) > 0 && segments[0] == anySegments
}

var (
	capturePattern = regexp.MustCompile(`^\{([A-Za-z_][A-Za-z0-9_]*)\}$`)
	// suffixedCapturePattern matches a common mistake, such as "{id}.json".
	suffixedCapturePattern = regexp.MustCompile(`^\{([A-Za-z_][A-Za-z0-9_]*)\}([^{}*]+)$`)
	// foreignCapturePattern matches a capture as other routers write it: ":id", "<id>", "<int:id>" or "[id]".
	foreignCapturePattern = regexp.MustCompile(`^(?::(.*)|<(?:\w+:)?(\w+)>|\[(\w+)\])$`)
	// foreignSyntaxPattern matches what belongs to a regular expression, a list or a quotation, and not to a URL.
	foreignSyntaxPattern = regexp.MustCompile("[<>\\[\\]^|\"`“”‘’…]|\\.\\+|\\.\\.\\.$|[$,]$")
)

// httpMethods are the methods of HTTP and its registered extensions, and the few others that proxies let through.
var httpMethods = strings.Fields(`
	GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY
	ACL BASELINE-CONTROL BIND CHECKIN CHECKOUT COPY LABEL LINK LOCK MERGE MKACTIVITY MKCALENDAR MKCOL MKREDIRECTREF
	MKWORKSPACE MOVE ORDERPATCH PROPFIND PROPPATCH REBIND REPORT SEARCH UNBIND UNCHECKOUT UNLINK UNLOCK UPDATE
	UPDATEREDIRECTREF VERSION-CONTROL
	BAN LIST M-SEARCH NOTIFY PURGE SOURCE SUBSCRIBE UNSUBSCRIBE`)

// checkMethod returns an error unless a request can have the method, which is in upper case.
func checkMethod(method string) error {
	switch {
	case slices.Contains(httpMethods, method):
		return nil
	case method == "ANY" || method == "ALL" || method == "*":
		return fmt.Errorf("`%s` is not an HTTP method; a path alone matches every method", method)
	default:
		return fmt.Errorf("`%s` is not an HTTP method", method)
	}
}

// checkVisible returns an error if text has a character that cannot be seen, as text copied from a page may.
func checkVisible(text string) error {
	var previous rune
	for _, r := range text {
		invisible := unicode.In(r, unicode.C, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
		if invisible && !unicode.IsSpace(r) && !textio.BelongsToScript(previous, r) {
			return fmt.Errorf("the route has the invisible character %U; delete it, or write %s", r, url.PathEscape(string(r)))
		}
		previous = r
	}
	if name := textio.SeparateAccent(text); name != "" {
		return fmt.Errorf("the route has %s; type it again, or write that character in percent-encoding", name)
	}
	return nil
}

// splitRoute splits "GET|HEAD /path" into its methods and its path. With no method, methods is empty.
func splitRoute(text string) (methods []string, path string, err error) {
	if err := checkVisible(text); err != nil {
		return nil, "", err
	}
	fields := strings.Fields(text)
	switch {
	case len(fields) == 1 && strings.HasPrefix(fields[0], "/"):
		return nil, fields[0], nil
	case len(fields) == 2 && strings.HasPrefix(fields[1], "/"):
		return strings.Split(strings.ToUpper(fields[0]), "|"), fields[1], nil
	default:
		return nil, "", errors.New("a route is a path that starts with /, with or without a method before it")
	}
}

// parseTemplate parses a path template. Doubled and trailing slashes mean nothing.
func parseTemplate(path string) (template, error) {
	var parsed template
	for written := range strings.SplitSeq(path, "/") {
		if written == "" {
			continue
		}
		if slices.Contains(parsed.segments, anySegments) {
			return template{}, errors.New("** can only end a route")
		}

		segment, capture, err := parseSegment(written)
		if err != nil {
			return template{}, err
		}
		if capture != "" && slices.Contains(parsed.captures, capture) {
			return template{}, fmt.Errorf("the route captures `%s` twice", capture)
		}
		parsed.segments = append(parsed.segments, segment)
		parsed.captures = append(parsed.captures, capture)
	}
	return parsed, nil
}

// parseSegment returns the literal or the wildcard that a segment stands for, and its name if it is a capture.
func parseSegment(written string) (segment, capture string, err error) {
	if written == anySegment || written == anySegments {
		return written, "", nil
	}
	if match := capturePattern.FindStringSubmatch(written); match != nil {
		return anySegment, match[1], nil
	}

	if match := foreignCapturePattern.FindStringSubmatch(written); match != nil {
		name := strings.Join(match[1:], "") // Only one group is not empty.
		return "", "", fmt.Errorf("write {%s} to capture a segment, or %%%X for the character `%c`",
			name, written[0], written[0])
	}
	if strings.ContainsAny(written, "?#") {
		return "", "", errors.New("a route matches whatever the query; test `query` in `when`")
	}
	if match := suffixedCapturePattern.FindStringSubmatch(written); match != nil {
		name, suffix := match[1], match[2]
		return "", "", fmt.Errorf("a capture is a whole segment: write {%s}, and test params.%s.endsWith('%s') in `when`",
			name, name, suffix)
	}

	literal := Unescape(written)
	if strings.ContainsAny(literal, "{}*/") || literal == "." || literal == ".." {
		return "", "", fmt.Errorf("the segment `%s` is none of plain text, {name}, * and **", written)
	}
	if strings.Contains(written, ";") || strings.Contains(literal, `\`) {
		return "", "", fmt.Errorf("upstreams disagree on how to read `%s`, so every request for it would be refused", written)
	}
	if syntax := foreignSyntaxPattern.FindString(written); syntax != "" {
		return "", "", fmt.Errorf("`%s` has no special meaning in a route; percent-encode it if the path really has it",
			syntax)
	}
	return literal, "", nil
}
