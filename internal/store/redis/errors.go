package redis

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/redis/topology"
)

var errDown = errors.New("is down")

// These are the codes of the error replies that the store tells apart.
const (
	codeAsk         = "ASK"         // The key's hash slot is migrating, and the key is not on this master.
	codeBusy        = "BUSY"        // Another client's script is running for too long.
	codeClusterDown = "CLUSTERDOWN" // The Cluster serves no keys at present.
	codeCrossSlot   = "CROSSSLOT"   // The command has keys in more than one hash slot.
	codeLoading     = "LOADING"     // The server is loading its data from disk.
	codeMoved       = "MOVED"       // The key's hash slot belongs to another master.
	codeNoScript    = "NOSCRIPT"    // The server has no script with this SHA-1.
	codeOutOfMemory = "OOM"         // The server has reached maxmemory.
	codeReadOnly    = "READONLY"    // The server is not a master. A script gets this at its first write.
	codeTryAgain    = "TRYAGAIN"    // The keys' hash slot is migrating, and only some keys are on this master.
)

// canResend reports whether a command was turned away before it changed anything, for a reason that will pass.
// Only such a command may be sent again. After any other error, a timeout for example, it may have run.
func canResend(err error) bool {
	return errors.Is(err, errMasterReplaced) ||
		topology.HasCode(err, codeMoved, codeAsk, codeTryAgain, codeReadOnly, codeLoading, codeClusterDown, codeCrossSlot)
}

// mayHaveRun reports whether a program that was given to the client may have changed counts, although it failed.
func mayHaveRun(err error) bool {
	netErr, isNetErr := errors.AsType[*net.OpError](err)
	neverConnected := isNetErr && netErr.Op == "dial"
	// A script that is out of memory fails at its first write.
	return !canResend(err) && !neverConnected && !errors.Is(err, errDown) && !topology.HasCode(err, codeOutOfMemory)
}

// isErrorReply reports whether err is a reply from Redis, as opposed to a timeout or a broken connection.
func isErrorReply(err error) bool {
	_, ok := rueidis.IsRedisErr(err)
	return ok
}

// remedy tells the operator what to do about an error that will not pass by itself. It returns "" for any other.
func remedy(err error) string {
	switch {
	case errors.Is(err, errEvictionPolicy):
		return "set maxmemory-policy noeviction in Redis, or add eviction=allow to the URL's options"
	case errors.Is(err, errTooOld):
		return "use Redis 7.0 or later, or Valkey"
	case errors.Is(err, errDenied):
		return topology.GrantRemedy
	case errors.Is(err, errIsReplica):
		return "name the master, or the service's primary endpoint, in the URL"
	case errors.Is(err, errIgnoresHashTags):
		return "turn on the proxy's hash tags, which in Envoy's redis_proxy is settings.enable_hashtagging"
	default:
		return topology.Remedy(err)
	}
}

// wrapError adds Redis's address to an error, and store.ErrSlow to a timeout unless the shard is down. It returns nil
// for nil.
func (s *Store) wrapError(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errDown) {
		// Only the prober can tell a master that is down from one that is busy.
		return fmt.Errorf("the Redis at %s: %w: %w", s.target, store.ErrSlow, err)
	}
	return fmt.Errorf("the Redis at %s: %w", s.target, err)
}
