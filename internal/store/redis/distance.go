package redis

import "time"

const (
	// batchSpacing is the least wait that an extra batch must save to be worth its cost. So the target for how many
	// batches are out is the shortest round trip divided by batchSpacing. See queue.
	batchSpacing        = 100 * time.Microsecond
	maxTargetBatchesOut = 16
	// distanceLife is how long a round trip counts as the shortest, unless a shorter one is seen.
	distanceLife = 30 * time.Second
)

// distance is the shortest recent round trip to a master. Load makes round trips longer, but not the shortest.
type distance struct {
	shortest time.Duration
	seenAt   time.Time
}

func (d *distance) observe(roundTrip time.Duration, now time.Time) {
	if roundTrip <= d.shortest || now.Sub(d.seenAt) > distanceLife {
		*d = distance{shortest: roundTrip, seenAt: now}
	}
}

// targetBatchesOut returns how many batches the queue should have out at once.
func (d *distance) targetBatchesOut() int {
	return min(max(int(d.shortest/batchSpacing), 1), maxTargetBatchesOut)
}
