// Package terminal prints what the commands show to people: lines, tables, the screen of `turnike top` and a progress
// bar. A caller's name comes from a client, so control characters in lines and tables are escaped.
package terminal

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/turnike/turnike/internal/sheet"
)

// PrintLine prints one line. It escapes control characters, so that a caller's name cannot drive the terminal.
func PrintLine(format string, args ...any) error {
	_, err := fmt.Println(sheet.Printable(fmt.Sprintf(format, args...)))
	return err
}

// PrintWarnings prints to standard error.
func PrintWarnings(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
}

// PrintJSON prints the body of an answer as it is, or {} for an empty body.
func PrintJSON(body []byte) error {
	if len(body) == 0 {
		return PrintLine("{}")
	}
	return PrintLine("%s", bytes.TrimSpace(body))
}

// PrintTable prints rows in aligned columns. An empty cell shows as "-", and control characters are escaped.
func PrintTable(header []string, rows [][]string) error {
	const columnGap = 2
	table := tabwriter.NewWriter(os.Stdout, 0, 0, columnGap, ' ', 0)

	// Flush reports any failure to write.
	_, _ = fmt.Fprintln(table, strings.Join(header, "\t"))
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cell == "" {
				cell = "-"
			}
			cells[i] = sheet.Printable(cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// ClearScreen moves the cursor home, and erases all that follows.
func ClearScreen() {
	fmt.Print("\x1b[H\x1b[J")
}

// FormatCaller joins the values that name a caller with spaces, as in: acme "GET /items".
func FormatCaller(caller []string) string {
	if len(caller) == 0 {
		return "(everyone)"
	}
	values := make([]string, len(caller))
	for i, value := range caller {
		values[i] = QuoteIfAmbiguous(value)
	}
	return strings.Join(values, " ")
}

// QuoteIfAmbiguous quotes a value that is not plain text, or could be misread as no value, as two, or as "(everyone)".
func QuoteIfAmbiguous(value string) string {
	quoted := strconv.Quote(value)
	hasEscapes := quoted != `"`+value+`"`
	if value == "" || hasEscapes || strings.ContainsAny(value, " (") {
		return quoted
	}
	return value
}

// FormatNumber returns a number with no exponent, or "" for nil.
func FormatNumber[T int64 | float64](number *T) string {
	if number == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*number), 'f', -1, 64)
}

// FormatTime returns a time in UTC, to the second, or "" for the zero time.
func FormatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
