// Package auth reads the API's tokens, and says which client, with which scopes, a token or a certificate stands for.
package auth

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/turnike/turnike/internal/textio"
)

const newTokenHint = "`openssl rand -hex 32` makes one"

// minTokenLength keeps out tokens that can be guessed.
const minTokenLength = 16

// Tokens says who may call the API, and with which scopes. It is read from text with one client on each line:
//
//	# NAME   SCOPES           TOKEN
//	shop     check,directory  9f86d081884c7d659a2feaa0c55ad015
//	support  read             sha256:HEX
//	job      directory        cert:spiffe://shop/job
//
// The third column is a token, a token's SHA-256, or a name in a client certificate.
// The text may instead be one token alone, which then has all scopes.
//
// Tokens keeps only the digests of tokens, and its errors never quote one. It is safe for concurrent use.
type Tokens struct {
	current atomic.Pointer[grantTable]
}

// grantTable is one version of the tokens. Nothing changes it once it has been parsed.
type grantTable struct {
	byDigest   map[tokenDigest]Grant
	byCertName map[string]Grant
}

// tokenDigest is the SHA-256 of a token.
type tokenDigest = [sha256.Size]byte

// LoadTokens reads tokens from the file at path, or from variable, which is the value of TURNIKE_API_TOKEN.
// It returns nil if both are empty, and an error if neither is.
func LoadTokens(path, variable string) (*Tokens, error) {
	switch {
	case path != "" && variable != "":
		return nil, errors.New("both --api-token-file and TURNIKE_API_TOKEN are set; keep one")
	case path != "":
		text, err := textio.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--api-token-file: %w", err)
		}
		return parseTokens(path, text)
	case variable != "":
		// A variable that was filled from a file may start with that file's byte order mark.
		return parseTokens("TURNIKE_API_TOKEN", string(textio.Decode([]byte(variable))))
	default:
		return nil, nil
	}
}

// Replace puts other tokens in force, from the next call on.
func (t *Tokens) Replace(other *Tokens) {
	t.current.Store(other.current.Load())
}

// TokenGrant looks a token up. It goes by the digest, so the time that it takes reveals nothing about any token.
func (t *Tokens) TokenGrant(token string) (Grant, bool) {
	client, known := t.current.Load().byDigest[sha256.Sum256([]byte(token))]
	if !known || len(token) < minTokenLength { // A token that the file gives as a digest has not been measured yet.
		return Grant{}, false
	}
	return client, true
}

// CertificateGrant returns the grant of a verified client certificate. t may be nil.
// A certificate that no line names gets only the scope check, because in a mesh every workload has one.
func (t *Tokens) CertificateGrant(cert *x509.Certificate) Grant {
	names := certificateNames(cert)
	if t != nil {
		table := t.current.Load()
		for _, name := range names {
			if client, known := table.byCertName[name]; known {
				return client
			}
		}
	}
	return Grant{Name: "cert:" + names[0], Scopes: ScopeCheck}
}

// certificateNames returns a certificate's URIs and DNS names or, only if it has none, its common name.
func certificateNames(cert *x509.Certificate) []string {
	var names []string
	for _, uri := range cert.URIs {
		names = append(names, uri.String())
	}
	names = append(names, cert.DNSNames...)
	if len(names) == 0 {
		return []string{cert.Subject.CommonName}
	}
	return names
}

// tokenLine is a line that has more than a comment.
type tokenLine struct {
	number  int
	columns []string
}

// parseTokens reads the text of the tokens. origin names the file or the variable, for errors.
func parseTokens(origin, text string) (*Tokens, error) {
	lines := splitTokenLines(text)
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s: there is no token; %s", origin, newTokenHint)
	}

	table := &grantTable{byDigest: map[tokenDigest]Grant{}, byCertName: map[string]Grant{}}
	for _, line := range lines {
		if err := table.addLine(line.columns, len(lines) == 1); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", origin, line.number, err)
		}
	}

	tokens := new(Tokens)
	tokens.current.Store(table)
	return tokens, nil
}

var toLineFeeds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// splitTokenLines splits text into lines and columns. A column that starts with # begins a comment.
func splitTokenLines(text string) []tokenLine {
	var lines []tokenLine
	for i, line := range strings.Split(toLineFeeds.Replace(text), "\n") {
		columns := strings.Fields(line)
		comment := slices.IndexFunc(columns, func(column string) bool { return strings.HasPrefix(column, "#") })
		if comment >= 0 {
			columns = columns[:comment]
		}
		if len(columns) > 0 {
			lines = append(lines, tokenLine{number: i + 1, columns: columns})
		}
	}
	return lines
}

// clientNamePattern allows only names that are shorter than a good token.
// So a token in the wrong column is refused, and never reaches the audit log as a name.
var clientNamePattern = regexp.MustCompile(`^[\w.@-]{1,31}$`)

func (t *grantTable) addLine(columns []string, isOnlyLine bool) error {
	if len(columns) == 1 && isOnlyLine {
		return t.add(columns[0], Grant{Name: "default", Scopes: AllScopes})
	}
	if len(columns) != 3 {
		return errors.New("a line is NAME SCOPES TOKEN, with commas and no spaces between the scopes; " +
			"a bare token must stand alone")
	}

	name, scopeList, credential := columns[0], columns[1], columns[2]
	if !clientNamePattern.MatchString(name) {
		return errors.New("a line is NAME SCOPES TOKEN, and a name is at most 31 letters, digits and _.@-")
	}
	granted, err := parseScopes(scopeList)
	if err != nil {
		return err
	}
	return t.add(credential, Grant{Name: name, Scopes: granted})
}

// parseScopes reads a list such as "check,directory", in any case.
func parseScopes(list string) (Scopes, error) {
	var granted Scopes
	for name := range strings.SplitSeq(strings.ToLower(list), ",") {
		bit := slices.Index(scopeNames, name)
		if bit < 0 {
			return 0, fmt.Errorf("a line is NAME SCOPES TOKEN, and the scopes are: %s", strings.Join(scopeNames, ", "))
		}
		granted |= 1 << bit
	}
	if granted&ScopeAdmin != 0 {
		return AllScopes, nil
	}
	return granted, nil
}

// add gives a grant to a credential, which is cert:NAME, sha256:HEX or a token itself.
func (t *grantTable) add(credential string, client Grant) error {
	if err := CheckToken(credential); err != nil {
		return err
	}

	prefix, rest, _ := strings.Cut(credential, ":")
	switch strings.ToLower(prefix) {
	case "cert":
		return t.addCertName(rest, client)
	case "sha256":
		digest, err := parseDigest(rest)
		if err != nil {
			return err
		}
		return t.addDigest(digest, client)
	default:
		if len(credential) < minTokenLength {
			return fmt.Errorf("a token must have at least %d characters; %s", minTokenLength, newTokenHint)
		}
		return t.addDigest(sha256.Sum256([]byte(credential)), client)
	}
}

func (t *grantTable) addCertName(name string, client Grant) error {
	if _, repeated := t.byCertName[name]; repeated || name == "" {
		return errors.New("cert: must go on with a certificate's name that no other line has")
	}
	t.byCertName[name] = client
	return nil
}

func (t *grantTable) addDigest(digest tokenDigest, client Grant) error {
	if _, repeated := t.byDigest[digest]; repeated {
		return errors.New("this token is given twice")
	}
	t.byDigest[digest] = client
	return nil
}

func parseDigest(hexDigits string) (tokenDigest, error) {
	decoded, err := hex.DecodeString(hexDigits)
	if err != nil || len(decoded) != sha256.Size {
		return tokenDigest{}, errors.New("a token that starts with sha256: must go on with 64 hex digits")
	}
	digest := tokenDigest(decoded)
	if digest == sha256.Sum256(nil) {
		return tokenDigest{}, errors.New("this is the hash of an empty token; " + newTokenHint)
	}
	return digest, nil
}

// assignmentPattern matches the start of a line that was copied from a file of environment variables.
var assignmentPattern = regexp.MustCompile(`^[A-Z_]*TOKEN=[^=]`)

// CheckToken refuses text that is not a token as its owner would send it. Its error does not quote the text.
func CheckToken(text string) error {
	const quotes = "\"'`"
	for _, char := range text {
		if char <= ' ' || char > '~' {
			return fmt.Errorf("a token must be one word of printable ASCII, and this has the character %U", char)
		}
	}
	if strings.Trim(text, quotes) != text {
		return errors.New("the token is in quotes, which would be a part of it; remove them")
	}
	if assignmentPattern.MatchString(text) {
		return errors.New("the token starts with a variable's name and =, which would be a part of it; remove them")
	}
	return nil
}
