package main

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/turnike/turnike/internal/testbed"
)

func TestARenameKeepsCountsAndBlocksAcrossRestarts(t *testing.T) {
	t.Parallel()
	const text = `domain: shop
limits:
  - {name: quota, per: bearer, allow: 3/year}
  - {name: burst, per: bearer, allow: 100/second}
`
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	for _, store := range []string{"file:" + t.TempDir(), testbed.Redis(t) + "?timeout=20s"} {
		policy := fileWith(t, "shop.yaml", text)
		flags := []string{"--policy=" + policy, "--store=" + store, "--drain=0s"}
		r := startReplica(t, flags...)
		expectIn(t, r.decide("k"), `"remaining":2,`)
		const block = `{"domain":"shop","limit":"burst","caller":"bad","allow":0,"until":"2100-01-01T00:00:00Z"}`
		expectIn(t, r.call("/v1/overrides/set", block), "200 ")

		rewrite(t, policy, edit("quota", "yearly"))
		r.Signal(syscall.SIGHUP)
		r.AwaitLog("the edit is held back")
		expectIn(t, r.decide("k"), `"quota"`, `"remaining":1,`)
		r.Signal(syscall.SIGTERM)
		r.AwaitCleanEnd()

		for name, remedy := range map[string]string{"quota": "`was: quota`", "burst": "the overrides of `burst` end"} {
			rewrite(t, policy, edit(name, "other"))
			args := append([]string{"serve", "--grpc-addr=127.0.0.1:0", "--http-addr=127.0.0.1:0"}, flags...)
			process := testbed.Start(t, exec.Command("turnike", args...))
			if process.ExitCode() != 1 {
				t.Fatalf("renaming %s: %s", name, process.Log())
			}
			expectIn(t, process.Log(), "the edit is held back", remedy)
		}

		rewrite(t, policy, edit("quota", "yearly, was: quota, zone: Etc/UTC", "burst", "rate, was: burst"))
		r = startReplica(t, flags...)
		expectIn(t, r.decide("k"), `"yearly"`, `"remaining":0,`)
		expectIn(t, r.call("/v1/overrides?domain=shop", ""), `"limit":"rate"`)
		if answer := r.decide("bad"); !strings.Contains(answer, `"allowed":false`) || strings.Contains(answer, "retry-after") {
			t.Errorf("the blocked caller gets %s", answer)
		}
	}
}

func TestAnEditThatCameInAnOutageYieldsToReplicasWithoutIt(t *testing.T) {
	t.Parallel()
	redis := testbed.StartRedis(t)
	old := startReplica(t, "--store", redis.URL+"?timeout=20s", "--drain=0s", "--policy", policyAllowing(t, "3 / year"))
	expectIn(t, old.decide("k"), `"remaining":2,`)

	redis.Freeze()
	edited := startReplica(t, "--store", redis.URL, "--policy", policyAllowing(t, "3 / month"))
	redis.Thaw()
	testbed.Await(t, "the edited replica yields", func() bool {
		return strings.Contains(edited.call("/readyz", ""), "an edit that loses counts")
	})

	old.Kill()
	testbed.Await(t, "the last replica serves", func() bool { return edited.healthcheck(true) == nil })
}

func TestAStartIsRefusedWithAShrunkenDirectoryFile(t *testing.T) {
	t.Parallel()
	policy := fileWith(t, "shop.yaml", "domain: shop\ntables: {banned: {}}\n"+
		"limits: {name: ban, when: 'has(banned[host].id)', deny: true}")
	rows := fileWith(t, "rows.yaml", "banned:\n  a:\n  b:\n  c:\n")
	flags := []string{"--policy=" + policy, "--directory=" + rows, "--store=file:" + t.TempDir()}
	r := startReplica(t, flags...)
	r.Signal(syscall.SIGTERM)
	r.AwaitCleanEnd()

	rewrite(t, rows, "banned:\n  a:\n")
	args := append([]string{"serve", "--grpc-addr=127.0.0.1:0", "--http-addr=127.0.0.1:0"}, flags...)
	process := testbed.Start(t, exec.Command("turnike", args...))
	if process.ExitCode() != 1 {
		t.Fatal(process.Log())
	}
	expectIn(t, process.Log(), "banned was in 3 rows and is now in 1")
}
