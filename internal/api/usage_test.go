package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/step"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/testbed"
)

func describe(key, value, more string) string {
	quoted, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	return fmt.Sprintf(`{"domain":"shop","descriptors":[{"entries":[{"key":%q,"value":%s}]%s}]}`, key, quoted, more)
}

func visit(method, path, key string) string {
	return fmt.Sprintf(`{"domain":"shop","method":%q,"path":%q,"remote_address":"192.0.2.1","headers":{"authorization":"Bearer %s"}}`, method, path, key)
}

const pair = `{"domain":"shop","descriptors":[{"entries":[{"key":"from","value":"a"},{"key":"to","value":"b"}]}]}`

// spend sends a call to the replicas in turn, and wants so many admitted and then so many refused.
func spend(body string, admitted, refused int, replicas ...*testServer) {
	replicas[0].t.Helper()
	for i := range admitted + refused {
		replicas[i%len(replicas)].check(body, i < admitted)
	}
}

func TestRaisingALimitUnblocksTheCustomer(t *testing.T) {
	a, b := twoReplicas(t)
	const limit = `,"limit":{"requests_per_unit":%d,"unit":"HOUR"}`
	spend(describe("user", "descriptor", fmt.Sprintf(limit, 10)), 10, 40, a, b)
	spend(describe("user", "descriptor", fmt.Sprintf(limit, 20)), 10, 1, a, b)

	spend(describe("user", "operator", ""), 10, 40, a, b)
	a.call(200, "POST /v1/overrides/set", `{"domain":"shop","limit":"hourly","caller":"operator","allow":20,"until":"2026-10-25T00:00:00Z"}`)
	b.catchUp()
	spend(describe("user", "operator", ""), 10, 1, a, b)

	spend(describe("user", "reload", ""), 10, 40, a, b)
	for _, r := range []*testServer{a, b} {
		r.reload(strings.NewReplacer("10/hour", "20/hour"))
	}
	spend(describe("user", "reload", ""), 10, 1, a, b)
}

func TestHistoryIsSortedAndAsksForKeep(t *testing.T) {
	r := local(t)
	const history = "POST /v1/usage/history"
	r.want(400, history, `{"domain":"shop","limit":"hourly"}`, "keeps no history")

	r.reload(strings.NewReplacer("10/hour", "10/hour, keep: 2d"))
	spend(describe("user", "a", ""), 10, 2, r)
	spend(describe("user", "b", ""), 3, 0, r)
	r.want(200, history, `{"domain":"shop","limit":"hourly"}`, "limit,caller,start,end,used,final\nhourly,")
	r.want(200, history+"?format=jsonl", `{"domain":"shop","caller":"a"}`, `"used":10,"final":false}`)
	r.want(200, history, `{"domain":"shop","period":"2026-10"}`, ",10,false")
	r.want(400, history, `{"domain":"shop","period":"March"}`, "such as 2027-03")
	r.want(400, history+"?format=xml", `{"domain":"shop"}`, "csv or jsonl")
}

func TestResetOnOneReplicaHoldsOnTheOther(t *testing.T) {
	one, two := twoReplicas(t)
	spend(describe("login", "a", ""), 3, 2, one, two)
	spend(describe("login", "b", ""), 3, 2, one, two)
	one.want(200, "POST /v1/usage/reset", `{"domain":"shop","caller":"a"}`, `"used":3`)
	if v := two.check(describe("login", "a", ""), true); v.Limits[0].Remaining != 2 {
		t.Errorf("got %+v, want 2 left", v)
	}
	two.check(describe("login", "b", ""), false)
}

func TestShowAndResetSlotsHalvingsAndBans(t *testing.T) {
	r := local(t)
	spend(visit("POST", "/exports", "secret-1"), 1, 1, r)
	for range 2 {
		r.want(200, "POST /v1/usage/show", `{"domain":"shop","caller":"acme"}`, `{"usage":[`+
			`{"limit":"month","kind":"window","caller":["acme"],"used":1,"allow":100,"reset_at":"2026-11-01T00:00:00Z"},`+
			`{"limit":"exports","kind":"concurrent","caller":["acme"],"used":1,"allow":1}]}`)
	}
	r.want(200, "POST /v1/usage/show", `{"domain":"shop","caller":"secret-1","limit":"burst"}`, `"caller":["`+digest("secret-1")+`"],"used":1,"allow":50`)
	r.call(204, "POST /v1/usage/adjust", `{"domain":"shop","limit":"exports","caller":["acme"],"add":-1}`)
	spend(visit("POST", "/exports", "secret-1"), 1, 1, r)

	const address = `{"domain":"shop","caller":"192.0.2.1"}`
	spend(visit("GET", "/search", ""), 2, 1, r)
	r.want(200, "POST /v1/usage/show", address, `"kind":"step1"`)
	r.later.Add(int64(time.Minute))
	spend(visit("GET", "/search", ""), 1, 1, r)
	r.want(200, "POST /v1/usage/show", address, `"kind":"penalty","caller":["192.0.2.1"],"used":1,"allow":1,"reset_at":"2026-10-24T13:01:00Z"`)
	r.call(200, "POST /v1/usage/reset", address)
	spend(visit("GET", "/search", ""), 2, 1, r)
}

func TestAdjust(t *testing.T) {
	r := local(t)
	r.call(204, "POST /v1/usage/adjust", with(shopCount, `"set":100`))
	r.call(204, "POST /v1/usage/adjust", with(shopCount, `"add":-2`))
	for more, want := range map[string]string{
		`"kind":""`:       "one of add and set",
		`"add":1,"set":1`: "one of add and set",
		`"set":-1`:        "from 0",
		`"set":1,"reset_at":"2026-01-01T00:00:00Z"`: "must lie ahead",
		`"set":1,"reset_at":"tomorrow"`:             "reset_at must be a time",
	} {
		r.want(400, "POST /v1/usage/adjust", with(shopCount, more), want)
	}
	r.want(400, "POST /v1/usage/adjust", `{"domain":"shop","limit":"month","caller":7,"add":1}`, "caller must be a string")
	r.want(400, "POST /v1/usage/reset", `{"domain":"shop"}`, "name a caller")
	spend(visit("GET", "/", "secret-1"), 2, 1, r)
}

// keySpy notes every key that a program names.
type keySpy struct {
	*memory.Store
	keys strings.Builder
}

func (s *keySpy) Run(ctx context.Context, p *step.Program, r *step.Result) error {
	for _, cell := range p.Cells {
		s.keys.Write(append(slices.Clip(cell.Key), '\n'))
	}
	return s.Store.Run(ctx, p, r)
}

func TestARevokedKeyNeverReachesTheStoreAsACustomer(t *testing.T) {
	spy := &keySpy{Store: memory.New()}
	r := newReplica(t, spy, Config{Loopback: true})
	spend(visit("GET", "/", "secret-1"), 1, 0, r)
	r.call(204, "DELETE /v1/directory/shop/keys/secret-1", "")
	r.call(204, "PUT /v1/directory/shop/customers/in-a-field", `{"monthly":1}`)
	r.call(204, "PUT /v1/directory/shop/keys/secret-2", `{"customer":"in-a-field"}`)
	r.call(204, "DELETE /v1/directory/shop/customers/in-a-field", "")
	adjust := func(status int, limit, caller, more string) {
		t.Helper()
		r.call(status, "POST /v1/usage/adjust", fmt.Sprintf(`{"domain":"shop","limit":%q,"caller":%q,"add":1%s}`, limit, caller, more))
	}
	const override = `{"domain":"shop","limit":"month","caller":"secret-1","allow":5,"until":"2027-01-01T00:00:00Z"}`
	r.want(400, "POST /v1/overrides/set", override, "new_caller")
	adjust(400, "month", "secret-1", "")
	adjust(400, "month", "in-a", "")
	adjust(204, "month", "in-a-field", "")
	adjust(204, "hourly", "secret-1", "") // It is hashed.
	adjust(204, "banned", "2001:db8::/64", "")
	adjust(204, "month", "newcomer", `,"new_caller":true`)
	adjust(204, "month", "newcomer", "")
	r.want(200, "POST /v1/usage/show", `{"domain":"shop","caller":"newcomer"}`, `"caller":["newcomer"],"used":2`)
	r.call(200, "POST /v1/overrides/set", with(strings.Replace(override, "secret-1", "expected", 1), `"new_caller":true`))
	adjust(204, "month", "expected", "")
	for _, verb := range []string{"show", "reset"} {
		r.want(200, "POST /v1/usage/"+verb, `{"domain":"shop","caller":"secret-1"}`, `"limit":"hourly"`)
	}
	if seen := spy.keys.String() + r.call(200, "GET /v1/overrides?domain=shop", ""); strings.Contains(seen, "secret-") {
		t.Errorf("the store was told a key: %s", seen)
	}
}

func TestFindOverrides(t *testing.T) {
	r := local(t)
	const find = "POST /v1/overrides/find"
	for _, caller := range []string{"acme", "newco", "otherco"} {
		r.call(200, "POST /v1/overrides/block", forAnHour(caller, `,"limit":"month","new_caller":true`))
	}
	for query, want := range map[string]string{
		`"max":2`:                     "acme newco of 3",
		`"max":0`:                     "of 3",
		`"caller":"newco"`:            "newco of 1",
		`"caller":"secret-1","max":5`: "acme of 1", // A key stands for its customer.
		`"caller":"nobody"`:           "of 0",
		`"caller":""`:                 "of 0",
	} {
		var found FoundOverrides
		check(t, json.Unmarshal([]byte(r.call(200, find, with(`{"domain":"shop"}`, query))), &found))
		got := ""
		for _, override := range found.Overrides {
			got += override.Caller[0] + " "
		}
		if got += fmt.Sprint("of ", found.Total); got != want {
			t.Errorf("%s finds %q, want %q", query, got, want)
		}
	}
	r.want(400, find, `{"domain":"shop","max":-1}`, "max must be")
}

func TestOverrides(t *testing.T) {
	a, b := twoReplicas(t)
	const until, burst = `"until":"2026-10-24T12:30:00Z"`, `{"domain":"shop","limit":"burst","caller":"secret-1"}`
	for more, want := range map[string]string{
		until: "give allow", until + `,"allow":-1`: "from 0", until + `,"rate":1`: "not a bucket", `"allow":1`: "until must be",
	} {
		a.want(400, "POST /v1/overrides/set", with(shopCount, more), want)
	}
	a.call(200, "POST /v1/overrides/set", with(shopCount, until+`,"allow":2`))
	a.want(200, "POST /v1/overrides/set", with(burst, until+`,"rate":0.5`), digest("secret-1"))
	b.want(204, "POST /v1/overrides/remove", burst, "")
	b.want(404, "POST /v1/overrides/remove", burst, "no override")
	b.want(200, "GET /v1/overrides?domain=shop", "", `{"overrides":[{"domain":"shop","limit":"month","caller":["acme"],"allow":2,`+until+`}]}`)
	b.want(200, "POST /v1/usage/show", shopCount, `"allow":2,"overridden":true`)
	spend(visit("GET", "/", "secret-1"), 2, 1, a, b)

	b.later.Add(int64(30 * time.Minute))
	b.want(200, "GET /v1/overrides?domain=shop", "", `{"overrides":[]}`)
	b.catchUp()
	b.check(visit("GET", "/", "secret-1"), true)
}

func TestAnExportImportsAsItIs(t *testing.T) {
	old := onRedis(t, testbed.Redis(t))
	spend(visit("POST", "/exports", "secret-1"), 1, 0, old)
	spend(visit("GET", "/search", ""), 2, 1, old)
	spend(describe("user", "secret-2", ""), 4, 0, old)
	spend(describe("everyone", "1", ""), 1, 0, old)
	spend(pair, 2, 0, old)
	old.call(204, "POST /v1/usage/adjust", `{"domain":"shop","limit":"month","caller":"=HYPERLINK(\"a\",\u001b)","add":1,"new_caller":true}`)
	for _, format := range []string{"csv", "jsonl"} {
		export := "GET /v1/usage/export?domain=shop&format=" + format
		text, fresh := old.call(200, export, ""), local(t)
		fresh.want(200, "POST /v1/usage/import?domain=shop&new_callers&dry_run", text, `"ended":0,"dry_run":true`)
		fresh.want(200, "POST /v1/usage/show", shopCount, `"used":0`)
		for range 2 {
			fresh.call(200, "POST /v1/usage/import?domain=shop&new_callers", text)
			if got := fresh.call(200, export, ""); got != text || strings.ContainsAny(text, "\x1b") || strings.Contains(text, ",=") || strings.Contains(text, "secret-") {
				t.Errorf("exported:\n%s\nand then:\n%s", text, got)
			}
		}
		spend(describe("user", "secret-2", ""), 6, 1, fresh)
		spend(pair, 3, 1, fresh)
	}
}

func TestImportChecksEveryRowFirst(t *testing.T) {
	r := local(t)
	const call, good = "POST /v1/usage/import?domain=shop", "limit,caller,used,reset_at\nmonth,acme,40,\n\n"
	for row, want := range map[string]string{
		"moth,a,1,\n":                      "line 4: shop has no limit",
		"month,acne,1,\n":                  "line 4: month counts per key.customer, and no row of keys",
		"month,a,many,\n":                  "line 4: used must be",
		"month,a,-1,\n":                    "line 4: used must be",
		"month,acme,1,\n":                  "line 4: line 2 has the same",
		"pairs,a,1,\n":                     "line 4: pairs counts per",
		"month,a,1,2026-12-01T00:00:00Z\n": "line 4: the present window",
		"month,a,1,":                       "line 4: the input stops in mid-line",
	} {
		r.want(400, call, good+row, want)
	}
	r.want(400, call+"&add", "limit,kind,caller,used\nmonth,,b,5\nmonth,window,b,5\n", "line 3: line 2 has the same")
	r.want(400, call+"&dryrun", good, "the query may have")
	r.want(200, "POST /v1/usage/show", shopCount, `"used":0`)
	r.want(400, call+"&add", good, "not_whole")
	for range 2 {
		r.want(200, call+"&add&whole", good+"month,a,1,2026-10-01T00:00:00Z\n", `{"imported":1,"ended":1}`)
	}
	r.want(200, "POST /v1/usage/show", shopCount, `"used":80`)
}

func TestImportWaitsForTheDirectory(t *testing.T) {
	r := local(t)
	r.Directory.Attach(map[string]*directory.Directory{"shop": directory.New([]directory.Schema{{Name: "unsynced"}})})
	r.want(503, "POST /v1/usage/import?domain=shop", "limit,caller,used\nmonth,acme,40\n", "not_ready")
}

func TestALargeImportIsCheckedWholeAndExportedInOrder(t *testing.T) {
	r := local(t)
	const call, rows = "POST /v1/usage/import?domain=shop&new_callers", 40_000
	var upload strings.Builder
	upload.WriteString("limit,caller,used\n")
	for i := range rows {
		fmt.Fprintf(&upload, "month,caller-%040d,1\n", rows-i)
	}
	export := func() []string {
		lines := strings.Split(r.call(200, "GET /v1/usage/export?domain=shop", ""), "\n")
		return lines[1 : len(lines)-1]
	}

	r.want(400, call, upload.String()+"moth,a,1\n", "line 40002: shop has no limit")
	if got := export(); len(got) != 0 {
		t.Fatalf("a bad import set %d counts", len(got))
	}
	r.want(200, call, upload.String(), `"imported":40000`)
	if got := export(); len(got) != rows || !slices.IsSorted(got) {
		t.Errorf("the export has %d rows, or is out of order", len(got))
	}
}
