//go:build unix

// Package faults_test holds real turnike processes to what the docs promise of them in production.
// docs/faults.md has the method. `make soak` runs the long forms.
package faults_test

import (
	"encoding/json"
	"errors"
	"flag"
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

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/turnike/turnike/internal/testbed"
)

// soak is set by the build tag of that name. The faults then last longer, under the default timeouts.
var soak bool

var binary = flag.String("turnike", "", "the absolute `path` of a program to test in place of a fresh build")

// patient keeps a busy machine from timing a call to Redis out.
const patient = "?timeout=20s"

func TestMain(m *testing.M) {
	flag.Parse()
	if *binary == "" {
		dir, err := os.MkdirTemp("", "turnike")
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		defer os.RemoveAll(dir)
		*binary = filepath.Join(dir, "turnike")
		if out, err := exec.Command("go", "build", "-o", *binary, "../../cmd/turnike").CombinedOutput(); err != nil {
			fmt.Printf("%v\n%s", err, out) // Each test that needs it then fails.
		}
	}
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute until %s", what)
		}
	}
}

// together runs subtests that mostly wait all at once. t.Parallel would run no more than there are cores.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}

func fileWith(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// replica is `turnike serve` as a process, which keeps its addresses and its log when it starts again.
type replica struct {
	t          *testing.T
	grpc, http string
	token      string
	args, env  []string
	logFile    string

	cmd   *exec.Cmd
	ended chan struct{}
}

func startReplica(t *testing.T, settings ...string) *replica {
	t.Helper()
	r := newReplica(t, settings...)
	r.start()
	return r
}

// newReplica takes flags and NAME=VALUE variables.
func newReplica(t *testing.T, settings ...string) *replica {
	r := &replica{t: t, grpc: testbed.HeldAddr(t), http: testbed.HeldAddr(t), logFile: fileWith(t, "log", ""), env: os.Environ()}
	r.args = []string{"serve", "--grpc-addr", r.grpc, "--http-addr", r.http}
	for _, setting := range settings {
		if strings.HasPrefix(setting, "--") {
			r.args = append(r.args, setting)
		} else {
			r.env = append(r.env, setting)
		}
	}
	t.Cleanup(func() {
		if r.cmd != nil {
			r.kill()
		}
		if log := r.log(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", r.http, log[max(0, len(log)-3000):])
		}
	})
	return r
}

func (r *replica) start() {
	r.t.Helper()
	r.launch()
	r.awaitReady()
}

// launch returns once the log says that the ports are open.
func (r *replica) launch() {
	r.t.Helper()
	log := must(os.OpenFile(r.logFile, os.O_WRONLY|os.O_APPEND, 0))(r.t)
	defer log.Close()
	before, cmd, ended := len(r.log()), exec.Command(*binary, r.args...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = r.env, log, log
	check(r.t, cmd.Start())
	r.cmd, r.ended = cmd, ended
	go func() {
		_ = cmd.Wait() // ProcessState tells.
		close(ended)
	}()
	await(r.t, "the replica listens", func() bool {
		if r.hasEnded() {
			r.t.Fatal("the replica ended as it started")
		}
		return strings.Contains(r.log()[before:], "\tlistening\t")
	})
}

func (r *replica) awaitReady() {
	r.t.Helper()
	await(r.t, "the replica is ready", func() bool {
		_, err := r.call(http.MethodGet, "/readyz", "")
		return err == nil
	})
}

func (r *replica) log() string { return string(must(os.ReadFile(r.logFile))(r.t)) }

func (r *replica) signal(s os.Signal) { check(r.t, r.cmd.Process.Signal(s)) }

func (r *replica) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

func (r *replica) kill() {
	_ = r.cmd.Process.Kill() // It may have ended already.
	<-r.ended
}

// stop skips the drain.
func (r *replica) stop() {
	r.t.Helper()
	_ = r.cmd.Process.Signal(os.Interrupt) // A drain may have ended it already.
	r.awaitCleanEnd()
}

func (r *replica) awaitCleanEnd() {
	r.t.Helper()
	if await(r.t, "the replica ends", r.hasEnded); !r.cmd.ProcessState.Success() {
		r.t.Fatalf("the replica ended with %s", r.cmd.ProcessState)
	}
}

var client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 2 * mostWaiting}}

// fetch returns the body of an answer, and an error too unless that is a 2xx.
func fetch(method, url, token, body string) (string, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		err = errors.Join(err, fmt.Errorf("%s %s: %s: %s", method, url, response.Status, text))
	}
	return string(text), err
}

func (r *replica) call(method, path, body string) (string, error) {
	return fetch(method, "http://"+r.http+path, r.token, body)
}

// decision is an answer of /v1/check.
type decision struct {
	Allowed, Outage bool
	Ticket          string
	Limits          []struct {
		Name      string
		Remaining int
	}
}

func (r *replica) decide(request string) (d decision, err error) {
	text, err := r.call(http.MethodPost, "/v1/check", request)
	if err != nil {
		return d, err
	}
	err = json.Unmarshal([]byte(text), &d)
	return d, err
}

// metrics has the value of each series, by its name and labels.
type metrics map[string]float64

func parseMetrics(text string) metrics {
	m := metrics{}
	for line := range strings.Lines(text) {
		if cut := strings.LastIndexByte(line, ' '); line[0] != '#' && cut > 0 {
			m[line[:cut]], _ = strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64) // Prometheus's own library wrote it.
		}
	}
	return m
}

func (r *replica) metrics() metrics {
	r.t.Helper()
	return parseMetrics(must(r.call(http.MethodGet, "/metrics", ""))(r.t))
}

func (r *replica) awaitStore() {
	r.t.Helper()
	await(r.t, "the store is up", func() bool { return r.metrics()["turnike_store_up"] == 1 })
}

func dial(t *testing.T, addr string) *grpc.ClientConn {
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}
