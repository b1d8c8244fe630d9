package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/turnike/turnike/internal/store"
)

// Rows checks everything that a store.Rows must do, except what RowsCap checks.
// The function open must return an empty store. The cases share it, and each has its own domain.
func Rows(t *testing.T, open func(t *testing.T) store.Rows) {
	cases := []struct {
		name string
		run  func(rowsDomain)
	}{
		{"swaps are all or nothing", checkSwaps},
		{"the log and the scan come in pages", checkPages},
		{"racing swaps lose nothing", checkRacingSwaps},
	}
	s := open(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(rowsDomain{T: t, store: s, name: c.name}) })
	}
}

// RowsCap checks that a store's log keeps exactly the latest store.RowLogSize changes. The store must be empty.
// It is apart from Rows because it writes that many rows, which is slow.
func RowsCap(t *testing.T, s store.Rows) {
	d := rowsDomain{T: t, store: s, name: "capped"}
	d.createRows(0, 1)
	afterFirst := d.head()
	d.createRows(1, store.RowLogSize+1)

	d.wantCursorLost(logStart)
	rows, _, err := s.RowsSince(t.Context(), d.name, afterFirst)
	if err != nil || rows[0] != numberedRow(1, "v") {
		t.Errorf("reading the oldest change in the log: %v", err)
	}
}

// logStart is the cursor before a domain's first change.
var logStart = store.LogCursor{}

func checkSwaps(d rowsDomain) {
	d.wantRows("the rows of an empty store", d.scan())
	d.wantRows("the log of an empty store", d.logSince(logStart))

	missing := numberedRow(0, "")
	held := numberedRow(0, "\x00\xfe1")
	neverHeld := numberedRow(0, "2")
	d.wantSwapped(store.RowSwap{Old: missing, New: held})
	afterFirst := d.head()

	// One wrong swap stops the whole call, which returns what the store holds for each swap.
	create := store.RowSwap{Old: numberedRow(1, ""), New: numberedRow(1, "v")}
	d.wantRows("a wrong old row", d.swap(create, store.RowSwap{Old: missing, New: neverHeld}), create.Old, held)
	d.wantRows("a wrong condition", d.swap(create, store.RowSwap{Old: neverHeld, New: neverHeld}), create.Old, held)
	d.wantSwapped(store.RowSwap{Old: held, New: held})
	d.wantRows("the log after no change", d.logSince(afterFirst))

	d.wantSwapped(create, store.RowSwap{Old: held, New: missing})
	d.wantRows("the log", d.logSince(afterFirst), create.New, missing)
	d.wantRows("the whole log, as the rows are now", d.logSince(logStart), missing, create.New, missing)
	d.wantRows("the rows", d.scan(), create.New)

	// A cursor that this domain's log never gave out is lost.
	head := d.head()
	d.wantCursorLost(store.LogCursor{Count: head.Count + 1, Mark: head.Mark})
	d.wantCursorLost(store.LogCursor{Count: head.Count, Mark: head.Mark + 1})
	d.wantCursorLost(store.LogCursor{Count: afterFirst.Count, Mark: afterFirst.Mark + 1})

	other := d
	other.name += "}:other"
	other.wantRows("another domain", other.scan())
	other.wantCursorLost(head)
}

func checkPages(d rowsDomain) {
	var want []store.Row
	for _, total := range []int{7, store.RowPageSize, 3*store.RowPageSize + 1} {
		want = append(want, d.createRows(len(want), total)...)
		d.wantRows("the log", d.logSince(logStart), want...)
		d.wantRows("the rows", d.scan(), want...)
	}

	errStop := errors.New("stop")
	err := d.store.ScanRows(d.Context(), d.name, func([]store.Row) error { return errStop })
	if !errors.Is(err, errStop) {
		d.Errorf("a scan that is stopped: %v", err)
	}
}

func checkRacingSwaps(d rowsDomain) {
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 10 {
				d.increment(0)
			}
		})
	}
	writers.Wait()
	d.wantRows("the count", d.scan(), numberedRow(0, "40"))
}

// numberedRow returns the row with the number n. Its key is not valid text, and keys sort by their numbers.
func numberedRow(n int, value string) store.Row {
	const prefix = "\x00\xff"
	digits := store.RowKeySize - len(prefix)
	return store.Row(fmt.Sprintf("%s%0*d%s", prefix, digits, n, value))
}

// rowsDomain is one domain of the store under test. Its methods fail the test if the store returns an error.
type rowsDomain struct {
	*testing.T
	store store.Rows
	name  string
}

// swap returns nil if the store made the swaps, and otherwise the rows that it holds. Any goroutine may call it.
func (d rowsDomain) swap(swaps ...store.RowSwap) []store.Row {
	d.Helper()
	held, err := d.store.SwapRows(d.Context(), d.name, swaps)
	if err != nil {
		d.Error(err)
	}
	return held
}

// createRows creates and returns the rows numbered from start up to, but not including, end.
func (d rowsDomain) createRows(start, end int) []store.Row {
	d.Helper()
	var rows []store.Row
	var swaps []store.RowSwap
	for n := start; n < end; n++ {
		row := numberedRow(n, "v")
		rows = append(rows, row)
		swaps = append(swaps, store.RowSwap{Old: numberedRow(n, ""), New: row})
	}
	for page := range slices.Chunk(swaps, store.RowPageSize) {
		d.wantSwapped(page...)
	}
	return rows
}

// increment adds 1 to the decimal value of the row numbered n, by compare-and-swap.
func (d rowsDomain) increment(n int) {
	expected := numberedRow(n, "")
	for {
		count, _ := strconv.Atoi(expected.Value()) // A missing row counts as 0.
		held := d.swap(store.RowSwap{Old: expected, New: numberedRow(n, strconv.Itoa(count+1))})
		if held == nil {
			return
		}
		expected = held[0]
	}
}

func (d rowsDomain) head() store.LogCursor {
	d.Helper()
	cursor, err := d.store.RowsHead(d.Context(), d.name)
	if err != nil {
		d.Fatal(err)
	}
	return cursor
}

// logSince returns the rows in the log after a cursor. It checks that the last page ends at the log's head.
func (d rowsDomain) logSince(cursor store.LogCursor) []store.Row {
	d.Helper()
	var all []store.Row
	for {
		page, next, err := d.store.RowsSince(d.Context(), d.name, cursor)
		if err != nil || len(page) > store.RowPageSize {
			d.Fatalf("%d rows after %v: %v", len(page), cursor, err)
		}
		all = append(all, page...)
		cursor = next
		if len(page) < store.RowPageSize {
			break
		}
	}

	if head := d.head(); cursor != head {
		d.Errorf("the log ends at %v, and its head is %v", cursor, head)
	}
	return all
}

// scan returns all the rows, sorted and without repeats.
func (d rowsDomain) scan() []store.Row {
	d.Helper()
	var all []store.Row
	err := d.store.ScanRows(d.Context(), d.name, func(page []store.Row) error {
		d.head() // A store must allow calls to itself during a scan.
		all = append(all, page...)
		return nil
	})
	if err != nil {
		d.Fatal(err)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (d rowsDomain) wantSwapped(swaps ...store.RowSwap) {
	d.Helper()
	if held := d.swap(swaps...); len(held) > 0 {
		d.Errorf("the swaps were not made, and the store holds %q", held)
	}
}

func (d rowsDomain) wantCursorLost(cursor store.LogCursor) {
	d.Helper()
	if _, _, err := d.store.RowsSince(d.Context(), d.name, cursor); !errors.Is(err, store.ErrCursorLost) {
		d.Errorf("reading from %v: got %v, want a lost cursor", cursor, err)
	}
}

func (d rowsDomain) wantRows(what string, got []store.Row, want ...store.Row) {
	d.Helper()
	if !slices.Equal(got, want) {
		d.Errorf("%s: got %q, want %q", what, got, want)
	}
}
