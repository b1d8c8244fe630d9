package expr

import (
	"regexp"
	"slices"

	"github.com/turnike/turnike/internal/directory"
)

// likelihood is how likely it is that a value is made from a credential.
type likelihood uint8

const (
	// unlikely is for what the client does not choose freely, such as its address, and for a digest.
	unlikely likelihood = iota
	// possible is for a client's text whose name gives no hint, such as headers['x-tenant'].
	possible
	// likely is for text whose name has a word such as "key" in it, as headers['x-acme-key-eu'] has.
	likely
	// certain is for `bearer`, and for text under a credential's usual name, such as headers['x-api-key'].
	certain
)

var (
	// credentialName matches the usual names of credentials, such as x-api-key-v2, access_token and clientSecret.
	credentialName = regexp.MustCompile(`(?i)(authorization|cookie|token|secret|password|` +
		`(api|access|app|auth|license|secret|subscription)[-_]?key)([-_.]?v?\d+)?$`)
	// credentialWord matches a word that hints at a credential, wherever it is in a name.
	credentialWord = regexp.MustCompile(`(?i)^(authorization|bearer|cookie|credential|jwt|pass(code|phrase|wd|word)|` +
		`pwd|secret|session(id)?|sid|(access|api|app|auth)?(key|token))s?$`)
	// wordPattern finds the words of a name such as x-api-key, api_key or apiKey.
	wordPattern = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
)

// likelihoodOfName judges a client's text by its name.
func likelihoodOfName(name string) likelihood {
	words := wordPattern.FindAllString(name, -1)
	endsInAuth := len(words) > 0 && words[len(words)-1] == "auth" // As x-auth does, and x-auth-user does not.
	switch {
	case credentialName.MatchString(name):
		return certain
	case endsInAuth, slices.ContainsFunc(words, credentialWord.MatchString):
		return likely
	default:
		return possible
	}
}

// likelihoodOfMember judges a client's text that is read as variable[key].
func likelihoodOfMember(variable, key string) likelihood {
	switch {
	case variable == "identity":
		return certain // Only its secret parts count as a client's text.
	case variable == "query" && key == "key":
		return certain
	case variable == "entries" && key == "generic_key":
		return unlikely // It is Envoy's name for a constant.
	default:
		return likelihoodOfName(key)
	}
}

// checkSecrecy reports whether a table may be looked up by an id. If not, it records the mistake.
// A credential needs a secret table. Where names only hint at one, the policy must say whether the table is secret.
func (c *compiler) checkSecrecy(table *directory.Table, id *Expr) bool {
	const remedy = "give the table `secret: true`, so that its ids are kept only as hashes"
	const upgrade = "; see CHANGELOG.md if it has rows"
	if table.Secret {
		return true
	}
	if id.Credential == certain {
		c.fail(remedy+upgrade, "a credential is looked up in `%s`, which is not secret", table.Name)
		return false
	}

	isHinted := id.Credential == likely || id.Credential == possible && likelihoodOfName(table.Name) >= likely
	if isHinted && !slices.Contains(c.env.PublicTables, table.Name) {
		c.fail(remedy+", or `secret: false` if they are no credentials"+upgrade,
			"what may be a credential is looked up in `%s`, which is not secret", table.Name)
		return false
	}
	return true
}
