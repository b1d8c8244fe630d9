package main

import (
	"net/url"
	"slices"
	"time"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/api/apiclient"
	"github.com/turnike/turnike/internal/terminal"
)

type overrideCmd struct {
	Set    overrideSetCmd    `cmd:"" help:"Give one caller another limit until a date."`
	Lift   overrideLiftCmd   `cmd:"" help:"Free a caller from one limit or all, and end its bans."`
	Block  overrideBlockCmd  `cmd:"" help:"Allow a caller nothing, in one limit or all."`
	List   overrideListCmd   `cmd:"" help:"List the overrides in force."`
	Remove overrideRemoveCmd `cmd:"" help:"End an override now."`
}

func (*overrideCmd) Help() string {
	return new(overrideSetCmd).Help()
}

type overrideSetCmd struct {
	countArgs
	Allow  *int64   `placeholder:"N" help:"The allowance of a window, the burst of a bucket, or the number of slots."`
	Rate   *float64 `placeholder:"N" help:"A bucket's rate, for the period that its policy has."`
	Until  timeFlag `required:"" placeholder:"WHEN" help:"A date (its start, in UTC), an RFC 3339 time, or a span such as 36h or 7d."`
	Reason string   `placeholder:"TEXT" help:"Why, for whoever lists the overrides."`
	newCallerFlag
}

func (*overrideSetCmd) Help() string {
	return `Example:
  turnike override set shop month acme --allow 50000 --until 7d`
}

func (c *overrideSetCmd) Run() error {
	answer, err := c.client().Post("/v1/overrides/set", api.OverrideCall{
		Override: api.Override{
			Count:  c.count(),
			Allow:  c.Allow,
			Rate:   c.Rate,
			Until:  time.Time(c.Until),
			Reason: c.Reason,
		},
		NewCaller: c.NewCaller,
	})
	if err != nil {
		return err
	}
	if c.JSON {
		return terminal.PrintJSON(answer.Body)
	}

	var stored api.ShownOverride
	if err := answer.Decode(&stored); err != nil {
		return err
	}
	return printOverrides(stored)
}

// liftArgs are the arguments of both lift and block.
type liftArgs struct {
	domainArg
	Caller string   `arg:"" help:"A customer, an API key or an address."`
	Limit  string   `placeholder:"NAME" help:"Only this limit."`
	Until  timeFlag `required:"" placeholder:"WHEN" help:"A date (its start, in UTC), an RFC 3339 time, or a span such as 36h or 7d."`
	Reason string   `placeholder:"TEXT" help:"Why, for whoever lists the overrides."`
	newCallerFlag
	clientFlags
}

func (a *liftArgs) run(path string) error {
	answer, err := a.client().Post(path, api.LiftCall{
		Target:    api.Target{Domain: a.Domain, Caller: api.Caller{a.Caller}, Limit: a.Limit},
		Until:     time.Time(a.Until),
		Reason:    a.Reason,
		NewCaller: a.NewCaller,
	})
	if err != nil {
		return err
	}
	return a.printOverrideList(answer, "The caller waits no longer.")
}

type overrideLiftCmd struct{ liftArgs }

func (*overrideLiftCmd) Help() string {
	return `Example:
  turnike override lift shop acme --until 2h --reason "migration"`
}

func (c *overrideLiftCmd) Run() error { return c.run("/v1/overrides/lift") }

type overrideBlockCmd struct{ liftArgs }

func (*overrideBlockCmd) Help() string {
	return `Example:
  turnike override block shop 198.51.100.7 --until 1d --reason "scraping"`
}

func (c *overrideBlockCmd) Run() error { return c.run("/v1/overrides/block") }

type overrideListCmd struct {
	domainArg
	clientFlags
}

func (*overrideListCmd) Help() string {
	return `Example:
  turnike override list shop`
}

func (c *overrideListCmd) Run() error {
	answer, err := c.client().Get("/v1/overrides", url.Values{"domain": {c.Domain}})
	if err != nil {
		return err
	}
	return c.printOverrideList(answer, "No override is in force.")
}

// printOverrideList prints an api.OverridesAnswer, or a message if that is empty.
func (f *clientFlags) printOverrideList(answer *apiclient.Answer, ifNone string) error {
	if f.JSON {
		return terminal.PrintJSON(answer.Body)
	}

	var list api.OverridesAnswer
	if err := answer.Decode(&list); err != nil {
		return err
	}
	if len(list.Overrides) == 0 {
		return terminal.PrintLine("%s", ifNone)
	}
	return printOverrides(list.Overrides...)
}

func printOverrides(overrides ...api.ShownOverride) error {
	header := []string{"LIMIT", "CALLER", "ALLOW", "RATE", "UNTIL"}
	if slices.ContainsFunc(overrides, func(o api.ShownOverride) bool { return o.Reason != "" }) {
		header = append(header, "REASON")
	}

	var rows [][]string
	for _, override := range overrides {
		allow, rate := terminal.FormatNumber(override.Allow), terminal.FormatNumber(override.Rate)
		if override.Lifted {
			allow, rate = "unlimited", ""
		}
		row := []string{
			override.Limit, terminal.FormatCaller(override.Caller), allow, rate,
			terminal.FormatTime(override.Until), override.Reason,
		}
		rows = append(rows, row[:len(header)])
	}
	return terminal.PrintTable(header, rows)
}

type overrideRemoveCmd struct {
	countArgs
}

func (*overrideRemoveCmd) Help() string {
	return `Example:
  turnike override remove shop month acme`
}

func (c *overrideRemoveCmd) Run() error {
	answer, err := c.client().Post("/v1/overrides/remove", c.count())
	if err != nil {
		return err
	}
	return c.printDone(answer, "Removed.")
}
