package model

import "regexp"

// Secrets describes the text that redaction took out of a request. A stand-in is what redaction put in that text's
// place. With Secrets, a policy decides the redacted request as it did the live one. A live request has no Secrets.
// Package redact implements the interface.
//
// A result is given as text: a bool as "true" or "false", an int in decimal, and a list with a newline between its
// items.
type Secrets interface {
	// Hash returns "sha256:<hex>" of the credential that a stand-in replaces. It reports false for any other text,
	// and for a stand-in whose hash was not recorded.
	Hash(standIn string) (hash string, ok bool)
	// HasKeyedStandIn reports whether text has a stand-in that could hide anything, even a string of the policy.
	HasKeyedStandIn(text string) bool

	// RecordedCall returns the live result of a call that looks inside text, such as text.startsWith('live_').
	// If hidden is false, no stand-in affects the call, and the call can be evaluated as usual. Otherwise recorded says
	// whether there is a result. There is none if the policy that recorded the request made no such call.
	RecordedCall(text, function string, args []string) (result string, hidden, recorded bool)

	// RecordedResult returns the live value of a comparison or of a row's id, if stand-ins among its operands change it.
	RecordedResult(expression string, operands []string) (result string, ok bool)
	// HasRecordedResults reports whether RecordedResult can find anything. For most requests it cannot.
	HasRecordedResults() bool
}

// SecretHash returns the hash of the credential that text stands in for. In a live request, nothing is a stand-in.
func (r *Request) SecretHash(text string) (hash string, isStandIn bool) {
	if r.Secrets == nil {
		return "", false
	}
	return r.Secrets.Hash(text)
}

var credentialName = regexp.MustCompile(`(?i)(authorization|cookie|token|secret|password|` +
	`(api|access|app|auth|license|secret|subscription)[-_]?key)([-_.]?v?\d+)?$`)

// IsCredentialName reports whether a header or a field has a credential's usual name, such as x-api-key-v2,
// access_token or clientSecret.
func IsCredentialName(name string) bool { return credentialName.MatchString(name) }
