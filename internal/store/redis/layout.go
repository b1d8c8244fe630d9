package redis

import (
	"errors"
	"slices"
	"sort"

	"github.com/turnike/turnike/internal/store/redis/hashtag"
	"github.com/turnike/turnike/internal/store/redis/topology"
)

var (
	errNoOwner    = errors.New("no master serves the key's Cluster slot")
	errConnecting = errors.New("the store is connecting")
	errClosed     = errors.New("the store is closed")
)

// layout says which shard serves each hash slot. A layout never changes, so reading one takes no lock:
// when the masters change, the store swaps in another.
type layout struct {
	cluster bool
	// ranges are in the order of their hash slots. Without a Cluster, one range has every hash slot.
	ranges []ownedRange
	shards map[string]*shard // by address
	// gapErr is the error for a hash slot that is in no range. It is nil if the ranges cover every hash slot.
	gapErr error
}

// ownedRange is a run of hash slots and the shard that serves them.
type ownedRange struct {
	topology.SlotRange
	owner *shard
}

// emptyLayout returns a layout in which looking up any hash slot fails with cause.
func emptyLayout(cause error) *layout {
	return &layout{gapErr: cause}
}

// hashSlotOf returns the hash slot of a partition's keys. Without a Cluster it returns 0.
func (l *layout) hashSlotOf(domain string, partition uint8) uint16 {
	if !l.cluster {
		return 0
	}
	return topology.Slot(hashtag.Of(domain, partition))
}

// owner returns the shard that serves a hash slot, whether it is up or down. It returns nil if there is none.
func (l *layout) owner(hashSlot uint16) *shard {
	i := sort.Search(len(l.ranges), func(i int) bool { return l.ranges[i].Last >= hashSlot })
	if i == len(l.ranges) || l.ranges[i].First > hashSlot {
		return nil
	}
	return l.ranges[i].owner
}

// liveOwner returns the shard that serves a hash slot. It fails if there is none, or if that shard is down.
func (l *layout) liveOwner(hashSlot uint16) (*shard, error) {
	owner := l.owner(hashSlot)
	if owner == nil {
		return nil, l.gapErr
	}
	if err := owner.outage(); err != nil {
		return nil, err
	}
	return owner, nil
}

// allUp reports whether every hash slot has a shard that is not down.
func (l *layout) allUp() bool {
	isDown := func(slots ownedRange) bool { return slots.owner.outage() != nil }
	return l.gapErr == nil && !slices.ContainsFunc(l.ranges, isDown)
}

// contains reports whether a shard serves any hash slot.
func (l *layout) contains(sh *shard) bool {
	return l.shards[sh.addr] == sh
}

func (l *layout) equal(other *layout) bool {
	return l.cluster == other.cluster && slices.Equal(l.ranges, other.ranges)
}
