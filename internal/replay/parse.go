package replay

import (
	"bytes"
	"cmp"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/jsonapi"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/recording"
	"github.com/turnike/turnike/internal/replay/accesslog"
	"github.com/turnike/turnike/internal/step"
)

const (
	// maxDuration is a leap year, in milliseconds.
	maxDuration = 366 * 24 * 3600 * 1000
	// endYear is the first year that a line's time cannot be in.
	endYear = 2200
)

// timeLayouts are RFC 3339, and the same with a zone of +0300 or +03, as strftime and databases write it.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}

// parser turns the text of a line, in any format, into a Line. Lines that have the same facts share one Facts.
type parser struct {
	logs *accesslog.Parser
	// recordedFacts has the facts of recorded lines by their JSON, and writtenFacts those of written lines by
	// the kinds of fact that they have.
	recordedFacts map[string]*recording.Facts
	writtenFacts  map[string]*recording.Facts

	// These hold the last line of each format as it was decoded, and are reused for the next.
	written  writtenLine
	recorded recording.Line
	logged   accesslog.Entry
}

// parsedLine is a Line, with what only the Reader's totals need of it.
type parsedLine struct {
	Line
	// dropped is above 0 for a recording's gap, a line that only says how many lines the recorder dropped.
	dropped int64
	// forwarded is set for a logged request whose client may be a proxy.
	forwarded bool
}

// writtenLine is the JSON of a line in the format Written.
type writtenLine struct {
	StartTime string `json:"start_time"`
	jsonapi.Request
	jsonapi.Outcome
	Duration float64 `json:"duration"`
	Release  *string `json:"release"`
	Limit    string  `json:"limit"`
	// Expect is for whoever compares the decisions with what they should be. Replay does not read it.
	Expect skippedValue `json:"expect"`
}

// skippedValue accepts any JSON value, and keeps nothing of it.
type skippedValue struct{}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (*skippedValue) UnmarshalJSONFrom(decoder *jsontext.Decoder) error { return decoder.SkipValue() }

func newParser(logs *accesslog.Parser) *parser {
	return &parser{
		logs:          logs,
		recordedFacts: map[string]*recording.Facts{},
		writtenFacts:  map[string]*recording.Facts{},
	}
}

func hasRecordingPrefix(text []byte) bool { return bytes.HasPrefix(text, []byte(recording.Prefix)) }

// detectFormat returns the format of a file whose first request is on this line.
// known is false if the line holds no request in any format, so that a later line must tell.
func (p *parser) detectFormat(text []byte) (format Format, known bool) {
	if hasRecordingPrefix(text) {
		return Recording, true
	}
	if p.logs.Claims(string(text)) {
		return AccessLog, true
	}
	var line parsedLine
	err := p.parse(text, Written, &line)
	return line.Format, err == nil || p.written.StartTime != ""
}

// parse fills line from the text of a line in a file of the given format. It sets line.Format also when it fails.
// A recorded line may stand in any file, and a written line may stand in a recording.
func (p *parser) parse(text []byte, fileFormat Format, line *parsedLine) error {
	switch {
	case hasRecordingPrefix(text):
		return p.parseRecorded(text, line)
	case fileFormat == Recording && !jsontext.Value(text).IsValid():
		return p.parseRecorded(text, line) // It is a damaged part of the recording, and no written line.
	case fileFormat == AccessLog:
		return p.parseLogged(text, line)
	}

	err := p.parseWritten(text, line)
	if err != nil && p.recorded.Parse(text) == nil {
		return p.parseRecorded(text, line) // A tool has put a recorded line's keys in another order.
	}
	return err
}

func (p *parser) parseWritten(text []byte, line *parsedLine) error {
	line.Format = Written
	p.written = writtenLine{}
	written := &p.written
	if err := jsonapi.Decode(text, written); err != nil {
		return err
	}
	if err := forbidLookalikes(text); err != nil {
		return err
	}
	if err := line.setTimes(written.StartTime, written.Duration); err != nil {
		return err
	}

	if written.Limit != "" && written.Release == nil {
		return model.BadInput("only a release has a limit")
	}
	if written.Release != nil {
		if *written.Release == "" || !written.Empty() {
			return model.BadInput("a release has an id that is not empty, and no request or event")
		}
		line.Release = *written.Release
		line.ReleaseLimit = written.Limit
		line.Request.Domain = written.Domain
		return nil
	}

	var err error
	line.Request, err = written.Request.Model()
	if err != nil {
		return err
	}
	if line.Request.Proxy != nil {
		line.Facts = p.factsOfProxy(line.Request.Proxy)
		line.Request.Proxy = nil
	}
	line.Outcome, err = written.Outcome.Model(bodySize(&line.Request))
	return err
}

// factsOfProxy returns the shared Facts for what written descriptors show a proxy to send.
// Such facts have no names, so their kinds are enough to tell one set from another.
func (p *parser) factsOfProxy(proxy *model.Proxy) *recording.Facts {
	var key []byte
	for _, fact := range proxy.Facts {
		key = append(key, byte(fact.Kind))
	}
	key = append(key, '|')
	for _, kind := range proxy.AllOf {
		key = append(key, byte(kind))
	}

	facts := p.writtenFacts[string(key)]
	if facts == nil {
		facts = &recording.Facts{Proxy: *proxy}
		p.writtenFacts[string(key)] = facts
	}
	return facts
}

func (p *parser) parseRecorded(text []byte, line *parsedLine) error {
	line.Format = Recording
	recorded := &p.recorded
	if err := recorded.Parse(text); err != nil {
		return err
	}

	var err error
	line.Request, err = recorded.Model()
	if err != nil {
		return err
	}
	line.Facts, err = p.factsOfList(recorded.Facts)
	if err != nil {
		return err
	}
	line.Request.ID = cmp.Or(recorded.ID, recorded.End)
	line.Delay = recorded.RanAfter
	line.Release = recorded.Release
	line.ReleaseLimit = recorded.Limit
	line.dropped = recorded.Dropped

	line.setRecordedEnd(recorded)
	if recorded.Allowed != nil && !recorded.Outage { // A verdict given in an outage says nothing of the limits.
		line.setLiveVerdict(*recorded.Allowed, recorded.RefusedBy)
		line.LiveLimits = recorded.Limits
	}
	return line.setTimes(recorded.StartTime, 0)
}

// factsOfList returns the shared Facts for a recorded line's list of facts.
func (p *parser) factsOfList(list []byte) (*recording.Facts, error) {
	if facts := p.recordedFacts[string(list)]; facts != nil {
		return facts, nil
	}
	facts, err := recording.ParseFacts(list)
	if err != nil {
		return nil, err
	}
	p.recordedFacts[string(list)] = facts
	return facts, nil
}

func (p *parser) parseLogged(text []byte, line *parsedLine) error {
	line.Format = AccessLog
	entry := &p.logged
	if err := p.logs.Parse(string(text), entry); err != nil {
		return err
	}

	line.Request = entry.Request
	line.Facts = entry.Facts
	line.Outcome = entry.Outcome
	line.forwarded = entry.Forwarded
	if entry.Limited {
		line.assumeEnd()
	}
	if entry.Turnike {
		line.setLiveVerdict(entry.RefusedBy == "", entry.RefusedBy)
	}
	return line.setTimes(entry.StartTime, entry.Duration)
}

// setRecordedEnd sets Ending and Outcome from a recorded line.
func (l *Line) setRecordedEnd(recorded *recording.Line) {
	l.Outcome = model.Outcome{
		Headers:       model.Headers(recorded.ResponseHeaders),
		Values:        recorded.ResponseValues,
		BytesReceived: min(recorded.BytesReceived, step.Max),
		Abandoned:     recorded.Abandoned,
	}
	if recorded.ResponseCode != nil {
		l.Outcome.Status = *recorded.ResponseCode
	}

	switch {
	case recorded.End != "":
		l.Ending = EndNow
	case recorded.Lost:
		l.Ending = EndLost
	case recorded.Open:
		l.Ending = EndLater
	default:
		l.assumeEnd()
	}
}

// assumeEnd gives a request whose outcome nobody saw the default one.
func (l *Line) assumeEnd() {
	l.Ending = EndAssumed
	l.Outcome = model.Outcome{Status: http.StatusOK, BytesReceived: bodySize(&l.Request)}
}

func (l *Line) setLiveVerdict(allowed bool, refusedBy string) {
	l.LiveRefusedBy = refusedBy
	if allowed {
		l.Live = Admitted
	} else {
		l.Live = Refused
	}
}

// setTimes checks and sets Start and Duration. duration is in milliseconds, and is rounded up.
func (l *Line) setTimes(startTime string, duration float64) error {
	if startTime == "" {
		return model.BadInput("start_time is missing")
	}
	start, ok := parseTime(startTime)
	if !ok {
		return model.BadInput("start_time must be an RFC 3339 time with its zone, such as 2026-10-24T12:49:47.000Z")
	}
	if start.Unix() <= 0 || start.Year() >= endYear {
		return model.BadInput("start_time must lie between 1970 and 2200")
	}
	if math.IsNaN(duration) || duration < 0 || duration > maxDuration {
		return model.BadInput("duration must be milliseconds, from 0 to a year")
	}

	l.Start = start.UnixNano()
	l.Duration = int64(math.Ceil(duration))
	return nil
}

// parseTime reads a time in any of the timeLayouts, also with a space in place of the T.
func parseTime(text string) (time.Time, bool) {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range timeLayouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}

// bodySize returns a request's content-length, or else the length of the body that the line has.
func bodySize(req *model.Request) int64 {
	if header := req.Headers.Get("content-length"); header != "" {
		if length, err := strconv.ParseUint(header, 10, 64); err == nil {
			return int64(min(length, step.Max))
		}
	}
	return int64(len(req.Body.Text))
}
