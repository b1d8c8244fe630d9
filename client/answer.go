package client

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// So much of a response is looked at.
const (
	mostBody    = 64 << 10
	mostReports = 16
)

// answer is what a response says about limits.
type answer struct {
	reports []report
	// refused is set for a refusal of any kind, and passing for one that waiting can lift.
	refused, passing bool
	// unsafe is set if the server may have acted on the request, and sending it again could do harm.
	unsafe bool
	// wait is what a passing refusal asks for, or 0.
	wait time.Duration
	// scope is X-RateLimit-Scope.
	scope string
}

// report is the state of one limit.
type report struct {
	limit     limit
	remaining int64
	// reset is 0 for a cap, which time does not refill.
	reset time.Duration
}

var openThings = regexp.MustCompile(`(?i)too[ _]many[ _](open|pending|unpaid|outstanding|active|unfinished)`)

// DefaultFinal knows a cap on open things by its words: "too many", and then
// "open", "pending", "unpaid", "outstanding", "active" or "unfinished".
func DefaultFinal(_ *http.Response, body []byte) bool { return openThings.Match(body) }

func readAnswer(req *http.Request, resp *http.Response, final func(*http.Response, []byte) bool) *answer {
	a := &answer{scope: strings.ToLower(resp.Header.Get("X-RateLimit-Scope"))}
	a.readReports(resp.Header)
	if a.refused = resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusServiceUnavailable; !a.refused {
		return a
	}
	body := peek(resp)
	if a.wait, a.passing = statedWait(resp.Header, body); a.passing {
		return a
	}
	for _, r := range a.reports {
		if r.remaining == 0 && r.reset == 0 && resp.StatusCode == http.StatusTooManyRequests {
			return a
		} else if r.remaining == 0 {
			a.wait = max(a.wait, r.reset)
		}
	}
	a.passing = !final(resp, body)
	a.unsafe = resp.StatusCode == http.StatusServiceUnavailable && !isRead(req) &&
		req.Method != http.MethodPut && req.Method != http.MethodDelete && req.Header.Get("Idempotency-Key") == ""
	return a
}

// peek returns the start of a body, and leaves all of it to be read.
func peek(resp *http.Response) []byte {
	start, err := io.ReadAll(io.LimitReader(resp.Body, mostBody))
	rest := io.Reader(resp.Body)
	if err != nil {
		rest = failedReader{err}
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), rest), resp.Body}
	return start
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// statedWait prefers the body's retry_after where it is Retry-After before rounding.
func statedWait(h http.Header, body []byte) (wait time.Duration, stated bool) {
	if n, ok := number(h.Get("Retry-After")); ok {
		wait, stated = seconds(n), true
	} else if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		wait, stated = max(at.Sub(serverTime(h)), 0), true
	}
	var fields struct {
		RetryAfter float64 `json:"retry_after"`
	}
	if json.Unmarshal(body, &fields) == nil && fields.RetryAfter > 0 {
		if exact := seconds(fields.RetryAfter); !stated || exact <= wait && exact > wait-time.Second {
			return exact, true
		}
	}
	return wait, stated
}

func (a *answer) readReports(h http.Header) {
	list, _ := httpsfv.UnmarshalList(h.Values("RateLimit")) // A field that is malformed is ignored, as RFC 9651 asks.
	for _, member := range list[:min(len(list), mostReports)] {
		item, ok := member.(httpsfv.Item)
		if !ok {
			continue
		}
		name, _ := item.Value.(string)
		if token, ok := item.Value.(httpsfv.Token); ok {
			name = string(token)
		}
		if remaining, ok := integer(item.Params, "r"); ok {
			reset, _ := integer(item.Params, "t")
			a.reports = append(a.reports, report{limit{id: hash("item", name)}, remaining, seconds(float64(reset))})
		}
	}

	// Beside RateLimit, the older headers repeat one of its items, unless they name a bucket.
	bucket := h.Get("X-RateLimit-Bucket")
	remaining, counted := number(h.Get("X-RateLimit-Remaining"))
	if reset, timed := resetAfter(h); counted && timed && (bucket != "" || len(a.reports) == 0) {
		l := limit{id: hash("size", h.Get("X-RateLimit-Limit"))} // They name no limit, so its size stands for it.
		if bucket != "" {
			l = limit{id: hash("bucket", bucket), perResource: true}
		}
		a.reports = append(a.reports, report{l, int64(remaining), reset})
	}
}

func resetAfter(h http.Header) (time.Duration, bool) {
	const unixSeconds, unixMillis = 1e8, 1e11 // No wait is three years long.
	if n, ok := number(h.Get("X-RateLimit-Reset-After")); ok {
		return seconds(n), true
	}
	n, ok := number(h.Get("X-RateLimit-Reset"))
	if n < unixSeconds {
		return seconds(n), ok
	} else if n < unixMillis {
		n *= 1000
	}
	return max(time.UnixMilli(int64(n)).Sub(serverTime(h)), time.Millisecond), ok
}

// serverTime is never later than the server's clock, whatever ours says, if the response has a Date.
func serverTime(h http.Header) time.Time {
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

func integer(params *httpsfv.Params, name string) (int64, bool) {
	value, _ := params.Get(name)
	n, ok := value.(int64)
	return max(n, 0), ok && n >= 0
}

func number(text string) (float64, bool) {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 {
		return min(n, 1<<53), true
	}
	return 0, false
}

// seconds stops at some thirty years, so that no sum overflows.
func seconds(n float64) time.Duration { return time.Duration(min(n, 1e9) * float64(time.Second)) }
