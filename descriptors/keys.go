package descriptors

// The first entry of a generated descriptor has one of these keys, which says what the call is for.
const (
	// WiringKey starts a request to decide, and its value is the wiring's text. Over ext_authz, the context
	// extension of this name holds that text.
	WiringKey = "turnike"
	// reportKey starts an end report that has a receipt. Its value is the wiring's version alone.
	reportKey = "turnike.report"
	// lostDecisionKey starts the end report of a request whose decision never reached Envoy.
	// Its value is the wiring's text.
	lostDecisionKey = "turnike.lost"
)

// Hand-written config describes itself with entries that have these keys. Their values do not matter.
const (
	// identityKey says that the config sends the identity. A part of the identity that is missing from the call is then
	// one that the client does not have.
	identityKey = "turnike.identity"
	// logKey asks for LimitKey and CallerKey in the answer's metadata.
	logKey = "turnike.log"
)

// Generated config has helper filters, which leave their findings in these places for the filters that call Turnike.
const (
	// Namespace is the namespace of the dynamic metadata that the helper filters write.
	Namespace = "turnike"
	// BodyKey is the key in Namespace that holds a body mark. See MarkRead.
	BodyKey = "body"
	// ResponseKeyPrefix, followed by a header's name, is the key in Namespace that holds that response header.
	ResponseKeyPrefix = "response."
	// IDState is the name of the filter state that holds the request's id.
	IDState = "turnike.id"
)

// These keys of an answer's dynamic metadata are documented for users, who read them in their own config.
const (
	// StatusKey holds a refusal's HTTP status, for which an RLS answer has no field.
	StatusKey = "turnike_status"
	// RefusedByKey holds the name of the limit that refused, or of a built-in refusal such as "ambiguous_path".
	RefusedByKey = "turnike_refused_by"
	// ShadowedKey has Decision.Shadowed.
	ShadowedKey = "turnike_shadowed"
	// LimitKey holds the name of the limit that Decision.DecidingLimit returns, if Wiring.LogsLimit is set.
	LimitKey = "turnike_limit"
	// CallerKey holds the caller whom the deciding limit counted, if Wiring.LogsLimit is set.
	CallerKey = "turnike_caller"
	// RequestKey holds the redacted request, if Wiring.LogsRequest is set.
	RequestKey = "turnike_request"
)

// These keys of an answer's dynamic metadata are read only by generated config.
const (
	// ReceiptKey holds the receipt, as AppendReceipt encodes it.
	ReceiptKey = "turnike_receipt"
	// MinStatusKey holds the lowest final status that needs an end report.
	MinStatusKey = "turnike_from"
	// MaxStatusKey holds the highest final status that needs an end report.
	MaxStatusKey = "turnike_to"
	// AnsweredKey tells Envoy not to send the end report of a lost decision. See Wiring.ReportsLostDecisions.
	AnsweredKey = "turnike_answered"
	// HeaderKeyPrefix, followed by a header's name, holds the value of that header for the client.
	HeaderKeyPrefix = "turnike_h_"
)
