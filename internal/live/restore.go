package live

import (
	"context"
	"errors"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/store"
)

// restore reads a table's marker and, if the store has lost the table, merges the copy into it. Every
// replica does so, and the later write of each row wins, so a delete that any of them saw still holds.
func (d *domain) restore(ctx context.Context, t *table) (restored bool, err error) {
	found, err := d.swap(ctx, t, t.stored, func(m marker) (marker, bool) { return m, true }, nil, nil)
	if err != nil {
		return false, err
	}
	// A copy older than a tombstone's life may have a row whose delete all the others have forgotten.
	recent := d.Now().Sub(d.current) < tombstoneLife
	if t.own.lineage != "" && found.lineage != t.own.lineage && !found.claimed && !t.kept && (recent || found.lineage == "") {
		if found, err = d.merge(ctx, t, found); errors.Is(err, errMoved) {
			return false, store.ErrPlaceLost
		} else if err != nil {
			return false, err
		}
		restored = true
		d.logOf(t).Warn("the store had lost a table of the directory, and this replica has put its copy back; a sync makes sure that it is current")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if t.stored = found; restored {
		t.own = found
	}
	return restored, nil
}

func (d *domain) merge(ctx context.Context, t *table, m marker) (_ marker, err error) {
	write := func(rows []store.Row, last bool) error {
		olds := make([]store.Row, len(rows))
		for i, row := range rows {
			olds[i] = store.Row(row.Key())
		}
		m, err = d.swap(ctx, t, m, func(held marker) (marker, bool) {
			next := held.started()
			next.loaded = held.loaded || last && t.own.loaded
			next.filling = !next.loaded && (!last || t.own.filling)
			return next, !held.claimed && (held.lineage == m.lineage || m.lineage == "")
		}, olds, func(i int, old directory.Record) directory.Record { return later(directory.RecordOf(rows[i]), old) })
		return err
	}
	b := batch{flush: func(rows []store.Row) error { return write(rows, false) }}
	for row := range t.rows.All() {
		if err := b.add(row); err != nil {
			return m, err
		}
	}
	err = write(b.rows, true)
	return m, err
}

func later(a, b directory.Record) directory.Record {
	if a.Version != 0 && b.Version != 0 && a.Version != b.Version {
		if a.Version > b.Version {
			return a
		}
	} else if a.Written > b.Written {
		return a
	}
	return b
}
