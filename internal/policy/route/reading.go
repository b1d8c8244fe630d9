package route

import (
	"slices"
	"strings"
)

// Path returns the path of a match as expressions see it.
func (t *Table) Path(m *Match) string { return t.Fold("/" + strings.Join(m.Segments, "/")) }

// OtherReadings lists the segments of each other path that an upstream may take a match's path for.
// For "/A.json" those are "/a.json" and "/a". Most paths have none.
func (t *Table) OtherReadings(m *Match) [][]string {
	var readings [][]string
	segments := m.Segments
	if t.Case != CaseMatters && slices.ContainsFunc(segments, HasCapitals) {
		segments = slices.Clone(segments)
		for i, segment := range segments {
			segments[i] = strings.ToLower(segment)
		}
		readings = append(readings, segments)
	}

	last := len(segments) - 1
	if t.Suffix != SuffixUnknown || last < 0 {
		return readings
	}
	if stem, _, hasSuffix := CutAtLastDot(segments[last]); hasSuffix && !m.hasLimitOnLastSegment() {
		readings = append(readings, append(slices.Clone(segments[:last]), stem))
	}
	return readings
}

// HasCapitals reports whether text differs from its lower case.
func HasCapitals(text string) bool { return strings.ToLower(text) != text }

// IsSpellingOf reports whether text is plain in any letter case, with or without a suffix.
func IsSpellingOf(text, plain string) bool {
	stem, _, _ := CutAtLastDot(text)
	return strings.EqualFold(text, plain) || strings.EqualFold(stem, plain)
}
