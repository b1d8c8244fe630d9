package cache

import "slices"

// notListed is the place of a call that is not in Store.toForecast.
const notListed = -1

// callsToForecast lists, oldest first, the calls in flight that no entry.inFlight includes yet.
//
// Before the copy decides, it must allow for what the calls in flight will take, or it would give out the same room
// twice. It forecasts that by running each call's program. But the copy seldom decides, so a new call only joins this
// list, which is cheap. The forecasts are made when the copy is next about to decide.
type callsToForecast struct {
	// calls has nil in place of each call that has finished.
	calls []*call
	count int
}

func (l *callsToForecast) add(c *call) {
	const spareGaps = 64
	if len(l.calls) > 4*l.count+spareGaps {
		l.closeGaps()
	}
	c.place = len(l.calls)
	l.calls = append(l.calls, c)
	l.count++
}

func (l *callsToForecast) closeGaps() {
	l.calls = slices.DeleteFunc(l.calls, func(c *call) bool { return c == nil })
	for place, c := range l.calls {
		c.place = place
	}
}

// remove does nothing if the call is not listed.
func (l *callsToForecast) remove(c *call) {
	if c.place != notListed {
		l.calls[c.place] = nil
		c.place = notListed
		l.count--
	}
}

// forecastCallsInFlight adds what each listed call would take to its cells' inFlight, and empties the list.
// It overwrites each listed call's copyResult and takes. The lock must be held.
func (s *Store) forecastCallsInFlight() {
	for _, c := range s.toForecast.calls {
		if c != nil {
			s.toForecast.remove(c)
			s.table.run(c.ids, c.job.Program, &c.copyResult, c.takes)
			s.table.addInFlight(c.ids, c.takes)
		}
	}
	s.toForecast.calls = s.toForecast.calls[:0]
}
