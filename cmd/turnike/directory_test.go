package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/testbed"
)

const planPolicy = `domain: shop
tables:
  keys: {secret: true, fields: {plan: string}}
  plans: {fields: {yearly: int}}
let:
  key: keys[bearer]
limits:
  - {name: quota, when: has(key.id), per: key.id, allow: "plans[key.plan].?yearly / year"}
  - {name: everyone, per: ip, allow: 1000/year}
`

// runToFailure returns the output of a command that must exit with 1.
func runToFailure(t *testing.T, args ...string) string {
	t.Helper()
	process := testbed.Start(t, exec.Command("turnike", args...))
	if code := process.ExitCode(); code != 1 {
		t.Fatalf("%v exits with %d:\n%s", args, code, process.Log())
	}
	return process.Log()
}

func TestAMissingRowFailsCheckAndShowsInTheLogAndTheMetrics(t *testing.T) {
	t.Parallel()
	policy := fileWith(t, "shop.yaml", planPolicy)
	rows := fileWith(t, "rows.yaml", "{keys: {fake-key: {plan: Free}}, plans: {free: {yearly: 5}}}")
	report := runToFailure(t, "check", policy, "--directory="+rows)
	expectIn(t, report, `its plan "Free" is not in plans`)

	r := startReplica(t, "--policy="+policy, "--directory="+rows)
	expectIn(t, r.decide("fake-key"), `"allowed":false`, "unavailable")
	r.AwaitLog("the plan of a row of keys names no row of plans")
	r.awaitMetric(`limit_unjudged_total{domain="shop",limit="quota"} 1`)
	if output := report + r.Log(); strings.Contains(output, "fake-key") {
		t.Errorf("the key shows in:\n%s", output)
	}
}

func TestAReplicaOnAnOlderDirectoryFileSaysSoUntilItIsUpdated(t *testing.T) {
	t.Parallel()
	const withKey = "{keys: {a: {plan: p}, b: {plan: p}, revoked: {plan: p}}, plans: {p: {yearly: 5}}}"
	withoutKey := strings.Replace(withKey, ", revoked: {plan: p}", "", 1)
	oldRows := fileWith(t, "rows.yaml", withKey)
	anHourAgo := time.Now().Add(-time.Hour)
	check(t, os.Chtimes(oldRows, anHourAgo, anHourAgo))
	store := testbed.StartRedis(t).URL + "?timeout=20s"
	flags := []string{"--policy=" + fileWith(t, "shop.yaml", planPolicy), "--store=" + store}

	current := startReplica(t, append(flags, "--directory="+fileWith(t, "rows.yaml", withoutKey))...)
	late := startReplica(t, append(flags, "--directory="+oldRows)...)
	late.awaitMetric(`directory_file_outdated{domain="shop"} 1`)
	late.AwaitLog("this replica's directory file is older")
	current.awaitMetric(`directory_file_outdated{domain="shop"} 0`)

	rewrite(t, oldRows, withoutKey)
	late.Signal(syscall.SIGHUP)
	late.awaitMetric(`directory_file_outdated{domain="shop"} 0`)
}

func TestRemovingAFileRowThatALiveRowHidesIsLogged(t *testing.T) {
	t.Parallel()
	rows := fileWith(t, "rows.yaml", "{keys: {a: {plan: p}, b: {plan: p}, fake-key: {plan: p}}, plans: {p: {yearly: 5}}}")
	r := startReplica(t, "--policy="+fileWith(t, "shop.yaml", planPolicy), "--directory="+rows)
	run(t, "directory", "put", "shop", "keys", "fake-key", `{"plan": "p"}`, "--server=http://"+r.HTTP)

	rewrite(t, rows, "{keys: {a: {plan: p}, b: {plan: p}}, plans: {p: {yearly: 5}}}")
	r.Signal(syscall.SIGHUP)
	r.AwaitLog("live rows hide what the directory file says")
	if strings.Contains(r.Log(), "fake-key") {
		t.Errorf("the key shows in:\n%s", r.Log())
	}
}

func TestTheGateNeedsTheExportToJudgeACustomerWhoWasPutLive(t *testing.T) {
	t.Parallel()
	const fileRows = "{keys: {other: {plan: pro}}, plans: {pro: {yearly: 6000}}}"
	policy, rows := fileWith(t, "shop.yaml", planPolicy), fileWith(t, "rows.yaml", fileRows)
	traffic := filepath.Join(t.TempDir(), "traffic.jsonl")
	r := startReplica(t, "--policy="+policy, "--directory="+rows, "--record="+traffic, "--drain=0s")
	server := "--server=http://" + r.HTTP
	run(t, "directory", "put", "shop", "keys", "fake-key", `{"plan": "pro"}`, server)
	for range 5 {
		expectIn(t, r.decide("fake-key"), `"allowed":true`, `"quota"`)
	}
	exported, _ := run(t, "directory", "export", "shop", server)
	r.awaitMetric("recorded_lines_total 5")
	r.Signal(os.Interrupt)
	r.AwaitCleanEnd()

	// gate returns the command that tries a change of the plan's allowance.
	gate := func(oldRows, allowance string) []string {
		return []string{
			"replay", traffic, "--max-newly-refused=0",
			"--policy=" + policy, "--directory=" + fileWith(t, "new.yaml", strings.Replace(oldRows, "6000", allowance, 1)),
			"--against=" + policy, "--against-directory=" + fileWith(t, "old.yaml", oldRows),
		}
	}
	expectIn(t, runToFailure(t, gate(fileRows, "1")...), "do not reproduce 5 of the live decisions", "directory export")
	expectIn(t, runToFailure(t, gate(exported, "1")...), "newly refuses 4 of 5 requests")
	run(t, gate(exported, "5")...)
}
