package redis

import (
	"context"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/store"
)

var _ store.Scanner = (*Store)(nil)

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Scan implements store.Scanner.
func (s *Store) Scan(ctx context.Context, domain, prefix string, visit func(partition uint8, key string) error) error {
	head := strings.TrimSuffix(string(appendTag([]byte(s.prefix), domain, 0)), "}:")
	return s.scan(ctx, head+"[}/]*"+globEscaper.Replace(prefix)+"*", func(names []string) error {
		for _, name := range names {
			tag, key, found := strings.Cut(name[len(head):], "}:")
			if partition := slices.Index(partitionTags[:], tag); found && partition >= 0 && strings.HasPrefix(key, prefix) {
				if err := visit(uint8(partition), key); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (s *Store) scan(ctx context.Context, pattern string, visit func(names []string) error) error {
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		call, cancel := context.WithTimeout(ctx, s.queue.timeout)
		page, err := s.records.Do(call, s.records.B().Scan().Cursor(cursor).Match(pattern).Count(1000).Build()).AsScanEntry()
		cancel()
		if err != nil {
			return s.failed(err)
		}
		if err := visit(page.Elements); err != nil {
			return err
		}
		cursor = page.Cursor
	}
	return nil
}
