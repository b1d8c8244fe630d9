package redis

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store/redis/hashtag"
)

// A page is the keys that one SCAN looks at. Decisions wait while it does.
const (
	minScanPage = 250
	maxScanPage = 2000
	// scanTimePerKey is about how long Redis takes over one key of a page.
	scanTimePerKey = time.Microsecond
)

// scanPageSize returns the size of a page that holds Redis for about half of a round trip.
// So a distant Redis takes fewer round trips to scan, and decisions wait for little more than they do anyway.
func scanPageSize(roundTrip time.Duration) int64 {
	return min(max(int64(roundTrip/2/scanTimePerKey), minScanPage), maxScanPage)
}

// scanLua is SCAN with a key, by which a proxy chooses the server.
const scanLua = `return redis.call('SCAN', unpack(ARGV))`

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Scan implements store.Store. It fails if one of the domain's Cluster slots is migrating.
func (s *Store) Scan(ctx context.Context, domain, prefix string, visit func(partition uint8, key string) error) error {
	// Each of the domain's keys starts like "tk1:{shop". Then comes "}", or the "/" of a partition's suffix.
	domainStart := s.prefix + strings.TrimSuffix(hashtag.Of(domain, 0), hashtag.End)
	pattern := domainStart + "[}/]*" + globEscaper.Replace(prefix) + "*"

	var samples []string
	for partition := range uint8(len(hashtag.PartitionSuffixes)) {
		samples = append(samples, s.prefix+probePrefix+hashtag.Of(domain, partition))
	}

	err := s.scanKeys(ctx, pattern, samples, func(_ *shard, keys []string) error {
		for _, key := range keys {
			suffix, cellKey, found := strings.Cut(key[len(domainStart):], hashtag.End)
			partition := slices.Index(hashtag.PartitionSuffixes[:], suffix)
			if !found || partition < 0 || !strings.HasPrefix(cellKey, prefix) {
				continue // The pattern also matches a key that has the prefix in its middle.
			}
			if err := visit(uint8(partition), cellKey); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.wrapError(s.checkNotMigrating(domain))
}

// pageVisitor is given one page of a scan, and the shard that holds those keys.
type pageVisitor func(owner *shard, keys []string) error

// scanKeys visits the keys that match a pattern, on every shard. It starts again if the layout has changed meanwhile.
// Behind a proxy it looks at the servers that the sample keys lead to.
func (s *Store) scanKeys(ctx context.Context, pattern string, samples []string, visit pageVisitor) error {
	for {
		current := s.layout.Load()
		if current.gapErr != nil {
			return s.wrapError(current.gapErr)
		}
		for _, shard := range current.shards {
			if err := shard.scanKeys(ctx, pattern, samples, visit); err != nil {
				return err
			}
		}
		if s.layout.Load() == current {
			return nil
		}
	}
}

func (sh *shard) scanKeys(ctx context.Context, pattern string, samples []string, visit pageVisitor) error {
	if sh.store.layout.Load().cluster || sh.endpointKind() != maybeProxy {
		return sh.scanServer(ctx, pattern, "", visit)
	}

	idCtx, cancel := sh.store.timeoutContext()
	defer cancel()
	for _, via := range oneKeyPerServer(idCtx, sh.clients.Load().commands, samples) {
		if err := sh.scanServer(ctx, pattern, via, visit); err != nil {
			return err
		}
	}
	return nil
}

// scanServer scans the server to which a proxy sends the key via or, if that is "", the shard's own address.
func (sh *shard) scanServer(ctx context.Context, pattern, via string, visit pageVisitor) error {
	var cursor uint64
	for {
		page, err := sh.scanPage(pattern, via, cursor)
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return sh.store.wrapError(err)
		}
		if err := visit(sh, page.Elements); err != nil {
			return err
		}
		if page.Cursor == 0 {
			return nil
		}
		cursor = page.Cursor
	}
}

func (sh *shard) scanPage(pattern, via string, cursor uint64) (rueidis.ScanEntry, error) {
	if err := sh.outage(); err != nil {
		return rueidis.ScanEntry{}, err
	}
	ctx, cancel := sh.store.timeoutContext()
	defer cancel()

	size := scanPageSize(sh.queue.shortestRoundTrip())
	scan := sh.store.router.B().Scan().Cursor(cursor).Match(pattern).Count(size).Build()
	if via != "" {
		args := scan.Commands()[1:]
		scan = sh.store.router.B().Eval().Script(scanLua).Numkeys(1).Key(via).Arg(args...).Build()
	}
	return sh.do(ctx, scan).AsScanEntry()
}
