package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

const (
	barWidth    = 30
	bytesPerMiB = 1 << 20
	// redrawInterval is the least time between two drawings, and before the first.
	redrawInterval = 200 * time.Millisecond
	// unitsPerClockRead is how much work is counted between two reads of the clock, which costs more than counting.
	unitsPerClockRead = 1024

	// eraseToLineEnd is an ANSI escape sequence.
	eraseToLineEnd = "\x1b[K"
)

// Progress draws a progress bar on a terminal, once the work has taken a moment. With no terminal it does nothing.
// It ignores a failure to draw, since nothing depends on the bar.
type Progress struct {
	// terminal is nil if there is none to draw on.
	terminal io.Writer
	label    string
	// done and total count units of work. A total of 0 means an unknown number of bytes.
	done, total int64

	doneAtClockRead int64
	drawnAt         time.Time
	visible         bool
}

// NewProgress returns a bar that draws on standard error, if that is a terminal. If the command
// streams its output, and standard output is a terminal too, the bar stays off so that the two do not mix.
func NewProgress(streamsOutput bool) *Progress {
	bar := &Progress{drawnAt: time.Now()}
	wouldMix := streamsOutput && isTerminal(os.Stdout)
	if isTerminal(os.Stderr) && !wouldMix {
		bar.terminal = os.Stderr
	}
	return bar
}

// isTerminal reports whether a file is a character device other than the null device.
func isTerminal(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, _ := os.Stat(os.DevNull) // After a failure, SameFile reports false.
	return !os.SameFile(info, null)
}

// Start begins a new stage of the work. A total of 0 means an unknown number of bytes.
func (p *Progress) Start(label string, total int64) {
	p.label = label
	p.total = total
	p.done = 0
	p.doneAtClockRead = 0
}

// Add counts units of work as done, and redraws the bar if it is time to.
func (p *Progress) Add(units int64) {
	p.done += units
	if p.terminal == nil || p.done-p.doneAtClockRead < unitsPerClockRead {
		return
	}

	p.doneAtClockRead = p.done
	if time.Since(p.drawnAt) >= redrawInterval {
		p.draw()
	}
}

func (p *Progress) draw() {
	text := fmt.Sprintf("%d MiB", p.done/bytesPerMiB)
	if p.total > 0 {
		fraction := min(float64(p.done)/float64(p.total), 1)
		filled := strings.Repeat("#", int(fraction*barWidth))
		text = fmt.Sprintf("[%-*s] %3.0f%%", barWidth, filled, 100*fraction)
	}

	_, _ = fmt.Fprintf(p.terminal, "\r%-9s %s%s", p.label, text, eraseToLineEnd)
	p.drawnAt = time.Now()
	p.visible = true
}

// Clear erases the bar, if it is showing.
func (p *Progress) Clear() {
	if p.visible {
		_, _ = io.WriteString(p.terminal, "\r"+eraseToLineEnd)
		p.visible = false
	}
}

// Reading starts the stage of reading a file. It returns a reader of the file that moves the bar.
func (p *Progress) Reading(file *os.File) io.Reader {
	var size int64
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	p.Start("reading", size)
	return io.TeeReader(file, p)
}

// Write implements io.Writer. It counts the bytes as done.
func (p *Progress) Write(data []byte) (int, error) {
	p.Add(int64(len(data)))
	return len(data), nil
}
