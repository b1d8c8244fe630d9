package envoy

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	ratelimitconfv3 "github.com/envoyproxy/go-control-plane/envoy/config/ratelimit/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	statevaluev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	exprv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	previousv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

func (b *builder) httpFilter(name string, config validated) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: b.pack(config)}}
}

func exactly(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: text}}
}

func matching(pattern string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: pattern}}}
}

func containing(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Contains{Contains: text}, IgnoreCase: true}
}

func file(path string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: path}}
}

func inline(text string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
}

// peerState is the filter state that holds the address of the connection's other end, for which CEL has no name.
const peerState = "turnike.peer"

func setState(key, format string) *statev3.Config {
	return &statev3.Config{OnRequestHeaders: []*statevaluev3.FilterStateValue{{
		Key:        &statevaluev3.FilterStateValue_ObjectKey{ObjectKey: key},
		FactoryKey: "envoy.string",
		Value: &statevaluev3.FilterStateValue_FormatString{FormatString: &corev3.SubstitutionFormatString{
			Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline(format)},
		}},
	}}}
}

// Some servers read an underscore in a header's name as a hyphen.
var eitherSeparator = strings.NewReplacer("-", "[-_]", "_", "[-_]")

func mutations(w *descriptors.Wiring, answers string) *mutationv3.Mutations {
	mutations := new(mutationv3.Mutations)
	for _, name := range w.Strips {
		mutations.RequestMutations = append(mutations.RequestMutations, &mutationrulesv3.HeaderMutation{
			Action: &mutationrulesv3.HeaderMutation_RemoveOnMatch_{RemoveOnMatch: &mutationrulesv3.HeaderMutation_RemoveOnMatch{
				KeyMatcher: matching(eitherSeparator.Replace(regexp.QuoteMeta(name))),
			}},
		})
	}
	for _, name := range w.Writes {
		mutations.ResponseMutations = append(mutations.ResponseMutations, &mutationrulesv3.HeaderMutation{
			Action: &mutationrulesv3.HeaderMutation_Append{Append: &corev3.HeaderValueOption{
				Header:       &corev3.HeaderValue{Key: name, Value: "%DYNAMIC_METADATA(" + answers + ":" + descriptors.HeaderKeyPrefix + name + ")%"},
				AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
			}},
		})
	}
	return mutations
}

// headerToMetadata keeps response headers for the end report, which cannot see them.
func headerToMetadata(names []string) *tometadatav3.Config {
	config := new(tometadatav3.Config)
	for _, name := range names {
		config.ResponseRules = append(config.ResponseRules, &tometadatav3.Config_Rule{
			Header:          name,
			OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: descriptors.Namespace, Key: descriptors.ResponseKeyPrefix + name},
		})
	}
	return config
}

// grpcService tries another replica only with a call that cannot have reached the first, and so has charged nothing.
func (h *hookup) grpcService(timeout time.Duration) *corev3.GrpcService {
	return &corev3.GrpcService{
		TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: h.cluster, Authority: h.authority}},
		RetryPolicy: &corev3.RetryPolicy{
			RetryOn: "connect-failure,refused-stream", NumRetries: wrapperspb.UInt32(3),
			// Envoy also takes the longest interval for each try's timeout.
			RetryBackOff: &corev3.BackoffStrategy{BaseInterval: durationpb.New(time.Millisecond), MaxInterval: durationpb.New(timeout)},
			RetryHostPredicate: []*corev3.RetryPolicy_RetryHostPredicate{{
				Name:       "envoy.retry_host_predicates.previous_hosts",
				ConfigType: &corev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: h.pack(new(previousv3.PreviousHostsPredicate))},
			}},
			HostSelectionRetryMaxAttempts: 5,
		},
	}
}

// undecidedStatus is what a strict filter gives to a request that got no decision.
var undecidedStatus = &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable}

func (h *hookup) rateLimit(timeout time.Duration, strict bool) *ratelimitv3.RateLimit {
	config := &ratelimitv3.RateLimit{
		Domain:                         "turnike", // Each virtual host replaces it.
		Timeout:                        durationpb.New(timeout),
		RateLimitService:               &ratelimitconfv3.RateLimitServiceConfig{GrpcService: h.grpcService(timeout), TransportApiVersion: corev3.ApiVersion_V3},
		DisableXEnvoyRatelimitedHeader: true,
	}
	if strict {
		config.FailureModeDeny, config.StatusOnError = true, undecidedStatus
	}
	return config
}

// extAuthz sends all that any of the policies reads, since a virtual host cannot set that.
func (h *hookup) extAuthz(strict bool) *authzv3.ExtAuthz {
	var address, ids bool
	headers := []string{":method"} // With no list, Envoy sends them all.
	var namespaces []string
	for _, w := range h.wirings {
		address, ids = address || w.Sends(model.Fact{Kind: model.FactAddress}), ids || w.IDs
		headers = append(headers, w.Names(model.FactHeader)...)
		if readsBodies(w) {
			namespaces = append(namespaces, descriptors.Namespace)
		}
		for _, part := range w.Identity {
			if part.Header != "" {
				headers = append(headers, part.Header)
			} else {
				namespaces = append(namespaces, w.MetadataPath(part)[0])
			}
		}
	}
	service := h.grpcService(h.timeout)
	service.Timeout = durationpb.New(h.timeout)
	send := func(key, format string) {
		service.InitialMetadata = append(service.InitialMetadata, &corev3.HeaderValue{Key: key, Value: format})
	}
	if address && h.byPeer {
		send(descriptors.AddressMetadata, "%FILTER_STATE("+peerState+":PLAIN)%")
	} else if address {
		send(descriptors.AddressMetadata, "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%")
	}
	if h.guest {
		send(descriptors.ClusterMetadata, descriptors.NoCluster+"%UPSTREAM_CLUSTER%")
	}
	if ids {
		send(descriptors.IDMetadata, "%FILTER_STATE("+descriptors.IDState+":PLAIN)%")
	}
	config := &authzv3.ExtAuthz{
		Services:                  &authzv3.ExtAuthz_GrpcService{GrpcService: service},
		TransportApiVersion:       corev3.ApiVersion_V3,
		FailureModeAllow:          !strict,
		EncodeRawHeaders:          true,
		AllowedHeaders:            new(matcherv3.ListStringMatcher),
		MetadataContextNamespaces: sortedSet(namespaces),
	}
	if strict {
		config.StatusOnError = undecidedStatus
	}
	for _, name := range sortedSet(headers) {
		config.AllowedHeaders.Patterns = append(config.AllowedHeaders.Patterns, exactly(name))
	}
	return config
}

func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

func (h *hookup) actions(entries []descriptors.Entry) []*routev3.RateLimit_Action {
	actions := make([]*routev3.RateLimit_Action, len(entries))
	for i, e := range entries {
		if e.Source == descriptors.ClientAddress && h.byPeer {
			e.Source, e.Text = descriptors.Expression, "filter_state['"+peerState+"']"
		}
		a := new(routev3.RateLimit_Action)
		switch e.Source {
		case descriptors.Constant:
			a.ActionSpecifier = &routev3.RateLimit_Action_GenericKey_{GenericKey: &routev3.RateLimit_Action_GenericKey{DescriptorKey: e.Key, DescriptorValue: e.Text}}
		case descriptors.ClientAddress:
			a.ActionSpecifier = &routev3.RateLimit_Action_RemoteAddress_{RemoteAddress: &routev3.RateLimit_Action_RemoteAddress{}}
		case descriptors.RequestHeader:
			a.ActionSpecifier = &routev3.RateLimit_Action_RequestHeaders_{RequestHeaders: &routev3.RateLimit_Action_RequestHeaders{
				DescriptorKey: e.Key, HeaderName: e.Text, SkipIfAbsent: !e.Required,
			}}
		case descriptors.Expression:
			a.ActionSpecifier = &routev3.RateLimit_Action_Extension{Extension: &corev3.TypedExtensionConfig{
				Name:        "envoy.rate_limit_descriptors.expr",
				TypedConfig: h.pack(&exprv3.Descriptor{DescriptorKey: e.Key, SkipIfError: !e.Required, ExprSpecifier: &exprv3.Descriptor_Text{Text: e.Text}}),
			}}
		case descriptors.Metadata:
			a.ActionSpecifier = &routev3.RateLimit_Action_Metadata{Metadata: &routev3.RateLimit_Action_MetaData{
				DescriptorKey: e.Key, SkipIfAbsent: !e.Required,
				MetadataKey: &metadatav3.MetadataKey{Key: e.Namespace, Path: []*metadatav3.MetadataKey_PathSegment{{
					Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: e.Text},
				}}},
			}}
		}
		actions[i] = a
	}
	return actions
}

// localReplyConfig gives a refusal the status in its metadata, since an RLS answer has no field for one.
func (h *hookup) localReplyConfig() *hcmv3.LocalReplyConfig {
	var statuses []int
	for _, w := range h.wirings {
		statuses = append(statuses, w.Statuses...)
	}
	var mappers []*hcmv3.ResponseMapper
	for _, status := range sortedSet(statuses) {
		if status == http.StatusTooManyRequests {
			continue
		}
		mappers = append(mappers, &hcmv3.ResponseMapper{
			StatusCode: wrapperspb.UInt32(uint32(status)),
			Filter: &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_MetadataFilter{MetadataFilter: &accesslogv3.MetadataFilter{
				// Left unset, the mapper would rewrite all of Envoy's other replies.
				MatchIfKeyNotFound: wrapperspb.Bool(false),
				Matcher: &matcherv3.MetadataMatcher{
					Filter: h.answers(),
					Path:   []*matcherv3.MetadataMatcher_PathSegment{{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: descriptors.StatusKey}}},
					Value: &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_DoubleMatch{
						DoubleMatch: &matcherv3.DoubleMatcher{MatchPattern: &matcherv3.DoubleMatcher_Exact{Exact: float64(status)}},
					}},
				},
			}}},
		})
	}
	if len(mappers) == 0 {
		return nil
	}
	return &hcmv3.LocalReplyConfig{Mappers: mappers}
}
