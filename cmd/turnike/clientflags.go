package main

import (
	"os"
	"time"

	"github.com/turnike/turnike/internal/api/apiclient"
	"github.com/turnike/turnike/internal/terminal"
)

// clientFlags say how to reach a running server, and how to print its answers.
type clientFlags struct {
	Server    string        `default:"http://127.0.0.1:8080" placeholder:"URL" help:"The server's HTTP address (default: ${default})."`
	TokenFile string        `placeholder:"FILE" help:"File with your API token. TURNIKE_API_TOKEN may hold the token itself."`
	CAFile    string        `name:"ca-file" placeholder:"FILE" help:"CA certificates to trust, in place of the system's."`
	CertFile  string        `placeholder:"FILE" and:"certificate" help:"Client certificate, for mutual TLS."`
	KeyFile   string        `placeholder:"FILE" and:"certificate" help:"Its key."`
	Timeout   time.Duration `default:"15m" help:"How long to wait for the answer."`
	JSON      bool          `help:"Print JSON."`
}

func (f *clientFlags) client() *apiclient.Client {
	return &apiclient.Client{
		Server:    f.Server,
		TokenFile: f.TokenFile,
		Token:     os.Getenv(tokenVariable),
		CAFile:    f.CAFile,
		CertFile:  f.CertFile,
		KeyFile:   f.KeyFile,
		Timeout:   f.Timeout,
	}
}

// printDone prints a message that says a write was made or, with --json, the server's answer.
func (f *clientFlags) printDone(answer *apiclient.Answer, message string) error {
	if f.JSON {
		return terminal.PrintJSON(answer.Body)
	}
	return terminal.PrintLine("%s", message)
}
