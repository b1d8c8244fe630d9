package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/replay"
)

// caveatCounts counts the ways in which a replay may differ from what would have happened live.
type caveatCounts struct {
	// skipped has the lines that no policy took.
	skipped replay.Tally
	// notes counts the decisions that carried each note.
	notes map[noteKey]int64
	// facts counts the logged and recorded requests by the facts that they have.
	facts map[factsKey]int64
	// loggedDomains has the domains that got lines of an access log.
	loggedDomains map[string]bool
	// gotDescriptors is true for a domain if any of its logged or recorded requests had a descriptor.
	gotDescriptors map[string]bool
	// assumedEnds counts the admitted requests whose outcome matters to a limit, and had to be assumed.
	assumedEnds int64
	// comparedWithLive counts the requests whose live decision is known. unlikeLive has those decided otherwise here.
	comparedWithLive int64
	unlikeLive       replay.Tally
}

type noteKey struct {
	domain          string
	note            model.Note
	descriptorsOnly bool
}

type factsKey struct {
	domain          string
	facts           *recording.Facts
	descriptorsOnly bool
}

func newCaveatCounts() caveatCounts {
	return caveatCounts{
		notes:          map[noteKey]int64{},
		facts:          map[factsKey]int64{},
		loggedDomains:  map[string]bool{},
		gotDescriptors: map[string]bool{},
	}
}

// add counts a line that got a decision.
func (c *caveatCounts) add(line *replay.Line, result replay.Result) {
	decision := result.Decision
	descriptorsOnly := hasOnlyDescriptors(line)

	for _, note := range decision.Notes {
		c.notes[noteKey{domain: result.Domain, note: note, descriptorsOnly: descriptorsOnly}]++
	}
	if line.Facts != nil && line.Format != replay.Written && line.Request.Event == "" {
		c.facts[factsKey{domain: result.Domain, facts: line.Facts, descriptorsOnly: descriptorsOnly}]++
		c.gotDescriptors[result.Domain] = c.gotDescriptors[result.Domain] || len(line.Request.Descriptors) > 0
	}
	if line.Format == replay.AccessLog {
		c.loggedDomains[result.Domain] = true
	}
	if line.Ending == replay.EndAssumed && decision.Allowed && decision.Receipt.AwaitsEnd() {
		c.assumedEnds++
	}
	if line.Live != replay.Unknown {
		c.compareWithLive(line, decision)
	}
}

// hasOnlyDescriptors reports whether a line is a call with descriptors and no path.
// A policy's limits on HTTP requests can say little of such a call, which is to be expected.
func hasOnlyDescriptors(line *replay.Line) bool {
	return len(line.Request.Descriptors) > 0 && line.Request.Path == "" && line.Format != replay.AccessLog
}

func (c *caveatCounts) compareWithLive(line *replay.Line, decision *model.Decision) {
	c.comparedWithLive++
	switch {
	case decision.Allowed && line.Live == replay.Refused:
		c.unlikeLive.Add("refused live, and admitted here", line)
	case !decision.Allowed && line.Live == replay.Admitted:
		c.unlikeLive.Add("admitted live, and refused here", line)
	case decision.RefusedBy != line.LiveRefusedBy:
		c.unlikeLive.Add("refused by another limit", line)
	}
}

// caveatTables returns a table for each kind of caveat that the replay has.
func (s *Summary) caveatTables(unended int64) []Table {
	input := s.report.input
	caveats := &s.report.caveats
	tables := []Table{
		tallyTable("Lines that cannot be read", input.Unreadable),
		tallyTable("Lines that were skipped", slices.Concat(input.Ignored, caveats.skipped)),
		s.missingFactsTable(),
		s.notesTable(),
		s.assumptionsTable(unended),
	}
	unlikeLive := caveats.unlikeLive
	if s.report.hasBaseline { // A change is meant to decide otherwise than live, but the rules in use are not.
		unlikeLive = s.report.baseline.unlikeLive
	}
	tables = append(tables, tallyTable("Decided otherwise than live", unlikeLive))
	return withoutEmpty(tables...)
}

// What the replay assumed for want of knowledge. Each text follows a count.
const (
	assumedClient = "requests counted under the last of several addresses in X-Forwarded-For; " +
		"if that is a proxy of yours, give --trusted-hops"
	droppedLines   = "lines that the recorder had to drop, so counts here are too low"
	neverEnded     = "requests whose end is in no recording here; they keep what they took"
	assumedOutcome = "requests whose outcome nobody saw, taken to end as their caller's last one did, " +
		"or else at once with a 200"
)

// assumptionsTable says what the traffic does not show, and what the replay did for want of it.
func (s *Summary) assumptionsTable(unended int64) Table {
	report := s.report
	table := frequencyTable("What the traffic does not show", map[string]int64{
		assumedClient:  report.input.Forwarded,
		droppedLines:   report.input.Dropped,
		neverEnded:     unended,
		assumedOutcome: report.caveats.assumedEnds,
	})

	for _, policy := range s.policies {
		// An access log has no releases.
		if report.caveats.loggedDomains[policy.Domain] && policy.Planner.LongestReleaseTimeout() > 0 && report.releases == 0 {
			text := "releases, so caps on open things in " + policy.Domain + " free a slot only at its timeout"
			table.Rows = append(table.Rows, Row{Cells: []string{"all", text}})
		}
	}
	return table
}

// tallyTable has a row for each cause of a tally, in the tally's order.
func tallyTable(title string, tally replay.Tally) Table {
	table := Table{Title: title, Figures: 1}
	for _, cause := range tally {
		table.Rows = append(table.Rows, Row{Cells: []string{fmt.Sprint(cause.Count), cause.String()}})
	}
	return table
}

// frequencyTable has a row for each text whose count is above 0, the most frequent first.
func frequencyTable(title string, counts map[string]int64) Table {
	texts := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	table := Table{Title: title, Figures: 1}
	for _, text := range texts {
		if counts[text] > 0 {
			table.Rows = append(table.Rows, Row{Cells: []string{fmt.Sprint(counts[text]), text}})
		}
	}
	return table
}
