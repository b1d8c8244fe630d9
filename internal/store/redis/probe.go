package redis

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/rueidis"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/store/redis/topology"
)

const (
	// probeInterval is the time between probes that pass. After one that fails it is minWakeInterval.
	probeInterval = time.Second
	// maxProbeKeyTries is enough to find a key even for a shard that serves a single slot.
	maxProbeKeyTries = 1 << 20
)

var (
	//go:embed probe.lua
	probeLua    string
	probeScript = rueidis.NewLuaScript(probeLua)
)

// prober is the goroutine that decides whether a shard is down, and replaces the shard's connections when they break.
//
// It has a connection of its own and waits behind no caller, so a flood that fills the queue cannot put a shard down.
type prober struct {
	shard  *shard
	target *topology.Target
	// client is nil until the first probe, and again after a probe has failed on it.
	client rueidis.Client
	// hasProbed is set once the first probe has ended.
	hasProbed bool
	// inspected is set once the server at the other end of client has been identified and checked.
	inspected bool
	// infoDenied is set once that server has refused INFO. It is not asked again.
	infoDenied bool
	// toldTime is set if the last probe had Redis's time in its reply.
	toldTime bool
	// eviction is what the master last said about evicting keys.
	eviction evictionInfo
}

// run probes until ctx ends, and then closes all the shard's connections.
func (p *prober) run(ctx context.Context) {
	for {
		began := time.Now()
		interval := p.probeAndRecord(ctx)
		if !p.shard.probeSoon.wait(ctx, began, interval) {
			break
		}
	}
	p.dropClient()
	p.shard.clients.Load().close()
}

// probeAndRecord probes the master once and updates the shard's health. It returns the interval to the next probe.
func (p *prober) probeAndRecord(ctx context.Context) time.Duration {
	sh := p.shard
	key, ok := p.probeKey()
	if !ok {
		return probeInterval
	}

	// A failure puts the shard down only if it confirms earlier trouble, or if the master has never answered.
	failureMeansDown := !p.hasProbed || sh.suspect.Load()
	// While callers are using the shard, the verdict must come quickly. Otherwise connecting may take its time.
	connectTimeout := p.target.Timeout
	if !p.hasProbed || sh.outage() != nil {
		connectTimeout = p.target.ConnectTimeout()
	}

	err := p.probe(ctx, key, connectTimeout)
	if ctx.Err() != nil {
		return probeInterval // The shard is closing, which says nothing about the master.
	}
	if err != nil {
		p.recordFailure(err, failureMeansDown)
		p.reportIfFirst(err)
		return minWakeInterval
	}
	p.recordPass()
	p.reportIfFirst(p.inspect(ctx, key))
	return probeInterval
}

// inspect learns what it can about a master that has just passed a probe. Its error says why the master is unfit.
// That stops a start. Later it is only logged, since an unfit master still decides better than none.
func (p *prober) inspect(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, p.target.ConnectTimeout())
	defer cancel()

	info, answered := p.readInfo(ctx)
	if !answered {
		return nil // The server is in trouble, which is for the next probe to judge.
	}
	evictionErr := p.checkEviction(info)
	if p.inspected {
		return evictionErr
	}

	s := p.shard.store
	p.shard.setEndpointKind(s.identify(ctx, p.client))
	err := p.checkFitness(ctx, key, info)
	p.inspected = ctx.Err() == nil
	if err != nil && p.hasProbed {
		s.log.Error("Redis is unfit to keep counts", zap.Error(s.wrapError(err)), zap.String("remedy", remedy(err)))
	}
	return cmp.Or(err, evictionErr)
}

// readInfo returns the master's reply to INFO, which is "" if it denies the command. Hosted servers all deny CONFIG.
func (p *prober) readInfo(ctx context.Context) (info string, answered bool) {
	if p.infoDenied {
		return "", true
	}
	sent := time.Now()
	info, err := p.client.Do(ctx, p.client.B().Info().Build()).ToString()
	received := time.Now()
	if err != nil {
		p.infoDenied = isErrorReply(err) && !topology.HasCode(err, codeBusy)
		return "", p.infoDenied
	}

	p.shard.notPersistent.Store(topology.InfoField(info, "aof_enabled") == "0")
	micros, err := strconv.ParseInt(topology.InfoField(info, "server_time_usec"), 10, 64)
	if err == nil && !p.toldTime {
		p.shard.noteTime(clockReading{told: time.UnixMicro(micros), sent: sent, received: received})
	}
	return info, true
}

func (p *prober) recordPass() {
	p.shard.suspect.Store(false)
	p.shard.down.Store(nil)
	p.shard.store.logIfRecovered()
}

func (p *prober) recordFailure(cause error, meansDown bool) {
	sh := p.shard
	sh.suspect.Store(true)
	sh.store.layoutSuspect.raise()
	if !meansDown {
		return
	}

	err := fmt.Errorf("%s %w: %w", sh.addr, errDown, cause)
	wasUp := sh.down.Swap(&err) == nil
	if wasUp && sh.store.layout.Load().contains(sh) {
		sh.store.logOutage(err)
	}
}

func (p *prober) reportIfFirst(err error) {
	if !p.hasProbed {
		p.hasProbed = true
		p.shard.firstProbe <- err
	}
}

// probeKey returns a key that is never set, in a slot that the shard serves. It reports false if there is no such slot.
func (p *prober) probeKey() (string, bool) {
	current := p.shard.store.layout.Load()
	if !current.contains(p.shard) {
		return "", false
	}
	for n := range maxProbeKeyTries {
		key := p.shard.store.prefix + probePrefix + strconv.Itoa(n)
		if current.owner(topology.Slot(key)) == p.shard {
			return key, true
		}
	}
	return "", false
}

// probe passes if the master accepts a write within the timeout. It then leaves the shard with connections that work.
func (p *prober) probe(ctx context.Context, key string, connectTimeout time.Duration) error {
	if p.client != nil {
		// Silence fails the probe. Any other error may be the fault of the connection, so it only drops the client.
		if err := p.tryWrite(ctx, key); errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}

	if p.client == nil {
		// Whatever broke the prober's connection has probably broken the shard's others.
		p.shard.needsReconnect.Store(true)
		// The address may now lead to another server, too.
		p.shard.setEndpointKind(maybeProxy)
		p.inspected = false
		p.infoDenied = false
		p.client = p.target.NewClient(p.shard.addr, topology.FewCommands)
		if err := ping(ctx, p.client, connectTimeout); err != nil {
			p.dropClient()
			return err
		}
		if err := p.tryWrite(ctx, key); err != nil {
			return err
		}
	}

	if p.shard.needsReconnect.Swap(false) {
		return p.reconnectShard(ctx)
	}
	return nil
}

// tryWrite runs probe.lua, a write that changes nothing. If that fails, it drops the client.
//
// Unlike PING, it fails on a replica, on a paused master, in a Cluster that is down and for a user with no scripts.
// Unlike DEL, it reveals a Redis that is out of memory.
func (p *prober) tryWrite(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, p.target.Timeout)
	defer cancel()

	sh := p.shard
	began := time.Now()
	told, err := probeScript.Exec(ctx, p.client, []string{key}, nil).AsIntSlice()
	ended := time.Now()
	p.toldTime = len(told) == 2
	if p.toldTime {
		seconds, micros := told[0], time.Duration(told[1])*time.Microsecond
		sh.noteTime(clockReading{told: time.Unix(seconds, 0).Add(micros), sent: began, received: ended})
	}

	redirect := topology.RedirectAddr(err, sh.addr)
	switch {
	case err == nil:
		sh.queue.observeProbe(ended.Sub(began))
		return nil
	case redirect != "" && redirect != sh.addr:
		sh.store.layoutSuspect.raise() // The master works, but the key's slot has moved.
		return nil
	case topology.HasCode(err, codeOutOfMemory):
		sh.noteOutOfMemory()
		return nil
	default:
		p.dropClient()
		return err
	}
}

// reconnectShard swaps in new clients once they work, and closes the old ones when their commands have had time to end.
func (p *prober) reconnectShard(ctx context.Context) error {
	timeout := p.target.ConnectTimeout()
	fresh := p.shard.newClients()
	for _, client := range []rueidis.Client{fresh.batches, fresh.commands} {
		if err := ping(ctx, client, timeout); err != nil {
			fresh.close()
			p.shard.needsReconnect.Store(true)
			return err
		}
	}

	old := p.shard.clients.Swap(fresh)
	go func() {
		sleep(ctx, timeout)
		old.close()
	}()
	return nil
}

func (p *prober) dropClient() {
	if p.client != nil {
		go p.client.Close()
		p.client = nil
	}
}

func ping(ctx context.Context, client rueidis.Client, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return client.Do(ctx, client.B().Ping().Build()).Error()
}
