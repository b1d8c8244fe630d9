package engine

import (
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/model"
)

const (
	noteInterval   = 10 * 60_000
	outageInterval = 5_000
)

// noteLog tells the operator of each kind of trouble now and then, however many requests meet it.
type noteLog struct {
	to         *zap.Logger
	nextNote   sync.Map // domainNote to *atomic.Int64
	nextOutage atomic.Int64
}

type domainNote struct {
	domain string
	note   model.Note
}

func (l *noteLog) notes(domain string, notes []model.Note, now int64) {
	if l.to == nil {
		return
	}
	for _, note := range notes {
		next, seen := l.nextNote.Load(domainNote{domain, note})
		if !seen {
			next, _ = l.nextNote.LoadOrStore(domainNote{domain, note}, new(atomic.Int64))
		}
		if due(next.(*atomic.Int64), now, noteInterval) {
			l.to.Warn(note.Text, zap.String("domain", domain), zap.String("limit", note.Limit))
		}
	}
}

// outage logs a store's error, if it is one, and returns it.
func (l *noteLog) outage(err error, now int64) error {
	if err != nil && l.to != nil && due(&l.nextOutage, now, outageInterval) {
		l.to.Error("the store failed; limits follow their outage setting", zap.Error(err))
	}
	return err
}

func due(next *atomic.Int64, now, interval int64) bool {
	at := next.Load()
	return now >= at && next.CompareAndSwap(at, now+interval)
}
