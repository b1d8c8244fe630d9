package watch

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// rig watches the visible files of a folder, on a clock of its own. A text with "broken" in it does not load.
type rig struct {
	*testing.T
	dir     string
	watcher *Watcher
	now     time.Time
	logs    *observer.ObservedLogs

	live      []string
	loads     int
	ok        bool
	meanwhile func()
	readErr   error
}

func newRig(t *testing.T, prepare func(*rig)) *rig {
	core, logs := observer.New(zap.ErrorLevel)
	r := &rig{T: t, dir: t.TempDir(), now: time.Now(), logs: logs}
	prepare(r)
	var err error
	r.watcher, err = Start(Source{Name: "test", Files: r.files, Load: r.load}, zap.New(core), func(ok bool) { r.ok = ok })
	r.must(err)
	return r
}

func oneFile(r *rig) { r.write("a.yaml", "old") }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, text string) {
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o700))
	r.must(os.WriteFile(r.path(name), []byte(text), 0o600))
}

func (r *rig) files() []string {
	files, err := filepath.Glob(r.path("*.yaml"))
	r.must(err)
	return files
}

func (r *rig) load() (func(), error) {
	if r.loads++; r.readErr != nil {
		return nil, r.readErr
	}
	var all string
	for _, file := range r.files() {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		all += string(text)
	}
	if r.meanwhile != nil {
		r.meanwhile()
		r.meanwhile = nil
	}
	if strings.Contains(all, "broken") {
		return nil, errors.New(all)
	}
	return func() { r.live = append(r.live, all) }, nil
}

func (r *rig) pass(d time.Duration) {
	for end := r.now.Add(d); r.now.Before(end); r.now = r.now.Add(pollInterval) {
		r.watcher.poll(r.now)
	}
}

// expect takes all that has ever gone live.
func (r *rig) expect(live ...string) {
	r.Helper()
	if !slices.Equal(r.live, live) {
		r.Fatalf("%q went live; want %q", r.live, live)
	}
}

func TestEveryWayOfReplacingAFile(t *testing.T) {
	configMap := func(r *rig, version, text string) {
		r.write(version+"/a.yaml", text)
		r.must(os.Symlink(version, r.path("..data_tmp")))
		r.must(os.Rename(r.path("..data_tmp"), r.path("..data")))
	}
	for name, c := range map[string]struct {
		prepare, change func(*rig)
		want            string
	}{
		"in place": {oneFile, func(r *rig) { r.write("a.yaml", "newer") }, "newer"},
		"by a file of the same size and time": {oneFile, func(r *rig) {
			info, err := os.Stat(r.path("a.yaml"))
			r.must(err)
			r.write("next", "new")
			r.must(os.Chtimes(r.path("next"), info.ModTime(), info.ModTime()))
			r.must(os.Rename(r.path("next"), r.path("a.yaml")))
		}, "new"},
		"as a ConfigMap": {func(r *rig) {
			configMap(r, "..1", "old")
			r.must(os.Symlink("..data/a.yaml", r.path("a.yaml")))
		}, func(r *rig) { configMap(r, "..2", "new") }, "new"},
		"added to the folder": {oneFile, func(r *rig) { r.write("b.yaml", "+b") }, "old+b"},
		"removed from the folder": {func(r *rig) {
			r.write("a.yaml", "o")
			r.write("b.yaml", "ld")
		}, func(r *rig) { r.must(os.Remove(r.path("a.yaml"))) }, "ld"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.prepare)
			r.pass(time.Minute)
			c.change(r)
			r.pass(quiet + pollInterval)
			r.expect("old", c.want)
			if r.pass(time.Minute); r.loads != 2 {
				t.Errorf("it was read %d times", r.loads)
			}
		})
	}
}

func TestAFileThatGrowsIsReadWhenItIsWhole(t *testing.T) {
	r := newRig(t, oneFile)
	for _, text := range []string{"", "n", "ne", "new"} {
		r.write("a.yaml", text)
		r.pass(quiet - pollInterval)
	}
	r.pass(quiet)
	r.expect("old", "new")
}

func TestAChangeDuringTheLoadDiscardsIt(t *testing.T) {
	r := newRig(t, oneFile)
	r.write("a.yaml", "n")
	r.meanwhile = func() { r.write("a.yaml", "new") }
	r.pass(3 * quiet)
	r.expect("old", "new")
}

func TestAStalledWriterIsWaitedFor(t *testing.T) {
	r := newRig(t, oneFile)
	file, err := os.Create(r.path("a.yaml"))
	r.must(err)
	_, err = file.WriteString("n")
	r.must(err)
	r.watcher.nudged = true
	r.pass(2 * patience)
	want := []string{"old", "new"}
	if runtime.GOOS != "linux" { // No other system tells of a writer.
		want = []string{"old", "n", "new"}
	} else if r.ok || r.logs.Len() != 1 {
		t.Errorf("the wait must be reported once: %v", r.logs.All())
	}
	_, err = file.WriteString("ew")
	r.must(errors.Join(err, file.Close()))
	r.pass(2 * quiet)
	r.expect(want...)
}

func TestABrokenFileIsReportedOnce(t *testing.T) {
	r := newRig(t, oneFile)
	for range 2 { // A tool that syncs files writes the same one again.
		r.write("next", "broken")
		r.must(os.Rename(r.path("next"), r.path("a.yaml")))
		r.pass(time.Minute)
	}
	if r.expect("old"); r.ok || r.logs.Len() != 1 || r.loads != 3 {
		t.Fatalf("ok: %t, after %d loads and the log %v", r.ok, r.loads, r.logs.All())
	}
	r.watcher.nudged = true
	if r.pass(time.Minute); r.logs.Len() != 2 {
		t.Errorf("a nudge got no answer: %v", r.logs.All())
	}
	r.write("a.yaml", "mended")
	r.pass(2 * quiet)
	if r.expect("old", "mended"); !r.ok {
		t.Error("the failure outlasts its cause")
	}
}

func TestANudgeDoesNotWait(t *testing.T) {
	r := newRig(t, oneFile)
	r.write("a.yaml", "newer")
	r.watcher.nudged = true
	r.pass(pollInterval)
	r.expect("old", "newer")
}

func TestAPassingReadErrorIsTriedAgain(t *testing.T) {
	r := newRig(t, oneFile)
	r.write("a.yaml", "newer")
	r.readErr = &os.PathError{Op: "open", Path: "a.yaml", Err: syscall.EMFILE}
	if r.pass(time.Minute); r.ok || r.logs.Len() != 1 || r.loads > 61 {
		t.Errorf("ok: %t, after %d loads and the log %v", r.ok, r.loads, r.logs.All())
	}
	r.readErr = nil
	r.pass(time.Minute)
	if r.expect("old", "newer"); !r.ok {
		t.Error("the failure outlasts its cause")
	}
}

func TestAPartLoadsWhileTheRestKeepsChanging(t *testing.T) {
	r := newRig(t, oneFile)
	part := &Source{Files: func() []string { return []string{r.path("b.yaml")} }, Load: func() (func(), error) {
		return func() { r.live = append(r.live, "part") }, nil
	}}
	var err error
	r.watcher, err = Start(Source{Files: r.files, Load: r.load, Part: part}, zap.NewNop(), func(bool) {})
	r.must(err)
	r.write("b.yaml", "+b")
	for n := range 20 {
		r.write("a.yaml", strings.Repeat("-", 4+n))
		r.pass(quiet / 2)
	}
	r.write("a.yaml", "new")
	r.pass(time.Minute)
	r.expect("old", "old", "part", "new+b")
}
