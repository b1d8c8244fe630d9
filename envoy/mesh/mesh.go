// Package mesh generates the Kubernetes resources that join a mesh's proxies to Turnike. There are three outputs for
// an [envoy.Gateway]:
//
//   - [EnvoyFilter] patches Istio's proxies with the HTTP filters that package envoy builds.
//   - [AuthorizationPolicy] uses Istio's supported API.
//   - [EnvoyExtensionPolicy] uses Envoy Gateway's.
//
// From each of the last two, the mesh builds one plain filter.
package mesh

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/turnike/turnike/envoy"
	"github.com/turnike/turnike/internal/errlist"
)

// resource is a Kubernetes object.
type resource[Spec any] struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Metadata   objectMeta `json:"metadata"`
	Spec       Spec       `json:"spec"`
}

type objectMeta struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Annotations map[string]string `json:"annotations,omitzero"`
}

// objectRef refers to another Kubernetes object. The group of Kubernetes' own kinds is empty.
type objectRef struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Name      string `json:"name,omitzero"`
	Namespace string `json:"namespace,omitzero"`
	Port      uint16 `json:"port,omitzero"`
}

const gatewayGroup = "gateway.networking.k8s.io"

// The syntax of Kubernetes' names and labels.
const (
	dnsLabel  = `[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?`
	dnsName   = dnsLabel + `(\.` + dnsLabel + `)*`
	labelText = `[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?`
)

var (
	dnsNamePattern        = regexp.MustCompile(`^` + dnsName + `$`)
	namespacedNamePattern = regexp.MustCompile(`^` + dnsLabel + `/` + dnsName + `$`)
	podLabelPattern       = regexp.MustCompile(`^(` + dnsName + `/)?` + labelText + `=(` + labelText + `)?$`)
)

// Target names the proxies that a mesh's resource is for. The resource is put in Namespace, as "turnike-NAME".
type Target struct {
	Namespace, Name string
}

// UnmarshalText reads NAMESPACE/NAME.
func (t *Target) UnmarshalText(text []byte) error {
	if !namespacedNamePattern.Match(text) {
		return fmt.Errorf("%q is not NAMESPACE/NAME, such as default/public", text)
	}
	t.Namespace, t.Name, _ = strings.Cut(string(text), "/")
	return nil
}

func (t Target) objectMeta() objectMeta {
	return objectMeta{Name: "turnike-" + t.Name, Namespace: t.Namespace}
}

func (t Target) gatewayRefs() []objectRef {
	return []objectRef{{Group: gatewayGroup, Kind: "Gateway", Name: t.Name}}
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// mistakes has the checks of a mesh's resources, and collects what they find.
type mistakes struct{ errlist.List }

// checkMesh checks what every resource for a mesh needs.
func (m *mistakes) checkMesh(g *envoy.Gateway, target Target) {
	if err := g.CheckOneListener(); err != nil {
		m.Add("%w", err)
	}
	m.Require(target != Target{}, "give --target NAMESPACE/NAME")
}

// checkOneFilter checks a gateway whose policies all share the one filter that a mesh's supported API makes.
func (m *mistakes) checkOneFilter(g *envoy.Gateway, target Target) {
	m.checkMesh(g, target)

	var refusing, passing []string
	for _, site := range g.Sites {
		if g.RefusesUndecided(site.Needs) {
			refusing = append(refusing, site.Needs.Domain)
		} else {
			passing = append(passing, site.Needs.Domain)
		}
	}
	m.Require(len(refusing) == 0 || len(passing) == 0,
		"while Turnike is down, %v would refuse and %v would pass, but they share one filter; "+
			"give --failure-mode refuse or pass", refusing, passing)
}
