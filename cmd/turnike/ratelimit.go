package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/ratelimit/dropin"
	"github.com/turnike/turnike/internal/server"
	"github.com/turnike/turnike/internal/terminal"
)

// composeCommand is the command in envoyproxy/ratelimit's Compose files. Compose appends it to the image's
// entrypoint, so it arrives as an argument. It is ignored, as it is by envoyproxy/ratelimit.
const composeCommand = "/bin/ratelimit"

// ratelimitCmd is the drop-in replacement for envoyproxy/ratelimit. Most of its settings are that server's variables.
type ratelimitCmd struct {
	Store string `placeholder:"URL" help:"Where counts are kept, as for serve. The default is the Redis of REDIS_URL."`
	serverFlags
	Action string `arg:"" optional:"" help:"With check, only check the variables and the config files. That opens no port, and does not call Redis."`
}

func (*ratelimitCmd) Help() string {
	return `Examples:
  RUNTIME_ROOT=. turnike ratelimit check
  RUNTIME_ROOT=/data RUNTIME_SUBDIRECTORY=ratelimit REDIS_SOCKET_TYPE=tcp REDIS_URL=redis:6379 turnike ratelimit`
}

func (c *ratelimitCmd) Run() error {
	if c.Action != "" && c.Action != "check" && c.Action != composeCommand {
		return errors.New("ratelimit takes no argument but check; " +
			"RUNTIME_ROOT and RUNTIME_SUBDIRECTORY say where its config is")
	}
	settings, err := dropin.ReadSettings(os.Environ())
	if err != nil {
		return err
	}
	if c.Action == "check" {
		return checkDropIn(settings)
	}
	return c.openStoreAndServe(settings)
}

func (c *ratelimitCmd) openStoreAndServe(settings *dropin.Settings) error {
	// The log has envoyproxy/ratelimit's names for these keys.
	logging := logConfig(settings.LogFormat)
	logging.EncoderConfig.TimeKey = "@timestamp"
	logging.EncoderConfig.MessageKey = "@message"

	auditLog, err := newAuditLogger(logging)
	if err != nil {
		return err
	}
	// These go to the audit log, so that they show whatever LOG_LEVEL is.
	for _, warning := range settings.Ignored {
		auditLog.Warn(warning)
	}

	storage := storeFlags{Store: cmp.Or(c.Store, settings.StoreURL)}
	config := c.serverConfig(storage.Store)
	config.Log, err = newLogger(logging, settings.LogLevel)
	if err != nil {
		return err
	}
	if err := storage.openStore(&config); err != nil {
		return err
	}

	serveErr := c.serve(settings, config, api.Config{Audit: auditLog})
	closeErr := config.Store.Close()
	return errors.Join(serveErr, closeErr)
}

// serve sets a server up, and runs it until it stops.
func (c *ratelimitCmd) serve(settings *dropin.Settings, config server.Config, apiConfig api.Config) error {
	dropIn, err := dropin.New(settings, config)
	if err != nil {
		return err
	}
	stopRecording, err := c.startRecording(dropIn.Server)
	if err != nil {
		return err
	}
	defer stopRecording()

	apiConfig.Tokens, err = c.watchTokens(dropIn.Server)
	if err != nil {
		return err
	}
	return dropIn.Serve(apiConfig)
}

// checkDropIn checks the variables and the config files, and prints a line for each domain that loads.
func checkDropIn(settings *dropin.Settings) error {
	terminal.PrintWarnings(settings.Ignored...)

	domains, err := settings.Check()
	for _, domain := range domains {
		terminal.PrintWarnings(domain.Warnings()...)
		fmt.Printf("%s: ok\n", domain.Needs().Domain)
	}
	if err != nil {
		return err
	}
	if len(domains) == 0 {
		fmt.Println("the variables are ok; the config comes over xDS, and is checked as it arrives")
	}
	return nil
}
