// Package testbed starts the real programs that tests need, on loopback, and stops them when the test ends.
// A program that is missing fails the test and names the remedy.
package testbed

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// handedOut holds every address that FreeAddr has returned.
var handedOut sync.Map

// FreeAddr returns a loopback address that nothing listens on, and never the same one twice.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		addr := listener.Addr().String()
		if err := listener.Close(); err != nil {
			t.Fatal(err)
		}
		if _, used := handedOut.LoadOrStore(addr, true); !used {
			return addr
		}
	}
}

// EnvoyPath finds Envoy on PATH, or else in the repository's .tools folder.
func EnvoyPath(t testing.TB) string {
	t.Helper()
	if path, err := exec.LookPath("envoy"); err == nil {
		return path
	}
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, ".tools", "envoy")); err == nil {
			return path
		}
	}
	t.Fatal("there is no envoy on PATH or in .tools/; `make test` gets one")
	return ""
}

// Envoy runs Envoy with one worker on a bootstrap config, and returns once it serves.
// listeners are the addresses that it must have opened by then. A failed test shows Envoy's log.
func Envoy(t testing.TB, bootstrapYAML []byte, listeners ...string) {
	t.Helper()
	config := filepath.Join(t.TempDir(), "envoy.yaml")
	if err := os.WriteFile(config, bootstrapYAML, 0o600); err != nil {
		t.Fatal(err)
	}
	log := &envoyLog{serving: make(chan struct{})}
	cmd := exec.Command(EnvoyPath(t), "--config-path", config, "--disable-hot-restart", "--concurrency", "1",
		"--file-flush-interval-msec", "50", "--log-level", "warn", "--component-log-level", "main:info,config:info")
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // It ends by being killed, and its log says why if it ends sooner.
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		<-exited
		if t.Failed() {
			t.Logf("Envoy's log ends:\n%s", log.text[max(0, len(log.text)-4000):])
		}
	})
	select {
	case <-log.serving:
	case <-exited:
		t.Fatal("Envoy ended as it started")
	case <-time.After(time.Minute):
		t.Fatal("Envoy did not start within a minute")
	}
	for _, addr := range listeners {
		awaitListener(t, addr)
	}
}

func awaitListener(t testing.TB, addr string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			_ = conn.Close() // Nothing was written.
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("Envoy does not listen on %s: %v", addr, err)
		}
	}
}

// envoyLog keeps Envoy's output, and closes serving once Envoy has checked its clusters' health and starts its workers.
type envoyLog struct {
	text    []byte
	serving chan struct{}
	closed  bool
}

func (l *envoyLog) Write(p []byte) (int, error) {
	l.text = append(l.text, p...)
	if !l.closed && bytes.Contains(l.text, []byte("starting workers")) {
		l.closed = true
		close(l.serving)
	}
	return len(p), nil
}
