package cache

import "slices"

// notListed is the place of a call that is not in Store.uncounted.
const notListed = -1

// uncountedCalls lists, oldest first, the calls in flight that no entry.inFlight counts yet.
//
// The copy must count the calls in flight before it decides, or it would give their room to others too. But it seldom
// decides, so a call that starts only joins this list. The list is counted when the copy is next about to decide.
type uncountedCalls struct {
	// calls has nil in place of each call that has finished.
	calls []*call
	count int
}

func (u *uncountedCalls) add(c *call) {
	const slack = 64
	if len(u.calls) > 4*u.count+slack {
		u.closeGaps()
	}
	c.place = len(u.calls)
	u.calls = append(u.calls, c)
	u.count++
}

func (u *uncountedCalls) closeGaps() {
	u.calls = slices.DeleteFunc(u.calls, func(c *call) bool { return c == nil })
	for place, c := range u.calls {
		c.place = place
	}
}

// remove does nothing if the call is not listed.
func (u *uncountedCalls) remove(c *call) {
	if c.place != notListed {
		u.calls[c.place] = nil
		c.place = notListed
		u.count--
	}
}

// countCallsInFlight adds what each uncounted call would take to its cells' inFlight, and empties the list.
// It overwrites each one's local. The lock must be held.
func (s *Store) countCallsInFlight() {
	for _, c := range s.uncounted.calls {
		if c != nil {
			s.uncounted.remove(c)
			s.table.run(c.ids, c.job.Program, &c.local, c.takes)
			s.table.addInFlight(c.ids, c.takes)
		}
	}
	s.uncounted.calls = s.uncounted.calls[:0]
}
