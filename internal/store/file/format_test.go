package file

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/turnike/turnike/internal/step"
)

// The folder testdata/v1 was written by the first release, in the middle of a rewrite. Users have
// folders like it, so it is never written again: a new version of the format gets a folder of its own.
var fixtureFiles = []string{recordsName, "counts-00000001.db", "counts-00000002.db"}

const fixtureContents = `[{1800003600000 7 0} {1800000060000 2 5} {1800000000000 4500 1000} {0 2 0} {0 0 0}] 300 [a b] ` +
	`"secret" "" [0000000000000000000000000000000000000001changed] [0000000000000000000000000000000000000003other]`

var fixtureCells = []step.Cell{
	{Key: []byte("month:c:alice"), End: start + hour},
	{Key: []byte("minute:s:alice"), Kind: step.Sliding, End: start + minute, WindowLength: minute},
	{Key: []byte("burst:b:alice"), Kind: step.Bucket, Rate: 1, Scale: 1000},
	{Key: []byte("exports:l:alice"), Kind: step.Leases, End: start + hour},
	{Key: []byte("cleared:c:alice"), End: start + hour},
}

func fixture(t *testing.T) Config {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	return config(dir)
}

func describeContents(t *testing.T, s *Store) string {
	var r step.Result
	check(t, s.Run(t.Context(), &step.Program{Now: start, Domain: "shop", Partition: 3, Cells: fixtureCells}, &r))
	var states []step.State
	for _, cell := range r.Cells {
		states = append(states, cell.State)
	}
	var sum int64
	for id := range 300 {
		sum += add(t, s, id, 0)
	}
	members, err := s.AddToSet(t.Context(), "release", "a", start, start+1)
	check(t, err)
	return fmt.Sprintf("%v %d %v %q %q %v %v", states, sum, members,
		getOrSet(t, s, "ticket-key", "new"), getOrSet(t, s, "empty", "new"), rows(t, s, "shop"), rows(t, s, ""))
}

func TestVersion1Opens(t *testing.T) {
	c := fixture(t)
	for range 2 {
		s := open(t, c)
		if got := describeContents(t, s); got != fixtureContents {
			t.Errorf("it holds\n%s\nwant\n%s", got, fixtureContents)
		}
		check(t, s.Close())
	}
}

func snapshot(dir string) (all []byte) {
	for _, name := range fixtureFiles {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		all = append(all, content...)
	}
	return all
}

// wantRefusal checks that a folder does not open, says why, and is left as it was.
func wantRefusal(t *testing.T, c Config, want ...string) {
	t.Helper()
	before := snapshot(c.Dir)
	s, err := Open(c)
	if err == nil {
		t.Fatalf("it opened, and closed with %v; want %q", s.Close(), want)
	}
	for _, text := range want {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error lacks %q: %v", text, err)
		}
	}
	if !bytes.Equal(before, snapshot(c.Dir)) {
		t.Error("the files were changed")
	}
}

func TestANewerVersionIsRefused(t *testing.T) {
	for _, name := range fixtureFiles {
		c := fixture(t)
		d, err := openDB(filepath.Join(c.Dir, name), readWrite)
		check(t, err)
		check(t, d.update(func(tx transaction) error { return tx.bucket.Put(versionKey, []byte("2")) }))
		check(t, d.close())
		wantRefusal(t, c, name+" was written by a newer Turnike", "version 2", "run the newer release")
	}
}

func TestAFileThatIsMissingOrCutShortIsRefused(t *testing.T) {
	for _, name := range fixtureFiles {
		for _, harm := range []func(string) error{
			os.Remove,
			func(path string) error { return os.Truncate(path, 0) },
			func(path string) error { return os.Truncate(path, 100) },
			func(path string) error { return os.Truncate(path, 4*4096) },
			func(path string) error { return os.WriteFile(path, bytes.Repeat([]byte("text\n"), 10_000), 0o600) },
		} {
			c := fixture(t)
			check(t, harm(filepath.Join(c.Dir, name)))
			wantRefusal(t, c, name+" is damaged", "restore the folder from a backup, or ")
		}
	}
}

func TestDeletingTheCountsKeepsTheRowsAndIsLogged(t *testing.T) {
	c := fixture(t)
	for _, name := range fixtureFiles[1:] {
		check(t, os.Remove(filepath.Join(c.Dir, name)))
	}
	core, logs := observer.New(zap.WarnLevel)
	c.Log = zap.New(core)
	for count := range int64(2) {
		s := open(t, c)
		if add(t, s, 0, 1) != count+1 || len(rows(t, s, "shop")) != 1 || logs.FilterMessageSnippet("every count starts again").Len() != 1 {
			t.Errorf("it holds %s, and logged %v", describeContents(t, s), logs.All())
		}
		check(t, s.Close())
	}
}

func TestAChangedByteIsRefusedOrHarmless(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	refusals := 0
	for range 300 {
		c := fixture(t)
		path := filepath.Join(c.Dir, fixtureFiles[random.IntN(len(fixtureFiles))])
		content, err := os.ReadFile(path)
		check(t, err)
		// The start of a page has what bbolt follows blindly.
		used := len(bytes.TrimRight(content, "\x00"))
		at := random.IntN(used/4096+1)*4096 + random.IntN([]int{16, 80, 4096}[random.IntN(3)])
		content[at] ^= byte(1 + random.IntN(255))
		check(t, os.WriteFile(path, content, 0o600))
		s, err := load(c)
		if err != nil {
			refusals++
			if !strings.Contains(err.Error(), path+" is damaged") && !strings.Contains(err.Error(), "newer") {
				t.Errorf("byte %d: %v", at, err)
			}
			continue
		}
		if got := describeContents(t, s); got != fixtureContents {
			t.Errorf("with byte %d of %s changed, it holds %s", at, path, got)
		}
		s.crash(t)
	}
	if refusals < 30 {
		t.Errorf("only %d changes were noticed", refusals)
	}
}
