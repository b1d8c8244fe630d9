package storetest

import (
	"fmt"
	"strings"

	"github.com/turnike/turnike/internal/step"
)

// Describe returns a program and its result as text, for the message of a failed test.
func Describe(p *step.Program, r *step.Result) string {
	var text strings.Builder
	fmt.Fprintf(&text, "at %d in %q/%d: answer %d\n", p.Now-Start, p.Domain, p.Partition, r.RefusedBy)
	for i, cell := range p.Cells {
		fmt.Fprintf(&text, "  cell %.60s kind %d end %d span %d rate %d/%d: %+v\n",
			cell.Key, cell.Kind, cell.End, cell.WindowLength, cell.Rate, cell.Scale, r.Cells[i])
	}
	for i, test := range p.Tests {
		fmt.Fprintf(&text, "  test %+v: %+v\n", test, r.Tests[i])
	}
	for i, write := range p.Writes {
		fmt.Fprintf(&text, "  write %+v: ran %t\n", write, r.Ran[i])
	}
	return text.String()
}
