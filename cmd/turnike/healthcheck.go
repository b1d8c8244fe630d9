package main

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

type healthcheckCmd struct {
	httpAddrFlag
}

func (*healthcheckCmd) Help() string {
	return `Example, in a Dockerfile:
  HEALTHCHECK CMD ["turnike", "healthcheck"]`
}

// Run takes the address as serve does: Go dials this machine for a host that is empty, 0.0.0.0 or [::].
func (c *healthcheckCmd) Run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.HTTPAddr+"/healthz", nil)
	if err != nil {
		return fmt.Errorf("--http-addr: %w", err)
	}
	response, err := new(http.Transport).RoundTrip(request) // No proxy, and no redirect.
	if err != nil {
		return fmt.Errorf("not healthy: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("not healthy: /healthz answered %s", response.Status)
	}
	_ = response.Body.Close()
	return err
}
