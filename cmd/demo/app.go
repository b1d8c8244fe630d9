package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

type appCmd struct {
	Listen       []string `required:"" help:"Three addresses: for the accounts, plans and bots APIs."`
	API          string   `required:"" help:"URL of Turnike's HTTP API."`
	APITokenFile string   `required:"" name:"api-token-file" help:"File with its bearer token."`
	Bots         string   `required:"" help:"The bots directory, which stands in for the application's database."`
}

func (c *appCmd) Run(ctx context.Context) error {
	if len(c.Listen) != len(domains) {
		return fmt.Errorf("--listen needs %d addresses, and has %d", len(domains), len(c.Listen))
	}
	token, err := os.ReadFile(c.APITokenFile)
	if err != nil {
		return fmt.Errorf("--api-token-file: %w", err)
	}
	listeners := make([]net.Listener, len(c.Listen))
	for i, address := range c.Listen {
		if listeners[i], err = net.Listen("tcp", address); err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
	}
	return serveApp(ctx, listeners, limiter{c.API, strings.TrimSpace(string(token))}, c.Bots)
}

// serveApp serves until ctx ends. Each API has a listener of its own, so that none can be reached under another's policy.
func serveApp(ctx context.Context, listeners []net.Listener, turnike limiter, botsDirectory string) error {
	botsMux, err := botsAPI(turnike, botsDirectory)
	if err != nil {
		return err
	}
	failed := make(chan error, len(listeners))
	for i, mux := range []*http.ServeMux{accounts: accountsAPI(turnike), plans: plansAPI(), bots: botsMux} {
		mux.HandleFunc("/", anyRoute)
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { failed <- server.Serve(listeners[i]) }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// accountsAPI names each invoice to Turnike as it is made, and releases it when it is paid. It keeps no invoices.
func accountsAPI(turnike limiter) *http.ServeMux {
	type invoice struct {
		ID   string `json:"id"`
		Paid bool   `json:"paid"`
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/v1/invoices", func(w http.ResponseWriter, _ *http.Request) {
		id := "inv-" + rand.Text()[:12]
		w.Header().Set("X-Invoice-Id", id)
		reply(w, http.StatusCreated, invoice{ID: id})
	})
	mux.HandleFunc("POST /api/v1/invoices/{id}/pay", func(w http.ResponseWriter, r *http.Request) {
		if err := turnike.release(r.Context(), domains[accounts], r.PathValue("id")); err != nil {
			limiterFailed(w, err)
			return
		}
		reply(w, http.StatusOK, invoice{ID: r.PathValue("id"), Paid: true})
	})
	return mux
}

func plansAPI() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/me", func(w http.ResponseWriter, r *http.Request) {
		type rateLimit struct {
			Class string      `json:"class"`
			Rate  json.Number `json:"rate,omitempty"`
			Burst json.Number `json:"burst,omitempty"`
		}
		var me struct {
			RateLimit *rateLimit `json:"rate_limit"`
		}
		// Only Turnike can set these: Envoy removes a client's.
		if h := r.Header; h.Get("X-RateLimit-Class") != "" {
			me.RateLimit = &rateLimit{h.Get("X-RateLimit-Class"), json.Number(h.Get("X-RateLimit-Rate")), json.Number(h.Get("X-RateLimit-Burst"))}
		}
		reply(w, http.StatusOK, me)
	})
	mux.HandleFunc("POST /v1/chat", func(w http.ResponseWriter, r *http.Request) {
		if linger(w, r, 3) {
			reply(w, http.StatusOK, message{"That took some thought."})
		}
	})
	return mux
}

// anyRoute stands in for every route on which the application has nothing to do for Turnike, /healthz among them.
func anyRoute(w http.ResponseWriter, r *http.Request) {
	if linger(w, r, 0) {
		reply(w, http.StatusOK, message{"ok"})
	}
}

// linger takes as long as ?seconds=N asks, and reports whether the request is still to be answered.
func linger(w http.ResponseWriter, r *http.Request, seconds uint64) bool {
	if query := r.URL.Query(); query.Has("seconds") {
		var err error
		if seconds, err = strconv.ParseUint(query.Get("seconds"), 10, 64); err != nil || seconds > 60 {
			reply(w, http.StatusBadRequest, message{"seconds must be a whole number from 0 to 60"})
			return false
		}
	}
	return sleep(r.Context(), time.Duration(seconds)*time.Second) == nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type message struct {
	Message string `json:"message"`
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

func limiterFailed(w http.ResponseWriter, err error) {
	log.Print(err)
	reply(w, http.StatusBadGateway, message{"the call to the limiter failed"})
}
