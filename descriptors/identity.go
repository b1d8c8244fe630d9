package descriptors

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// The identity is what Envoy's auth filters found out about the client. Each part of it has a name in the policy,
// and comes from a JWT claim, from dynamic metadata, or from a header that an auth filter sets.

// Envoy's jwt_authn filter keeps the claims of a token that it has verified in dynamic metadata.
const (
	// ClaimsNamespace is the namespace of that metadata.
	ClaimsNamespace = "envoy.filters.http.jwt_authn"
	// DefaultClaims is the key in that namespace (jwt_authn's payload_in_metadata), unless Wiring.Claims names another.
	DefaultClaims = "payload"
)

// Unusable is the value of a part of the identity that is an object, a number beyond ±2^63, or a list where the policy
// expects none. It also stands for an expected list that has an item other than a string.
// Unlike a missing value, it cannot be read as a number or as a bool.
const Unusable = model.Unusable

// Over RLS, a part of the identity travels in the entry "identity.NAME". Envoy's CEL writes a double with only six
// digits, so a number travels as two integers: its whole part in that entry, and its fraction in "fraction.NAME".
const (
	identityPrefix = "identity."
	fractionPrefix = "fraction."
	// fractionScale is what a fraction is multiplied by to make it an integer.
	fractionScale = 1 << 63
	// maxDecimals is how many decimal places of a very small fraction survive that scaling.
	maxDecimals = 18
	// numberBound is the magnitude from which a number's whole part does not fit an int64.
	numberBound = 1 << 63
)

// MetadataPath returns where in Envoy's dynamic metadata a part of the identity is: a namespace, and then keys. It
// returns nil for a part that comes from a header.
func (w *Wiring) MetadataPath(part model.Identity) []string {
	if len(part.Claim) == 0 {
		return part.Metadata
	}
	claims := []string{ClaimsNamespace, cmp.Or(w.Claims, DefaultClaims)}
	return append(claims, part.Claim...)
}

// identityEntries returns the entries in which Envoy sends the identity over RLS.
func (w *Wiring) identityEntries() []Entry {
	var entries []Entry
	for _, part := range w.Identity {
		if part.Header != "" {
			entry := fromAllHeaderValues(part.Header)
			entry.Key = identityPrefix + part.Name
			entries = append(entries, entry)
			continue
		}
		if part.List {
			state := "filter_state['" + listState(part) + "']"
			entries = append(entries, Entry{Key: listPrefix + part.Name, Source: Expression, Text: state})
			continue
		}
		value := celMetadata(w.MetadataPath(part)...)
		entries = append(entries,
			Entry{Key: identityPrefix + part.Name, Source: Expression, Text: celIdentityValue(value)},
			Entry{Key: fractionPrefix + part.Name, Source: Expression, Text: celFraction(value)})
	}
	return entries
}

// celIdentityValue returns CEL that turns a value in metadata into the value of an identity entry.
func celIdentityValue(value string) string {
	const format = "type(%[1]s) in [type(''), type(true)] ? %[1]s : " + // A string or a bool stays as it is.
		"%[1]s == null ? '' : " + // Null is the same as no value.
		"type(%[1]s) == type(0.0) && -%[2]s < %[1]s && %[1]s < %[2]s ? int(%[1]s) : " + // A number loses its fraction.
		"'%[3]s'" // Anything else is unusable.
	return fmt.Sprintf(format, value, celDouble(numberBound), Unusable)
}

// celFraction returns CEL for the scaled fraction of a number. For any other value the expression fails, and Envoy
// leaves the entry out.
func celFraction(value string) string {
	return fmt.Sprintf("int((%[1]s - double(int(%[1]s))) * %[2]s)", value, celDouble(fractionScale))
}

// celDouble returns a CEL literal of type double for a whole number.
func celDouble(number float64) string {
	return strconv.FormatFloat(number, 'f', 1, 64)
}

// addIdentity adds a part to the request's identity, unless the value is empty or the request has that part already.
func (c *Call) addIdentity(name, value string) {
	hasName := func(part model.Entry) bool { return part.Key == name }
	if value == "" || slices.ContainsFunc(c.Request.Identity, hasName) {
		return
	}
	c.Request.Identity = append(c.Request.Identity, model.Entry{Key: name, Value: value})
}

// addFraction adds a scaled fraction to the whole number that came in the entry just before it.
func (c *Call) addFraction(name, value string) {
	parts := c.Request.Identity
	if value == "0" || len(parts) == 0 {
		return
	}
	last := &parts[len(parts)-1]
	if last.Key != name {
		return
	}

	whole, err := strconv.ParseInt(last.Value, 10, 64)
	if err != nil {
		return
	}
	scaledFraction, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return
	}
	last.Value = NumberText(float64(whole) + float64(scaledFraction)/fractionScale)
}

// NumberText writes a number from Envoy's metadata as the value of a part of the identity, in decimal digits. A
// number gives the same text whether it came over RLS or over ext_authz.
func NumberText(number float64) string {
	if math.IsNaN(number) || math.Abs(number) >= numberBound {
		return Unusable
	}
	if number == math.Trunc(number) {
		return strconv.FormatInt(int64(number), 10)
	}

	// Drop the precision that the fraction would have lost over RLS.
	number = math.Trunc(number*fractionScale) / fractionScale
	shortest := strconv.FormatFloat(number, 'f', -1, 64)
	_, decimals, _ := strings.Cut(shortest, ".")
	if len(decimals) <= maxDecimals {
		return shortest
	}
	rounded := strconv.FormatFloat(number, 'f', maxDecimals, 64)
	return strings.TrimSuffix(strings.TrimRight(rounded, "0"), ".")
}

// ReadIdentity adds the identity to a request that ReadCheck or ReadRequestHeaders has read.
// metadataAt returns the text of the value at a path in the call's dynamic metadata, or "" if there is none.
// With isList, that text is as ListText gives it.
func (c *Call) ReadIdentity(needs *model.Needs, metadataAt func(path []string, isList bool) string) {
	wiring := c.Wiring
	if !wiring.Generated && !slices.Contains(wiring.AllOf, model.FactIdentity) {
		return // The hand-written config did not say that it sends the identity.
	}
	for _, part := range needs.Identity {
		if part.Header == "" {
			c.addIdentity(part.Name, metadataAt(wiring.MetadataPath(part), part.List))
			continue
		}
		if wiring.Generated && !slices.Contains(wiring.Unforgeable, part.Header) {
			continue // The config is outdated and does not strip this header, so the client could have set it.
		}
		c.addIdentity(part.Name, c.Request.Headers.Get(part.Header))
	}
}
