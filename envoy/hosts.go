package envoy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// anyHost is the name that covers all hosts.
const anyHost = "*"

// Host is a host with an upstream of its own. It has the limits of the policy that covers its name, if one does.
type Host struct {
	// Name is in lower case. It may start with "*.", and "*" alone is every host that nothing else names.
	Name     string
	Upstream Address
}

var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[\w-]+(\.[\w-]+)*)$`)

// UnmarshalText reads NAME=HOST:PORT.
func (h *Host) UnmarshalText(text []byte) error {
	name, upstream, found := strings.Cut(string(text), "=")
	if h.Name = strings.ToLower(strings.TrimSuffix(name, ".")); !found || !hostPattern.MatchString(h.Name) {
		return fmt.Errorf("%q is not NAME=HOST:PORT, such as api.example.com=api:8000 or *.example.com=127.0.0.1:8000", text)
	}
	return h.Upstream.UnmarshalText([]byte(upstream))
}

func (s *Site) hosts() []string {
	if len(s.Needs.Hosts) == 0 {
		return []string{anyHost}
	}
	return s.Needs.Hosts
}

// closest returns the value under the pattern that Envoy would pick for a name: the name itself, or the longest wildcard.
func closest[T any](patterns map[string]T, name string) (value T, found bool) {
	value, found = patterns[name]
	for rest, more := name, true; !found && more; {
		_, rest, more = strings.Cut(rest, ".")
		value, found = patterns[strings.TrimSuffix("*."+rest, ".")]
	}
	return value, found
}

// virtualHost is a name on one listener.
type virtualHost struct {
	name string
	// domain is its policy's, or empty.
	domain   string
	cluster  string
	upstream Address
}

// spellings are the domains under which Envoy must look for the name. It ignores case by itself, and the port when told to.
func (v *virtualHost) spellings() []string {
	if v.name == anyHost {
		return []string{anyHost}
	}
	return []string{v.name, v.name + "."}
}

var clusterSpelling = strings.NewReplacer(".", "_", "*", "any") // A dot would split the name in Envoy's statistics.

// virtualHosts gives each name of some sites and hosts its policy and its upstream.
func virtualHosts(sites []Site, hosts []Host) []virtualHost {
	policies, upstreams, names := map[string]*Site{}, map[string]Host{}, map[string]bool{}
	for i := range sites {
		for _, name := range sites[i].hosts() {
			policies[name], names[name] = &sites[i], true
		}
	}
	for _, host := range hosts {
		upstreams[host.Name], names[host.Name] = host, true
	}
	var all []virtualHost
	for _, name := range slices.Sorted(maps.Keys(names)) {
		v := virtualHost{name: name}
		if site, found := closest(policies, name); found {
			v.domain, v.cluster, v.upstream = site.Needs.Domain, "upstream_"+site.Needs.Domain, site.Upstream
		}
		if host, found := closest(upstreams, name); found && (host.Name != anyHost || name == anyHost) {
			v.cluster, v.upstream = "host_"+clusterSpelling.Replace(host.Name), host.Upstream
		}
		all = append(all, v)
	}
	return all
}

// listeners groups the sites by their address, in the order of each one's first.
func (g *Gateway) listeners() [][]Site {
	var groups [][]Site
	for _, site := range g.Sites {
		if i := slices.IndexFunc(groups, func(group []Site) bool { return group[0].Listen == site.Listen }); i >= 0 {
			groups[i] = append(groups[i], site)
		} else {
			groups = append(groups, []Site{site})
		}
	}
	return groups
}

// checkShared checks policies that share one chain of filters.
func (m *mistakes) checkShared(sites []Site) {
	owners := map[string]string{}
	for _, site := range sites {
		for _, name := range site.hosts() {
			m.require(owners[name] == "", "%s and %s are both for the host %s; give each its own `hosts`, or its own listener", owners[name], site.Needs.Domain, name)
			owners[name] = site.Needs.Domain
		}
	}
}

func (m *mistakes) checkHosts(g *Gateway, listeners map[Address]bool) {
	groups := g.listeners()
	m.require(len(g.Hosts) == 0 || len(groups) == 1, "--host needs all the policies on one listener")
	named := map[string]bool{}
	for _, host := range g.Hosts {
		m.require(!named[host.Name], "the host %s has two upstreams", host.Name)
		named[host.Name] = true
	}
	for _, sites := range groups {
		m.checkShared(sites)
		all := virtualHosts(sites, g.Hosts)
		for _, v := range all {
			m.require(v.upstream != Address{}, "the host %s of %s has no upstream; give --upstream or --host", v.name, v.domain)
			m.require(!listeners[v.upstream], "the upstream %s is Envoy itself", v.upstream)
			limited := func(other virtualHost) bool { return other.domain != "" && other.upstream == v.upstream }
			m.require(v.name != anyHost || v.domain != "" || !slices.ContainsFunc(all, limited),
				"a client could reach %s with no limits by making up a host; name its other hosts in place of *", v.upstream)
		}
	}
}
