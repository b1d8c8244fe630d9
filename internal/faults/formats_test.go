//go:build unix

package faults_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/planner"
	"github.com/turnike/turnike/internal/store/redis"
	"github.com/turnike/turnike/internal/testbed"
	"github.com/turnike/turnike/internal/testbed/testpolicy"
	"github.com/turnike/turnike/internal/textio"
)

// The first release wrote the fixtures. redis.txt is what its Redis held after one live row and four requests:
//
//  1. The first ended, and named its cart "cart-1".
//  2. The second failed, and was settled with settled-ticket.txt.
//  3. The third still runs, and has receipt.txt.
//  4. The fourth still runs, and has ticket.txt.
const (
	fixtureDir = "../../testdata/formats/v1/"
	// fixtureMillis is the time at which the fixtures were written, and upgradeMillis the time of every call here.
	fixtureMillis = 1_800_000_000_000
	upgradeMillis = fixtureMillis + 1
	// fixtureRemaining is what each limit had left.
	fixtureRemaining = "month=97 sliding=96 day=96 burst=97 running=98 carts=97"
)

func fixture(t *testing.T, name string) string {
	text := must(textio.ReadFile(fixtureDir + name))(t)
	return strings.TrimSpace(text)
}

// splitQuoted splits a line such as `"SET" "key" "1"` into its unquoted strings.
func splitQuoted(t *testing.T, line string) []string {
	var parts []string
	rest := strings.TrimSpace(line)
	for rest != "" {
		quoted := must(strconv.QuotedPrefix(rest))(t)
		parts = append(parts, must(strconv.Unquote(quoted))(t))
		rest = strings.TrimSpace(rest[len(quoted):])
	}
	return parts
}

// upgraded is today's code, with the fixtures' policy, on a Redis that another version has written to.
type upgraded struct {
	t      *testing.T
	redis  *testbed.RedisServer
	rows   *replica.Replica
	engine *engine.Engine
}

// upgrade fills a new Redis by running commands, in the form of redis.txt, and then starts today's code on it.
func upgrade(t *testing.T, commands string) upgraded {
	server := testbed.StartRedis(t)
	for line := range strings.Lines(commands) {
		server.Do(splitQuoted(t, line)...)
	}
	store := must(redis.Open(redis.Config{URL: server.URL + longRedisTimeout}))(t)
	t.Cleanup(func() { check(t, store.Close()) })
	shop := must(planner.Parse("policy.yaml", []byte(fixture(t, "policy.yaml"))))(t)

	rows := replica.New(replica.Config{Store: store, Log: zap.NewNop()})
	t.Cleanup(rows.Close)
	rows.Attach(map[string]*directory.Directory{"shop": shop.Directory()})
	check(t, rows.Refresh(t.Context()))

	limiter := must(engine.New(engine.Config{Store: store, Planners: []engine.Planner{shop}}))(t)
	return upgraded{t: t, redis: server, rows: rows, engine: limiter}
}

// fixtureRequest returns a request from the fixtures' caller.
func fixtureRequest() *model.Request {
	return &model.Request{
		Domain:  "shop",
		Method:  "GET",
		Path:    "/",
		Address: netip.MustParseAddr("2001:db8::1"),
		Headers: model.Headers{{Name: "authorization", Value: "Bearer key-1"}},
	}
}

func (u upgraded) decide(request *model.Request) *model.Decision {
	decision := new(model.Decision)
	check(u.t, u.engine.Decide(u.t.Context(), request, upgradeMillis, decision))
	return decision
}

// expectRemaining checks what the fixtures' caller has left of each limit.
func (u upgraded) expectRemaining(want string) {
	u.t.Helper()
	peek := fixtureRequest()
	peek.Peek = true
	var limits []string
	for _, limit := range u.decide(peek).Limits {
		limits = append(limits, fmt.Sprintf("%s=%d", limit.Name, limit.Remaining))
	}
	if got := strings.Join(limits, " "); got != want {
		u.t.Errorf("what is left is %s, want %s", got, want)
	}
}

// settleByReport settles a request that failed, with an end report such as generated Envoy config sends.
func (u upgraded) settleByReport(reportVersion, receipt string) error {
	report := model.Descriptor{Entries: []model.Entry{
		{Key: "turnike.report", Value: reportVersion},
		{Key: "receipt", Value: receipt},
		{Key: "code", Value: "500"},
		{Key: "details", Value: "via_upstream"},
	}}
	shop := testpolicy.Domain(u.t, u.engine, "shop")
	var call descriptors.Call
	if err := call.ReadRLS(new(descriptors.Wirings), shop.Planner.Needs(), []model.Descriptor{report}); err != nil {
		return err
	}
	return shop.Settle(u.t.Context(), call.Receipt, &call.Outcome, upgradeMillis)
}

// settleByTicket settles a request that failed, as the HTTP API does.
func (u upgraded) settleByTicket(ticket string) error {
	return u.engine.SettleTicket(u.t.Context(), ticket, &model.Outcome{Status: 500}, upgradeMillis)
}

// dump returns the names and contents of the keys that have a prefix, as one string to compare.
func (u upgraded) dump(keyPrefix string) string {
	const script = `
		local keys = redis.call('KEYS', ARGV[1])
		table.sort(keys)
		for i, key in ipairs(keys) do
			keys[i] = key .. redis.call('DUMP', key)
		end
		return table.concat(keys)`
	return must(u.redis.Do("EVAL", script, "0", keyPrefix+"*").ToString())(u.t)
}

func TestWhatVersion1LeftCarriesOn(t *testing.T) {
	u := upgrade(t, fixture(t, "redis.txt"))
	check(t, u.rows.Ready())
	u.expectRemaining(fixtureRemaining)

	check(t, u.settleByTicket(fixture(t, "settled-ticket.txt")))
	u.expectRemaining(fixtureRemaining)

	check(t, u.settleByReport("v1", fixture(t, "receipt.txt")))
	u.expectRemaining("month=98 sliding=96 day=96 burst=98 running=99 carts=98")

	check(t, u.settleByTicket(fixture(t, "ticket.txt")))
	u.expectRemaining("month=99 sliding=96 day=96 burst=99 running=100 carts=99")

	check(t, testpolicy.Domain(t, u.engine, "shop").Release(t.Context(), "", "cart-1", upgradeMillis))
	u.expectRemaining("month=99 sliding=96 day=96 burst=99 running=100 carts=100")
}

// withNextVersion returns a receipt or a ticket with its first byte, which is its version, raised by one.
func withNextVersion(t *testing.T, encoding *base64.Encoding, encoded string) string {
	data := must(encoding.DecodeString(encoded))(t)
	data[0]++
	return encoding.EncodeToString(data)
}

func expectInputError(t *testing.T, err error, want string) {
	t.Helper()
	_, isInputError := errors.AsType[model.InputError](err)
	if !isInputError || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestANewerReceiptOrTicketChangesNothing(t *testing.T) {
	u := upgrade(t, fixture(t, "redis.txt"))
	receipt := fixture(t, "receipt.txt")
	newerReceipt := withNextVersion(t, base64.RawStdEncoding, receipt)
	newerTicket := withNextVersion(t, base64.RawURLEncoding, fixture(t, "ticket.txt"))

	expectInputError(t, u.settleByReport("v1", newerReceipt), "from a newer Turnike")
	expectInputError(t, u.settleByReport("v2", receipt), `has the version "v2"`)
	expectInputError(t, u.settleByTicket(newerTicket), "from a newer version")
	u.expectRemaining(fixtureRemaining)
}

func TestAnotherVersionsKeysAreNeitherReadNorChanged(t *testing.T) {
	u := upgrade(t, strings.ReplaceAll(fixture(t, "redis.txt"), `"tk1:`, `"tk2:`))
	before := u.dump("tk2:")
	if u.rows.Ready() == nil {
		t.Error("rows under another version's keys are taken for loaded")
	}

	check(t, u.rows.Init(t.Context(), "shop"))
	check(t, u.rows.Put(t.Context(), "shop", "keys", replica.Input{ID: "key-1", Fields: []byte(`{"customer":"acme"}`)}))
	u.decide(fixtureRequest())
	u.expectRemaining("month=99 sliding=99 day=99 burst=99 running=99 carts=99")
	if before == "" || u.dump("tk2:") != before {
		t.Error("another version's keys were changed")
	}
}

func TestACountWithAnExtraFieldIsNeitherReadNorChanged(t *testing.T) {
	u := upgrade(t, fixture(t, "redis.txt"))
	for _, limit := range []string{"month", "sliding", "day", "burst"} {
		key := must(u.redis.Do("KEYS", "*}:"+limit+":*").AsStrSlice())(t)[0]
		original := must(u.redis.Do("GET", key).ToString())(t)
		u.redis.Do("SET", key, original+" 1")
		before := u.dump("tk1:")

		outage := u.decide(fixtureRequest()).StoreErr
		if !strings.Contains(fmt.Sprint(outage), key) {
			t.Errorf("with %s in another form, the outage is %v", key, outage)
		}
		if u.dump("tk1:") != before {
			t.Errorf("with %s in another form, something was charged", key)
		}
		u.redis.Do("SET", key, original)
	}
}
