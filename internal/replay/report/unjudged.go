package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/recording"
)

// lacksFacts reports whether any limit went without something that it decides by.
func (c *caveatCounts) lacksFacts(policies []*loader.Policy) bool {
	for key := range c.notes {
		if key.factNotSent() {
			return true
		}
	}
	for key := range c.facts {
		loaded := ownPolicyOf(policies, key.domain)
		if loaded == nil {
			continue
		}
		if len(partsLeftOut(loaded, key.facts)) > 0 || c.lacksDescriptors(loaded, key.facts) {
			return true
		}
	}
	return false
}

// lacksDescriptors reports whether a policy has a limit on descriptors, and none of its requests had a descriptor.
// That is no gap in a recording, which has every descriptor that was sent, and lists the entries that were asked for.
func (c *caveatCounts) lacksDescriptors(loaded *loader.Policy, facts *recording.Facts) bool {
	if facts.Redacted {
		return false
	}
	onDescriptors := func(limit *policy.Limit) bool { return limit.OnDescriptors }
	return !c.gotDescriptors[loaded.Domain] && slices.ContainsFunc(loaded.Own.AllLimits, onDescriptors)
}

func (k noteKey) factNotSent() bool {
	return k.note.Kind == model.NoteFactNotSent || k.note.Kind == model.NoteNotSettled
}

// ownPolicyOf returns a domain's policy, or nil if it has none in Turnike's own language.
func ownPolicyOf(policies []*loader.Policy, domain string) *loader.Policy {
	for _, policy := range policies {
		if policy.Domain == domain && policy.Own != nil {
			return policy
		}
	}
	return nil
}

// missingFactsTable counts, for each thing that a policy reads, the logged and recorded requests that lack it.
func (s *Summary) missingFactsTable() Table {
	counts := map[string]int64{}
	for key, requests := range s.report.caveats.facts {
		policy := ownPolicyOf(s.policies, key.domain)
		if policy == nil {
			continue
		}

		missing := map[string]bool{} // Several facts can have one description.
		for _, fact := range policy.Planner.Needs().Facts {
			if !key.descriptorsOnly && !key.facts.Proxy.Sends(fact) {
				missing[describeFact(fact)] = true
			}
		}
		for _, part := range partsLeftOut(policy, key.facts) {
			missing[describePart(part)+", which the recording left out and limits read as absent"] = true
		}
		if s.report.caveats.lacksDescriptors(policy, key.facts) {
			missing["descriptors, which --descriptor can give to the lines of an access log"] = true
		}

		for description := range missing {
			counts[description] += requests
		}
	}
	return frequencyTable("Facts that the traffic lacks", counts)
}

// partsLeftOut lists the query parameters, descriptor entries and JSON keys that a policy reads, and that a recording
// did not keep because the policy of its day did not read them.
func partsLeftOut(policy *loader.Policy, facts *recording.Facts) []string {
	if !facts.Redacted {
		return nil
	}
	var parts []string
	for _, part := range policy.Own.Env.Reads() {
		if !slices.Contains(facts.Parts, part) {
			parts = append(parts, part)
		}
	}
	return parts
}

// describeFact names a fact, but without a body's route or an identity's digest.
func describeFact(fact model.Fact) string {
	if fact.Kind == model.FactBody {
		return "the body"
	}
	if fact.Kind == model.FactIdentity {
		fact.Name, _, _ = strings.Cut(fact.Name, "=")
	}
	return fact.String()
}

// describePart names one of recording.Facts.Parts: "query.page" is "the query parameter page".
func describePart(part string) string {
	if part == "json" {
		return "the text of JSON strings"
	}
	kind, name, _ := strings.Cut(part, ".")
	switch kind {
	case "query":
		return "the query parameter " + name
	case "entry":
		return "the descriptor entry " + name
	case "json":
		return "the JSON key " + name
	default:
		return part
	}
}

// describeNote says what is true of replayed traffic, where a note's own text would speak of Envoy's config.
func describeNote(note model.Note) string {
	cause := note.Cause
	if note.Fact != "" {
		cause = "the traffic lacks " + note.Fact
	}
	switch note.Kind {
	case model.NoteFactNotSent:
		return cause + ", so it was not judged"
	case model.NoteNotSettled:
		return cause + ", so this limit counts but is never settled"
	default:
		return note.Text
	}
}

// notesTable counts the notes of the decisions, each of which says that a limit could not do its whole job.
func (s *Summary) notesTable() Table {
	counts := map[string]int64{}
	notedLimits := map[limitKey]bool{}
	notedDomains := map[string]bool{}

	// Calls with only descriptors lack what most limits read, so those limits share one row.
	sharedRowLimits := map[string]bool{}
	var sharedRowCount int64

	for key, decisions := range s.report.caveats.notes {
		limit := limitKey{domain: key.domain, name: key.note.Limit}
		notedLimits[limit] = true
		if key.descriptorsOnly && key.factNotSent() {
			sharedRowLimits[s.displayName(limit)] = true
			sharedRowCount = max(sharedRowCount, decisions)
			continue
		}
		notedDomains[key.domain] = true
		counts[s.displayName(limit)+": "+describeNote(key.note)] += decisions
	}
	names := strings.Join(slices.Sorted(maps.Keys(sharedRowLimits)), ", ")
	counts[names+": not judged for calls whose descriptors lack what they read"] = sharedRowCount

	table := frequencyTable("Limits that could not do their whole job", counts)
	table.Footer = s.idleLimitsText(notedDomains, notedLimits)
	return table
}

// idleLimitsText names the limits of the noted domains that neither counted a request nor have a note of their own.
// A limit that cannot be judged also keeps requests from those after it in a `first` block.
func (s *Summary) idleLimitsText(notedDomains map[string]bool, notedLimits map[limitKey]bool) string {
	var sentences []string
	for _, policy := range s.policies {
		if policy.Own == nil || !notedDomains[policy.Domain] {
			continue
		}
		explanation, err := policy.Own.Explain(new(model.Request), 0) // It lists every limit on requests.
		if err != nil {
			continue
		}

		var idle []string
		for _, limit := range explanation.Limits {
			key := limitKey{domain: policy.Domain, name: limit.Name}
			if !notedLimits[key] && s.report.limits[key] == nil {
				idle = append(idle, s.displayName(key))
			}
		}
		if len(idle) > 0 {
			names := strings.Join(idle, ", ")
			sentences = append(sentences, "These counted no request, perhaps for the same reason: "+names+".")
		}
	}
	return strings.Join(sentences, " ")
}
