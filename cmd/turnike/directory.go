package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/api"
)

type directoryCmd struct {
	Sync   directorySyncCmd   `cmd:"" help:"Make a table match CSV or JSON Lines."`
	Get    directoryGetCmd    `cmd:"" help:"Print one row."`
	Put    directoryPutCmd    `cmd:"" help:"Write one row."`
	Delete directoryDeleteCmd `cmd:"" help:"Delete one row."`
	Init   directoryInitCmd   `cmd:"" help:"Declare a domain's tables complete as they stand, so that servers become ready."`
}

func (*directoryCmd) Help() string { return new(directorySyncCmd).Help() }

type tableArgs struct {
	domainArg
	Table string `arg:"" help:"A table that the policy declares."`
}

type versionFlag struct {
	RowVersion string `placeholder:"VERSION" help:"A whole number or a time. What has a newer version is never overwritten or deleted."`
}

type directorySyncCmd struct {
	tableArgs
	File            string `arg:"" help:"CSV or JSON Lines, with the column id and the table's fields; - is standard input."`
	AllowMassDelete bool   `help:"Go ahead even if much of the table is deleted."`
	versionFlag
	uploadFlags
}

func (*directorySyncCmd) Help() string {
	return `Examples:
  turnike directory sync shop keys keys.csv --dry-run
  { psql -Xq --csv -c 'SELECT …' && printf '%s\n' '\.'; } | turnike directory sync shop keys -`
}

func (c *directorySyncCmd) Run() error {
	var out api.SyncAnswer
	query := url.Values{"allow_mass_delete": {strconv.FormatBool(c.AllowMassDelete)}, "version": {c.RowVersion}}
	return c.upload(c.File, pathOf("/v1/sync", c.Domain, c.Table), query, &out, func() error {
		var kept string
		if out.Kept > 0 {
			kept = fmt.Sprintf("\n%d of those are not in the input, and still work. If they are gone from your database, "+
				"sync with a --row-version as high as theirs, such as the time of the export, or use `turnike directory delete`.", out.Kept)
		}
		return say("%d added, %d changed, %d deleted, %d unchanged, %d left alone because a newer version is there%s",
			out.Added, out.Changed, out.Deleted, out.Unchanged, out.Stale, kept)
	})
}

type rowArgs struct {
	tableArgs
	ID string `arg:"" help:"The row's id. A secret one may be given as sha256:HEX."`
	clientFlags
}

func (c *rowArgs) path() string { return pathOf("/v1/directory", c.Domain, c.Table, c.ID) }

type directoryGetCmd struct{ rowArgs }

func (*directoryGetCmd) Help() string {
	return `Example:
  turnike directory get shop customers acme`
}

func (c *directoryGetCmd) Run() error {
	var out api.Row
	return c.call(http.MethodGet, c.path(), url.Values{"details": {"true"}}, nil, &out, func() error {
		rows := [][]string{{"(id)", callerCell([]string{out.ID})}}
		if out.Version != 0 {
			rows = append(rows, []string{"(version)", strconv.FormatInt(out.Version, 10)})
		}
		if !out.Expires.IsZero() {
			rows = append(rows, []string{"(expires)", timeCell(out.Expires)})
		}
		for _, name := range slices.Sorted(maps.Keys(out.Fields)) {
			rows = append(rows, []string{name, string(out.Fields[name])})
		}
		return printTable("FIELD\tVALUE", rows, "")
	})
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
	var body io.Reader = strings.NewReader(c.Fields)
	if c.Fields == "-" {
		body = os.Stdin
	}
	query := url.Values{"version": {c.RowVersion}}
	if c.TTL != "" {
		query.Set("ttl", c.TTL)
	}
	return c.call(http.MethodPut, c.path(), query, body, nil, func() error { return say("Written.") })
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
	return c.call(http.MethodDelete, c.path(), url.Values{"version": {c.RowVersion}}, nil, nil, func() error { return say("Deleted.") })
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
	return c.call(http.MethodPost, pathOf("/v1/init", c.Domain), nil, nil, nil, func() error { return say("The tables count as loaded.") })
}
