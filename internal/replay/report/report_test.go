package report

import (
	"bytes"
	"fmt"
	"image/color"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/replay"
)

var (
	noon = time.Date(2026, 10, 24, 12, 0, 0, 0, time.UTC).UnixNano()
	shop = []*loader.Policy{{Domain: "shop"}}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// result has one limit with so much left of it. It is a refusal if left is negative.
func result(limit, caller string, left int64) replay.Result {
	d := &model.Decision{Allowed: left >= 0, Limits: []model.LimitState{{Name: limit, Caller: []byte(caller), Allowance: 1_000_000, Remaining: max(left, 0), NoRoom: left < 0}}}
	if left < 0 {
		d.RefusedBy = limit
	}
	return replay.Result{Domain: "shop", Decision: d}
}

func TestTheTopCallersSurviveACrowd(t *testing.T) {
	r := New(&replay.Reader{Count: 1, First: noon, Last: noon})
	line := &replay.Line{Start: noon}
	for i := range int64(50_000) {
		r.Add(line, result("a", fmt.Sprint("once-", i), -1), nil)
		r.Add(line, result("b", fmt.Sprint("near-", i*7919%50_000), 10*(i*7919%50_000)), nil)
		if i%100 == 0 {
			r.Add(line, result("a", "often", -1), nil)
		}
	}
	text := r.Summarize(shop, 0, 2).Text()
	for _, want := range []string{"50500  refused", "500  a      often", "too many to count each", "100%  1000000/1000000  b      near-0\n      99%   999990/1000000  b      near-1\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("there is no %q in\n%s", want, text)
		}
	}
	for _, l := range r.limits {
		if kept := len(l.peaks.scores) + len(l.refusedCallers.scores); kept > 2*rankingSize {
			t.Errorf("%s keeps %d callers", l.name, kept)
		}
	}
}

func TestPageInChromium(t *testing.T) {
	const markup = `</td><script>document.title='ran'</script><img src=x>`
	r := New(&replay.Reader{Count: 1, First: noon, Last: noon + int64(time.Hour)})
	for i := range int64(3600) {
		line := &replay.Line{File: markup, Start: noon + i*int64(time.Second), Live: replay.Admitted}
		r.Add(line, result("a", "alice", 5), nil)
		if i >= 2700 {
			r.Add(line, result(markup, markup, -1), nil)
		}
	}
	var page bytes.Buffer
	check(t, r.Summarize(shop, 0, 10).HTML(&page))
	dir := t.TempDir()
	file, shot := filepath.Join(dir, "report.html"), filepath.Join(dir, "report.png")
	check(t, os.WriteFile(file, page.Bytes(), 0o600))

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--user-data-dir=" + dir, "--window-size=1120,900", "--dump-dom", "--screenshot=" + shot, "file://" + file,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // It does not start as root otherwise.
	}
	dom, err := exec.CommandContext(t.Context(), "chromium", args...).Output()
	if err != nil {
		t.Fatalf("chromium, which `make test` gets, does not run: %v", err)
	}
	if text := string(dom); strings.Contains(text, "<script") || strings.Contains(text, "<img") || strings.Contains(text, "http:") || strings.Contains(text, "https:") ||
		!strings.Contains(text, "<td>&lt;/td&gt;&lt;script&gt;document.title='ran'") || !strings.Contains(text, "<b>4,500</b>decided") {
		t.Errorf("the page has become\n%.3000s", text[max(strings.Index(text, "</style>"), 0):])
	}

	saved, err := os.ReadFile(shot)
	check(t, err)
	picture, err := png.Decode(bytes.NewReader(saved))
	check(t, err)
	// share is the part of a colour's pixels that lie in the last quarter of the hour.
	share := func(want color.RGBA) float64 {
		var all, late float64
		for y := range picture.Bounds().Dy() {
			for x := range picture.Bounds().Dx() {
				if color.RGBAModel.Convert(picture.At(x, y)) == want {
					all++
					if x > 800 {
						late++
					}
				}
			}
		}
		return late / max(all, 5000)
	}
	admitted, refused, byLimit := share(color.RGBA{0x8f, 0xb2, 0xdf, 0xff}), share(color.RGBA{0xd6, 0x45, 0x2f, 0xff}), share(color.RGBA{0x7b, 0x52, 0xb9, 0xff})
	if admitted < 0.2 || admitted > 0.35 || refused < 0.95 || byLimit < 0.95 {
		t.Errorf("the last quarter shows %.2f of the admitted, %.2f of the refused and %.2f of the limit's", admitted, refused, byLimit)
	}
}
