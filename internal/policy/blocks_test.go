package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/policy"
)

func TestAConstantRateOfZeroIsAMistake(t *testing.T) {
	for _, rate := range []string{"0", "0.0/day", "0.0000001", "1 - 1"} {
		_, err := policy.Parse("p.yaml", []byte("domain: a\nlimits: {name: a, bucket: {rate: "+rate+", burst: 3}}"))
		if !strings.Contains(fmt.Sprint(err), "`balance`") {
			t.Errorf("%s: %v", rate, err)
		}
	}
}

func TestARowsRateOfZeroNeverDrips(t *testing.T) {
	l := start(t, `
tables: {plans: {fields: {rate: double}}}
limits: {name: a, bucket: {rate: "plans['free'].rate", burst: 3}}`, "plans: {free: {rate: 0}}")
	l.refuses(1, "GET /", "a").says("retry-after", "", "x-ratelimit-reset", "", "ratelimit", `"a";r=0`)
	l.after(1000*time.Hour).refuses(1, "GET /", "a")
}

func TestARowsBurstOfZeroInvitesNoRetry(t *testing.T) {
	l := start(t, `
tables: {plans: {fields: {burst: int}}}
limits: {name: a, bucket: {rate: 5, burst: "plans['free'].burst"}}`, "plans: {free: {burst: 0}}")
	l.refuses(1, "GET /", "a").says("retry-after", "", "x-ratelimit-reset", "")
}

func TestAnOverrideNamesOneCallerAndNoWiderNetwork(t *testing.T) {
	counts := start(t, "limits: {name: a, per: ip, allow: 5/minute}").counts()
	for caller, isOne := range map[string]bool{
		"198.51.100.7": true, "198.51.100.7/32": true, "2001:db8::/64": true,
		"198.51.100.0/24": false, "2001:db8::/48": false, "::ffff:198.51.100.0/120": false,
	} {
		if _, err := counts.OverrideID("a", []string{caller}); isOne != (err == nil) {
			t.Errorf("%s: %v", caller, err)
		}
	}
}
