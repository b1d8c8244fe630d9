package store

import "context"

// Boards holds short lists of entries that expire, by which replicas tell each other what they have seen.
// No decision depends on a board, and entries do not count towards Stats.MaxCounters.
type Boards interface {
	// Post puts entries on a board, each in place of any with the same ID. It then drops the entries that have expired
	// at now and, while the board is over its size, those that expire first.
	Post(ctx context.Context, board Board, now int64, entries ...Entry) error

	// ReadBoard returns the values of a board's entries that have not expired at now, in no order.
	ReadBoard(ctx context.Context, board Board, now int64) ([]string, error)
}

// Board names a board, and says how it is kept.
type Board struct {
	Name string
	// Size is the most entries that the board holds. Size must be at most 1,000.
	Size int
	// Durable has the embedded store keep the board across restarts, at the cost of a write to the disk for each Post.
	Durable bool
}

// Entry is one item on a Board. Its ID and Value are UTF-8.
type Entry struct {
	ID    string `json:"id"`
	Value string `json:"value"`
	// Until is when the entry expires.
	Until int64 `json:"until"`
}
