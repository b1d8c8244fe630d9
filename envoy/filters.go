package envoy

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
)

// pasteParts is the document that Filters returns.
type pasteParts struct {
	BeforeAuth   []*hcmv3.HttpFilter     `json:"http_filters_before_auth"`
	AfterAuth    []*hcmv3.HttpFilter     `json:"http_filters_after_auth"`
	VirtualHosts []HostFields            `json:"virtual_hosts"`
	LastRoute    *routev3.Route          `json:"last_route"`
	LocalReply   *hcmv3.LocalReplyConfig `json:"local_reply_config,omitzero"`
	Cluster      *clusterv3.Cluster      `json:"cluster"`
}

// Filters returns YAML with the parts to paste into a user's own config.
func Filters(g *Gateway) ([]byte, error) {
	var m mistakes
	m.checkForeignRoutes(g)
	if err := m.Err(); err != nil {
		return nil, err
	}

	parts, err := g.Parts(ForeignListener{LimiterCluster: limiterClusterName})
	if err != nil {
		return nil, err
	}
	b := new(builder)
	cluster := b.limiterCluster(g)
	if b.err != nil {
		return nil, b.err
	}
	return YAML(pasteParts{
		BeforeAuth:   parts.BeforeAuth,
		AfterAuth:    parts.AfterAuth,
		VirtualHosts: parts.VirtualHosts,
		LastRoute:    parts.LastRoute,
		LocalReply:   parts.LocalReply,
		Cluster:      cluster,
	})
}
