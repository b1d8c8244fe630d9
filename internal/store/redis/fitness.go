package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store/redis/topology"
)

const (
	minMajorVersion = 7
	// readOnlyGrace is how long Open gives an address that leads to a replica to lead to a master.
	readOnlyGrace = 3 * time.Second
)

var (
	errTooOld    = errors.New("is too old")
	errDenied    = errors.New("the user may not run")
	errIsReplica = errors.New("the server is a read-only replica")
)

var (
	//go:embed denied.lua
	deniedLua    string
	deniedScript = rueidis.NewLuaScript(deniedLua)
)

// checkFitness returns an error if a master that has passed a probe would still fail or miscount some programs.
// info is its reply to INFO, or "". A master that does not answer gets the benefit of the doubt.
func (p *prober) checkFitness(ctx context.Context, key, info string) error {
	version := topology.InfoField(info, "redis_version")
	if name, _ := p.target.HelloField(ctx, p.client, "server"); name == "redis" {
		version, _ = p.target.HelloField(ctx, p.client, "version") // No ACL can deny HELLO.
	}
	majorText, _, _ := strings.Cut(version, ".")
	if major, err := strconv.Atoi(majorText); err == nil && major < minMajorVersion {
		return fmt.Errorf("version %s %w", version, errTooOld)
	}

	denied, _ := deniedScript.Exec(ctx, p.client, []string{key}, nil).AsStrSlice()
	if len(denied) > 0 {
		return fmt.Errorf("%w %s", errDenied, strings.Join(denied, ", "))
	}

	if p.shard.endpointKind() == maybeProxy {
		return p.shard.store.checkHashTags(ctx, p.client)
	}
	return nil
}

// diagnose looks for a lasting cause of the error of a shard's first probe. It returns that cause, or else err.
func (sh *shard) diagnose(err error) error {
	s := sh.store
	if err == nil || remedy(err) != "" {
		return err
	}
	if !isErrorReply(err) {
		return s.target.DiagnoseScheme(sh.addr, err)
	}

	// Sentinels and Clusters name a replica only during a failover.
	addressIsFixed := !s.target.UsesSentinel() && !s.layout.Load().cluster
	if addressIsFixed && topology.HasCode(err, codeReadOnly) && sh.staysReplica() {
		return errIsReplica
	}
	return err
}

// staysReplica reports whether a shard stays down for readOnlyGrace, with no sign of a failover at the end.
func (sh *shard) staysReplica() bool {
	for deadline := time.Now().Add(readOnlyGrace); time.Now().Before(deadline); time.Sleep(minWakeInterval) {
		if sh.outage() == nil {
			return false
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), sh.store.target.ConnectTimeout())
	defer cancel()
	client := sh.clients.Load().commands
	info, err := client.Do(ctx, client.B().Info().Build()).ToString()
	if err != nil && !isErrorReply(err) {
		return false
	}
	return !showsFailover(info)
}

// showsFailover reports whether the INFO of a server that has just refused writes shows that roles are changing.
func showsFailover(info string) bool {
	downSince := topology.InfoField(info, "master_link_down_since_seconds") // -1 if the link was never up.
	lostMaster := downSince != "" && downSince != "-1"
	state := topology.InfoField(info, "master_failover_state")
	handingOver := state != "" && state != "no-failover"
	syncing := topology.InfoField(info, "master_sync_in_progress") == "1"
	promoted := topology.InfoField(info, "role") == "master"
	return lostMaster || handingOver || syncing || promoted
}
