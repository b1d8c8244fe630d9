package redis

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store/redis/topology"
)

// shard is the store's side of one master: the connections to it, the queue of programs for it, and its health.
//
// A shard is up, suspect or down. A failed or slow command makes it suspect, and it goes on taking commands.
// Only the prober can mark it as down. It does so if a probe fails, and the shard was new or suspect when it began.
// Commands then fail at once, until a probe passes and the shard is up again.
type shard struct {
	store   *Store
	addr    string
	queue   queue
	clients atomic.Pointer[clients]
	// routed counts the commands that a router has in progress for this shard.
	routed atomic.Int32
	// endpoint holds the endpointKind of addr.
	endpoint atomic.Int32
	// notPersistent is set if the master says that it keeps no append-only file.
	notPersistent atomic.Bool

	// suspect is set from a sign of trouble until the next probe that passes.
	suspect atomic.Bool
	// down holds the error that commands get while the shard is down, and is otherwise nil.
	down atomic.Pointer[error]
	// needsReconnect is set if the clients' connections may be broken, or may lead to a former master.
	needsReconnect atomic.Bool
	// probeSoon is raised to bring the next probe forward.
	probeSoon signal
	// firstProbe receives the outcome of the first probe, for Open.
	firstProbe chan error

	// close stops the prober, which then closes the shard's connections.
	close context.CancelFunc
}

// clients are a shard's two connections, apart from the prober's own.
type clients struct {
	// batches carries the queue's batches and nothing else, so that no slow command holds them up.
	batches rueidis.Client
	// commands carries all the rest. It has room for maxRouted commands, and for those that timed out before an
	// outage was noticed.
	commands rueidis.Client
}

// newShard returns a shard and starts its prober. It does not wait for a connection.
func newShard(s *Store, addr string) *shard {
	ctx, cancel := context.WithCancel(s.background)
	sh := &shard{store: s, addr: addr, probeSoon: newSignal(), firstProbe: make(chan error, 1), close: cancel}
	sh.queue = queue{timeout: s.target.Timeout, roundTrip: sh.roundTrip, handBackBatch: sh.handBackBatch}
	sh.clients.Store(sh.newClients())

	prober := &prober{shard: sh, target: s.target}
	go prober.run(ctx)
	return sh
}

func (sh *shard) newClients() *clients {
	return &clients{
		batches:  sh.store.target.NewClient(sh.addr, topology.FewCommands),
		commands: sh.store.target.NewClient(sh.addr, topology.ManyCommands),
	}
}

// close does not wait for the connections to close.
func (c *clients) close() {
	go c.batches.Close()
	go c.commands.Close()
}

// do sends one command to the master, outside the queue. It follows no redirect.
func (sh *shard) do(ctx context.Context, command rueidis.Completed) rueidis.RedisResult {
	reply := sh.clients.Load().commands.Do(ctx, command)
	sh.noteOutcome(reply.Error())
	return reply
}

// doAsking is do for a command that an ASK redirect sent here. ASKING lets the command use a hash slot that the master
// is still importing.
func (sh *shard) doAsking(ctx context.Context, command rueidis.Completed) rueidis.RedisResult {
	client := sh.clients.Load().commands
	reply := client.DoMulti(ctx, client.B().Asking().Build(), command)[1]
	sh.noteOutcome(reply.Error())
	return reply
}

// outage returns the reason why the shard is down, or nil if it is not.
func (sh *shard) outage() error {
	if err := sh.down.Load(); err != nil {
		return *err
	}
	return nil
}

// markSuspect asks the prober to find out soon whether the master is down.
func (sh *shard) markSuspect() {
	if wasSuspect := sh.suspect.Swap(true); !wasSuspect {
		sh.probeSoon.raise()
	}
}

// noteOutcome acts on what a command's error, or nil, tells about the master.
func (sh *shard) noteOutcome(err error) {
	if err == nil || rueidis.IsRedisNil(err) || errors.Is(err, context.Canceled) {
		return
	}

	redirectsToItself := topology.RedirectAddr(err, sh.addr) == sh.addr
	switch {
	case !isErrorReply(err), topology.HasCode(err, codeReadOnly), redirectsToItself:
		// The connection is broken, or leads to a server that is not the master. The master's host name may have
		// moved to another server, which only a new connection reaches.
		sh.needsReconnect.Store(true)
		sh.markSuspect()
		sh.store.layoutSuspect.raise()
	case topology.HasCode(err, codeMoved):
		sh.store.layoutSuspect.raise()
	case topology.HasCode(err, codeCrossSlot):
		sh.setEndpointKind(slotted) // The database has been sharded since it was identified.
	case topology.HasCode(err, codeOutOfMemory):
		sh.noteOutOfMemory()
	case topology.HasCode(err, codeAsk, codeTryAgain, codeNoScript):
		// A healthy master gives these.
	default:
		sh.markSuspect()
	}
}
