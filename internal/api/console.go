package api

import (
	"net/http"
	"slices"
	"time"

	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/console"
	"github.com/turnike/turnike/internal/look"
	"github.com/turnike/turnike/internal/model"
)

// addConsole serves the web console. Its paths are no part of the API, so openapi.yaml does not list them.
func (s *server) addConsole(mux *http.ServeMux) {
	mux.HandleFunc("GET "+console.Path, console.Serve)
	mux.Handle("POST "+console.Path+"charts", s.guard(auth.ScopeRead, drawCharts))
}

// whoamiAnswer says who a client is to the server.
type whoamiAnswer struct {
	Name   string   `json:"name"`
	Scopes []string `json:"scopes"`
}

func whoami(c *call) error {
	return c.respond(whoamiAnswer{Name: c.client.Name, Scopes: c.client.Scopes.Names()})
}

// These bounds keep a chart's arithmetic from overflowing.
const (
	maxChartStepSeconds = 24 * 60 * 60
	maxChartCount       = 1 << 40
)

// chartsCall has the series of an overview that the console wants drawn.
type chartsCall struct {
	Start       time.Time     `json:"start"`
	StepSeconds int64         `json:"step_seconds"`
	Requests    []int64       `json:"requests"`
	Refused     []look.Counts `json:"refused"`
	Shadowed    []look.Counts `json:"shadowed"`
}

func (c *chartsCall) validate() error {
	if c.StepSeconds < 1 || c.StepSeconds > maxChartStepSeconds {
		return model.BadInput("step_seconds must be from 1 to %d", maxChartStepSeconds)
	}
	if len(c.Requests) == 0 || len(c.Requests) > look.MaxIntervals {
		return model.BadInput("requests must have from 1 to %d counts", look.MaxIntervals)
	}
	for _, series := range slices.Concat([]look.Counts{{Counts: c.Requests}}, c.Refused, c.Shadowed) {
		if len(series.Counts) != len(c.Requests) {
			return model.BadInput("every limit must have as many counts as requests has")
		}
		if slices.Min(series.Counts) < 0 || slices.Max(series.Counts) > maxChartCount {
			return model.BadInput("a count must be from 0 to 2^40")
		}
	}
	return nil
}

// drawCharts draws for the console with the code that draws replay's page.
func drawCharts(c *call) error {
	var input chartsCall
	if err := c.readJSON(&input); err != nil {
		return err
	}
	if err := input.validate(); err != nil {
		return err
	}

	axis := look.Axis{
		Start:     input.Start.UnixNano(),
		Length:    time.Duration(input.StepSeconds) * time.Second,
		Intervals: len(input.Requests),
	}
	traffic := look.Traffic{Axis: axis, Requests: input.Requests, Refusals: input.Refused, Shadowed: input.Shadowed}
	charts, err := traffic.Charts()
	if err != nil {
		return err
	}
	console.Write(c.writer, "charts.html", string(charts))
	return nil
}
