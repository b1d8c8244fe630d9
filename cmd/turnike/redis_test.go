//go:build unix

package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/testbed"
)

func policyAllowing(t *testing.T, allowance string) string {
	return fileWith(t, "policy.yaml", "domain: shop\nlimits:\n  - {name: quota, per: path, allow: "+allowance+"}\n")
}

func TestAReplicaFollowsRedisClock(t *testing.T) {
	redis := testbed.StartMiniredis(t)
	redis.SetTime(time.Date(2020, time.January, 1, 12, 0, 0, 0, time.UTC))
	r := startReplica(t, "--store", "redis://"+redis.Addr()+"?timeout=20s", "--policy", policyAllowing(t, "1 / day"))
	r.AwaitLog("clock differs from Redis's")
	if skew := r.Metrics().Sum("turnike_clock_skew_seconds"); skew < 3600 {
		t.Errorf("the skew is %v", skew)
	}

	expectIn(t, r.call("/v1/check", `{"domain":"shop","remote_address":"192.0.2.1","method":"GET","path":"/"}`), `"allowed":true`)
	midnight := time.Date(2020, time.January, 2, 0, 0, 0, 0, time.UTC)
	expectIn(t, redis.Dump(), fmt.Sprint(midnight.UnixMilli(), " 1"))
}

func TestALongQuotaWarnsOfARedisThatDoesNotPersist(t *testing.T) {
	url := testbed.StartRedis(t, "--appendonly", "no").URL + "?timeout=20s"
	startReplica(t, "--store", url, "--policy", policyAllowing(t, "1 / month")).AwaitLog("set appendonly yes")
}

func TestEvictionsAreLogged(t *testing.T) {
	r := startReplica(t, "--store", "memory", "--max-counters", "1000", "--policy", policyAllowing(t, "5 / month"))
	for caller := range 1500 {
		r.call("/v1/check", fmt.Sprintf(`{"domain":"shop","remote_address":"192.0.2.1","method":"GET","path":"/%d"}`, caller))
	}
	r.AwaitLog("is evicting counts")
}
