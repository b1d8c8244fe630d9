package redis

import "time"

const (
	// The queue aims to have one batch out for each roundTripPerBatch of the round trip to Redis, since saving a
	// shorter wait does not pay for another batch. See queue.
	roundTripPerBatch   = 100 * time.Microsecond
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
	return min(max(int(d.shortest/roundTripPerBatch), 1), maxTargetBatchesOut)
}
