package memory

import (
	"fmt"
	"testing"

	"github.com/turnike/turnike/internal/step"
)

func TestKeptCellsOutliveAFloodAndTakeNoRoom(t *testing.T) {
	s := Bounded(100)
	addOne := func(key string, isKept bool) int64 {
		p := step.Program{Now: 1, Domain: "shop"}
		p.AddCell(step.Cell{Key: []byte(key), End: step.Forever, NeverEvict: isKept})
		p.AddWrite(step.Write{Op: step.Add, N: 1})
		var r step.Result
		if err := s.Run(t.Context(), &p, &r); err != nil {
			t.Fatal(err)
		}
		return r.Cells[0].Used
	}

	for i := range 300 {
		addOne(fmt.Sprint("kept", i), true)
	}
	if counters := s.Stats().Counters; counters != 0 {
		t.Errorf("kept cells take %d of the bound", counters)
	}
	for i := range 1000 {
		addOne(fmt.Sprint("flood", i), false)
	}
	for i := range 300 {
		if addOne(fmt.Sprint("kept", i), true) != 2 {
			t.Fatalf("cell %d was evicted", i)
		}
	}
}
