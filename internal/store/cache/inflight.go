package cache

import "slices"

// notListed is the place of a call that is not in Store.toCount.
const notListed = -1

// callsToCount lists, oldest first, the calls in flight that no entry.inFlight counts yet.
//
// The copy must count the calls in flight before it decides, or it would give their room to others too. But it seldom
// decides, so a call that starts only joins this list. The list is counted when the copy is next about to decide.
type callsToCount struct {
	// calls has nil in place of each call that has finished.
	calls []*call
	count int
}

func (l *callsToCount) add(c *call) {
	const slack = 64
	if len(l.calls) > 4*l.count+slack {
		l.closeGaps()
	}
	c.place = len(l.calls)
	l.calls = append(l.calls, c)
	l.count++
}

func (l *callsToCount) closeGaps() {
	l.calls = slices.DeleteFunc(l.calls, func(c *call) bool { return c == nil })
	for place, c := range l.calls {
		c.place = place
	}
}

// remove does nothing if the call is not listed.
func (l *callsToCount) remove(c *call) {
	if c.place != notListed {
		l.calls[c.place] = nil
		c.place = notListed
		l.count--
	}
}

// countCallsInFlight adds what each listed call would take to its cells' inFlight, and empties the list.
// It overwrites each one's local. The lock must be held.
func (s *Store) countCallsInFlight() {
	for _, c := range s.toCount.calls {
		if c != nil {
			s.toCount.remove(c)
			s.table.run(c.ids, c.job.Program, &c.local, c.takes)
			s.table.addInFlight(c.ids, c.takes)
		}
	}
	s.toCount.calls = s.toCount.calls[:0]
}
