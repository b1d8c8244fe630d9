// Package traffic reads recorded traffic, and replays it through an engine on the recording's clock.
package traffic

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/traffic/wire"
)

const maxDuration = 366 * 24 * 3600 * 1000

// Line is one checked line of traffic: a request, an event or a release.
type Line struct {
	File   string
	Number int
	// Start is in Unix nanoseconds, so that lines within one millisecond keep their order.
	Start int64
	// Release, if set, is the id to release, and Request then has only its domain.
	Release string
	Request model.Request
	// Outcome comes Duration milliseconds after Start, if the request is admitted.
	Outcome  model.Outcome
	Duration int64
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
	start, err := parseTime(j.StartTime)
	switch {
	case j.StartTime == "":
		return model.BadInput("start_time is missing")
	case err != nil:
		return model.BadInput("start_time must be an RFC 3339 time with its zone, such as 2026-10-24T12:49:47.000Z")
	case start.Unix() <= 0 || start.Year() >= 2200:
		return model.BadInput("start_time must lie between 1970 and 2200")
	case j.Duration < 0 || j.Duration > maxDuration:
		return model.BadInput("duration must be milliseconds, from 0 to a year")
	}
	l.Start, l.Duration = start.UnixNano(), int64(math.Ceil(j.Duration))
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
