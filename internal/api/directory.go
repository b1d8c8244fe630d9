package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/api/sheet"
	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/live"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/traffic/wire"
)

var errNoDirectory = &Problem{http.StatusNotFound, "not_found", "this server has no directory"}

// target is what the path and the query of a directory call say.
type target struct {
	domain, id string
	table      *directory.Table
	query      url.Values
	version    int64
}

func (s *server) target(c *call, options ...string) (t target, err error) {
	t.domain, t.id = c.PathValue("domain"), c.PathValue("id")
	switch name := c.PathValue("table"); {
	case s.Directory == nil:
		return t, errNoDirectory
	case name == directory.OverridesTable: // Changing it takes the scope admin.
		return t, &Problem{http.StatusNotFound, "not_found", "overrides are under /v1/overrides"}
	default:
		if t.table, err = s.Directory.Table(t.domain, name); err != nil {
			return t, err
		}
	}
	if t.query, err = c.query(options...); err != nil {
		return t, err
	}
	if t.version, err = directory.ParseVersion(sheet.RFC3339(t.query.Get("version"))); err != nil {
		return t, model.BadInput("%v", err)
	}
	c.note(zap.String("domain", t.domain), zap.String("table", t.table.Name))
	if t.id != "" {
		c.note(hashed("id", t.id))
	}
	return t, nil
}

// Row is a row of the directory with all that is known of it.
type Row struct {
	ID      string                    `json:"id"`
	Fields  map[string]jsontext.Value `json:"fields"`
	Version int64                     `json:"version,omitzero"`
	Expires time.Time                 `json:"expires,omitzero"`
}

func (s *server) getRow(c *call) error {
	t, err := s.target(c, "details")
	var details bool
	if err := cmp.Or(err, flags(t.query, map[string]*bool{"details": &details})); err != nil {
		return err
	}
	entry, err := s.Directory.Get(t.domain, t.table.Name, t.id)
	if err != nil || !details {
		return c.answer(jsontext.Value(entry.Fields), err)
	}
	row := Row{ID: entry.ID, Version: entry.Version, Expires: entry.Expires.UTC()}
	err = json.Unmarshal(entry.Fields, &row.Fields)
	return c.answer(row, err)
}

func (s *server) putRow(c *call) error {
	t, err := s.target(c, "ttl", "version")
	if err != nil {
		return err
	}
	in := live.Input{ID: t.id, Version: t.version}
	if t.query.Has("ttl") {
		ttl, err := ParseSpan(t.query.Get("ttl"))
		if err != nil {
			return model.BadInput("ttl %v", err)
		}
		in.Expires = s.Now().Add(ttl)
		c.note(zap.Duration("ttl", ttl))
	}
	if in.Fields, err = io.ReadAll(c.body(wire.MaxSize)); err != nil {
		return err
	}
	// An empty body, or the null of a failed script, must not wipe a row.
	if in.Fields = bytes.TrimPrefix(in.Fields, []byte("\ufeff")); jsontext.Value(in.Fields).Kind() != '{' {
		return model.BadInput("the body must be a JSON object of the row's fields; a row with none is {}")
	}
	return c.answer(nil, s.Directory.Put(c.Context(), t.domain, t.table.Name, in))
}

func (s *server) deleteRow(c *call) error {
	t, err := s.target(c, "version")
	if err != nil {
		return err
	}
	return c.answer(nil, s.Directory.Delete(c.Context(), t.domain, t.table.Name, t.id, t.version))
}

func (s *server) initDirectory(c *call) error {
	if s.Directory == nil {
		return errNoDirectory
	}
	if _, err := c.query(); err != nil {
		return err
	}
	c.note(zap.String("domain", c.PathValue("domain")))
	return c.answer(nil, s.Directory.Init(c.Context(), c.PathValue("domain")))
}

// ParseSpan reads a length of time above zero, as time.ParseDuration does or in whole days.
func ParseSpan(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	span, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, bad := strconv.ParseInt(days, 10, 64); bad == nil && n > 0 && n <= int64(math.MaxInt64/day) {
			return time.Duration(n) * day, nil
		}
	}
	if err != nil || span <= 0 {
		return 0, errors.New("must be a span above zero, such as 90s, 15m, 36h or 7d")
	}
	return span, nil
}

// SyncAnswer counts the rows that a sync changed or, in a dry run, would.
type SyncAnswer struct {
	Added     int `json:"added"`
	Changed   int `json:"changed"`
	Deleted   int `json:"deleted"`
	Unchanged int `json:"unchanged"`
	// Stale rows were left as they are, since what is there has a newer version.
	Stale int `json:"stale"`
	// Kept are those of the stale rows that the input lacks.
	Kept   int  `json:"kept,omitzero"`
	DryRun bool `json:"dry_run,omitzero"`
}

var (
	// A pipe ends in the same way whether its writer finished or died, and curl sends what it got as a whole body.
	errNotWhole = &Problem{http.StatusBadRequest, "not_whole", "nothing shows that the input is complete, and the sync would delete rows that it lacks; " +
		"end it with the line " + sheet.End + " once its export has succeeded, or vouch for it with whole=true"}
	errStopped = errors.New("the sync wants no more rows")
)

func (s *server) sync(c *call) error {
	t, err := s.target(c, "dry_run", "allow_mass_delete", "whole", "version")
	options, reader := live.SyncOptions{Version: t.version}, new(sheet.Reader)
	err = cmp.Or(err, flags(t.query, map[string]*bool{"dry_run": &options.DryRun, "allow_mass_delete": &options.AllowMassDelete, "whole": &reader.Whole}))
	if err != nil {
		return err
	}
	reader.Columns = syncColumns(t.table.Fields)
	options.MayDelete = func() error {
		if !reader.Whole {
			return errNotWhole
		}
		return nil
	}
	// A connection that breaks during the upload fails the read. After it, the sync does not stop halfway.
	n, err := s.Directory.Sync(context.WithoutCancel(c.Context()), t.domain, t.table.Name, func(yield func(live.Input, error) bool) {
		err := reader.Read(c.upload(), func(row *sheet.Row) error {
			in, err := inputOf(row)
			if err == nil && !yield(in, nil) {
				return errStopped
			}
			return err
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(live.Input{}, err)
		}
	}, options)
	if errors.Is(err, live.ErrMassDelete) {
		err = fmt.Errorf("%w; nothing has changed, and if it is meant, say so with allow_mass_delete=true", err)
	}
	c.note(zap.Bool("dry_run", options.DryRun), zap.Bool("allow_mass_delete", options.AllowMassDelete),
		zap.Int("added", n.Added), zap.Int("changed", n.Changed), zap.Int("deleted", n.Deleted))
	return c.answer(SyncAnswer{n.Added, n.Changed, n.Deleted, n.Unchanged, n.Stale, n.Kept, options.DryRun}, err)
}

// syncColumns are the id, the version, and then the fields. The first two take a _ in front if a field has their name.
func syncColumns(fields []directory.Field) []sheet.Column {
	columns := []sheet.Column{{Name: "id", Required: true}, {Name: "version"}}
	for i, own := range columns {
		if slices.ContainsFunc(fields, func(f directory.Field) bool { return strings.EqualFold(f.Name, own.Name) }) {
			columns[i].Name = "_" + own.Name
		}
	}
	for _, f := range fields {
		columns = append(columns, sheet.Column{Name: f.Name, Type: f.Type})
	}
	return columns
}

func inputOf(row *sheet.Row) (live.Input, error) {
	id, idErr := row.Text(0)
	version, err := row.Text(1)
	in := live.Input{Line: row.Line, ID: id}
	if err := cmp.Or(idErr, err); err != nil {
		return in, err
	}
	if in.Version, err = directory.ParseVersion(sheet.RFC3339(version)); err != nil {
		return in, row.Errorf("%v", err)
	}
	in.Fields = row.Object(2)
	return in, nil
}
