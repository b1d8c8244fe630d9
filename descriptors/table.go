package descriptors

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
)

// entryType is one type of descriptor entry, seen from both ends: how Envoy makes it, and where its value goes in a
// Call. The two are declared together so that they cannot drift apart.
type entryType struct {
	// key is the entry's key. If keyIsPrefix is set, a name follows it, as in "header.x-key".
	key         string
	keyIsPrefix bool
	// wiringItem is the keyword that lists this kind of fact in a wiring's text. Only factTypes have one.
	wiringItem string
	// impliesTraits is what such an entry tells about a hand-written config that sends it.
	impliesTraits configTraits
	// send says where Envoy finds the value. It leaves Entry.Key empty, for entryType.entry to fill.
	send func(name string) Entry
	// read stores a value in the call. The name is empty unless keyIsPrefix is set.
	read func(c *Call, name, value string)
}

// factTypes has the entry type of each kind of fact that a policy can read. It is indexed by model.FactKind.
var factTypes = [...]entryType{
	model.FactAddress: {
		key:           "remote_address",
		wiringItem:    "address",
		impliesTraits: sendsAddress,
		send:          func(string) Entry { return Entry{Source: ClientAddress} },
		read:          func(c *Call, _, value string) { c.Request.Address = parseAddress(value) },
	},
	model.FactMethod: {
		key:           "method",
		wiringItem:    "method",
		impliesTraits: sendsMethod,
		send:          func(string) Entry { return fromHeader(":method") },
		read:          func(c *Call, _, value string) { c.Request.Method = value },
	},
	model.FactHost: {
		key:           "host",
		wiringItem:    "host",
		impliesTraits: sendsHost,
		send:          func(string) Entry { return fromHeader(":authority") },
		read:          func(c *Call, _, value string) { c.Request.Host = value },
	},
	model.FactPath: {
		key:           "path",
		wiringItem:    "path",
		impliesTraits: sendsPath,
		send:          func(string) Entry { return fromHeader(":path") },
		read:          func(c *Call, _, value string) { c.Request.Path = value },
	},
	model.FactHeader: {
		key:         "header.",
		keyIsPrefix: true,
		wiringItem:  "headers",
		send:        fromAllHeaderValues,
		read:        func(c *Call, name, value string) { c.Request.Headers = addHeader(c.Request.Headers, name, value) },
	},
	model.FactBody: {
		key:        "body",
		wiringItem: "bodies",
		send:       func(string) Entry { return fromMetadata(Namespace, BodyKey) },
		read:       func(c *Call, _, value string) { c.encodedBody = value },
	},
	model.FactReport: {
		key:        "code",
		wiringItem: "report",
		send:       func(string) Entry { return fromCEL("response.code") },
		// A value that is not a number gives 0, which means that there was no status.
		read: func(c *Call, _, value string) { c.Outcome.Status, _ = strconv.Atoi(value) },
	},
	model.FactResponseHeader: {
		key:         "response.",
		keyIsPrefix: true,
		wiringItem:  "response",
		send:        func(name string) Entry { return fromMetadata(Namespace, ResponseKeyPrefix+name) },
		read:        func(c *Call, name, value string) { c.Outcome.Headers = addHeader(c.Outcome.Headers, name, value) },
	},
	// This type has no send, because Envoy needs more than a part's name to find it. See Wiring.identityEntries.
	model.FactIdentity: {
		key:           identityPrefix,
		keyIsPrefix:   true,
		wiringItem:    "identity",
		impliesTraits: sendsIdentity,
		read:          (*Call).addIdentity,
	},
	// Only ext_proc has these, and no descriptor carries them.
	model.FactResponseBody: {key: "response_body", wiringItem: "response_body", read: ignoreValue},
	model.FactBodyEdit:     {key: "body_edit", wiringItem: "body_edit", read: ignoreValue},
}

// Generated config also sends these entries, which are not facts of a policy.
var (
	// idType is the request's id. The slots that the request takes are stored under that id.
	idType = entryType{
		key:  "id",
		send: func(string) Entry { return fromCEL("filter_state['" + IDState + "']") },
		// The value shares its memory with the whole call. A store keeps the id, and must not keep the call with it.
		read: func(c *Call, _, value string) { c.Request.ID = strings.Clone(value) },
	}
	// fractionType is the fractional part of a number in the identity. Wiring.identityEntries sends it.
	fractionType = entryType{
		key:         fractionPrefix,
		keyIsPrefix: true,
		read:        (*Call).addFraction,
	}
	// listType is a part of the identity that is a list.
	listType = entryType{
		key:         listPrefix,
		keyIsPrefix: true,
		read:        (*Call).addList,
	}
	// receiptType is the receipt in an end report. Its send takes the namespace of the answer's metadata.
	receiptType = entryType{
		key: "receipt",
		send: func(answerNamespace string) Entry {
			return Entry{Source: Metadata, Namespace: answerNamespace, Text: ReceiptKey, Required: true}
		},
		read: func(c *Call, _, value string) { c.encodedReceipt = value },
	}
	// detailsType is Envoy's response code details in an end report, which say who made the response.
	detailsType = entryType{
		key:  "details",
		send: func(string) Entry { return fromCEL(codeDetailsCEL) },
		read: func(c *Call, _, value string) { c.codeDetails = value },
	}
	// sizeType is the size of the request's body in an end report.
	sizeType = entryType{
		key:  "size",
		send: func(string) Entry { return fromCEL(sizeCEL) },
		read: func(c *Call, _, value string) { c.Outcome.BytesReceived = int64(parseSize(value)) },
	}
)

// sizeCEL is CEL for the smaller of two estimates of the size of a request's body: request.size is the length that the
// client announced, and request.total_size is what arrived, but includes the headers.
const sizeCEL = "request.size < request.total_size ? request.size : request.total_size"

// generatedTypes are the entries that are read from generated config.
var generatedTypes = slices.Concat(factTypes[:], []entryType{
	idType, receiptType, detailsType, sizeType, fractionType, listType,
})

// handWrittenTypes are the entries that are read from hand-written config.
var handWrittenTypes = []entryType{
	factTypes[model.FactAddress],
	factTypes[model.FactMethod],
	factTypes[model.FactHost],
	factTypes[model.FactPath],
	factTypes[model.FactHeader],
	factTypes[model.FactIdentity],
	{key: identityKey, impliesTraits: sendsIdentity, read: ignoreValue},
	{key: logKey, impliesTraits: wantsLogs, read: ignoreValue},
}

// entry tells Envoy how to make an entry of this type.
func (t *entryType) entry(name string) Entry {
	entry := t.send(name)
	entry.Key = t.key
	if t.keyIsPrefix {
		entry.Key += name
	}
	return entry
}

// findType returns the index of the type that an entry's key belongs to, or -1.
// If the type's key is a prefix, it also returns the rest of the entry's key.
func findType(types []entryType, key string) (index int, name string) {
	for i := range types {
		t := &types[i]
		if t.keyIsPrefix && strings.HasPrefix(key, t.key) {
			return i, key[len(t.key):]
		}
		if key == t.key {
			return i, ""
		}
	}
	return -1, ""
}

func ignoreValue(*Call, string, string) {}

// addHeader appends a header with its name in lower case, unless headers already has that name.
func addHeader(headers model.Headers, name, value string) model.Headers {
	name = strings.ToLower(name)
	if slices.ContainsFunc(headers, func(h model.Header) bool { return h.Name == name }) {
		return headers
	}
	return append(headers, model.Header{Name: name, Value: value})
}

// parseAddress returns an IP address without its zone, or the zero Addr for a peer that has no IP address.
func parseAddress(text string) netip.Addr {
	addr, _ := netip.ParseAddr(text)
	return addr.WithZone("")
}
