package main

import (
	"fmt"
	"time"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/internal/policy"
)

type envoyCmd struct {
	Policy         []string        `required:"" placeholder:"FILE" help:"Policy file. Repeats, with one --listen for each."`
	Listen         []envoy.Address `required:"" placeholder:"IP:PORT" help:"Address on which Envoy takes a policy's requests."`
	Upstream       []envoy.Address `required:"" placeholder:"HOST:PORT" help:"The application: one for all policies, or one for each."`
	Limiter        []envoy.Address `required:"" placeholder:"HOST:PORT" help:"Turnike's --grpc-addr. Repeats; a host name stands for all its addresses."`
	Mode           envoy.Mode      `default:"rls" enum:"rls,ext_authz" help:"The filter that asks Turnike: rls or ext_authz."`
	TrustedHops    uint32          `placeholder:"N" help:"Number of proxies in front of Envoy whose X-Forwarded-For is believed."`
	Timeout        time.Duration   `placeholder:"DURATION" help:"How long a request waits for its decision before it passes without one. The default is 1s, or 5s for a policy that reads bodies."`
	MaxConnections uint32          `default:"10000" help:"The most connections that clients may have open."`
	Admin          envoy.Address   `placeholder:"IP:PORT" help:"Open Envoy's admin interface here. It has no authentication."`
}

func (*envoyCmd) Help() string {
	return `Example:
  turnike envoy --policy policy.yaml --listen 0.0.0.0:10000 --upstream 127.0.0.1:8000 --limiter 127.0.0.1:8081 > envoy.yaml`
}

func (c *envoyCmd) Run() error {
	policies, err := policy.Load(c.Policy...)
	if err != nil {
		return err
	}
	if len(c.Listen) != len(policies) {
		return fmt.Errorf("each policy needs its own --listen, in the same order (policies: %d, --listen: %d)", len(policies), len(c.Listen))
	}
	if len(c.Upstream) != 1 && len(c.Upstream) != len(policies) {
		return fmt.Errorf("give one --upstream for all policies, or one for each (policies: %d, --upstream: %d)", len(policies), len(c.Upstream))
	}
	g := &envoy.Gateway{
		Limiters: c.Limiter, Mode: c.Mode, Timeout: c.Timeout,
		TrustedHops: c.TrustedHops, MaxConnections: c.MaxConnections, Admin: c.Admin,
	}
	for i, p := range policies {
		g.Sites = append(g.Sites, envoy.Site{Needs: p.Needs(), Listen: c.Listen[i], Upstream: c.Upstream[i%len(c.Upstream)]})
	}
	bootstrap, err := envoy.Bootstrap(g)
	if err != nil {
		return err
	}
	text, err := envoy.YAML(bootstrap)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("# Written by `turnike envoy`, for Envoy 1.36.5 and later.\n%s", text)
	return err
}
