package redis

import (
	"context"
	_ "embed"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/hashtag"
)

var (
	//go:embed board_post.lua
	boardPostLua    string
	boardPostScript = rueidis.NewLuaScript(boardPostLua)

	//go:embed board_read.lua
	boardReadLua    string
	boardReadScript = rueidis.NewLuaScript(boardReadLua)
)

// Post implements store.Boards.
func (s *Store) Post(_ context.Context, board store.Board, now int64, entries ...store.Entry) error {
	ctx, cancel := s.timeoutContext()
	defer cancel()

	lastExpiry := now
	for _, entry := range entries {
		lastExpiry = max(lastExpiry, entry.Until)
	}
	ttl := lastExpiry - now + store.Slack
	if s.isScratch() {
		ttl = s.fixedTTL
	}

	args := []string{decimal(now), decimal(int64(board.Size)), decimal(ttl)}
	for _, entry := range entries {
		args = append(args, entry.ID, entry.Value, decimal(entry.Until))
	}
	return s.wrapError(boardPostScript.Exec(ctx, s.router, s.boardKeys(board), args).Error())
}

// ReadBoard implements store.Boards.
func (s *Store) ReadBoard(_ context.Context, board store.Board, now int64) ([]string, error) {
	ctx, cancel := s.timeoutContext()
	defer cancel()

	values, err := boardReadScript.Exec(ctx, s.router, s.boardKeys(board), []string{decimal(now)}).AsStrSlice()
	return values, s.wrapError(err)
}

// boardKeys returns the names of a board's hash and sorted set, which are in one slot.
func (s *Store) boardKeys(board store.Board) []string {
	start := s.prefix + boardPrefix + hashtag.Of(board.Name, 0)
	return []string{start + "values", start + "expiries"}
}
