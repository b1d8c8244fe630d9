package memory

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"

	"github.com/turnike/turnike/internal/step"
)

// The seed is random, so that callers cannot choose keys that collide.
var seed = maphash.MakeSeed()

// table maps keys to states in two slices that hold no pointers, so that the garbage collector
// has nothing to scan. Records are only ever appended; a rebuild leaves out those that ran out.
type table struct {
	records []byte
	// index is probed linearly and is at most half full. An entry is a record's offset plus 1.
	index []uint32
	count int
}

// record is a state, the time from which it may be forgotten, a key's length, and the key.
type record []byte

const (
	forgetAt = 24
	lengthAt = 32
	keyAt    = 36
)

func (r record) number(at int) int64 { return int64(binary.LittleEndian.Uint64(r[at:])) }
func (r record) forget() int64       { return r.number(forgetAt) }
func (r record) key() []byte         { return r[keyAt:] }

func (r record) state() step.State {
	return step.State{Time: r.number(0), Used: r.number(8), Extra: r.number(16)}
}

func (r record) set(s step.State, forget int64) {
	for i, n := range [...]int64{s.Time, s.Used, s.Extra, forget} {
		binary.LittleEndian.PutUint64(r[8*i:], uint64(n))
	}
}

func (t *table) at(offset int) record {
	return t.records[offset : offset+keyAt+int(binary.LittleEndian.Uint32(t.records[offset+lengthAt:]))]
}

// live yields the records that are not yet to be forgotten.
func (t *table) live(now int64) iter.Seq[record] {
	return func(yield func(record) bool) {
		for offset := 0; offset < len(t.records); {
			r := t.at(offset)
			if r.forget() > now && !yield(r) {
				return
			}
			offset += len(r)
		}
	}
}

// find returns a key's record, or nil. A record is valid until the next add or sweep.
func (t *table) find(key []byte, hash uint64) record {
	if t.count == 0 {
		return nil
	}
	for mask := uint64(len(t.index) - 1); t.index[hash&mask] != 0; hash++ {
		if r := t.at(int(t.index[hash&mask] - 1)); bytes.Equal(r.key(), key) {
			return r
		}
	}
	return nil
}

// add makes a record for a key that has none.
func (t *table) add(key []byte, hash uint64, now int64) record {
	size := keyAt + len(key)
	if len(t.records)+size > cap(t.records) || 2*t.count >= len(t.index) {
		t.rebuild(now, size)
	}
	offset := len(t.records)
	t.records = append(t.records, make([]byte, lengthAt)...)
	t.records = append(binary.LittleEndian.AppendUint32(t.records, uint32(len(key))), key...)
	t.link(hash, offset)
	return t.records[offset:]
}

func (t *table) link(hash uint64, offset int) {
	mask := uint64(len(t.index) - 1)
	for t.index[hash&mask] != 0 {
		hash++
	}
	t.index[hash&mask] = uint32(offset + 1)
	t.count++
}

// sweep gives memory back if a quarter of it has run out.
func (t *table) sweep(now int64) {
	switch count, size := t.measure(now); {
	case count == 0:
		*t = table{}
	case size <= len(t.records)*3/4:
		t.rebuild(now, 0)
	}
}

func (t *table) measure(now int64) (count, size int) {
	for r := range t.live(now) {
		count, size = count+1, size+len(r)
	}
	return count, size
}

// rebuild moves the live records to a table with room for a third more, and for a record of extra bytes.
func (t *table) rebuild(now int64, extra int) {
	count, size := t.measure(now)
	fresh := table{
		records: slices.Grow([]byte(nil), size+size/3+extra),
		index:   make([]uint32, 2<<bits.Len(uint(count+count/3))),
	}
	for r := range t.live(now) {
		fresh.link(maphash.Bytes(seed, r.key()), len(fresh.records))
		fresh.records = append(fresh.records, r...)
	}
	*t = fresh
}
