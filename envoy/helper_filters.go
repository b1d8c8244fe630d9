package envoy

import (
	_ "embed"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	statevaluev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// setFilterState configures a filter that evaluates a format string for each request, and keeps the result as the
// named filter state.
func setFilterState(name, format string) *statev3.Config {
	formatString := &corev3.SubstitutionFormatString{
		Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inlineDataSource(format)},
	}
	return &statev3.Config{
		OnRequestHeaders: []*statevaluev3.FilterStateValue{{
			Key:        &statevaluev3.FilterStateValue_ObjectKey{ObjectKey: name},
			FactoryKey: "envoy.string",
			Value:      &statevaluev3.FilterStateValue_FormatString{FormatString: formatString},
		}},
	}
}

// headerMutationPerRoute removes the wiring's Unforgeable and Lookalikes headers from a request,
// and writes its MetadataHeaders to the response from the answer's metadata.
func headerMutationPerRoute(wiring *descriptors.Wiring, answerNamespace string) *mutationv3.HeaderMutationPerRoute {
	mutations := new(mutationv3.Mutations)
	for _, name := range wiring.Unforgeable {
		mutations.RequestMutations = append(mutations.RequestMutations, removeHeaderMutation(name))
	}
	for _, name := range wiring.Lookalikes {
		remove := &mutationrulesv3.HeaderMutation{Action: &mutationrulesv3.HeaderMutation_Remove{Remove: name}}
		mutations.RequestMutations = append(mutations.RequestMutations, remove)
	}
	for _, name := range wiring.MetadataHeaders {
		format := metadataFormat(answerNamespace, descriptors.HeaderKeyPrefix+name)
		mutations.ResponseMutations = append(mutations.ResponseMutations, setHeaderMutation(name, format))
	}
	return &mutationv3.HeaderMutationPerRoute{Mutations: mutations}
}

// eitherSeparator makes a pattern match a hyphen or an underscore wherever it has one of the two.
var eitherSeparator = strings.NewReplacer("-", "[-_]", "_", "[-_]")

// removeHeaderMutation removes a header under each of its spellings, such as x-plan and x_plan, because some servers
// read an underscore in a header's name as a hyphen.
func removeHeaderMutation(name string) *mutationrulesv3.HeaderMutation {
	pattern := eitherSeparator.Replace(regexp.QuoteMeta(name))
	return &mutationrulesv3.HeaderMutation{
		Action: &mutationrulesv3.HeaderMutation_RemoveOnMatch_{
			RemoveOnMatch: &mutationrulesv3.HeaderMutation_RemoveOnMatch{KeyMatcher: regexMatcher(pattern)},
		},
	}
}

// setHeaderMutation sets a header from a format string, in place of any value that it had.
func setHeaderMutation(name, format string) *mutationrulesv3.HeaderMutation {
	return &mutationrulesv3.HeaderMutation{
		Action: &mutationrulesv3.HeaderMutation_Append{Append: &corev3.HeaderValueOption{
			Header:       &corev3.HeaderValue{Key: name, Value: format},
			AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
		}},
	}
}

// headerToMetadata copies the named response headers to dynamic metadata, because the end report cannot see the
// headers themselves.
func headerToMetadata(names []string) *tometadatav3.Config {
	config := new(tometadatav3.Config)
	for _, name := range names {
		config.ResponseRules = append(config.ResponseRules, &tometadatav3.Config_Rule{
			Header: name,
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{
				MetadataNamespace: descriptors.Namespace,
				Key:               descriptors.ResponseKeyPrefix + name,
			},
		})
	}
	return config
}

// unavailableFault has a fault filter answer 503 to each request that has a header.
func unavailableFault(header string) *faultv3.HTTPFault {
	isPresent := &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}
	status := &faultv3.FaultAbort_HttpStatus{HttpStatus: http.StatusServiceUnavailable}
	return &faultv3.HTTPFault{
		Headers: []*routev3.HeaderMatcher{{Name: header, HeaderMatchSpecifier: isPresent}},
		Abort:   &faultv3.FaultAbort{ErrorType: status, Percentage: always()},
	}
}

func always() *typev3.FractionalPercent { return &typev3.FractionalPercent{Numerator: 100} }

// luaPerRoute has a Lua filter run a script.
func luaPerRoute(script string) *luav3.LuaPerRoute {
	return &luav3.LuaPerRoute{Override: &luav3.LuaPerRoute_SourceCode{SourceCode: inlineDataSource(script)}}
}

// bodyFollowsScript returns body_follows.lua, after the declarations of the settings that it reads.
func bodyFollowsScript(needs *model.Needs) string {
	var methods []string
	if needs.Lengths {
		methods = model.BodilessMethods
	}
	return fmt.Sprintf("local mark, preflights, methods = %q, %t, %s\n\n%s",
		model.BodyFollowsHeader, needs.Preflights, luaList(methods), bodyFollowsLua)
}

//go:embed body_follows.lua
var bodyFollowsLua string

// setListStates configures a set_filter_state filter that writes each list as JSON.
func setListStates(states []descriptors.ListState) *statev3.Config {
	config := new(statev3.Config)
	for _, state := range states {
		object := &structpb.Struct{
			Fields: map[string]*structpb.Value{descriptors.ListKey: structpb.NewStringValue(state.Format)},
		}
		value := setFilterState(state.Key, "").GetOnRequestHeaders()[0]
		value.GetFormatString().Format = &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: object}
		config.OnRequestHeaders = append(config.OnRequestHeaders, value)
	}
	return config
}
