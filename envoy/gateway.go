// Package envoy generates the Envoy config that a policy needs: a neutral model, and pure
// functions from it to validated go-control-plane messages, each named for what it returns.
package envoy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"time"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// Mode is the filter through which Envoy asks for decisions. A client gets the same answers in both.
type Mode string

// The modes.
const (
	RLS      Mode = "rls"
	ExtAuthz Mode = "ext_authz"
)

// Gateway is a whole Envoy: one listener for each site, and the limiter that they share.
type Gateway struct {
	Sites []Site
	// Limiters are the replicas of Turnike. A host name stands for all its addresses.
	Limiters []Address
	Mode     Mode
	// Timeout is how long a request waits for its decision before it passes without one.
	// 0 is a second, or five for a policy that reads bodies.
	Timeout time.Duration
	// TrustedHops is the number of proxies in front of Envoy whose X-Forwarded-For is believed.
	TrustedHops uint32
	// MaxConnections bounds clients' connections, and with them the memory that bodies can take.
	MaxConnections uint32
	// Admin is where Envoy's admin interface listens. The zero Address is nowhere.
	Admin Address
}

// Site is one policy in front of one application.
type Site struct {
	Needs            *model.Needs
	Listen, Upstream Address
}

// Address is a host name or an IP address, and a port.
type Address struct {
	Host string
	Port uint16
}

var hostName = regexp.MustCompile(`^\w[\w.-]*$`)

// UnmarshalText reads HOST:PORT.
func (a *Address) UnmarshalText(text []byte) error {
	host, digits, err := net.SplitHostPort(string(text))
	port, portErr := strconv.ParseUint(digits, 10, 16)
	*a = Address{Host: host, Port: uint16(port)}
	if err != nil || portErr != nil || port == 0 || !a.isIP() && !hostName.MatchString(host) {
		return fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:8000, [::1]:8000 or app:8000", text)
	}
	return nil
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

func (a Address) isIP() bool {
	_, err := netip.ParseAddr(a.Host)
	return err == nil
}

// check returns all that is wrong with the gateway.
func (g *Gateway) check() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	require(len(g.Sites) > 0, "there is no policy")
	require(len(g.Limiters) > 0, "there is no limiter address")
	require(g.Mode == RLS || g.Mode == ExtAuthz, "the mode %q is neither %s nor %s", g.Mode, RLS, ExtAuthz)
	require(g.Timeout == 0 || g.Timeout >= time.Millisecond, "the timeout must be 1ms or more")
	require(g.MaxConnections > 0, "the most connections must be 1 or more")

	taken := map[Address]bool{}
	listen := func(a Address) {
		require(a.isIP(), "Envoy cannot listen on the name in %s; give an IP address, such as 127.0.0.1 or 0.0.0.0", a)
		require(!taken[a], "two listeners have the address %s; each needs its own", a)
		taken[a] = true
	}
	if g.Admin != (Address{}) {
		listen(g.Admin)
	}
	domains := map[string]bool{}
	for _, site := range g.Sites {
		listen(site.Listen)
		n := site.Needs
		require(!domains[n.Domain], "two policies have the domain %q; each needs its own", n.Domain)
		domains[n.Domain] = true
		require(n.MaxBody <= descriptors.MaxBody, "%s reads bodies of up to %d bytes; the most that Envoy may send is %d", n.Domain, n.MaxBody, descriptors.MaxBody)
		require(len(descriptors.For(n).String()) <= descriptors.MaxWiring, "%s needs more headers and body routes than fit in %d bytes", n.Domain, descriptors.MaxWiring)
		require(len(n.Facts) <= descriptors.MaxEntries/2, "%s needs more than %d headers and body routes", n.Domain, descriptors.MaxEntries/2)
	}
	for _, site := range g.Sites {
		require(!taken[site.Upstream], "the upstream %s is Envoy itself", site.Upstream)
	}
	return errors.Join(errs...)
}
