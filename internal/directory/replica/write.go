package replica

import (
	"context"
	"errors"
	"time"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/store"
)

// Input is a row as a user gives it.
type Input struct {
	// Line is the row's line in a sync's input, for error messages.
	Line int
	ID   string
	// Version is 0 for a write that always applies.
	Version int64
	// Expires is zero for a row that does not expire.
	Expires time.Time
	// Fields is a JSON object, or empty. The replica keeps no reference to it.
	Fields []byte
}

// encodeInput checks an input, and returns its record.
func encodeInput(encoder *directory.Encoder, in Input) (directory.Record, error) {
	var expires int64
	if !in.Expires.IsZero() {
		expires = in.Expires.UnixMicro()
		if expires <= 0 {
			return directory.Record{}, errors.New("the expiry is before 1970")
		}
	}
	if in.Version < 0 {
		return directory.Record{}, errNegativeVersion
	}

	record, err := encoder.Encode(in.ID, in.Fields)
	if err != nil {
		return directory.Record{}, err
	}
	record.Version = in.Version
	record.Expires = expires
	return record, nil
}

// Put creates or replaces a whole row. This replica's copy has the row when Put returns.
func (r *Replica) Put(ctx context.Context, domain, table string, in Input) error {
	t, err := r.findTarget(domain, table)
	if err != nil {
		return err
	}
	record, err := encodeInput(directory.NewEncoder(&t.declared.Schema), in)
	if err != nil {
		return invalid(err)
	}
	if err := t.checkPut(ctx, record); err != nil {
		return err
	}
	return t.writeOne(ctx, record, applyPut)
}

// checkPut fails for a row that points at no row, as a sync does.
func (t target) checkPut(ctx context.Context, record directory.Record) error {
	checkRow := t.domain.rowChecker(t.declared)
	row := t.declared.Row(record)
	if checkRow == nil || checkRow(row) == nil {
		return nil
	}

	// The other row may have only just been written, through another replica.
	if err := t.domain.catchUp(ctx); err != nil {
		return err
	}
	checkAgain := t.domain.rowChecker(t.declared)
	if err := checkAgain(row); err != nil {
		return invalid(err)
	}
	return nil
}

// Delete removes a row, and hides the directory file's row of that id. It is no error if there is no such row.
func (r *Replica) Delete(ctx context.Context, domain, table, id string, version int64) error {
	t, err := r.findTarget(domain, table)
	if err != nil {
		return err
	}
	if version < 0 {
		return invalid(errNegativeVersion)
	}
	record, err := t.declared.Record(id)
	if err != nil {
		return invalid(err)
	}
	record.Version = version
	return t.writeOne(ctx, record, applyDelete)
}

// writeOne writes one record by a rule. It returns ErrStale if the store has a newer version of the row.
func (t target) writeOne(ctx context.Context, record directory.Record, rule writeRule) error {
	var stored directory.Record
	var result outcome
	nextRecord := func(_ int, held directory.Record) directory.Record {
		stored, result = rule(t.declared, record, held, t.domain.now())
		return stored
	}
	if err := t.domain.writeRows(ctx, t.table, []store.Row{store.Row(record.Key)}, nextRecord); err != nil {
		return err
	}

	if result != stale {
		return nil
	}
	if stored.Gone {
		return errorf(ErrStale, "version %d is too old: the row was removed at version %d", record.Version, stored.Version)
	}
	return errorf(ErrStale, "version %d is too old: the row has version %d", record.Version, stored.Version)
}

// Init marks each of a domain's tables as loaded, with whatever rows the store has now.
func (r *Replica) Init(ctx context.Context, domain string) error {
	d, err := r.findDomain(domain)
	if err != nil {
		return err
	}
	for _, declared := range d.directory().Tables {
		if err := d.writeMarker(ctx, d.tableFor(declared), (*marker).markLoaded); err != nil {
			return err
		}
	}
	return nil
}
