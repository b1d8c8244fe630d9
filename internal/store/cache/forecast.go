package cache

import (
	"slices"

	"github.com/turnike/turnike/internal/step"
)

// notListed is the toForecastIndex of a flight that is not in Store.toForecast.
const notListed = -1

// flightsToForecast lists, oldest first, the flights that no entry.forecast includes yet.
//
// Before the copy decides, it must count what the flights will take as used, or it would give out the same room
// twice. It forecasts that by running each flight's program. But the copy seldom decides, so a new flight only joins
// this list, which is cheap. The forecasts are made when the copy is next about to decide.
type flightsToForecast struct {
	// flights has nil in place of each flight that has finished.
	flights []*flight
	count   int
	// scratch is memory for the result of a forecast, of which only the amounts taken are kept.
	scratch step.Result
}

func (l *flightsToForecast) add(f *flight) {
	const spareGaps = 64
	if len(l.flights) > 4*l.count+spareGaps {
		l.closeGaps()
	}
	f.toForecastIndex = len(l.flights)
	l.flights = append(l.flights, f)
	l.count++
}

func (l *flightsToForecast) closeGaps() {
	l.flights = slices.DeleteFunc(l.flights, func(f *flight) bool { return f == nil })
	for index, f := range l.flights {
		f.toForecastIndex = index
	}
}

// remove does nothing if the flight is not listed.
func (l *flightsToForecast) remove(f *flight) {
	if f.toForecastIndex != notListed {
		l.flights[f.toForecastIndex] = nil
		f.toForecastIndex = notListed
		l.count--
	}
}

// forecastFlights sets the forecast of each listed flight, and empties the list. The lock must be held.
func (s *Store) forecastFlights() {
	for _, f := range s.toForecast.flights {
		if f != nil {
			s.toForecast.remove(f)
			s.table.run(f.ids, f.job.Program, &s.toForecast.scratch)
			f.setForecast(&s.toForecast.scratch)
		}
	}
	s.toForecast.flights = s.toForecast.flights[:0]
}

// setForecast expects Redis to give the result that table.run has just given. It sets the flight's forecast,
// and adds that to the forecast of each of its cells.
func (f *flight) setForecast(result *step.Result) {
	for i := range f.ids {
		f.forecast[i] = f.addedTo(i, result)
	}
	// This must come afterwards: in a full table it can evict a cell that addedTo has yet to read.
	for i, id := range f.ids {
		f.cache.table.addToForecast(id, f.forecast[i])
	}
}

// addedTo returns what the flight's program added to cell i, in a result that table.run has just given.
func (f *flight) addedTo(i int, result *step.Result) int64 {
	program := f.job.Program
	before := f.cache.table.expectedState(f.ids[i], &program.Cells[i], program.Now)
	return max(result.Cells[i].Used-before.Used, 0)
}

// withdrawForecast takes the flight's forecast out of its cells' forecasts.
func (f *flight) withdrawForecast() {
	for i, id := range f.ids {
		f.cache.table.addToForecast(id, -f.forecast[i])
	}
}

// spendForecast counts the flight's forecast as used, in the states of its cells. It is for a job that has failed after
// the copy decided: no answer from Redis will now bring that use into the copy.
func (f *flight) spendForecast() {
	t := &f.cache.table
	program := f.job.Program
	for i, id := range f.ids {
		if f.forecast[i] != 0 {
			cell := &program.Cells[i]
			e := t.entries[id]
			e.setState(cell, e.stateAt(cell, program.Now, f.forecast[i]))
			t.put(id, e)
		}
	}
}
