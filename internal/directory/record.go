package directory

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/turnike/turnike/internal/store"
)

// TagSize is the length of the table's part of a stored key. The id's SHA-256 follows it.
const TagSize = store.RowKeySize - sha256.Size

// Format is the first byte of every stored value. Users' stores hold these: a change needs a new number.
const Format = 1

const (
	flagGone = 1 << iota
	flagHides
	flagSynced
	flagImplied
)

// ErrFormat says that a stored row is not one that this release wrote.
var ErrFormat = errors.New("the store has a directory row that is damaged or from a newer Turnike; upgrade this one")

// Record is a live row as it is stored. It means the same under every policy. Times are Unix microseconds, and 0 is never.
type Record struct {
	Key string
	// Gone is set once the row is deleted or has expired, and Hides if the file's row then stays hidden.
	Gone, Hides bool
	// Synced is set if a sync wrote it, and Implied if it is a delete that has only its row's version.
	Synced, Implied bool
	// Version is the owner's, or 0.
	Version int64
	// Written is 0 if the store has no such record. Forget is when it may leave the store.
	Written, Expires, Forget int64
	// Body is chunks: the id, empty if it is secret, and then the name and the value of each field that is set, by name.
	Body string
}

// Tag returns the start of the keys of a table's rows.
func Tag(table string) string {
	digest := sha256.Sum256([]byte(table))
	return string(digest[:TagSize])
}

func digestOf(row store.Row) string { return row.Key()[TagSize:] }

// Record returns a record with no fields, for an id as its owner writes it.
func (s *Schema) Record(id string) (Record, error) {
	digest, err := s.digest(id)
	return s.record(id, digest), err
}

func (s *Schema) record(id string, digest [sha256.Size]byte) Record {
	if s.Secret {
		id = ""
	}
	return Record{Key: Tag(s.Name) + string(digest[:]), Body: string(appendChunk(nil, id))}
}

func (s *Schema) digest(id string) ([sha256.Size]byte, error) {
	var small [64]byte
	key, err := s.appendKey(small[:0], id)
	if err == nil && s.Secret {
		return [sha256.Size]byte(key[4:]), nil
	}
	return hash(id), err
}

// Tombstone returns a Gone record for the same id, with nothing else of r.
func (s *Schema) Tombstone(r Record) Record {
	return s.record(r.ID(), [sha256.Size]byte([]byte(digestOf(store.Row(r.Key))))).Emptied()
}

// ID is empty if the id is secret.
func (r Record) ID() string {
	id, _ := cutChunk(r.Body)
	return id
}

// Emptied returns the record with Gone set and no fields.
func (r Record) Emptied() Record {
	r.Gone, r.Expires, r.Body = true, 0, r.Body[:4+len(r.ID())]
	return r
}

// Due is when the record next needs tidying, or 0.
func (r Record) Due() int64 {
	if r.Gone {
		return r.Forget
	}
	return r.Expires
}

// Stored packs the record.
func (r Record) Stored() store.Row {
	if r.Written == 0 {
		return store.Row(r.Key)
	}
	var flags byte
	for bit, set := range [...]bool{r.Gone, r.Hides, r.Synced, r.Implied} {
		if set {
			flags |= 1 << bit
		}
	}
	b := append(append(make([]byte, 0, 256), r.Key...), Format, flags)
	for _, n := range [...]int64{r.Version, r.Written, r.Expires, r.Forget} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return store.Row(append(b, r.Body...))
}

// RecordOf unpacks a row that has passed CheckStored.
func RecordOf(row store.Row) Record {
	v := row.Value()
	if len(v) < 2 {
		return Record{Key: row.Key()}
	}
	var n [4]int64
	at := 2
	for i := range n {
		for shift, more := 0, true; more && at < len(v); shift, at = shift+7, at+1 {
			n[i], more = n[i]|int64(v[at]&0x7f)<<shift, v[at] >= 0x80
		}
	}
	return Record{
		Key: row.Key(), Gone: v[1]&flagGone != 0, Hides: v[1]&flagHides != 0, Synced: v[1]&flagSynced != 0,
		Implied: v[1]&flagImplied != 0, Version: n[0], Written: n[1], Expires: n[2], Forget: n[3], Body: v[at:],
	}
}

// CheckStored returns ErrFormat unless a row is safe to read.
func CheckStored(row store.Row) error {
	if row.Value() == "" {
		return nil
	}
	r := RecordOf(row)
	if row.Value()[0] != Format || r.Written <= 0 || r.Body == "" || !wellChunked(r.Body) {
		return ErrFormat
	}
	for _, chunk := range namedChunks(r.Body) {
		if chunk == "" {
			return ErrFormat
		}
		if t := Type(chunk[0]); t > Date || (t == Int || t == Double) && len(chunk) != 9 || t == List && !wellChunked(chunk[1:]) {
			return ErrFormat
		}
	}
	return nil
}

func wellChunked(s string) bool {
	for len(s) >= 4 && uint64(binary.LittleEndian.Uint32([]byte(s[:4]))) <= uint64(len(s)-4) {
		_, s = cutChunk(s)
	}
	return s == ""
}
