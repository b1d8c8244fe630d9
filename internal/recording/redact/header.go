package redact

import (
	"regexp"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

var (
	numberPattern = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)
	// contentTypePattern matches a media type or a charset.
	contentTypePattern = regexp.MustCompile(`(?i)^\s*((application|multipart|text)/[a-z.+-]+|charset="?[\w-]{1,16}"?)\s*$`)
)

// requestHeader redacts a header's value. Of the headers that Turnike itself parses, it keeps what that needs.
func (r *redactor) requestHeader(header model.Header) string {
	switch header.Name {
	case "authorization":
		values := strings.Split(header.Value, ",")
		for i, value := range values {
			values[i] = r.authorization(strings.TrimSpace(value))
		}
		return strings.Join(values, ",")
	case "content-length":
		if numberPattern.MatchString(header.Value) {
			return header.Value
		}
	case "content-type":
		parts := strings.Split(header.Value, ";")
		for i, part := range parts {
			if !contentTypePattern.MatchString(part) {
				parts[i] = r.text(part)
			}
		}
		return strings.Join(parts, ";")
	}
	return r.text(header.Value)
}

// authorization redacts one value of an authorization header, such as "Bearer abc". The scheme and the token stay
// apart, and the token is hidden even if it is public.
func (r *redactor) authorization(value string) string {
	fields := strings.Fields(value)
	if len(fields) < 2 {
		return r.hide(value)
	}
	scheme := fields[0]
	token := strings.TrimSpace(strings.TrimPrefix(value, scheme))

	lowerCase := strings.ToLower(scheme)
	if lowerCase != "bearer" && lowerCase != "basic" && !r.isPublic(lowerCase) {
		scheme = r.whole(scheme)
	}
	words := fields[1:]
	if len(words) == 1 || !slices.ContainsFunc(words, r.isInSecretTable) {
		return scheme + " " + r.hide(r.countedForm(token))
	}
	// A known credential beside other words is refused, and must be in a replay too.
	for i, word := range words {
		words[i] = r.hide(word)
	}
	return scheme + " " + strings.Join(words, " ")
}

func (r *redactor) isInSecretTable(text string) bool {
	inSecretTable, _ := r.env.Knows(text)
	return inSecretTable
}
