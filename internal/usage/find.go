package usage

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/turnike/turnike/internal/bulk"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
)

// find returns the counts that a caller could have in the named limit, or in all. It does not read them.
// With no caller, it returns the counts that everyone shares.
//
// The keys of a limit that counts per one thing follow from the caller. Other limits' keys take a scan.
func (c *Counts) find(ctx context.Context, caller, limitName string, now int64) ([]count, error) {
	limits, err := c.limitsNamed(limitName)
	if err != nil {
		return nil, err
	}
	if caller == "" {
		return c.sharedCounts(limits, now), nil
	}

	var counts []count
	toScan := map[*policy.Limit][]storedPart{}
	mayBeSecret := sync.OnceValue(func() bool { return c.policy.Directory().MayBeSecret(caller) })
	for _, limit := range limits {
		parts := c.asEachPart(limit, caller)
		switch {
		case len(parts) == 0 || len(parts) == 1 && !parts[0].possible:
			// The caller has no count in this limit.
		case len(parts) > 1:
			toScan[limit] = parts
		case parts[0].isInTheClear() && mayBeSecret():
			toScan[limit] = parts // Asking for the key would tell the store what may be a credential.
		default:
			counts = append(counts, c.countsOf(limit, parts[0].text, []string{caller}, now)...)
		}
	}

	scanned, err := c.scanForCaller(ctx, caller, toScan, now)
	return append(counts, scanned...), err
}

// findToChange returns the counts that a write is for. With one value or none, it is like find.
// Several values name a single caller of one limit, and give only the counts that are stored.
func (c *Counts) findToChange(ctx context.Context, values []string, limitName string, now int64) ([]count, error) {
	anyValue := cmp.Or(values...)
	if anyValue == "" && limitName == "" {
		return nil, model.BadInput("name a caller or, for a count that everyone shares, a limit")
	}
	if len(values) <= 1 {
		return c.find(ctx, anyValue, limitName, now)
	}

	if limitName == "" {
		return nil, model.BadInput("a caller with several values needs a limit")
	}
	stored, err := c.StoredCaller(limitName, values)
	if err != nil {
		return nil, err
	}
	counts, err := c.find(ctx, anyValue, limitName, now)
	return slices.DeleteFunc(counts, func(found count) bool { return !slices.Equal(found.usage.Caller, stored) }), err
}

func (c *Counts) sharedCounts(limits []*policy.Limit, now int64) []count {
	var counts []count
	for _, limit := range limits {
		if len(limit.Per) == 0 {
			counts = append(counts, c.countsOf(limit, "", nil, now)...)
		}
	}
	return counts
}

// countsOf returns all the cells that a limit keeps for a stored caller. values are as for countAt.
func (c *Counts) countsOf(limit *policy.Limit, storedCaller string, values []string, now int64) []count {
	var counts []count
	for _, suffix := range cellkey.Suffixes(limit) {
		key := cellkey.Key{Limit: limit, Suffix: suffix, Caller: storedCaller}
		counts = append(counts, c.countAt(key, values, now))
	}
	return counts
}

// asEachPart returns a value as each part of a limit's per would store it.
func (c *Counts) asEachPart(limit *policy.Limit, value string) []storedPart {
	parts := make([]storedPart, len(limit.Per))
	for i, part := range limit.Per {
		parts[i] = c.asPart(part, value)
	}
	return parts
}

// scanForCaller returns, in the order of their keys, the stored counts in which any part is the caller.
// wanted has, for each limit to look in, the caller as each of the limit's parts stores it.
func (c *Counts) scanForCaller(
	ctx context.Context, caller string, wanted map[*policy.Limit][]storedPart, now int64,
) ([]count, error) {
	if len(wanted) == 0 {
		return nil, nil
	}

	onlyLimit := ""
	if len(wanted) == 1 {
		for limit := range wanted {
			onlyLimit = limit.Name
		}
	}

	var counts []count
	err := c.scan(ctx, onlyLimit, func(key cellkey.Key) error {
		wantedParts := wanted[key.Limit]
		if wantedParts == nil {
			return nil
		}
		values := cellkey.CallerValues(key.Limit, key.Caller)
		found := false
		for i, part := range strings.Split(key.Caller, ",") {
			if wantedParts[i].possible && wantedParts[i].text == part {
				values[i] = caller
				found = true
			}
		}
		if found && key.Limit.Kind == policy.Balance {
			key.Suffix = cellkey.Own // Its own count tells all, and may not be stored yet.
		}
		if found {
			counts = append(counts, c.countAt(key, values, now))
		}
		return nil
	})
	slices.SortFunc(counts, func(a, b count) int { return bytes.Compare(a.cell.Key, b.cell.Key) })
	return slices.CompactFunc(counts, func(a, b count) bool { return bytes.Equal(a.cell.Key, b.cell.Key) }), err
}

// scan calls visit with each stored key that the present policy would write, and now and then twice with one.
// With a limit's name, it leaves out most keys of other limits.
func (c *Counts) scan(ctx context.Context, limitName string, visit func(cellkey.Key) error) error {
	prefix := ""
	for _, limit := range c.policy.AllLimits {
		if limit.Name == limitName {
			prefix = limit.ID
		}
	}
	return c.domain.Scan(ctx, prefix, func(partition uint8, stored string) error {
		bulk.Pace()
		key, ok := cellkey.Parse(c.policy, stored)
		if !ok || partition != c.partitionOf(key) {
			return nil
		}
		return visit(key)
	})
}

func (c *Counts) partitionOf(key cellkey.Key) uint8 {
	return cellkey.Partition(c.policy, key.Limit, []byte(key.Caller))
}
