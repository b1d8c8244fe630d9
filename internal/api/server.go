// Package api is the HTTP API, for the application behind Envoy.
package api

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/traffic/wire"
)

//go:embed openapi.yaml
var openAPI []byte

// Config is what the server is made of. Unless it has Tokens or Loopback, /v1/… is closed to
// all but a client certificate that the listener has verified.
type Config struct {
	Engine *engine.Engine
	// Tokens, if set, is who may call /v1/….
	Tokens *Tokens
	// Token is one bare token, in place of Tokens.
	Token string
	// Loopback says that the server listens on loopback alone, and may then do without tokens, unless it is Closed.
	Loopback, Closed bool
	// Ready says why the server should get no traffic yet, or no more. Its error is shown to anyone. It may be nil.
	Ready   func() error
	Metrics http.Handler
	// Audit gets a line at level info for each operator's write, so it must not sample. It defaults to Log.
	Audit *zap.Logger
	// Log may be nil, and so may Now, which is the clock.
	Log *zap.Logger
	Now func() time.Time
}

type server struct{ Config }

// handler answers a call, or returns why it will not.
type handler func(http.ResponseWriter, *http.Request) error

type route struct {
	method, path string
	// A caller needs one of these scopes, if there are any.
	need   scopes
	handle handler
}

func (s *server) routes() []route {
	return []route{
		{"POST", "/v1/check", scopeCheck, s.check},
		{"POST", "/v1/settle", scopeCheck, s.settle},
		{"POST", "/v1/release", scopeCheck, s.release},
		{"GET", "/healthz", 0, sayOK},
		{"GET", "/readyz", 0, s.ready},
		{"GET", "/openapi.yaml", 0, document("application/yaml", openAPI)},
		{"GET", "/metrics", 0, func(w http.ResponseWriter, r *http.Request) error {
			s.Metrics.ServeHTTP(w, r)
			return nil
		}},
	}
}

// NewServer returns a server that no slow client can hold for long. The caller gives it a listener.
func NewServer(c Config) *http.Server {
	s := &server{c}
	s.Log = cmp.Or(s.Log, zap.NewNop())
	s.Audit = cmp.Or(s.Audit, s.Log)
	if s.Token != "" {
		s.Closed = true
		s.Tokens, _ = LoadTokens("", s.Token)
	}
	if s.Now == nil {
		s.Now = time.Now
	}
	mux, methods := http.NewServeMux(), map[string][]string{}
	add := func(pattern string, need scopes, handle handler) {
		if need != 0 {
			handle = s.guard(need, handle)
		}
		mux.Handle(pattern, handle)
	}
	for _, r := range s.routes() {
		add(r.method+" "+r.path, r.need, r.handle)
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		add(path, 0, func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			return &problem{http.StatusMethodNotAllowed, "method_not_allowed", path + " takes " + strings.Join(allowed, " or ")}
		})
	}
	add("/", 0, func(http.ResponseWriter, *http.Request) error {
		return &problem{http.StatusNotFound, "not_found", "there is no such path; /openapi.yaml lists them"}
	})
	return &http.Server{
		Handler: mux, ErrorLog: zap.NewStdLog(s.Log), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 15 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
}

var sayOK = document("text/plain; charset=utf-8", []byte("ok\n"))

func (s *server) ready(w http.ResponseWriter, r *http.Request) error {
	if s.Ready != nil {
		if err := s.Ready(); err != nil {
			return &problem{http.StatusServiceUnavailable, "not_ready", err.Error()}
		}
	}
	return sayOK(w, r)
}

func document(contentType string, body []byte) handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body) // It fails only if the caller has gone.
		return nil
	}
}

// problem is the body of every answer that is an error.
type problem struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (p *problem) Error() string { return p.Message }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := h(w, r); err != nil {
		p := problemOf(err)
		if p.status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		reply(w, p.status, p)
	}
}

func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if bad, ok := errors.AsType[model.InputError](err); ok {
		return &problem{http.StatusBadRequest, "bad_input", bad.Error()}
	}
	if bad, ok := errors.AsType[*engine.UnknownDomainError](err); ok {
		return &problem{http.StatusBadRequest, "unknown_domain", bad.Error()}
	}
	// The engine's other errors are the store's, and it has logged them.
	return &problem{http.StatusServiceUnavailable, "store_unavailable", "the store failed; it is safe to repeat the call"}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if json.MarshalWrite(w, body) == nil { // It fails only if the caller has gone.
		_, _ = io.WriteString(w, "\n")
	}
}

var errTooLarge = &problem{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("the body is larger than %d MiB", wire.MaxSize>>20)}

// read decodes a call's body, whatever its Content-Type says, so that `curl -d` works.
func read(w http.ResponseWriter, r *http.Request, into any) error {
	if r.ContentLength > wire.MaxSize {
		return errTooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxSize))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return errTooLarge
	} else if err != nil {
		return model.BadInput("the body did not arrive whole")
	}
	return wire.Decode(body, into)
}
