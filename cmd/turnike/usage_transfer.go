package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/api/apiclient"
	"github.com/turnike/turnike/internal/terminal"
)

type usageExportCmd struct {
	domainArg
	Limit  string `placeholder:"NAME" help:"Only this limit."`
	Output string `short:"o" placeholder:"FILE" help:"Write to this file, which is replaced only by a whole export."`
	clientFlags
}

func (*usageExportCmd) Help() string {
	return `Example:
  turnike usage export shop --limit month --output usage.csv`
}

func (c *usageExportCmd) Run() error {
	query := url.Values{"domain": {c.Domain}, "limit": {c.Limit}}
	if c.JSON {
		query.Set("format", "jsonl")
	}
	write := func(export io.Reader) error { return writeExport(c.Output, export) }
	request := apiclient.Request{Method: http.MethodGet, Path: "/v1/usage/export", Query: query, Stream: write}
	_, err := c.client().Send(request)
	return err
}

type usageHistoryCmd struct {
	domainArg
	Caller string `arg:"" optional:"" help:"A value that limits count per, such as a customer. With none, all callers."`
	Limit  string `placeholder:"NAME" help:"Only this limit."`
	Period string `placeholder:"DATE" help:"Only the periods that start in this month or on this day, as in 2027-03."`
	Output string `short:"o" placeholder:"FILE" help:"Write to this file, which is replaced only by a whole history."`
	clientFlags
}

func (*usageHistoryCmd) Help() string {
	return `Example:
  turnike usage history shop --limit month --period 2027-03`
}

func (c *usageHistoryCmd) Run() error {
	call := api.HistoryCall{Domain: c.Domain, Caller: c.Caller, Limit: c.Limit, Period: c.Period}
	request, err := apiclient.JSONRequest("/v1/usage/history", call)
	if err != nil {
		return err
	}
	if c.JSON {
		request.Query = url.Values{"format": {"jsonl"}}
	}
	request.Stream = func(history io.Reader) error { return writeExport(c.Output, history) }
	_, err = c.client().Send(request)
	return err
}

type usageImportCmd struct {
	domainArg
	File       string `arg:"" help:"CSV or JSON Lines, with the columns of an export; - is standard input."`
	Add        bool   `name:"add-to-counts" help:"Add to the counts, in place of setting them. Doing it twice adds twice."`
	NewCallers bool   `help:"Also import callers that the directory lacks. They are stored in the clear, so none may be a key."`
	uploadFlags
}

func (*usageImportCmd) Help() string {
	return `Example:
  turnike usage import shop usage.csv --dry-run`
}

func (c *usageImportCmd) Run() error {
	query := url.Values{"domain": {c.Domain}, "add": {strconv.FormatBool(c.Add)}}
	if c.NewCallers {
		query.Set("new_callers", "true")
	}
	answer, err := c.upload(c.File, "/v1/usage/import", query)
	if err != nil {
		return err
	}
	if c.JSON {
		return terminal.PrintJSON(answer.Body)
	}

	var counts api.ImportAnswer
	if err := answer.Decode(&counts); err != nil {
		return err
	}
	summary := fmt.Sprintf("%d imported, %d left out because their window has ended", counts.Imported, counts.Ended)
	return c.printSummary(summary)
}
