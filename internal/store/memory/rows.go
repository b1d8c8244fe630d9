package memory

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/turnike/turnike/internal/store"
)

// Rows keeps directory rows in the process. The zero value is empty and ready to use.
type Rows struct {
	// Save, if set, is called with the changed rows of each write before the write takes effect, one write at a time.
	// A row with no value is being deleted. An error cancels the write, so no reader ever sees an unsaved change.
	Save func(domain string, rows []store.Row) error

	mu      sync.Mutex
	domains map[string]*domainRows
}

var _ store.Rows = (*Rows)(nil)

// domainRows is one domain's rows and log.
type domainRows struct {
	rows map[string]store.Row
	// log has the keys of the latest changes, oldest first.
	log []string
	// head stands after the latest change.
	head store.LogCursor
}

// domain returns a domain's rows, which it creates if need be. The caller must hold s.mu.
func (s *Rows) domain(name string) *domainRows {
	if d := s.domains[name]; d != nil {
		return d
	}
	if s.domains == nil {
		s.domains = map[string]*domainRows{}
	}
	d := &domainRows{rows: map[string]store.Row{}, head: store.LogCursor{Mark: rand.Uint64()}}
	s.domains[name] = d
	return d
}

// get returns a key's row, which has no value if it does not exist.
func (d *domainRows) get(key string) store.Row {
	if row, ok := d.rows[key]; ok {
		return row
	}
	return store.Row(key)
}

// set stores a row, or deletes it if it has no value.
func (d *domainRows) set(row store.Row) {
	if row.Value() == "" {
		delete(d.rows, row.Key())
		return
	}
	d.rows[row.Key()] = row
}

// setAndLog stores changed rows, and adds them to the log.
func (d *domainRows) setAndLog(changed []store.Row) {
	for _, row := range changed {
		d.set(row)
		d.log = append(d.log, row.Key())
	}
	if excess := len(d.log) - store.RowLogSize; excess > 0 {
		d.log = d.log[excess:]
	}
	d.head.Count += int64(len(changed))
}

// Preload adds a row that was saved earlier. It must be called before any other method.
func (s *Rows) Preload(domain string, row store.Row) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.domain(domain)
	d.set(row)
	d.head.Count++ // The log lacks this change, so a reader at the zero cursor is told that its cursor is lost.
}

// SwapRows implements store.Rows.
func (s *Rows) SwapRows(_ context.Context, domain string, swaps []store.RowSwap) ([]store.Row, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.domain(domain)

	var held, changed []store.Row
	conflict := false
	for _, swap := range swaps {
		row := d.get(swap.Old.Key())
		held = append(held, row)
		if row != swap.Old {
			conflict = true
		}
		if swap.New != swap.Old {
			changed = append(changed, swap.New)
		}
	}
	if conflict {
		return held, nil
	}

	if s.Save != nil && len(changed) > 0 {
		if err := s.Save(domain, changed); err != nil {
			return nil, err
		}
	}
	d.setAndLog(changed)
	return nil, nil
}

// RowsHead implements store.Rows.
func (s *Rows) RowsHead(_ context.Context, domain string) (store.LogCursor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.domain(domain).head, nil
}

// RowsSince implements store.Rows.
func (s *Rows) RowsSince(_ context.Context, domain string, from store.LogCursor) ([]store.Row, store.LogCursor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.domain(domain)

	unread := int(d.head.Count - from.Count)
	sameHistory := from.Mark == d.head.Mark || from == store.LogCursor{}
	if !sameHistory || unread < 0 || unread > len(d.log) {
		return nil, from, store.ErrCursorLost
	}

	unreadKeys := d.log[len(d.log)-unread:]
	rows := make([]store.Row, min(unread, store.RowPageSize))
	for i := range rows {
		rows[i] = d.get(unreadKeys[i])
	}
	next := store.LogCursor{Count: from.Count + int64(len(rows)), Mark: d.head.Mark}
	return rows, next, nil
}

// ScanRows implements store.Rows. It does not hold the lock while it calls visit.
func (s *Rows) ScanRows(_ context.Context, domain string, visit func([]store.Row) error) error {
	for keys := range slices.Chunk(s.rowKeys(domain), store.RowPageSize) {
		if err := visit(s.existingRows(domain, keys)); err != nil {
			return err
		}
	}
	return nil
}

// rowKeys returns the keys of all of a domain's rows.
func (s *Rows) rowKeys(domain string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := s.domain(domain).rows
	return slices.AppendSeq(make([]string, 0, len(rows)), maps.Keys(rows))
}

// existingRows returns the rows of those keys that still have one.
func (s *Rows) existingRows(domain string, keys []string) []store.Row {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.domain(domain)
	rows := make([]store.Row, 0, len(keys))
	for _, key := range keys {
		if row, ok := d.rows[key]; ok {
			rows = append(rows, row)
		}
	}
	return rows
}
