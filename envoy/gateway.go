package envoy

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"time"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// Gateway describes a whole Envoy: its sites, and the limiter that they share.
type Gateway struct {
	// Sites has one site for each policy. Sites with the same Listen address share a listener, and are told apart by
	// their policies' hosts.
	Sites []Site
	// Hosts have upstreams of their own. A host that neither these nor a policy name gets 404.
	Hosts []Host

	// JWT has Envoy verify bearer tokens. It may be nil.
	JWT *JWT
	// Auth has the user's own auth filters. They run after JWT, and on all hosts.
	Auth Auth
	// Claims is the payload_in_metadata of a jwt_authn filter that is configured elsewhere. Empty means "payload".
	Claims string

	// Limiters are the replicas of Turnike. A host name stands for all its addresses.
	Limiters []Address
	// LimiterTLS secures the calls to the limiter. Nil means plain text.
	LimiterTLS *TLS
	Mode       Mode
	// Timeout is how long a request waits for its decision. 0 means one second, or five where a policy reads bodies.
	// But in a bootstrap, 0 has a request that would pass undecided wait up to 30 seconds for a limiter that is busy.
	Timeout     time.Duration
	FailureMode FailureMode

	// AccessLog asks for the deciding limit and its caller with each decision. A bootstrap also prints them.
	AccessLog bool
	// ReplayLog is AccessLog with all that replay needs.
	ReplayLog bool

	// TrustedHops is the number of proxies in front of Envoy whose X-Forwarded-For is believed.
	TrustedHops uint32
	// MaxConnections bounds clients' connections, and with them the memory that bodies can take.
	MaxConnections uint32
	// MaxMemoryMiB bounds Envoy's heap. 0 means 2 GiB.
	MaxMemoryMiB uint32
	// Admin is where Envoy's admin interface listens. The zero Address turns it off.
	Admin Address
}

// Site is one policy in front of one application.
type Site struct {
	Needs            *model.Needs
	Listen, Upstream Address
}

// ReadsBodies says whether Envoy must send the limiter any request's body.
func (s Site) ReadsBodies() bool {
	return sendsBodies(descriptors.For(s.Needs))
}

// Mode is the filter through which Envoy asks for decisions. A client gets the same answers in every mode.
type Mode string

const (
	// RLS uses Envoy's rate limit filter.
	RLS Mode = "rls"
	// ExtAuthz uses Envoy's external authorization filter.
	ExtAuthz Mode = "ext_authz"
	// ExtProc uses Envoy's external processing filter, which also shows Turnike the response.
	ExtProc Mode = "ext_proc"
)

// FailureMode is what Envoy does with a request that gets no decision. Empty means AsPolicy.
type FailureMode string

const (
	// Pass sends the request to the upstream.
	Pass FailureMode = "pass"
	// Refuse answers 503.
	Refuse FailureMode = "refuse"
	// AsPolicy is Refuse for a policy in which any limit refuses during an outage, and Pass for any other.
	AsPolicy FailureMode = "policy"
)

// RefusesUndecided says whether Envoy must refuse a request that gets no decision from the policy with these needs.
func (g *Gateway) RefusesUndecided(needs *model.Needs) bool {
	switch g.FailureMode {
	case Refuse:
		return true
	case Pass:
		return false
	default:
		return needs.RefusesInOutage
	}
}

// logsDecisions says whether an access log needs the deciding limit and its caller.
func (g *Gateway) logsDecisions() bool {
	return g.AccessLog || g.ReplayLog
}

// Address is a host name or an IP address, and a port.
type Address struct {
	Host string
	Port uint16
}

var hostNamePattern = regexp.MustCompile(`^\w[\w.-]*$`)

// UnmarshalText reads HOST:PORT.
func (a *Address) UnmarshalText(text []byte) error {
	address, ok := parseAddress(string(text))
	if !ok {
		return fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:8000, [::1]:8000 or app:8000", text)
	}
	*a = address
	return nil
}

func parseAddress(text string) (Address, bool) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, false
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return Address{}, false
	}
	address := Address{Host: host, Port: uint16(port)}
	return address, isIP(host) || hostNamePattern.MatchString(host)
}

// String returns HOST:PORT.
func (a Address) String() string {
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}

func (a Address) isZero() bool { return a == Address{} }

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
