package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"time"
)

// direct is a client that no proxy variable can send elsewhere.
var direct = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 10 * time.Second}

// limiter is a client of Turnike's HTTP API.
type limiter struct{ url, token string }

var errUnreachable = errors.New("cannot reach Turnike")

// event is something that Envoy never sees. Attributes is a struct of those that the policy declares for it.
type event struct {
	Domain     string `json:"domain"`
	Name       string `json:"event"`
	Attributes any    `json:"attributes"`
	Peek       bool   `json:"peek,omitempty"`
}

type decision struct {
	Allowed bool              `json:"allowed"`
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
	Limits  []struct {
		Name       string  `json:"name"`
		Limit      int64   `json:"limit"`
		Remaining  int64   `json:"remaining"`
		ResetAfter float64 `json:"reset_after"`
	} `json:"limits"`
}

// check admits an event while Turnike is unreachable, as Envoy does a request. A call that Turnike rejects is an error.
func (l limiter) check(ctx context.Context, e event) (decision, error) {
	var d decision
	answer, err := l.post(ctx, "/v1/check", e)
	if errors.Is(err, errUnreachable) && ctx.Err() == nil {
		log.Print(err)
		return decision{Allowed: true}, nil
	} else if err != nil {
		return d, err
	}
	err = json.Unmarshal(answer, &d)
	return d, err
}

// admit spends an event and reports whether to go ahead. If not, it has answered the client.
func (l limiter) admit(w http.ResponseWriter, r *http.Request, e event) bool {
	d, err := l.check(r.Context(), e)
	if err != nil {
		limiterFailed(w, err)
		return false
	}
	if !d.Allowed {
		for name, value := range d.Headers {
			w.Header().Set(name, value)
		}
		w.WriteHeader(d.Status)
		_, _ = io.WriteString(w, d.Body) // It fails only if the client has gone.
	}
	return d.Allowed
}

func (l limiter) release(ctx context.Context, domain, id string) error {
	_, err := l.post(ctx, "/v1/release", struct {
		Domain string `json:"domain"`
		ID     string `json:"id"`
	}{domain, id})
	return err
}

func (l limiter) post(ctx context.Context, path string, call any) ([]byte, error) {
	body, err := json.Marshal(call)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+l.token)
	response, err := direct.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s answered %s: %s", path, response.Status, bytes.TrimSpace(answer))
	}
	return answer, err
}
