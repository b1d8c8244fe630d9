package console_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/testbed"
)

const (
	adminToken  = "the-token-of-support"
	readerToken = "the-token-of-billing"
	tokens      = "support admin " + adminToken + "\nbilling read " + readerToken

	markup = `<img src=x onerror=document.title='ran'>`

	policy = `
domain: shop
tables:
  keys: {secret: true, fields: {customer: string}}
let:
  customer: keys[bearer].customer
limits:
  - {name: month, when: "has(keys[bearer].customer)", per: customer, allow: 3/month, keep: 400d}
  - {name: trial, when: "has(keys[bearer].customer)", per: customer, allow: 1/month, shadow: true}
  - {name: reports, route: GET /report, when: "has(keys[bearer].customer)", per: customer, balance: true}
  - {name: address, per: ip, allow: 1000/month}
  - {name: pair, route: /pair, per: [customer, ip], allow: 5/month}
`
	directory = `
keys:
  key-of-acme: {customer: acme}
  key-of-globex: {customer: globex}
  key-of-markup: {customer: "` + markup + `"}
`
)

// startReplica returns a replica of the shop, and the path of its policy.
func startReplica(t *testing.T, store string) (*testbed.Replica, string) {
	t.Helper()
	dir := t.TempDir()
	policyFile, directoryFile := filepath.Join(dir, "shop.yaml"), filepath.Join(dir, "directory.yaml")
	check(t, os.WriteFile(policyFile, []byte(policy), 0o600))
	check(t, os.WriteFile(directoryFile, []byte(directory), 0o600))
	replica := testbed.StartReplica(t, "--policy="+policyFile, "--directory="+directoryFile, "--store="+store,
		"TURNIKE_API_TOKEN="+tokens)
	testbed.Await(t, "the replica is ready", func() bool {
		status, _ := call(t, replica, "GET /readyz", "")
		return status == http.StatusOK
	})
	return replica, policyFile
}

func call(t *testing.T, replica *testbed.Replica, route, body string) (status int, answer string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+replica.HTTP+path, strings.NewReader(body))
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(text)
}

// passes reports whether a replica admits a request.
func passes(t *testing.T, replica *testbed.Replica, key, path string) bool {
	t.Helper()
	const request = `{"domain":"shop","method":"GET","path":%q,"remote_address":"198.51.100.7",
		"headers":{"authorization":"Bearer %s"}}`
	status, answer := call(t, replica, "POST /v1/check", fmt.Sprintf(request, path, key))
	if status != http.StatusOK {
		t.Fatal(answer)
	}
	return gjson.Get(answer, "allowed").Bool()
}

func TestFindARefusedCustomerAndLiftItsLimit(t *testing.T) {
	redis := testbed.StartRedis(t)
	one, _ := startReplica(t, redis.URL+"?timeout=5s")
	other, othersPolicy := startReplica(t, redis.URL+"?timeout=5s")
	b := newBrowser(t)
	b.signIn(one, adminToken)
	b.see("No requests in the last hour")
	b.fits("overview-empty")

	for i := range 8 {
		if passes(t, []*testbed.Replica{one, other}[i%2], "key-of-acme", "/") != (i < 3) {
			t.Fatalf("request %d is decided wrongly", i)
		}
	}
	passes(t, other, "key-of-globex", "/")
	b.see("5 acme month", "9 requests since", "Refusals in each minute", "Shadow refusals in each minute")
	b.fits("overview")

	b.choose("acme")
	b.see("No room in month, reports.", "trial in shadow", "3 of 3", "429 GET month acme", "so far")
	b.fits("caller")
	b.choose("Lift month")
	b.press("ticket 12")
	b.fits("lift")
	b.press(kb.Enter)
	b.see("Lifted month for acme until", "3 (lifted)", "ticket 12")
	b.fits("caller-lifted")
	if !passes(t, one, "key-of-acme", "/") {
		t.Error("the next request is refused")
	}
	testbed.Await(t, "the other replica admits too", func() bool { return passes(t, other, "key-of-acme", "/") })

	check(t, os.WriteFile(othersPolicy, []byte(strings.Replace(policy, "1000/month", "2000/month", 1)), 0o600))
	b.choose("Changes")
	b.see("support override lift caller acme · limit month", "reason ticket 12", "policy reload", "2000")
	b.fits("changes")
	b.choose("Overview")
	b.see("has another policy")
	b.fits("overview-drift")

	redis.Stop()
	b.see("The store is down or full")
	b.do(chromedp.Reload())
	b.see("The store is down or full", "decides alone")
	b.fits("overview-store-down")
	b.find("acme")
	b.see("The counts cannot be shown", "429 GET month acme")
	b.fits("caller-store-down")
	b.choose("Changes")
	b.see("Changes to shop", "The store is down or full")
	b.fits("changes-store-down")
	one.Kill()
	b.see("the server does not answer")
	b.fits("server-down")
}

func TestBlockResetAndAddCredit(t *testing.T) {
	replica, _ := startReplica(t, "memory")
	passes(t, replica, "key-of-acme", "/")
	b := newBrowser(t)
	b.signIn(replica, adminToken)
	b.see("Replicas")
	b.find("nobody")
	b.see("No count has this caller")
	b.fits("caller-unknown")

	b.find("key-of-acme")
	b.see("1 of 3")
	if shown := b.eval("location.href + document.title") + b.text("body"); strings.Contains(shown, "key-of-acme") {
		t.Errorf("the key shows in %s", shown)
	}

	b.choose("Add credit to reports")
	b.press("25" + kb.Enter)
	b.see("The balance is 25", "25 left")
	if !passes(t, replica, "key-of-acme", "/report") {
		t.Error("the credit is not there")
	}
	b.choose("Reset month")
	b.choose("Reset")
	b.see("Reset month for acme", "0 of 3")

	b.choose("Block every limit")
	b.press("unpaid" + kb.Enter)
	b.see("Blocked every limit for acme", "0 (blocked)", "unpaid")
	b.fits("caller-blocked")
	if passes(t, replica, "key-of-acme", "/") || !passes(t, replica, "key-of-globex", "/") {
		t.Error("the block is not for acme alone")
	}
	b.choose("Remove the override of month for acme")
	b.choose("Remove")
	b.see("Removed the override", "0 of 3")

	b.find("198.51.100.7")
	b.see("of 1,000")
	if address := b.eval("location.hash"); !strings.HasSuffix(address, "caller=198.51.100.7") {
		t.Errorf("the page cannot be shared as %s", address)
	}
	b.choose("Lift address")
	b.press("too early" + kb.Tab + "U" + kb.Tab)
	b.eval("document.activeElement.value = '2020-01-01T00:00'")
	b.choose("Lift")
	b.see("That failed: until must be a time that lies ahead")
	b.fits("lift-failed")
	b.press(kb.Escape)
	b.choose("Lift address")
	b.press("a launch" + kb.Tab + kb.Tab + "5000" + kb.Enter)
	b.see("of 5,000 (override)")
}

func TestFirstCreditAndOneRowOfSeveral(t *testing.T) {
	replica, _ := startReplica(t, "memory")
	for _, address := range []string{"192.0.2.1", "2001:db8::1"} {
		body := `{"domain":"shop","limit":"pair","caller":["acme","` + address + `"],"set":4}`
		call(t, replica, "POST /v1/usage/adjust", body)
	}
	b := newBrowser(t)
	b.signIn(replica, adminToken)
	b.see("Replicas")
	b.find("globex")
	b.choose("Add credit to reports")
	b.press("25" + kb.Enter)
	b.see("The balance is 25", "25 left")

	b.find("acme")
	b.choose("Block pair for acme, 2001:db8::/64")
	b.press("scraping" + kb.Enter)
	b.see("4 (blocked)", "4 of 5")
	b.fits("caller-one-row")
	b.choose("Changes")
	b.see("override block caller acme, 2001:db8::/64")
	b.fits("changes-several-values")
	b.choose("2001:db8::/64")
	b.see("4 (blocked)")

	b.find("2001:db8::1")
	b.see("What you typed counts as this caller")
	if found := b.text("h1"); found != "2001:db8::/64" {
		t.Errorf("the address is taken for %s", found)
	}
}

func TestLateHistoryFillsInItsCard(t *testing.T) {
	replica, _ := startReplica(t, "memory")
	passes(t, replica, "key-of-acme", "/")
	b := newBrowser(t)
	b.signIn(replica, adminToken)
	b.see("Replicas")
	const holdHistory = `(() => {
		const {open, send} = XMLHttpRequest.prototype;
		XMLHttpRequest.prototype.open = function (method, url) {
			this.send = url.includes('history') ? body => window.release = () => send.call(this, body) : send;
			open.call(this, method, url);
		};
	})()`
	b.eval(holdHistory)

	b.find("acme")
	b.see("1 of 3", "Reading…")
	b.eval("window.card = document.querySelector('.tables').lastChild")
	b.eval("release()")
	// A refresh would make a new card.
	testbed.Await(t, "the card has the history", func() bool {
		return strings.Contains(b.eval("card.textContent"), "so far")
	})
}

func TestTokensTextAndOtherSites(t *testing.T) {
	replica, _ := startReplica(t, "memory")
	b := newBrowser(t)
	b.signIn(replica, "a-token-that-is-wrong")
	b.see("That token was not accepted")
	b.fits("sign-in")
	b.press(readerToken + kb.Enter)
	b.see("billing (read only)")
	b.choose("Changes")
	b.see("Changes to shop")
	b.fits("changes-empty")

	for range 4 {
		passes(t, replica, "key-of-markup", "/")
	}
	b.choose("Caller")
	b.see("Find a caller", "1 "+markup)
	b.choose(markup)
	b.see("No room in month")
	b.fits("caller-read-only")
	if b.text("h1") != markup || b.eval("document.querySelectorAll('img, main button').length") != "0" {
		t.Error("the name is not plain text, or a reader is offered a write")
	}
	urls := b.eval("[location.href, ...performance.getEntriesByType('resource').map(entry => entry.name)].join(' ')")
	for url := range strings.FieldsSeq(urls) {
		if !strings.HasPrefix(url, "http://"+replica.HTTP+"/") || strings.Contains(url, readerToken) {
			t.Errorf("the console used %s", url)
		}
	}
	b.choose("Sign out")
	b.see("Sign in with an API token")
	if kept := b.eval("sessionStorage.length + localStorage.length + document.cookie.length"); kept != "0" {
		t.Error("the browser still keeps something")
	}

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><iframe src="http://%s/console/"></iframe>`, replica.HTTP)
	}))
	t.Cleanup(site.Close)
	b.do(chromedp.Navigate(site.URL))
	const reset = `fetch('http://%s/v1/usage/reset', {method: 'POST', headers: {Authorization: 'Bearer %s'},
		body: '{"domain":"shop","caller":"key-of-markup"}'}).then(() => 'sent', () => 'refused')`
	if b.eval(reset, replica.HTTP, adminToken) != "refused" || passes(t, replica, "key-of-markup", "/") {
		t.Error("another site has driven the API")
	}
	tree, err := chromedp.Call(b.ctx, page.GetFrameTree, cdp.Empty{})
	check(t, err)
	if frames := tree.FrameTree.ChildFrames; len(frames) != 1 || frames[0].Frame.UnreachableURL == "" {
		t.Error("another site has framed the console")
	}
}

func TestWrongSeriesAreNotDrawn(t *testing.T) {
	replica, _ := startReplica(t, "memory")
	for body, want := range map[string]string{
		`{"requests":[1]}`:                    "step_seconds must be",
		`{"step_seconds":60}`:                 "requests must have",
		`{"step_seconds":60,"requests":[-1]}`: "a count must be",
		`{"step_seconds":60,"requests":[1],"refused":[{"limit":"a","counts":[1,1]}]}`: "as many counts",
	} {
		status, answer := call(t, replica, "POST /console/charts", body)
		if status != http.StatusBadRequest || !strings.Contains(answer, want) {
			t.Errorf("%s: got %d %s", body, status, answer)
		}
	}
}
