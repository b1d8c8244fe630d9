package sheet

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/textio"
)

// nullMarkers are how databases and spreadsheets write that there is no value.
var nullMarkers = []string{
	"NULL", "Null", "null", "(null)", "<null>", `\N`, "None", "nil", "<nil>", "undefined", "NaN", "nan", "<NA>", "N/A",
	"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!",
}

var (
	// totalsLabel matches what a spreadsheet's row of totals has in place of an id, in the commonest languages.
	totalsLabel = regexp.MustCompile(`(?i)^((grand |sub)?totals?|sum|total (général|general|geral)|totale|totaal|` +
		`summe|gesamt|gesamtergebnis|(genel )?toplam|tổng( cộng)?|итого?|合計|総計|合计|总计|합계|कुल|รวม|المجموع|الإجمالي):?$`)
	// floatID matches what a data frame makes of a numeric id, such as 9120.0. A version such as 2.0 is too short.
	floatID = regexp.MustCompile(`^\d{3,}\.0$`)
	// decimalNumber leaves out the other forms that strconv.ParseFloat accepts, such as NaN and 0x1p4.
	decimalNumber = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
)

// lookalikeHint says what to do about an id that would not match the text that it looks like.
const lookalikeHint = "correct it or, if clients send it so, use JSON Lines with escapes, as `jq -ac` writes"

// exactIntegerLimit is the size from which a float64 can no longer tell neighbouring integers apart.
const exactIntegerLimit = 1 << 53

// appendCell appends the JSON form of a CSV cell, which must be trimmed and not empty.
// An error's text completes a sentence that begins with the column's name.
func appendCell(dst []byte, cell string, column Column, separator rune) ([]byte, error) {
	if slices.Contains(nullMarkers, cell) {
		return nil, fmt.Errorf("reads %s, which may or may not mean no value; leave the cell empty, or use JSON Lines", cell)
	}
	if column.IsID && strings.HasSuffix(cell, ".0") && floatID.MatchString(cell) {
		return nil, errors.New("is a number that has gained a .0; format the column as text, or use JSON Lines")
	}
	if column.IsID && textio.Invisible(cell) != "" {
		return nil, fmt.Errorf("holds %s", textio.Invisible(cell))
	}
	if column.IsID && textio.SeparateAccent(cell) != "" {
		return nil, fmt.Errorf("holds %s; %s", textio.SeparateAccent(cell), lookalikeHint)
	}
	switch column.Type {
	case directory.Int, directory.Double:
		return appendNumber(dst, cell, column.Type, separator)
	case directory.Bool:
		return appendBool(dst, cell)
	case directory.Date:
		return appendDate(dst, cell)
	case directory.List:
		return appendList(dst, cell, column.IsID)
	default:
		return appendText(dst, cell)
	}
}

var errRounded = errors.New("is a number that a spreadsheet has rounded, as in 1.2E+15; format the column as text")

func appendText(dst []byte, cell string) ([]byte, error) {
	if directory.IsRounded(cell) {
		return nil, errRounded
	}
	return jsontext.AppendQuote(dst, cell)
}

func appendBool(dst []byte, cell string) ([]byte, error) {
	switch strings.ToLower(cell) {
	case "true", "t", "yes", "y", "1":
		return strconv.AppendBool(dst, true), nil
	case "false", "f", "no", "n", "0":
		return strconv.AppendBool(dst, false), nil
	default:
		return nil, errors.New("must be true or false, t or f, yes or no, or 1 or 0")
	}
}

var errThousands = errors.New("is ambiguous, since a point before three digits may group thousands; write 1000 or 1.0")

func appendNumber(dst []byte, cell string, columnType directory.Type, separator rune) ([]byte, error) {
	// A locale that groups thousands with points writes decimals with commas, and so separates cells otherwise.
	pointIsDecimal := columnType == directory.Double && separator == ','
	if !pointIsDecimal && directory.MayGroupThousands(cell) {
		return nil, errThousands
	}
	if cell == directory.MinusOne {
		return append(dst, cell...), nil
	}
	if integer, err := strconv.ParseInt(cell, 10, 64); err == nil {
		return strconv.AppendInt(dst, integer, 10), nil
	}

	number, err := strconv.ParseFloat(cell, 64)
	if err != nil || !decimalNumber.MatchString(cell) {
		return nil, errors.New("must be a plain number, with a point for decimals and no unit or mark between thousands")
	}
	isWhole := number == math.Trunc(number) && math.Abs(number) < exactIntegerLimit
	if columnType == directory.Int && !isWhole {
		return nil, errors.New("must be a whole number")
	}
	return strconv.AppendFloat(dst, number, 'f', -1, 64), nil
}

// zonedLayouts are the ways in which databases write a time's zone: +03:00, +03 and +0300.
var zonedLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700"}

// RFC3339 converts a time with a zone, as databases write it, to RFC 3339. It returns any other text unchanged.
// For example, "2026-01-31 09:00:00+03" becomes "2026-01-31T09:00:00+03:00".
func RFC3339(text string) string {
	if !strings.Contains(text, ":") {
		return text
	}
	withT := strings.Replace(text, " ", "T", 1)
	for _, layout := range zonedLayouts {
		if parsed, err := time.Parse(layout, withT); err == nil {
			return parsed.Format(time.RFC3339Nano)
		}
	}
	return text
}

func appendDate(dst []byte, cell string) ([]byte, error) {
	text := RFC3339(cell)
	layout := time.RFC3339
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	if _, err := time.Parse(layout, text); err != nil {
		return nil, errors.New("must be a date, as in 2026-01-31, or a time with its zone, as in 2026-01-31 09:00:00+03; " +
			"other forms are ambiguous")
	}
	return jsontext.AppendQuote(dst, text)
}

func appendList(dst []byte, cell string, isID bool) ([]byte, error) {
	if directory.IsRounded(cell) {
		return nil, errRounded
	}
	items, ok := parseList(cell, isID)
	if !ok {
		return nil, errors.New(`is ambiguous as a list; write {a,b} or ["a","b"]`)
	}
	list, err := json.Marshal(items)
	return append(dst, list...), err
}

// parseList reads a JSON list, a PostgreSQL array, or a single item. An id such as "Acme, Inc." is one item.
func parseList(cell string, isID bool) (items []string, ok bool) {
	switch {
	case strings.HasPrefix(cell, "["):
		err := json.Unmarshal([]byte(cell), &items)
		return items, err == nil
	case strings.HasPrefix(cell, "{"):
		return parsePostgresArray(cell)
	case !isID && strings.ContainsAny(cell, ",;|\n"):
		return nil, false // This may be one item or several.
	default:
		return []string{cell}, true
	}
}

var (
	// arrayItem matches the next item of a PostgreSQL array. Its groups are the item if it is quoted,
	// the item if it is not, and the comma or brace that follows it.
	arrayItem       = regexp.MustCompile(`(?s)^\s*(?:"((?:[^"\\]|\\.)*)"|([^\s"\\{},][^"\\{},]*?))\s*([,}])`)
	backslashEscape = regexp.MustCompile(`(?s)\\(.)`)
)

// parsePostgresArray reads a flat array with no NULL in it, such as {a,"b c"}.
func parsePostgresArray(cell string) (items []string, ok bool) {
	if cell == "{}" {
		return nil, true
	}
	rest := strings.TrimPrefix(cell, "{")
	for {
		match := arrayItem.FindStringSubmatch(rest)
		if match == nil {
			return nil, false
		}
		quoted, unquoted, delimiter := match[1], match[2], match[3]
		rest = rest[len(match[0]):]

		switch {
		case strings.EqualFold(unquoted, "NULL"):
			return nil, false
		case unquoted != "":
			items = append(items, unquoted)
		default:
			items = append(items, backslashEscape.ReplaceAllString(quoted, "$1"))
		}
		if delimiter == "}" {
			return items, rest == ""
		}
	}
}
