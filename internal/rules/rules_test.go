package rules

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const shop = `domain: shop
tables:
  accounts: {fields: {plan: string}}
limits:
  - {name: per-ip, per: ip, allow: 60/minute}
`

func TestReload(t *testing.T) {
	const one, two, broken = "accounts: {a: {plan: p}}", "accounts: {a: {plan: p}, b: {}}", "accounts: ["
	edited, renamedField := strings.Replace(shop, "60", "600", 1), strings.Replace(shop, "plan", "tier", 1)
	for name, c := range map[string]struct {
		policy, rows string
		// want says what is in use afterwards, and wantErr names the file that is reported.
		want, wantErr string
	}{
		"the policy":                          {edited, "", "new policy, accounts: 1, not read", ""},
		"nothing":                             {"", "", "old policy, accounts: 1, not read", ""},
		"the rows":                            {"", two, "old policy, accounts: 2, read", ""},
		"a table's fields":                    {strings.Replace(shop, "string", "string, n: int", 1), "", "new policy, accounts: 1, read", ""},
		"a field's name, in both":             {renamedField, "accounts: {a: {tier: p}}", "new policy, accounts: 1, read", ""},
		"a field's name, in the policy alone": {renamedField, "", "as it was", "rows.yaml"},
		"a broken policy":                     {"domain: [", "", "as it was", "shop.yaml"},
		"broken rows":                         {"", broken, "as it was", "rows.yaml"},
		"a broken policy and good rows":       {"domain: [", two, "old policy, accounts: 2, read", "shop.yaml"},
		"a good policy and broken rows":       {edited, broken, "new policy, accounts: 1, not read", "rows.yaml"},
		"new fields and broken rows":          {renamedField, broken, "as it was", "rows.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write := func(name, text string) string {
				if text != "" {
					if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
						t.Fatal(err)
					}
				}
				return filepath.Join(dir, name)
			}
			paths := Paths{Policy: []string{write("shop.yaml", shop)}, Directory: []string{"shop=" + write("rows.yaml", "# The first.\n"+one)}}
			old, err := paths.Load()
			if err != nil {
				t.Fatal(err)
			}
			write("shop.yaml", c.policy)
			write("rows.yaml", c.rows)
			next, err := paths.Reload(old)

			got, before := "as it was", old.Policies[0]
			if next != nil {
				p := next.Policies[0]
				got = fmt.Sprintf("%s policy, %s, %s", pick(p.Hash == before.Hash, "old", "new"), p.RowCounts(), pick(&next.rows[0] == &old.rows[0], "not read", "read"))
			}
			if got != c.want || (err == nil) != (c.wantErr == "") || !strings.Contains(fmt.Sprint(err), c.wantErr) {
				t.Errorf("got %q and %v; want %q and %q", got, err, c.want, c.wantErr)
			}
			if before.RowCounts() != "accounts: 1" {
				t.Errorf("the set in use changed to %s", before.RowCounts())
			}
		})
	}
}

func pick(first bool, a, b string) string {
	if first {
		return a
	}
	return b
}

// The watcher tries again only if it finds the system's error.
func TestAnUnreadableDirectoryGivesTheSystemsError(t *testing.T) {
	for _, next := range []string{shop, "domain: ["} {
		dir := t.TempDir()
		policy, rows := filepath.Join(dir, "shop.yaml"), filepath.Join(dir, "rows.yaml")
		err := errors.Join(os.WriteFile(policy, []byte(shop), 0o600), os.WriteFile(rows, []byte("accounts: {}"), 0o600))
		paths := Paths{Policy: []string{policy}, Directory: []string{rows}}
		old, loadErr := paths.Load()
		if err := errors.Join(err, loadErr, os.WriteFile(policy, []byte(next), 0o600), os.Remove(rows), os.Symlink(rows, rows)); err != nil {
			t.Fatal(err)
		}
		if _, err := paths.Reload(old); !errors.Is(err, syscall.ELOOP) {
			t.Errorf("the error is %v", err)
		}
	}
}
