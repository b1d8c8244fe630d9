package cache

import (
	"slices"
	"testing"

	"github.com/turnike/turnike/internal/step"
)

func TestAForecastIsOnlyTheFlightsOwnAmountEvenIfItsCellIsEvicted(t *testing.T) {
	program := &step.Program{Now: 1000, Domain: "shop"}
	for _, key := range []string{"new", "known"} {
		cell := program.AddCell(step.Cell{Key: []byte(key), End: 60_000})
		program.AddTest(step.Test{Cell: cell, Need: 1, Capacity: 100, Rank: 1, Take: true})
	}

	// The table has room for one cell, so the forecast of the new cell evicts the known one.
	s := &Store{table: newTable(1)}
	f := s.newFlight()
	f.identify(program)
	f.job.Program = program
	s.table.put(f.ids[1], entry{state: step.State{Time: 60_000, Used: 60}, expiry: 60_000})
	s.toForecast.add(f)
	s.forecastFlights()

	if want := []int64{1, 1}; !slices.Equal(f.forecast, want) {
		t.Errorf("the forecast is %v, want %v", f.forecast, want)
	}
}
