package cache

import (
	"fmt"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/step"
)

func TestAFloodLeavesRoomInTheBacklogForKeptCells(t *testing.T) {
	withReplica(t, func(r *replica) {
		r.remote.become(down)
		for i := range roomy {
			r.wantAdmitted(1, 1, take(hourly(step.Counter, fmt.Sprint("stranger", i)), 10))
		}
		usage := hourly(step.Counter, "usage")
		usage.NeverEvict = true
		r.wantAdmitted(3, 3, take(usage, 10))
		r.recover()
		r.wantStored(3, usage)
	})
}

func TestNothingIsSentToACellThatHasClosed(t *testing.T) {
	withReplica(t, func(r *replica) {
		usage := hourly(step.Counter, "usage")
		usage.FinalAt = time.Now().Add(time.Minute).UnixMilli()
		r.remote.become(down)
		r.wantAdmitted(3, 3, take(usage, 10))
		time.Sleep(time.Minute) // The clock is synctest's.
		r.recover()
		r.wantStored(0, usage)
		if dropped := r.Stats().HistoryDropped; dropped != 3 {
			t.Errorf("%d of 3 are counted as dropped", dropped)
		}
	})
}
