package envoy

import (
	"errors"
	"fmt"
	"strings"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/turnike/turnike/internal/textio"
)

// MaxAuth is the most bytes in a file of auth filters.
const MaxAuth = 1 << 20

// Auth holds the user's own auth filters, and the clusters that they call. The zero value has none.
type Auth struct {
	filters  []*hcmv3.HttpFilter
	clusters []*clusterv3.Cluster
	// claimsKey is the payload_in_metadata of the jwt_authn filters among them, or empty.
	claimsKey string
}

// ParseAuth reads YAML that has the lists http_filters and clusters, written as in Envoy's config. It leaves the
// inside of each typed_config for Envoy to check.
func ParseAuth(src []byte) (Auth, error) {
	if len(src) > MaxAuth {
		return Auth{}, fmt.Errorf("it is over %d bytes", MaxAuth)
	}
	var file struct {
		Filters  []yaml.Node `yaml:"http_filters"`
		Clusters []yaml.Node `yaml:"clusters"`
	}
	if err := yaml.Load(textio.Decode(src), &file, yaml.WithKnownFields()); err != nil {
		return Auth{}, fmt.Errorf("it must hold the lists http_filters and clusters: %w", err)
	}

	var auth Auth
	var m mistakes
	m.Require(len(file.Filters) > 0, "it has no http_filters")
	for _, node := range file.Filters {
		err := auth.addFilter(&node)
		m.Require(err == nil, "line %d: %w", node.Line, err)
	}
	for _, node := range file.Clusters {
		err := auth.addCluster(&node)
		m.Require(err == nil, "line %d: %w", node.Line, err)
	}
	return auth, m.Err()
}

func (a *Auth) addCluster(node *yaml.Node) error {
	config := new(clusterv3.Cluster)
	if err := decodeMessage(node, config); err != nil {
		return err
	}
	a.clusters = append(a.clusters, config)
	return nil
}

func (a *Auth) addFilter(node *yaml.Node) error {
	filter := new(hcmv3.HttpFilter)
	if err := decodeMessage(node, filter); err != nil {
		return err
	}
	name := filter.GetName()

	var config xdstypev3.TypedStruct
	if err := filter.GetTypedConfig().UnmarshalTo(&config); err != nil {
		return fmt.Errorf("the filter %s needs a typed_config with its %s", name, typeKey)
	}
	if strings.HasPrefix(name, "turnike.") || strings.HasSuffix(config.GetTypeUrl(), ".Router") {
		return fmt.Errorf("leave out %s: the router and the filters named turnike.* are generated", name)
	}

	a.filters = append(a.filters, filter)
	if strings.HasSuffix(config.GetTypeUrl(), ".JwtAuthentication") {
		return a.readClaimsKey(config.GetValue())
	}
	return nil
}

// readClaimsKey sets a.claimsKey from the config of a jwt_authn filter.
func (a *Auth) readClaimsKey(config *structpb.Struct) error {
	text, err := protojson.Marshal(config)
	if err != nil {
		return err
	}
	var jwt jwtv3.JwtAuthentication
	lenient := protojson.UnmarshalOptions{DiscardUnknown: true}
	if err := lenient.Unmarshal(text, &jwt); err != nil {
		return err
	}

	for _, provider := range jwt.GetProviders() {
		key := provider.GetPayloadInMetadata()
		if key == "" {
			continue
		}
		if a.claimsKey != "" && key != a.claimsKey {
			return errors.New(
				"the providers of jwt_authn must have the same payload_in_metadata, or some tokens' claims would go unread")
		}
		a.claimsKey = key
	}
	return nil
}

// decodeMessage reads a message from the user's YAML, and validates it. Each typed_config becomes a TypedStruct.
func decodeMessage(node *yaml.Node, into message) error {
	var value any
	if err := node.Decode(&value); err != nil {
		return err
	}
	text, err := marshalJSON(wrapInTypedStructs(value))
	if err != nil {
		return err
	}
	if err := protojson.Unmarshal(text, into); err != nil {
		return withoutJSONPosition(err)
	}
	return into.ValidateAll()
}

// withoutJSONPosition drops the "(line 1:23): " from an error of protojson. The user wrote YAML, and never sees the
// JSON that the position refers to.
func withoutJSONPosition(err error) error {
	_, cause, _ := strings.Cut(err.Error(), "): ")
	if cause == "" {
		return err
	}
	return errors.New(cause)
}
