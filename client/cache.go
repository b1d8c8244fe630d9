package client

import "hash/maphash"

// generation is how many entries of a cache are sure to be kept. It holds twice as many at most.
const generation = 4096

// key stands for texts of any length, which may be credentials.
type key uint64

var seed = maphash.MakeSeed()

func hash(texts ...string) key {
	var h maphash.Hash
	h.SetSeed(seed)
	for _, text := range texts {
		maphash.WriteComparable(&h, text)
	}
	return key(h.Sum64())
}

func (k key) with(other key) key { return key(maphash.Comparable(seed, [2]key{k, other})) }

// cache is of bounded size: it forgets what has gone unused for a generation.
type cache[T any] struct{ young, old map[key]*T }

// get returns a new zero entry if there is none.
func (c *cache[T]) get(k key) *T {
	entry := c.young[k]
	if entry != nil {
		return entry
	}
	if entry = c.old[k]; entry == nil {
		entry = new(T)
	}
	if c.young == nil || len(c.young) == generation {
		c.young, c.old = map[key]*T{}, c.young
	}
	c.young[k] = entry
	return entry
}
