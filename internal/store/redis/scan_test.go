package redis

import (
	"testing"
	"time"
)

func TestScanPagesGrowWithDistance(t *testing.T) {
	for roundTrip, want := range map[time.Duration]int64{
		0:                      minScanPage,
		100 * time.Microsecond: minScanPage,
		2 * time.Millisecond:   1000,
		time.Second:            maxScanPage,
	} {
		if got := scanPageSize(roundTrip); got != want {
			t.Errorf("at %v a page has %d keys, want %d", roundTrip, got, want)
		}
	}
}
