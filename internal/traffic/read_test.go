package traffic

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/traffic/wire"
)

const (
	start   = `{"start_time":"2026-10-24T12:00:00Z",`
	request = start + `"method":"GET","path":"/","remote_address":"198.51.100.7"`
	sample  = `{"start_time":"2026-10-24T15:00:00.0002+03:00","method":"post","path":"/a?x=1","remote_address":"[2001:db8::1]:443","headers":{"Host":"h","X-Key":" one ","x-key":["two","three"]},"body":"é","response_code":201,"response_headers":{"X-Id":"i"},"duration":1.5,"expect":[{}]}

{"start_time":"2026-10-24T12:00:00.0001Z","event":"e","attributes":{"a":1},"peek":true,"response_code":101}
{"start_time":"2026-10-24T12:00:00.0001Z","release":"i","domain":"d"}
{"start_time":"2026-10-24T12:00:01Z","descriptors":[{"entries":[{"key":"remote_address","value":"198.51.100.7"}],"hits_addend":2,"is_negative_hits":true}]}
`
)

func mustRead(t testing.TB, text string) []*Line {
	t.Helper()
	lines, err := Read("t.jsonl", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(lines)
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestReadSortsAndConverts(t *testing.T) {
	const noon = 1792843200_000_000_000
	got := mustRead(t, sample)
	want := []*Line{
		{Number: 3, Start: noon + 100_000, Request: model.Request{Event: "e", Attributes: `{"a":1}`, Peek: true}},
		{Number: 4, Start: noon + 100_000, Release: "i", Request: model.Request{Domain: "d"}},
		{
			Number: 1, Start: noon + 200_000, Duration: 2,
			Request: model.Request{
				Method: "POST", Host: "h", Path: "/a?x=1", Address: netip.MustParseAddr("2001:db8::1"),
				Headers: model.Headers{{Name: "host", Value: "h"}, {Name: "x-key", Value: "one,two,three"}},
				Body:    model.Body{State: model.BodyRead, Text: "é"},
			},
			Outcome: model.Outcome{Status: 201, Headers: model.Headers{{Name: "x-id", Value: "i"}}, BytesReceived: 2},
		},
	}
	for i := range want {
		if want[i].File = "t.jsonl"; !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("got  %+v\nwant %+v", got[i], want[i])
		}
	}
	own := got[3].Request
	if own.Descriptors[0].Hits != -2 || own.Address.String() != "198.51.100.7" || own.Wiring.Sends(model.Fact{Kind: model.FactPath}) {
		t.Errorf("descriptors alone give %+v", own)
	}
}

func TestReadTakesFilesAsTheyAreSaved(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	exported := strings.NewReplacer("T15:00:00.0002+03:00", " 15:00:00.0002+03", "01Z", "01+0000", ":201,", ":201.0,").Replace(sample)
	for name, text := range map[string]string{"BOM and CRLF": windows, "gzip": gzipped(windows), "UTF-16": wide, "exported": exported, "no last newline": strings.TrimSpace(sample)} {
		if !reflect.DeepEqual(mustRead(t, text), mustRead(t, sample)) {
			t.Errorf("%s reads differently", name)
		}
	}
}

func TestBytesReceivedDefaults(t *testing.T) {
	for more, want := range map[string]int64{
		``: 0, `,"body":"abc"`: 3, `,"body":"abc","headers":{"Content-Length":"7"}`: 7,
		`,"body":"abc","headers":{"content-length":"-7"}`: 3, `,"headers":{"content-length":"7"},"bytes_received":0`: 0,
	} {
		if got := mustRead(t, request+more+"}")[0].Outcome; got.BytesReceived != want || got.Status != 200 {
			t.Errorf("%s: got %+v", more, got)
		}
	}
}

func TestBadLines(t *testing.T) {
	var many strings.Builder
	for i := range 300 {
		fmt.Fprintf(&many, `"h%d":"",`, i)
	}
	for line, want := range map[string]string{
		`SECRET`:                                                               "not a JSON object",
		request:                                                                "not valid JSON at byte 95: unexpected EOF",
		request + `}{}`:                                                        "not valid JSON",
		request + ",\"body\":\"SECRET\xff\"}":                                  "invalid UTF-8",
		request + `,"Headers":{"a":"SECRET"}}`:                                 `unknown key "Headers"; the keys are: start_time, domain,`,
		request + `,"path":"/SECRET"}`:                                         `the key "path" is given twice`,
		request + `,"headers":"SECRET"}`:                                       "headers must be an object",
		request + `,"headers":{"a":1}}`:                                        `the header "a" must be a string`,
		request + `,"headers":{"a":[["SECRET"]]}}`:                             `the header "a" must be a string`,
		request + `,"headers":{` + many.String() + `"z":""}}`:                  "more than 256 headers",
		request + `,"body":{"a":"SECRET"}}`:                                    "body must be a string",
		request + `,"response_code":"SECRET"}`:                                 "response_code must be a number",
		request + `,"response_code":42}`:                                       "response_code must be from 100 to 599",
		request + `,"bytes_received":-1}`:                                      "bytes_received must be a whole number from 0",
		request + `,"duration":-1}`:                                            "duration must be milliseconds",
		request + `,"event":"e"}`:                                              "an event has attributes, and no method",
		request + `,"attributes":{}}`:                                          "attributes need an event",
		request + `,"release":"SECRET"}`:                                       "a release has an id",
		start + `"release":""}`:                                                "a release has an id",
		start + `"event":"e","attributes":[]}`:                                 "attributes must be an object",
		start + `"peek":true}`:                                                 "there is nothing to decide",
		start + `"method":"GET /SECRET"}`:                                      "method must be one word",
		start + `"path":"/"}`:                                                  "method is missing",
		start + `"method":"GET"}`:                                              "path is missing",
		start + `"method":"GET","path":"SECRET"}`:                              "path must start with /",
		start + `"method":"GET","path":"/"}`:                                   "remote_address is missing",
		start + `"method":"GET","path":"/","remote_address":"SECRET"}`:         "remote_address is not an IP address",
		start + `"descriptors":[{}]}`:                                          "descriptors.0 has no entries",
		start + `"descriptors":[{"entries":[{"k":"SECRET"}]}]}`:                `unknown key "descriptors.0.entries.0.k"; the keys are: key, value`,
		start + `"descriptors":[{"entries":[{"key":"a"}],"hits_addend":-1}]}`:  "hits_addend must be from 0",
		start + `"descriptors":[{"entries":[{"key":"turnike","value":"1"}]}]}`: "kept for Turnike's own Envoy config",
		`{"release":"a"}`:                                                      "start_time is missing",
		`{"release":"a","start_time":"2026-10-24 12:00:00"}`:                   "start_time must be an RFC 3339 time",
		`{"release":"a","start_time":"0001-01-01T00:00:00Z"}`:                  "between 1970 and 2200",
		start + `"expect":` + strings.Repeat("[", 1<<20):                       "exceeded max depth",
		strings.Repeat("x", wire.MaxSize+10):                                   "longer than 4 MiB",
	} {
		_, err := Read("t.jsonl", strings.NewReader(request+"}\n\n"+line+"\n"))
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "t.jsonl:3: ") || !strings.Contains(text, want) || strings.Contains(text, "SECRET") {
			t.Errorf("%.150s\n got %.300s\nwant %s", line, text, want)
		}
	}
}

func TestBadFiles(t *testing.T) {
	whole := gzipped(sample)
	for text, want := range map[string]string{whole[:len(whole)-9]: "unexpected EOF", strings.Repeat("x\n", 99): "stopped reading after 20 bad lines"} {
		if _, err := Read("t.jsonl", strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add(gzipped(sample))
	f.Add(request + `,"headers":{"a":["b"],"A":"c"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		lines, err := Read("t.jsonl", strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "t.jsonl:") {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		var last int64
		for line := range lines {
			if line.Start < last || line.Duration < 0 || line.Outcome.BytesReceived < 0 {
				t.Fatalf("%+v comes after %d", line, last)
			}
			last = line.Start
		}
	})
}
