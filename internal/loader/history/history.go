// Package history keeps an edit to a policy from giving callers a fresh quota by accident.
//
// The store remembers each domain's diff.Layout. With it, a limit that is renamed, or whose window is spelt anew, finds
// its counts on every replica and after a restart. An edit that would lose lasting counts or overrides is held back.
//
// The store also remembers the size of each domain's directory files, so that no replica starts with a cut-off one.
//
// Serving never waits for this check. While the store cannot be read, an edit is compared with the policy that this
// process has in force, and a first policy is taken as it is. Either is checked again once the store answers.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/diff"
	"github.com/turnike/turnike/internal/store"
)

// storeTimeout bounds each question to the store.
const storeTimeout = 2 * time.Second

// History checks policies against those that were in force before. It is not safe for concurrent use.
type History struct {
	// Serving is set once the policies in force decide requests. Until then, even those can be held back.
	Serving bool

	store store.Store
	log   *zap.Logger
	// overrideIDs lists a domain's overrides. It fails if they have not been read yet.
	overrideIDs func(domain string) ([]string, error)

	// inForce has the version of each domain that is serving, and checked the one that last passed Check.
	inForce, checked map[string]*version
	// directoryRecorded has the domains whose directory files have been compared with the store's record, and passed.
	directoryRecorded map[string]bool
}

// version is one policy file of a domain.
type version struct {
	path, hash string
	layout     diff.Layout
	state      state
	// replaces is the store's record that the version was checked against.
	replaces store.Row
	// accepted has the hashes of the files that have passed the check, if this one is tooLate.
	accepted []string
}

// state is how far a version is on its way into the store's record.
type state uint8

const (
	unverified state = iota // It has yet to be checked against the store.
	verified                // It has passed, and is not recorded yet.
	recorded
	tooLate // It failed the check when it was already in force.
)

// New returns a History with no policy in force.
func New(s store.Store, log *zap.Logger, overrideIDs func(domain string) ([]string, error)) *History {
	return &History{
		store:             s,
		log:               log,
		overrideIDs:       overrideIDs,
		checked:           map[string]*version{},
		directoryRecorded: map[string]bool{},
	}
}

// Check fails if a newly compiled policy must be held back. It writes nothing to the store.
func (h *History) Check(p *loader.Policy) error {
	delete(h.checked, p.Domain)
	current := h.inForce[p.Domain]
	isInForce := current != nil && current.hash == p.Hash
	if p.Own == nil || isInForce && current.state == recorded {
		return nil
	}

	if current == nil {
		if err := h.checkNewDomain(p); err != nil {
			return err
		}
	}

	next := &version{path: p.Path(), hash: p.Hash, state: verified}
	old, row, err := h.read(p.Domain)
	next.replaces = row
	if err != nil {
		next.state = unverified
		h.log.Warn("a policy cannot be compared with the last one in the store yet",
			zap.String("domain", p.Domain), zap.Error(err))
	}
	if len(old.Files) == 0 && current != nil {
		old = current.layout
	}

	written := diff.LayoutOf(p.Own.Policy, p.Hash)
	if len(old.Files) == 0 && err == nil {
		old = h.layoutOfKeys(p.Domain, written)
	}
	var losses []diff.Loss
	next.layout, losses = written.After(old)
	if !written.Accepts(old) {
		harms, complete := h.harms(p.Domain, losses)
		if len(harms) > 0 && isInForce && h.Serving {
			current.state = tooLate
			current.accepted = old.Files
			return editError(p, alreadyInForce, harms, old)
		}
		if len(harms) > 0 {
			return editError(p, heldBack, harms, old)
		}
		if !complete {
			next.state = unverified
		}
	}
	h.checked[p.Domain] = next
	return nil
}

// checkNewDomain fails if a file that is in force now names another domain, and so would lose all that it has stored.
// Only a reload can tell: at start, the store's other domains may belong to other servers.
func (h *History) checkNewDomain(p *loader.Policy) error {
	for domain, old := range h.inForce {
		if old.path != p.Path() || p.Own.AcceptReset > old.layout.AcceptReset {
			continue
		}
		harms, _ := h.harms(domain, old.layout.LoseAll(", because `domain` changes"))
		if len(harms) > 0 {
			return editError(p, heldBack, harms, old.layout)
		}
	}
	return nil
}

const (
	heldBack       = "the edit is held back"
	alreadyInForce = "the edit is in force, because the store could not be asked in time"
)

func editError(p *loader.Policy, verdict string, harms []string, old diff.Layout) error {
	return fmt.Errorf("%s: %s: %s. Undo the edit or, %s", p.Path(), verdict, strings.Join(harms, "; and "), old.Remedy())
}

// harms describes the losses that would hit a lasting count or an override that exists.
// complete is false if that depends on overrides which have not been read yet.
func (h *History) harms(domain string, losses []diff.Loss) (harms []string, complete bool) {
	complete = true
	for _, loss := range losses {
		if loss.Counts && loss.Limit.Lasting && h.mayHaveCounts(domain, loss.Limit.ID) {
			harms = append(harms, loss.OfCounts())
			continue
		}
		if !loss.Overrides {
			continue
		}
		ids, err := h.overrideIDs(domain)
		complete = complete && err == nil
		prefix := loss.Limit.StoredName() + ":"
		if slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(id, prefix) }) {
			harms = append(harms, loss.OfOverrides())
		}
	}
	return harms, complete
}

// mayHaveCounts is false only if the store says in time that it has no cell of a limit.
func (h *History) mayHaveCounts(domain, limitID string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	err := h.store.Scan(ctx, domain, limitID, func(_ uint8, key string) error {
		if cellkey.LimitID(key) == limitID {
			return errors.New("there is one")
		}
		return nil
	})
	return err != nil
}

// Commit has a set's limits store where their predecessors did, and records that. It must come before the set's
// first request. Each policy must have passed Check, or be compiled from the file that is in force.
func (h *History) Commit(set *loader.Set) {
	inForce := map[string]*version{}
	for _, p := range set.Policies {
		if p.Own == nil {
			continue
		}
		v := h.checked[p.Domain]
		if v == nil || v.hash != p.Hash {
			v = h.inForce[p.Domain]
		}
		if v.state == verified {
			v.state = h.record(p.Domain, v)
		}
		p.Own.StoreUnder(v.layout.IDs())
		inForce[p.Domain] = v
		h.recordDirectory(p)
	}
	h.inForce = inForce
	clear(h.checked)
}

// NeedsReload reports whether a policy in force should go through Check and Commit again: it is unverified, or the
// store has lost its record, or another replica has recorded other keys for the same limit.
func (h *History) NeedsReload() bool {
	if !h.store.Up() {
		return false
	}
	needed := false
	for domain, v := range h.inForce {
		stored, _, err := h.read(domain)
		if err != nil {
			continue
		}
		if v.state == recorded && (len(stored.Files) == 0 || v.layout.Disagrees(stored)) {
			v.state = unverified
		}
		needed = needed || v.state == unverified
	}
	return needed
}

// TooLate lists the domains whose policy in force would have been held back, had the store answered in time.
// For each it has the hashes of the policy files that have passed the check.
func (h *History) TooLate() map[string][]string {
	accepted := map[string][]string{}
	for domain, v := range h.inForce {
		if v.state == tooLate {
			accepted[domain] = v.accepted
		}
	}
	return accepted
}
