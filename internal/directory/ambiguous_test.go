package directory

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatOnlyLooksRightIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"accounts: {a: {seats: 10.000}}":                     "seats is ambiguous, since a point",
		"accounts: {a: {balance: 10.000}}":                   "balance is ambiguous, since a point",
		"accounts: {a: {seats: -1}}":                         "seats is ambiguous, since -1",
		"accounts: {1.23457e+11: {}}":                        "a spreadsheet has rounded",
		"credentials: {secret\u200b1: {}}":                   "an id holds a zero-width space",
		"accounts: {a\u00a0b: {}}":                           "an id holds a no-break space",
		"accounts: {a: {plan: free\u200b}}":                  "holds a zero-width space",
		"accounts:\n\u00a0\u00a0a: {plan: free}":             ":2:1: this line holds a no-break space",
		"accounts:\n  a:\n    plan:\u00a0free":               "text that holds a no-break space",
		"accounts: {a: {plan:\u00a0free}}":                   "a field's name holds a no-break space",
		"accounts:\n  caf\xe9: {}":                           ":2:1: this line is not UTF-8, and may be Windows-1252",
		"accounts:\n  a:\n    plan:\u00a0free\n    seats: 1": "line 3 holds a no-break space",
		`accounts: {"\e[32ma": {}}`:                          "an id holds an invisible character (U+001B)",
		"accounts: {cafe\u0301: {}}":                         "an id holds an accent that is apart from its letter (U+0301",
		"credentials: {\"secrete\u0301\": {}}":               "an id holds an accent",
		"accounts: {a: {plan: pro\u00a0plus}}":               "plan holds a no-break space",
		"accounts: {a: {tags: [x, e\u0301]}}":                "tags holds an accent",
		"expect_rows: 3":                                     "expect_rows maps a table",
	} {
		err := LoadFile(write(t, "d.yaml", text), sample())
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAnExportLoadsAsTheSameRows(t *testing.T) {
	const rows = `
credentials: {secret-1: {account: "a\u0085\x7f<"}}
accounts:
  "می\u200cرود 😀": {seats: -1.0, balance: -1.0, tags: [x], since: 2026-01-31, paid: false}
  007: {balance: 1.234, plan: 1.50}
  "null": {}
  "cafe\u0301": {plan: "a\u00a0c\u030c\u0301"}
`
	export := func(name, text string) string {
		d := sample()
		if err := LoadFile(write(t, name, text), d); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		e, err := NewExport(d)
		if err != nil || e.Write(&out) != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	first := export("d.yaml", rows)
	if !strings.Contains(first, hashed("secret-1")) || !strings.Contains(first, `"007": {"balance":1.234,"plan":"1.50"}`) {
		t.Errorf("the export is %s", first)
	}
	for _, name := range []string{"d.yaml", "d.json"} {
		if again := export(name, first); again != first {
			t.Errorf("as %s, it came back as %s", name, again)
		}
	}
}

func TestASeparateAccentInJSONMustBeEscaped(t *testing.T) {
	err := LoadFile(write(t, "d.json", "{\"accounts\": {\"cafe\u0301\": {}}}"), sample())
	if !strings.Contains(fmt.Sprint(err), ":1:15: ") || !strings.Contains(fmt.Sprint(err), "an id holds an accent") {
		t.Errorf("got %v", err)
	}
}

func TestALiveRowsLookalikeIsRefusedWhereLimitsDecideByIt(t *testing.T) {
	accounts := sample().Tables[1]
	encoder := NewEncoder(&accounts.Schema)
	if _, err := encoder.Encode("a", []byte("{\"plan\": \"cafe\u0301\"}")); !strings.Contains(fmt.Sprint(err), "plan holds an accent") {
		t.Errorf("got %v", err)
	}
	if _, err := encoder.Encode("a", []byte(`{"plan": "cafe\u0301"}`)); err != nil {
		t.Errorf("with an escape, got %v", err)
	}
}
