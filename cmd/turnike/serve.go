package main

import (
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/api/auth"
	"github.com/turnike/turnike/internal/directory/replica"
	"github.com/turnike/turnike/internal/server"
	"github.com/turnike/turnike/internal/telemetry"
	"github.com/turnike/turnike/internal/watch"
)

// defaultDrain is the value of --drain for a store that replicas share.
const defaultDrain = 5 * time.Second

// tokenVariable holds an API token itself, both for a server and for the commands that call one.
const tokenVariable = "TURNIKE_API_TOKEN"

type serveCmd struct {
	policyFlags
	Synced []string `placeholder:"[DOMAIN/]TABLE" help:"A table that may be synced although there is a directory file, and must have been before the server is ready. Repeats."`
	storeFlags
	GRPCAddr string `name:"grpc-addr" default:"127.0.0.1:8081" help:"Address that Envoy calls."`
	httpAddrFlag
	serverFlags
	webhookFlags
	logFlags
	GRPCTLS tlsFlags `embed:"" prefix:"grpc-tls-" group:"TLS on the gRPC port:"`
	HTTPTLS tlsFlags `embed:"" prefix:"http-tls-" group:"TLS on the HTTP port:"`
}

type httpAddrFlag struct {
	HTTPAddr string `name:"http-addr" default:"127.0.0.1:8080" help:"Address of the HTTP API, /healthz, /readyz and /metrics."`
}

// tlsFlags has the same fields as server.TLS, and so converts to it.
type tlsFlags struct {
	Cert        string   `placeholder:"FILE" help:"The port's certificate chain, which turns TLS on."`
	Key         string   `placeholder:"FILE" help:"Its private key."`
	ClientCA    string   `name:"client-ca" placeholder:"FILE" help:"Clients must show a certificate that one of these signed."`
	ClientNames []string `name:"client-name" placeholder:"NAME" help:"That certificate must have this DNS name or URI. Repeats."`
}

// serverFlags are the flags that the serve and ratelimit commands share.
type serverFlags struct {
	APITokenFile string         `name:"api-token-file" placeholder:"FILE" help:"File with the bearer tokens that /v1/… then needs. TURNIKE_API_TOKEN may hold one itself."`
	Drain        *time.Duration `placeholder:"DURATION" help:"How long calls are still served after SIGTERM, while readiness fails. The default is 5s on Redis, and otherwise 0s."`
	recordFlags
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

	config := c.serverConfig(c.Store)
	config.Log = log
	config.Tracer, err = telemetry.TracerFromEnv(version(), log)
	if err != nil {
		return err
	}
	if err := c.openStore(&config); err != nil {
		return err
	}

	serveErr := c.serve(config)
	closeErr := config.Store.Close()
	if err := errors.Join(serveErr, closeErr); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}

// serve sets a server up, and runs it until it stops.
func (c *serveCmd) serve(config server.Config) error {
	rows := replica.New(replica.Config{Store: config.Store, Log: config.Log, Now: config.Now, Synced: c.Synced})
	defer rows.Close()

	srv, err := server.New(config)
	if err != nil {
		return err
	}
	stopRecording, err := c.startRecording(srv)
	if err != nil {
		return err
	}
	defer stopRecording()

	apiConfig, err := c.apiConfig(srv, rows)
	if err != nil {
		return err
	}
	if err := srv.WatchRules(c.paths(), rows); err != nil {
		return err
	}
	stopNotices, err := c.startNotices(srv)
	if err != nil {
		return err
	}
	defer stopNotices()
	if err := srv.GRPC(server.Port{Name: "grpc", Addr: c.GRPCAddr, TLS: server.TLS(c.GRPCTLS)}); err != nil {
		return err
	}
	if err := c.openHTTP(srv, apiConfig); err != nil {
		return err
	}
	return srv.Run()
}

func (c *serveCmd) apiConfig(srv *server.Server, rows *replica.Replica) (api.Config, error) {
	auditLog, err := c.auditLogger()
	if err != nil {
		return api.Config{}, err
	}
	tokens, err := c.watchTokens(srv)
	if err != nil {
		return api.Config{}, err
	}
	return api.Config{
		Engine:    srv.Engine(),
		Now:       srv.Now,
		Directory: rows,
		Activity:  srv.Activity,
		Tokens:    tokens,
		Ready:     srv.Ready,
		Metrics:   srv.Metrics.Handler(),
		Audit:     auditLog,
	}, nil
}

func (c *serveCmd) openHTTP(srv *server.Server, apiConfig api.Config) error {
	port := server.Port{Name: "http", Addr: c.HTTPAddr, TLS: server.TLS(c.HTTPTLS)}
	return srv.HTTP(port, func(loopback bool) *http.Server {
		canAuthenticate := apiConfig.Tokens != nil || c.HTTPTLS.ClientCA != ""
		if !loopback && !canAuthenticate {
			srv.Log.Warn("/v1/… is closed, because --http-addr is off loopback and there is no token; " +
				"set --api-token-file or TURNIKE_API_TOKEN")
		}
		apiConfig.Loopback = loopback
		return api.NewServer(apiConfig)
	})
}

// serverConfig returns a server's config, still without its store and its log.
func (f *serverFlags) serverConfig(storeURL string) server.Config {
	return server.Config{
		Version: version(),
		Metrics: telemetry.NewMetrics(version()),
		Drain:   f.drainTime(storeURL),
	}
}

func (f *serverFlags) drainTime(storeURL string) time.Duration {
	if f.Drain != nil {
		return *f.Drain
	}
	// Draining lets other replicas take over, and a local store has none.
	// Envoy would only pass requests undecided for that long.
	if isLocalStore(storeURL) {
		return 0
	}
	return defaultDrain
}

// watchTokens returns the API's tokens, or nil if none are set. Tokens from a file follow changes to that file.
func (f *serverFlags) watchTokens(srv *server.Server) (*auth.Tokens, error) {
	if f.APITokenFile == "" {
		return f.loadTokens()
	}

	tokens := new(auth.Tokens)
	err := srv.Watch(watch.Source{
		Name:  "tokens",
		Files: func() []string { return []string{f.APITokenFile} },
		Load: func() (func(), error) {
			loaded, err := f.loadTokens()
			if err != nil {
				return nil, err
			}
			return func() { tokens.Replace(loaded) }, nil
		},
	})
	if err != nil {
		return nil, err
	}
	return tokens, nil
}

func (f *serverFlags) loadTokens() (*auth.Tokens, error) {
	return auth.LoadTokens(f.APITokenFile, os.Getenv(tokenVariable))
}
