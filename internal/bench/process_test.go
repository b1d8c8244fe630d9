//go:build linux

// Package bench_test measures real turnike, Redis and Envoy processes on loopback. `make bench` runs it.
//
// An op is one request with its end report, if it needs one. CPU is the user and system time of a whole process.
// A benchmark fails if a request goes undecided, or if so many are refused that it would measure refusals.
package bench_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/turnike/turnike/internal/testbed"
)

const root = "../../"

// program is built at first use, so that a run with no benchmark costs nothing.
var program = sync.OnceValues(func() (string, error) {
	if out, err := exec.Command("go", "build", "-o", root+"bin/", root+"cmd/turnike").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return root + "bin/turnike", nil
})

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.B) T {
	return func(b *testing.B) T {
		b.Helper()
		check(b, err)
		return value
	}
}

func await(b *testing.B, what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("waited a minute until %s", what)
		}
	}
}

func fileWith(b *testing.B, name, text string) string {
	path := filepath.Join(b.TempDir(), name)
	check(b, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func textOf(b *testing.B, path string) string { return string(must(os.ReadFile(path))(b)) }

// turnike runs a command to its end, and returns what it printed.
func turnike(b *testing.B, args ...string) []byte {
	b.Helper()
	var log bytes.Buffer
	cmd := exec.Command(must(program())(b), args...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("turnike %s: %v\n%s%s", args[0], err, out, &log)
	}
	return out
}

// server is `turnike serve`, ready, with its defaults. It ends with its benchmark.
type server struct {
	grpc, http, log string
	process         *os.Process
	stop            func()
}

func serve(b *testing.B, args ...string) *server {
	b.Helper()
	s := &server{grpc: testbed.HeldAddr(b), http: testbed.HeldAddr(b), log: filepath.Join(b.TempDir(), "log")}
	log := must(os.Create(s.log))(b)
	defer log.Close()
	cmd := exec.Command(must(program())(b), append([]string{"serve", "--grpc-addr", s.grpc, "--http-addr", s.http}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	check(b, cmd.Start())
	s.process, s.stop = cmd.Process, sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()         // It was killed, so it never ends well.
		if text := textOf(b, s.log); b.Failed() {
			b.Logf("the server's log ends:\n%s", text[max(0, len(text)-2000):])
		}
	})
	b.Cleanup(s.stop)
	await(b, "the server is ready", func() bool { return s.logged(b, "listening") > 0 && s.metric(b, "turnike_ready") == 1 })
	return s
}

// logged counts the log's lines that have a message.
func (s *server) logged(b *testing.B, message string) int {
	return strings.Count(textOf(b, s.log), "\t"+message+"\t")
}

// metric sums the series that start with a text.
func (s *server) metric(b *testing.B, prefix string) (sum float64) {
	response := must(http.Get("http://" + s.http + "/metrics"))(b)
	defer response.Body.Close()
	for line := range strings.Lines(string(must(io.ReadAll(response.Body))(b))) {
		if strings.HasPrefix(line, prefix) {
			sum += must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64))(b)
		}
	}
	return sum
}

// peakMemory is the most that the server has had resident, in bytes.
func (s *server) peakMemory(b *testing.B) (bytes float64) {
	_, text, _ := strings.Cut(textOf(b, fmt.Sprintf("/proc/%d/status", s.process.Pid)), "VmHWM:")
	must(fmt.Sscan(text, &bytes))(b)
	return bytes * 1024
}

// cpu is the time that this process's children have used, by the program's name.
type cpu map[string]time.Duration

func cpuSoFar(b *testing.B) cpu {
	used := cpu{}
	for _, path := range must(filepath.Glob("/proc/[0-9]*/stat"))(b) {
		var pid, parent int
		var name, state string
		stat, _ := os.ReadFile(path) // Another's process may have ended.
		if _, err := fmt.Sscan(string(stat), &pid, &name, &state, &parent); err != nil || parent != os.Getpid() {
			continue
		}
		// This is the clock that clock_getcpuclockid(3) names. It counts nanoseconds, where /proc counts hundredths of a second.
		var t unix.Timespec
		check(b, unix.ClockGettime(int32(^pid<<3|2), &t))
		used[strings.TrimSuffix(strings.Trim(name, "()"), "-server")] += time.Duration(t.Nano())
	}
	return used
}
