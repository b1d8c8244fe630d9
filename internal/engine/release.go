package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// A slot of an `open` limit gets a name from the upstream's response, and the application releases it by that name.
// The release can overtake the end report that names the slot. So each name has a releaseSet in the store, to which the
// end report adds the slot and the release adds itself. Whichever comes second sees both, and frees the slot.

// placeholderMember is added to a set only to read the set, since a store has no other way. It expires at once.
const placeholderMember = "peek"

// Release frees the slots that the upstream has given a name, or is about to, if they were taken before now.
// If limit is not empty, only that limit's slots are freed. An ambiguous name needs a limit, as when a cart
// and an invoice have the same id.
func (dom Domain) Release(ctx context.Context, limit, name string, now int64) error {
	if name == "" {
		return model.BadInput("the id to release is empty")
	}
	if _, ok := dom.releaseExpression(limit); limit != "" && !ok {
		return model.BadInput("the policy %s has no limit %.64q with `release`", dom.Name, limit)
	}
	ranAt := dom.engine.timeIfRecording()
	window := dom.Planner.LongestReleaseTimeout()
	if limit == "" && window != 0 {
		if err := dom.checkUnambiguous(ctx, name, now); err != nil {
			return err
		}
	}
	dom.record(Operation{Now: now, Ran: ranAt, Release: name, ReleaseLimit: limit})
	if window == 0 {
		return nil
	}

	this := release{at: now, limit: limit}
	set, err := dom.addToReleaseSet(ctx, name, this.member(), now, now+window)
	if err != nil {
		return err
	}
	// A slot that is in the set already was taken before this release, whatever the replicas' clocks say.
	for _, slot := range set.slots {
		if !this.isFor(slot) {
			continue
		}
		if err := dom.freeSlot(ctx, slot, now); err != nil {
			return err
		}
	}
	return nil
}

// checkUnambiguous returns an error if a name is ambiguous, so that a release of it must name a limit.
func (dom Domain) checkUnambiguous(ctx context.Context, name string, now int64) error {
	set, err := dom.addToReleaseSet(ctx, name, placeholderMember, now, now)
	if err != nil {
		return err
	}
	if dom.isAmbiguous(&set) {
		return model.BadInput("this id is in use for different things; set `limit` to one of: %s",
			strings.Join(set.limits(), ", "))
	}
	return nil
}

// isAmbiguous reports whether a set's slots belong to different things that happen to have one name.
// They do if their limits have different `release` expressions, or if hasSeparateLimits says so.
func (dom Domain) isAmbiguous(set *releaseSet) bool {
	expressions := map[string]bool{}
	for _, limit := range set.limits() {
		if expression, ok := dom.releaseExpression(limit); ok {
			expressions[expression] = true
		}
	}
	return len(expressions) > 1 || set.hasSeparateLimits()
}

// releaseExpression returns the text of a limit's `release`, if it has one.
func (dom Domain) releaseExpression(limit string) (expression string, ok bool) {
	releaser, ok := dom.Planner.(Releaser)
	if !ok {
		return "", false
	}
	return releaser.ReleaseExpression(limit)
}

// nameSlots stores the name of each slot that a settlement leaves open.
func (dom Domain) nameSlots(ctx context.Context, s *Settlement) error {
	var errs error
	for _, named := range s.Named {
		errs = errors.Join(errs, dom.nameSlot(ctx, named, s.Program.Partition, s.Program.Now))
	}
	return errs
}

// nameSlot stores a slot's name, and frees the slot if its release has come first.
func (dom Domain) nameSlot(ctx context.Context, named NamedSlot, partition uint8, now int64) error {
	slot := heldSlot{admittedAt: named.AdmittedAt, partition: partition, key: named.Key, id: named.ID}
	set, err := dom.addToReleaseSet(ctx, named.Name, slot.member(), now, named.Until)
	if err != nil {
		return err
	}

	freesSlot := func(r release) bool {
		return r.isFor(slot) && r.follows(slot) && (r.limit != "" || !dom.isAmbiguous(&set))
	}
	if !slices.ContainsFunc(set.releases, freesSlot) {
		return nil
	}
	return dom.freeSlot(ctx, slot, now)
}

// addToReleaseSet adds a member to a name's set, and returns the set.
func (dom Domain) addToReleaseSet(ctx context.Context, name, member string, now, until int64) (releaseSet, error) {
	digest := sha256.Sum256([]byte(name))
	setName := fmt.Sprintf("release:%s:%x", dom.Name, digest[:16])
	members, err := dom.engine.store.AddToSet(ctx, setName, member, now, until)
	if err != nil {
		dom.engine.log.storeError(err, now)
		return releaseSet{}, err
	}
	set, err := parseReleaseSet(members)
	dom.engine.log.storeError(err, now)
	return set, err
}

func (dom Domain) freeSlot(ctx context.Context, slot heldSlot, now int64) error {
	program := step.Program{Now: now, Domain: dom.Name, Partition: slot.partition}
	cell := program.AddCell(step.Cell{Key: []byte(slot.key), Kind: step.Leases})
	program.AddWrite(step.Write{Op: step.Drop, Cell: cell, ID: slot.id})
	return dom.Run(ctx, &program, new(step.Result))
}
