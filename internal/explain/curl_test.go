package explain

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// Arguments are parted by |. A request shows its headers but for the two that curl always sends.
var commands = map[string]string{
	"curl|http://h:8/a//b%2F?x=1#top|-sSLk|--max-time|3|-o|out": "GET h:8 /a//b%2F?x=1",
	"h?x=1|-I": "HEAD h /?x=1",
	"-sXPATCH|--url|h/a|-H|A: 1|-Ha:2|-H|Host: other":               "PATCH other /a; a: 1,2; host: other",
	"h|-d|a=1|--data-raw|@b|--data-urlencode|c=x y&":                "POST h /; content-type: application/x-www-form-urlencoded; content-length: 15; a=1&@b&c=x+y%26",
	"h|-d|@file|--data-binary|@file|-H|Content-Type:":               "POST h /; content-length: 12; a: b&a: b\r\n\n",
	"h|-d|@-|-H|Transfer-Encoding: chunked|-H|content-type: a/b":    "POST h /; transfer-encoding: chunked; content-type: a/b; piped",
	"h|--json|[1,|--json|2]|-X|PUT":                                 "PUT h /; content-type: application/json; content-length: 5; [1,2]",
	"h/a?k=1|-G|-d|q=2|--data-urlencode|r@file":                     "GET h /a?k=1&q=2&r=a%3A+b%0D%0A%0A",
	"h/a|--url-query|q=x y":                                         "GET h /a?q=x+y",
	"h/a|-T|file":                                                   "PUT h /a; content-length: 7; a: b\r\n\n",
	"h|-u|me:pw|-b|a=1|-b|b=2|-e|http://r/|-H|@file":                "GET h /; authorization: Basic bWU6cHc=; cookie: a=1; b=2; referer: http://r/; a: b",
	"http://me:p%40w@h/":                                            "GET h /; authorization: Basic bWU6cEB3",
	"h|--oauth2-bearer|t|-H|Authorization: Bot u|-H|Empty;|-A|mine": "GET h /; user-agent: mine; authorization: Bot u",
}

func parse(t *testing.T, command string) (string, error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("file", []byte("a: b\r\n\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := Curl(strings.Split(command, "|"), strings.NewReader("piped"))
	parts := []string{fmt.Sprint(r.Method, " ", r.Host, " ", r.Path)}
	for _, h := range r.Headers {
		if h.Name != "accept" && h.Value != "curl" {
			parts = append(parts, h.Name+": "+h.Value)
		}
	}
	if r.Body != nil {
		parts = append(parts, *r.Body)
	}
	return strings.Join(parts, "; "), err
}

func TestCurl(t *testing.T) {
	for command, want := range commands {
		if got, err := parse(t, command); got != want || err != nil {
			t.Errorf("%s:\ngot  %q, %v\nwant %q", command, got, err, want)
		}
	}
	if got, err := parse(t, "/a|-F|x=1|-F|f=@file;type=a/b"); err != nil || !strings.HasPrefix(got, "POST  /a; content-type: multipart/form-data; boundary=") || !strings.Contains(got, "a: b") {
		t.Errorf("a form gives %q, %v", got, err)
	}
}

func TestCurlErrorsNameTheCauseAndNoValue(t *testing.T) {
	for command, want := range map[string]string{
		"curl":                   "needs a URL",
		"h|hush":                 "two URLs",
		"h|--aws-sigv4=hush":     `"--aws-sigv4" is not among`,
		"h|-sKhush":              `"-K" is not among`,
		"h|--json":               "own flags go before",
		"h|-H|Bearer hush":       "Name: value",
		"h|-b|hush":              "file of cookies",
		"h|-d|@gone":             "open gone",
		"h|-F|a=hush|-d|hush":    "both a form and data",
		"h|-d|hush|-F|name=hush": "no data beside it",
	} {
		if _, err := parse(t, command); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", command, err)
		}
	}
}

func FuzzCurl(f *testing.F) {
	for command := range commands {
		f.Add(command)
	}
	f.Chdir(f.TempDir())
	f.Fuzz(func(t *testing.T, command string) {
		args := strings.Split(strings.ReplaceAll(command, "/", ""), "|") // So that it names no file outside the folder.
		before := slices.Clone(args)
		if r, err := Curl(args, strings.NewReader("")); err == nil && (r.Method == "" || r.Path[0] != '/') || !slices.Equal(args, before) {
			t.Errorf("got %+v", r)
		}
	})
}
