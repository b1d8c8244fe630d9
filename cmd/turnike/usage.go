package main

import (
	"strconv"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/terminal"
)

type usageCmd struct {
	Show    usageShowCmd    `cmd:"" help:"Show where a caller stands, and spend nothing."`
	Reset   usageResetCmd   `cmd:"" help:"Empty a caller's counts, free its slots and lift its penalties."`
	Adjust  usageAdjustCmd  `cmd:"" help:"Add to one count, or set it."`
	Export  usageExportCmd  `cmd:"" help:"Print every count, as CSV or JSON Lines."`
	History usageHistoryCmd `cmd:"" help:"Print what was served in each period, as CSV or JSON Lines, for billing."`
	Import  usageImportCmd  `cmd:"" help:"Set counts from CSV or JSON Lines."`
}

func (*usageCmd) Help() string {
	return new(usageShowCmd).Help()
}

type domainArg struct {
	Domain string `arg:"" help:"The policy's domain."`
}

// callerArgs name all the counts of one caller, and the server that has them.
type callerArgs struct {
	domainArg
	Caller string `arg:"" optional:"" help:"A value that limits count per: a customer, a key, an address. With none, the counts that everyone shares."`
	Limit  string `placeholder:"NAME" help:"Only this limit."`
	clientFlags
}

func (a *callerArgs) usageCall() api.UsageCall {
	return api.UsageCall{Domain: a.Domain, Caller: a.Caller, Limit: a.Limit}
}

// countArgs name one caller's count in one limit, and the server that has it.
type countArgs struct {
	domainArg
	Limit  string   `arg:"" help:"The limit's name."`
	Caller []string `arg:"" optional:"" sep:"none" help:"A value for each expression in the limit's per."`
	clientFlags
}

func (a *countArgs) count() api.Count {
	return api.Count{Domain: a.Domain, Limit: a.Limit, Caller: a.Caller}
}

type newCallerFlag struct {
	NewCaller bool `help:"Store a name that neither the directory nor any count has. It is kept in the clear, so it must not be a key."`
}

type usageShowCmd struct {
	callerArgs
}

func (*usageShowCmd) Help() string {
	return `Example:
  turnike usage show shop acme`
}

func (c *usageShowCmd) Run() error {
	answer, err := c.client().Post("/v1/usage/show", c.usageCall())
	if err != nil {
		return err
	}
	if c.JSON {
		return terminal.PrintJSON(answer.Body)
	}

	var current api.UsageAnswer
	if err := answer.Decode(&current); err != nil {
		return err
	}
	if len(current.Usage) == 0 {
		return terminal.PrintLine("Nothing is counted for this caller.")
	}
	return printUsage(current.Usage)
}

type usageResetCmd struct {
	callerArgs
}

func (*usageResetCmd) Help() string {
	return `Example:
  turnike usage reset shop acme --limit month`
}

func (c *usageResetCmd) Run() error {
	answer, err := c.client().Post("/v1/usage/reset", c.usageCall())
	if err != nil {
		return err
	}
	if c.JSON {
		return terminal.PrintJSON(answer.Body)
	}

	var before api.UsageAnswer
	if err := answer.Decode(&before); err != nil {
		return err
	}
	if len(before.Usage) == 0 {
		return terminal.PrintLine("Nothing was counted for this caller, so nothing was reset.")
	}
	if err := terminal.PrintLine("Reset. Before, it was:"); err != nil {
		return err
	}
	return printUsage(before.Usage)
}

type usageAdjustCmd struct {
	countArgs
	Add     *int64   `placeholder:"N" xor:"how" required:"" help:"Add to what is used. --add=-N gives back, and frees slots."`
	Set     *int64   `placeholder:"N" xor:"how" required:"" help:"Replace what is used."`
	Kind    string   `help:"A count beside the limit's own, as show names it."`
	ResetAt timeFlag `placeholder:"WHEN" help:"With --set, the end of the window, where the caller alone does not tell it."`
	newCallerFlag
}

func (*usageAdjustCmd) Help() string {
	return `Example:
  turnike usage adjust shop month acme --add=-500`
}

func (c *usageAdjustCmd) Run() error {
	answer, err := c.client().Post("/v1/usage/adjust", api.AdjustCall{
		Count:     c.count(),
		Kind:      c.Kind,
		Add:       c.Add,
		Set:       c.Set,
		ResetAt:   time.Time(c.ResetAt),
		NewCaller: c.NewCaller,
	})
	if err != nil {
		return err
	}
	return c.printDone(answer, "Adjusted.")
}

func printUsage(counts []api.Usage) error {
	var rows [][]string
	for i := range counts {
		rows = append(rows, usageRow(&counts[i]))
	}
	return terminal.PrintTable([]string{"LIMIT", "KIND", "CALLER", "USED", "ALLOW", "LEFT", "RESETS"}, rows)
}

// onOffLabels has the kinds of count that are only on or off. While one is on, its label shows in place of numbers.
var onOffLabels = map[string]string{
	"step":     "limit lowered",
	"over":     "was refused",
	"hold":     "paying off",
	"cooldown": "must wait",
	"penalty":  "banned",
}

// usageRow returns the cells of one count, for printUsage.
func usageRow(count *api.Usage) []string {
	used := terminal.FormatNumber(&count.Used)
	allow := terminal.FormatNumber(count.Allow)
	left := ""

	baseKind := strings.TrimRight(count.Kind, "0123456789") // The steps of an escalation are step1, step2 and so on.
	label, isOnOff := onOffLabels[baseKind]
	switch {
	case isOnOff && count.Used > 0:
		used = label
		allow = ""
	case count.Allow != nil && count.Kind == "balance":
		left = strconv.FormatInt(*count.Allow-count.Used, 10) // A debt comes off the next top-up.
	case count.Allow != nil:
		left = strconv.FormatInt(max(*count.Allow-count.Used, 0), 10)
	}
	if count.Overridden {
		allow += " (override)"
	}

	caller := terminal.FormatCaller(count.Caller)
	return []string{count.Limit, count.Kind, caller, used, allow, left, terminal.FormatTime(count.ResetAt)}
}
