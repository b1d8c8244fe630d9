package auth

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func digest(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tokens(t *testing.T, text string) *Tokens {
	t.Helper()
	loaded, err := LoadTokens("", text)
	check(t, err)
	return loaded
}

func TestTokens(t *testing.T) {
	all := tokens(t, "\ufeff# Who may call.\r\n\r\nshop\tCheck,directory  secret-long-enough-1 # Since May.\rsupport read "+strings.ToUpper(digest("secret-long-enough-2"))+"\r\n")
	for token, want := range map[string]Grant{"secret-long-enough-1": {"shop", ScopeCheck | ScopeDirectory}, "secret-long-enough-2": {"support", ScopeRead}, digest("secret-long-enough-2"): {}, "": {}} {
		if got, _ := all.TokenGrant(token); got != want {
			t.Errorf("%s: got %v, want %v", token, got, want)
		}
	}
	all.Replace(tokens(t, digest("secret-long-enough-3")+"\n"))
	_, old := all.TokenGrant("secret-long-enough-1")
	if got, _ := all.TokenGrant("secret-long-enough-3"); old || got != (Grant{"default", AllScopes}) {
		t.Errorf("got %v, and the old token: %t", got, old)
	}

	if _, known := tokens(t, digest("x")).TokenGrant("x"); known {
		t.Error("a short token passes as its digest")
	}

	for text, want := range map[string]string{
		"# Nothing.\n": "there is no token",
		"secret-long-enough-1\nsecret-long-enough-2":                             ":1: a line is NAME SCOPES TOKEN",
		"a read secret-long-enough-1\nb secret-long-enough-2":                    ":2: a line is NAME SCOPES TOKEN",
		"a read, check secret-long-enough-1":                                     "no spaces between the scopes",
		"a secret-long-enough-1 read":                                            "the scopes are: check, read, directory, admin",
		strings.Repeat("secret-", 5) + " read a":                                 "a name is at most",
		"a read secret-long-enough-1\nb admin " + digest("secret-long-enough-1"): ":2: this token is given twice",
		"sha256:secret-long-enough-1":                                            "64 hex digits",
		digest(""):                                                               "an empty token",
		"secret-é":                                                               "printable ASCII",
		"x":                                                                      "at least 16 characters",
		"a read 123456789012345":                                                 "at least 16 characters",
		"a read cert:":                                                           "a certificate's name",
		`"secret-1"`:                                                             ":1: the token is in quotes",
		"a read 'secret-1'":                                                      ":1: the token is in quotes",
		"TURNIKE_API_TOKEN=secret-1":                                             "a variable's name",
		"secret-1\u200b":                                                         "U+200B",
	} {
		if _, err := LoadTokens("", text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret-") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestTokenFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	const token = "9f86d081884c7d659a2feaa0c55ad015"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(token+"\r\n", ""), "\x00") + "\x00"
	check(t, os.WriteFile(path, []byte(utf16), 0o600))
	all, err := LoadTokens(path, "")
	check(t, err)
	if _, known := all.TokenGrant(token); !known {
		t.Error("a token in UTF-16 is not known")
	}
	if _, err := LoadTokens("/dev/zero", ""); err == nil || !strings.Contains(err.Error(), "larger than 4 MiB") {
		t.Errorf("an endless file gave %v", err)
	}
}
