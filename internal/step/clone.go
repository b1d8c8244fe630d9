package step

import (
	"slices"
	"strings"
)

// Clone is a duplicate of a program. It shares no memory with the original, and so can outlive the original's request.
type Clone struct {
	Program
	keys []byte
}

// Set makes c a duplicate of p, and reuses c's memory.
func (c *Clone) Set(p *Program) {
	// Even strings are copied, since they may point into a buffer that is reused.
	if c.Domain != p.Domain {
		c.Domain = strings.Clone(p.Domain)
	}
	c.Now = p.Now
	c.Partition = p.Partition
	c.LocalAuthority = p.LocalAuthority
	c.DecidesNothing = p.DecidesNothing
	c.Durable = p.Durable
	c.Tests = append(c.Tests[:0], p.Tests...)

	c.Writes = append(c.Writes[:0], p.Writes...)
	for i := range c.Writes {
		c.Writes[i].ID = strings.Clone(c.Writes[i].ID)
	}

	c.Cells = append(c.Cells[:0], p.Cells...)
	c.keys = c.keys[:0]
	for i := range c.Cells {
		start := len(c.keys)
		c.keys = append(c.keys, c.Cells[i].Key...)
		c.Cells[i].Key = slices.Clip(c.keys[start:])
	}
}

// Set makes r a duplicate of other, and reuses r's memory.
func (r *Result) Set(other *Result) {
	r.RefusedBy = other.RefusedBy
	r.Basis = other.Basis
	r.Cells = append(r.Cells[:0], other.Cells...)
	r.Tests = append(r.Tests[:0], other.Tests...)
	r.Ran = append(r.Ran[:0], other.Ran...)
}
