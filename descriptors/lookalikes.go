package descriptors

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// maxSpellings bounds the spellings of one name, which double with each separator. It allows for six separators.
const maxSpellings = 64

// lookalikes returns the names that differ from one of the given names only in having _ for -, or - for _.
func lookalikes(names []string) []string {
	var others []string
	for _, name := range names {
		if !hasNoLookalikes(name) {
			others = append(others, spellings(name)...)
		}
	}
	others = slices.DeleteFunc(others, func(other string) bool {
		// A name with no underscore is never a lookalike. Otherwise a policy that reads headers.user_agent by mistake would
		// have Envoy remove user-agent.
		return slices.Contains(names, other) || !strings.Contains(other, "_")
	})
	slices.Sort(others)
	return slices.Compact(others)
}

// IsLookalike reports whether a header's name is among the Lookalikes of the wiring for these needs.
// It is for hand-written config, which does not remove lookalikes itself.
func IsLookalike(needs *model.Needs, name string) bool {
	if needs.Shadow || !strings.Contains(name, "_") {
		return false
	}
	hyphenated := strings.ReplaceAll(name, "_", "-")
	found := needs.MethodOverrides && slices.Contains(model.MethodOverrideHeaders, hyphenated)
	for _, fact := range needs.Facts {
		if fact.Kind != model.FactHeader || hasNoLookalikes(fact.Name) {
			continue
		}
		if fact.Name == name {
			return false
		}
		found = found || strings.ReplaceAll(fact.Name, "_", "-") == hyphenated
	}
	return found
}

// hasNoLookalikes is true for the two headers that servers keep apart from their other spellings, as CGI does.
func hasNoLookalikes(name string) bool { return name == "content-type" || name == "content-length" }

// spellings returns a name with each mix of hyphens and underscores.
func spellings(name string) []string {
	all := []string{strings.ReplaceAll(name, "_", "-")}
	for i, char := range all[0] {
		if char != '-' || len(all) == maxSpellings {
			continue
		}
		for _, spelling := range all {
			all = append(all, spelling[:i]+"_"+spelling[i+1:])
		}
	}
	return append(all, strings.ReplaceAll(name, "-", "_"))
}
