package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// pace keeps requests sent one by one under the limits of 50 a second, which have scenes of their own.
	pace = 21 * time.Millisecond
	// patience bounds a scene.
	patience = 30 * time.Second
)

// call is a request. In a flood, {n} in its route is the request's number.
type call struct {
	url, route, authorization string
	contentType, body         string
}

func (c call) to(route string) call {
	c.route = route
	return c
}

func (c call) as(authorization string) call {
	c.authorization = authorization
	return c
}

func (c call) json(body string) call {
	c.contentType, c.body = "application/json", body
	return c
}

func (c call) multipart(payload string) call {
	c.contentType = "multipart/form-data; boundary=cut"
	c.body = "--cut\r\nContent-Disposition: form-data; name=payload_json\r\n\r\n" + payload + "\r\n--cut--\r\n"
	return c
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (c call) send(ctx context.Context) (answer, error) {
	method, path, _ := strings.Cut(c.route, " ")
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(c.body))
	if err != nil {
		return answer{}, err
	}
	for name, value := range map[string]string{"Authorization": c.authorization, "Content-Type": c.contentType} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := direct.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, strings.Join(strings.Fields(string(body)), " ")}, err
}

func (a answer) admitted() bool { return a.status/100 == 2 }

// want is an answer's status, a piece of its body, and the starts of header lines that it has. The tour shows those headers.
type want struct {
	status  int
	body    string
	headers []string
}

func gets(status int, body string, headers ...string) want { return want{status, body, headers} }

func (w want) String() string {
	return fmt.Sprintf("%d with %q and the headers %q", w.status, w.body, w.headers)
}

func (w want) met(a answer) bool {
	for _, line := range w.headers {
		name, start, _ := strings.Cut(line, ": ")
		if value := a.header.Get(name); value == "" || !strings.HasPrefix(value, start) {
			return false
		}
	}
	return a.status == w.status && strings.Contains(a.body, w.body)
}

// guide sends requests, shows the answers, and checks them. After a failure it does nothing more.
// A window can end at any moment, so no verb depends on which request is the one refused.
type guide struct {
	ctx   context.Context
	out   io.Writer
	title string
	err   error
}

func (g *guide) say(format string, args ...any) {
	if g.err == nil {
		_, g.err = fmt.Fprintf(g.out, format, args...)
	}
}

func (g *guide) scene(title string) {
	g.say("\n  %s\n", title)
	g.title = title
}

func (g *guide) fail(c call, err error) {
	if g.err == nil {
		g.err = fmt.Errorf("the tour failed at %q\n%s: %w", g.title, c.route, err)
	}
}

// conclude shows an answer if it is the one wanted, and fails if not.
func (g *guide) conclude(c call, note string, a answer, w want) {
	if !w.met(a) {
		g.fail(c, fmt.Errorf("want %v, got %d with %q and %v", w, a.status, a.body, a.header))
	}
	g.say("    %s%s\n      %d %s\n", c.route, note, a.status, a.body)
	for _, line := range w.headers {
		name, _, _ := strings.Cut(line, ": ")
		g.say("          %s: %s\n", name, a.header.Get(name))
	}
}

func (g *guide) send(c call) (a answer) {
	if g.err != nil {
		return a
	}
	err := sleep(g.ctx, pace)
	if err == nil {
		a, err = c.send(g.ctx)
	}
	if err != nil {
		g.fail(c, err)
	}
	return a
}

// once shows one request.
func (g *guide) once(c call, w want) { g.conclude(c, "", g.send(c), w) }

// countdown shows three requests in a row whose X-RateLimit-Remaining falls by one.
func (g *guide) countdown(c call, limit int) {
	var left []int
	for try := 0; len(left) < 3 && g.err == nil; try++ {
		a := g.send(c)
		n, err := strconv.Atoi(a.header.Get("X-RateLimit-Remaining"))
		if err != nil || try == 9 || !a.admitted() || a.header.Get("X-RateLimit-Limit") != strconv.Itoa(limit) {
			g.fail(c, fmt.Errorf("want a count down from %d, got %d with %v", limit, a.status, a.header))
		}
		if len(left) > 0 && n != left[len(left)-1]-1 {
			left = nil // A new window has begun.
		}
		left = append(left, n)
	}
	g.say("    %s, 3 times\n", c.route)
	for _, n := range left {
		g.say("      200 X-RateLimit-Limit: %d  X-RateLimit-Remaining: %d\n", limit, n)
	}
}

// exhaust repeats a request that has room for so many more, shows its refusal, and returns the answers before that.
func (g *guide) exhaust(c call, room int, w want) []answer {
	var admitted []answer
	a := g.send(c)
	for ; a.admitted() && len(admitted) < 3*room+3; a = g.send(c) {
		admitted = append(admitted, a)
	}
	if len(admitted) < room {
		g.fail(c, fmt.Errorf("want %d admitted, got %d and then %d with %q", room, len(admitted), a.status, a.body))
	}
	g.conclude(c, fmt.Sprintf(", after %d admitted", len(admitted)), a, w)
	return admitted
}

// retry repeats a refused request until it is admitted.
func (g *guide) retry(c call, w want) answer {
	a := g.send(c)
	for deadline := time.Now().Add(patience); a.status == http.StatusTooManyRequests && time.Now().Before(deadline); {
		a = g.send(c)
	}
	g.conclude(c, "", a, w)
	return a
}

// flood has several clients repeat a request until one gets the refusal, and then hangs up on the others.
func (g *guide) flood(c call, clients int, w want) {
	if g.err != nil {
		return
	}
	ctx, stop := context.WithTimeoutCause(g.ctx, patience, errors.New("no request was refused in time"))
	defer stop()
	var sent atomic.Int64
	var first sync.Once
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			for {
				a, err := c.to(strings.ReplaceAll(c.route, "{n}", strconv.FormatInt(sent.Add(1), 10))).send(ctx)
				// On the way, a flood may meet another limit.
				if err == nil && !w.met(a) && (a.admitted() || a.status == http.StatusTooManyRequests) {
					continue
				}
				first.Do(func() {
					if stop(); err != nil {
						g.fail(c, fmt.Errorf("want %v: %w", w, err))
					}
					g.conclude(c, fmt.Sprintf(", from %d clients at once", clients), a, w)
				})
				return
			}
		})
	}
	running.Wait()
}
