package redis

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/storetest"
	"github.com/turnike/turnike/internal/testbed"
)

func TestRows(t *testing.T) {
	storetest.Rows(t, func(t *testing.T) store.Rows { return openReal(t) })
	storetest.RowsCap(t, openReal(t))
}

func TestRowsOnCluster(t *testing.T) {
	storetest.Rows(t, func(t *testing.T) store.Rows {
		return open(t, Config{URL: testbed.StartCluster(t, 0).URL + longTimeout})
	})
}

func TestRowsOnMiniredis(t *testing.T) {
	storetest.Rows(t, func(t *testing.T) store.Rows {
		return open(t, Config{URL: "redis://" + testbed.StartMiniredis(t).Addr() + longTimeout})
	})
}

func TestRowsNoticeWhatRedisLoses(t *testing.T) {
	const rows, log = "tk1:rows:{d}:all", "tk1:rows:{d}:log"
	s := openReal(t)
	add := func(letter string) error {
		key := store.Row(strings.Repeat(letter, store.RowKeySize))
		_, err := s.SwapRows(t.Context(), "d", []store.RowSwap{{Old: key, New: key + "v"}})
		return err
	}
	write := func(letters string) store.LogCursor {
		for _, letter := range letters {
			if err := add(string(letter)); err != nil {
				t.Fatal(err)
			}
		}
		head, err := s.RowsHead(t.Context(), "d")
		if err != nil {
			t.Fatal(err)
		}
		return head
	}
	for name, lose := range map[string]func(){
		"an old snapshot": func() { do(t, s, "COPY", rows+"0", rows, "REPLACE"); do(t, s, "COPY", log+"0", log, "REPLACE") },
		"evicted rows":    func() { do(t, s, "DEL", rows) },
		"an evicted log":  func() { write("e"); do(t, s, "DEL", log) },
	} {
		for _, since := range []string{"", "x", "xy", "xyz"} {
			do(t, s, "FLUSHALL")
			write("a")
			if names := keys(t, s); !slices.Contains(names, rows) || !slices.Contains(names, log) {
				t.Fatalf("the keys are %q", names)
			}
			do(t, s, "COPY", rows, rows+"0")
			do(t, s, "COPY", log, log+"0")
			place := write("b")
			lose()
			write(since)
			if _, _, err := s.RowsSince(t.Context(), "d", place); !errors.Is(err, store.ErrCursorLost) {
				t.Errorf("%s, and %d writes since: %v", name, len(since), err)
			}
		}
	}

	before := write("")
	do(t, s, "CONFIG", "SET", "maxmemory", "1")
	if err := add("f"); err == nil || write("") != before {
		t.Errorf("a write to a full Redis: %v", err)
	}
	if _, _, err := s.RowsSince(t.Context(), "d", before); err != nil {
		t.Errorf("a read of a full Redis: %v", err)
	}
}
