package redis

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

const (
	// A shard takes this many calls outside batches at a time.
	maxRouted = 1024
	// The wait before a refused command is sent again doubles up to this.
	longestBackoff = 32 * time.Millisecond
)

// router sends a command to the master of its first key, and again only after an answer which says that it did not run.
// Only B and Do may be used, and so also Lua.Exec. The context needs a deadline.
//
// It stands in for rueidis's Cluster and Sentinel clients, which cannot start while Redis is down, and do not say which shard has a key.
type router struct {
	rueidis.Client // only builds commands
	store          *Store
	// resending waits for a shard that is down, as the call began while it was up. It leaves TRYAGAIN to its caller.
	resending bool
}

func (r router) Do(ctx context.Context, cmd rueidis.Completed) rueidis.RedisResult {
	slot := cmd.Slot() & lastSlot
	sh, err := r.store.layout.Load().owner(slot)
	if sh == nil || err != nil && !r.resending {
		return rueidis.NewErrorResult(err)
	}
	defer sh.routed.Add(-1)
	if sh.routed.Add(1) > maxRouted {
		return rueidis.NewErrorResult(errQueueFull)
	}
	cmd = cmd.Pin()
	for backoff, asking, hops := time.Millisecond, false, 0; ; {
		result := rueidis.NewErrorResult(err)
		if err == nil {
			if result = sh.do(ctx, cmd, asking); !didNotRun(result.Error()) || r.resending && refused(result.Error(), "TRYAGAIN") {
				return result
			}
		}
		var to string
		// MOVED and then ASK is the longest way to a key. More hops than that go round in a circle.
		if to, asking = sh.redirect(result.Error()); to != "" && hops < 2 {
			sh, hops = r.store.shardAt(to), hops+1
			continue
		}
		if !sleep(ctx, backoff) {
			return result
		}
		backoff, asking, hops = min(2*backoff, longestBackoff), false, 0
		if sh, err = r.store.layout.Load().owner(slot); sh == nil {
			return rueidis.NewErrorResult(err)
		}
	}
}

func (sh *shard) do(ctx context.Context, cmd rueidis.Completed, asking bool) (result rueidis.RedisResult) {
	if c := sh.link.Load().records; asking {
		result = c.DoMulti(ctx, c.B().Asking().Build(), cmd)[1]
	} else {
		result = c.Do(ctx, cmd)
	}
	sh.saw(result.Error())
	return result
}

// didNotRun reports whether a command was turned away before it changed anything, for a reason that passes.
// A script on a replica gets READONLY at its first write.
func didNotRun(err error) bool {
	return errors.Is(err, errReplaced) || refused(err, "MOVED", "ASK", "TRYAGAIN", "READONLY", "LOADING", "CLUSTERDOWN")
}

// refused reports whether err is an answer of Redis's with one of the codes.
func refused(err error, codes ...string) bool {
	answer, ok := rueidis.IsRedisErr(err)
	if !ok {
		return false
	}
	code, _, _ := strings.Cut(answer.Error(), " ")
	return slices.Contains(codes, code)
}

// redirect returns the address in sh's MOVED or ASK, if err is one.
func (sh *shard) redirect(err error) (addr string, asking bool) {
	if !refused(err, "MOVED", "ASK") {
		return "", false
	}
	fields := strings.Fields(err.Error())
	last := fields[len(fields)-1]
	colon := strings.LastIndexByte(last, ':') // An IPv6 address comes with no brackets.
	if colon < 0 || last[0] == '?' {
		return "", false
	}
	return net.JoinHostPort(cmp.Or(strings.Trim(last[:colon], "[]"), host(sh.addr)), last[colon+1:]), fields[0] == "ASK"
}
