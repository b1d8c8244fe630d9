package model

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
)

// FactKind is a kind of Fact.
type FactKind uint8

// The kinds of fact. Only FactHeader, FactBody, FactResponseHeader and FactIdentity have a Fact.Name.
const (
	FactAddress FactKind = iota
	FactMethod
	FactHost
	FactPath
	// FactHeader is the named request header.
	FactHeader
	// FactBody is the request's body on the named route, such as "POST /a/*/b". In the name, the method "*" is any
	// method, a segment "*" is any one segment, and a last segment "**" is any number of segments.
	FactBody
	// FactReport is the end report: a second call, made when the request ends, with the status and the bytes received.
	FactReport
	// FactResponseHeader is the named response header, in the end report.
	FactResponseHeader
	// FactIdentity is a part of Request.Identity. Identity.Fact makes its name.
	FactIdentity
	// FactResponseBody is the response's body, as it passes.
	FactResponseBody
	// FactBodyEdit is not something that is sent. It says that the proxy can replace a request's body.
	FactBodyEdit
)

// Fact is something that a policy needs the proxy to send or to do: usually a part of the request, such as the path
// or a header, but also a part of the response, the end report, or an edit of the body.
type Fact struct {
	Kind FactKind
	Name string
}

// factDescriptions are for messages. A fact's name follows those that end in a space.
var factDescriptions = [...]string{
	FactAddress:        "the client's address",
	FactMethod:         "the method",
	FactHost:           "the host",
	FactPath:           "the path",
	FactHeader:         "the request header ",
	FactBody:           "the body of ",
	FactReport:         "an end report",
	FactResponseHeader: "the response header ",
	FactIdentity:       "the identity ",
	FactResponseBody:   "the response's body",
	FactBodyEdit:       "a way to change the request's body",
}

func (f Fact) String() string { return factDescriptions[f.Kind] + f.Name }

// Compare orders facts by kind, then name.
func (f Fact) Compare(g Fact) int {
	return cmp.Or(cmp.Compare(f.Kind, g.Kind), cmp.Compare(f.Name, g.Name))
}

// Identity says where the proxy finds one thing that an auth filter learnt about the client.
// Exactly one of Claim, Metadata and Header is set.
type Identity struct {
	// Name is the policy's name for the value, which expressions read as identity.NAME.
	Name string
	// Claim is the path to a claim of the token that jwt_authn verified.
	Claim []string
	// Metadata is a namespace of dynamic metadata, and then the path to a value in it.
	Metadata []string
	// Header names a request header that an auth filter sets. If the client sends that header, the proxy must remove it
	// before the filter runs.
	Header string
	// List is set if a claim or metadata holds a list of strings.
	List bool
}

// Fact returns the fact that carries the value. Its name is "NAME=DIGEST", where the digest covers the place that the
// value is read from. So if a policy moves the value to another claim, an older proxy config counts as not sending it.
func (i Identity) Fact() Fact {
	place := fmt.Appendf(nil, "%q %q %q", i.Claim, i.Metadata, i.Header)
	if i.List {
		place = append(place, " list"...)
	}
	digest := crc32.ChecksumIEEE(place)
	return Fact{Kind: FactIdentity, Name: fmt.Sprintf("%s=%08x", i.Name, digest)}
}

// Proxy says which facts one config of a proxy sends. They can lack some that the policy needs, as when the config is
// older than the policy. Many requests share one Proxy, so it must not change once it is in use.
type Proxy struct {
	Facts []Fact
	// AllOf lists the kinds of which every fact is sent. For a proxy that sends all headers, it has FactHeader.
	AllOf []FactKind
	// Replayed is set for traffic that is replayed. A fact that such traffic lacks never causes a refusal.
	Replayed bool
}

// Sends reports whether the proxy sends a fact. A nil Proxy sends everything.
func (p *Proxy) Sends(f Fact) bool {
	return p == nil || slices.Contains(p.AllOf, f.Kind) || slices.Contains(p.Facts, f)
}

// IsReplayed reports whether the traffic is replayed. p may be nil.
func (p *Proxy) IsReplayed() bool { return p != nil && p.Replayed }

// Needs is all that a policy asks of the proxy in front of it. Envoy's config is generated from it.
// Hosts, Facts, Statuses, ClientHeaders and UpstreamHeaders are sorted.
type Needs struct {
	Domain string
	// Hosts are the hosts that the policy applies to, as patterns for MatchHost. Empty means every host.
	Hosts []string
	Facts []Fact
	// Identity says where each FactIdentity comes from.
	Identity []Identity
	// Shadow is set if the whole policy is always in shadow. Envoy must then refuse nothing on its behalf either.
	Shadow bool
	// OtherDomainsPass is set for envoyproxy/ratelimit's files, whose users expect no limits on a domain with no file.
	OtherDomainsPass bool
	// RefusesInOutage is set if an enforced limit has `outage: refuse`, as every balance has.
	// Envoy must then refuse requests while it cannot reach Turnike.
	RefusesInOutage bool
	// Slots is set if requests take slots that their end frees, or gives a name by which to release them.
	// Each request then needs an ID, so that its slots can be found even without a receipt.
	Slots bool
	// ReportsLostDecisions is set if a request needs an end report even when its decision never reached the proxy.
	// There is no receipt then, so the report repeats the request's facts.
	ReportsLostDecisions bool
	// SettledLimits names the limits that must hear how a request ends.
	SettledLimits []string
	// MaxDelay is the longest that a request may wait for its turn, in milliseconds. The proxy must wait that much
	// longer for a decision.
	MaxDelay int64
	// MaxBody is the largest body that the policy reads, in bytes.
	MaxBody int
	// ShadowBodies is set if no client may notice that bodies are read. The proxy then does not buffer a body of
	// unknown length.
	ShadowBodies bool
	// IgnoreCase is set if routes match paths in any letter case.
	IgnoreCase bool
	// FormatSuffix is set if routes match paths with any suffix, as "/login" does "/login.json".
	FormatSuffix bool
	// MethodOverrides is set if an enforced route or expression names a method. The proxy should then send the
	// MethodOverrideHeaders. Those need not be among the Facts, since every limit can be judged without them.
	MethodOverrides bool
	// Preflights is set if the policy treats browsers' preflights apart. The proxy must then add BodyFollowsHeader to a
	// request that looks like a preflight but has a body of no stated length.
	Preflights bool
	// Lengths is set if a limit needs the length of a body. The proxy should then add BodyFollowsHeader to a request with
	// one of the BodilessMethods and a body of no stated length.
	Lengths bool

	// Statuses are the HTTP statuses of all the policy's refusals.
	Statuses []int
	// ClientHeaders are the names of the policy's own headers for clients, except content-type.
	ClientHeaders []string
	// UpstreamHeaders are the names of the request headers that only the limiter may set.
	UpstreamHeaders []string
}

// ExposeHeader is the header that lists the response headers that a web page from another origin may read.
const ExposeHeader = "access-control-expose-headers"

// AppendsToUpstreamHeader reports whether a decision's header is added beside the upstream's response header of that
// name. If not, the decision's header replaces the upstream's.
func (n *Needs) AppendsToUpstreamHeader(name string) bool {
	return name == ExposeHeader && !slices.Contains(n.ClientHeaders, name)
}

// Bounds on Needs.MaxBody.
const (
	// MaxCallBody is for RLS and ext_authz. Several larger bodies at once would make calls outlast Envoy's timeout.
	MaxCallBody = 1 << 20
	// MaxStreamBody is for ext_proc.
	MaxStreamBody = 32 << 20
)

// OnlyExtProc says what the policy does that only ext_proc can serve, or returns "" if any mode will do.
func (n *Needs) OnlyExtProc() string {
	switch {
	case slices.Contains(n.Facts, Fact{Kind: FactResponseBody}):
		return "reads response.body"
	case slices.Contains(n.Facts, Fact{Kind: FactBodyEdit}):
		return "sets a field of the request's body"
	case n.MaxBody > MaxCallBody:
		return "reads bodies over 1MiB"
	default:
		return ""
	}
}
