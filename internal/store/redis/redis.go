// Package redis keeps state in Redis 7.0 or later, or in Valkey.
package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
)

const (
	defaultTimeout = 200 * time.Millisecond
	scratchTimeout = 30 * time.Second
	// A replay's clock is not Redis's, so its keys get one TTL that outlasts the run.
	scratchTTL = 24 * time.Hour
)

var (
	//go:embed run.lua
	runSource string
	//go:embed join.lua
	joinSource string

	// A script is sent again only after NOSCRIPT, when it has not run.
	runScript, joinScript = rueidis.NewLuaScript(runSource), rueidis.NewLuaScript(joinSource)
)

// Config is what a Store is made of.
type Config struct {
	// URL is such as redis://:password@host:6379/0?timeout=200ms.
	URL string
	// Scratch gives the store keys of its own, which outlast any replay and which Close deletes.
	Scratch bool
	// Log may be nil.
	Log *zap.Logger
}

// Store runs each program at most once, and atomically across all that share its Redis.
// While Redis is away, calls fail within the timeout; they work again as soon as it is back.
type Store struct {
	// Batches have a connection to themselves: one that never has two calls out is used with no goroutine in between.
	programs, records rueidis.Client

	addr     string
	prefix   string
	fixedTTL int64 // in milliseconds; 0 unless the store is scratch
	queue    queue
	batch    batch
}

var _ store.Store = (*Store)(nil)

// Open fails if the URL is bad or Redis rejects it. It succeeds if Redis cannot be reached, and logs that.
func Open(c Config) (*Store, error) {
	option, timeout, err := parseURL(c.URL)
	if err != nil {
		return nil, err
	}
	s := &Store{addr: option.InitAddress[0], prefix: keyPrefix}
	if c.Scratch {
		s.prefix, s.fixedTTL = "tk-scratch-"+rand.Text()+":", scratchTTL.Milliseconds()
		timeout = cmp.Or(timeout, scratchTimeout)
	}
	s.queue = queue{timeout: cmp.Or(timeout, defaultTimeout), send: s.send}
	s.batch = batch{prefix: s.prefix, fixedTTL: s.fixedTTL}

	// A single client is returned even if it could not connect, and tries again on each call.
	if s.programs, err = rueidis.NewClient(option); s.programs == nil {
		return nil, s.failed(err)
	}
	if s.records, err = rueidis.NewClient(option); s.records == nil {
		s.programs.Close()
		return nil, s.failed(err)
	}
	if rejected(err) {
		s.disconnect()
		return nil, fmt.Errorf("%w; check the user, password and database in the URL", s.failed(err))
	}
	if err != nil && c.Log != nil {
		c.Log.Warn("Redis cannot be reached; limits follow their outage setting until it can", zap.Error(s.failed(err)))
	}
	return s, nil
}

// rejected reports whether Redis turned a connection down for a reason that waiting does not mend.
func rejected(err error) bool {
	return err != nil && slices.ContainsFunc([]string{"WRONGPASS", "NOAUTH", "DB index"}, func(cause string) bool {
		return strings.Contains(err.Error(), cause)
	})
}

func (s *Store) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the Redis at %s: %w", s.addr, err)
}

// Run implements store.Store.
func (s *Store) Run(_ context.Context, p *step.Program, r *step.Result) error {
	return s.failed(s.queue.run(p, r))
}

func (s *Store) send(calls []*call, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	s.batch.encode(calls)
	reply, err := runScript.Exec(ctx, s.programs, s.batch.keys, s.batch.args).ToString()
	if err != nil {
		return err
	}
	return s.batch.decode(calls, reply)
}

// bounded returns a context that ends with the store's timeout, and not with the caller's.
func (s *Store) bounded() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), s.queue.timeout)
}

// Join implements store.Store.
func (s *Store) Join(_ context.Context, name, member string, now, until int64) ([]string, error) {
	ctx, cancel := s.bounded()
	defer cancel()
	args := []string{member}
	for _, n := range [...]int64{until, now, now - store.Slack, cmp.Or(s.fixedTTL, max(until-now, 0)+store.Slack)} {
		args = append(args, strconv.FormatInt(n, 10))
	}
	members, err := joinScript.Exec(ctx, s.records, []string{s.prefix + joinPrefix + name}, args).AsStrSlice()
	slices.Sort(members)
	return members, s.failed(err)
}

// Keep implements store.Store.
func (s *Store) Keep(_ context.Context, name, value string) (string, error) {
	ctx, cancel := s.bounded()
	defer cancel()
	set := s.records.B().Arbitrary("SET").Keys(s.prefix+keepPrefix+name).Args(value, "NX", "GET")
	if s.fixedTTL > 0 {
		set = set.Args("PX", strconv.FormatInt(s.fixedTTL, 10))
	}
	held, err := s.records.Do(ctx, set.Build()).ToString()
	if rueidis.IsRedisNil(err) {
		return value, nil
	}
	return held, s.failed(err)
}

// Close deletes a scratch store's keys, and disconnects.
func (s *Store) Close() error {
	defer s.disconnect()
	for cursor, more := uint64(0), s.fixedTTL > 0; more; more = cursor != 0 {
		var err error
		if cursor, err = s.deletePage(cursor); err != nil {
			return fmt.Errorf("the keys %s* are left to expire: %w", s.prefix, s.failed(err))
		}
	}
	return nil
}

func (s *Store) deletePage(cursor uint64) (next uint64, err error) {
	ctx, cancel := s.bounded()
	defer cancel()
	page, err := s.records.Do(ctx, s.records.B().Scan().Cursor(cursor).Match(s.prefix+"*").Count(1000).Build()).AsScanEntry()
	if err == nil && len(page.Elements) > 0 {
		err = s.records.Do(ctx, s.records.B().Unlink().Key(page.Elements...).Build()).Error()
	}
	return page.Cursor, err
}

func (s *Store) disconnect() {
	s.programs.Close()
	s.records.Close()
}
