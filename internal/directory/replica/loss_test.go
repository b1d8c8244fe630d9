package replica

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/testbed"
)

func TestWithNoFileAReplicaWaitsForASyncOrInit(t *testing.T) {
	f := newFleet(t)
	r := f.replica("")
	r.cut.Store(true)
	if err := r.Refresh(t.Context()); !errors.Is(err, errCut) {
		t.Fatal(err)
	}
	r.wantReadyError("must be reached")
	r.cut.Store(false)
	r.write("k=a")
	r.wantReadyError("turnike directory init d")
	r.wantRows("k?")
	if _, err := r.Get("d", "keys", "other"); !errors.Is(err, ErrNotLoaded) {
		t.Errorf("an unknown id: %v", err)
	}
	check(t, r.Init(t.Context(), "d"))
	r.wantRows("k=a other")

	r.load(append(schemas, directory.Schema{Name: "new"}), "")
	r.wantReadyError("")
	if r.dir.Tables[1].Loaded() {
		t.Error("a table that a policy edit added is loaded")
	}
}

func TestWithAFileAReplicaStartsWhileTheStoreIsDown(t *testing.T) {
	const file = "keys: {revoked: {account: file}}"
	f := newFleet(t)
	f.replica(file).write("-revoked k=a")
	r := f.replica(file)
	r.cut.Store(true)
	if err := r.Refresh(t.Context()); !errors.Is(err, errCut) {
		t.Fatal(err)
	}
	r.wantReadyError("")
	r.wantRows("revoked? k?")
	r.cut.Store(false)
	r.refresh().wantRows("revoked k=a")
	f.replica(file, "d/keys").refresh().wantReadyError("turnike directory sync")
}

func TestHalfAFirstSyncIsNotLoaded(t *testing.T) {
	f := newFleet(t)
	r := f.replica("")
	batches := 0
	r.beforeSwap = func() { batches++; r.cut.Store(batches == 2) }
	if _, err := r.trySync(numbered(500, "a"), SyncOptions{}); !errors.Is(err, errCut) {
		t.Fatal(err)
	}
	r.cut.Store(false)
	for _, r := range []*replica{r, f.replica(""), f.replica("{}")} {
		r.refresh().wantReadyError("half way")
		r.wantRows("k0?")
	}
	done := len(f.stored()) - 1
	r.sync(numbered(500, "a"), Counts{Added: 500 - done, Unchanged: done})
	r.wantReadyError("")
}

func TestACutOffReplicaCatchesUp(t *testing.T) {
	f := newFleet(t)
	writer, away := f.replica(""), f.replica("")
	writer.sync("a=1 b=1 c=1", Counts{Added: 3})
	writer.putExpiring("token=1", time.Minute)
	away.refresh()
	writer.write("a=2 -b")
	f.advanceClock(time.Hour)
	away.wantRows("a=1 b=1")
	if away.Status()[0].Age < time.Hour {
		t.Errorf("the status is %+v", away.Status())
	}
	away.refresh().wantRows("a=2 b")

	writer.removeExpired()
	writer.sync("a=3 "+numbered(store.RowLogSize, "x"), Counts{Added: store.RowLogSize, Changed: 1, Deleted: 1})
	away.refresh().wantRows("a=3 b c k0=x")
	away.wantLen(store.RowLogSize + 1)
	if reloads := away.domains["d"].reloads.Load(); reloads < 2 {
		t.Errorf("the log was not trimmed: %d reloads", reloads)
	}
}

func TestAReplicaThatWasCutOffCatchesUpUnasked(t *testing.T) {
	f := newFleet(t)
	writer, away := f.replica("{}"), f.running("{}")
	away.cut.Store(true)
	writer.write("a=1")
	testbed.Await(t, "it knows that it may lack the row", func() bool {
		_, err := away.Get("d", "keys", "a")
		return errors.Is(err, ErrNotLoaded)
	})
	away.cut.Store(false)
	testbed.Await(t, "it has the row", func() bool { return away.lookUp("a") == "1" })

	away.cut.Store(true)
	testbed.Await(t, "it is cut off", away.domains["d"].cannotReadStore)
	if _, err := away.Get("d", "keys", "b"); !errors.Is(err, ErrNotLoaded) {
		t.Errorf("a row that it may lack: %v", err)
	}
	writer.write("-a")
	f.useStore(f.snapshot()) // It has no log.
	away.cut.Store(false)
	testbed.Await(t, "it has the delete", func() bool { return away.lookUp("a") == "" })
}

func TestReplicasUndoARollback(t *testing.T) {
	f := newFleet(t)
	r := f.replica("")
	r.sync("a=1 b=1 revoked=1 v=1@1", Counts{Added: 4})
	old := f.snapshot()
	r.write("a=2 b=2 new=2 -revoked v=2@5")
	f.useStore(old)
	fresh := f.replica("")
	fresh.write("b=3 v=3@4")
	for _, r := range []*replica{r, fresh, f.replica("")} {
		r.refresh().wantRows("a=2 b=3 new=2 revoked v=2")
	}
}

func TestReplicasPutALostTableBack(t *testing.T) {
	f := newFleet(t)
	r, behind := f.replica(""), f.replica("")
	r.sync(numbered(500, "a")+"v=a@5", Counts{Added: 501})
	behind.refresh()
	r.write("-k0 k1=b")
	f.wipeStore()

	fresh := f.replica("")
	fresh.write("new=c k2=c -k3 v=old@4")
	fresh.wantReadyError("was lost")
	fresh.wantRows("k4?")
	behind.beforeSwap = func() { fresh.refresh().wantRows("k4?") }
	behind.refresh()
	r.refresh()
	for _, r := range []*replica{r, behind, fresh, f.replica("")} {
		r.refresh().wantRows("k0 k1=b k2=c k3 k4=a new=c v=a")
		r.wantLen(500)
		r.wantReadyError("")
	}
}

func TestAWriteToAnEmptiedStoreRestoresItFirst(t *testing.T) {
	f := newFleet(t)
	r := f.replica("{}")
	r.write("a=1@5 b=1")
	f.advanceClock(2 * tombstoneLife)
	f.wipeStore()
	if err := r.tryWrite("a=2@4"); !errors.Is(err, ErrStale) {
		t.Errorf("an older version: %v", err)
	}
	f.replica("{}").refresh().wantRows("a=1 b=1")
}

func TestAnOldCopyIsNotPutBackOverANewerOne(t *testing.T) {
	f := newFleet(t)
	r, away := f.replica(""), f.replica("")
	r.sync("a=1 revoked=1", Counts{Added: 2})
	away.refresh()
	r.write("-revoked")
	f.advanceClock(tombstoneLife + time.Hour)
	r.removeExpired()
	f.wipeStore()
	r.refresh()
	away.refresh().wantRows("a=1 revoked")
}

func TestASyncAfterALossHasTheLastWord(t *testing.T) {
	for _, finisher := range []string{"a new replica", "the one that kept its copy"} {
		f := newFleet(t)
		old := f.replica("")
		old.sync(numbered(300, "a")+"revoked=a", Counts{Added: 301})
		f.wipeStore()

		fresh := f.replica("")
		batches := 0
		fresh.beforeSwap = func() { batches++; fresh.cut.Store(batches == 2) }
		if _, err := fresh.trySync(numbered(300, "a"), SyncOptions{}); !errors.Is(err, errCut) {
			t.Fatal(err)
		}
		fresh.cut.Store(false)
		old.write("k0=b")
		old.wantRows("revoked=a k0=b k299=a")
		if !old.Status()[0].Lost {
			t.Errorf("the status is %+v", old.Status())
		}
		old.wantLen(301)

		by := fresh
		if finisher != "a new replica" {
			by = old
		}
		_, err := by.trySync(numbered(300, "a"), SyncOptions{})
		check(t, err)
		for _, r := range []*replica{old, fresh, f.replica("")} {
			r.refresh().wantRows("revoked k0=a")
			if s := r.Status()[0]; s.Rows != 300 || s.Lost {
				t.Errorf("after a sync by %s the status is %+v", finisher, s)
			}
		}
	}
}

func TestASyncOutlastsALossUnderIt(t *testing.T) {
	for _, rollBack := range []bool{false, true} {
		f := newFleet(t)
		r := f.replica("")
		batches := 0
		var early store.Rows
		r.beforeSwap = func() {
			batches++
			switch {
			case batches == 1:
				early = f.snapshot()
			case batches == 3 && rollBack:
				f.useStore(early)
			case batches == 3:
				f.wipeStore()
			}
		}
		r.sync(numbered(900, "a"), Counts{Added: 900})
		fresh := f.replica("").refresh()
		fresh.wantReadyError("")
		fresh.wantLen(900)
	}
}

func TestNoWriteIsLostWhileOneReplicaHasIt(t *testing.T) {
	const file = "keys: {k0: {account: file}, k1: {account: file}}"
	for seed := range uint64(60) {
		f := newFleet(t)
		random := rand.New(rand.NewPCG(seed, 0))
		replicas := []*replica{f.replica(file), f.replica(file), f.replica(file)}
		want := map[string]string{"k0": "file", "k1": "file"}
		var before store.Rows
		agree := func() {
			for _, r := range replicas {
				r.refresh()
			}
			for _, r := range replicas {
				for id, account := range want {
					r.refresh().wantRows(id + "=" + account)
				}
			}
		}
		for step := range 100 {
			r := replicas[random.IntN(3)]
			id := fmt.Sprint("k", random.IntN(6))
			switch random.IntN(14) {
			case 0:
				r.refresh()
				f.wipeStore()
			case 7:
				r.refresh()
				before = f.snapshot()
			case 8:
				r.refresh()
				if before != nil {
					f.useStore(before)
					before = nil
				}
			case 1:
				before = nil
				agree()
				f.advanceClock(tombstoneLife / 2)
			case 2:
				r.removeExpired()
			case 3, 4, 5:
				want[id] = ""
				r.write("-" + id)
			case 6:
				if id > "k1" {
					want[id] = ""
					r.putExpiring(id+"=lent", time.Minute)
					f.advanceClock(3 * time.Minute)
				}
			default:
				want[id] = fmt.Sprint(step)
				r.write(id + "=" + want[id])
			}
		}
		agree()
		if t.Failed() {
			t.Fatalf("with the seed %d", seed)
		}
	}
}
