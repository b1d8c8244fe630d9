package main

import (
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/turnike/turnike/internal/activity"
	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/terminal"
)

const topInterval = 2 * time.Second

type topCmd struct {
	domainArg
	Caller string `arg:"" optional:"" help:"Show only this customer, API key or address."`
	Rows   uint   `default:"5" placeholder:"N" help:"The most rows in each table (default: ${default})."`
	Once   bool   `help:"Print once, as with --json or when the output is not a terminal."`
	clientFlags
}

func (*topCmd) Help() string {
	return `Example:
  turnike top shop`
}

func (c *topCmd) Run() error {
	overview, err := c.fetch()
	if err != nil {
		return err
	}
	if c.JSON {
		return printTopJSON(overview)
	}
	output, err := os.Stdout.Stat()
	if c.Once || err != nil || output.Mode()&os.ModeCharDevice == 0 {
		return terminal.PrintOverview(overview, c.Rows)
	}

	// This runs until Ctrl-C. A server that stops answering may come back, so its last answer stays on the screen.
	var fetchErr error
	for {
		terminal.ClearScreen()
		if fetchErr != nil {
			_ = terminal.PrintLine("OUT OF DATE: %v", fetchErr) // The next print reports a failure to write.
		}
		if err := terminal.PrintOverview(overview, c.Rows); err != nil {
			return err
		}
		time.Sleep(topInterval)

		var next *activity.Overview
		next, fetchErr = c.fetch()
		if fetchErr == nil {
			overview = next
		}
	}
}

func (c *topCmd) fetch() (*activity.Overview, error) {
	answer, err := c.client().Post("/v1/overview", api.OverviewCall{Domain: c.Domain, Caller: c.Caller})
	if err != nil {
		return nil, err
	}
	overview := new(activity.Overview)
	return overview, answer.Decode(overview)
}

func printTopJSON(overview *activity.Overview) error {
	if overview.Partial {
		terminal.PrintWarnings(overview.PartialReason)
	}
	text, err := json.Marshal(overview)
	if err != nil {
		return err
	}
	return terminal.PrintJSON(text)
}
