package api

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/turnike/turnike/internal/bulk"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/sheet"
	"github.com/turnike/turnike/internal/usage"
)

// HistoryCall asks for a domain's history. Its other fields are as in usage.HistoryQuery.
type HistoryCall struct {
	Domain string `json:"domain"`
	Caller string `json:"caller,omitempty"`
	Limit  string `json:"limit,omitempty"`
	Period string `json:"period,omitempty"`
}

// Period is what one caller was served under one limit, from Start until End.
type Period struct {
	Limit  string    `json:"limit"`
	Caller []string  `json:"caller"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Used   int64     `json:"used"`
	// Final is set once Used can no longer change.
	Final bool `json:"final"`
}

var periodColumns = []string{"limit", "caller", "start", "end", "used", "final"}

func (p *Period) csvCells() []string {
	return []string{
		p.Limit,
		sheet.ListCell(p.Caller),
		p.Start.Format(time.RFC3339Nano),
		p.End.Format(time.RFC3339Nano),
		strconv.FormatInt(p.Used, 10),
		strconv.FormatBool(p.Final),
	}
}

// usageHistory answers with the periods that are kept, as exportUsage does with counts.
func (s *server) usageHistory(c *call) error {
	query, err := c.parseQuery("format")
	if err != nil {
		return err
	}
	format, err := parseExportFormat(query.Get("format"), periodColumns)
	if err != nil {
		return err
	}
	var input HistoryCall
	if err := c.readJSON(&input); err != nil {
		return err
	}
	counts, err := usage.Of(s.Engine, input.Domain)
	if err != nil {
		return err
	}

	c.disableWriteTimeout()
	var lines bulk.Spool
	defer lines.Close()
	selected := usage.HistoryQuery{Caller: input.Caller, Limit: input.Limit, Period: input.Period}
	err = counts.History(c.Context(), selected, s.nowMillis(), func(period model.Period) error {
		line, err := format.encode(&Period{
			Limit:  period.Limit,
			Caller: period.Caller,
			Start:  timeFromMillis(period.Start),
			End:    timeFromMillis(period.End),
			Used:   period.Used,
			Final:  period.Final,
		})
		lines.Add(sortKey(period.Limit, period.Caller, fmt.Sprintf("%016d %s", period.End, period.StoredAs)), line)
		return cmp.Or(err, c.Context().Err())
	})
	if err != nil {
		return err
	}
	return writeExport(c.writer, format, &lines)
}
