package envoy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
)

const (
	typeKey = "@type"
	// A typed_config of the user's is carried in a TypedStruct, since this program knows few of Envoy's extensions. YAML unwraps it.
	typedStructURL = "type.googleapis.com/xds.type.v3.TypedStruct"
	// MaxAuth is the size of the largest file of auth filters.
	MaxAuth = 1 << 20
)

// Auth is the user's own auth filters, and the clusters that they call. The zero value has none.
type Auth struct {
	filters  []*hcmv3.HttpFilter
	clusters []*clusterv3.Cluster
	// claims is the payload_in_metadata of the jwt_authn among them, if any.
	claims string
}

// ParseAuth reads YAML with the lists http_filters and clusters, written as in Envoy's config. Envoy itself checks each typed_config.
func ParseAuth(src []byte) (Auth, error) {
	if len(src) > MaxAuth {
		return Auth{}, fmt.Errorf("it is over %d bytes", MaxAuth)
	}
	var file struct {
		Filters  []yaml.Node `yaml:"http_filters"`
		Clusters []yaml.Node `yaml:"clusters"`
	}
	if err := yaml.Load(src, &file, yaml.WithKnownFields()); err != nil {
		return Auth{}, fmt.Errorf("it must hold the lists http_filters and clusters: %w", err)
	}
	var a Auth
	var m mistakes
	m.require(len(file.Filters) > 0, "it has no http_filters")
	for _, node := range file.Filters {
		f := new(hcmv3.HttpFilter)
		err := decodeOwn(&node, f)
		if err == nil {
			err = a.addFilter(f)
		}
		m.require(err == nil, "line %d: %w", node.Line, err)
	}
	for _, node := range file.Clusters {
		c := new(clusterv3.Cluster)
		err := decodeOwn(&node, c)
		m.require(err == nil, "line %d: %w", node.Line, err)
		a.clusters = append(a.clusters, c)
	}
	return a, errors.Join(m...)
}

func (a *Auth) addFilter(f *hcmv3.HttpFilter) error {
	a.filters = append(a.filters, f)
	var config xdstypev3.TypedStruct
	switch err := f.GetTypedConfig().UnmarshalTo(&config); {
	case err != nil:
		return fmt.Errorf("the filter %s needs a typed_config with its %s", f.GetName(), typeKey)
	case strings.HasPrefix(f.GetName(), "turnike.") || strings.HasSuffix(config.GetTypeUrl(), ".Router"):
		return fmt.Errorf("leave out %s: the router and the filters named turnike.* are generated", f.GetName())
	case !strings.HasSuffix(config.GetTypeUrl(), ".JwtAuthentication"):
		return nil
	}
	text, err := protojson.Marshal(config.GetValue())
	var jwt jwtv3.JwtAuthentication
	if err := errors.Join(err, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, &jwt)); err != nil {
		return err
	}
	for _, provider := range jwt.GetProviders() {
		if key := provider.GetPayloadInMetadata(); a.claims == "" {
			a.claims = key
		} else if key != "" && key != a.claims {
			return errors.New("the providers of jwt_authn must have the same payload_in_metadata, or some tokens' claims would go unread")
		}
	}
	return nil
}

func decodeOwn(node *yaml.Node, m validated) error {
	var value any
	if err := node.Decode(&value); err != nil {
		return err
	}
	text, err := json.Marshal(wrapTyped(value))
	if err != nil {
		return err
	}
	if err := protojson.Unmarshal(text, m); err != nil {
		_, cause, _ := strings.Cut(err.Error(), "): ") // What comes before is a position in the JSON.
		return errors.New(cmp.Or(cause, err.Error()))
	}
	return m.ValidateAll()
}

// wrapTyped puts each outermost object that names its type in a TypedStruct.
func wrapTyped(value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = wrapTyped(v[i])
		}
	case map[string]any:
		if url, typed := v[typeKey]; typed {
			delete(v, typeKey)
			return map[string]any{typeKey: typedStructURL, "type_url": url, "value": v}
		}
		for key := range v {
			v[key] = wrapTyped(v[key])
		}
	}
	return value
}

// unwrapTyped undoes wrapTyped on one node of a message's JSON.
func unwrapTyped(n *yaml.Node) {
	if c := n.Content; n.Kind == yaml.MappingNode && len(c) == 6 && c[0].Value == typeKey && c[1].Value == typedStructURL {
		n.Content = append([]*yaml.Node{c[0], c[3]}, c[5].Content...)
	}
}
