package policy_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/yamlsrc"
)

var update = flag.Bool("update", false, "write the expected files anew")

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func matchFile(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got != string(read(t, path)) {
		t.Errorf("%s is out of date; if this is right, run the test with -update:\n%s", path, got)
	}
}

func TestEveryMistakeInOneRun(t *testing.T) {
	_, err := policy.Parse("mistakes.yaml", read(t, "testdata/mistakes.yaml"))
	matchFile(t, "testdata/mistakes.txt", fmt.Sprintln(err))
}

func TestFilesThatCannotBeRead(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	for text, want := range map[string]string{
		"":                                     "p.yaml:1:1: the file is empty",
		"- a":                                  "p.yaml:1:1: the file needs a map",
		"domain: a":                            "p.yaml:1:1: the file needs `limits`",
		"domain: a\nlimits: []":                "the policy has no limits",
		"domain: a\n\tlimits: x":               "p.yaml:2:1: this is not valid YAML",
		"domain: a\n---\ndomain: b":            "p.yaml:3:1: a second document",
		"domain: a\nshadow: ! true":            "p.yaml:2:9: YAML reads ! as a tag",
		"a: &a [*a]":                           "over 64 levels",
		bomb:                                   "over 1000000 values",
		"\xff\x00":                             "not valid YAML",
		strings.Repeat("#", yamlsrc.MaxSize+1): "larger than 4 MiB",
		strings.Repeat("[", 100_000):           "not valid YAML",
	} {
		if _, err := policy.Parse("p.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %.300v, want %q", text, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := read(t, "../../policies/accounts.yaml")
	want, err := policy.Parse("p.yaml", clean)
	if err != nil {
		t.Fatal(err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(string(clean))
	for name, text := range map[string]string{
		"BOM": "\uFEFF" + string(clean), "CRLF": strings.ReplaceAll(string(clean), "\n", "\r\n"), "UTF-16": utf16,
		"blank lines and markers": "\n\n---\n" + string(clean) + "\n---\n\n",
	} {
		if got, err := policy.Parse("p.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got.Needs(), want.Needs()) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFolderTellsOfEveryFile(t *testing.T) {
	dir := t.TempDir()
	const good = "domain: a\nlimits: {name: a, allow: 1/s}"
	for name, text := range map[string]string{"a.yaml": good, "b.YML": good, "c.yaml": "domain: c", ".hidden.yaml": "?", "notes.txt": "?"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err := loader.Paths{Policy: []string{dir, "missing.yaml", t.TempDir()}}.Load()
	for _, want := range []string{"b.YML:1:9: ", "a.yaml has the domain `a` too", "c.yaml:1:1: ", "missing.yaml", "holds no .yaml"} {
		if !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hidden") {
			t.Errorf("want %q in:\n%v", want, err)
		}
	}
}

// A file gives mistakes that have a place and a hint, or a policy that decides.
func FuzzPolicy(f *testing.F) {
	for _, path := range []string{"../../policies/accounts.yaml", "../../policies/plans.yaml", "../../policies/bots.yaml", "testdata/mistakes.yaml"} {
		f.Add(read(f, path), "POST /api/v1/channels/c/messages | authorization: Bot a | body {}")
	}
	f.Add([]byte("domain: a\nlimits: {name: a, descriptor: a, cost: hits * 2, bucket: {rate: 0, burst: 0}, otherwise: {name: b, cooldown: 0}}"), "[a=1]*5 + [a=1]")
	f.Fuzz(func(t *testing.T, src []byte, text string) {
		p, err := policy.Parse("p.yaml", src)
		if err != nil {
			mistakes, _ := errors.AsType[yamlsrc.Mistakes](err)
			if len(mistakes) == 0 || mistakes[0].Line < 1 || mistakes[0].Column < 1 || mistakes[0].Hint == "" || err.Error() == "" {
				t.Fatalf("got %#v", err)
			}
			return
		}
		planned, err := planner.New(p).Plan(request(strings.ReplaceAll(text, " | ip", "")), 1_800_000_000_000)
		if err != nil {
			t.Fatal(err)
		}
		program, result := planned.ProgramAndResult()
		result.Reset(program)
		step.Run(program, result)
		var d model.Decision
		planned.Render(&d)
		if d.Allowed == (d.Status != 0) {
			t.Fatalf("got %+v", d)
		}
	})
}
