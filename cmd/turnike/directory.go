package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/api/apiclient"
	"github.com/turnike/turnike/internal/terminal"
	"github.com/turnike/turnike/internal/textio"
)

type directoryCmd struct {
	Sync   directorySyncCmd   `cmd:"" help:"Make a table match CSV or JSON Lines."`
	Get    directoryGetCmd    `cmd:"" help:"Print one row."`
	Put    directoryPutCmd    `cmd:"" help:"Write one row."`
	Delete directoryDeleteCmd `cmd:"" help:"Delete one row."`
	Export directoryExportCmd `cmd:"" help:"Print all rows in force, as a directory file."`
	Init   directoryInitCmd   `cmd:"" help:"Declare a domain's tables complete as they stand, so that servers become ready."`
}

func (*directoryCmd) Help() string {
	return new(directorySyncCmd).Help()
}

// tableArgs name one table of the directory.
type tableArgs struct {
	domainArg
	Table string `arg:"" help:"A table that the policy declares."`
}

// rowArgs name one row of the directory, and the server that has it.
type rowArgs struct {
	tableArgs
	ID string `arg:"" help:"The row's id. A secret one may be given as sha256:HEX."`
	clientFlags
}

// callRow makes a call under /v1/rows/. Only a put has fields.
func (a *rowArgs) callRow(action string, query url.Values, fields jsontext.Value) (*apiclient.Answer, error) {
	row := api.RowCall{Domain: a.Domain, Table: a.Table, ID: a.ID, Fields: fields}
	return a.client().PostWithQuery("/v1/rows/"+action, query, row)
}

type versionFlag struct {
	RowVersion string `placeholder:"VERSION" help:"A whole number or a time. What has a newer version is never overwritten or deleted."`
}

type directorySyncCmd struct {
	tableArgs
	File            string `arg:"" help:"CSV or JSON Lines, with the column id and the table's fields; - is standard input."`
	AllowMassDelete bool   `help:"Go ahead even if much of the table is deleted or cleared, or the input looks cut off."`
	versionFlag
	uploadFlags
}

func (*directorySyncCmd) Help() string {
	return `Examples:
  turnike directory sync shop keys keys.csv --dry-run
  { psql -Xq --csv -c 'SELECT …' && printf '%s\n' '\.'; } | turnike directory sync shop keys -`
}

func (c *directorySyncCmd) Run() error {
	query := url.Values{"allow_mass_delete": {strconv.FormatBool(c.AllowMassDelete)}, "version": {c.RowVersion}}
	answer, err := c.upload(c.File, apiclient.Path("/v1/sync", c.Domain, c.Table), query)
	if err != nil {
		return err
	}
	if c.JSON {
		return terminal.PrintJSON(answer.Body)
	}

	var counts api.SyncAnswer
	if err := answer.Decode(&counts); err != nil {
		return err
	}
	summary := fmt.Sprintf(
		"%d added, %d changed, %d deleted, %d unchanged, %d left alone because a newer version is there",
		counts.Added, counts.Changed, counts.Deleted, counts.Unchanged, counts.Stale)
	if counts.Kept > 0 {
		summary += fmt.Sprintf("\n%d of those are not in the input, and still work. "+
			"If they are gone from your database, sync with a --row-version as high as theirs, "+
			"such as the time of the export, or use `turnike directory delete`.", counts.Kept)
	}
	return c.printSummary(summary)
}

type directoryGetCmd struct {
	rowArgs
}

func (*directoryGetCmd) Help() string {
	return `Example:
  turnike directory get shop customers acme`
}

func (c *directoryGetCmd) Run() error {
	answer, err := c.callRow("get", url.Values{"details": {"true"}}, nil)
	if err != nil {
		return err
	}
	if c.JSON {
		return terminal.PrintJSON(answer.Body)
	}

	var row api.Row
	if err := answer.Decode(&row); err != nil {
		return err
	}
	return printRow(&row)
}

// printRow prints a line for each field. The id, version and expiry come first, in parentheses.
func printRow(row *api.Row) error {
	lines := [][]string{{"(id)", terminal.QuoteIfAmbiguous(row.ID)}}
	if row.Version != 0 {
		lines = append(lines, []string{"(version)", strconv.FormatInt(row.Version, 10)})
	}
	if !row.Expires.IsZero() {
		lines = append(lines, []string{"(expires)", terminal.FormatTime(row.Expires)})
	}
	for _, name := range slices.Sorted(maps.Keys(row.Fields)) {
		lines = append(lines, []string{name, string(row.Fields[name])})
	}
	return terminal.PrintTable([]string{"FIELD", "VALUE"}, lines)
}

type directoryPutCmd struct {
	rowArgs
	Fields string `arg:"" help:"All the row's fields, as a JSON object; - is standard input."`
	TTL    string `name:"ttl" placeholder:"SPAN" help:"Let the row lapse after this long, such as 15m or 7d."`
	versionFlag
}

func (*directoryPutCmd) Help() string {
	return `Example:
  turnike directory put shop customers acme '{"monthly": 10000}'`
}

func (c *directoryPutCmd) Run() error {
	fields, err := c.readFields()
	if err != nil {
		return err
	}
	query := url.Values{"version": {c.RowVersion}}
	if c.TTL != "" {
		query.Set("ttl", c.TTL)
	}

	answer, err := c.callRow("put", query, fields)
	if err != nil {
		return err
	}
	return c.printDone(answer, "Written.")
}

func (c *directoryPutCmd) readFields() (jsontext.Value, error) {
	fields := jsontext.Value(c.Fields)
	if c.Fields == "-" {
		var err error
		fields, err = io.ReadAll(io.LimitReader(textio.NewReader(os.Stdin), textio.MaxFileSize))
		if err != nil {
			return nil, err
		}
	}
	if fields.Kind() != '{' || !fields.IsValid() {
		return nil, errors.New(`the fields must be a JSON object that names each once, such as {"plan": "free"}`)
	}
	return fields, nil
}

type directoryDeleteCmd struct {
	rowArgs
	versionFlag
}

func (*directoryDeleteCmd) Help() string {
	return `Example:
  turnike directory delete shop customers acme`
}

func (c *directoryDeleteCmd) Run() error {
	_, getErr := c.callRow("get", nil, nil)
	query := url.Values{"version": {c.RowVersion}}
	answer, err := c.callRow("delete", query, nil)
	if err != nil {
		return err
	}
	if _, hadNoRow := errors.AsType[apiclient.NotFoundError](getErr); hadNoRow {
		// This is no error, so that a delete can be repeated, and can come before the row that it is to hide.
		return c.printDone(answer, "No row had this id. Unless it was deleted before, check the id.")
	}
	return c.printDone(answer, "Deleted.")
}

type directoryExportCmd struct {
	domainArg
	Output string `short:"o" placeholder:"FILE" help:"Write to this file, which is replaced only by a whole export."`
	clientFlags
}

func (*directoryExportCmd) Help() string {
	return `Example:
  turnike directory export shop --output directory.json`
}

func (c *directoryExportCmd) Run() error {
	write := func(export io.Reader) error { return writeExport(c.Output, export) }
	request := apiclient.Request{Method: http.MethodGet, Path: apiclient.Path("/v1/directory", c.Domain), Stream: write}
	_, err := c.client().Send(request)
	return err
}

type directoryInitCmd struct {
	domainArg
	clientFlags
}

func (*directoryInitCmd) Help() string {
	return `Example:
  turnike directory init shop`
}

func (c *directoryInitCmd) Run() error {
	request := apiclient.Request{Method: http.MethodPost, Path: apiclient.Path("/v1/init", c.Domain)}
	answer, err := c.client().Send(request)
	if err != nil {
		return err
	}
	return c.printDone(answer, "The tables count as loaded.")
}
