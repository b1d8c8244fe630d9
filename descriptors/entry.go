package descriptors

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// Entry tells Envoy how to make one entry of a descriptor. Package envoy turns it into a rate limit action.
type Entry struct {
	Key    string
	Source Source
	// Namespace is the namespace of dynamic metadata, if Source is Metadata.
	Namespace string
	// Text is a value, a name or an expression, as each Source describes.
	Text string
	// Required makes Envoy drop the whole descriptor when it finds no value.
	// With no descriptor left, Envoy makes no call. If Required is false, Envoy leaves out only this entry.
	Required bool
}

// Source is where Envoy finds an entry's value.
type Source uint8

const (
	// Constant is the value in Entry.Text.
	Constant Source = iota
	// ClientAddress is the client's IP address. Envoy always gives this entry the key remote_address.
	ClientAddress
	// RequestHeader is the first value of the request header that Entry.Text names.
	RequestHeader
	// Expression is the result of the CEL expression in Entry.Text.
	Expression
	// Metadata is the dynamic metadata under the key Entry.Text in Entry.Namespace.
	Metadata
)

// DecideEntries returns the entries of the descriptor with which Envoy asks for a decision over RLS.
func (w *Wiring) DecideEntries() []Entry {
	entries := []Entry{constant(WiringKey, w.String())}
	return append(entries, w.requestEntries()...)
}

// EndReports returns the descriptors with which Envoy reports the end of a request, or nil if the wiring has no end
// reports. Each descriptor has a condition, and Envoy sends at most one of them.
//
// answerNamespace is the namespace in which the filter that asked for the decision keeps the answer's metadata.
func (w *Wiring) EndReports(answerNamespace string) [][]Entry {
	if !w.SendsEndReports() {
		return nil
	}
	reports := [][]Entry{w.receiptReport(answerNamespace)}
	if w.ReportsLostDecisions {
		reports = append(reports, w.lostReport(answerNamespace))
	}
	return reports
}

// receiptReport returns the descriptor that brings a receipt back. Envoy sends it only if the final status may lie
// in the range that the answer gave, from MinStatusKey to MaxStatusKey.
func (w *Wiring) receiptReport(answerNamespace string) []Entry {
	answer := celMetadata(answerNamespace)
	from := answer + "." + MinStatusKey
	to := answer + "." + MaxStatusKey

	codeInRange := fmt.Sprintf("%s <= double(response.code) && double(response.code) <= %s", from, to)
	// FinalStatus may turn the code into 0, which means no status. Envoy cannot run FinalStatus, so if the range
	// includes 0 it reports every response for which that could happen.
	mayHaveNoStatus := fmt.Sprintf(
		"(!has(response.code) || response.code < 200 || response.code_details != '%s')", viaUpstream)
	// FinalStatus may also turn the 200 of a gRPC call into 503, if the upstream never answered.
	upstreamSilent := fmt.Sprintf("(response.code_details == '%s' || response.code_details.startsWith('%s'))",
		noHealthyUpstream, upstreamReset)
	due := fmt.Sprintf("%s || %s && (%s == 0.0 || %s && response.code == 200)",
		codeInRange, mayHaveNoStatus, from, upstreamSilent)

	entries := []Entry{constant(reportKey, version), receiptType.entry(answerNamespace), sendOnlyIf(due)}
	return append(entries, w.outcomeEntries()...)
}

// lostReport returns the descriptor for a request whose decision never reached Envoy. There is no receipt then, so
// it repeats the request's facts.
func (w *Wiring) lostReport(answerNamespace string) []Entry {
	unanswered := fmt.Sprintf("!('%s' in metadata.filter_metadata && has(%s.%s))",
		answerNamespace, celMetadata(answerNamespace), AnsweredKey)

	entries := []Entry{constant(lostDecisionKey, w.String()), sendOnlyIf(unanswered)}
	return slices.Concat(entries, w.requestEntries(), w.outcomeEntries())
}

// requestEntries returns the entries that describe a request.
func (w *Wiring) requestEntries() []Entry {
	entries := w.factEntries(
		model.FactAddress, model.FactMethod, model.FactHost, model.FactPath, model.FactHeader, model.FactBody)
	entries = append(entries, w.identityEntries()...)
	if w.SendsRequestID {
		entries = append(entries, idType.entry(""))
	}
	return entries
}

// outcomeEntries returns the entries that describe how a request ended.
func (w *Wiring) outcomeEntries() []Entry {
	entries := w.factEntries(model.FactReport, model.FactResponseHeader)
	return append(entries, detailsType.entry(""), sizeType.entry(""))
}

// factEntries returns the entries for the wiring's facts of some kinds.
func (w *Wiring) factEntries(kinds ...model.FactKind) []Entry {
	var entries []Entry
	for _, fact := range w.Facts {
		if !slices.Contains(kinds, fact.Kind) {
			continue
		}
		entry := factTypes[fact.Kind].entry(fact.Name)
		if slices.Contains(w.firstValueOnly, fact) {
			key := entry.Key
			entry = fromHeader(fact.Name)
			entry.Key = key
		}
		entries = append(entries, entry)
	}
	// Each route whose body is read is a fact of its own, but all of them share one entry.
	return slices.Compact(entries)
}

// sendOnlyIf returns an entry that makes Envoy drop the descriptor unless a CEL condition holds.
// If the condition is false, the entry's expression divides by zero, which leaves a required entry without a value.
func sendOnlyIf(condition string) Entry {
	return Entry{Key: "due", Source: Expression, Text: "(" + condition + ") ? 1 : 1 / 0", Required: true}
}

func constant(key, value string) Entry {
	return Entry{Key: key, Source: Constant, Text: value}
}

func fromHeader(name string) Entry {
	return Entry{Source: RequestHeader, Text: name}
}

func fromCEL(expression string) Entry {
	return Entry{Source: Expression, Text: expression}
}

func fromMetadata(namespace, key string) Entry {
	return Entry{Source: Metadata, Namespace: namespace, Text: key}
}

// joinedHeaders are headers whose repeated values Envoy joins into one as it parses a request.
var joinedHeaders = []string{"authorization", "content-length", "content-type", "user-agent", "x-request-id"}

// fromAllHeaderValues returns an entry with every value of a request header, joined by commas. That takes CEL,
// which costs more than RequestHeader, unless Envoy has joined the values already.
func fromAllHeaderValues(name string) Entry {
	if slices.Contains(joinedHeaders, name) {
		return fromHeader(name)
	}
	return fromCEL("request.headers[" + celString(name) + "]")
}

// celMetadata returns CEL for the dynamic metadata at a path, which is a namespace and then any keys.
func celMetadata(path ...string) string {
	expression := "metadata.filter_metadata"
	for _, key := range path {
		expression += "[" + celString(key) + "]"
	}
	return expression
}

// celString returns a CEL string literal in single quotes.
func celString(text string) string {
	doubleQuoted := strconv.QuoteToASCII(text)
	escaped := doubleQuoted[1 : len(doubleQuoted)-1]
	return "'" + strings.ReplaceAll(escaped, "'", `\'`) + "'"
}
