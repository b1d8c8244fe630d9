package main

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/testbed"
)

var (
	keepTraffic = flag.String("keep-traffic", "", "copy the recordings and access logs that real Envoys led to into this folder")
	clients     = flag.Int("traffic-clients", 8, "how many clients send at once")
	rounds      = flag.Int("traffic-rounds", 12, "how many requests each client sends")
)

// run returns the standard output and error of a command that must succeed.
func run(t *testing.T, args ...string) (string, string) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "turnike", args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, &stderr)
	}
	return string(stdout), stderr.String()
}

// summaryCount returns the number in front of a label in a replay's summary, or -1 if the label is missing.
func summaryCount(summary, label string) int {
	match := regexp.MustCompile(`(?m)^ *(\d+)  ` + label + `( \(|$)`).FindStringSubmatch(summary)
	if match == nil {
		return -1
	}
	n, _ := strconv.Atoi(match[1])
	return n
}

// keepIfAsked copies a recording or a log to the folder of -keep-traffic, if that flag is set.
func keepIfAsked(t *testing.T, name, text string) {
	if *keepTraffic != "" {
		rewrite(t, filepath.Join(*keepTraffic, name), text)
	}
}

// trafficRig is Envoy's config for some replicas, and clients that all send at once.
type trafficRig struct {
	front, config string
	// sent counts the answers, and refused those that did not come from the upstream.
	sent, refused atomic.Int64
}

// shippedFlags name a shipped policy and its sample directory.
func shippedFlags(domain string) []string {
	return []string{"--policy=../../policies/" + domain + ".yaml", "--directory=../../testdata/" + domain + "/directory.yaml"}
}

func newTrafficRig(t *testing.T, flags ...string) *trafficRig {
	var invoices atomic.Int64
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		status, _ := strconv.Atoi(req.Header.Get("app-status"))
		if strings.HasSuffix(req.URL.Path, "/chat") {
			time.Sleep(80 * time.Millisecond) // A slow answer holds its concurrency slot.
		}
		w.Header().Set("x-invoice-id", fmt.Sprint("fake-invoice-", invoices.Add(1)))
		w.WriteHeader(cmp.Or(status, http.StatusOK))
	}))
	t.Cleanup(upstream.Close)
	r := &trafficRig{front: testbed.FreeAddr(t)}
	r.config, _ = run(t, append([]string{"envoy", "--listen", r.front, "--upstream", upstream.Listener.Addr().String(), "--timeout=30s", "--trusted-hops=1"}, flags...)...)
	return r
}

// send sends each request of a list once from each address, and then has all clients send requests picked from it.
// One is "METHOD PATH|AUTHORIZATION|THE UPSTREAM'S STATUS|BODY".
func (r *trafficRig) send(t *testing.T, requests []string, after func(*http.Response)) {
	const addresses = 3
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: *clients}}
	defer client.CloseIdleConnections()
	sendFrom := func(clientIndex int, request string) {
		parts := append(strings.Split(request, "|"), "", "", "")
		method, path, _ := strings.Cut(parts[0], " ")
		req, _ := http.NewRequestWithContext(t.Context(), method, "http://"+r.front+path, strings.NewReader(parts[3]))
		req.Host = "api.example.com"
		req.Header = http.Header{
			"Authorization": {parts[1]}, "App-Status": {parts[2]}, "Content-Type": {"application/json"},
			"User-Agent": {`sample "client" 1.0`}, "X-Forwarded-For": {fmt.Sprint("198.51.100.", 1+clientIndex%addresses)},
		}
		response, err := client.Do(req)
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		r.sent.Add(1)
		if response.Header.Get("x-invoice-id") == "" {
			r.refused.Add(1)
		} else if after != nil {
			after(response)
		}
	}

	// If two racing requests swap answers, replay assumes that the admitted one ends as its caller's last one did.
	// With no such request it would assume a 200, which can start a cooldown that refuses all the rest.
	for i := range addresses {
		for _, request := range requests {
			sendFrom(i, request)
		}
	}

	var all sync.WaitGroup
	for i := range *clients {
		all.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range *rounds {
				sendFrom(i, requests[random.IntN(len(requests))])
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond) // The client pauses between requests.
			}
		})
	}
	all.Wait()
}

var sampleRequests = map[string][]string{
	"accounts": {
		"GET /api/v1/account?password=fake-password|Bearer fake-key-carol", "GET /api/v1/prices/trx", "GET /api/v1/account|Bearer fake-key-unknown",
		"POST /api/v1/invoices|Bearer fake-key-alice|201", "POST /api/v1/invoices|Bearer fake-key-bob|422",
		"POST /api/v1/account/withdrawal|Bearer fake-key-dave|500", "POST /api/v1/account/withdrawal|Bearer fake-key-bob",
	},
	"plans": {
		"GET /v1/me|Bearer fake-key-acme", "GET /v1/items|Bearer fake-key-startup", "GET /v1/items|Bearer fake-oauth-hobby",
		"GET /v1/items|Bearer fake-oauth-hobby|429", "POST /v1/chat|Bearer fake-key-acme", "POST /v1/chat|Bearer fake-oauth-startup|429",
	},
	"bots": {
		"GET /api/v1/users/@me|Bot fake-token-crawler|401", `POST /api/v1/channels/general/messages|Bot fake-token-greeter||{"content":"fake-text"}`,
		`POST /api/v1/channels/events/messages|Bot fake-token-news||{"embeds":[{"title":"fake-text of some length"}]}`,
		`POST /api/v1/channels/announcements/messages|Bot fake-token-news||{"embeds":[{"title":"fake-text that is too long for so many"}]}`,
		`POST /api/v1/webhooks/1/fake-webhook-events|||{"content":"fake-text"}`,
		`POST /api/v1/interactions/1/fake-interaction-menu/callback|||{"type":7,"data":{"content":"fake-text"}}`,
	},
}

// expectAlike checks that a replay decided as the live server did.
// Requests that race can swap answers, so a few may differ. Far more do if ends, releases or secrets are not replayed.
func expectAlike(t *testing.T, summary, caveats string, decided, refused int) {
	t.Helper()
	t.Logf("%d of %d were decided as they were live; %d were refused live, and %d here", summaryCount(summary, "decided as they were live"), decided, refused, summaryCount(summary, "refused"))
	if slack := decided / 12; summaryCount(summary, "decided") != decided || summaryCount(summary, "decided as they were live") < decided-slack || refused < 2*slack {
		t.Errorf("live, %d of %d were refused\n%s%s", refused, decided, summary, caveats)
	}
}

func TestRecordingThroughEnvoyReplaysAsItWasDecided(t *testing.T) {
	for _, c := range []struct {
		domain, mode string
		replicas     int
	}{{"accounts", "rls", 1}, {"plans", "rls", 2}, {"bots", "ext_authz", 1}, {"plans", "ext_proc", 1}} {
		t.Run(c.domain, func(t *testing.T) {
			rules, store := shippedFlags(c.domain), "memory"
			if c.replicas > 1 {
				store = testbed.StartRedis(t).URL + "?timeout=20s"
			}
			var replicas []*servingProcess
			var files []string
			flags := []string{rules[0], "--mode=" + c.mode}
			for range c.replicas {
				file := filepath.Join(t.TempDir(), "traffic.jsonl")
				r := startReplica(t, append(rules, "--record="+file, "--store="+store)...)
				replicas, files, flags = append(replicas, r), append(files, file), append(flags, "--limiter="+r.GRPC)
			}
			rig := newTrafficRig(t, flags...)
			testbed.Envoy(t, []byte(rig.config), rig.front)
			rig.send(t, sampleRequests[c.domain], func(response *http.Response) {
				if id := response.Header.Get("x-invoice-id"); response.StatusCode == http.StatusCreated && len(id) < len("fake-invoice-40") {
					replicas[0].call("/v1/release", `{"domain":"accounts","id":"`+id+`"}`)
				}
			})
			decided, refused := int(rig.sent.Load()), int(rig.refused.Load())
			if c.domain == "bots" {
				for range 3 {
					answer := replicas[0].call("/v1/check", `{"domain":"bots","event":"interaction.reply","attributes":{"token":"fake-interaction-menu","body":{"type":4,"data":{"content":"fake-text"}}}}`)
					expectIn(t, answer, "200 {")
					decided++
					refused += strings.Count(answer, `"allowed":false`)
					if ticket := gjson.Get(strings.TrimPrefix(answer, "200 "), "ticket").String(); ticket != "" {
						expectIn(t, replicas[0].call("/v1/settle", `{"ticket":"`+ticket+`","response_headers":{"set-cookie":"fake-cookie"}}`), "204")
					}
				}
			}
			testbed.Await(t, "every request is recorded with its end", func() (done bool) {
				var text string
				for _, file := range files {
					text += textOf(t, file)
				}
				return strings.Count(text, `"allowed":`) == decided && strings.Count(text, `"open":true`) == strings.Count(text, `"end":`)
			})
			for i, r := range replicas {
				r.Signal(os.Interrupt)
				r.AwaitCleanEnd()
				text := textOf(t, files[i])
				if info, _ := os.Stat(files[i]); strings.Contains(text, "fake-") || info.Mode().Perm() != 0o600 || !strings.Contains(text, `"response_code"`) {
					t.Errorf("the recording has the mode %v, and holds\n%s", info.Mode(), text)
				}
				keepIfAsked(t, fmt.Sprintf("%s-%d.jsonl", c.domain, i+1), text)
			}
			summary, caveats := run(t, append(append([]string{"replay"}, rules...), files...)...)
			expectAlike(t, summary, caveats, decided, refused)
			if strings.Contains(caveats, "lacks") || strings.Contains(caveats, "no recording") {
				t.Error(caveats)
			}
		})
	}
}

func TestWhatARecordingHoldsSignsNobodyIn(t *testing.T) {
	file := filepath.Join(t.TempDir(), "traffic.jsonl")
	r := startReplica(t, append(shippedFlags("plans"), "--record="+file)...)
	ask := func(token, more string) string {
		return r.call("/v1/check", `{"domain":"plans","method":"GET","path":"/","remote_address":"192.0.2.1","headers":{"authorization":"Bearer `+token+`"}`+more+`}`)
	}
	expectIn(t, ask("fake-key-hobby", ""), `"name":"month"`)
	r.awaitMetric("recorded_lines_total 1")
	secret := regexp.MustCompile(`"secrets":\{"(.+?)":"(.+?)"\}`).FindStringSubmatch(textOf(t, file))
	expectIn(t, ask(secret[1], ""), `"limits":[]`)
	expectIn(t, ask(secret[2], ""), `"limits":[]`)
	expectIn(t, ask(secret[1], ","+secret[0]), "400", "unknown key")
	r.Signal(os.Interrupt)
	r.AwaitCleanEnd()
	summary, _ := run(t, append(append([]string{"replay"}, shippedFlags("plans")...), file)...)
	expectIn(t, summary, "3  decided as they were live", "10%  1/10  minute  hobby")
}

// The formats are those of Istio's and Envoy Gateway's sources. Envoy's own is what a logger with no format writes.
func TestRealAccessLogsReplayAlike(t *testing.T) {
	const policy = "../../testdata/logs/policy.yaml"
	dir, r := t.TempDir(), startReplica(t, "--policy="+policy)
	rig := newTrafficRig(t, "--policy="+policy, "--limiter="+r.GRPC, "--replay-log")
	loggers := regexp.MustCompile(`(?m)^( *)access_log:\n`).FindStringSubmatch(rig.config)
	more := strings.ReplaceAll(textOf(t, "testdata/loggers.yaml"), "DIR", dir)
	indent := regexp.MustCompile(`(?m)^( *)access_log:\n( *)-`).FindStringSubmatch(rig.config)[2]
	config := fileWith(t, "envoy.yaml", strings.Replace(rig.config, loggers[0], loggers[0]+regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(more, indent+"$1"), 1))

	// As in a container, Envoy's own messages share a stream with the generated log.
	output, err := os.Create(filepath.Join(dir, "turnike.log"))
	check(t, err)
	defer output.Close()
	envoy := exec.CommandContext(t.Context(), testbed.EnvoyPath(t), "--config-path", config, "--disable-hot-restart", "--concurrency", "1",
		"--file-flush-interval-msec", "50", "--log-level", "warn", "--component-log-level", "config:info")
	envoy.Stdout, envoy.Stderr = output, output
	check(t, envoy.Start())
	t.Cleanup(func() { _ = envoy.Wait() }) // The test's context kills it.
	testbed.Await(t, "Envoy serves", func() bool { return strings.Contains(textOf(t, output.Name()), "starting workers") })
	startUp := textOf(t, output.Name())

	rig.send(t, []string{"GET /items?page=2", "GET /search?q=a", "POST /orders|Bearer fake-key|201|{}", "POST /orders|Bearer fake-key|500|{}"}, nil)
	decided, first := int(rig.sent.Load()), ""
	for _, name := range []string{"envoy.log", "istio.log", "istio.json", "envoy-gateway.json", "turnike.log"} {
		file := filepath.Join(dir, name)
		testbed.Await(t, name+" is whole", func() bool { return strings.Count(textOf(t, file), "api.example.com") >= decided })
		if name == "envoy.log" {
			file = fileWith(t, name, startUp+textOf(t, file))
		}
		keepIfAsked(t, name, textOf(t, file))
		summary, caveats := run(t, "replay", "--policy", policy, "--trusted-hops=1", file)
		if name == "turnike.log" {
			expectAlike(t, summary, caveats, decided, int(rig.refused.Load()))
			if strings.Contains(textOf(t, file), "fake-") || strings.Contains(caveats, "lacks") {
				t.Errorf("%s\n%s", caveats, textOf(t, file))
			}
			continue
		}
		expectIn(t, caveats, "orders-per-key: the traffic lacks the request header authorization, so it was not judged")
		first = cmp.Or(first, summary)
		if summary != first || summaryCount(summary, "decided") != decided || summaryCount(summary, "refused") == 0 {
			t.Errorf("%s gives\n%s%s\nand envoy.log\n%s", name, summary, caveats, first)
		}
	}
}
