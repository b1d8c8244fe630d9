package history

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/diff"
	"github.com/turnike/turnike/internal/store"
)

// A domain's record is a row of a domain that no policy can have. Its value is the format's version, and then JSON.
// Its key is 8 zero bytes and the SHA-256 of the domain. The JSON is a diff.Layout, in which a limit's id is the
// NAME:KIND of its counts. An id keeps the name and spelling that the limit first had, with "~" after a name that a
// renamed limit still holds. A directoryRecord is stored in the same way, under the name DOMAIN/directory.
const (
	recordsDomain = "#layouts"
	recordVersion = "1"
)

// readTries keeps one slow answer from a store that is up from letting an edit through.
const readTries = 3

func emptyRecord(name string) store.Row {
	digest := sha256.Sum256([]byte(name))
	return store.Row(strings.Repeat("\x00", store.RowKeySize-len(digest)) + string(digest[:]))
}

// read returns a domain's layout, which is empty if the store has none, and the row that holds it.
func (h *History) read(domain string) (diff.Layout, store.Row, error) {
	var layout diff.Layout
	row, err := h.readRecord(domain, &layout)
	if err != nil {
		return diff.Layout{}, row, err
	}
	return layout, row, nil
}

// readRecord decodes a record into value, if the store has it, and returns the row that holds it.
func (h *History) readRecord(name string, value any) (store.Row, error) {
	// Swapping no row for no row changes nothing, and returns the row if there is one.
	empty := emptyRecord(name)
	held, err := h.swap(empty, empty)
	for try := 1; err != nil && try < readTries && h.store.Up(); try++ {
		held, err = h.swap(empty, empty)
	}
	if err != nil || len(held) == 0 {
		return empty, err
	}

	text, known := strings.CutPrefix(held[0].Value(), recordVersion)
	if !known || json.Unmarshal([]byte(text), value) != nil {
		return empty, errors.New("the store's record of it is damaged, or from a newer release")
	}
	return held[0], nil
}

// record stores a version's layout, and returns its new state. If another replica was first, it needs a new check.
func (h *History) record(domain string, v *version) state {
	if !h.writeRecord(domain, v.replaces, v.layout) {
		return unverified
	}
	return recorded
}

// writeRecord stores a value in place of the row old, and reports whether the store now has that value.
func (h *History) writeRecord(name string, old store.Row, value any) bool {
	text, _ := json.Marshal(value) // It has only numbers and ASCII.
	row := emptyRecord(name) + recordVersion + store.Row(text)
	held, err := h.swap(old, row)
	return err == nil && (len(held) == 0 || held[0] == row)
}

func (h *History) swap(old, next store.Row) (held []store.Row, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	return h.store.SwapRows(ctx, recordsDomain, []store.RowSwap{{Old: old, New: next}})
}

// layoutOfKeys stands in for a record that the store lacks, as it does after a release that wrote none. It has each
// limit whose counts are all under another spelling of its window. It is empty unless the store lists its keys in time.
func (h *History) layoutOfKeys(domain string, written diff.Layout) diff.Layout {
	unseen := written.CalendarIDs()
	if len(unseen) == 0 {
		return diff.Layout{}
	}

	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	seen := map[string]bool{}
	err := h.store.Scan(ctx, domain, "", func(_ uint8, key string) error {
		id := cellkey.LimitID(key)
		seen[id] = true
		delete(unseen, id)
		if len(unseen) == 0 {
			return errors.New("all are stored as they are written")
		}
		return nil
	})
	if err != nil {
		return diff.Layout{}
	}
	return written.Respelt(slices.Sorted(maps.Keys(seen)))
}
