//go:build unix

package faults_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Each admitted request to /window or /bucket also takes a serial number from its host's ledger, which never fills.
// The bucket all but never refills, and first-use windows do not end while a test runs.
const (
	loadPolicy = `
domain: shop
partition: host
headers: [ietf]
limits:
  - {name: window, route: "/window/{id}", per: [host, params.id], allow: 4/24h, window: first-use}
  - {name: bucket, route: "/bucket/{id}", per: [host, params.id], bucket: {rate: 0.0001, burst: 4}}
  - {name: ledger, except: /slot, per: host, allow: 1000000000/24h, window: first-use}
  - {name: slots, route: /slot, per: host, concurrent: 2, timeout: 500ms}
`
	quota, ledgerSize  = 4, 1_000_000_000
	slots, slotTimeout = 2, 500 * time.Millisecond

	hosts = 16
	// A volley asks for more of one caller's quota than there is, and for some slots.
	quotaCalls, slotCalls = 6, 2
	slotHold              = 80 * time.Millisecond
	// No volley is sent while this many requests wait, or a machine that fell behind would never catch up.
	mostWaiting = 256
)

type verdict int

const (
	undecided verdict = iota
	admitted
	refused
)

// answer is what a client saw of one request.
type answer struct {
	host, path     string
	sent, answered time.Time
	verdict        verdict
	serial         int
	// The upstream had a request to /slot from entered to left.
	entered, left time.Time
	err           error
}

// upstream holds a request to /slot for a while, and says from when to when.
func upstream(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/slot" {
		entered := time.Since(origin)
		time.Sleep(slotHold)
		_, _ = fmt.Fprintf(w, "%d %d", entered, time.Since(origin)) // The client reports a body that it cannot read.
	}
}

var (
	origin     = time.Now()
	ledgerItem = regexp.MustCompile(`"ledger";r=(\d+)`)
)

func (a *answer) ask(front string) error {
	request, err := http.NewRequest(http.MethodGet, "http://"+front+a.path, nil)
	if err != nil {
		return err
	}
	request.Host, a.sent = a.host, time.Now()
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	a.answered = time.Now()
	switch limits := response.Header.Get("ratelimit"); {
	case err != nil:
	case response.StatusCode == http.StatusTooManyRequests:
		a.verdict = refused
	case response.StatusCode != http.StatusOK:
		err = fmt.Errorf("%s: %s", response.Status, body)
	case limits == "":
	case a.path == "/slot":
		var entered, left time.Duration
		_, err = fmt.Sscan(string(body), &entered, &left)
		a.verdict, a.entered, a.left = admitted, origin.Add(entered), origin.Add(left)
	default:
		item := ledgerItem.FindStringSubmatch(limits)
		if item == nil {
			return fmt.Errorf("only some limits were judged: %s", limits)
		}
		a.serial, err = strconv.Atoi(item[1])
		a.verdict, a.serial = admitted, ledgerSize-a.serial
	}
	return err
}

// load sends volleys through Envoy at a steady pace, and does not wait for the last one's answers. Its hosts are its own.
type load struct {
	name string
	// stop returns once every request has its answer.
	stop func()

	mu      sync.Mutex
	answers []answer
}

func (l *load) host(n int) string { return fmt.Sprintf("h%d.%s", n%hosts, l.name) }

func startLoad(front, name string, pace time.Duration) *load {
	l, stopped := &load{name: name}, make(chan struct{})
	var running sync.WaitGroup
	var waiting atomic.Int32
	l.stop = sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
	send := func(calls int, host, path string) {
		waiting.Add(int32(calls))
		for range calls {
			running.Go(func() {
				defer waiting.Add(-1)
				a := answer{host: host, path: path}
				a.err = a.ask(front)
				l.mu.Lock()
				defer l.mu.Unlock()
				l.answers = append(l.answers, a)
			})
		}
	}
	running.Go(func() {
		for n, tick, random := 0, time.Tick(pace), rand.New(rand.NewPCG(1, 2)); ; n++ {
			caller := n
			if random.IntN(4) == 0 {
				caller = random.IntN(n + 1) // One that has spent its quota comes back.
			}
			if waiting.Load() < mostWaiting {
				send(quotaCalls, l.host(caller), fmt.Sprintf("/%s/%d", []string{"window", "bucket"}[caller/hosts%2], caller))
				send(slotCalls, l.host(n/4), "/slot")
			}
			select {
			case <-tick:
			case <-stopped:
				return
			}
		}
	})
	return l
}

// calm reports whether the last answers, of a volley or two for each host, were all asked for since a time and decided.
func (l *load) calm(since time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	const enough = 3 * hosts * (quotaCalls + slotCalls) / 2
	for _, a := range l.answers[max(len(l.answers)-enough, 0):] {
		if a.verdict == undecided && a.err == nil || a.sent.Before(since) {
			return false
		}
	}
	return len(l.answers) >= enough
}
