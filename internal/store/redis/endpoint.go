package redis

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/redis/rueidis"

	"github.com/turnike/turnike/internal/store/redis/topology"
)

// endpointKind says what is behind a shard's address. An address that says "standalone" can hide several servers.
type endpointKind int32

const (
	// maybeProxy may pass each command to the server of its first key, as Envoy's redis_proxy does. Its SCAN cannot
	// be trusted. Every endpoint is of this kind until it has proved otherwise.
	maybeProxy endpointKind = iota
	// slotted refuses a command with keys in two hash slots, as a Cluster's node and a sharded Redis Enterprise do.
	slotted
	// oneServer holds every key itself. Only there may one script.Eval mix hash tags.
	oneServer
)

// sampleSize is how many keys are sent to an endpoint to find the servers behind it.
const sampleSize = 32

var errIgnoresHashTags = errors.New("the proxy sends keys with the same hash tag to different servers")

// runIDLua returns the id of the server that runs it.
const runIDLua = `return string.match(redis.call('INFO', 'server'), 'run_id:(%w+)')`

// endpointKind returns what is known to be behind the shard's address.
func (sh *shard) endpointKind() endpointKind {
	return endpointKind(sh.endpoint.Load())
}

func (sh *shard) setEndpointKind(kind endpointKind) {
	sh.endpoint.Store(int32(kind))
}

// identify finds out what is behind a client's address. In any doubt the answer is maybeProxy.
func (s *Store) identify(ctx context.Context, client rueidis.Client) endpointKind {
	if s.layout.Load().cluster {
		return slotted
	}

	// Redis Enterprise allows MGET and EXISTS across hash slots, but not ZINTER.
	keys := s.keysWithManyTags()
	acrossSlots := client.B().Arbitrary("ZINTER", strconv.Itoa(len(keys))).Args(keys...).Build()
	err := client.Do(ctx, acrossSlots).Error()
	if topology.HasCode(err, codeCrossSlot) {
		return slotted
	}
	if err != nil {
		return maybeProxy
	}

	// A proxy with one server today may have two tomorrow, so the endpoint must call itself Redis or Valkey.
	name, _ := s.target.HelloField(ctx, client, "server")
	if name != "redis" && name != "valkey" {
		return maybeProxy
	}
	if len(oneKeyPerServer(ctx, client, keys)) > 1 {
		return maybeProxy
	}
	return oneServer
}

// checkHashTags fails if a proxy would send the keys of one program to different servers.
func (s *Store) checkHashTags(ctx context.Context, client rueidis.Client) error {
	keys := make([]string, sampleSize)
	for i := range keys {
		keys[i] = s.prefix + probePrefix + "{0}:" + strconv.Itoa(i)
	}
	ids := slices.DeleteFunc(runIDs(ctx, client, keys), func(id string) bool { return id == "" })
	if len(slices.Compact(ids)) > 1 {
		return errIgnoresHashTags
	}
	return nil
}

// keysWithManyTags returns keys that are never set, each with a hash tag of its own.
func (s *Store) keysWithManyTags() []string {
	keys := make([]string, sampleSize)
	for i := range keys {
		keys[i] = s.prefix + probePrefix + "{" + strconv.Itoa(i) + "}"
	}
	return keys
}

// oneKeyPerServer leaves out each key that is known to lead to the same server as an earlier one.
func oneKeyPerServer(ctx context.Context, client rueidis.Client, keys []string) []string {
	var distinct []string
	ids := runIDs(ctx, client, keys)
	for i, id := range ids {
		if id == "" || !slices.Contains(ids[:i], id) {
			distinct = append(distinct, keys[i])
		}
	}
	return distinct
}

// runIDs returns the id of the server that each key leads to, or "" where the server does not tell it.
func runIDs(ctx context.Context, client rueidis.Client, keys []string) []string {
	commands := make([]rueidis.Completed, len(keys))
	for i, key := range keys {
		commands[i] = client.B().Eval().Script(runIDLua).Numkeys(1).Key(key).Build()
	}
	ids := make([]string, len(keys))
	for i, reply := range client.DoMulti(ctx, commands...) {
		if id, err := reply.ToString(); err == nil {
			ids[i] = id
		}
	}
	return ids
}
