// Package cellkey builds and parses the keys under which a policy's counts are stored.
//
// A key is NAME:KIND[.SUFFIX]:CALLER, such as "per-org:c1m:acme". NAME:KIND is the limit's ID. KIND is a letter and,
// for a window, its period: "c1m" is a clock window of one minute. A suffix names one of the helper cells that some
// limits keep beside their own count. CALLER has one part for each expression in the limit's `per`, joined with commas.
// format.go has the whole format.
//
// Users' counts are stored under these keys, so the output of this package must never change.
package cellkey

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/step"
)

// The suffixes that have no number.
const (
	// Own is the suffix of the limit's own count.
	Own = ""
	// Debt names the cell that is set while a caller pays off what it has borrowed.
	Debt = "hold"
	// Over names the cell that is set once an escalating limit has refused the caller in the present window.
	Over = "over"
	// Credit names the cell with all that has been added to a balance. The balance's own count is all that was spent.
	Credit = "credit"
	// Reserved names the cell that totals the reserves of requests in flight, in a limit with `notify`.
	Reserved = "reserved"
)

// StageSuffix is the suffix of the cell that is set while a stage of an escalation is in force.
// Index 0 gives "step1".
func StageSuffix(index int) string { return "step" + strconv.Itoa(index+1) }

// RunSuffix is the suffix of the cell that counts windows in a row with a refusal, towards a stage of an escalation.
func RunSuffix(index int) string { return "run" + strconv.Itoa(index+1) }

// TopUp is the suffix of the cell that holds what was added to a balance under an id.
func TopUp(id string) string {
	digest := sha256.Sum256([]byte(id))
	return "topup-" + hex.EncodeToString(digest[:16])
}

var topUpSuffix = regexp.MustCompile(`^topup-[0-9a-f]{32}$`)

// AllowsSuffix reports whether suffix is one of a limit's Suffixes or, for a balance, that of its credit or a top-up.
func AllowsSuffix(limit *policy.Limit, suffix string) bool {
	if limit.Kind == policy.Balance && (suffix == Credit || topUpSuffix.MatchString(suffix)) {
		return true
	}
	return slices.Contains(Suffixes(limit), suffix)
}

// Suffixes lists the suffixes of a limit's own count, and of its cells for `borrow` and `escalate`.
func Suffixes(limit *policy.Limit) []string {
	suffixes := []string{Own}
	if limit.Borrow {
		suffixes = append(suffixes, Debt)
	}
	if limit.Escalation == nil {
		return suffixes
	}
	for i, stage := range limit.Escalation.Stages {
		// A stage that starts a penalty uses the penalty's own cell.
		if stage.Start == nil {
			suffixes = append(suffixes, StageSuffix(i))
		}
		suffixes = append(suffixes, RunSuffix(i))
	}
	return append(suffixes, Over)
}

// Append appends the key of one of a caller's cells to buf.
func Append(buf []byte, limit *policy.Limit, suffix string, caller []byte) []byte {
	buf = append(buf, limit.ID...)
	if suffix != Own {
		buf = append(buf, '.')
		buf = append(buf, suffix...)
	}
	buf = append(buf, ':')
	return append(buf, caller...)
}

// LimitID returns the ID of the limit that wrote a stored key.
func LimitID(stored string) string {
	name, rest, _ := strings.Cut(stored, ":")
	kindAndSuffix, _, _ := strings.Cut(rest, ":")
	kind, _, _ := strings.Cut(kindAndSuffix, ".")
	return name + ":" + kind
}

// Key is a parsed key.
type Key struct {
	Limit  *policy.Limit
	Suffix string
	Caller string
}

// Parse reads a stored key. It returns false for a key that the policy would not write, and for the key of
// a history counter, a tally or a Reserved cell.
func Parse(p *policy.Policy, stored string) (Key, bool) {
	name, rest, _ := strings.Cut(stored, ":")
	kindAndSuffix, caller, _ := strings.Cut(rest, ":")
	kind, suffix, _ := strings.Cut(kindAndSuffix, ".")

	limit := p.LimitsByID[name+":"+kind]
	if limit == nil || !hasParts(caller, len(limit.Per)) || !AllowsSuffix(limit, suffix) {
		return Key{}, false
	}
	return Key{Limit: limit, Suffix: suffix, Caller: caller}, true
}

func hasParts(caller string, parts int) bool {
	if parts == 0 {
		return caller == ""
	}
	return strings.Count(caller, ",") == parts-1
}

// Partition returns the partition that holds a caller's cells: 1 to step.Partitions, or 0 if the policy has none.
func Partition(p *policy.Policy, limit *policy.Limit, caller []byte) uint8 {
	if p.Partition == nil {
		return 0
	}
	comma := []byte{','}
	for range limit.PartitionIndex {
		_, caller, _ = bytes.Cut(caller, comma)
	}
	part, _, _ := bytes.Cut(caller, comma)
	return uint8(1 + crc32.ChecksumIEEE(part)%step.Partitions)
}

// OverrideID returns the id of the directory row that overrides a limit for a caller.
func OverrideID(limit *policy.Limit, caller []byte) string {
	return limit.StoredName() + ":" + string(caller)
}
