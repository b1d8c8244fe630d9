package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	utf "golang.org/x/text/encoding/unicode"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
)

var columns = []Column{
	{Name: "id", Required: true, IsID: true}, {Name: "seats", Type: directory.Int}, {Name: "balance", Type: directory.Double},
	{Name: "is_paid", Type: directory.Bool}, {Name: "tags", Type: directory.List}, {Name: "since", Type: directory.Date},
}

// readAll returns the values of each row, joined with |.
func readAll(r *Reader, in io.Reader) (rows []string, err error) {
	r.Columns = columns
	err = r.Read(in, func(row *Row) error {
		var cells []string
		for _, value := range row.Values {
			if len(value) > 0 && value.Kind() != '{' && value.Kind() != '[' && !value.IsValid() {
				return fmt.Errorf("%q is not JSON", value)
			}
			cells = append(cells, string(value))
		}
		rows = append(rows, strings.Join(cells, "|"))
		return nil
	})
	return rows, err
}

const cleanCSV = `id,seats,balance,is_paid,tags,since
007,3,12.5,true,"[""a"",""b c""]",2026-01-31T09:00:00+03:00
çay,,,false,,
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []string{`"007"|3|12.5|true|["a","b c"]|"2026-01-31T09:00:00+03:00"`, `"çay"|||false||`}
	utf16, _ := utf.UTF16(utf.LittleEndian, utf.UseBOM).NewEncoder().String(cleanCSV)
	for name, text := range map[string]string{
		"clean":       cleanCSV,
		"UTF-16":      utf16,
		"spreadsheet": "\ufeff\r\nID,Seats, Balance ,Is Paid,TAGS,Since,\r\n007,3.0,12.50,TRUE,\"{a,\"\"b c\"\"}\",2026-01-31T09:00:00+03:00,\r\n,,,,,,\r\n\r\nçay, ,,No,,,",
		"psql":        "id,seats,balance,is_paid,tags,since\n007,3,12.5,t,\"{a,\"\"b c\"\"}\",2026-01-31 09:00:00+03\nçay,,,f,,\n\\.\n",
		"sep=":        "sep=;\r\nid;seats;balance;is_paid;tags;since\r\n007;3;12.5;t;{a,b c};2026-01-31 09:00:00+03\r\nçay;;;f;;\r\n",
		"spaces":      strings.ReplaceAll(strings.ReplaceAll(cleanCSV, ",", ", "), "007", "007 "),
		"tabs":        "id\tseats\tbalance\tis_paid\ttags\tsince\n007\t3\t12.5\tt\t{a,b c}\t2026-01-31 09:00:00+03\nçay\t\t\tf\t\t\n",
		"semicolons":  "is_paid;id;seats;balance;tags;since\n1;007;3;12.5;{a, b c};2026-01-31 09:00:00+0300\n0;çay;;;;\n",
		"JSON Lines":  "\ufeff" + `{"id":"007","seats":3,"balance":12.5,"is_paid":true,"tags":["a","b c"],"since":"2026-01-31T09:00:00+03:00"}` + "\r\n\r\n" + `{"ID":"çay","seats":null,"is_paid":false}`,
	} {
		if got, err := readAll(&Reader{Whole: true}, strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

var mistakes = map[string]string{
	"":                              "the input is empty",
	"secret,3\n":                    "line 1: the first line must be a CSV header with the column id",
	"id,seets\n":                    `line 1: unknown column "seets"`,
	"id,seats,Seats\n":              "line 1: the column seats is given twice",
	"id,seats\rsecret,1\r":          "CR alone",
	"id,seats\n\nsecret,1,000\n":    "line 3: the header has 2 cells and this row 3",
	"id,seats\na,1\n(1 row)\n":      "line 3: the header has 2 cells",
	"id,\na,secret\n":               "line 2: cell 2 is in a column that has no name",
	"id\na\nID\n":                   "line 3: this row repeats the header",
	"id,seats\n,1\n":                "line 2: id is missing",
	"id,seats\na,secret\n":          "line 2: seats must be a plain number",
	"id,seats\na,1.5\n":             "line 2: seats must be a whole number",
	"id,seats\na,1.000\n":           "line 2: seats is ambiguous",
	"id;balance\na;1.250\n":         "line 2: balance is ambiguous",
	"id;balance\na;12,5\n":          "line 2: balance must be a plain number",
	"id,balance\na,Inf\n":           "line 2: balance must be a plain number",
	"id,is_paid\na,secret\n":        "line 2: is_paid must be true or false",
	"id,since\na,01/02/2026\n":      "line 2: since must be a date",
	"id,since\na,2026-01-31 9:00\n": "a time with its zone",
	"id,tags\na,secret;b\n":         "line 2: tags is ambiguous",
	"id,tags\na,{NULL}\n":           "line 2: tags is ambiguous",
	"id\nsecret\u00a01\n":           "line 2: id holds a no-break space",
	"id\nnull\n":                    "line 2: id reads null",
	"id,tags\na,None\n":             "line 2: tags reads None",
	"id\n1.23457e+11\n":             "line 2: id is a number that a spreadsheet has rounded",
	"id,tags\na,1E+11\n":            "line 2: tags is a number that a spreadsheet has rounded",
	"id\n9120.0\n":                  "line 2: id is a number that has gained a .0",
	"id,seats\na,1\nToplam,1\n":     "line 3: the last row looks like a spreadsheet's totals",
	"id,seats\na,1\n合計,1\n":         "line 3: the last row looks like a spreadsheet's totals",
	"id,seats\na,1\nTotal,1\n,\n":   "line 3: the last row looks like a spreadsheet's totals",
	"sep=;\nid;seats\na;x\n":        "line 3: seats must be",
	"id\nNULL\n":                    "line 2: id reads NULL",
	"id\n1.23457E+11\n":             "line 2: id is a number that a spreadsheet has rounded",
	"id\n\xe7ay\n":                  "line 2: the text is not UTF-8",
	"id\n\"secret\nb\n":             "line 2: not valid CSV",
	"id\na\n\\.\nb\n":               "line 4: there is more after",
	"id,seats\na,10":                "line 2: the input stops in mid-line",
	`[{"id":"a"}]`:                  "this is a JSON list",
	"{\"id\":\"a\"}\n{\"id\":\"sec": "line 2: not valid JSON",
	`{"id":"a"}{"id":"b"}`:          "line 1: there is more after the object",
	`{"id":"a","id":"b"}`:           "line 1: id is given twice",
	`{"id":"a","seets":1}`:          `line 1: unknown field "seets"`,
	`{"secret":{"seats":1}}`:        "line 1: a line is one flat object",
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range mistakes {
		_, err := readAll(new(Reader), strings.NewReader(text))
		if _, ok := errors.AsType[model.InputError](err); !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	for _, start := range []string{"id\n\"", `{"id":"`} {
		rest := strings.NewReader(strings.Repeat("a", 3*maxRowSize))
		if _, err := readAll(new(Reader), io.MultiReader(strings.NewReader(start), rest)); err == nil || !strings.Contains(err.Error(), "longer than 1 MiB") || rest.Len() < maxRowSize {
			t.Errorf("%q: got %v, with %d bytes unread", start, err, rest.Len())
		}
	}
}

func TestNoPartOfAnInputPassesForTheWhole(t *testing.T) {
	broken := errors.New("broken")
	for _, rows := range []string{cleanCSV, `{"id":"a"}` + "\n" + `{"id":"b"}` + "\n"} {
		for _, text := range []string{rows + End, rows + strings.Repeat("\n", bufferSize) + rows[strings.IndexByte(rows, '\n'):] + End} {
			for cut := range len(text) + 1 {
				r := new(Reader)
				if _, err := readAll(r, strings.NewReader(text[:cut])); (err == nil && r.Whole) != (cut == len(text)) {
					t.Errorf("%q: whole is %t, with %v", text[:cut], r.Whole, err)
				}
				if _, err := readAll(&Reader{Whole: true}, io.MultiReader(strings.NewReader(text[:cut]), iotest.ErrReader(broken))); !errors.Is(err, broken) {
					t.Errorf("%q and then a failure: got %v", text[:cut], err)
				}
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(cleanCSV)
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := readAll(new(Reader), strings.NewReader(text))
		if _, ok := errors.AsType[model.InputError](err); err != nil && !ok {
			t.Errorf("%q: %v", text, err)
		}
	})
}

func FuzzListCellReadsBackAndIsNoFormula(f *testing.F) {
	for _, item := range []string{"acme", "", "=1+1", "+1", "-1", "@a", "\t=a", "a;=b", "a,b", "{a}", "[", "007", "NULL", " a", "\x1b[2J", "\u009b", "\U000e0001", "#abc", "1.2E+15"} {
		f.Add(item)
	}
	f.Fuzz(func(t *testing.T, item string) {
		for _, items := range [][]string{{item}, {item, item}} {
			cell := ListCell(items)
			if strings.ContainsAny(cell[:1], "=+-@") || strings.ContainsFunc(cell, func(r rune) bool { return r == ';' || !unicode.IsPrint(r) }) {
				t.Errorf("%q became %q", items, cell)
			}
			var text strings.Builder
			var got []string
			err := csv.NewWriter(&text).WriteAll([][]string{{"id", "tags"}, {"a", cell}})
			err = errors.Join(err, (&Reader{Columns: columns}).Read(strings.NewReader(text.String()), func(row *Row) (err error) {
				got, err = row.List(4)
				return err
			}))
			if utf8.ValidString(item) && (err != nil || !slices.Equal(got, items)) {
				t.Errorf("%q came back as %q, %v", items, got, err)
			}
		}
	})
}

func TestAnIDWithASeparateAccentMustBeEscaped(t *testing.T) {
	read := func(text string) (ids []string, err error) {
		r := Reader{Columns: []Column{{Name: "id", Type: directory.List, IsID: true}}}
		err = r.Read(strings.NewReader(text+"\n"), func(row *Row) error {
			ids, err = row.List(0)
			return err
		})
		return ids, err
	}
	for _, id := range []string{"cafe\u0301", "\u1112\u1161"} {
		line := `{"id": "` + id + `"}`
		for _, text := range []string{"id\n" + id, line} {
			if _, err := read(text); err == nil || !strings.Contains(err.Error(), "id holds an accent") {
				t.Errorf("%+q: got %v", text, err)
			}
		}
		exportedCell := `"` + strings.ReplaceAll(ListCell([]string{id}), `"`, `""`) + `"`
		for _, text := range []string{"id\n" + exportedCell, Printable(line)} {
			if ids, err := read(text); err != nil || len(ids) != 1 || ids[0] != id {
				t.Errorf("%+q: got %+q, %v", text, ids, err)
			}
		}
	}
}
