package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

const (
	barWidth      = 30
	redrawAfter   = 200 * time.Millisecond
	stepsPerCheck = 1024
)

// progress draws a bar on a terminal, once the work has taken a moment. With no terminal it does nothing.
type progress struct {
	to                   io.Writer
	what                 string
	done, total, checked int64
	drawn                time.Time
	shown                bool
}

func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	null, _ := os.Stat(os.DevNull)
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && !os.SameFile(info, null)
}

// newProgress keeps off a terminal that the output streams to.
func newProgress(streams bool) *progress {
	p := &progress{drawn: time.Now()}
	if isTerminal(os.Stderr) && (!streams || !isTerminal(os.Stdout)) {
		p.to = os.Stderr
	}
	return p
}

// start takes a total of 0 for bytes of which nobody knows how many will come.
func (p *progress) start(what string, total int64) {
	p.what, p.done, p.checked, p.total = what, 0, 0, total
}

func (p *progress) add(n int64) {
	if p.done += n; p.to == nil || p.done-p.checked < stepsPerCheck {
		return
	}
	if p.checked = p.done; time.Since(p.drawn) < redrawAfter {
		return
	}
	text := fmt.Sprintf("%d MiB", p.done>>20)
	if p.total > 0 {
		part := min(float64(p.done)/float64(p.total), 1)
		text = fmt.Sprintf("[%-*s] %3.0f%%", barWidth, strings.Repeat("#", int(part*barWidth)), 100*part)
	}
	p.drawn, p.shown = time.Now(), true
	_, _ = fmt.Fprintf(p.to, "\r%-9s %s\x1b[K", p.what, text) // Nothing depends on it.
}

func (p *progress) clear() {
	if p.shown {
		_, _ = io.WriteString(p.to, "\r\x1b[K") // As above.
	}
	p.shown = false
}

// reading counts what is read of a file.
func (p *progress) reading(f *os.File) io.Reader {
	p.start("reading", 0)
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		p.total = info.Size()
	}
	return io.TeeReader(f, p)
}

func (p *progress) Write(data []byte) (int, error) {
	p.add(int64(len(data)))
	return len(data), nil
}
