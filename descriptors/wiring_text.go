package descriptors

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/model"
)

// A wiring's text is its version and then items, all separated by semicolons. An item is "keyword" or
// "keyword=value,value":
//
//	v1;address;path;headers=authorization,x-key;report;ids;statuses=403,429
//
// The text is sent as the RLS entry "turnike", the ext_authz context extension of that name, or ext_proc's gRPC
// metadata x-turnike-wiring. An end report with a receipt has the version alone, in the entry "turnike.report".
// hop=2 says that the client is second from the right in X-Forwarded-For.
// stream=BYTES and timeout=1s give ext_proc's buffer and timeout.
//
// A reader skips keywords that it does not know, so only a change of meaning needs a new version.
const version = "v1"

// MaxWiring is the most bytes in a wiring's text.
const MaxWiring = 64 << 10

// These keywords stand for fields of Wiring. The keywords for facts are in factTypes.
const (
	streamItem   = "stream"
	timeoutItem  = "timeout"
	idsItem      = "ids"
	lostItem     = "lost"
	logsItem     = "log"
	replaysItem  = "replay"
	hopItem      = "hop"
	claimsItem   = "claims"
	statusesItem = "statuses"
	writesItem   = "writes"
	stripsItem   = "strips"
)

// Values are escaped as in a URL, but with a dollar sign, because Envoy may read a percent sign in a constant as the
// start of a format.
var (
	valueEscaper   = strings.NewReplacer("$", "$24", "%", "$25", ",", "$2C", ";", "$3B")
	valueUnescaper = strings.NewReplacer("$24", "$", "$25", "%", "$2C", ",", "$3B", ";")
)

// String returns the wiring's text, by which generated config describes itself in its calls.
func (w *Wiring) String() string {
	items := []string{version}
	for kind, factType := range factTypes {
		if !w.OverExtProc || !slices.Contains(askedFor, model.FactKind(kind)) {
			items = appendItem(items, factType.wiringItem, w.Names(model.FactKind(kind))...)
		}
	}

	if w.OverExtProc {
		items = appendItem(items, streamItem, strconv.Itoa(w.Buffer))
		items = appendItem(items, timeoutItem, w.Timeout.String())
	}
	if w.SendsRequestID {
		items = append(items, idsItem)
	}
	if w.ReportsLostDecisions {
		items = append(items, lostItem)
	}
	if w.LogsLimit {
		items = append(items, logsItem)
	}
	if w.LogsRequest {
		items = append(items, replaysItem)
	}
	if w.ClientHop != 0 {
		items = appendItem(items, hopItem, strconv.Itoa(w.ClientHop))
	}
	if w.Claims != "" {
		items = appendItem(items, claimsItem, w.Claims)
	}

	var statuses []string
	for _, status := range w.Statuses {
		statuses = append(statuses, strconv.Itoa(status))
	}
	items = appendItem(items, statusesItem, statuses...)
	items = appendItem(items, writesItem, w.MetadataHeaders...)
	items = appendItem(items, stripsItem, w.Unforgeable...)
	return strings.Join(items, ";")
}

// appendItem appends "keyword=value,value" to items, or nothing if there are no values. A single empty value, such
// as the name of the fact "address", gives the keyword alone.
func appendItem(items []string, keyword string, values ...string) []string {
	if len(values) == 0 {
		return items
	}
	escaped := make([]string, len(values))
	for i, value := range values {
		escaped[i] = valueEscaper.Replace(value)
	}
	list := strings.Join(escaped, ",")
	if list == "" {
		return append(items, keyword)
	}
	return append(items, keyword+"="+list)
}

// parseWiring reads the text that Wiring.String wrote.
func parseWiring(text string) (*Wiring, error) {
	if len(text) > MaxWiring {
		return nil, model.BadInput("Envoy's wiring entry is over %d bytes", MaxWiring)
	}
	if err := checkVersion(text); err != nil {
		return nil, err
	}

	w := &Wiring{Generated: true}
	_, items, _ := strings.Cut(text, ";")
	for item := range strings.SplitSeq(items, ";") {
		keyword, list, _ := strings.Cut(item, "=")
		for value := range strings.SplitSeq(list, ",") {
			if err := w.addItemValue(keyword, valueUnescaper.Replace(value)); err != nil {
				return nil, err
			}
		}
	}
	return w, nil
}

// checkVersion returns an error unless a wiring's text has the version that this Turnike reads.
func checkVersion(text string) error {
	got, _, _ := strings.Cut(text, ";")
	if got != version {
		return model.BadInput("Envoy's wiring has the version %.16q, and this Turnike reads %s; "+
			"upgrade Turnike, or generate Envoy's config with this one", got, version)
	}
	return nil
}

// addItemValue stores one value of an item in w. An item that is a keyword alone has one empty value.
func (w *Wiring) addItemValue(keyword, value string) error {
	switch keyword {
	case streamItem:
		w.OverExtProc = true
		w.Buffer, _ = strconv.Atoi(value) // What is not a number gives 0.
		w.AllOf = askedFor
	case timeoutItem:
		w.Timeout, _ = time.ParseDuration(value) // What is not a duration gives 0.
	case idsItem:
		w.SendsRequestID = true
	case lostItem:
		w.ReportsLostDecisions = true
	case logsItem:
		w.LogsLimit = true
	case replaysItem:
		w.LogsRequest = true
	case hopItem:
		hop, err := strconv.Atoi(value)
		if err != nil || hop < 1 {
			return model.BadInput("Envoy's wiring entry has the hop %.16q, which is no number above 0", value)
		}
		w.ClientHop = hop
	case claimsItem:
		w.Claims = value
	case statusesItem:
		status, err := strconv.Atoi(value)
		if err != nil {
			return model.BadInput("Envoy's wiring entry has the status %.16q, which is no number", value)
		}
		w.Statuses = append(w.Statuses, status)
	case writesItem:
		w.MetadataHeaders = append(w.MetadataHeaders, value)
	case stripsItem:
		w.Unforgeable = append(w.Unforgeable, value)
	default:
		kind := slices.IndexFunc(factTypes[:], func(t entryType) bool { return t.wiringItem == keyword })
		if kind >= 0 {
			w.Facts = append(w.Facts, model.Fact{Kind: model.FactKind(kind), Name: value})
		}
	}
	return nil
}
