package envoy

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// straysFilter finds a request for a policy's host that a mesh serves from a virtual host without that policy,
// since only Envoy knows the mesh's virtual hosts. It logs that, and treats the request as one with no decision.
const straysFilter = "turnike.strays"

//go:embed strays.lua
var straysLua string

// watchStrays returns straysFilter, and turns it on for every virtual host. Policies that name no host need none.
func (h *hookup) watchStrays(g *Gateway) []*hcmv3.HttpFilter {
	if !slices.ContainsFunc(g.Sites, func(s Site) bool { return len(s.Needs.Hosts) > 0 }) {
		return nil
	}
	var hosts strings.Builder
	for _, site := range g.Sites {
		for _, host := range site.Needs.Hosts {
			fmt.Fprintf(&hosts, "  [%s] = {domain = %s, strict = %t},\n", luaString(host), luaString(site.Needs.Domain), g.refusesUndecided(site.Needs))
		}
		h.perHost[site.Needs.Domain][straysFilter] = h.straysOn(site.Needs.Domain)
	}
	h.otherHosts = map[string]*anypb.Any{straysFilter: h.straysOn("")}
	return h.filter(straysFilter, &luav3.Lua{DefaultSourceCode: inline("local hosts = {\n" + hosts.String() + "}\n" + straysLua)})
}

// straysOn tells the filter which policy a virtual host has.
func (h *hookup) straysOn(domain string) *anypb.Any {
	return h.pack(&luav3.LuaPerRoute{FilterContext: &structpb.Struct{Fields: map[string]*structpb.Value{"domain": structpb.NewStringValue(domain)}}})
}
