package replica

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/store"
)

const (
	pollInterval   = 200 * time.Millisecond
	expireInterval = time.Minute
	// maxTries bounds any work that must start again when the store loses data in the middle of it.
	maxTries = 4
)

// follow keeps the copy up to date, and removes expired records from the store, until ctx ends.
func (d *domain) follow(ctx context.Context) {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()

	var checkedDir *directory.Directory
	var lastExpiry time.Time
	for ctx.Err() == nil {
		current := d.catchUp(ctx) == nil

		dir := d.directory()
		if current && dir != checkedDir {
			d.warnOfOverruledRows(dir, checkedDir)
			d.warnOfUnreadableFields(dir)
			checkedDir = dir
		}
		if current {
			d.compareFile(ctx)
		}

		if current && d.clock().Sub(lastExpiry) >= expireInterval {
			lastExpiry = d.clock()
			if err := d.removeExpired(ctx); err != nil && ctx.Err() == nil {
				d.log.Warn("expired directory rows could not be removed from the store", zap.Error(err))
			}
		}

		select {
		case <-ctx.Done():
		case <-poll.C:
		}
	}
}

func (d *domain) warnOfUnreadableFields(dir *directory.Directory) {
	for _, declared := range dir.Tables {
		for field, rows := range declared.Unreadable() {
			d.log.Warn("stored rows have a field that the policy lacks, or has with a type that does not fit; "+
				"if it was renamed or retyped, sync the table again",
				zap.String("table", declared.Name), zap.String("field", field), zap.Int("rows", rows))
		}
	}
}

// catchUp reads the store into the copy. If it returns nil, the copy has every write that ended before the call.
func (d *domain) catchUp(ctx context.Context) error {
	select {
	case d.updateLock <- struct{}{}:
		defer func() { <-d.updateLock }()
	case <-ctx.Done():
		return ctx.Err()
	}

	var err error
	for range maxTries {
		err = d.update(ctx)
		if !errors.Is(err, store.ErrCursorLost) {
			break
		}
		d.hasCursor = false
	}

	if err != nil && ctx.Err() != nil {
		return err // The caller gave up, which says nothing about the store.
	}
	d.setReadErr(err)
	return err
}

// setReadErr records how catching up went, and logs when the store becomes unreadable or readable again.
func (d *domain) setReadErr(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case err != nil && d.readErr == nil:
		d.log.Warn("the live directory cannot be read; what was read before stays in use", zap.Error(err))
	case err == nil && d.readErr != nil:
		d.log.Info("the live directory is current again")
	}
	d.readErr = err
}

// update makes one attempt to catch up. It returns store.ErrCursorLost if the next attempt must be a reload.
// The caller must hold updateLock, which also goes for the methods that update calls.
func (d *domain) update(ctx context.Context) error {
	if !d.hasCursor {
		return d.reload(ctx)
	}
	if err := d.readLog(ctx, d.applyRows); err != nil {
		return err
	}
	for _, t := range d.allTables() {
		if t.storeLostTable && !t.copyIsMoreComplete() {
			// The store's table is whole again. Only a reload can show which of our rows it no longer has.
			return store.ErrCursorLost
		}
	}
	d.markCurrent()
	return nil
}

// readLog passes the changed rows after the cursor to apply, and moves the cursor to the end of the log.
func (d *domain) readLog(ctx context.Context, apply func([]store.Row) error) error {
	for {
		rows, next, err := d.store.RowsSince(ctx, d.name, d.cursor)
		if err != nil {
			return err
		}
		if err := apply(rows); err != nil {
			return err
		}
		d.cursor = next
		if len(rows) < store.RowPageSize {
			return nil
		}
	}
}

// applyRows puts rows from the store into the copy.
func (d *domain) applyRows(rows []store.Row) error {
	for _, row := range rows {
		if err := d.applyRow(row); err != nil {
			return err
		}
	}
	return nil
}

func (d *domain) applyRow(row store.Row) error {
	t := d.table(tagOf(row))
	if !isMarker(row) {
		if err := directory.CheckStored(row); err != nil {
			return err
		}
		t.rows.Set(row)
		return nil
	}

	m, err := parseMarker(row)
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	t.storeMarker = m
	return nil
}

// markCurrent records that the copy matches the store. Each table takes the store's marker as its own, unless the copy
// is more complete. That must wait until the end of the log, because a marker can be read before the rows it describes.
func (d *domain) markCurrent() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.tables {
		t.storeLostTable = t.copyIsMoreComplete()
		if !t.storeLostTable {
			t.copyMarker = t.storeMarker
			t.rows.Reach(t.copyMarker.state())
		}
	}
	d.everCurrent = true
	d.lastCurrent = d.clock()
}
