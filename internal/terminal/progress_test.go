package terminal

import (
	"strings"
	"testing"
	"time"
)

func TestProgressIsDrawnAndCleared(t *testing.T) {
	var screen strings.Builder
	p := &Progress{terminal: &screen}
	p.Start("replaying", 4096)
	p.Add(1024)
	p.Start("reading", 0)
	p.drawnAt = time.Time{}
	p.Add(3 << 20)
	p.Clear()
	p.Clear()
	if want := "\rreplaying [#######                       ]  25%\x1b[K\rreading   3 MiB\x1b[K\r\x1b[K"; screen.String() != want {
		t.Errorf("got %q", screen.String())
	}
}
