package accesslog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/model"
)

const (
	envoyLine = `[T] "GET /a?b=%22 HTTP/1.1" 201 - 5 2 30 1 "192.0.2.1, 192.0.2.2" "a "b" c" "id" "h" "10.0.0.1:80"`
	istioLine = `[T] "GET /a HTTP/2" 408 DPE request_overall_timeout - "TLS error: 1 2" 5 2 30 - "192.0.2.1" "-" "id" "h" "-" inbound|80|| - 10.0.0.1:80 [2001:db8::1]:5 - default`
)

const nginxLine = `198.51.100.7 - - [03/Mar/2026:09:15:01 +0000] "POST /login HTTP/1.1" 200 512 "-" "demo/1.0"`

var needs = []*model.Needs{{
	Facts:    []model.Fact{{Kind: model.FactHeader, Name: "user-agent"}, {Kind: model.FactHeader, Name: "x-api-key"}, {Kind: model.FactResponseHeader, Name: "x-id"}},
	Identity: []model.Identity{{Name: "sub"}},
}}

// parseAndDescribe returns the entry of a line as text, or else the error.
func parseAndDescribe(c Config, line string) string {
	c.Needs = needs
	var e Entry
	p, err := New(c)
	if err == nil {
		err = p.Parse(line, &e)
	}
	if err != nil {
		return err.Error()
	}
	r := e.Request
	return fmt.Sprintf("%s %s %s %s %s %v %v %v | {%d %v %d} %v %v | %v", e.StartTime, r.Method, r.Host, r.Path, r.Address, r.Headers, r.Identity, r.Descriptors,
		e.Outcome.Status, e.Outcome.Headers, e.Outcome.BytesReceived, e.Duration, e.Limited, e.Facts.Proxy.Facts)
}

func TestAnNginxUserCanHaveAnyText(t *testing.T) {
	config := Config{Map: []string{"identity.sub=remote_user"}}
	plain, err := New(Config{Needs: needs})
	if err != nil {
		t.Fatal(err)
	}
	for _, user := range []string{"ann", "ann smith", " ann ", "ann [ops] smith", "a - b [", `a] \x22GET`, "a | b"} {
		for _, prefix := range []string{"", "web-1  | ", "Mar  3 09:15:01 edge nginx: "} {
			line := prefix + strings.Replace(nginxLine, "198.51.100.7 - -", "2001:db8::1 - "+user, 1)
			if !plain.Claims(line) {
				t.Errorf("%s is not taken for an access log's line", line)
			}
			want := "2026-03-03T09:15:01Z POST  /login 2001:db8::1 [{user-agent demo/1.0}] [{sub " + strings.ReplaceAll(user, `\x22`, `"`) + "}]"
			if got := parseAndDescribe(config, line); !strings.HasPrefix(got, want) {
				t.Errorf("%s\n got %s\nwant %s", line, got, want)
			}
		}
	}
}

func TestNginxEscapesAreDecoded(t *testing.T) {
	line := strings.Replace(nginxLine, "/login", `/caf\xC3\xA9\x5Cx41`, 1)
	if got := parseAndDescribe(Config{}, line); !strings.Contains(got, ` /café\x41 `) {
		t.Errorf("got %s", got)
	}
}

func TestLines(t *testing.T) {
	withTime := func(line string) string { return strings.Replace(line, "[T]", "[2026-10-24T12:00:00Z]", 1) }
	for _, c := range []struct {
		config     Config
		line, want string
	}{
		{Config{}, envoyLine, `T GET h /a?b=%22 192.0.2.2 [{user-agent a "b" c}] [] [] | {201 [] 5} 30 false | [an end report the method the path the host the client's address the request header user-agent]`},
		{Config{TrustedHops: 1}, envoyLine, " 192.0.2.1 "},
		{Config{TrustedHops: 2}, envoyLine, " 192.0.2.2 "},
		{Config{}, strings.Replace(envoyLine, "192.0.2.1, 192.0.2.2", "-", 1), "the host the request header"},
		{Config{}, strings.Replace(envoyLine, "192.0.2.2", "SECRET", 1), "not an IP address"},
		{Config{}, strings.Replace(envoyLine, "201 -", "429 UF,RL", 1), "30 true"},
		{Config{}, strings.Replace(envoyLine, "201 -", "503 RLSE", 1), "30 false"},
		{Config{}, strings.Replace(envoyLine, "GET /a?b=%22 HTTP/1.1", "- - -", 1), ErrNotHTTP.Error()},
		{Config{}, withTime(envoyLine) + ` "SECRET"`, "not in a default format"},
		{Config{}, withTime(envoyLine) + ` SECRET`, "not in a default format"},
		{Config{}, withTime(istioLine) + ` SECRET`, "not in a default format"},
		{Config{}, "[pod/a/b] 2026-10-24T12:00:01.1Z " + envoyLine, "T GET h"},
		{Config{}, "2026-10-24T12:00:01.1Z stdout F " + envoyLine, "T GET h"},
		{Config{}, "envoy-1  | " + envoyLine, "T GET h"},
		{Config{}, "\x1b[36menvoy-1  | \x1b[0m2026-10-24T12:00:01.1Z " + envoyLine, "T GET h"},
		{Config{}, "Mar  3 09:15:01 edge envoy[812]: " + envoyLine, "T GET h"},
		{Config{}, "févr. 03 09:15:01 edge envoy[812]: " + envoyLine, "T GET h"},
		{Config{}, "3月 03 09:15:01 edge envoy[812]: " + envoyLine, "T GET h"},
		{Config{}, "Sal 2026-03-03 09:15:01 +03 edge envoy[812]: " + envoyLine, "T GET h"},
		{Config{}, "2026-03-03T09:15:01+0000 edge nginx: " + nginxLine, "Z POST  /login 198.51.100.7"},
		{Config{}, `web | {"method":"GET","path":"/a"}`, " GET  /a"},
		{Config{}, `{"log":"{\"method\":\"GET\"}\n","stream":"stdout"}`, " GET "},
		{Config{}, `{"__CURSOR":"s","MESSAGE":"{\"method\":\"GET\"}"}`, " GET "},
		{Config{TextFormat: "%REQ(:METHOD)% | %PATH%"}, "GET | /a", " GET  /a "},
		{Config{TextFormat: "%REQ(:METHOD)% | %PATH%"}, "web-1 | GET | /a", " GET  /a "},
		{Config{}, nginxLine, "2026-03-03T09:15:01Z POST  /login 198.51.100.7 [{user-agent demo/1.0}]"},
		{Config{}, nginxLine + ` "192.0.2.1, 192.0.2.2"`, "198.51.100.7 [{user-agent demo/1.0}]"},
		{Config{}, nginxLine + " 96 2.004 [shop-80] [] 10.0.0.1:80, 10.0.0.2:80 0, 512 1.0, 1.0 502, 200 id", "09:14:59Z POST  /login 198.51.100.7 [{user-agent demo/1.0}] [] [] | {200 [] 0} 2004 false | [an end report"},
		{Config{}, strings.Replace(envoyLine, "/a?b", "https://SECRET@shop.example/a?b", 1), "T GET shop.example /a?b=%22 "},
		{Config{}, strings.Replace(nginxLine, "/login", "HTTP://shop.example?a", 1), "POST shop.example /?a "},
		{Config{TextFormat: "[%START_TIME(%Y/%m/%dT%H:%M:%S%z)%] %PATH%"}, "[2026/03/03T09:15:01+0100] /a", "2026-03-03T09:15:01+01:00   /a"},
		{Config{TextFormat: "%START_TIME(%F %T.%9f)% %PATH%"}, "2026-03-03 09:15:01.123456789 /a", "2026-03-03T09:15:01.123456Z   /a"},
		{Config{TextFormat: "%PATH% %START_TIME(%d %b %Y %H:%M:%E3S%Ez)%"}, "/a 03 Mar 2026 09:15:01.250+02:00", "2026-03-03T09:15:01.25+02:00"},
		{Config{TextFormat: "%START_TIME(%s%3f)% %PATH%"}, "1772529301250 /a", "2026-03-03T09:15:01.25Z"},
		{Config{TextFormat: "%START_TIME(%s)% %PATH%"}, "SECRET /a", "does not have the layout"},
		{Config{}, `{"start_time":"2026/03/03T09:15:01+0000","method":"GET"}`, "2026-03-03T09:15:01Z"},
		{Config{}, `{"start_time":1772529301,"method":"GET"}`, "2026-03-03T09:15:01Z"},
		{Config{}, istioLine, "T GET h /a 2001:db8::1 [] [] [] | {0 [] 5} 30 false"},
		{Config{}, "2026-10-24T12:00:01.1Z\tinfo\tEnvoy proxy is ready", ErrOther.Error()},
		{Config{}, `{"level":"info","time":"T","msg":"ready"}`, ErrOther.Error()},
		{Config{}, `{"method":"GET","path":"/SECRET`, "not valid JSON"},
		{Config{}, `{"a":` + strings.Repeat("[", 1<<20), "not valid JSON"},
		{Config{}, `{"method":"GET","response_code":"SECRET"}`, "response_code is not a number"},
		{Config{}, `{"method":"GET","turnike_request":null}`, ErrNotAsked.Error()},
		{Config{}, `{"method":"GET","turnike_request":"{SECRET"}`, "turnike_request is damaged"},
		{Config{}, `{"start_time":"T","time":"later","method":"GET","response_code":"200","x_api_key":null}`, "T GET   invalid IP [] [] [] | {200 [] 0} 0 false | [the method the request header x-api-key]"},
		{
			Config{Map: []string{"header.X-API-Key=req.Key", "remote_address=ip", "identity.sub=who", "response.x-id=made"}},
			`{"method":"GET","req":{"Key":"k"},"ip":"192.0.2.9","client":"192.0.2.1","who":7}`,
			"192.0.2.9 [{x-api-key k}] [{sub 7}] [] | {0 [] 0} 0 false | [the method the client's address the request header x-api-key the response header x-id the identity sub=",
		},
		{
			Config{TextFormat: `%START_TIME(%Y)% %REQ(:METHOD)% <%REQ(X-Api-Key):9%> %RESP(X-Id)% %DYNAMIC_METADATA(a:B)%\n`, Map: []string{"identity.sub=%DYNAMIC_METADATA(a:B)%"}},
			"2026 GET <a b> i me", "[{x-api-key a b}] [{sub me}] [] | {0 [{x-id i}] 0}",
		},
		{Config{Descriptors: []string{"kind:=all,ip=remote_address", "k=route_name", "ua=header.user-agent"}}, istioLine, "[{[{kind all} {ip 2001:db8::1}] 1 <nil>} {[{k default}] 1 <nil>}] |"},
		{Config{Map: []string{"header.other=a"}}, "", "--map header.other=a: the policies read no such fact; the facts are: start_time,"},
		{Config{Map: []string{"path"}}, "", "write FACT=FIELD"},
		{Config{Map: []string{"path=a", "path=b"}}, "", "mapped twice"},
		{Config{Descriptors: []string{"a"}}, "", "write each entry as"},
		{Config{TextFormat: "%A%%B%"}, "", "nothing parts %A%"},
		{Config{TextFormat: "combined"}, "", "it has no operator"},
	} {
		if got := parseAndDescribe(c.config, c.line); !strings.Contains(got, c.want) || strings.Contains(got, "SECRET") {
			t.Errorf("%.200s\n got %s\nwant %s", c.line, got, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("", envoyLine)
	f.Add("", istioLine)
	f.Add("", "web | "+nginxLine)
	f.Add("%START_TIME(%s%3f)% %PATH%", "1772529301250 http://a/b")
	f.Add(`%REQ(:PATH)% "%DURATION%"`, `{"method":"GET","turnike_request":"{\"facts\":[\"path\"]}"}`)
	f.Fuzz(func(t *testing.T, format, line string) {
		var e Entry
		if p, err := New(Config{Needs: needs, TextFormat: format}); err == nil && p.Parse(line, &e) == nil && (e.Facts == nil || e.Duration < 0 || e.Outcome.Status > 999) {
			t.Errorf("got %+v", e)
		}
	})
}
