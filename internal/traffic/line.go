// Package traffic reads recorded traffic, and replays it through an engine on the recording's clock.
package traffic

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/traffic/accesslog"
	"github.com/turnike/turnike/internal/traffic/recorded"
	"github.com/turnike/turnike/internal/traffic/wire"
)

const maxDuration = 366 * 24 * 3600 * 1000

// Source is where a line comes from.
type Source uint8

// The sources.
const (
	Written Source = iota
	Recording
	AccessLog
)

// Ending says how a line's request ends, if it is admitted.
type Ending uint8

// The endings.
const (
	// EndKnown is with Outcome, after Duration.
	EndKnown Ending = iota
	// EndAssumed is for a request whose outcome nobody saw. It follows a precedent, if there is one.
	EndAssumed
	// EndLater is by a line with the same ID, if there is one.
	EndLater
	// EndNow marks that line. It asks for no decision.
	EndNow
	// EndLost is EndNow with the request's own facts, for one whose decision the proxy never got.
	EndLost
)

// Verdict is what became of a request when it was live.
type Verdict uint8

// The verdicts.
const (
	Unknown Verdict = iota
	Admitted
	Refused
)

// Line is one checked line of traffic: a request, an event, a request's end or a release.
type Line struct {
	File   string
	Number int
	Source Source
	// Start is in Unix nanoseconds. Lines take turns in order of Start+Late.
	Start, Late int64
	// Release, if set, is the id to release, and Request then has only its domain.
	Release string
	Request model.Request
	// Facts is nil if the line lacks nothing.
	Facts *recorded.Facts

	Ending  Ending
	Outcome model.Outcome
	// Duration is in milliseconds.
	Duration int64

	Live          Verdict
	LiveRefusedBy string
}

type lineJSON struct {
	StartTime string `json:"start_time"`
	wire.Request
	wire.Outcome
	Duration float64 `json:"duration"`
	Release  *string `json:"release"`
	// Expect is for whoever compares the decisions.
	Expect ignored `json:"expect"`
}

type ignored struct{}

func (*ignored) UnmarshalJSONFrom(d *jsontext.Decoder) error { return d.SkipValue() }

// parse fills l from text, with j as its scratch memory.
func (l *Line) parse(text []byte, j *lineJSON) error {
	*j = lineJSON{}
	if err := wire.Decode(text, j); err != nil {
		return err
	}
	err := l.setTimes(j.StartTime, j.Duration)
	if err != nil {
		return err
	}
	if j.Release != nil {
		if *j.Release == "" || !j.Empty() {
			return model.BadInput("a release has an id that is not empty, and no request or event")
		}
		l.Release, l.Request.Domain = *j.Release, j.Domain
		return nil
	}
	if l.Request, err = j.Request.Model(); err != nil {
		return err
	}
	l.Outcome, err = j.Outcome.Model(bodySize(&l.Request))
	return err
}

// fromRecording fills l, but for its facts.
func (l *Line) fromRecording(r *recorded.Line) (err error) {
	if l.Request, err = r.Model(); err != nil {
		return err
	}
	l.Source, l.Late, l.Release, l.Request.ID = Recording, r.RanAfter, r.Release, cmp.Or(r.ID, r.End)
	l.Outcome = model.Outcome{Headers: model.Headers(r.ResponseHeaders), BytesReceived: min(r.BytesReceived, step.Max), Abandoned: r.Abandoned}
	if r.ResponseCode != nil {
		l.Outcome.Status = *r.ResponseCode
	}
	switch {
	case r.End != "":
		l.Ending = EndNow
	case r.Lost:
		l.Ending = EndLost
	case r.Open:
		l.Ending = EndLater
	default:
		l.assumeEnd()
	}
	if r.Allowed != nil && !r.Outage {
		if l.Live, l.LiveRefusedBy = Refused, r.RefusedBy; *r.Allowed {
			l.Live = Admitted
		}
	}
	return l.setTimes(r.StartTime, 0)
}

func (l *Line) fromLog(e *accesslog.Entry) error {
	l.Source, l.Request, l.Facts, l.Outcome = AccessLog, e.Request, e.Facts, e.Outcome
	if e.Limited {
		l.assumeEnd()
	}
	if e.Turnike && e.RefusedBy != "" {
		l.Live, l.LiveRefusedBy = Refused, e.RefusedBy
	} else if e.Turnike {
		l.Live = Admitted
	}
	return l.setTimes(e.StartTime, e.Duration)
}

func (l *Line) assumeEnd() {
	l.Ending, l.Outcome = EndAssumed, model.Outcome{Status: 200, BytesReceived: bodySize(&l.Request)}
}

func (l *Line) setTimes(startTime string, duration float64) error {
	start, err := parseTime(startTime)
	switch {
	case startTime == "":
		return model.BadInput("start_time is missing")
	case err != nil:
		return model.BadInput("start_time must be an RFC 3339 time with its zone, such as 2026-10-24T12:49:47.000Z")
	case start.Unix() <= 0 || start.Year() >= 2200:
		return model.BadInput("start_time must lie between 1970 and 2200")
	case !(0 <= duration && duration <= maxDuration):
		return model.BadInput("duration must be milliseconds, from 0 to a year")
	}
	l.Start, l.Duration = start.UnixNano(), int64(math.Ceil(duration))
	return nil
}

func (l *Line) locate(err error) error { return fmt.Errorf("%s:%d: %w", l.File, l.Number, err) }

// parseTime also takes RFC 3339 as databases and strftime write it: with a space for the T, and a zone of +03 or +0300.
func parseTime(text string) (t time.Time, err error) {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if t, err = time.Parse(layout, text); err == nil {
			break
		}
	}
	return t, err
}

func bodySize(req *model.Request) int64 {
	if length := req.Headers.Get("content-length"); length != "" {
		if n, err := strconv.ParseUint(length, 10, 64); err == nil {
			return int64(min(n, step.Max))
		}
	}
	return int64(len(req.Body.Text))
}
