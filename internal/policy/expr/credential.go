package expr

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
)

// credentialLookup is a place where the policy looks up a client's text in a secret table, as keys[bearer] does.
type credentialLookup struct {
	table      *directory.Table
	credential *Expr
	// enforced is set once clients are refused by an expression that has this lookup.
	enforced bool
}

// ReadsCredentials reports whether AmbiguousCredentials can be true for any request.
func (e *Env) ReadsCredentials() bool {
	return slices.ContainsFunc(e.credentialLookups, func(lookup *credentialLookup) bool {
		return lookup.enforced && len(lookup.credential.Headers) > 0
	})
}

// AmbiguousCredentials reports whether a header has a known credential beside another value, as in "KEY,junk" or
// "Bearer KEY junk". The limiter would see an unknown caller, while the upstream might accept any one of the values.
func (e *Env) AmbiguousCredentials(f *Frame) bool {
	for _, lookup := range e.credentialLookups {
		if !lookup.enforced {
			continue
		}
		for i, header := range f.Request.Headers {
			if !slices.Contains(lookup.credential.Headers, header.Name) {
				continue
			}
			if values := e.severalValues(header); values != nil && lookup.findsAnyValue(f, i, values) {
				return true
			}
		}
	}
	return false
}

// severalValues lists what an upstream might take for a header's value. It returns nil if there is only one choice.
// Envoy joins repeats with commas, and many upstreams take one word of Authorization's token.
func (e *Env) severalValues(header model.Header) []string {
	hasWords := false
	if header.Name == "authorization" && !e.WholeToken {
		_, token := splitAuthorization(header.Value)
		hasWords = strings.ContainsAny(token, " \t")
	}
	if !hasWords && !strings.Contains(header.Value, ",") {
		return nil
	}

	repeats := strings.Split(header.Value, ",")
	if !hasWords {
		return repeats
	}
	var values []string
	if len(repeats) > 1 {
		values = slices.Clone(repeats)
	}
	for _, repeat := range repeats {
		scheme, token := splitAuthorization(repeat)
		for word := range strings.FieldsSeq(token) {
			values = append(values, scheme+" "+word)
		}
	}
	return values
}

// findsAnyValue tries the lookup on each of a header's several values, as if the request had only that value.
func (l *credentialLookup) findsAnyValue(f *Frame, headerIndex int, values []string) bool {
	req := *f.Request
	req.Headers = slices.Clone(req.Headers)
	trial := *f
	trial.Request = &req
	trial.cachedLets = make([]cachedLet, len(f.cachedLets))

	for _, value := range values {
		req.Headers[headerIndex].Value = strings.TrimSpace(value)
		trial.ForgetLets()
		credential, _, _ := l.credential.Text(&trial)
		if findRow(&req, l.table, credential).Known() {
			return true
		}
	}
	return false
}

// Credentials lists all that the policy can look up in a secret table for f's request, even for limits that do not
// apply.
func (e *Env) Credentials(f *Frame) []string {
	var credentials []string
	for _, lookup := range e.credentialLookups {
		credential, _, _ := lookup.credential.Text(f)
		credentials = append(credentials, credential)
	}
	return credentials
}

// CredentialKeys lists the JSON keys and the event attributes whose values the policy looks up in a secret table.
func (e *Env) CredentialKeys() []string {
	var keys []string
	for _, lookup := range e.credentialLookups {
		keys = append(keys, lookup.credential.Keys...)
	}
	return keys
}

// NamedCredentials returns an expression for each header and query parameter that the policy has read so far, and
// whose name says that it is a credential.
func (e *Env) NamedCredentials() []string {
	var texts []string
	add := func(variable, key string) {
		if isCredentialMember(variable, key) {
			texts = append(texts, variable+"["+strconv.Quote(key)+"]")
		}
	}
	for _, fact := range e.Facts {
		if fact.Kind == model.FactHeader {
			add("headers", fact.Name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(e.mentions.queryKeys)) {
		add("query", key)
	}
	return texts
}

// isCredentialMember reports whether a client's text, read as variable[key], is a credential.
func isCredentialMember(variable, key string) bool {
	isSecretIdentity := variable == "identity" // Its other parts do not count as a client's text.
	return isSecretIdentity || model.IsCredentialName(key) || variable == "query" && key == "key"
}
