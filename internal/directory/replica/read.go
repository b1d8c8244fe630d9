package replica

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/directory"
)

// Entry is a row as this replica's policy reads it.
type Entry struct {
	// ID is the row's id, or "sha256:<hex>" if the table's ids are secret.
	ID string
	// Fields is a JSON object.
	Fields jsontext.Value
	// Version is 0 if the row has none, and Expires is zero if the row does not expire.
	Version int64
	Expires time.Time
}

// Table returns a table that a domain's current policy declares, or the domain's directory.OverridesTable.
func (r *Replica) Table(domain, table string) (*directory.Table, error) {
	t, err := r.findTarget(domain, table)
	return t.declared, err
}

// MayBeSecret calls MayBeSecret on a domain's directory. It is false if the domain has no directory.
func (r *Replica) MayBeSecret(domain, text string) bool {
	d, err := r.findDomain(domain)
	return err == nil && d.directory().MayBeSecret(text)
}

// Get returns a row as decisions see it, from this replica's copy or from the directory file.
func (r *Replica) Get(domain, table, id string) (Entry, error) {
	t, err := r.findTarget(domain, table)
	if err != nil {
		return Entry{}, err
	}
	blank, err := t.declared.Record(id)
	if err != nil {
		return Entry{}, invalid(err)
	}

	row := t.declared.ByID(id)
	switch {
	case row.Known():
		return t.entry(row, t.table.record(blank.Key))
	case !t.declared.Loaded(), t.table.rows.State() == directory.Unread:
		return Entry{}, ErrNotLoaded
	case t.domain.cannotReadStore():
		return Entry{}, errorf(ErrNotLoaded,
			"this replica has no such row, but it cannot read the store, so the row may be new")
	default:
		return Entry{}, errorf(ErrNotFound, "%s has no such row", table)
	}
}

// OverrideIDs returns the ids of the overrides that are in force in a domain, sorted.
func (r *Replica) OverrideIDs(domain string) ([]string, error) {
	t, err := r.findTarget(domain, directory.OverridesTable)
	if err != nil {
		return nil, err
	}
	if t.table.rows.State() == directory.Unread {
		return nil, ErrNotLoaded
	}

	var ids []string
	now := t.domain.now()
	for row := range t.table.rows.All() {
		if record := directory.RecordOf(row); isLive(record, now) {
			ids = append(ids, record.ID())
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// Export returns the rows that are in force in a domain. It fails unless all its tables are loaded.
func (r *Replica) Export(domain string) (*directory.Export, error) {
	d, err := r.findDomain(domain)
	if err != nil {
		return nil, err
	}
	dir := d.directory()
	for _, declared := range dir.Tables {
		if !declared.Loaded() {
			return nil, errorf(ErrNotLoaded, "the table %s is not loaded yet", declared.Name)
		}
	}
	export, err := directory.NewExport(dir)
	if err != nil {
		return nil, invalid(err)
	}
	return export, nil
}

// entry describes a row, given the copy's record for its id. If that record is not live, the row is the file's.
func (t target) entry(row directory.Row, record directory.Record) (Entry, error) {
	entry := Entry{ID: t.declared.ID(row)}
	if isLive(record, t.domain.now()) {
		entry.Version = record.Version
		if record.Expires != never {
			entry.Expires = time.UnixMicro(record.Expires).UTC()
		}
	}

	fields, err := t.declared.JSON(row)
	entry.Fields = fields
	return entry, err
}
