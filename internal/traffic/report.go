package traffic

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/traffic/wire"
)

// JSONLines returns an Observer that writes one decision a line. Give it a buffered writer.
func JSONLines(w io.Writer) Observer {
	encoder := jsontext.NewEncoder(w, jsontext.AllowDuplicateNames(true)) // No name repeats, and looking is slow.
	var out struct {
		Line int `json:"line"`
		wire.Decision
	}
	return func(line *Line, d *model.Decision) error {
		if d == nil {
			return encoder.WriteValue(fmt.Appendf(nil, `{"line":%d,"allowed":true}`, line.Number))
		}
		out.Line = line.Number
		out.Set(d)
		return json.MarshalEncode(encoder, &out)
	}
}

// Summary adds up a replay, in memory that does not grow with the traffic. The zero value is ready.
type Summary struct {
	first, last                 int64
	admitted, refused, releases int
	domains                     map[string]bool
	refusedBy, shadowed, notes  tally
}

type subject struct{ domain, name string }

type tally map[subject]int

func (t *tally) add(domain, name string) {
	if *t == nil {
		*t = tally{}
	}
	(*t)[subject{domain, name}]++
}

// Add counts a line, as an Observer sees it.
func (s *Summary) Add(line *Line, d *model.Decision) {
	domain := line.Request.Domain
	if s.domains == nil {
		s.first, s.domains = line.Start, map[string]bool{}
	}
	s.last, s.domains[domain] = line.Start, true
	switch {
	case d == nil:
		s.releases++
		return
	case d.Allowed:
		s.admitted++
	default:
		s.refused++
		s.refusedBy.add(domain, d.RefusedBy)
	}
	for _, name := range d.Shadowed {
		s.shadowed.add(domain, name)
	}
	for _, note := range d.Notes {
		s.notes.add(domain, note.Limit+": "+note.Text)
	}
}

// String gives the totals, and the refusals by limit.
func (s *Summary) String() string {
	total := s.admitted + s.refused
	if total+s.releases == 0 {
		return "The traffic has no lines.\n"
	}
	var b strings.Builder
	first := time.Unix(0, s.first).UTC()
	fmt.Fprintf(&b, "Replayed %s from %s\n", time.Duration(s.last-s.first).Round(time.Millisecond), first.Format(time.RFC3339))
	fmt.Fprintf(&b, "%9d  decided\n", total)
	fmt.Fprintf(&b, "%9d  admitted\n", s.admitted)
	fmt.Fprintf(&b, "%9d  refused (%.1f%%)\n", s.refused, 100*float64(s.refused)/float64(max(total, 1)))
	if s.releases > 0 {
		fmt.Fprintf(&b, "%9d  released\n", s.releases)
	}
	return b.String() + s.section("Refused by", s.refusedBy) + s.section("Would be refused by (shadow mode)", s.shadowed)
}

// Notes lists the limits that could not do their whole job, or is empty.
func (s *Summary) Notes() string {
	return s.section("Limits that could not do their whole job", s.notes)
}

func (s *Summary) section(title string, t tally) string {
	if len(t) == 0 {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "\n%s\n", title)
	for _, k := range slices.SortedFunc(maps.Keys(t), func(x, y subject) int {
		return cmp.Or(t[y]-t[x], cmp.Compare(x.domain, y.domain), cmp.Compare(x.name, y.name))
	}) {
		name := k.name
		if len(s.domains) > 1 {
			name = k.domain + "/" + name
		}
		fmt.Fprintf(&b, "%9d  %s\n", t[k], name)
	}
	return b.String()
}
