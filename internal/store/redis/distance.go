package redis

import "time"

const (
	// A batch leaves once it holds 1/lanes of the submissions in flight. See queue. There is one lane for each
	// laneLength of the round trip to Redis, since saving a shorter wait does not pay for another batch.
	laneLength = 100 * time.Microsecond
	maxLanes   = 16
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

// lanes returns over how many batches the submissions in flight should be spread.
func (d *distance) lanes() int {
	return min(max(int(d.shortest/laneLength), 1), maxLanes)
}
