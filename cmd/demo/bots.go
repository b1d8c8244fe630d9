package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxPayload is the most JSON that a multipart message may carry.
const maxPayload = 256 << 10

type bot struct {
	Name  string `yaml:"bot"`
	Owner string `yaml:"owner"`
}

// platform is the part of the bots API that has to ask Turnike itself.
type platform struct {
	turnike limiter
	Bots    map[string]bot `yaml:"credentials"`
}

func botsAPI(turnike limiter, directory string) (*http.ServeMux, error) {
	text, err := os.ReadFile(directory)
	if err != nil {
		return nil, err
	}
	p := &platform{turnike: turnike}
	if err := yaml.Unmarshal(text, p); err != nil {
		return nil, fmt.Errorf("%s: %w", directory, err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /api/v1/gateway/bot", p.signedIn(p.gateway))
	mux.Handle("POST /api/v1/gateway/identify", p.signedIn(p.identify))
	mux.Handle("POST /api/v1/channels/{channel}/messages", p.signedIn(p.send))
	mux.Handle("PATCH /api/v1/channels/{channel}/messages/{message}", p.signedIn(p.send))
	return mux, nil
}

func (p *platform) signedIn(next func(http.ResponseWriter, *http.Request, bot)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if b := p.Bots[token]; b.Name != "" && strings.EqualFold(scheme, "Bot") {
			next(w, r, b)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bot")
		reply(w, http.StatusUnauthorized, message{"send Authorization: Bot TOKEN, with a token of the directory"})
	}
}

func identifyEvent(b bot, peek bool) event {
	return event{Domain: domains[bots], Name: "gateway.identify", Peek: peek, Attributes: struct {
		Application string `json:"application"`
	}{b.Name}}
}

// identify stands in for the frame that opens a session on a WebSocket.
func (p *platform) identify(w http.ResponseWriter, r *http.Request, b bot) {
	if p.turnike.admit(w, r, identifyEvent(b, false)) {
		reply(w, http.StatusOK, message{"ready"})
	}
}

// gateway tells a bot how many sessions it may still open today, by a peek that spends none of them.
func (p *platform) gateway(w http.ResponseWriter, r *http.Request, b bot) {
	d, err := p.turnike.check(r.Context(), identifyEvent(b, true))
	if err != nil {
		limiterFailed(w, err)
		return
	}
	type starts struct {
		Total      int64 `json:"total"`
		Remaining  int64 `json:"remaining"`
		ResetAfter int64 `json:"reset_after"` // In milliseconds.
	}
	var answer struct {
		Starts *starts `json:"session_start_limit"`
	}
	for _, l := range d.Limits {
		if l.Name == "identify_daily" {
			answer.Starts = &starts{l.Limit, l.Remaining, int64(math.Round(l.ResetAfter * 1000))}
		}
	}
	reply(w, http.StatusOK, answer)
}

// send asks about the fan-out of a multipart message, whose body Envoy does not read. Any other is paid for already.
func (p *platform) send(w http.ResponseWriter, r *http.Request, b bot) {
	size, err := multipartRichBytes(r)
	if err != nil {
		reply(w, http.StatusBadRequest, message{"cannot read the message: " + err.Error()})
		return
	}
	fanout := event{Domain: domains[bots], Name: "fanout", Attributes: struct {
		Owner   string `json:"owner"`
		Channel string `json:"channel"`
		Bytes   int    `json:"bytes"`
	}{b.Owner, r.PathValue("channel"), size}}
	if size == 0 || p.turnike.admit(w, r, fanout) {
		reply(w, http.StatusOK, message{"sent"})
	}
}

// multipartRichBytes returns the size of the embeds and components in the part payload_json. It drops the files.
func multipartRichBytes(r *http.Request) (int, error) {
	parts, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	for size := 0; ; {
		part, err := parts.NextPart()
		if err == io.EOF { // A body that is cut short gives an error that wraps it.
			return size, nil
		} else if err != nil {
			return 0, err
		}
		if part.FormName() != "payload_json" {
			continue
		}
		var payload struct{ Embeds, Components json.RawMessage }
		if err := json.NewDecoder(http.MaxBytesReader(nil, part, maxPayload)).Decode(&payload); err != nil {
			return 0, fmt.Errorf("payload_json must be a JSON object of at most %d KiB", maxPayload>>10)
		}
		for _, value := range []json.RawMessage{payload.Embeds, payload.Components} {
			var list []json.RawMessage // Null and an empty list are free.
			if json.Unmarshal(value, &list) != nil || len(list) > 0 {
				size += len(value)
			}
		}
	}
}
