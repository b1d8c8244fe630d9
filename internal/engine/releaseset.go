package engine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// releaseSet is what the store holds under one name: the slots that were given the name, and its releases.
// Each is a member of a set:
//
//	slot ADMITTED PARTITION KEY ID
//	released TIME LIMIT
//
// LIMIT is empty for a release that named none. A store may also hold members of version 1, which have no times:
// "PARTITION KEY ID" and "released". Those are read with the time 0.
type releaseSet struct {
	slots    []heldSlot
	releases []release
}

// heldSlot is a slot in a releaseSet: the lease with this id, in the cell with this partition and key.
type heldSlot struct {
	admittedAt int64
	partition  uint8
	key, id    string
}

type release struct {
	at    int64
	limit string
}

func (s heldSlot) member() string {
	return fmt.Sprintf("slot %d %d %s %s", s.admittedAt, s.partition, s.key, s.id)
}

func (s heldSlot) limit() string {
	name, _, _ := strings.Cut(s.key, ":")
	return name
}

func (r release) member() string { return fmt.Sprintf("released %d %s", r.at, r.limit) }

// isFor reports whether a release is for a slot's limit.
func (r release) isFor(slot heldSlot) bool { return r.limit == "" || r.limit == slot.limit() }

// follows reports whether a release came after a slot was taken. If the slot's time is not known, it reports true.
func (r release) follows(slot heldSlot) bool { return slot.admittedAt == 0 || slot.admittedAt < r.at }

func parseReleaseSet(members []string) (releaseSet, error) {
	var set releaseSet
	for _, member := range members {
		if !set.add(member) {
			return releaseSet{}, fmt.Errorf("the store holds a slot that cannot be read: %q", member)
		}
	}
	return set, nil
}

// add reports false if the member cannot be read.
func (set *releaseSet) add(member string) bool {
	kind, rest, _ := strings.Cut(member, " ")
	timeText, rest, _ := strings.Cut(rest, " ")
	at, err := strconv.ParseInt(timeText, 10, 64)

	switch {
	case member == placeholderMember:
		return true
	case member == "released":
		set.releases = append(set.releases, release{})
		return true
	case kind == "released":
		set.releases = append(set.releases, release{at: at, limit: rest})
		return err == nil
	case kind == "slot":
		return err == nil && set.addSlot(at, rest)
	default:
		return set.addSlot(0, member)
	}
}

// addSlot adds a slot that is written as "PARTITION KEY ID", and reports false if the text has another form.
func (set *releaseSet) addSlot(admittedAt int64, text string) bool {
	partitionText, rest, _ := strings.Cut(text, " ")
	key, id, hasID := strings.Cut(rest, " ")
	partition, err := strconv.ParseUint(partitionText, 10, 8)
	set.slots = append(set.slots, heldSlot{admittedAt: admittedAt, partition: uint8(partition), key: key, id: id})
	return err == nil && hasID
}

// limits returns the names of the limits that the slots are in.
func (set *releaseSet) limits() []string {
	var names []string
	for _, slot := range set.slots {
		names = append(names, slot.limit())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// hasSeparateLimits reports whether some two of the slots' limits have no request in common.
// So one invoice that counts per address and per account is one thing, but a cart and an invoice are two.
func (set *releaseSet) hasSeparateLimits() bool {
	requestsByLimit := map[string]map[string]bool{}
	for _, slot := range set.slots {
		if requestsByLimit[slot.limit()] == nil {
			requestsByLimit[slot.limit()] = map[string]bool{}
		}
		requestsByLimit[slot.limit()][slot.id] = true
	}

	all := slices.Collect(maps.Values(requestsByLimit))
	for i, requests := range all {
		for _, others := range all[:i] {
			if !shareKey(requests, others) {
				return true
			}
		}
	}
	return false
}

func shareKey(a, b map[string]bool) bool {
	for key := range a {
		if b[key] {
			return true
		}
	}
	return false
}
