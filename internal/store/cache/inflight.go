package cache

import "slices"

// notListed is the place of a call that is not in Store.toCount.
const notListed = -1

// callsToCount lists, oldest first, the calls in flight that no entry.inFlight counts yet.
//
// The copy must count the calls in flight before it decides, or it would give out the same room twice. But the copy
// seldom decides, so a new call only joins this list, which is cheap. The list is counted when the copy is next about
// to decide.
type callsToCount struct {
	// calls has nil in place of each call that has finished.
	calls []*call
	count int
}

func (l *callsToCount) add(c *call) {
	const spareGaps = 64
	if len(l.calls) > 4*l.count+spareGaps {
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
// It overwrites each listed call's local and takes. The lock must be held.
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
