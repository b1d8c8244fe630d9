package replica

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"
)

func TestSyncAppliesOnlyTheDifference(t *testing.T) {
	const file = "keys: {same: {account: f}, other: {account: f}, dropped: {account: f}}"
	f := newFleet(t)
	if _, err := f.replica(file).trySync("a=1", SyncOptions{}); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "--synced d/keys") {
		t.Errorf("a sync that a new replica would not wait for: %v", err)
	}
	r := f.replica(file, "keys")
	r.sync("same=f other=x a=1 b=1 c=1", Counts{Added: 3, Changed: 1, Deleted: 1, Unchanged: 1})
	f.replica("").refresh().wantRows("same=f")

	next := "same=f other=x a=1 b=2 d=1"
	want := Counts{Added: 1, Changed: 1, Deleted: 1, Unchanged: 3}
	r.written.Store(0)
	if got, err := r.trySync(next, SyncOptions{DryRun: true}); err != nil || got != want || r.written.Load() != 0 {
		t.Errorf("a dry run counts %+v and writes %d rows: %v", got, r.written.Load(), err)
	}
	r.sync(next, want)
	r.sync(next, Counts{Unchanged: 5})
	r.wantRows(next + " c dropped")
	if r.written.Load() != 3 {
		t.Errorf("%d rows were written", r.written.Load())
	}
}

func TestABadRowChangesNothing(t *testing.T) {
	f := newFleet(t)
	r := f.replica("")
	for want, bad := range map[string]Input{
		"line 2: keys: uses must be a whole number":           {ID: "SECRET", Fields: []byte(`{"uses": "SECRET"}`)},
		`line 2: keys: no policy declares the field "acount"`: {ID: "SECRET", Fields: []byte(`{"acount": "a"}`)},
		"line 2: keys: no policy declares this field":         {ID: "x", Fields: []byte(`{"SECRET": {}}`)},
		"line 2: keys: a row is a mapping":                    {ID: "x", Fields: []byte(`["SECRET"]`)},
		"line 2: not valid JSON":                              {ID: "x", Fields: []byte(`{"SECRET": `)},
		"line 2: this id is also on line 1":                   {ID: hashed("good")},
		"line 2: an id is empty":                              {},
		"line 2: an id has white space":                       {ID: "SECRET "},
		"line 2: a version cannot be negative":                {ID: "x", Version: -1},
		"line 2: a row may have 64 KiB":                       {ID: strings.Repeat("SECRET", 11_000)},
	} {
		bad.Line = 2
		_, err := r.Sync(t.Context(), "d", "keys", func(yield func(Input, error) bool) {
			_ = yield(Input{Line: 1, ID: "good"}, nil) && yield(bad, nil)
		}, SyncOptions{})
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := r.Sync(t.Context(), "d", "keys", func(yield func(Input, error) bool) {
		_ = yield(Input{ID: "good"}, nil) && yield(Input{}, io.ErrUnexpectedEOF)
	}, SyncOptions{}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("an input that breaks off: %v", err)
	}
	if rows := f.stored(); len(rows) > 0 {
		t.Errorf("the store has %q", rows)
	}
}

func TestSyncRefusesAMassDelete(t *testing.T) {
	for _, c := range []struct {
		had, left int
		refused   bool
	}{{0, 0, true}, {1, 0, true}, {2, 1, false}, {4, 2, false}, {5, 2, true}, {40, 30, false}, {200, 180, false}, {200, 179, true}} {
		r := newFleet(t).replica("")
		_, err := r.trySync(numbered(c.had, "a"), SyncOptions{AllowMassDelete: true})
		check(t, err)
		got, err := r.trySync(numbered(c.left, "a"), SyncOptions{})
		if errors.Is(err, ErrMassDelete) != c.refused || got.Deleted != c.had-c.left {
			t.Errorf("%+v: %+v, %v", c, got, err)
		}
		if c.refused {
			r.wantLen(c.had)
			_, err = r.trySync(numbered(c.left, "a"), SyncOptions{AllowMassDelete: true})
		}
		check(t, err)
		r.wantLen(c.left)
	}
}

func TestSyncLeavesWritesThatRaceWithIt(t *testing.T) {
	f := newFleet(t)
	r, other := f.replica(""), f.replica("")
	r.sync("changed=a@1 revoked=a@1 revived=a@1 plain=a older=a@1", Counts{Added: 5})
	r.beforeSwap = func() {
		r.beforeSwap = nil
		other.write("changed=race@3 -revoked@3 revived=race@3 plain=race older=race@2 new=race")
	}
	r.sync("changed=b@2 revoked=b@2 plain=b older=b@3", Counts{Changed: 1, Stale: 4, Kept: 1})
	r.wantRows("changed=race revoked revived=race plain=race older=b new=race")
}

func TestAnOlderExportUndoesNothing(t *testing.T) {
	f := newFleet(t)
	r := f.replica("")
	const older = "a=1@1 b=1@2 revoked=1@1"
	r.sync(older, Counts{Added: 3})
	r.sync("a=1@1 b=1@2 new=1@9", Counts{Added: 1, Deleted: 1, Unchanged: 2})
	f.advanceClock(time.Hour)
	if got, err := r.trySync(older, SyncOptions{}); !errors.Is(err, ErrStale) || got != (Counts{Unchanged: 2, Stale: 2, Kept: 1}) {
		t.Errorf("with no version: %+v, %v", got, err)
	}
	for version, want := range map[int64]Counts{8: {Unchanged: 2, Stale: 1, Kept: 1}, 9: {Unchanged: 2, Deleted: 1}} {
		if got, err := r.trySync("a=1@1 b=1@2", SyncOptions{Version: version, DryRun: true}); err != nil || got != want {
			t.Errorf("as of %d: %+v, %v", version, got, err)
		}
	}
	r.sync("a=1@1 b=2@10", Counts{Changed: 1, Deleted: 1, Unchanged: 1})
}

func TestASyncThatLacksTheNewestKeyDeletesItOrFails(t *testing.T) {
	r := newFleet(t).replica("")
	const withoutNewest = "a=1@1 b=1@2"
	r.sync(withoutNewest+" revoked=1@3", Counts{Added: 3})

	_, err := r.trySync(withoutNewest, SyncOptions{})
	if !errors.Is(err, ErrStale) || !strings.Contains(err.Error(), "1 rows of keys still work though the input lacks them") {
		t.Errorf("with no version: %v", err)
	}
	r.wantRows("a=1 b=1 revoked=1")

	_, err = r.trySync(withoutNewest, SyncOptions{Version: 4})
	check(t, err)
	r.wantRows("a=1 b=1 revoked")
}

func TestALaterSyncUndoesAWrongDelete(t *testing.T) {
	f := newFleet(t)
	r := f.replica("")
	const all, some = "a=1@1 b=1@2 c=1@3", "b=1@2 c=1@3"
	r.sync(all, Counts{Added: 3})
	r.sync(some, Counts{Deleted: 1, Unchanged: 2})
	r.sync(all, Counts{Added: 1, Unchanged: 2})

	r.write("-a -b@2")
	r.sync(all, Counts{Unchanged: 1, Stale: 2})
	f.advanceClock(exportAge)
	r.sync(all, Counts{Added: 1, Unchanged: 1, Stale: 1})

	away := f.replica("")
	for _, step := range []struct {
		rows, then string
		asOf       int64
	}{{some, "a b=1", 10}, {all, "a", 9}, {all, "a=1", 11}} {
		away.refresh()
		_, err := r.trySync(step.rows, SyncOptions{Version: step.asOf})
		check(t, err)
		r.wantRows(step.then)
	}
	f.useStore(f.snapshot())
	away.refresh().wantRows("a=1")
	r.sync(all, Counts{Unchanged: 3})
}
