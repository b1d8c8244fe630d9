package recording

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/recording/redact"
)

const (
	// Version is raised only when an older reader would misread a line. A new key does not raise it, because a reader
	// skips the keys that it does not know.
	Version = 1
	// Prefix starts every line.
	Prefix = `{"recording":`

	// timeLayout is RFC 3339 in UTC, with milliseconds.
	timeLayout = "2006-01-02T15:04:05.000Z"
	// maxRanAfter is the longest Line.RanAfter that is not taken for damage.
	maxRanAfter = 24 * time.Hour
)

// Line is one line of a recording. It can be parsed without any other, so users can join, cut and filter recordings.
// The fields that are set tell what it records:
//
//	a decision                                       ID, Request and Allowed
//	the end of a request                             End and ResponseCode
//	the end of a request whose decision was lost     ID, Request, Lost and ResponseCode
//	a release by name                                Release
//	a gap, where the recorder dropped lines          Dropped
//
// Every line has Version and StartTime, and every line but a gap has Domain.
type Line struct {
	Version   int    `json:"recording"`
	StartTime string `json:"start_time"`
	// RanAfter is the nanoseconds from StartTime until the store was called. It puts concurrent requests in order.
	RanAfter int64 `json:"ran_after_ns,omitzero"`
	Request

	// ID names the request, so that the line of its end can refer to it.
	ID        string `json:"id,omitzero"`
	Allowed   *bool  `json:"allowed,omitzero"`
	RefusedBy string `json:"refused_by,omitzero"`
	// Limits is the LimitsDigest of an admitted request.
	Limits string `json:"limits_digest,omitzero"`
	// Outage is set if the store failed, so that the limits' outage settings made the decision.
	Outage bool `json:"outage,omitzero"`
	// Open is set if the decision had a receipt. The request's end is then a line of its own, which may be in another
	// replica's recording.
	Open bool `json:"open,omitzero"`

	// End is the ID of the request that ended.
	End  string `json:"end,omitzero"`
	Lost bool   `json:"lost,omitzero"`
	// Abandoned and the next four fields are the request's model.Outcome.
	Abandoned       bool              `json:"abandoned,omitzero"`
	ResponseCode    *int              `json:"response_code,omitzero"`
	ResponseHeaders jsonapi.Headers   `json:"response_headers,omitzero"`
	ResponseValues  []model.BodyValue `json:"response_values,omitzero"`
	BytesReceived   int64             `json:"bytes_received,omitzero"`

	// Release is a stand-in for the name that was released.
	Release string `json:"release,omitzero"`
	// Limit is the limit that the release named, if any.
	Limit string `json:"limit,omitzero"`
	// Dropped is the number of lines that are missing before this one.
	Dropped int64 `json:"dropped,omitzero"`
}

// newLine returns a line with only its version and its time, which is given in Unix milliseconds.
func newLine(now int64) Line {
	return Line{Version: Version, StartTime: time.UnixMilli(now).UTC().Format(timeLayout)}
}

// Gap returns the line which says that a number of lines before now were dropped.
func Gap(dropped, now int64) Line {
	line := newLine(now)
	line.Dropped = dropped
	return line
}

// LineOf returns the line that records an operation, redacted under a key. The line points into op.
func LineOf(op *engine.Operation, key redact.Key) Line {
	line := newLine(op.Now)
	ranAfter := op.Ran.Sub(time.UnixMilli(op.Now))
	line.RanAfter = max(ranAfter.Nanoseconds(), 0)

	id := fmt.Sprintf("%016x", op.Number)
	switch {
	case op.Request != nil:
		line.Request = newRequest(op.Planner, key, op.Request)
		line.ID = id
		line.Lost = op.Outcome != nil
	case op.Outcome != nil:
		line.End = id
	default:
		line.Limit = op.ReleaseLimit
		line.Release = key.StandIn(op.Release)
	}
	line.Domain = op.Domain

	if op.Decision != nil {
		line.setDecision(op.Decision)
	}
	if op.Outcome != nil {
		line.setOutcome(op.Planner, key, op.Outcome)
	}
	return line
}

// setDecision must read only the fields of a decision that package recorder copies.
func (l *Line) setDecision(decision *model.Decision) {
	l.Allowed = &decision.Allowed
	l.RefusedBy = decision.RefusedBy
	if decision.Allowed {
		l.Limits = LimitsDigest(decision)
	}
	l.Outage = decision.StoreErr != nil || decision.DecidedAlone
	l.Open = decision.Receipt.AwaitsEnd()
}

// LimitsDigest sums up which limits a request met, and with what allowances. If a replay gets another digest, it lacks
// a row or an override that the request had live, or has another policy.
func LimitsDigest(decision *model.Decision) string {
	var sum uint32 // A sum does not depend on the order of the limits.
	for i := range decision.Limits {
		limit := &decision.Limits[i]
		sum += crc32.ChecksumIEEE(strconv.AppendInt([]byte(limit.Name+"="), limit.Allowance, 10))
	}
	return strconv.FormatUint(uint64(sum), 16)
}

func (l *Line) setOutcome(p engine.Planner, key redact.Key, outcome *model.Outcome) {
	l.Abandoned = outcome.Abandoned
	l.ResponseCode = &outcome.Status
	l.BytesReceived = outcome.BytesReceived
	if policyPlanner, ok := p.(*planner.Planner); ok {
		outcome = policyPlanner.ExtractBodyValues(outcome)
		l.ResponseValues = redact.ResponseValues(policyPlanner, key, outcome)
		l.ResponseHeaders = jsonapi.Headers(redact.ResponseHeaders(policyPlanner, key, outcome))
	}
}

// writeOptions replace bytes that are not UTF-8, which can make two names equal. No two callers become one by that,
// because text that a limit counts per has already been hashed.
var writeOptions = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true),
	json.Deterministic(true),
)

// Append appends the line and a newline to out. If the line would be too long for replay to read, Append returns out
// unchanged, and false.
func (l *Line) Append(out []byte) (_ []byte, ok bool) {
	text, err := json.Marshal(l, writeOptions)
	if err != nil || len(text) > jsonapi.MaxSize {
		return out, false
	}
	out = append(out, text...)
	return append(out, '\n'), true
}

// NewerError is the error for a line that a later Turnike wrote. Its value is the line's version.
type NewerError int

func (e NewerError) Error() string {
	return fmt.Sprintf("the recording is of version %d, and this Turnike reads version %d; upgrade it", int(e), Version)
}

// Parse replaces l with the line in text. Its error is a NewerError or a model.InputError, and never quotes the text.
func (l *Line) Parse(text []byte) error {
	*l = Line{}
	err := json.Unmarshal(text, l, jsontext.AllowDuplicateNames(true)) // Looking for duplicates is slow.
	switch {
	case l.Version > Version: // This comes first, since a newer line may not fit Line.
		return NewerError(l.Version)
	case err != nil || !l.numbersInRange():
		return model.BadInput("the recorded line is cut short or damaged")
	case l.Dropped == 0 && !l.hasDomainAndID():
		return model.BadInput("the recorded line lacks its domain or its id")
	default:
		return nil
	}
}

func (l *Line) numbersInRange() bool {
	ranAfterInRange := 0 <= l.RanAfter && l.RanAfter <= maxRanAfter.Nanoseconds()
	isNegative := func(value model.BodyValue) bool { return value.Bytes < 0 || value.Items < 0 }
	if slices.ContainsFunc(l.ResponseValues, isNegative) {
		return false
	}
	return l.Version >= 1 && ranAfterInRange && l.BytesReceived >= 0 && l.Dropped >= 0
}

func (l *Line) hasDomainAndID() bool {
	return l.Domain != "" && (l.ID != "" || l.End != "" || l.Release != "")
}
