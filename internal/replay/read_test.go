package replay

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/recording/redact"
	"github.com/turnike/turnike/internal/replay/accesslog"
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

// read returns the sorted lines of a file, whose sorter spills to disk after chunkSize bytes.
func read(text string, chunkSize int) (lines []*Line, r *Reader, err error) {
	r, _ = NewReader(accesslog.Config{})
	r.sorter.chunkSize = chunkSize
	err = r.Read("t.jsonl", strings.NewReader(text))
	if err == nil {
		for line := range r.Lines() {
			lines = append(lines, new(*line))
		}
	}
	return lines, r, errors.Join(err, r.Close())
}

func mustRead(t testing.TB, text string) []*Line {
	t.Helper()
	lines, _, err := read(text, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestSortingThroughAFileIsStableAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	var text strings.Builder
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 3000 {
		fmt.Fprintf(&text, `{"start_time":"2026-10-24T12:00:%02dZ","release":"%d"}`+"\n", random.IntN(60), i+1)
	}
	lines, r, err := read(text.String(), 2000)
	sorted := slices.IsSortedFunc(lines, func(a, b *Line) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.Number-b.Number) })
	left, _ := os.ReadDir(dir)
	if err != nil || !sorted || len(r.sorter.runs) < 20 || len(left) > 0 || len(lines) != 3000 || !reflect.DeepEqual(lines, mustRead(t, text.String())) {
		t.Errorf("%v: %d lines in %d runs, sorted %v, leaving %v", err, len(lines), len(r.sorter.runs), sorted, left)
	}
	t.Setenv("TMPDIR", dir+"/absent")
	if _, _, err := read(text.String(), 2000); !strings.Contains(fmt.Sprint(err), "set TMPDIR") {
		t.Errorf("with no folder: %v", err)
	}
}

// A field that is added to Line or to model.Request fails this test until the codec has it.
func TestCodecKeepsEveryField(t *testing.T) {
	var fill func(v reflect.Value)
	n := 0
	fill = func(v reflect.Value) {
		n++
		switch v.Addr().Interface().(type) {
		case *netip.Addr:
			v.Set(reflect.ValueOf(netip.MustParseAddr("::ffff:192.0.2.1")))
		case **model.Proxy: // A line has its wiring in Facts.
		case *model.Secrets:
			v.Set(reflect.ValueOf(redact.Secrets{"a": "b", "c": "d"}))
		default:
			switch v.Kind() {
			case reflect.Struct:
				for _, field := range v.Fields() {
					fill(field)
				}
			case reflect.Pointer:
				v.Set(reflect.New(v.Type().Elem()))
				fill(v.Elem())
			case reflect.Slice:
				v.Set(reflect.MakeSlice(v.Type(), 2, 2))
				fill(v.Index(0))
				fill(v.Index(1))
			case reflect.String:
				v.SetString(fmt.Sprint("\xff", n))
			case reflect.Bool:
				v.SetBool(true)
			default:
				v.Set(reflect.ValueOf(-n).Convert(v.Type()))
			}
		}
	}
	var want Line
	fill(reflect.ValueOf(&want).Elem())
	var codec lineCodec
	got := codec.decodeLine(codec.appendLine(nil, &want))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestDamageInLogsAndRecordingsIsCountedAndNamed(t *testing.T) {
	const release = `{"recording":1,"start_time":"2026-10-24T12:00:00Z","domain":"d","release":"a","later":1}`
	const logged = `[2026-10-24T12:00:00.000Z] "GET /SECRET HTTP/1.1" 200 - 0 2 3 1 "192.0.2.1" "curl" "id" "h" "10.0.0.1:80"`
	long := strings.Repeat("x", jsonapi.MaxSize+2) + "\n"
	for text, want := range map[string]string{
		release + "\n" + release[:40] + "\n" + release[:5] + "\n" + `{"recording":1,"start_time":"2026-10-24T12:00:00Z","dropped":7}`: "1 7 2 the recorded line is cut short or damaged (t.jsonl:2, t.jsonl:3)",
		release[9:] + "\n" + release:         "1 0 1 not a recorded line (t.jsonl:1)",
		long + logged + "\n" + long + logged: "2 0 1 the line is longer than 4 MiB (t.jsonl:3) 1 not an access log's line (t.jsonl:1)",
		release + "\n" + long + release:      "2 0 1 the line is longer than 4 MiB (t.jsonl:2)",
		release + "\n" + release[9:]:         "1 0 1 the recorded line is cut short or damaged (t.jsonl:2)",
		`{"domain":"d","recording":1,"release":"a","start_time":"2026-10-24T12:00:00Z"}`: "1 0",
		strings.Repeat("starting\n", 30) + `{"level":"info","time":"now"}` + "\n" + logged + "\n" + logged[:70] + "\n" + strings.Replace(logged, "2026-10-24", "2026-99-24", 1): "1 0 " +
			"1 not in a default format of Envoy, Istio or nginx, or in that of --text-format (t.jsonl:33) 1 start_time must be an RFC 3339 time with its zone, such as 2026-10-24T12:49:47.000Z (t.jsonl:34) " +
			"31 not an access log's line (t.jsonl:1, t.jsonl:2, t.jsonl:3, …)",
	} {
		lines, r, err := read(text, 1<<20)
		if got := strings.Join(strings.Fields(fmt.Sprintln(len(lines), r.Dropped, r.Unreadable, r.Ignored)), " "); err != nil || got != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
	if _, _, err := read(strings.Replace(release, ":1,", ":2,", 1), 1<<20); !strings.Contains(fmt.Sprint(err), "t.jsonl:1: the recording is of version 2") {
		t.Errorf("a newer recording gives %v", err)
	}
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
		want[i].File = "t.jsonl"
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("got  %+v\nwant %+v", got[i], want[i])
		}
	}
	own := got[3].Request
	own.Proxy = &got[3].Facts.Proxy
	if own.Descriptors[0].Hits != -2 || own.Address.String() != "198.51.100.7" || own.Proxy.Sends(model.Fact{Kind: model.FactPath}) {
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
		request + `,"headers":{"a":"` + "SECRET\u00a0x" + `"}}`:                "headers holds a no-break space",
		request + `,"host":"` + "SECRETe\u0301" + `"}`:                         "host holds an accent",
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
		strings.Repeat("x", jsonapi.MaxSize+10):                                "longer than 4 MiB",
	} {
		_, _, err := read(request+"}\n\n"+line+"\n", 1<<20)
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "t.jsonl:3: ") || !strings.Contains(text, want) || strings.Contains(text, "SECRET") {
			t.Errorf("%.150s\n got %.300s\nwant %s", line, text, want)
		}
	}
}

func TestBadFiles(t *testing.T) {
	whole := gzipped(sample)
	for text, want := range map[string]string{whole[:len(whole)-9]: "unexpected EOF", sample + strings.Repeat("x\n", 99): "stopped reading after 20 bad lines", "{}\r{}": "carriage return alone", "192.0.2.1 -\r192.0.2.1 -": "carriage return alone"} {
		if _, _, err := read(text, 1<<20); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add(gzipped(sample))
	for _, name := range []string{"recordings/format-1.jsonl", "logs/istio.log", "logs/envoy-gateway.json", "logs/turnike.log"} {
		text, err := os.ReadFile("../../testdata/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text[max(len(text)-2500, 0):]))
	}
	f.Add(request + `,"headers":{"a":["b"],"A":"c"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		lines, _, err := read(text, 1<<20)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "t.jsonl:") {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		var last int64
		for _, line := range lines {
			if line.Start+line.Delay < last || line.Duration < 0 || line.Outcome.BytesReceived < 0 {
				t.Fatalf("%+v comes after %d", line, last)
			}
			last = line.Start + line.Delay
		}
	})
}

func TestEmptyTrafficIsAnError(t *testing.T) {
	_, r, _ := read(" \n", 1<<20)
	if err := r.Check(); !strings.Contains(fmt.Sprint(err), "the traffic is empty") {
		t.Errorf("got %v", err)
	}
}

func TestABodyOrAnEscapeMayHoldAnyCharacter(t *testing.T) {
	got := mustRead(t, request+`,"headers":{"a":"x\u00a0y"},"body":"`+"e\u0301\u00a0"+`"}`)[0].Request
	if got.Headers.Get("a") != "x\u00a0y" || got.Body.Text != "e\u0301\u00a0" {
		t.Errorf("got %+v", got)
	}
}
