package route

import (
	"slices"
	"strings"
)

// Condition is a test that an expression makes of the path or of a capture, such as params.action == 'export'.
// It works as a route does, so a request must not fail it by another letter case or a format suffix.
type Condition struct {
	// Capture names the capture that is tested. It is empty for the whole path.
	Capture string
	// Words has, between slashes, the segments that the test spells out.
	Words string
	// Holds is the test, and HoldsInAnyCase is the same with letter case ignored.
	Holds, HoldsInAnyCase func(text string) bool
}

// EnforceCondition notes that clients are refused by a condition.
func (t *Table) EnforceCondition(c Condition) {
	t.conditions = append(t.conditions, c)
	t.Spell(c.Words)
}

// maxTestedPath bounds the work of trying conditions again. A longer path that might fail one is taken to fail it.
const maxTestedPath = 1 << 10

// caseFailsCondition reports whether a condition fails only because of the path's letter case.
func (t *Table) caseFailsCondition(m *Match) bool {
	if len(t.conditions) == 0 || !slices.ContainsFunc(m.Segments, t.isMiscased) {
		return false
	}
	path := t.Path(m)
	return len(path) > maxTestedPath || slices.ContainsFunc(t.conditions, func(c Condition) bool {
		return !c.passes(c.Holds, path, m) && c.passes(c.HoldsInAnyCase, path, m)
	})
}

// suffixFailsCondition reports whether a condition fails for m, and holds for bare, which is m without its suffix.
func (t *Table) suffixFailsCondition(m, bare *Match) bool {
	if len(t.conditions) == 0 {
		return false
	}
	path, barePath := t.Path(m), t.Path(bare)
	return len(path) > maxTestedPath || slices.ContainsFunc(t.conditions, func(c Condition) bool {
		return !c.passes(c.Holds, path, m) && c.passes(c.Holds, barePath, bare)
	})
}

// passes applies one of the condition's tests to a match's path, or to the capture in each of its routes.
func (c Condition) passes(test func(string) bool, path string, m *Match) bool {
	if c.Capture == "" {
		return test(path)
	}
	return slices.ContainsFunc(m.Routes, func(r *Route) bool {
		i := slices.Index(r.captures, c.Capture)
		return i >= 0 && test(m.Segments[i])
	})
}

// Path returns the path of a match as expressions see it.
func (t *Table) Path(m *Match) string { return t.Fold("/" + strings.Join(m.Segments, "/")) }
