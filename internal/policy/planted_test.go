package policy_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/recording/redact"
)

// TestNoPlantedSecretIsRecordedOrCanBeGuessed plants a secret in each place of a request, for each use that a policy
// can make of that place.
func TestNoPlantedSecretIsRecordedOrCanBeGuessed(t *testing.T) {
	places := [][2]string{
		{"headers['x-api-key-v2']", "POST /in/a | x-api-key-v2: %s"},
		{"headers.cookie", "POST /in/a | cookie: a=b; c=%s"},
		{"headers.list", "POST /in/a | list: a, %s"},
		{"headers['content-type']", "POST /in/a | content-type: text/plain; a=%s"},
		{"query.code", "POST /in/a?code=%s"},
		{"params.token", "POST /in/%s"},
		{"headers.other", "POST /in/%s | other: a"}, // The policy does not read the secret.
		{"bearer", "POST /in/a | authorization: Bearer %s"},
		{"auth.token", "POST /in/a | authorization: Basic %s"},
		{"auth.token", "POST /in/a | authorization: %s a"},
		{"body.password.text()", `POST /in/a | body {"password":"%s"}`},
		{"string(body.password.bytes())", `POST /in/a | body {"password":%s}`},
	}
	uses := []string{
		`per: ip, when: "X != ''"`, `per: ip, when: "size(X) > 5"`, `per: ip, when: "!(X in ['a', 'b'])"`,
		`per: ip, when: "!X.startsWith('test_')"`, `per: ip, when: "!has(keys[X].id)"`,
		`per: "X"`, `per: "X.lowerAscii()"`, `per: "'u:' + X"`, `per: "X.substring(1)"`, `per: "digest(X)"`,
	}

	random := rand.New(rand.NewPCG(1, 2))
	for _, place := range places {
		for _, use := range uses {
			limit := strings.ReplaceAll(use, "X", place[0])
			source := "tables: {keys: {secret: true, fields: {n: int}}}\n" +
				"bodies: {routes: 'POST /in/{token}'}\nlimits: {name: a, route: 'POST /in/{token}', allow: 1/minute, " + limit + "}"
			if !strings.Contains(limit, "body.") {
				source = strings.Replace(source, "bodies: {routes: 'POST /in/{token}'}\n", "", 1)
			}
			const rows = "{keys: {known: {n: 1}}}"
			live, replay := start(t, source, rows), start(t, source, rows)

			for range 6 {
				secret := plantedSecret(random)
				text := fmt.Sprintf(place[1], secret)
				// The same request goes to two replicas, which share a key.
				for range 2 {
					line := recording.LineOf(&engine.Operation{Planner: live.policy, Request: request(text)}, "shared")
					recorded, _ := line.Append(nil)
					for _, guess := range guessesOf(secret) {
						if strings.Contains(string(recorded), guess) {
							t.Fatalf("with %s, %s shows in %s", limit, text, recorded)
						}
					}

					redacted := redact.ForRecording(live.policy, "shared", request(text))
					redact.Unredacter(replay.policy)(&redacted)
					want, got := live.decide(request(text)), replay.decide(&redacted)
					if got.RefusedBy != want.RefusedBy || len(got.Limits) != len(want.Limits) {
						t.Fatalf("with %s, %s is recorded as %s\ngot  %+v\nwant %+v", limit, text, recorded, got, want)
					}
				}
			}
		}
	}
}

// plantedSecret returns a number, a word or a token.
func plantedSecret(random *rand.Rand) string {
	alphabets := []string{"123456789", "ghijklmnopqrstuvwxyz", "ABCDEFxyz0123456789_-"}
	alphabet := alphabets[random.IntN(len(alphabets))]
	secret := make([]byte, 9+random.IntN(8))
	for i := range secret {
		secret[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(secret)
}

// guessesOf lists what someone who has guessed a secret could look for.
func guessesOf(secret string) []string {
	var guesses []string
	for _, form := range []string{secret, strings.ToLower(secret), secret[1:], "u:" + secret} {
		digest := sha256.Sum256([]byte(form))
		guesses = append(guesses, form, hex.EncodeToString(digest[:6]), base64.RawURLEncoding.EncodeToString(digest[:6]),
			redact.Key("").StandIn(form))
	}
	return guesses
}
