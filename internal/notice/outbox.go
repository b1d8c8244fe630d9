package notice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/store"
)

const (
	// outboxDomain has the outbox's rows. No policy can have this name.
	outboxDomain  = "#notices"
	recordVersion = "1"
	// maxWaiting bounds the undelivered notices in the store.
	maxWaiting = 100_000

	pollInterval = 500 * time.Millisecond
	// maxAttempting is how many attempts a replica makes at once.
	maxAttempting = 64

	// The first attempt is short, so that even a receiver that hangs gets its first retry within 10 s.
	firstTimeout = 5 * time.Second
	laterTimeout = 20 * time.Second
	// The pause after a failure doubles from firstPause to longestPause.
	firstPause   = 2 * time.Second
	longestPause = 5 * time.Minute
	retryFor     = 24 * time.Hour
	// keepFinished is how long a finished record stays, so that a replica that read no mark cannot add it again.
	keepFinished = time.Minute
)

var errOutboxFull = fmt.Errorf("%d notices are undelivered already", maxWaiting)

// record is a stored notice. Its JSON is a stored format, and its times are Unix milliseconds.
type record struct {
	// Body is what is signed and sent. It is empty once the notice has been delivered or abandoned.
	Body     string `json:"body,omitzero"`
	Stored   int64  `json:"stored,omitzero"`
	Attempts int    `json:"attempts,omitzero"`
	// Due is when any replica may make the next attempt or, if there is no body, delete the record.
	Due int64 `json:"due"`
}

func (r record) row(id string) store.Row {
	encoded, _ := json.Marshal(r) // The body is JSON, and so valid text.
	return store.Row(id + recordVersion + string(encoded))
}

// entry is a record, and the row that it was read from.
type entry struct {
	record
	row store.Row
}

// outbox is a replica's view of the stored notices. A replica claims an attempt by putting the record's Due off, with a
// compare-and-swap. So one replica sends at a time, and another takes over if that one dies.
type outbox struct {
	rows    store.Rows
	webhook *Webhook
	now     func() int64
	// sampledLog is for failures that will be tried again.
	log, sampledLog *zap.Logger

	// Only the goroutine of run uses these three. entries is by id.
	entries map[string]entry
	cursor  store.LogCursor
	loaded  bool

	// slots has an item for each attempt in progress.
	slots    chan struct{}
	attempts sync.WaitGroup

	waiting, delivered, failed, abandoned atomic.Int64
}

func newOutbox(config Config, sampledLog *zap.Logger) *outbox {
	return &outbox{
		rows: config.Rows, webhook: config.Webhook, now: config.Now, log: config.Log, sampledLog: sampledLog,
		entries: map[string]entry{},
		slots:   make(chan struct{}, maxAttempting),
	}
}

// add stores a message, unless the outbox has it already.
func (o *outbox) add(ctx context.Context, message *Message) error {
	if o.waiting.Load() >= maxWaiting {
		return errOutboxFull
	}
	body, err := json.Marshal(message, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	now := o.now()
	_, err = o.swap(ctx, store.Row(message.ID), record{Body: string(body), Stored: now, Due: now}.row(message.ID))
	return err
}

// swap replaces a row. It reports false if another replica has changed the row first.
func (o *outbox) swap(ctx context.Context, old, next store.Row) (swapped bool, err error) {
	held, err := o.rows.SwapRows(ctx, outboxDomain, []store.RowSwap{{Old: old, New: next}})
	return err == nil && held == nil, err
}

// run sends what is due, until ctx ends.
func (o *outbox) run(ctx context.Context) {
	defer o.attempts.Wait()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		o.poll(ctx)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// poll catches up with the store, and starts as many of the attempts that are due as it can until the next poll.
func (o *outbox) poll(ctx context.Context) {
	if err := o.follow(ctx); err != nil {
		o.warn(ctx, "the stored notices cannot be read", err)
		return
	}

	nextPoll := time.After(pollInterval)
	for _, due := range o.due() {
		select {
		case o.slots <- struct{}{}:
		case <-nextPoll:
			return
		case <-ctx.Done():
			return
		}
		o.attempts.Go(func() {
			o.warn(ctx, "a stored notice cannot be updated, and may be sent again", o.attend(ctx, due))
			<-o.slots
		})
	}
}

func (o *outbox) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil {
		o.sampledLog.Warn(message, zap.Error(err))
	}
}

// follow brings entries up to date.
func (o *outbox) follow(ctx context.Context) error {
	for {
		if !o.loaded {
			if err := o.load(ctx); err != nil {
				return err
			}
		}
		rows, next, err := o.rows.RowsSince(ctx, outboxDomain, o.cursor)
		if errors.Is(err, store.ErrCursorLost) {
			o.loaded = false
			return nil
		}
		if err != nil {
			return err
		}
		o.learn(rows)
		o.cursor = next
		if len(rows) < store.RowPageSize {
			return nil
		}
	}
}

func (o *outbox) load(ctx context.Context) error {
	head, err := o.rows.RowsHead(ctx, outboxDomain)
	if err != nil {
		return err
	}
	clear(o.entries)
	err = o.rows.ScanRows(ctx, outboxDomain, func(rows []store.Row) error {
		o.learn(rows)
		return nil
	})
	o.cursor = head
	o.loaded = err == nil
	return err
}

// learn takes rows in. It leaves a record of a newer version to newer replicas.
func (o *outbox) learn(rows []store.Row) {
	for _, row := range rows {
		read := entry{row: row}
		encoded, isKnownVersion := strings.CutPrefix(row.Value(), recordVersion)
		if isKnownVersion && json.Unmarshal([]byte(encoded), &read.record) == nil {
			o.entries[row.Key()] = read
		} else {
			delete(o.entries, row.Key())
		}
	}
}

// due returns the entries that are due, those with the fewest attempts first. It also counts those that are waiting.
func (o *outbox) due() []entry {
	now := o.now()
	var due []entry
	var waiting int64
	for _, e := range o.entries {
		if e.Body != "" {
			waiting++
		}
		if e.Due <= now {
			due = append(due, e)
		}
	}
	o.waiting.Store(waiting)
	slices.SortFunc(due, func(a, b entry) int { return cmp.Or(a.Attempts-b.Attempts, cmp.Compare(a.Due, b.Due)) })
	return due
}

// attend makes the attempt that is due, or deletes a finished record. Its error is the store's.
func (o *outbox) attend(ctx context.Context, e entry) error {
	id := e.row.Key()
	if e.Body == "" {
		_, err := o.swap(ctx, e.row, store.Row(id))
		return err
	}

	timeout := laterTimeout
	if e.Attempts == 0 {
		timeout = firstTimeout
	}
	const enoughDoublings = 16
	pause := min(firstPause<<min(e.Attempts, enoughDoublings), longestPause)

	next := e.record
	next.Attempts++
	next.Due = o.now() + (timeout + pause).Milliseconds()
	claim := next.row(id)
	if claimed, err := o.swap(ctx, e.row, claim); !claimed {
		return err
	}

	err := o.webhook.post(ctx, id, []byte(e.Body), timeout)
	now := o.now()
	finished := record{Due: now + keepFinished.Milliseconds()}
	switch {
	case err == nil:
		o.delivered.Add(1)
		next = finished
	case now-e.Stored >= retryFor.Milliseconds() && ctx.Err() == nil:
		o.failed.Add(1)
		o.abandoned.Add(1)
		o.log.Error("a notice has failed for a day, and is abandoned", zap.String("id", id), zap.Error(err))
		next = finished
	default:
		o.failed.Add(1)
		o.warn(ctx, "the webhook did not take a notice, which will be sent again", err)
		next.Due = now + pause.Milliseconds()
	}
	_, err = o.swap(context.WithoutCancel(ctx), claim, next.row(id))
	return err
}
