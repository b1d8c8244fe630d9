package directory

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func sample() *Directory {
	return New([]Schema{
		{Name: "credentials", Secret: true, Fields: []Field{{"account", String}, {"uses", Int}}},
		{Name: "accounts", Fields: []Field{{"plan", String}, {"seats", Int}, {"balance", Double}, {"paid", Bool}, {"tags", List}, {"since", Date}},
			Matched: map[string]bool{"plan": true, "tags": true}},
	})
}

func write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func hashed(id string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(id))) }

func TestEverySpellingGivesTheSameRows(t *testing.T) {
	asYAML := `# A comment.
defaults: &base {plan: 1.50, seats: 3}
credentials:
  key-1: {account: 007}

  ` + strings.ToUpper(hashed("key-2")) + `: {account: free, uses: null}
accounts:
  007:
    <<: *base
    seats: 10.0
    balance: 10
    paid: True
    tags: [a, 02, ""]
    since: 2026-01-31
  free:
`
	asJSON := `{"other": [{"x": [1, {}]}],
"credentials": {"key-\u0031": {"account": "007"}, "` + hashed("key-2") + `": {"account": "free", "uses": null}},

"accounts": {"007": {"plan": 1.50, "seats": 1e1, "balance": 10, "paid": true, "tags": ["a", "02", ""], "since": "2026-01-31"}, "free": {}}}
`
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, clean := range map[string]string{"d.yaml": asYAML, "d.JSON": asJSON, "json-as-yaml": asJSON} {
		wide, _ := utf16.String(clean)
		for saved, text := range map[string]string{"clean": clean, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": wide} {
			t.Run(name+" "+saved, func(t *testing.T) {
				d := sample()
				if err := LoadFile(write(t, name, text), d); err != nil {
					t.Fatal(err)
				}
				keys, accounts := d.Tables[0], d.Tables[1]
				a := accounts.Find(keys.Find("key-1").Text(0))
				if a.Text(0) != "1.50" || a.Int(1) != 10 || a.Double(2) != 10 || !a.Bool(3) || !slices.Equal(a.List(4), []string{"a", "02", ""}) || a.Text(5) != "2026-01-31" {
					t.Errorf("account 007 is %q", a.packed)
				}
				second := keys.Find("key-2")
				if free := accounts.Find(second.Text(0)); !free.Known() || free.Has(0) || second.Has(1) || keys.ID(second) != hashed("key-2") {
					t.Errorf("key-2 is %q, and its account %q", second.packed, free.packed)
				}
				if keys.Find(hashed("key-2")).Known() {
					t.Error("a hash works as a credential")
				}
			})
		}
	}
}

func TestMistakes(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for _, c := range []struct{ name, text, want string }{
		{"d.yaml", "accounts:\n  a: {seats: 1.5}", `d.yaml:2:14: accounts["a"]: seats must be a whole number, not 1.5`},
		{"d.json", "{\"accounts\":\n {\"a\": {\"seats\": \"1\"}}}", `d.json:2:18: accounts["a"]: seats must be a whole number, not the text "1"`},
		{"d.yaml", "accounts: {a: {seats: 1e30}}", "must be a whole number"},
		{"d.yaml", "accounts: {a: {balance: .nan}}", "balance must be a number"},
		{"d.yaml", "accounts: {a: {paid: yes}}", "paid must be true or false"},
		{"d.yaml", "accounts: {a: {plan: true}}", "plan must be text, not true"},
		{"d.yaml", "accounts: {a: {since: 2026-02-30}}", "since must be a date"},
		{"d.yaml", "accounts: {a: {tags: x}}", "tags must be a list of texts"},
		{"d.json", `{"accounts": {"a": {"tags": [["x"], "y"]}}}`, "not a list that holds a list"},
		{"d.yaml", "accounts: {a: {Seats: 1}}", `1:16: accounts["a"]: no policy declares the field "Seats"; did you mean "seats"?`},
		{"d.yaml", "credentials: {SECRET: {email: x}}", `credentials: no policy declares the field "email"; the fields are: account, uses`},
		{"d.yaml", "credentials:\n  a:\n    SECRET: {account: x}", "3:5: credentials: no policy declares this field"},
		{"d.yaml", "credentials: {SECRET: {uses: SECRET}}", "uses must be a whole number"},
		{"d.yaml", "credentials: {alice: SECRET}", "a row is a mapping"},
		{"d.yaml", "credentials:\n  *SECRET: {}", "2:3: not valid YAML: an alias has no anchor"},
		{"d.yaml", "credentials:\n  SECRET: {}\n  " + hashed("SECRET") + ": {}", "3:3: credentials: this id is given twice"},
		{"d.json", `{"credentials": {"SECRET": {}, "SECRET": {}}}`, "1:32: credentials: this id is given twice"},
		{"d.json", "{\"credentials\": {\"SECRET\": {\n\"uses\": 1,}}}", "d.json:2:10: not valid JSON"},
		{"d.json", `{"credentials": {"SECRET": {`, "not valid JSON: unexpected EOF"},
		{"d.yaml", "credentials: {'sha256:SECRET': {}}", "64 hex digits"},
		{"d.yaml", "credentials: {'SECRET ': {}}", "an id has white space"},
		{"d.yaml", "accounts: {a: {plan: ' pro'}}", "plan must be text, not text with white space"},
		{"d.yaml", "accounts: {a: {tags: ['x ']}}", "a list that holds text with white space"},
		{"d.yaml", "accounts:\n\ta: {}", "not tabs"},
		{"d.yaml", "accounts: {'': {}}", "an id is empty"},
		{"d.yaml", "accounts: {a: {seats: 1, seats: 2}}", "the field seats is given twice"},
		{"d.yaml", "accounts: {}\naccounts: {}", "2:1: the table accounts is given twice"},
		{"d.yaml", "credentials: [SECRET]", "a table is a mapping"},
		{"d.yaml", "Acounts: {}", `1:1: no policy has the table "Acounts"; did you mean "accounts"?`},
		{"d.json", "[]", "a directory is a mapping"},
		{"d.json", "{} {}", "1:4: there is more"},
		{"d.yaml", "accounts: {}\n---\ncredentials: {}", "a second YAML document"},
		{"d.yaml", "# nothing\n", "the file is empty"},
		{"d.json", " \n", "the file is empty"},
		{"d.yaml", bomb, "its aliases"},
		{"d.yaml", "accounts: &a {x: {<<: *a}}", "its aliases"},
		{"d.yaml", strings.Repeat("[", 100_000), "depth"},
		{"d.json", `{"x":` + strings.Repeat("[", 100_000), "depth"},
		{"d.yaml", strings.Repeat("#", MaxYAML+1), "16 MiB at most"},
		{"d.yaml", "accounts:\n" + strings.Repeat("  a: {}\n", 26), "twice\nand 5 more"},
	} {
		t.Run(c.want, func(t *testing.T) {
			d := sample()
			if err := LoadFile(write(t, "good.yaml", "accounts: {kept: {}}"), d); err != nil {
				t.Fatal(err)
			}
			err := LoadFile(write(t, c.name, c.text), d)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("got %v", err)
			}
			if !d.Tables[1].Find("kept").Known() || d.Tables[0].Len()+d.Tables[1].Len() != 1 {
				t.Error("a bad file changed the rows")
			}
		})
	}
}

func TestPoliciesShareATableAndFilesAddUp(t *testing.T) {
	a, b := sample(), New([]Schema{{Name: "accounts", Fields: []Field{{"region", String}, {"tags", List}}}})
	shared := File{write(t, "a.json", `{"accounts": {"x": {"region": "eu", "seats": 2, "tags": ["t"]}}, "account": {}}`), []*Directory{a, b}}
	own := File{write(t, "b.yaml", "accounts: {y: {}}"), []*Directory{b}}
	if err := Load(shared, own); err != nil {
		t.Fatal(err)
	}
	inA, inB := a.Tables[1].Find("x"), b.Tables[0].Find("x")
	if inA.Int(1) != 2 || inB.Text(0) != "eu" || len(inA.List(4)) != 1 || len(inB.List(1)) != 1 || a.Tables[1].Len() != 1 || b.Tables[0].Len() != 2 {
		t.Errorf("the rows are %q and %q", inA.packed, inB.packed)
	}
	if err := Load(own, own); err == nil || !strings.Contains(err.Error(), "given twice") {
		t.Errorf("an id in two files: %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(`{"credentials": {"k": {"account": "a"}}, "accounts": {"a": {"tags": ["x", 1], "seats": 1.0, "since": "2026-01-31"}}}`, true)
	f.Add("b: &b {paid: true}\naccounts:\n  a: {<<: [*b], balance: 1_0.5}\n", false)
	f.Fuzz(func(t *testing.T, text string, isJSON bool) {
		name, d := "d.yaml", sample()
		if isJSON {
			name = "d.json"
		}
		if err := LoadFile(write(t, name, text), d); err != nil && d.Tables[0].Len()+d.Tables[1].Len() > 0 {
			t.Fatalf("rows were loaded despite %v", err)
		}
		for id := range d.Tables[1].file.Load().rows {
			row := d.Tables[1].Find(id)
			_, _, _ = row.Int(1), row.Double(2), row.List(4) // None of these may panic.
			if d.Tables[1].ID(row) != id {
				t.Fatalf("the row of %q is %q", id, row.packed)
			}
		}
	})
}

func BenchmarkLoadMillionCredentials(b *testing.B) {
	path := write(b, "d.json", "")
	f, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	w := bufio.NewWriter(f)
	_, _ = w.WriteString(`{"credentials": {"first": {}`)
	for i := range 1_000_000 {
		_, _ = fmt.Fprintf(w, ",\n\"key-%032d\": {\"account\": \"account-%d\", \"uses\": %[2]d}", i, i/3)
	}
	_, _ = w.WriteString("}}")
	if err := w.Flush(); err != nil || f.Close() != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if err := LoadFile(path, sample()); err != nil {
			b.Fatal(err)
		}
	}
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	b.ReportMetric(float64(m.Sys>>20), "peak-MiB")
}
