// Package apicheck decodes Turnike's Kubernetes resources into their owners' API types. It is a module of
// its own, so that those stay out of Turnike's.
package apicheck

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gateway "github.com/envoyproxy/gateway/api/v1alpha1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	mesh "istio.io/api/mesh/v1alpha1"
	istio "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayapi "sigs.k8s.io/gateway-api/apis/v1beta1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// istioResource decodes its spec itself, because Istio's own decoder allows unknown fields.
type istioResource struct {
	meta.TypeMeta
	Metadata meta.ObjectMeta `json:"metadata"`
	Spec     strictSpec      `json:"spec"`
}

type strictSpec struct{ message proto.Message }

func (s *strictSpec) UnmarshalJSON(text []byte) error {
	return protojson.Unmarshal(text, s.message)
}

func withSpec(spec proto.Message) any { return &istioResource{Spec: strictSpec{spec}} }

// kinds makes an empty object for each "APIVERSION KIND".
var kinds = map[string]func() any{
	"networking.istio.io/v1alpha3 EnvoyFilter":            func() any { return withSpec(new(istio.EnvoyFilter)) },
	"security.istio.io/v1 AuthorizationPolicy":            func() any { return withSpec(new(security.AuthorizationPolicy)) },
	"gateway.envoyproxy.io/v1alpha1 EnvoyExtensionPolicy": func() any { return new(gateway.EnvoyExtensionPolicy) },
	"gateway.envoyproxy.io/v1alpha1 ClientTrafficPolicy":  func() any { return new(gateway.ClientTrafficPolicy) },
	"gateway.networking.k8s.io/v1beta1 ReferenceGrant":    func() any { return new(gatewayapi.ReferenceGrant) },
	"apps/v1 Deployment":                                  func() any { return new(apps.Deployment) },
	"networking.k8s.io/v1 NetworkPolicy":                  func() any { return new(networking.NetworkPolicy) },
	"policy/v1 PodDisruptionBudget":                       func() any { return new(policy.PodDisruptionBudget) },
	"v1 Namespace":                                        func() any { return new(core.Namespace) },
	"v1 Service":                                          func() any { return new(core.Service) },
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// decode returns all that is wrong with one document.
func decode(document string) []error {
	text, err := yaml.YAMLToJSONStrict([]byte(document))
	if err != nil {
		return []error{err}
	}
	var kind meta.TypeMeta
	if err := yaml.Unmarshal(text, &kind); err != nil {
		return []error{err}
	}
	newObject := kinds[kind.APIVersion+" "+kind.Kind]
	if newObject == nil {
		return []error{fmt.Errorf("%v is of no known kind", kind)}
	}
	mistakes, err := strictjson.UnmarshalStrict(text, newObject())
	if err != nil {
		return []error{err}
	}
	return mistakes
}

func TestResourcesDecodeStrictly(t *testing.T) {
	const manifests = "../../deploy/kubernetes"
	var kustomization struct{ Resources []string }
	if err := yaml.Unmarshal([]byte(readFile(t, manifests+"/kustomization.yaml")), &kustomization); err != nil || len(kustomization.Resources) == 0 {
		t.Fatalf("the kustomization lists no resources (%v)", err)
	}
	paths := []string{"../mesh/testdata/istio.yaml", "../mesh/testdata/istio-sidecar.yaml", "../mesh/testdata/istio-waypoint.yaml", "../mesh/testdata/envoy-gateway.yaml"}
	for _, name := range kustomization.Resources {
		paths = append(paths, filepath.Join(manifests, name))
	}
	for _, path := range paths {
		for document := range strings.SplitSeq(readFile(t, path), "\n---\n") {
			if mistakes := decode(document); len(mistakes) > 0 {
				t.Errorf("%s: %v", path, mistakes)
			}
			withUnknownField := strings.Replace(document, "\nspec:\n", "\nspec:\n  unknown: 1\n", 1)
			if withUnknownField != document && len(decode(withUnknownField)) == 0 {
				t.Errorf("%s: an unknown field goes unnoticed", path)
			}
		}
	}
}

func TestIstiosSettingsDecodeStrictly(t *testing.T) {
	var comment strings.Builder
	for line := range strings.Lines(readFile(t, "../mesh/testdata/istio-waypoint.yaml")) {
		if setting, ok := strings.CutPrefix(line, "#   "); ok {
			comment.WriteString(setting)
		}
	}
	config := new(mesh.MeshConfig)
	values := struct{ MeshConfig strictSpec }{strictSpec{config}}
	if err := yaml.Unmarshal([]byte(comment.String()), &values); err != nil {
		t.Fatal(err)
	}
	stats := config.GetDefaultConfig().GetProxyStatsMatcher()
	if len(config.GetExtensionProviders()) != 1 || len(stats.GetInclusionSuffixes()) == 0 {
		t.Errorf("got %v", config)
	}
}
