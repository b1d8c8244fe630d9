package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/envoy/mesh"
	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/textio"
)

// The values of --output.
const (
	outputBootstrap    = "bootstrap"
	outputFilters      = "filters"
	outputIstio        = "istio"
	outputIstioGateway = "istio-gateway"
	outputIstioSidecar = "istio-sidecar"
	outputEnvoyGateway = "envoy-gateway"
)

const defaultMaxConnections = 10_000

// defaultLimiter is the default of serve's --grpc-addr.
var defaultLimiter = envoy.Address{Host: "127.0.0.1", Port: 8081}

type envoyCmd struct {
	Policy         []string          `required:"" placeholder:"FILE" help:"Policy file. Repeats."`
	Listen         []envoy.Address   `placeholder:"IP:PORT" help:"Where Envoy takes requests: one for all policies, which their hosts tell apart, or one for each."`
	Upstream       []envoy.Address   `placeholder:"HOST:PORT" help:"The application: one for all policies, or one for each."`
	Host           []envoy.Host      `placeholder:"NAME=HOST:PORT" help:"A host with an upstream of its own. Repeats. A host that neither this nor a policy names gets 404."`
	Limiter        []envoy.Address   `placeholder:"HOST:PORT" help:"Turnike's --grpc-addr. Repeats; a host name stands for all its addresses. A bootstrap's default is 127.0.0.1:8081."`
	Mode           envoy.Mode        `help:"The filter that asks Turnike: rls, ext_authz or ext_proc. The default is rls, or ext_authz for Istio, unless the output or a policy needs ext_proc."`
	TrustedHops    uint32            `placeholder:"N" help:"Number of proxies in front of Envoy whose X-Forwarded-For is believed."`
	Timeout        time.Duration     `placeholder:"DURATION" help:"How long a request waits for its decision. The default is 1s, or 5s where a policy reads bodies; in a bootstrap, 30s where a flood would otherwise pass."`
	FailureMode    envoy.FailureMode `default:"policy" enum:"policy,pass,refuse" help:"What becomes of a request with no decision: pass, refuse (503), or policy, which refuses if a limit is a balance or has outage: refuse."`
	AccessLog      bool              `help:"Have Envoy print a line of JSON for each request, with the deciding limit and its caller."`
	ReplayLog      bool              `help:"As --access-log, with all that turnike replay needs of a request, and credentials hashed."`
	MaxConnections *uint32           `placeholder:"N" help:"The most connections that clients may have open. The default is 10000."`
	MaxMemory      uint32            `placeholder:"MIB" help:"The heap, in MiB, near which Envoy answers 503. The default is 2048."`
	Admin          envoy.Address     `placeholder:"IP:PORT" help:"Open Envoy's admin interface here. It has no authentication."`

	JWTIssuer   string   `group:"Identity" name:"jwt-issuer" placeholder:"ISS" help:"Verify bearer tokens from this issuer, for the policies that read claims."`
	JWTAudience []string `group:"Identity" name:"jwt-audience" sep:"none" placeholder:"AUD" help:"An audience that a token may be for. Repeats."`
	JWKS        string   `group:"Identity" name:"jwks" placeholder:"FILE|URL" help:"The issuer's keys. Envoy reads the file."`
	JWKSCA      string   `group:"Identity" name:"jwks-ca" placeholder:"FILE" help:"Authorities for an https URL. The default is those in Envoy's official image."`
	JWTOptional bool     `group:"Identity" name:"jwt-optional" help:"Let a request with no token through, with no claims. Otherwise it gets 401, as a bad token always does."`
	Auth        string   `group:"Identity" placeholder:"FILE" help:"YAML with your own auth filters (http_filters) and their clusters."`

	Output   string            `group:"Your own Envoy, or a mesh" default:"bootstrap" enum:"bootstrap,filters,istio,istio-gateway,istio-sidecar,envoy-gateway" help:"What to print: ${enum}."`
	Claims   string            `group:"Your own Envoy, or a mesh" placeholder:"KEY" help:"Where your jwt_authn keeps claims: its payload_in_metadata."`
	Target   mesh.Target       `group:"Your own Envoy, or a mesh" placeholder:"NAMESPACE/NAME" help:"The Gateway or waypoint. With --selector, the pods' namespace and a name for them."`
	Selector map[string]string `group:"Your own Envoy, or a mesh" mapsep:"," placeholder:"LABEL=VALUE" help:"Istio: the pods' labels."`
	Service  bool              `group:"Your own Envoy, or a mesh" help:"Istio: the target is a Service that has a waypoint."`

	LimiterCA   string `group:"TLS to the limiter (Envoy reads the files)" placeholder:"FILE" help:"Use TLS, and trust these authorities."`
	LimiterName string `group:"TLS to the limiter (Envoy reads the files)" placeholder:"NAME" help:"The name in Turnike's certificate. The default is the host in --limiter."`
	LimiterCert string `group:"TLS to the limiter (Envoy reads the files)" placeholder:"FILE" help:"Envoy's certificate, for mutual TLS."`
	LimiterKey  string `group:"TLS to the limiter (Envoy reads the files)" placeholder:"FILE" help:"That certificate's key."`
}

func (*envoyCmd) Help() string {
	return `Example:
  turnike envoy --policy policy.yaml --listen 0.0.0.0:10000 --upstream 127.0.0.1:8000 > envoy.yaml`
}

func (c *envoyCmd) Run() error {
	if err := c.checkFlags(); err != nil {
		return err
	}
	gateway, err := c.gateway()
	if err != nil {
		return err
	}
	config, err := c.generate(gateway)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("# Written by `turnike envoy`, for Envoy 1.36.5 and later, but not 1.37.0.\n%s", config)
	return err
}

// checkFlags refuses a flag that the chosen output would ignore.
func (c *envoyCmd) checkFlags() error {
	isBootstrap := c.Output == outputBootstrap
	isSidecar := c.Output == outputIstioSidecar
	isEnvoyFilter := isSidecar || c.Output == outputIstioGateway
	isIstio := isEnvoyFilter || c.Output == outputIstio
	isEnvoyGateway := c.Output == outputEnvoyGateway
	hasOwnFilters := isBootstrap || c.Output == outputFilters || isEnvoyFilter

	if isBootstrap && len(c.Listen) == 0 {
		return errors.New("give --listen IP:PORT, or another --output")
	}

	hasAddresses := len(c.Listen) > 0 || len(c.Upstream) > 0 || len(c.Host) > 0
	groups := []struct {
		flags string
		given bool
		used  bool
	}{
		{flags: "--listen, --upstream and --host", given: hasAddresses, used: isBootstrap},
		{flags: "--trusted-hops", given: c.TrustedHops > 0, used: isBootstrap || isSidecar},
		{flags: "--max-connections", given: c.MaxConnections != nil, used: isBootstrap},
		{flags: "--max-memory", given: c.MaxMemory != 0, used: isBootstrap},
		{flags: "--admin", given: c.Admin != envoy.Address{}, used: isBootstrap},
		{flags: "--auth and the flags for tokens", given: c.Auth != "" || c.hasJWTFlags(), used: isBootstrap},
		{flags: "--claims", given: c.Claims != "", used: hasOwnFilters && !isBootstrap},
		{flags: "--access-log and --replay-log", given: c.AccessLog || c.ReplayLog, used: hasOwnFilters},
		{flags: "--target", given: c.Target != mesh.Target{}, used: isIstio || isEnvoyGateway},
		{flags: "--selector", given: len(c.Selector) > 0, used: isIstio},
		{flags: "--service", given: c.Service, used: c.Output == outputIstio},
	}
	for _, group := range groups {
		if group.given && !group.used {
			return fmt.Errorf("--output %s has no use for %s", c.Output, group.flags)
		}
	}
	return nil
}

// generate returns the YAML that --output asks for.
func (c *envoyCmd) generate(gateway *envoy.Gateway) ([]byte, error) {
	switch c.Output {
	case outputFilters:
		return envoy.Filters(gateway)
	case outputIstioGateway, outputIstioSidecar:
		istio := mesh.Istio{Target: c.Target, Selector: c.Selector, Sidecar: c.Output == outputIstioSidecar}
		return mesh.EnvoyFilter(gateway, istio)
	case outputIstio:
		istio := mesh.Istio{Target: c.Target, Selector: c.Selector, Service: c.Service}
		return mesh.AuthorizationPolicy(gateway, istio)
	case outputEnvoyGateway:
		return mesh.EnvoyExtensionPolicy(gateway, c.Target)
	default:
		bootstrap, err := envoy.Bootstrap(gateway)
		if err != nil {
			return nil, err
		}
		return envoy.YAML(bootstrap)
	}
}

// gateway turns the flags and the policies into the description that every output is generated from.
func (c *envoyCmd) gateway() (*envoy.Gateway, error) {
	sites, err := c.sites()
	if err != nil {
		return nil, err
	}

	gateway := &envoy.Gateway{
		Sites:          sites,
		Hosts:          c.Host,
		Limiters:       c.limiters(),
		LimiterTLS:     c.limiterTLS(),
		Mode:           c.mode(sites),
		JWT:            c.jwt(),
		Claims:         c.Claims,
		Timeout:        c.Timeout,
		FailureMode:    c.FailureMode,
		AccessLog:      c.AccessLog,
		ReplayLog:      c.ReplayLog,
		TrustedHops:    c.TrustedHops,
		MaxConnections: defaultMaxConnections,
		MaxMemoryMiB:   c.MaxMemory,
		Admin:          c.Admin,
	}
	if c.MaxConnections != nil {
		gateway.MaxConnections = *c.MaxConnections
	}
	if c.Auth != "" {
		gateway.Auth, err = readAuth(c.Auth)
		if err != nil {
			return nil, fmt.Errorf("--auth %s: %w", c.Auth, err)
		}
	}
	return gateway, nil
}

// sites loads the policies, and gives each its listener and its upstream.
func (c *envoyCmd) sites() ([]envoy.Site, error) {
	set, err := loader.Paths{Policy: c.Policy}.Load()
	if err != nil {
		return nil, err
	}
	listeners, err := addressPerPolicy("--listen", c.Listen, len(set.Policies))
	if err != nil {
		return nil, err
	}
	upstreams, err := addressPerPolicy("--upstream", c.Upstream, len(set.Policies))
	if err != nil {
		return nil, err
	}

	var sites []envoy.Site
	for i, policy := range set.Policies {
		if policy.Own == nil {
			return nil, fmt.Errorf("the policy %q is in envoyproxy/ratelimit's language, "+
				"which does not say how a request becomes descriptors; "+
				"keep the Envoy config that you have, and point its rate limit service at Turnike", policy.Domain)
		}
		sites = append(sites, envoy.Site{Needs: policy.Own.Needs(), Listen: listeners[i], Upstream: upstreams[i]})
	}
	return sites, nil
}

// addressPerPolicy returns an address for each policy, from a flag that is given
// once for all policies or once for each. If the flag is not given, the addresses are zero.
func addressPerPolicy(flag string, given []envoy.Address, policies int) ([]envoy.Address, error) {
	switch len(given) {
	case 0:
		return make([]envoy.Address, policies), nil
	case 1:
		return slices.Repeat(given, policies), nil
	case policies:
		return given, nil
	default:
		return nil, fmt.Errorf("give one %s for all policies, or one for each in their order (policies: %d, %s: %d)",
			flag, policies, flag, len(given))
	}
}

func (c *envoyCmd) limiters() []envoy.Address {
	if len(c.Limiter) == 0 && c.Output == outputBootstrap {
		return []envoy.Address{defaultLimiter}
	}
	return c.Limiter
}

// limiterTLS returns nil if none of its flags is given.
func (c *envoyCmd) limiterTLS() *envoy.TLS {
	tls := envoy.TLS{CA: c.LimiterCA, Name: c.LimiterName, Cert: c.LimiterCert, Key: c.LimiterKey}
	if tls == (envoy.TLS{}) {
		return nil
	}
	return &tls
}

func (c *envoyCmd) mode(sites []envoy.Site) envoy.Mode {
	var unset envoy.Mode
	switch {
	case c.Mode != unset:
		return c.Mode
	case c.Output == outputEnvoyGateway:
		return envoy.ExtProc
	case slices.ContainsFunc(sites, func(site envoy.Site) bool { return site.Needs.OnlyExtProc() != "" }):
		return envoy.ExtProc
	case c.Output == outputBootstrap || c.Output == outputFilters:
		return envoy.RLS
	default:
		// Over RLS, a refusal gets its status from the listener's local replies, and in a mesh those are the mesh's.
		return envoy.ExtAuthz
	}
}

func (c *envoyCmd) hasJWTFlags() bool {
	return c.JWTIssuer != "" || len(c.JWTAudience) > 0 || c.JWKS != "" || c.JWKSCA != "" || c.JWTOptional
}

// jwt returns nil if none of its flags is given.
func (c *envoyCmd) jwt() *envoy.JWT {
	if !c.hasJWTFlags() {
		return nil
	}
	return &envoy.JWT{
		Issuer:    c.JWTIssuer,
		Audiences: c.JWTAudience,
		JWKS:      c.JWKS,
		CA:        c.JWKSCA,
		Optional:  c.JWTOptional,
	}
}

func readAuth(path string) (envoy.Auth, error) {
	text, err := textio.ReadFile(path)
	if err != nil {
		return envoy.Auth{}, err
	}
	return envoy.ParseAuth([]byte(text))
}
