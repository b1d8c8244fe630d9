package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
)

const monthly = "limits: [{name: a, per: ip, allow: 3/month}]"

// fleet is a store that can be down, with its overrides.
type fleet struct {
	store.Store
	t         *testing.T
	down      bool
	overrides []string
}

func newFleet(t *testing.T) *fleet { return &fleet{Store: memory.New(), t: t} }

func (f *fleet) Up() bool { return !f.down }

func (f *fleet) SwapRows(ctx context.Context, domain string, swaps []store.RowSwap) ([]store.Row, error) {
	if f.down {
		return nil, errors.New("down")
	}
	return f.Store.SwapRows(ctx, domain, swaps)
}

type replica struct {
	*History
	fleet *fleet
	path  string
	set   *loader.Set
}

func (f *fleet) replica() *replica {
	overrides := func(string) ([]string, error) { return f.overrides, nil }
	return &replica{History: New(f, zap.NewNop(), overrides), fleet: f, path: filepath.Join(f.t.TempDir(), "p.yaml")}
}

// load loads a policy, and expects its error to have wantErr, or no error if that is empty.
func (r *replica) load(text, wantErr string) *replica {
	t := r.fleet.t
	t.Helper()
	if !strings.HasPrefix(text, "domain:") {
		text = "domain: shop\n" + text
	}
	if err := os.WriteFile(r.path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	set, err := loader.Paths{Policy: []string{r.path}, Check: r.Check}.Reload(r.set)
	if (err == nil) != (wantErr == "") || !strings.Contains(fmt.Sprint(err), wantErr) {
		t.Fatalf("%s: got %v, want %q", text, err, wantErr)
	}
	if set != nil {
		r.Commit(set)
		r.set = set
		r.Serving = true
	}
	return r
}

// stores checks the IDs of the limits in force, and gives each a count.
func (r *replica) stores(ids ...string) *replica {
	t := r.fleet.t
	t.Helper()
	for i, limit := range r.set.Policies[0].Own.AllLimits {
		if limit.ID != ids[i] {
			t.Fatalf("%s is stored under %s, want %s", limit.Name, limit.ID, ids[i])
		}
		program := &step.Program{Domain: "shop", Now: 1}
		program.AddWrite(step.Write{N: 1, Cell: program.AddCell(step.Cell{Key: []byte(limit.ID + ":x"), End: 1000})})
		if err := r.fleet.Run(t.Context(), program, new(step.Result)); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func edited(from, to string) string { return strings.Replace(monthly, from, to, 1) }

func TestTheSameWindowKeepsItsKeys(t *testing.T) {
	for _, c := range []struct{ from, to, id string }{
		{"month", "month, zone: Etc/UTC, renews: 1", "a:c1mo"},
		{"month, zone: Etc/UTC, renews: 1", "month", "a:c1mo@Etc/UTC+"},
		{"month", "month, renews: 2026-03-01", "a:c1mo"},
		{"year", "12 months, renews: 2026-01-01", "a:c12mo"},
		{"day, zone: Asia/Calcutta", "24h, zone: Asia/Kolkata", "a:c1d@Asia/Calcutta"},
	} {
		f := newFleet(t)
		f.replica().load(edited("month", c.from), "").stores(c.id).load(edited("month", c.to), "").stores(c.id)
		f.replica().load(edited("month", c.to), "").stores(c.id)

		// A release that kept no record left only the counts.
		upgraded := newFleet(t)
		upgraded.down = true
		upgraded.replica().load(edited("month", c.from), "").stores(c.id)
		upgraded.down = false
		upgraded.replica().load(edited("month", c.to), "").stores(c.id)
	}
}

func TestAnEditThatLosesAQuotaIsHeldBackUntilItIsAccepted(t *testing.T) {
	for _, text := range []string{
		edited("name: a", "name: b"), edited("name: a, per: ip", "name: b"), edited("ip", "host"), edited("month", "day"),
		edited("month", "month, zone: Asia/Tokyo"), edited("month", "month, renews: 15"),
		"partition: ip\n" + monthly, "ipv6_prefix: 48\n" + monthly,
	} {
		f := newFleet(t)
		running := f.replica().load(monthly, "").stores("a:c1mo").load(text, "`accept_reset: 1`").stores("a:c1mo")
		f.replica().load(text, "held back")
		running.load("accept_reset: 1\n"+text, "")

		// An old replica may restart during the deploy, and so may a new one after that.
		f.replica().load(monthly, "").stores("a:c1mo")
		f.replica().load("accept_reset: 1\n"+edited("month", "week"), "`accept_reset: 2`")
		f.replica().load("accept_reset: 1\n"+text, "")
	}
}

func TestNamingACallerLosesNothing(t *testing.T) {
	named := edited("ip", "who") + "\nlet: {who: ip}"
	newFleet(t).replica().load(monthly, "").stores("a:c1mo").load(named, "").stores("a:c1mo").
		load(strings.Replace(named, "who: ip", "who: host", 1), "held back")
}

func TestAnEditThatLosesNothingLastingLoads(t *testing.T) {
	newFleet(t).replica().load(monthly, "").load(edited("ip", "host"), "")
	newFleet(t).replica().load(edited("month", "hour"), "").stores("a:c1h").load(monthly, "").stores("a:c1mo").
		load("limits: {name: b, allow: 1/s}", "")
}

func TestARenameKeepsItsKeys(t *testing.T) {
	f := newFleet(t)
	f.replica().load(monthly, "").stores("a:c1mo").
		load(edited("name: a", "name: b, was: a"), "").stores("a:c1mo").
		load(edited("name: a", "name: c, was: b"), "").stores("a:c1mo").
		load(monthly, "").stores("a:c1mo").
		load(edited("name: a", "name: c, was: a"), "").
		load(edited("name: a", "name: a, allow: 1/month}, {name: c, was: a"), "claims the name").
		load(edited("name: a", "name: a, allow: 1/month}, {name: c"), "").stores("a~:c1mo", "a:c1mo")
}

func TestAReloadHoldsBackANewDomainInTheSameFile(t *testing.T) {
	newFleet(t).replica().load(monthly, "").stores("a:c1mo").
		load("domain: store\n"+monthly, "`domain` changes").
		load("domain: store\naccept_reset: 1\n"+monthly, "")
}

func TestARenameLiftsNoBlock(t *testing.T) {
	f := newFleet(t)
	f.overrides = []string{"a:192.0.2.1"}
	f.replica().load("limits: {name: a, per: ip, allow: 1/s}", "").
		load("limits: {name: b, per: ip, allow: 1/s}", "the overrides of `a` end").
		load("limits: {name: a, per: [ip, host], allow: 1/s}", "the overrides of `a` end").
		load("limits: {name: b, was: a, per: ip, allow: 1/minute}", "").stores("a:c1m")
}

func TestAStoreThatIsDownDelaysOnlyTheCheck(t *testing.T) {
	f := newFleet(t)
	running := f.replica().load(monthly, "").stores("a:c1mo")
	respelt, lossy := edited("month", "month, renews: 1"), edited("month", "day")

	f.down = true
	running.load(lossy, "held back").load(respelt, "").stores("a:c1mo")
	first := f.replica().load(respelt, "").stores("a:c1mo+")
	second := f.replica().load(lossy, "")

	f.down = false
	if !first.NeedsReload() || !second.NeedsReload() {
		t.Fatal("a policy is not checked once the store is back")
	}
	first.load(respelt, "").stores("a:c1mo")
	second.load(lossy, "is in force").stores("a:c1d")
	if first.NeedsReload() || second.NeedsReload() {
		t.Error("a policy is checked again and again")
	}

	if !slices.Contains(second.TooLate()["shop"], running.set.Policies[0].Hash) || len(first.TooLate()) > 0 {
		t.Errorf("too late are %v and %v", first.TooLate(), second.TooLate())
	}
	if late := second.load(monthly, "").TooLate(); len(late) > 0 {
		t.Errorf("the edit is undone, and %v is still too late", late)
	}
}

func TestReplicasAgreeAgainAfterTheStoreLosesItsData(t *testing.T) {
	f := newFleet(t)
	respelt := edited("month", "month, renews: 1")
	running := f.replica().load(monthly, "").load(respelt, "").stores("a:c1mo")
	f.Store = newFleet(t).Store
	f.replica().load(respelt, "").stores("a:c1mo+")
	if !running.NeedsReload() {
		t.Fatal("the replicas go on counting apart")
	}
	running.load(respelt, "").stores("a:c1mo+")
}

// This also pins the hash of `per`. If that changed, the first edit after an upgrade would be held back for nothing.
func TestARecordOfVersion1Opens(t *testing.T) {
	const value = `1{"files":["0123456789ab"],"accept_reset":0,"limits":[{"name":"a","was":["old"],"id":"old:c1mo@GMT",` +
		`"window":"c1mo","per":["c5e7c992d17b32081df7be4ba998802a789785c38b14535d71ea73503abc578b/64"],"lasting":true}]}`
	f := newFleet(t)
	r := f.replica()
	if _, err := r.swap(emptyRecord("shop"), emptyRecord("shop")+value); err != nil {
		t.Fatal(err)
	}
	f.overrides = []string{"old:192.0.2.1"}
	r.load(monthly, "").stores("old:c1mo@GMT")
}

func TestNoReplicaStartsWithAShrunkenDirectoryFile(t *testing.T) {
	f := newFleet(t)
	core, logs := observer.New(zap.WarnLevel)
	start := func(rows, wantErr string) (*replica, *loader.Set) {
		t.Helper()
		r := f.replica()
		r.log = zap.New(core)
		paths := loader.Paths{Policy: []string{r.path}, Directory: []string{r.path + ".rows"}, Check: r.Check}
		const policy = "domain: shop\ntables: {banned: {fields: {why: string}}}\n" + monthly
		if err := errors.Join(
			os.WriteFile(r.path, []byte(policy), 0o600), os.WriteFile(paths.Directory[0], []byte(rows), 0o600),
		); err != nil {
			t.Fatal(err)
		}
		set, err := paths.Load()
		if err != nil {
			t.Fatal(err)
		}
		err = r.CheckDirectories(set)
		if (err == nil) != (wantErr == "") || !strings.Contains(fmt.Sprint(err), wantErr) {
			t.Fatalf("%s: got %v, want %q", rows, err, wantErr)
		}
		if err == nil {
			r.Commit(set)
		}
		return r, set
	}
	const first, whole, cut = "banned: {z: {}}", "banned: {a: {why: x}, b: {why: x}, c: {why: x}}", "banned: {a: {}}"

	start(first, "")
	start(whole, "")
	start(cut, "`expect_rows: {banned: 1}`")
	start("banned: {a: {}, b: {}, c: {}}", "`expect_rows: {banned.why: 0}`")

	f.down = true
	unchecked, set := start(cut, "")
	f.down = false
	unchecked.Commit(set)
	start(cut, "was in 3 rows")

	start(whole, "")
	start(first, "") // A rollback.
	if logs.FilterMessageSnippet("others had replaced").Len() != 1 {
		t.Errorf("want one warning of older files, got %v", logs.All())
	}
	start(whole, "")
	start(cut+"\nexpect_rows: {banned: 1}", "")
}
