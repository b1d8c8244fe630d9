package redis

import (
	"context"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store/redis/topology"
)

const (
	// maxRouted is how many commands a shard may have in progress outside its batches.
	maxRouted = 1024
	// maxRedirects allows for MOVED and then ASK, the longest way to a key. More redirects than that go in a circle.
	maxRedirects = 2
)

// router sends a single command to the master of its first key. It follows redirects, and tries again until the
// context's deadline, but only if the command surely did not run.
//
// It is a rueidis.Client so that rueidis.Lua.Exec can use it. Only its methods B and Do work.
type router struct {
	// Client supplies B, which builds commands. It is connected to nothing.
	rueidis.Client
	store *Store
	// resending is set for jobs that their batch did not run. Such a job was accepted while its shard was up, so the
	// router waits for a shard that is down instead of failing at once. It also leaves TRYAGAIN to Store.resend.
	resending bool
}

// Do sends a command and returns its last reply. The context must have a deadline.
func (r router) Do(ctx context.Context, command rueidis.Completed) rueidis.RedisResult {
	hashSlot := command.Slot() & topology.LastSlot // rueidis keeps flags in the higher bits.
	current := r.store.layout.Load()
	owner := current.owner(hashSlot)
	if owner == nil {
		return rueidis.NewErrorResult(current.gapErr)
	}
	if err := owner.outage(); err != nil && !r.resending {
		return rueidis.NewErrorResult(err)
	}

	inProgress := owner.routed.Add(1)
	defer owner.routed.Add(-1)
	if inProgress > maxRouted {
		return rueidis.NewErrorResult(errQueueFull)
	}
	// Pin keeps rueidis from recycling the command after one try.
	return r.doWithRetries(ctx, command.Pin(), hashSlot)
}

// doWithRetries looks up the hash slot's owner anew for each try, so a command can wait out a failover.
func (r router) doWithRetries(ctx context.Context, command rueidis.Completed, hashSlot uint16) rueidis.RedisResult {
	var pause backoff
	for {
		current := r.store.layout.Load()
		owner := current.owner(hashSlot)
		if owner == nil {
			return rueidis.NewErrorResult(current.gapErr)
		}

		var reply rueidis.RedisResult
		if err := owner.outage(); err != nil {
			reply = rueidis.NewErrorResult(err)
		} else {
			reply = r.doWithRedirects(ctx, command, owner)
			if !r.shouldRetry(reply.Error()) {
				return reply
			}
		}
		if !pause.wait(ctx) {
			return reply
		}
	}
}

// doWithRedirects sends a command to a shard, and then to wherever MOVED or ASK points.
func (r router) doWithRedirects(ctx context.Context, command rueidis.Completed, sh *shard) rueidis.RedisResult {
	reply := sh.do(ctx, command)
	for range maxRedirects {
		addr := topology.RedirectAddr(reply.Error(), sh.addr)
		if addr == "" {
			break
		}
		sh = r.store.shardAt(addr)
		if topology.HasCode(reply.Error(), codeAsk) {
			reply = sh.doAsking(ctx, command)
		} else {
			reply = sh.do(ctx, command)
		}
	}
	return reply
}

func (r router) shouldRetry(err error) bool {
	if r.resending && topology.HasCode(err, codeTryAgain) {
		return false
	}
	return canResend(err)
}
