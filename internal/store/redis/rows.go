package redis

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store"
)

// A domain's directory has two keys. The rows are a hash from each row's key to its value. The log is a list with
// an entry for each change: the mark of the cursor before the change, and the row's key. The cursor after the latest
// change is in the field "head" of the hash, so that Redis cannot lose the rows and keep that cursor.

const (
	headField = "head"

	// rowsTimeout bounds each command on rows. It is longer than the store's default timeout, because no decision
	// waits for these commands, and a load of thousands of rows should not fail for one pause.
	rowsTimeout = 3 * time.Second
)

var (
	//go:embed rows_swap.lua
	swapRowsLua    string
	swapRowsScript = rueidis.NewLuaScript(swapRowsLua)

	//go:embed rows_since.lua
	rowsSinceLua    string
	rowsSinceScript = rueidis.NewLuaScript(rowsSinceLua)
)

// SwapRows implements store.Rows.
func (s *Store) SwapRows(ctx context.Context, domain string, swaps []store.RowSwap) ([]store.Row, error) {
	ctx, cancel := context.WithTimeout(ctx, rowsTimeout)
	defer cancel()

	args := []string{formatMark(rand.Uint64()), strconv.Itoa(store.RowLogSize)}
	for _, swap := range swaps {
		args = append(args, swap.Old.Key(), swap.Old.Value(), swap.New.Value())
	}
	keys := []string{s.rowsKey(domain), s.rowLogKey(domain)}
	values, err := swapRowsScript.Exec(ctx, s.router, keys, args).AsStrSlice()
	if err != nil {
		return nil, s.wrapError(err)
	}

	var held []store.Row
	for i, value := range values {
		held = append(held, store.Row(swaps[i].Old.Key()+value))
	}
	return held, nil
}

// RowsHead implements store.Rows.
func (s *Store) RowsHead(ctx context.Context, domain string) (store.LogCursor, error) {
	ctx, cancel := context.WithTimeout(ctx, rowsTimeout)
	defer cancel()

	get := s.router.B().Hget().Key(s.rowsKey(domain)).Field(headField).Build()
	head, err := s.router.Do(ctx, get).ToString()
	if rueidis.IsRedisNil(err) {
		return store.LogCursor{}, nil
	}
	if err != nil {
		return store.LogCursor{}, s.wrapError(err)
	}
	return parseCursor(head)
}

// RowsSince implements store.Rows.
func (s *Store) RowsSince(
	ctx context.Context, domain string, from store.LogCursor,
) ([]store.Row, store.LogCursor, error) {
	ctx, cancel := context.WithTimeout(ctx, rowsTimeout)
	defer cancel()

	keys := []string{s.rowsKey(domain), s.rowLogKey(domain)}
	args := []string{formatCursor(from), strconv.Itoa(store.RowPageSize)}
	reply, err := rowsSinceScript.Exec(ctx, s.router, keys, args).AsStrSlice()
	if err != nil {
		return nil, from, s.wrapError(err)
	}
	if len(reply) == 0 {
		return nil, from, store.ErrCursorLost
	}

	next, err := parseCursor(reply[0])
	rows := make([]store.Row, 0, len(reply)-1)
	for _, row := range reply[1:] {
		rows = append(rows, store.Row(row))
	}
	return rows, next, err
}

// ScanRows implements store.Rows.
func (s *Store) ScanRows(ctx context.Context, domain string, visit func([]store.Row) error) error {
	var cursor uint64
	for {
		rows, next, err := s.scanRowsPage(ctx, domain, cursor)
		if err != nil {
			return s.wrapError(err)
		}
		if err := visit(rows); err != nil {
			return err
		}
		if next == 0 {
			return nil
		}
		cursor = next
	}
}

// scanRowsPage returns one page of HSCAN, and the cursor of the next page, which is 0 after the last.
func (s *Store) scanRowsPage(ctx context.Context, domain string, cursor uint64) ([]store.Row, uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, rowsTimeout)
	defer cancel()

	scan := s.router.B().Hscan().Key(s.rowsKey(domain)).Cursor(cursor).Count(store.RowPageSize).Build()
	page, err := s.router.Do(ctx, scan).AsScanEntry()
	if err != nil {
		return nil, 0, err
	}

	rows := make([]store.Row, 0, len(page.Elements)/2)
	for i := 0; i+1 < len(page.Elements); i += 2 {
		field, value := page.Elements[i], page.Elements[i+1]
		if len(field) == store.RowKeySize { // This leaves out headField.
			rows = append(rows, store.Row(field+value))
		}
	}
	return rows, page.Cursor, nil
}

// formatCursor writes a cursor as Redis stores it: the mark in 16 hex digits, and then the count in decimal.
func formatCursor(cursor store.LogCursor) string {
	return formatMark(cursor.Mark) + decimal(cursor.Count)
}

func formatMark(mark uint64) string {
	return fmt.Sprintf("%016x", mark)
}

func parseCursor(text string) (store.LogCursor, error) {
	var cursor store.LogCursor
	if _, err := fmt.Sscanf(text, "%16x%d", &cursor.Mark, &cursor.Count); err != nil {
		return cursor, fmt.Errorf("the head of the directory's log is damaged: %w", err)
	}
	return cursor, nil
}
