package store

import (
	"context"
	"errors"
)

const (
	// RowKeySize is the length of a row's key, in bytes.
	RowKeySize = 40
	// RowPageSize is about how many rows one call reads or writes, so that no call blocks the store for long.
	RowPageSize = 200
	// RowLogSize is how many of a domain's latest changes the log holds.
	RowLogSize = 100_000
)

// Rows keeps each domain's directory rows, and a log of the keys of the latest changes. It is safe for concurrent use.
// It reads no clock, and never removes a row by itself.
//
// A replica holds all the rows in memory. It takes a cursor from RowsHead, loads every row with ScanRows, and from then
// on polls RowsSince for changes. If the cursor is lost, it starts again.
type Rows interface {
	// SwapRows is a compare-and-swap on several rows, which must have distinct keys. If every row equals its swap's
	// Old, it makes and logs all the swaps atomically, and returns nil. Otherwise it changes nothing, and returns the
	// row that the store holds for each swap. After an error, the swaps may or may not have been made.
	SwapRows(ctx context.Context, domain string, swaps []RowSwap) (held []Row, err error)

	// RowsHead returns the cursor that stands after the latest change.
	RowsHead(ctx context.Context, domain string) (LogCursor, error)

	// RowsSince returns one row for each of the next RowPageSize changes after a cursor, and the cursor after those.
	// Fewer than RowPageSize rows means that it has reached the end of the log. Each row has its present value, which may
	// be newer than the change. It fails with ErrCursorLost if the log cannot tell what has changed.
	RowsSince(ctx context.Context, domain string, from LogCursor) (rows []Row, next LogCursor, err error)

	// ScanRows calls visit with all the rows, a page at a time, and stops at visit's first error. A row that exists
	// throughout the scan is visited at least once. Each page is read after the previous visit has returned, and visit
	// may call the store.
	ScanRows(ctx context.Context, domain string, visit func([]Row) error) error
}

// Row is a key of RowKeySize bytes followed by a value, which the store does not interpret.
// A key with no value stands for a row that does not exist.
type Row string

// Key returns the row's key.
func (r Row) Key() string { return string(r[:RowKeySize]) }

// Value returns the row's value, which is empty if the row does not exist.
func (r Row) Value() string { return string(r[RowKeySize:]) }

// RowSwap replaces the row Old with the row New, which has the same key. An Old with no value creates the row, and a
// New with no value deletes it. If the two are equal, the swap only requires the row to have that value.
type RowSwap struct{ Old, New Row }

// LogCursor is a position in a domain's log. The zero value stands before the first change.
type LogCursor struct {
	// Count is the number of changes before this position.
	Count int64
	// Mark tells apart two logs that have the same Count but different changes, as when a store has lost its data and
	// been written to again.
	Mark uint64
}

// ErrCursorLost says that the log has been trimmed past a cursor, or that the store has lost changes that it once had.
var ErrCursorLost = errors.New("the directory's log no longer has this place")
