// Package api is Turnike's HTTP API, which openapi.yaml describes. The application behind Envoy calls it to have
// events decided and to keep the directory current. Operators call it to see and change usage and overrides.
package api

import (
	_ "embed"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/turnike/turnike/internal/activity"
	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/engine"
)

//go:embed openapi.yaml
var openAPI []byte

// These bounds keep a slow client from holding a connection for long. Uploads and exports have their own.
const (
	maxHeaderBytes    = 64 << 10
	readHeaderTimeout = 5 * time.Second
	readTimeout       = 15 * time.Second
	writeTimeout      = 30 * time.Second
	idleTimeout       = 2 * time.Minute
)

// Config holds what NewServer needs. Engine, Activity and Metrics are required.
//
// With neither Tokens nor Loopback, the paths under /v1/ are closed
// to everyone but a client whose certificate the listener has verified.
type Config struct {
	Engine *engine.Engine
	// Directory holds the live rows and the overrides. It may be nil.
	Directory *replica.Replica
	// Activity knows of recent traffic, and keeps the log of changes.
	Activity *activity.Monitor

	// Tokens, if not nil, says who may call the paths under /v1/.
	Tokens *auth.Tokens
	// Loopback says that the server listens on loopback alone. It then needs no tokens, unless Closed is set.
	Loopback bool
	// Closed keeps the API from opening just because it is on loopback.
	Closed bool

	// Ready returns why the server should get no traffic, or nil. Anyone may see its error. Ready may be nil.
	Ready func() error
	// Metrics serves /metrics.
	Metrics http.Handler
	// Audit gets a line at level info for each write by an operator, so it must not sample. It may be nil.
	Audit *zap.Logger
	// Now is the clock. If it is nil, time.Now is used.
	Now func() time.Time
}

// server has a method for each call of the API.
type server struct {
	Config
	// wrongTokenLog is the audit log, cut to one line in each wrongTokenInterval.
	wrongTokenLog *zap.Logger
}

// wrongTokenInterval keeps a client that guesses tokens from flooding the log.
const wrongTokenInterval = 10 * time.Second

// NewServer returns an HTTP server for the API. The caller gives it a listener.
func NewServer(config Config) *http.Server {
	if config.Audit == nil {
		config.Audit = zap.NewNop()
	}
	if config.Now == nil {
		config.Now = time.Now
	}

	sampled := zapcore.NewSamplerWithOptions(config.Audit.Core(), wrongTokenInterval, 1, 0)
	s := &server{Config: config, wrongTokenLog: zap.New(sampled)}
	mux := newMux(s.routes())
	s.addConsole(mux)
	return &http.Server{
		Handler:           mux,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: readHeaderTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
	}
}

func (s *server) nowMillis() int64 {
	return s.Now().UnixMilli()
}

// routes lists every operation. A test holds it equal to openapi.yaml.
func (s *server) routes() []route {
	const rowPath = "/v1/directory/{domain}/{table}/{id}"
	return []route{
		newRoute("POST", "/v1/check", s.guard(auth.ScopeCheck, s.check)),
		newRoute("POST", "/v1/settle", s.guard(auth.ScopeCheck, s.settle)),
		newRoute("POST", "/v1/release", s.guard(auth.ScopeCheck, s.release)),

		newRoute("GET", "/v1/domains", s.guard(auth.ScopeRead, s.listDomains)),
		newRoute("POST", "/v1/overview", s.guard(auth.ScopeRead, s.showOverview)),
		newRoute("GET", "/v1/changes", s.guard(auth.ScopeRead, s.listChanges)),

		newRoute("POST", "/v1/usage/show", s.guard(auth.ScopeRead, s.showUsage)),
		newRoute("POST", "/v1/usage/reset", s.guardWrite(auth.ScopeAdmin, "usage reset", s.resetUsage)),
		newRoute("POST", "/v1/usage/adjust", s.guardWrite(auth.ScopeAdmin, "usage adjust", s.adjustUsage)),
		newRoute("POST", "/v1/usage/history", s.guard(auth.ScopeRead, s.usageHistory)),
		newRoute("GET", "/v1/usage/export", s.guard(auth.ScopeRead, s.exportUsage)),
		newRoute("POST", "/v1/usage/import", s.guardWrite(auth.ScopeAdmin, "usage import", s.importUsage)),

		newRoute("POST", "/v1/credit/add", s.guardWrite(auth.ScopeAdmin, "credit add", s.addCredit)),

		newRoute("GET", "/v1/overrides", s.guard(auth.ScopeRead, s.listOverrides)),
		newRoute("POST", "/v1/overrides/find", s.guard(auth.ScopeRead, s.findOverrides)),
		newRoute("POST", "/v1/overrides/set", s.guardWrite(auth.ScopeAdmin, "override set", s.setOverride)),
		newRoute("POST", "/v1/overrides/lift", s.guardWrite(auth.ScopeAdmin, "override lift", s.liftCaller)),
		newRoute("POST", "/v1/overrides/block", s.guardWrite(auth.ScopeAdmin, "override block", s.blockCaller)),
		newRoute("POST", "/v1/overrides/remove", s.guardWrite(auth.ScopeAdmin, "override remove", s.removeOverride)),

		newRoute("GET", rowPath, s.guard(auth.ScopeRead|auth.ScopeDirectory, s.getRow)),
		newRoute("PUT", rowPath, s.guardWrite(auth.ScopeDirectory, "directory put", s.putRow)),
		newRoute("DELETE", rowPath, s.guardWrite(auth.ScopeDirectory, "directory delete", s.deleteRow)),
		newRoute("POST", "/v1/rows/get", s.guard(auth.ScopeRead|auth.ScopeDirectory, s.getRow)),
		newRoute("POST", "/v1/rows/put", s.guardWrite(auth.ScopeDirectory, "directory put", s.putRow)),
		newRoute("POST", "/v1/rows/delete", s.guardWrite(auth.ScopeDirectory, "directory delete", s.deleteRow)),
		newRoute("GET", "/v1/directory/{domain}", s.guard(auth.ScopeRead|auth.ScopeDirectory, s.exportDirectory)),
		newRoute("POST", "/v1/sync/{domain}/{table}", s.guardWrite(auth.ScopeDirectory, "directory sync", s.syncTable)),
		newRoute("POST", "/v1/init/{domain}", s.guardWrite(auth.ScopeDirectory, "directory init", s.initDirectory)),

		newRoute("GET", "/v1/whoami", s.guard(auth.ScopeRead, whoami)),
		newRoute("GET", "/healthz", serveOK),
		newRoute("GET", "/readyz", s.serveReadiness),
		newRoute("GET", "/openapi.yaml", staticHandler("application/yaml", openAPI)),
		newRoute("GET", "/metrics", s.serveMetrics),
	}
}

type route struct {
	method string
	// path is a pattern of http.ServeMux.
	path    string
	handler handler
}

func newRoute(method, path string, h handler) route {
	return route{method: method, path: path, handler: h}
}

// newMux serves the routes. It answers a wrong path or method with a Problem, where ServeMux would use plain text.
func newMux(routes []route) *http.ServeMux {
	mux := http.NewServeMux()
	methodsByPath := map[string][]string{}
	for _, route := range routes {
		mux.Handle(route.method+" "+route.path, route.handler)
		methodsByPath[route.path] = append(methodsByPath[route.path], route.method)
	}

	for path, methods := range methodsByPath {
		mux.Handle(path, wrongMethodHandler(path, methods))
	}
	mux.Handle("/", handler(func(http.ResponseWriter, *http.Request) error {
		return notFound("there is no such path; /openapi.yaml lists them")
	}))
	return mux
}

// handler is an http.Handler that either writes an answer, or returns an error to be answered as a Problem.
type handler func(http.ResponseWriter, *http.Request) error

// ServeHTTP implements http.Handler.
func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	err := h(w, r)
	if err == nil {
		return
	}

	problem := problemOf(err)
	if problem.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, problem.status, problem)
}

func wrongMethodHandler(path string, allowed []string) handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		message := path + " takes " + strings.Join(allowed, " or ")
		return newProblem(http.StatusMethodNotAllowed, "method_not_allowed", message)
	}
}

// staticHandler always answers with the same body.
func staticHandler(contentType string, body []byte) handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body) // It fails only if the client has gone.
		return nil
	}
}

var serveOK = staticHandler("text/plain; charset=utf-8", []byte("ok\n"))

func (s *server) serveReadiness(w http.ResponseWriter, r *http.Request) error {
	if s.Ready != nil {
		if err := s.Ready(); err != nil {
			return notReady(err.Error())
		}
	}
	return serveOK(w, r)
}

func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	s.Metrics.ServeHTTP(w, r)
	return nil
}
