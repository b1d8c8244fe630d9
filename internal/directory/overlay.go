package directory

import (
	"crypto/sha256"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnike/turnike/internal/store"
)

// State is how much is known of a table's live rows.
type State int32

// The states, from least known to most.
const (
	// Unread is before the store has been read.
	Unread State = iota
	// Filling is while a first sync is half done.
	Filling
	// Unsynced rows are all that the store has, but nobody has said that they are all there are.
	Unsynced
	// Complete rows have been synced, or declared complete.
	Complete
)

// Overlay holds one table's live rows as they are stored, so that any version of a policy can read
// them. A look-up waits for one map write at most. It takes one writer at a time.
type Overlay struct {
	// clock is what rows expire by.
	clock func() time.Time

	state atomic.Int32
	// records counts all, present those that are not Gone, and due those that will need tidying.
	records, present, due atomic.Int64
	shards                *[256]shard
}

type shard struct {
	sync.RWMutex
	rows map[string]store.Row
	_    [32]byte // One cache line each.
}

// NewOverlay returns an overlay that is Unread and empty.
func NewOverlay(now func() time.Time) *Overlay { return &Overlay{clock: now, shards: new([256]shard)} }

func (o *Overlay) now() int64 { return o.clock().UnixMicro() }

func (o *Overlay) empty() bool { return o.records.Load() == 0 }

// State never falls: a copy that was good enough is kept until there is a better one.
func (o *Overlay) State() State { return State(o.state.Load()) }

// Reach raises the state.
func (o *Overlay) Reach(s State) { o.state.Store(int32(max(s, o.State()))) }

// HasDue reports whether any record will need tidying.
func (o *Overlay) HasDue() bool { return o.due.Load() > 0 }

func (o *Overlay) find(digest *[sha256.Size]byte) store.Row {
	if o.empty() {
		return ""
	}
	s := &o.shards[digest[0]]
	s.RLock()
	row := s.rows[string(digest[:])]
	s.RUnlock()
	return row
}

// Get returns a key's row, which has no value if there is none.
func (o *Overlay) Get(key string) store.Row {
	if row := o.find((*[sha256.Size]byte)([]byte(key[TagSize:]))); row != "" {
		return row
	}
	return store.Row(key)
}

// Set keeps a row that has passed CheckStored, or removes one that has no value.
func (o *Overlay) Set(row store.Row) {
	digest := digestOf(row)
	s := &o.shards[digest[0]]
	old := s.rows[digest]
	if old == row {
		return
	}
	o.count(row, 1)
	s.Lock()
	if s.rows == nil {
		s.rows = map[string]store.Row{}
	}
	if row.Value() == "" {
		delete(s.rows, digest)
	} else {
		s.rows[digest] = row
	}
	s.Unlock()
	o.count(old, -1)
}

func (o *Overlay) count(row store.Row, n int64) {
	if len(row) <= store.RowKeySize {
		return
	}
	r := RecordOf(row)
	o.records.Add(n)
	if !r.Gone {
		o.present.Add(n)
	}
	if r.Due() != 0 {
		o.due.Add(n)
	}
}

// All yields the rows, holding no lock meanwhile.
func (o *Overlay) All() iter.Seq[store.Row] {
	return func(yield func(store.Row) bool) {
		var rows []store.Row
		for i := range o.shards {
			s := &o.shards[i]
			s.RLock()
			rows = slices.AppendSeq(rows[:0], maps.Values(s.rows))
			s.RUnlock()
			for _, row := range rows {
				if !yield(row) {
					return
				}
			}
		}
	}
}
