package engine

import "github.com/turnike/turnike/internal/model"

// Notifier is given the notices of decisions and settlements, repeats included. It is called on the request's path,
// from many goroutines, so it must not wait. It must not keep the notice, whose memory is reused.
type Notifier func(domain string, notice *model.Notice, now int64)

// SetNotifier sets the engine's notifier. It must be called before the engine is used.
func (e *Engine) SetNotifier(notifier Notifier) { e.notifier = notifier }

func (dom Domain) notify(notices []model.Notice, now int64) {
	if dom.engine.notifier == nil {
		return
	}
	for i := range notices {
		dom.engine.notifier(dom.Name, &notices[i], now)
	}
}
