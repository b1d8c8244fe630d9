package rowcheck

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
)

const (
	tables = `
domain: test
tables:
  keys: {secret: true, fields: {org: string, plan: string, staff: bool}}
  orgs: {fields: {plan: string}}
  plans: {fields: {n: int, limited: bool}}
let:
  key: keys[bearer]
  plan: plans[orgs[key.org].plan]
  own: plans[key.plan]
limits: `
	rows = `
keys:
  sound: {org: acme, plan: free}
  empty: {}
  staff: {staff: true}
  lost: {org: gone, plan: free}
  lost-staff: {org: gone, plan: gone, staff: true}
  misspelt: {org: acme, plan: Free}
  of-a-misspelt-org: {org: typo, plan: free}
orgs: {acme: {plan: free}, typo: {plan: Free}, planless: {}}
plans: {free: {n: 1, limited: true}}
`
)

func load(t *testing.T, limits string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("test.yaml", []byte(tables+limits))
	if err != nil {
		t.Fatal(err, limits)
	}
	path := filepath.Join(t.TempDir(), "directory.yaml")
	if err := os.WriteFile(path, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := directory.LoadFile(path, p.Directory()); err != nil {
		t.Fatal(err)
	}
	return p
}

// allEntries is pruner.prune, but leaves nothing out.
func allEntries(list *policy.RuleList, hasFallback bool) []entry {
	var entries []entry
	for i := range list.Rules {
		rule := entry{Rule: &list.Rules[i], inFirst: list.First}
		rule.hasFallback = hasFallback || list.First && i < len(list.Rules)-1
		rule.inner = allEntries(&rule.Inner, rule.hasFallback)
		entries = append(entries, rule)
	}
	return entries
}

// randomRule returns a limit or a block, whose names start with name.
func randomRule(random *rand.Rand, name string, depth int, needsWhen bool) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	when := fmt.Sprintf("when: %q, ", pick("key.staff", "!key.staff", "has(key.org)", "plan.limited", "!has(plan.id)",
		"key.plan in plans", "method == 'GET'", "own.n > 0"))
	if !needsWhen && random.IntN(2) == 0 {
		when = ""
	}

	if depth == 0 {
		return "{" + when + "name: " + name + ", " + pick(`per: ip, allow: 5/hour`, `per: key.org, allow: 7/hour`,
			`allow: "plan.?n / hour"`, `allow: "own.n / hour"`, `per: "own.?n", allow: 1/hour`, `cooldown: plan.n`,
			`per: ["key.?org", "plan.?n"], allow: 1/hour`, `cost: own.n, allow: 9/hour`, `cost: own.n, allow: 0/hour`,
			`allow: "plans[?key.plan].n / hour"`, `route: /a, deny: true`) + "}"
	}
	kind := pick("first", "limits")
	var inner []string
	for i := range 3 {
		inner = append(inner, randomRule(random, fmt.Sprint(name, i), random.IntN(depth), kind == "first" && i < 2))
	}
	return "{" + when + kind + ": [" + strings.Join(inner, ", ") + "]}"
}

func TestTheCheckFindsWhatAWalkOfEveryRuleFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	mistakes := 0
	for range 300 {
		limits := randomRule(random, "l", 2, false)
		p := load(t, limits)
		for _, table := range p.Directory().Tables {
			check := New(p, table)
			for row := range table.FileRows() {
				full := walk{table: table, row: row, frame: p.Env.RowFrames(table)(row)}
				want := full.check(allEntries(&p.Rules, false))
				if got := check(row); fmt.Sprint(got) != fmt.Sprint(want) {
					t.Fatalf("with %s\ngot  %v\nwant %v", limits, got, want)
				}
				if want != nil {
					mistakes++
				}
			}
		}
	}
	if mistakes < 300 {
		t.Errorf("the policies found only %d mistakes", mistakes)
	}
}

func TestLimitsThatReadRowsAlikeAreTriedOnce(t *testing.T) {
	var limits strings.Builder
	for i := 1; i <= 50; i++ {
		fmt.Fprintf(&limits, "\n- {name: a%d, route: /a%[1]d, per: key.org, allow: %[1]d/hour}", i)
		fmt.Fprintf(&limits, "\n- {name: b%d, route: /b%[1]d, when: plan.limited, allow: %[1]d/hour}", i)
	}
	p := load(t, limits.String())
	pruner := pruner{table: p.Directory().Tables[0], references: map[expr.Reference]bool{}}
	if kept := pruner.prune(&p.Rules, false); len(kept) != 1 {
		t.Errorf("%d rules are left, want 1", len(kept))
	}
}
