package testbed

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Redis starts an empty Redis on loopback for one test, and returns its URL.
func Redis(t testing.TB) string {
	t.Helper()
	return StartRedis(t).URL
}

// RedisServer is a real Redis that ends with its test and keeps nothing across a restart.
// TURNIKE_TEST_REDIS names a program to run in place of redis-server, such as valkey-server.
type RedisServer struct {
	URL, Addr string

	t    testing.TB
	dir  string
	args []string
	cmd  *exec.Cmd
	gone chan struct{}
}

// StartRedis is Redis for a test that disturbs the server or gives it arguments.
func StartRedis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	r := &RedisServer{t: t, dir: t.TempDir(), args: args}
	t.Cleanup(r.Stop)
	// Another process can take a free port before Redis does.
	for try := 1; ; try++ {
		r.Addr = FreeAddr(t)
		r.URL = "redis://" + r.Addr
		if err := r.launch(); err == nil {
			return r
		} else if try == 3 {
			t.Fatal(err)
		}
	}
}

// Start starts a stopped server again, at the same address.
func (r *RedisServer) Start() {
	r.t.Helper()
	if err := r.launch(); err != nil {
		r.t.Fatal(err)
	}
}

// Stop kills the server and waits until it is gone.
func (r *RedisServer) Stop() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill() // It may have ended already.
		<-r.gone
		r.cmd = nil
	}
}

// Signal sends the server a signal: SIGSTOP freezes it and SIGCONT thaws it.
func (r *RedisServer) Signal(signal os.Signal) {
	r.t.Helper()
	if err := r.cmd.Process.Signal(signal); err != nil {
		r.t.Fatal(err)
	}
}

func (r *RedisServer) launch() error {
	_, port, _ := net.SplitHostPort(r.Addr)
	args := append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", r.dir}, r.args...)
	cmd := exec.Command(cmp.Or(os.Getenv("TURNIKE_TEST_REDIS"), "redis-server"), args...)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("this test needs redis-server, which `make test` gets: %w", err)
	}
	ready, gone := make(chan struct{}, 1), make(chan struct{})
	r.cmd, r.gone = cmd, gone
	var log strings.Builder
	go func() {
		defer close(gone)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			fmt.Fprintln(&log, lines.Text())
			if strings.Contains(lines.Text(), "Ready to accept connections") {
				ready <- struct{}{}
			}
		}
		_ = cmd.Wait() // Stop kills it, so it never ends well.
	}()
	select {
	case <-ready:
		return nil
	case <-gone:
	case <-time.After(20 * time.Second):
	}
	r.Stop()
	return fmt.Errorf("%s did not start:\n%s", filepath.Base(cmd.Path), &log)
}
