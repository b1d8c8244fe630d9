package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/turnike/turnike/filter"
	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/engine"
)

// stopTimeout is how long calls in progress get to finish.
const stopTimeout = 5 * time.Second

type httpAddrFlag struct {
	HTTPAddr string `name:"http-addr" default:"127.0.0.1:8080" help:"Address of the HTTP API, /healthz and /metrics."`
}

type serveCmd struct {
	policyFlags
	Store    string `default:"memory" help:"Where counts are kept: memory, or a Redis URL such as redis://127.0.0.1:6379."`
	GRPCAddr string `name:"grpc-addr" default:"127.0.0.1:8081" help:"Address that Envoy calls."`
	httpAddrFlag
	APITokenFile string `name:"api-token-file" placeholder:"FILE" help:"File with the bearer token that /v1/… then needs. TURNIKE_API_TOKEN may hold the token itself."`
	logFlags
}

func (*serveCmd) Help() string {
	return `Example:
  turnike serve --policy policy.yaml --directory directory.yaml --store redis://127.0.0.1:6379`
}

func (c *serveCmd) Run() error {
	log, err := c.logger()
	if err != nil {
		return err
	}
	token, err := c.apiToken()
	if err != nil {
		return err
	}
	limitMemory(log)
	r, err := c.load()
	if err != nil {
		return err
	}
	for _, p := range r.policies {
		log.Info("loaded a policy", zap.String("domain", p.Needs().Domain), zap.String("rows", rowCounts(p)))
	}
	for _, warning := range r.warnings() {
		log.Warn(warning)
	}
	s, err := openStore(c.Store, false, log)
	if err != nil {
		return err
	}
	e, err := engine.New(engine.Config{Store: s, Planners: r.planners(), Log: log, WaitForSlots: true})
	if err == nil {
		err = c.serve(e, token, log)
	}
	return errors.Join(err, s.Close())
}

// serve opens the ports, which so never accept a call that cannot be answered, and returns once both are closed.
func (c *serveCmd) serve(e *engine.Engine, token string, log *zap.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	go keepHeapRoomy(ctx)

	grpcListener, err := listen(ctx, "--grpc-addr", c.GRPCAddr)
	if err != nil {
		return err
	}
	httpListener, err := listen(ctx, "--http-addr", c.HTTPAddr)
	if err != nil {
		return errors.Join(err, grpcListener.Close())
	}
	loopback := httpListener.Addr().(*net.TCPAddr).IP.IsLoopback()
	if !loopback && token == "" {
		log.Warn("/v1/… is closed, because --http-addr is off loopback and there is no token; set --api-token-file or TURNIKE_API_TOKEN")
	}
	grpcServer := filter.NewServer(filter.Config{Engine: e, Log: log})
	httpServer := api.NewServer(api.Config{Engine: e, Token: token, Loopback: loopback, Metrics: promhttp.Handler(), Log: log})

	failed := make(chan error, 2)
	go func() { failed <- grpcServer.Serve(grpcListener) }()
	go func() { failed <- httpServer.Serve(httpListener) }()
	log.Info("ready", zap.String("version", version()), zap.Stringer("grpc", grpcListener.Addr()), zap.Stringer("http", httpListener.Addr()))
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	stop() // A second signal ends the process at once.
	shutDown(grpcServer, httpServer)
	log.Info("stopped")
	return err
}

func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	if address == "" { // An empty variable would otherwise open a random port on every interface.
		return nil, fmt.Errorf("%s is empty; write HOST:PORT", flag)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

func shutDown(grpcServer *grpc.Server, httpServer *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	context.AfterFunc(ctx, grpcServer.Stop)
	grpcServer.GracefulStop()
	if httpServer.Shutdown(ctx) != nil {
		_ = httpServer.Close() // The listener is closed already, and only that could fail.
	}
}

func (c *serveCmd) apiToken() (string, error) {
	token := os.Getenv("TURNIKE_API_TOKEN")
	if c.APITokenFile == "" && token == "" {
		return "", nil
	}
	if c.APITokenFile != "" {
		if token != "" {
			return "", errors.New("both --api-token-file and TURNIKE_API_TOKEN are set; keep one")
		}
		text, err := os.ReadFile(c.APITokenFile)
		if err != nil {
			return "", fmt.Errorf("--api-token-file: %w", err)
		}
		token = strings.TrimPrefix(string(text), "\ufeff")
	}
	token = strings.TrimSpace(token)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("the API token must be one word of printable ASCII; `openssl rand -hex 32` makes one")
	}
	return token, nil
}
