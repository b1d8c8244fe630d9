package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/policy"
)

// loads checks that a policy, given without its domain line, has a mistake with the wanted text, or none if that is "".
func loads(t *testing.T, text, want string) {
	t.Helper()
	_, err := policy.Parse("p.yaml", []byte("domain: a\n"+text))
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%.200q: got %.500v, want %q", text, err, want)
	}
}

const anyLimit = "\nlimits: {name: a, allow: 1/s}"

func TestAConstantThatNeverMatchesIsAMistake(t *testing.T) {
	const format = `paths: {ignore_case: true}
events: {frame: {}}
bodies: {routes: POST /a}
let: {verb: method}
limits: {name: a, route: POST /a, allow: 1/s, %s: %q}`
	for _, condition := range []string{
		"method == 'get'", "'Post' != method", "verb == 'get'", "method in ['GET', 'put']", "method == 'GET|HEAD'",
		"{'get': true}[method]", "method in {'get': 1}", "method.startsWith('p')",
		"host == 'API.example.com'", "host == 'a.example:443'", "host == 'https://a.example'", "host == '*.example.com'",
		"host.endsWith('.Example.com')", "path == 'a'", "path == '/a/'", "path == '/a?b=1'", "path == '/a/*'", "path == '/A'",
		"path.startsWith('a/')", "auth.scheme == 'Bearer'", "content_type == 'application/json; charset=utf-8'",
		"content_type == 'json'", "event == 'frames'", "route == '/a'", "body.kind() == 'array'", "content_length == -1",
		"bearer.lowerAscii() == 'A'", "string(ip) == '10.0.0.0/8'", "path.matches('^api/')", "host.endsWith(':443')",
		"host.startsWith('localhost:')", "bearer.startsWith('Bearer ')", "method.matches('get')", "path.matches('^/a/.*/B')",
		"path.endsWith('/export/')", "path.contains('?debug=')", "host.endsWith('.example.com.')", "method.matches('^(post|put)$')",
		"path.matches('^/users/[0-9]+/$')", "path.matches('^api/|^v1/')",
	} {
		loads(t, fmt.Sprintf(format, "when", condition), "never matches")
	}
	withSuffix := strings.Replace(format, "ignore_case: true}", "format_suffix: true}\nroutes: {b: '/b/{id}'}", 1)
	for _, condition := range []string{
		"path.endsWith('.csv')", "path == '/a.csv'", "path.matches('[.]csv$')", "params.id.endsWith('.csv')", "params.id == 'a.csv'",
		"path.matches('[.](php|asp)$')",
	} {
		loads(t, fmt.Sprintf(withSuffix, "when", condition), "never matches")
	}
	loads(t, fmt.Sprintf(withSuffix, "when", "path == '/.env' || path.endsWith('/.env') || path == '/v1.0/a'"), "")
	for _, condition := range []string{"response.status == 4290", "response.status in [500, 50]", "response.status >= 5000", "response.grpc_status == 500"} {
		loads(t, fmt.Sprintf(format, "refund", condition), "never matches")
	}

	for _, condition := range []string{
		"method in ['GET', 'M-SEARCH', '']", "host == '[::1]'", "host.endsWith('.example.com')", "path == '/'",
		"path.startsWith('/a/')", "path.endsWith('.png')", "content_type.startsWith('text/')", "event in ['', 'frame']",
		"route == 'POST /a'", "string(ip) == '2001:db8::1'", "method.lowerAscii() == 'get'", "headers['X-Mode'] == 'A'",
		"method.matches('(?i)get')", "method.matches('^(GET|PUT)$')", "path.matches('^/a/?$')", "path.matches('^/a/[^/]+/b$')",
		"host.matches('[.]example[.]com$')", "host.startsWith('[::')", "content_type.matches('json$')",
		"method.matches('^(get|GET)$')", "path.matches('^(/v1|/v2)/(a|b)(/|$)')", "path.matches('^/a(/.*)?$')",
		"path.matches('^(/v1)?/$')", "path.matches('^api/|^/v1/')", "host.matches('^api[0-9]+[.]example$')", "method.matches('^P.*T$')",
	} {
		loads(t, fmt.Sprintf(format, "when", condition), "")
	}
	loads(t, fmt.Sprintf(format, "refund", "response.status in [0, 499] || response.status / 100 == 5"), "")
}

func TestSlipsOfTheKeyboardAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"limits: {name: a, allow: 1/month, renews: 04/03/2026}":          "not a date in the form",
		"limits: {name: a, allow: 1/month, renews: 15-03}":               "not a date in the form",
		"limits: {name: a, allow: 1/month, renews: 2026-02-30}":          "not a date in the form",
		"limits: {name: a, allow: 1/month, renews: \"'March'\"}":         "not a date in the form",
		"limits: {name: a, allow: 1/month, renews: 30 + 2}":              "no month has a day 32",
		"limits: {name: a, allow: 10.000/month}":                         "`10.000` is ambiguous",
		"limits: {name: a, bucket: {rate: 1.500/hour, burst: 1}}":        "`1.500` is ambiguous",
		"limits: {name: a, bucket: {rate: 0.125, burst: 1}}":             "",
		"limits: {name: a, allow: 10-20/minute}":                         "comes to -10",
		"limits: {name: a, cooldown: -5}":                                "comes to -5",
		"limits: {name: a, allow: 1/s, shadow: no}":                      "write true or false",
		"shadow: Off" + anyLimit:                                         "write true or false",
		"limits: {name: a\u200b, allow: 1/s}":                            "a zero-width space (U+200B) at column 17",
		"limits: {name: a, allow: 1/s, when: \"bearer == 'a\u200b'\"}":   "2:50: this has a zero-width space",
		"limits: {name: a, allow: 1/s, when: bearer == 'a\\u200b'}":      "",
		"limits: {name: a, allow: 1/s, descriptor: a=b\u00a0}":           "this has a no-break space",
		"identity: {user: {claim: sub\u2060}}" + anyLimit:                "this has an invisible character",
		"limits:\n  - name: a\n    allow:\u00a01/s\n    per: ip":         "4:11: this is not valid YAML: the line has a no-break space",
		"limits:\n  - name: a\n\u00a0\u00a0\u00a0\u00a0allow: 1/s":       "no-break space",
		"limits: {name: a, allow: 10\u00a0000/day}":                      "no-break space",
		"refusals: {default: {text: \"Trop\u00a0! \u200d\"}}" + anyLimit: "",
		"\nlimits: {name: a, route: /cafe\u0301, allow: 1/s}":            "the route has an accent that is apart from its letter",
		"\n# caf\xe9" + anyLimit:                                         "3:6: this is not valid YAML: the file is not in UTF-8",
	} {
		loads(t, text, want)
	}
}

func TestTextThatIsOnlyShownMayHoldAnyCharacter(t *testing.T) {
	const format = `domain: a
tables: {plans: {fields: {label: string, unread: string}}}
let:
  advice: "'TEXT'"
  label: plans[query.plan].label
  both: advice + label
refusals: {default: {text: "TEXT ${both} ${with.more}"}}
limits: {name: a, allow: 1/s, note: "TEXT", with: {more: "TEXT"}, when: "%s"}`
	for language, text := range map[string]string{
		"French":     "Trop de requêtes\u202f! 5\u00a0€",
		"Vietnamese": "nhiê\u0300u",
		"Hindi":      "चेन\u093cनई",
		"Thai":       "คำขอ\u200bมาก",
		"Arabic":     "طلبات \u200f(API)",
		"Japanese":   "API\u3000制限",
	} {
		rows := filepath.Join(t.TempDir(), "d.yaml")
		if err := os.WriteFile(rows, fmt.Appendf(nil, "plans: {a: {label: %s, unread: %[1]s}}", text), 0o600); err != nil {
			t.Fatal(err)
		}
		for condition, want := range map[string]string{
			"true":                         "<nil>",
			"has(plans[query.plan].label)": "<nil>",
			"query.a == label":             "label holds",
			"plans[?'a'].label.hasValue()": "label holds",
			"query.a == both":              "p.yaml:4:",
			"query.a == 'TEXT'":            "p.yaml:8:",
		} {
			source := strings.ReplaceAll(fmt.Sprintf(format, condition), "TEXT", text)
			p, err := policy.Parse("p.yaml", []byte(source))
			if err == nil {
				err = directory.LoadFile(rows, p.Directory())
			}
			if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "unread holds") {
				t.Errorf("%s, when %s: got %v, want %s", language, condition, err, want)
			}
		}
	}
}

func TestMatchedTextMayHoldWhatItsScriptNeedsOrAnEscape(t *testing.T) {
	for _, text := range []string{"می\u200cخواهم", "क्\u200dष", "👩\u200d💻", "❤\ufe0f", "İ"} {
		loads(t, fmt.Sprintf(`limits: {name: a, allow: 1/s, route: /%s, when: "query.q == '%[1]s'"}`, text), "")
	}
	loads(t, `limits: {name: a, allow: 1/s, descriptor: "a=b\u00a0c", when: "query.q == 'a\u00a0b'"}`, "")
}

func TestACredentialNeedsASecretTable(t *testing.T) {
	const format = `tables: {keys: {secret: %v}}
identity: {key: {claim: k, secret: true}, user: {claim: sub}}
bodies: {routes: POST /a}
let: {token: bearer}
limits: {name: a, allow: 1/s, when: %q}`
	for _, id := range []string{
		"bearer", "auth.token", "token.trim()", "headers['X-API-Key']", "headers.authorization", "query.access_token",
		"headers[?'x-auth-token'].orValue('')", "identity.key", "body.apiKey.text()", "entries.api_key",
		"headers['x-api-key-v2']", "query.token2", "body.apiKeyV2.text()",
	} {
		loads(t, fmt.Sprintf(format, false, "has(keys["+id+"].id)"), "which is not secret")
		loads(t, fmt.Sprintf(format, false, id+" in keys"), "which is not secret")
		loads(t, fmt.Sprintf(format, true, id+" in keys"), "")
	}
	for _, id := range []string{"auth.scheme", "digest(bearer)", "identity.user", "headers['x-tenant']", "body.model.text()"} {
		loads(t, fmt.Sprintf(format, false, id+" in keys"), "")
	}
}

func TestAStringInAPageStaysText(t *testing.T) {
	const format = "refusals: {default: {html: %q}}" + anyLimit
	for _, page := range []string{
		`<a href=@>`, `<a title=x@>`, `<a href="@">`, `<a href="java@">`, `<a href='javascript:go("/@")'>`, `<a @>`, `<@>`, `</@>`,
		`<p onclick="go('@')">`, `<p style="color: @">`, `<script>let a = "@"</script>`, `<SCRIPT/>@`, `<style>@</style>`,
		`<script src="/@"></script>`, `<iframe srcdoc="@">`, `<meta http-equiv="refresh" content="@">`, `<base href="/@">`,
		`<noscript><a href=@></noscript>`, `<svg><title><a href=@>`, `<a title="@`, `<svg><script><g></g>@</script>`,
	} {
		loads(t, fmt.Sprintf(format, strings.ReplaceAll(page, "@", "${query.next}")), "`query.next` could add markup")
	}
	for _, page := range []string{
		`@`, `<title>@</title><script>1</script><p title='@' data-a="@">@</p><!-- @ -->`, `<a href="/login?next=@">`,
		`<a href="https://example.com/@">`, `<meta http-equiv=refresh content=${wait.seconds}><script>go(${wait.exact})</script>`,
	} {
		loads(t, fmt.Sprintf(format, strings.ReplaceAll(page, "@", "${query.next}")), "")
	}
}

// chainOfLets returns lets from a0 to aN. Each is the step, with the let before it in place of @.
func chainOfLets(first, step string, n int) string {
	text := fmt.Sprintf("let:\n  a0: %q\n", first)
	for i := range n {
		text += fmt.Sprintf("  a%d: %q\n", i+1, strings.ReplaceAll(step, "@", fmt.Sprint("a", i)))
	}
	return text
}

func TestAPolicyCannotGrowWithoutBound(t *testing.T) {
	long := strings.Repeat("x", 16_000)
	for text, want := range map[string]string{
		chainOfLets("'ab'", "@ + @", 40):                                   "larger than 4 MiB",
		chainOfLets("b'ab'", "@ + @", 40):                                  "larger than 4 MiB",
		chainOfLets("[1]", "@ + @", 70):                                    "larger than 4 MiB",
		chainOfLets("[1]", "[@, @]", 40):                                   "over 8 levels",
		chainOfLets("'ab'", "@.replace('', @)", 9):                         "larger than 4 MiB",
		chainOfLets("'ab'", "@.split('').join(@)", 9):                      "larger than 4 MiB",
		chainOfLets("'ab'", "'%s%s'.format([@, @])", 40):                   "larger than 4 MiB",
		chainOfLets("'ab'", "strings.quote(@)", 40):                        "larger than 4 MiB",
		chainOfLets("'"+long+"'", "@ + '"+long+"'", 60):                    "",
		chainOfLets("'"+long+"'", "@.replace('', '', 0) + '"+long+"'", 60): "over 32 MiB in all",
		chainOfLets("1", "@", maxLets):                                     "over 1000 lets",
		chainOfLets("1", "size('"+long+"')", 70):                           "add up to over 1 MiB",
		"shadow: path.matches('" + strings.Repeat("a{1000}", 2000) + "')":  "repeats written out",
		"x: [&a " + long + strings.Repeat(", *a", 1000) + "]":              "over 4 MiB of text",
	} {
		loads(t, text+anyLimit, want)
	}
}

const maxLets = 1000

func TestARequestCannotGrowWithoutBound(t *testing.T) {
	const limit = "limits: {name: a, allow: 9/s, when: %q}"
	small := "GET /?x=a | a: b"
	large := "GET /?x=a | a: " + strings.Repeat("a", 50_000)
	for _, condition := range []string{
		"headers.a.replace(query.x, headers.a) != ''",
		"headers.a.split('').join(headers.a) != ''",
		"(headers.a + headers.a).indexOf(headers.a + 'b') < 0",
		"!headers.a.matches('" + strings.Repeat("a{1000}", 9) + "c')",
	} {
		start(t, fmt.Sprintf(limit, condition)).admits(1, small).refuses(1, large, "invalid_request")
	}
	start(t, chainOfLets("headers.a", "@ + @", 40)+fmt.Sprintf(limit, "a40 != ''")).refuses(1, small, "invalid_request")
	start(t, chainOfLets("[headers.a]", "@ + @", 40)+fmt.Sprintf(limit, "a40 == a40")).refuses(1, small, "invalid_request")
}

func TestOptionalNone(t *testing.T) {
	start(t, `limits: {name: a, allow: "(method == 'GET' ? optional.of(1) : optional.none()) / hour"}`).
		admits(3, "POST /").admits(1, "GET /").refuses(1, "GET /", "a")
	start(t, `limits: {name: a, allow: "optional.none().orValue(1) / hour"}`).admits(1, "GET /").refuses(1, "GET /", "a")
}

func TestAPolicyKnowsWhatItsClientsCanMeet(t *testing.T) {
	parse := func(limit string) *policy.Policy {
		p, err := policy.Parse("p.yaml", []byte("domain: a\nlimits: {name: a, allow: 1/s, "+limit+"}"))
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	for _, when := range []string{"bearer == host", "bearer.matches('a+')"} {
		if names := parse("when: " + when).BuiltInNames; !slices.Contains(names, "invalid_request") {
			t.Errorf("%s can exceed the bound on work, and has only the refusals %v", when, names)
		}
	}
	for limit, want := range map[string]string{
		"per: ip":                                          "",
		"route: GET /a":                                    "`HEAD`,`paths.ignore_case`,`paths.format_suffix`,`paths.final_newline`,method overrides",
		"cost: content_length":                             "`content_length`",
		"charge: response.status > 400":                    "`reserve`",
		"charge: response.status > 400, reserve: 1":        "",
		"route: GET /a, charge: response.body.n.integer()": "",
	} {
		if got := strings.Join(parse(limit).ChangedDefaults, ","); got != want {
			t.Errorf("%s: the changed defaults are %q, want %q", limit, got, want)
		}
	}
}

func TestTryingChargesAtLoadIsBounded(t *testing.T) {
	parse := func(limits int, charge string) error {
		source := "domain: a\nlet: {long: \"'" + strings.Repeat("a", 4000) + "'\", longer: \"long.replace('aaaaaaaa', long)\"}\nlimits:\n"
		for i := range limits {
			source += fmt.Sprintf("  - {name: a%d, allow: 9/day, charge: %q}\n", i, strings.ReplaceAll(charge, "#", fmt.Sprint(i)))
		}
		_, err := policy.Parse("p.yaml", []byte(source))
		return err
	}
	sum := strings.Repeat("response.status + ", 40)
	if err := parse(100, sum+"1"); err != nil {
		t.Errorf("limits that share a charge gave %v", err)
	}
	for limits, charge := range map[int]string{1: "size(longer + string(response.status))", 100: sum + "#"} {
		if err := parse(limits, charge); !strings.Contains(fmt.Sprint(err), "over 32 MiB in all") {
			t.Errorf("%.40s gave %v", charge, err)
		}
	}
}
