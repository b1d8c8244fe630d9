package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

type healthcheckCmd struct {
	httpAddrFlag
	Ready bool `help:"Ask whether the server is ready for calls, and not only alive."`
}

func (*healthcheckCmd) Help() string {
	return `Example, in a Dockerfile:
  HEALTHCHECK CMD ["turnike", "healthcheck"]`
}

// Run takes the address as serve does: Go dials this machine for a host that is empty, 0.0.0.0 or [::].
// It tries TLS first, since a plain server turns that down in silence while a TLS server logs plain calls.
func (c *healthcheckCmd) Run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	path, state := "/healthz", "healthy"
	if c.Ready {
		path, state = "/readyz", "ready"
	}
	err := probe(ctx, "https://"+c.HTTPAddr+path)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		err = probe(ctx, "http://"+c.HTTPAddr+path)
	}
	if err != nil {
		return fmt.Errorf("not %s: %w", state, err)
	}
	return nil
}

// probe, like a kubelet, sends nothing secret and does not verify the server, whose certificate seldom names loopback.
func probe(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return fmt.Errorf("--http-addr: %w", err)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request) // No proxy, and no redirect.
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	why, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // The status says enough without it.
	return fmt.Errorf("%s answered %s: %s", request.URL.Path, response.Status, strings.TrimSpace(string(why)))
}
