package policy_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/store/memory"
)

const (
	keyedCall  = "GET /a | authorization: Bearer k | who: ada"
	planTables = `
tables:
  keys: {secret: true, fields: {org: string}}
  orgs: {fields: {plan: string}}
  plans: {fields: {n: int, gap: int, price: int, limited: bool}}
let:
  key: keys[bearer]
  plan: plans[orgs[key.org].plan]
  limited: plan.limited
`
	misspeltPlan = "{keys: {k: {org: acme}}, orgs: {acme: {plan: Free}}, plans: {free: {n: 1}}}"
)

// checkFileRows returns what the policy has against the rows of its directory file.
func (l *timeline) checkFileRows() (mistakes string) {
	dir := l.policy.Directory()
	for _, table := range dir.Tables {
		for row := range table.FileRows() {
			if err := dir.RowChecker(table)(row); err != nil {
				mistakes += err.Error()
			}
		}
	}
	return mistakes
}

func TestAMissingRowSwitchesNoLimitOff(t *testing.T) {
	for _, limit := range []string{
		`allow: "plan.?n / hour"`,
		`allow: plan.n / hour`,
		`allow: "plan.?n / hour", outage: pass`,
		`bucket: {rate: "plan.?n", burst: 1}`,
		`concurrent: "plan.?n"`,
		`cooldown: plan.gap`,
		`cost: plan.price, allow: 1/hour`,
		`per: "plan.?n", allow: 1/hour`,
		`when: limited, allow: 1/hour`,
		`when: "has(key.id) && plan.n > 0", allow: 1/hour`,
	} {
		t.Run(limit, func(t *testing.T) {
			l := start(t, planTables+"limits: {name: a, "+limit+"}", misspeltPlan)
			l.refuses(1, keyedCall, "unavailable").says("status", "503")
			if notes := l.last.Notes; len(notes) != 1 || notes[0].Kind != model.NoteRowMissing {
				t.Errorf("the notes are %+v", notes)
			}
			if got := l.checkFileRows(); !strings.HasPrefix(got, `orgs["acme"]: its plan "Free" is not in plans`) {
				t.Errorf("the check says %q", got)
			}
		})
	}
}

func TestAPolicyCanTestForAMissingRow(t *testing.T) {
	for _, limit := range []string{
		`when: has(plan.id), allow: "plan.?n / hour"`,
		`when: "plan.?limited.orValue(false)", allow: 1/hour`,
		`when: "plan.?n.hasValue()", allow: 1/hour`,
		`when: "limited && key.org == 'other' && has(plan.id)", allow: 1/hour`,
		`allow: "plans[?orgs[key.org].plan].n / hour"`,
		`allow: "plan.or(plans['free']).?gap / hour"`,
	} {
		t.Run(limit, func(t *testing.T) {
			l := start(t, planTables+"limits: {name: a, "+limit+"}", misspeltPlan).admits(3, keyedCall)
			if got := l.checkFileRows(); got != "" {
				t.Errorf("the check says %q", got)
			}
		})
	}
}

func TestADenialAnswersForAMissingRow(t *testing.T) {
	l := start(t, planTables+`limits: [{name: a, allow: "plan.?n / hour"}, {name: no-plan, when: "!has(plan.id)", deny: true}]`, misspeltPlan)
	if got := l.refuses(1, keyedCall, "no-plan").checkFileRows(); got != "" {
		t.Errorf("the check says %q", got)
	}
}

func TestASyncRefusesRowsThatPointAtNoRow(t *testing.T) {
	l := start(t, planTables+`limits: {name: a, when: has(key.id), allow: "plan.?n / hour"}`)
	rows := replica.New(replica.Config{Store: memory.New()})
	t.Cleanup(rows.Close)
	rows.Attach(map[string]*directory.Directory{"test": l.policy.Directory()})
	sync := func(table, id, fields string) error {
		input := func(yield func(replica.Input, error) bool) {
			yield(replica.Input{Line: 1, ID: id, Fields: []byte(fields)}, nil)
		}
		_, err := rows.Sync(t.Context(), "test", table, input, replica.SyncOptions{})
		return err
	}

	l.must(sync("orgs", "acme", `{"plan":"Free"}`)) // The plans are not loaded yet.
	l.must(sync("plans", "free", `{"n":1}`))
	l.must(sync("keys", "k", `{"org":"acme"}`)) // It is not the key that is wrong.
	for fields, want := range map[string]string{`{"plan":"Free"}`: `"Free" is not in plans`, `{}`: "it has no plan"} {
		if err := sync("orgs", "acme", fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", fields, err)
		}
		err := rows.Put(t.Context(), "test", "orgs", replica.Input{ID: "acme", Fields: []byte(fields)})
		if !errors.Is(err, replica.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("a put of %s: got %v", fields, err)
		}
	}
	l.must(sync("orgs", "acme", `{"plan":"free"}`))
	l.must(rows.Put(t.Context(), "test", "orgs", replica.Input{ID: "other", Fields: []byte(`{"plan":"free"}`)}))
	l.allows(1, keyedCall, "a")
}

func TestAFactThatIsNotSentTakesNothingElseWithIt(t *testing.T) {
	const strangers = "{name: strangers, per: ip, allow: 3/hour}"
	for _, c := range []struct {
		limits    string
		admitted  int
		refusedBy string
	}{
		{`{first: [{name: a, when: "headers.who != ''", allow: 9/hour}, ` + strangers + `]}`, 3, "strangers"},
		{`{first: [{name: a, per: "headers.?who", allow: 9/hour, outage: pass}, ` + strangers + `]}`, 3, "strangers"},
		{`{first: [{name: a, per: "headers.?who", allow: 9/hour, outage: refuse}, ` + strangers + `]}`, 0, "unavailable"},
		{`{first: [{name: a, route: /a, deny: true}, ` + strangers + `]}`, 0, "unavailable"},
		{`{first: [{name: a, route: /a, allow: 9/hour}, {name: b, deny: true}]}`, 0, "unavailable"},
		{`[{name: a, per: [ip, headers.who], allow: 2/hour}, ` + strangers + `]`, 2, "a"},
		{`[{name: a, concurrent: 2}, ` + strangers + `]`, 2, "a"},
		{`[{name: a, route: /a, allow: 9/hour}, ` + strangers + `]`, 0, "unavailable"},
		{`[{name: a, route: /a, allow: 0/hour, outage: pass}, ` + strangers + `]`, 3, "strangers"},
		{`[{name: a, route: /a, allow: 0/hour, shadow: true}, ` + strangers + `]`, 3, "strangers"},
		{`[{route: /a, limits: {name: a, when: "ip.within('10.0.0.0/8')", deny: true}}, ` + strangers + `]`, 3, "strangers"},
		{`{name: a, allow: 1/hour, otherwise: [{name: b, allow: 9/hour}, {name: c, route: /a, allow: 0/hour}]}`, 1, "a"},
	} {
		t.Run(c.limits, func(t *testing.T) {
			l := start(t, "limits: "+c.limits)
			for i := range c.admitted + 1 {
				req := request("GET /a")
				req.Method, req.Path, req.Proxy = "", "", &model.Proxy{Facts: []model.Fact{{Kind: model.FactAddress}}}
				if l.decide(req).Allowed != (i < c.admitted) {
					t.Fatalf("request %d got %+v", i, l.last)
				}
			}
			if l.last.RefusedBy != c.refusedBy {
				t.Errorf("got %+v", l.last)
			}
		})
	}
}

func TestADenialOrABlockHoldsWhileATableIsNotLoaded(t *testing.T) {
	const known = `{first: [{name: a, when: has(key.id), per: %s, allow: 9/hour}, {name: strangers, per: ip, allow: 2/hour}]}`
	for _, c := range []struct {
		limits, blocked string
		admitted        int
		refusedBy       string
	}{
		{`{name: a, when: limited, deny: true}`, "", 0, "unavailable"},
		{`{name: a, per: ip, bucket: {rate: plan.n, burst: 5}, outage: pass}`, "a:198.51.100.7", 0, "unavailable"},
		{fmt.Sprintf(known, "ip"), "a:198.51.100.7", 0, "unavailable"},
		{fmt.Sprintf(known, "key.org"), "a:acme", 0, "unavailable"},
		{fmt.Sprintf(known, "ip"), "a:192.0.2.1", 2, "strangers"},
		{fmt.Sprintf(known, "key.org"), "", 2, "strangers"},
	} {
		t.Run(c.limits+c.blocked, func(t *testing.T) {
			l := start(t, planTables+"limits: "+c.limits)
			rows := replica.New(replica.Config{Store: memory.New()})
			t.Cleanup(rows.Close)
			rows.Attach(map[string]*directory.Directory{"test": l.policy.Directory()})
			if c.blocked != "" {
				l.must(rows.Put(t.Context(), "test", directory.OverridesTable, replica.Input{ID: c.blocked, Fields: []byte(`{"allow":0}`)}))
			}
			l.allows(c.admitted, keyedCall, c.refusedBy)
		})
	}
}

// Each of these limits admits 2 requests of the one caller at most, and none says what to do without a row or a fact.
// The fields that stay are those whose absence the text does allow for.
func TestRemovingARowAFieldOrAFactAdmitsNoMore(t *testing.T) {
	limits := []string{
		`allow: "plan.?n / hour"`,
		`per: key.org, allow: "plan.?n / hour"`,
		`per: [headers.who, ip], allow: 2/hour`,
		`per: "plan.?n", allow: 2/hour`,
		`route: /a, per: ip, allow: 2/hour`,
		`when: "headers.who == 'ada'", allow: 2/hour`,
		`bucket: {rate: "plan.?n", burst: "plan.?n"}`,
		`concurrent: "plan.?n"`,
		`cooldown: plan.gap`,
		`cost: plan.price, allow: 2/hour`,
		`when: "method == 'GET'", deny: true`,
	}
	random := rand.New(rand.NewPCG(1, 2))
	names := 0
	var rule func(depth int) string
	rule = func(depth int) string {
		names++
		own := fmt.Sprintf("name: l%d, %s", names, limits[random.IntN(len(limits))])
		switch shape := random.IntN(4); {
		case depth == 0 || shape == 0:
			return "{" + own + "}"
		case shape == 1:
			return "{first: [{host: api.example.com, limits: " + rule(depth-1) + "}, " + rule(depth-1) + "]}"
		case shape == 2:
			return "{limits: [" + rule(depth-1) + ", " + rule(depth-1) + "]}"
		default:
			return `{when: "headers.who != ''", limits: ` + rule(depth-1) + "}"
		}
	}

	for range 300 {
		rows := map[string]map[string]map[string]any{
			"keys":  {"k": {"org": "acme"}},
			"orgs":  {"acme": {"plan": "free"}},
			"plans": {"free": {"n": 2, "gap": 60, "price": 1}},
		}
		switch table := []string{"keys", "orgs", "plans"}[random.IntN(3)]; random.IntN(3) {
		case 0:
			clear(rows[table])
		case 1:
			delete(rows["keys"]["k"], []string{"org", ""}[random.IntN(2)])
			delete(rows["orgs"]["acme"], []string{"plan", ""}[random.IntN(2)])
		}
		directoryText, err := json.Marshal(rows)
		if err != nil {
			t.Fatal(err)
		}

		text := planTables + "limits: " + rule(2)
		l := start(t, text, string(directoryText))
		sent := slices.DeleteFunc(slices.Clone(l.policy.Needs().Facts), func(model.Fact) bool { return random.IntN(5) == 0 })
		admitted := 0
		for range 5 {
			req := request(keyedCall + " | host api.example.com")
			req.Proxy = &model.Proxy{Facts: sent}
			if l.decide(req).Allowed {
				admitted++
			}
		}
		if admitted > 2 {
			t.Fatalf("%d were admitted by\n%s\nwith the rows %s and the facts %v", admitted, text, directoryText, sent)
		}
	}
}
