package replica

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed"
)

func hashed(id string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(id))) }

func TestRowsLieOverTheFile(t *testing.T) {
	const file = "keys: {a: {account: file}, b: {account: file}, c: {account: file}}"
	f := newFleet(t)
	one, two := f.replica(file), f.replica(file).refresh()
	one.write("a=live -b SECRET=new " + hashed("e") + "=e -nobody")
	for _, r := range []*replica{one, two.refresh(), f.replica(file).refresh()} {
		r.wantRows("a=live b c=file SECRET=new e=e " + hashed("e"))
		r.wantLen(4)
	}
	if e, err := two.Get("d", "keys", hashed("SECRET")); err != nil || e.ID != hashed("SECRET") || string(e.Fields) != `{"account":"new"}` {
		t.Errorf("a live row is %+v: %v", e, err)
	}
	if e, err := two.Get("d", "keys", "c"); err != nil || e.ID != hashed("c") {
		t.Errorf("a file's row is %+v: %v", e, err)
	}
	for _, path := range [][3]string{{"d", "keys", "b"}, {"d", "key", "a"}, {"e", "keys", "a"}} {
		if _, err := two.Get(path[0], path[1], path[2]); !errors.Is(err, ErrNotFound) {
			t.Errorf("%s: %v", path, err)
		}
	}
	if strings.Contains(fmt.Sprint(f.stored()), "SECRET") {
		t.Error("the store has a secret id")
	}
}

func TestAnOlderVersionNeverWins(t *testing.T) {
	f := newFleet(t)
	// Each writes from a copy that lacks the other's last write.
	replicas := []*replica{f.replica("{}"), f.replica("{}")}
	for i, step := range []struct {
		write, then string
		stale       bool
	}{
		{"k=a@5", "k=a", false}, {"k=b@4", "k=a", true}, {"-k@4", "k=a", true}, {"k=c@5", "k=c", false},
		{"k=d", "k=d", false}, {"k=e@4", "k=d", true}, {"-k", "k", false}, {"k=f@5", "k", true},
		{"k=g@6", "k=g", false}, {"-k@8", "k", false}, {"k=h@7", "k", true}, {"k=i", "k=i", false},
		{"-new@3", "new", false}, {"new=a@2", "new", true},
	} {
		r := replicas[i%2]
		if err := r.tryWrite(step.write); errors.Is(err, ErrStale) != step.stale || !step.stale && err != nil {
			t.Errorf("%s: %v", step.write, err)
		}
		r.wantRows(step.then)
	}
}

func TestWhatRunsOutLeavesTheStoreAndMemory(t *testing.T) {
	const file = "keys: {shown: {account: file}, revoked: {account: file}, gone: {account: file}}"
	f := newFleet(t)
	r, fileless := f.replica(file), f.replica("{}")
	r.write("-revoked -gone plain=a -plain versioned=a@1 -versioned -later")
	for _, row := range strings.Fields("shown=lent revoked=lent " + numbered(300, "lent")) {
		r.putExpiring(row, 15*time.Minute)
	}
	r.write("-k0")
	r.wantRows("shown=lent revoked=lent k0 k1=lent")
	f.advanceClock(15 * time.Minute)
	r.wantRows("shown=file revoked k1")
	r.load(schemas, strings.Replace(file, "{shown", "{later: {account: file}, shown", 1))

	for _, step := range []struct {
		after   time.Duration
		by      *replica
		records int
	}{{2 * time.Minute, fileless, 5}, {tombstoneLife, r, 4}, {versionLife, fileless, 3}} {
		f.advanceClock(step.after)
		step.by.removeExpired()
		held := 0
		for range r.refresh().domains["d"].table(directory.Tag("keys")).rows.All() {
			held++
		}
		if stored := len(f.stored()) - 1; stored != step.records || held != step.records {
			t.Errorf("after %v the store has %d records and the copy %d, not %d", step.after, stored, held, step.records)
		}
		r.wantRows("shown=file revoked gone later plain versioned")
		r.wantLen(1)
	}
}

func TestOverridesNeedNoTableAndExpireByThemselves(t *testing.T) {
	f := newFleet(t)
	r := f.unattached()
	r.load(nil, "")
	check(t, r.Put(t.Context(), "d", directory.OverridesTable, Input{ID: "x", Expires: f.now().Add(time.Hour), Fields: []byte(`{"allow": 7, "rate": 0.5}`)}))
	r.wantReadyError("")
	row := r.dir.Overrides.Find("x")
	if list, err := r.OverrideIDs("d"); err != nil || len(list) != 1 || list[0] != "x" ||
		r.dir.Overrides.Len() != 1 || row.Int(directory.OverrideAllow) != 7 || row.Double(directory.OverrideRate) != 0.5 {
		t.Errorf("the overrides are %+v: %v", list, err)
	}
	f.advanceClock(2 * time.Hour)
	testbed.Await(t, "the override is gone", func() bool { return r.dir.Overrides.Len() == 0 })
}

func fields(declared string) (fields []directory.Field) {
	for f := range strings.FieldsSeq(declared) {
		name, typ, _ := strings.Cut(f, ":")
		for i, known := range directory.TypeNames {
			if known == typ {
				fields = append(fields, directory.Field{Name: name, Type: directory.Type(i)})
			}
		}
	}
	return fields
}

const (
	everyType = "s:string i:int d:double b:bool l:list t:date"
	everyRow  = `{"b":true,"d":1.5,"i":-3,"l":["x","y"],"s":"12","t":"2026-01-31"}`
)

func TestRowsSurvivePolicyEditsWhileTheStoreIsDown(t *testing.T) {
	for _, secret := range []bool{false, true} {
		r := newFleet(t).replica("{}")
		r.load([]directory.Schema{{Name: "keys", Secret: secret, Fields: fields(everyType)}}, "{}")
		check(t, r.Put(t.Context(), "d", "keys", Input{ID: "k", Fields: []byte(everyRow)}))
		r.cut.Store(true)
		r.load(nil, "")
		for declared, want := range map[string]string{
			"t:date new:int l:list b:bool d:double i:int s:string": everyRow,
			"i:int": `{"i":-3}`,
			"s:int i:double d:string b:string t:string": `{"b":"true","d":"1.5","i":-3,"s":12,"t":"2026-01-31"}`,
			"s:date i:bool d:int b:int l:string t:list": `{}`,
		} {
			for _, nowSecret := range []bool{false, true} {
				id := "k"
				if nowSecret {
					id = hashed("k")
				}
				r.load([]directory.Schema{{Name: "keys", Secret: nowSecret, Fields: fields(declared)}}, "{}")
				if e, err := r.Get("d", "keys", "k"); err != nil || string(e.Fields) != want || e.ID != id || !r.dir.Tables[0].Loaded() {
					t.Errorf("under %s the row %s is %s: %v", declared, e.ID, e.Fields, err)
				}
			}
		}
	}
}

// Users' stores hold rows like these, so every later release must read them.
func TestTheFirstStoredFormat(t *testing.T) {
	fixture, err := os.ReadFile("testdata/rows-1.hex")
	check(t, err)
	s := &memory.Rows{}
	for line := range strings.FieldsSeq(string(fixture)) {
		row, err := hex.DecodeString(line)
		check(t, err)
		s.Preload("d", store.Row(row))
	}
	f := newFleet(t)
	f.useStore(s)
	r := f.replica("")
	r.load([]directory.Schema{{Name: "keys", Secret: true, Fields: fields(everyType)}}, "")
	r.refresh().wantReadyError("")
	if e, err := r.Get("d", "keys", "k"); err != nil || string(e.Fields) != everyRow || e.Version != 7 || e.Expires.Year() != 2200 {
		t.Errorf("the row is %+v: %v", e, err)
	}
	if err := r.Delete(t.Context(), "d", "keys", "deleted", 8); !errors.Is(err, ErrStale) {
		t.Errorf("a write under the tombstone's version: %v", err)
	}
}

func TestANewerFormatIsNeverMisread(t *testing.T) {
	f := newFleet(t)
	r := f.replica("{}")
	r.write("k=a")
	for _, row := range f.stored() {
		if !isMarker(row) {
			_, err := r.SwapRows(t.Context(), "d", []store.RowSwap{{Old: row, New: store.Row(row.Key() + "\x02" + row.Value()[1:])}})
			check(t, err)
		}
	}
	fresh := f.replica("{}")
	for _, err := range []error{r.Refresh(t.Context()), r.tryWrite("k=b"), fresh.Refresh(t.Context())} {
		if !errors.Is(err, directory.ErrFormat) {
			t.Errorf("got %v", err)
		}
	}
	r.wantRows("k=a")
	fresh.wantReadyError("newer Turnike")
}

func TestFieldsThatAPolicyCannotReadAreReported(t *testing.T) {
	r := newFleet(t).unattached()
	core, logs := observer.New(zap.WarnLevel)
	r.config.Log = zap.New(core)
	r.load(schemas, "{}")
	check(t, r.Put(t.Context(), "d", "keys", Input{ID: "k", Fields: []byte(`{"account": "a", "uses": 1}`)}))
	r.load([]directory.Schema{{Name: "keys", Secret: true, Fields: fields("account:int renamed:int")}}, "{}")
	if row := r.dir.Tables[0].Find("k"); !row.Misfit(0) || row.Misfit(1) {
		t.Error("only the retyped field is a misfit")
	}
	testbed.Await(t, "both fields are named", func() bool {
		return logs.FilterField(zap.String("field", "account")).Len() == 1 && logs.FilterField(zap.String("field", "uses")).Len() == 1
	})
}
