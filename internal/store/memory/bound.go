package memory

import "github.com/turnike/turnike/internal/store"

// A store's bound has two parts.
//
// Three quarters are for protected state. Whatever is written while they have room is protected, and stays until it
// expires, so no flood can push it out.
//
// The last quarter is the reserve. It takes what is written when the protected part is full, so that new callers are
// still counted. When the reserve overflows, the half of it with the lowest eviction priorities is evicted.
//
// A cell that is marked NeverEvict is in neither part. It takes no room from the others, and stays until it expires.

const (
	// CounterBytes is the most memory that one unit of a bound stands for.
	CounterBytes = 150
	// keyBytesPerUnit is the longest key of a counter that weighs one unit. Each further such length adds a unit.
	keyBytesPerUnit = 64
	// memberUnits is the least weight of a set's member. It covers the set too, which may have no other member.
	memberUnits = 4
)

func counterWeight(key []byte) int { return 1 + (len(key)-1)/keyBytesPerUnit }

func memberWeight(key, id string) int { return memberUnits + (len(key)+len(id)-1)/keyBytesPerUnit }

// occupancy is the weight of everything that a store holds, in the units of its bound.
type occupancy struct {
	total      int
	byPriority [int(protected) + 1]int
}

// add adds a weight, which may be negative, at a priority. What is removed weighs nothing.
func (o *occupancy) add(priority evictionPriority, weight int) {
	if priority == removed {
		return
	}
	o.total += weight
	o.byPriority[priority] += weight
}

// inBound returns the weight of what counts against the bound.
func (o *occupancy) inBound() int { return o.total - o.byPriority[kept] }

// inReserve returns the weight of what may be evicted.
func (o *occupancy) inReserve() int { return o.inBound() - o.byPriority[protected] }

// medianPriority returns the lowest priority that, with those below it, holds half of the weight in the reserve.
func (o *occupancy) medianPriority() evictionPriority {
	priority := removed
	weight := 0
	for 2*weight < o.inReserve() {
		priority++
		weight += o.byPriority[priority]
	}
	return priority
}

// reserveSize returns the part of the bound that is the reserve.
func (s *Store) reserveSize() int { return s.bound / 4 }

// canProtect reports whether the protected part has room for a further weight.
func (s *Store) canProtect(weight int) bool {
	return s.occupancy.byPriority[protected]+weight <= s.bound-s.reserveSize()
}

// putMember puts a member in a set, and protects it if there is room.
func (s *Store) putMember(set *timedSet, m member) {
	if s.canProtect(memberWeight(set.key, m.id)) {
		m.priority = protected
	}
	set.put(m)
}

// evict evicts from one shard after another until the reserve no longer overflows.
func (s *Store) evict(now int64) {
	for s.occupancy.inReserve() > s.reserveSize() {
		s.evictCursor = (s.evictCursor + 1) % shardCount
		sh := &s.shards[s.evictCursor]
		if sh.counters.count == 0 && len(sh.sets) == 0 {
			continue
		}

		cutoff := s.occupancy.medianPriority()
		s.evictCounters(sh, cutoff, now)
		s.evictMembers(sh, cutoff, now)
	}
}

// evictable reports whether something is in the reserve, and has either expired or a priority of at most cutoff.
func evictable(priority, cutoff evictionPriority, expired bool) bool {
	if priority == removed || priority == kept || priority == protected {
		return false
	}
	return expired || priority <= cutoff
}

// evictCounters removes a shard's evictable counters.
func (s *Store) evictCounters(sh *shard, cutoff evictionPriority, now int64) {
	removedAny := false
	for rec := range sh.counters.all() {
		expired := rec.retention().until()-store.Slack <= now
		if !evictable(rec.retention().priority(), cutoff, expired) {
			continue
		}
		if !expired {
			s.evictions++
		}
		rec.setRetention(notRetained, &s.occupancy)
		s.journal.writeCounter(rec)
		removedAny = true
	}
	if removedAny {
		sh.counters.rebuild(&s.occupancy, now, 0)
	}
}

// evictMembers removes the evictable members of a shard's sets.
func (s *Store) evictMembers(sh *shard, cutoff evictionPriority, now int64) {
	for _, set := range sh.sets {
		set.removeIf(func(m member) bool {
			expired := m.expiry <= now
			if !evictable(m.priority, cutoff, expired) {
				return false
			}
			if !expired {
				s.evictions++
			}
			return true
		})
		sh.trimSet(set)
	}
}
