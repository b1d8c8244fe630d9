package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/recording/redact"
)

// These tests are about requests that an upstream may read in another way than the limiter.

func TestGetIncludesHead(t *testing.T) {
	const search = "{name: search, route: GET /search, per: route, allow: 1/day}"
	start(t, "limits: "+search).admits(1, "GET /search").refuses(1, "HEAD /search", "search").refuses(1, "head /search", "search").
		refuses(1, "get /search", "search").admits(1, "POST /search")
	start(t, "limits: ["+search+", {name: head, route: HEAD /search, allow: 2/day}]").
		admits(2, "HEAD /search").refuses(1, "HEAD /search", "head").admits(1, "GET /search")
	for _, other := range []string{"route: GET|HEAD /**", "route: HEAD /search, shadow: true"} {
		start(t, "limits: ["+search+", {name: other, "+other+", allow: 9/day}]").admits(1, "GET /search").refuses(1, "HEAD /search", "search")
	}
}

func TestLetterCaseInPaths(t *testing.T) {
	const login = "limits: {name: login, route: POST /login, allow: 1/day}"
	start(t, login).refuses(1, "POST /Login", "ambiguous_path").refuses(1, "POST /%4Cogin", "ambiguous_path").
		admits(1, "GET /Login").admits(1, "POST /Other").admits(1, "POST /login")
	start(t, "paths: {ignore_case: true}\n"+login).admits(1, "POST /login").refuses(1, "POST /Login", "login")
	start(t, "paths: {ignore_case: false}\n"+login).admits(1, "POST /login").admits(2, "POST /Login")
	start(t, "limits: {name: a, route: /login, allow: 1/day, shadow: true}").admits(2, "POST /Login")
	start(t, "limits: {name: a, route: /getUser, allow: 1/day}").admits(1, "GET /getUser").refuses(1, "GET /getuser", "ambiguous_path")
	start(t, "limits: {name: a, route: [/a, /A], allow: 2/day}").admits(1, "GET /a").admits(1, "GET /A").refuses(1, "GET /a", "a")
	start(t, `limits: {name: a, when: "path.startsWith('/admin')", deny: true}`).
		refuses(1, "GET /Admin/x", "ambiguous_path").refuses(1, "GET /admin/X", "a").admits(1, "GET /Other")
}

func TestFormatSuffixes(t *testing.T) {
	const limits = `
limits:
  - {name: login, route: [POST /login, /search, /feed, /feed.xml, /users/me], allow: 2/day}
  - {name: user, route: "/users/{id}", per: params.id, allow: 1/day}
  - {name: watch, route: /watch, allow: 1/day, shadow: true}
  - {name: all, route: /**, allow: 99/day}`
	for _, counted := range []string{
		"POST /login.json", "POST /login%2Ex/", "GET /search.json?q=1", "GET /search.html", "HEAD /search.CSS", "GET /feed.rss",
	} {
		start(t, limits).admits(1, counted).admits(1, "GET /search").refuses(1, counted, "login")
	}
	start(t, limits).admits(1, "GET /users/me.a").admits(1, "GET /users/me.b").refuses(1, "GET /users/me.c", "login")
	start(t, limits).refuses(1, "POST /Login.json", "ambiguous_path")
	for _, ordinary := range []string{
		"GET /logo.png", "GET /login.json", "GET /watch.json", "GET /search.d/a", "GET /a/search.json", "GET /.search", "GET /search.",
	} {
		start(t, limits).admits(3, ordinary)
	}
	start(t, "limits: {name: a, route: [/search, /b], per: route, allow: 1/day}").
		admits(1, "GET /search").refuses(1, "GET /search.js", "a")
	start(t, "paths: {format_suffix: false}"+limits).admits(3, "POST /login.json")
	start(t, "paths: {format_suffix: true}"+limits).admits(1, "POST /login.json").admits(1, "GET /feed.xml").
		refuses(1, "GET /search.js", "login").admits(1, "GET /users/1").refuses(1, "GET /users/1.json", "user")
}

func TestASuffixIsRefusedWhereItsRouteCouldFavourARequest(t *testing.T) {
	for _, policy := range []string{
		"limits: {first: [{name: a, route: /x/search, allow: 99/day}, {name: b, allow: 1/day}]}",
		"limits: {name: a, allow: 1/day, otherwise: {name: b, route: /x/search, allow: 9/day}}",
		"limits: [{name: a, route: /x/search, allow: 99/day}, {name: b, except: /x/search, deny: true}]",
		"limits: {name: a, allow: 9/day}\nupstream: {route: /x/search, headers: {x-trusted: b}}",
		`limits: {name: a, route: "/{org}/search", per: params.org, allow: 1/day}`,
		`limits: {name: a, route: [/x/search, /**], allow: "(route == '/x/search' ? 9 : 1) / day"}`,
	} {
		start(t, policy).refuses(1, "GET /x/search.html", "ambiguous_path").admits(1, "GET /x/search")
	}
}

func TestOnlyALimitOfItsOwnSparesASuffixTheLimitsOfItsStem(t *testing.T) {
	const search = "{name: a, route: /search, allow: 1/day}"
	for _, paths := range []string{"", "paths: {format_suffix: true}\n"} {
		for _, other := range []string{"route: /docs/search.json", "route: /search.json, shadow: true", "except: /search.json"} {
			start(t, paths+"limits: ["+search+", {name: b, allow: 9/day, "+other+"}]").
				admits(1, "GET /search").refuses(1, "GET /search.json", "a")
		}
		start(t, paths+"limits: ["+search+", {name: b, allow: 2/day, route: /search.json}]").
			admits(1, "GET /search").admits(2, "GET /search.json").refuses(1, "GET /search.json", "b")
		start(t, paths+"limits: [{name: b, except: /robots.txt, deny: true}]").admits(1, "GET /robots.txt")
	}
}

func TestALimitInShadowCountsASuffixAsItWouldIfEnforced(t *testing.T) {
	l := start(t, "limits: {name: a, route: /search, allow: 1/day, shadow: true}").admits(1, "GET /search")
	if got := l.decide(request("GET /search.js")); !got.Allowed || len(got.Shadowed) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestNoSpellingGetsRoundATestOfThePath(t *testing.T) {
	for _, when := range []string{
		"path == '/x/export'", "path in ['/x/export', '/y']", "path in {'/x/export': 1}", "path.endsWith('export')",
		"path.matches('^/x/(export|expire)$')", "params.action == 'export'", "action in ['export']",
		"{'export': true}[?params.action].orValue(false)", "params.action.matches('^export$')",
		"path.split('/')[2] == 'export'", "path.substring(2) == '/export'", "'export' in path.split('/')",
		"path.matches('^/[w-y]/(ex|im)port$')", "path.replace('/x', '') == '/export'", "'/x/export' == path",
	} {
		policy := `
let: {action: params.action}
limits: {name: a, route: "/x/{action}", when: "` + when + `", allow: 1/day}`
		start(t, policy).admits(1, "GET /x/export").refuses(1, "GET /x/export", "a").
			refuses(1, "GET /x/export.csv", "ambiguous_path").refuses(1, "GET /x/Export", "ambiguous_path").
			refuses(1, "GET /x/Export.csv", "ambiguous_path").admits(2, "GET /x/other.csv").admits(2, "GET /x/Other")
		start(t, "paths: {ignore_case: false, format_suffix: false}"+policy).admits(2, "GET /x/Export").admits(2, "GET /x/export.csv")

		l := start(t, "paths: {ignore_case: true, format_suffix: true}"+policy).admits(1, "GET /x/export").
			refuses(1, "GET /x/export.csv", "a")
		if got := l.decide(request("GET /x/Export")); got.Allowed {
			t.Errorf("%s: another letter case is admitted", when)
		}
	}
}

func TestATestOfThePathIsAmbiguousOnlyWhereItCouldBeDodged(t *testing.T) {
	long := strings.Repeat("a", 2000)
	for _, c := range []struct{ when, ambiguous, ordinary string }{
		{"path.matches('^/api/v[12]/login$')", "/api/V1/login", "/docs/API/Login"},
		{"path.matches('^/users/[0-9]+$')", "/users/1.json", "/users/Ann.json"},
		{"path.startsWith('/admin')", "/AdminPanel", "/wiki/Admin"},
		{"path.startsWith('/admin/')", "/Admin/" + long, "/" + long + "/Admin"},
		{"path.endsWith('.csv')", "/a.CSV", "/a.csv/B"},
		{"path == '/getUser'", "/getuser", "/getUsers"},
		{"params.action.lowerAscii() == 'export'", "/r/export.json", "/r/import.json"},
		{"path == '/a' || path == '/b' && method == 'PUT'", "/A", "/B"},
		{"'admin' in path.split('/')", "/wiki/Admin", "/wiki/Other"},
		{"path in ['/login', headers.a]", "/Login", "/Other"},
		{"[method, path] in [['GET', '/login']]", "/Login", "/Other"},
		{"{'/export': size(query.x)}[?path].hasValue()", "/export.csv", "/other.csv"},
		{"path.matches('^/getUser/[0-9]+$')", "/GETUSER/1.json", "/getuser/me"},
	} {
		start(t, `routes: {r: "/r/{action}"}
limits: {name: a, when: "`+c.when+`", deny: true}`).refuses(1, "GET "+c.ambiguous, "ambiguous_path").admits(1, "GET "+c.ordinary)
	}

	const csv = `when: "path.endsWith('.csv')", `
	start(t, "limits: {name: a, route: /export/*, "+csv+"deny: true}").
		refuses(1, "GET /export/a.CSV", "ambiguous_path").admits(1, "GET /files/a.CSV")
	start(t, "limits: {name: a, "+csv+"deny: true, shadow: true}").admits(1, "GET /a.CSV")
	start(t, "limits: {name: a, allow: 1/day}\nupstream: {"+csv+"headers: {x-slow: b}}").
		refuses(2, "GET /a.CSV", "ambiguous_path").admits(1, "GET /a.csv")
	start(t, `limits: {name: a, cost: "path == '/export' ? 9 : 1", allow: 9/day}`).refuses(1, "GET /Export", "ambiguous_path")
	start(t, `limits: [{name: a, per: path, allow: 1/day}, {name: b, route: /search, allow: 1/day}]`).admits(1, "GET /wiki/Search")
	start(t, `limits: [{name: a, when: "path == '/feed'", deny: true}, {name: b, route: /feed.xml, allow: 1/day}]`).
		admits(1, "GET /feed.xml")
	start(t, `limits: [{name: a, when: "path == '/feed'", deny: true}, {name: b, when: "path != '/feed.xml'", allow: 1/day}]`).
		refuses(1, "GET /feed.xml", "ambiguous_path")
	start(t, `limits: {name: a, when: "!path.startsWith('/static')", deny: true}`).admits(1, "GET /static.css").admits(1, "GET /static/A.css")
}

func TestAPathThatMissesAnExemptingTestIsCounted(t *testing.T) {
	const pages = `{name: a, when: "!path.matches('[.](js|jpg)$') && path != '/health'", allow: 1/day}`
	for _, spelling := range []string{"GET /app.js.map", "GET /IMG_1.JPG", "GET /Health", "GET /health.json"} {
		start(t, "limits: "+pages).admits(1, spelling).refuses(1, spelling, "a").admits(1, "GET /app.js")
		// Here the request could gain by missing the second entry.
		start(t, "limits: {first: ["+pages+", {name: b, deny: true}]}").refuses(1, spelling, "ambiguous_path")
	}
}

func TestNoSpellingOfAPathEscapesWhatTheUpstreamIsTold(t *testing.T) {
	for _, gives := range []string{
		`body: {max_tokens: "path.startsWith('/free') ? 100 : 4000"}`,
		`headers: {x-free: "${path.startsWith('/free')}"}`,
	} {
		start(t, "bodies: {routes: POST /**}\nlimits: {name: a, allow: 9/day}\nupstream: {route: POST /**, "+gives+"}").
			refuses(1, "POST /Free/chat | body {}", "ambiguous_path").admits(1, "POST /free/chat | body {}").admits(1, "GET /Free/chat")
	}
}

func TestNestedTestsOfThePathTakeLittleWork(t *testing.T) {
	subject := "path"
	for i := range 25 {
		subject = fmt.Sprintf("(%s == '/A%d' ? '/z' : path)", subject, i)
	}
	l := start(t, `limits: {name: a, when: "`+subject+` == '/b'", deny: true}`).admits(1, "GET /X.json").refuses(1, "GET /b", "a")
	if redacted := redact.ForRecording(l.policy, "key", request("GET /hush.json")); strings.Contains(redacted.Path, "hush") {
		t.Errorf("the path is recorded as %s", redacted.Path)
	}
}

func TestAPolicyThatLooksForTwoSpellingsSaysWhatEachMeans(t *testing.T) {
	policy := func(one, other string) string {
		return `limits:
  - {name: a, route: "/m/{model}", when: "` + one + `", deny: true}
  - {name: b, route: ["/m/{model}", "/n/{name}"], when: "` + other + `", allow: 1/day}`
	}
	for _, c := range []struct{ one, other, path string }{
		{"params.model == 'gpt-4'", "params.model in ['gpt-4.1']", "/m/gpt-4.1"},
		{"path.endsWith('.tar')", "path.endsWith('.tar.gz')", "/m/a.tar.gz"},
		{"path.startsWith('/m/a')", "path.startsWith('/m/A')", "/m/A1"},
	} {
		start(t, policy(c.one, c.other)).admits(1, "GET "+c.path).refuses(1, "GET "+c.path, "b")
	}
	for _, other := range []string{"params.name == 'a.csv'", "params.model.endsWith('.csv')", "params.model != 'a.csv'"} {
		start(t, policy("params.model == 'a'", other)).refuses(1, "GET /m/a.csv", "ambiguous_path")
	}
	start(t, policy("path.endsWith('/a')", "path.endsWith('.csv')")).refuses(1, "GET /m/a.csv", "ambiguous_path")
}

func TestATestOfTheMethodFollowsTheRulesOfARoute(t *testing.T) {
	for _, when := range []string{
		"method == 'GET'", "verb in reads", "!(method != 'GET')", "method.lowerAscii() == 'get'", "method.matches('^(GET|PUT)$')",
		"method in {'GET': 1}", "method + ' ' + path == 'GET /a'", "path + ' ' + method in ['/a GET', '/head GET']",
	} {
		start(t, "let: {verb: method, reads: \"['GET', 'PUT']\"}\n"+`limits: {name: a, when: "`+when+`", allow: 1/day}`).
			admits(1, "GET /a").refuses(1, "HEAD /a", "a").admits(2, "POST /a").admits(1, "POST /a?_method=DELETE").
			refuses(1, "POST /a?_method=get", "ambiguous_path").refuses(1, "POST /a | x-http-method-override: GET", "ambiguous_path")
	}
	start(t, `limits: {name: a, cost: "method == 'GET' ? 2 : method == 'HEAD' ? 1 : 0", allow: 2/day}`).
		admits(2, "HEAD /").refuses(1, "HEAD /", "a")
	start(t, `limits: {name: a, cost: "{'GET': path == '/a' ? 2 : 1}[method]", allow: 2/day}`).refuses(1, "HEAD /A", "ambiguous_path")
	const get, head = `{name: a, when: reading, allow: 9/day}`, `{name: b, when: "method == 'HEAD'", allow: 1/day}`
	const reading = `let: {reading: "method == 'GET'"}` + "\n"
	loads(t, reading+"limits: {first: ["+get+", "+head+"]}", "this is for HEAD")
	for _, reachable := range []string{"method != 'HEAD'", "method in ['HEAD', 'OPTIONS']"} {
		loads(t, reading+"limits: {first: ["+get+`, {name: b, when: "`+reachable+`", allow: 1/day}]}`, "")
	}
	loads(t, reading+"limits: {first: [{name: a, host: a.example, when: reading, allow: 9/day}, "+head+"]}", "")
	start(t, reading+"limits: {first: ["+head+", "+get+"]}").admits(1, "HEAD /").refuses(1, "HEAD /", "b")
	start(t, reading+`limits: {name: a, cost: "reading ? 5 : method == 'HEAD' ? 0 : 1", allow: 5/day}`).admits(3, "HEAD /")
	charged := start(t, reading+`limits: {name: a, cost: 0, charge: "reading ? 5 : 0", allow: 5/day}`)
	charged.ends(charged.decide(request("HEAD /")), 200).refuses(1, "HEAD /", "a")
	start(t, `
limits:
  - {name: a, when: "method == 'GET' && has(query.head)", deny: true}
  - {name: b, when: "method != 'GET' && method != 'HEAD'", allow: 9/day}
  - {name: c, when: "method == 'HEAD'", allow: 9/day}`).refuses(1, "HEAD /?head=x", "a")
	start(t, `limits: {name: a, route: /search, when: "method == 'POST'", allow: 1/day}`).admits(2, "POST /profile?_method=PATCH").
		admits(1, "POST /search?_method=PATCH").refuses(1, "POST /search", "a")
	start(t, `limits: {name: a, cost: "method in ['POST', 'PATCH'] ? 5 : 1", allow: 9/day}`).admits(1, "POST /?_method=PATCH")
	start(t, `limits: {name: a, when: "method != 'POST'", deny: true}`).refuses(1, "POST /?_method=DELETE", "ambiguous_path")
	start(t, `limits: {name: a, when: "method == 'GET'", deny: true}`).refuses(1, "POST /?_method=HEAD", "ambiguous_path")
	start(t, `limits: {name: a, when: "method == 'DELETE'", deny: true, shadow: true}`).admits(1, "POST /?_method=DELETE")
}

func TestALineBreakAfterARoute(t *testing.T) {
	const limits = `
limits: [{name: login, route: POST /login, allow: 1/day}, {name: b, route: "/users/{id}", per: params.id, allow: 1/day}]`
	for _, paths := range []string{"", "paths: {format_suffix: true}", "paths: {format_suffix: false}"} {
		start(t, paths+limits).refuses(1, "POST /login%0A", "ambiguous_path").
			refuses(1, "POST /login/%0a?a=1", "ambiguous_path").refuses(1, "GET /users/1%0A", "ambiguous_path").
			admits(1, "POST /other%0A").admits(1, "GET /users/a%0Ab").admits(1, "POST /login?text=a%0A")
	}
	start(t, "paths: {final_newline: text}"+limits).admits(2, "POST /login%0A")
}

func TestAnotherSpellingOfAnExemptPathIsCounted(t *testing.T) {
	for _, spelling := range []string{"GET /Health", "GET /health.json"} {
		start(t, "limits: {except: /health, first: {name: a, allow: 1/day}}").
			admits(1, spelling).refuses(1, spelling, "a").admits(1, "GET /health")

		// In these, a request could gain by missing the route.
		for _, limits := range []string{
			"[{name: a, except: /health, allow: 9/day}, {name: b, route: /health, allow: 1/day}]",
			"{first: [{limits: {name: a, except: /health, allow: 9/day}}, {name: b, allow: 1/day}]}",
			"{name: a, allow: 1/day, otherwise: {name: b, except: /health, allow: 9/day}}",
			"{name: a, allow: 1/day}\nupstream: {except: /health, headers: {x-a: b}}",
		} {
			start(t, "limits: "+limits).refuses(1, spelling, "ambiguous_path")
		}
	}
}

func TestACountPerPathFollowsTheUpstreamsReading(t *testing.T) {
	const limit = "limits: {name: a, per: path, allow: 1/day}"
	start(t, limit).admits(1, "GET /a").refuses(1, "GET /a/", "a").refuses(1, "GET //./%61?b", "a")
	start(t, "paths: {ignore_case: true, format_suffix: true}\n"+limit).admits(1, "GET /a").refuses(1, "GET /A.json/", "a")
}

func TestAMethodOverrideInABodyThatIsRead(t *testing.T) {
	const form = "POST /items/1 | content-type: application/x-www-form-urlencoded | body "
	start(t, `
bodies: {routes: POST /items/*}
limits: [{name: a, route: DELETE /items/*, allow: 1/day}, {name: b, cost: body.bytes(), allow: 1kB/day}]`).
		refuses(1, form+"a=1&_method=delete", "ambiguous_path").refuses(1, "POST /items/1 | body _method=DELETE", "ambiguous_path").
		admits(1, form+"a=_method").admits(1, `POST /items/1 | content-type: application/json | body {"a":"&_method=DELETE&"}`)
}

func TestAKnownKeyBesideOtherWords(t *testing.T) {
	const policy = `
tables: {keys: {secret: true, fields: {n: int}}}
limits: {name: a, when: "has(keys[bearer].id)", allow: 2/day}`
	const rows = "keys: {k: {n: 1}, two words: {n: 1}}"
	start(t, "whole_token: true"+policy, rows).admits(3, "GET / | authorization: Bearer k junk").
		refuses(1, "GET / | authorization: Bearer k,junk", "ambiguous_credentials")

	l := start(t, policy, rows)
	for _, token := range []string{"k junk", "junk\tk", "k junk,Bearer other"} {
		l.refuses(1, "GET / | authorization: Bearer "+token, "ambiguous_credentials")
	}
	l.admits(3, "GET / | authorization: Bearer made up").admits(3, "GET / | authorization: Other k junk").
		admits(2, "GET / | authorization: Bearer  k").refuses(1, "GET / | authorization: Bearer two words", "a")
}

func TestMethodOverrides(t *testing.T) {
	l := start(t, "limits: [{name: a, route: DELETE /items/*, allow: 1/day}, {name: b, route: /notes, allow: 9/day}]")
	for _, override := range []string{
		"?_method=DELETE", "?a=1&%5Fmethod=delete", "?.method=DELETE", " | x-http-method-override: DELETE", " | x-http-method: POST, delete", " | x-method-override: DELETE",
	} {
		l.refuses(1, "POST /items/1"+override, "ambiguous_path").admits(1, "POST /notes"+override).admits(1, "GET /items/1"+override)
	}
	l.admits(2, "POST /items/1?_method=PUT")
}

func TestQueryKeysInOtherSpellings(t *testing.T) {
	l := start(t, `limits: {name: a, cost: "int(query.?per_page.orValue('1'))", allow: 100/day}`)
	for _, query := range []string{"PER_PAGE=9", "per_page=1&Per_page=9", "per_page[]=9", "per_page%5B0%5D=9", "per.page=9", "+per_page=9", "a=1;per_page=9"} {
		l.refuses(1, "GET /?"+query, "invalid_request")
	}
	l.admits(1, "GET /?per_page=9&per_pages=1&a=b;c&")
	start(t, "limits: {name: a, per: [query.n, query.N], allow: 1/day}").admits(1, "GET /?n=1").admits(1, "GET /?N=1")
}

const mailPolicy = `
bodies: {routes: [POST /send, POST /attach], multipart: POST /attach}
limits: {name: recipients, cost: "max(body.to.count() + body.more.tasks.count(), 1)", allow: 2/day}`

func TestBodiesThatUpstreamsReadDifferently(t *testing.T) {
	l := start(t, mailPolicy)
	for _, rest := range []string{
		`body {"TO":[1,2,3]}`,
		`body {"to":[1],"\u0054o":[1,2,3]}`,
		`body {"more":{"taſks":[1,2,3]}}`,
		`body {"to":[1,2,3],"to":[]}`,
		`body {"more":{"tasks":[1,2,3]},"more":{}}`,
		`body {"to":[1,2,3]} x`,
		"body \ufeff" + `{"to":[1,2,3]}`,
		"body {\x00}\x00",
		"content-encoding: gzip | body \x1f\x8b\x08",
		`content-type: multipart/form-data; boundary=x | body {"to":[1,2,3]}`,
		`content-type: application/json; Charset="UTF-7" | body {"+AHQAbw-":[1,2,3]}`,
		`content-type: application/x-www-form-urlencoded | body {"a":"&to[]=1&to[]=2&to[]=3&"}`,
	} {
		l.refuses(1, "POST /send | "+rest, "invalid_request")
	}
	l.refuses(1, `POST /send | content-type: application/json; charset=UTF-8 | body {"to":[1,2,3],"to":[1,2,3],"a":1,"A":2,"a":3}`, "recipients")
	l.refuses(1, `POST /send | content-type: application/x-www-form-urlencoded | body {"to":[1,2,3],"a":"?b=1&c=2"}`, "recipients")
	l.admits(1, "POST /attach | content-type: multipart/form-data; boundary=x")

	start(t, "bodies: {routes: /a}\nlimits: {name: a, cost: body.n.integer() + body.N.integer(), allow: 2/day}").
		admits(1, `POST /a | body {"n":1,"N":1}`).refuses(1, `POST /a | body {"N":1}`, "a")
	start(t, "bodies: {routes: /a, repeated_keys: last}\nlimits: {name: a, cost: body.n.integer(), allow: 2/day}").
		refuses(1, `POST /a | body {"n":1,"n":3}`, "a").admits(1, `POST /a | body {"n":3,"n":1}`)
	start(t, "bodies: {routes: /a}\nlimits: {name: a, cost: body.bytes(), allow: 2/day, shadow: true}").
		admits(1, "POST /a | content-type: multipart/form-data")
}

func TestAJSONValueOfAnotherTypeIsNotZero(t *testing.T) {
	l := start(t, `bodies: {routes: /a}
limits: {name: a, cost: "body.n.integer() + ceil(body.x.number()) + (body.big.isTrue() ? 9 : 0)", allow: 2/day}`)
	for _, body := range []string{`{"n":"1000"}`, `{"n":[1000]}`, `{"x":"1e3"}`, `{"big":"true"}`, `{"big":1}`} {
		l.refuses(1, "POST /a | body "+body, "invalid_request")
	}
	l.admits(3, `POST /a | body {"n":null,"big":false}`).refuses(1, `POST /a | body {"big":true}`, "a")
}

func TestNoLimitIsDodgedByLeavingOutTheLength(t *testing.T) {
	for _, limit := range []string{
		"{name: a, route: /up, when: content_length > 100, deny: true}",
		"{when: content_length > 100, limits: {name: a, route: /up, deny: true}}",
		`{name: a, route: /up, allow: "(content_length > 100 ? 0 : 9) / day"}`,
	} {
		start(t, "limits: "+limit).refuses(1, "POST /up", "length_required").refuses(1, "POST /up | content-length: 101", "a").
			admits(1, "POST /up | content-length: 100").admits(1, "GET /up").admits(1, "POST /other").
			refuses(1, "DELETE /up | x-turnike-body-follows: true", "length_required")
	}
	start(t, `limits: {name: a, when: "'content-length' in headers && content_length > 100", deny: true}`).admits(1, "POST /up")
}

func TestHeadPassesAConfigThatSendsOnlyTheBodyOfGet(t *testing.T) {
	l := start(t, "bodies: {routes: GET /q}\nlimits: {name: a, cost: body.n.integer() + 1, allow: 9/day}")
	for method, want := range map[string]bool{"HEAD": true, "GET": false} {
		req := request(method + " /q")
		req.Body = model.Body{State: model.BodyUnread}
		req.Proxy = &model.Proxy{
			AllOf: []model.FactKind{model.FactMethod, model.FactPath, model.FactHeader, model.FactBody},
		}
		var decision model.Decision
		l.must(l.engine.Decide(t.Context(), req, l.now.UnixMilli(), &decision))
		if decision.Allowed != want {
			t.Errorf("%s with no body sent: allowed is %t, want %t", method, decision.Allowed, want)
		}
	}
}
