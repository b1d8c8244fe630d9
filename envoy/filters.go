package envoy

import (
	"net/http"
	"regexp"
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
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	exprv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// The names of the filters that a virtual host configures.
const (
	decideFilter = "turnike.decide"
	reportFilter = "turnike.report"
)

const (
	defaultTimeout = time.Second
	// Many large bodies that end together queue for the limiter, and none may pass undecided for that.
	bodyTimeout = 5 * time.Second
	// A report that Envoy gives up on may leave a slot taken, and no client waits for it.
	reportTimeout = 10 * time.Second
)

// hookup is how one policy is joined to Envoy's HTTP filters, whoever owns the listener and the limiter's cluster.
type hookup struct {
	needs   *model.Needs
	wiring  *descriptors.Wiring
	mode    Mode
	cluster string
	timeout time.Duration
}

func newHookup(needs *model.Needs, mode Mode, cluster string, timeout time.Duration) *hookup {
	h := &hookup{needs: needs, wiring: descriptors.For(needs), mode: mode, cluster: cluster, timeout: timeout}
	if timeout == 0 {
		if h.timeout = defaultTimeout; h.readsBodies() {
			h.timeout = bodyTimeout
		}
	}
	if mode == ExtAuthz {
		// Its answer can set a status and replace a header without help.
		h.wiring.Statuses, h.wiring.Writes = nil, nil
	}
	return h
}

func (h *hookup) readsBodies() bool { return len(h.wiring.Names(model.FactBody)) > 0 }

// answers is the namespace in which the deciding filter keeps its answer's metadata.
func (h *hookup) answers() string {
	if h.mode == ExtAuthz {
		return "envoy.filters.http.ext_authz"
	}
	return "envoy.filters.http.ratelimit"
}

// filtersBeforeAuth must see every request, also one that another filter answers.
func (b *builder) filtersBeforeAuth(h *hookup) []*hcmv3.HttpFilter {
	var filters []*hcmv3.HttpFilter
	if h.wiring.IDs {
		filters = append(filters, b.httpFilter("turnike.id", setRequestID())...)
	}
	if len(h.wiring.Strips)+len(h.wiring.Writes) > 0 {
		filters = append(filters, b.httpFilter("turnike.headers", headerMutation(h))...)
	}
	if h.wiring.Reports() {
		// This is a filter of its own, because one whose first call is in flight when the client hangs up does not report.
		filters = append(filters, b.httpFilter(reportFilter, rateLimit(h, reportTimeout))...)
	}
	if names := h.wiring.Names(model.FactResponseHeader); len(names) > 0 {
		filters = append(filters, b.httpFilter("turnike.response", headerToMetadata(names))...)
	}
	return filters
}

// filtersAfterAuth decide.
func (b *builder) filtersAfterAuth(h *hookup) []*hcmv3.HttpFilter {
	var filters []*hcmv3.HttpFilter
	if routes := h.wiring.Names(model.FactBody); len(routes) > 0 {
		filters = b.httpFilter("turnike.body", &luav3.Lua{DefaultSourceCode: inline(bodyScript(h.needs, routes))})
	}
	if h.mode == ExtAuthz {
		return append(filters, b.httpFilter(decideFilter, extAuthz(h))...)
	}
	return append(filters, b.httpFilter(decideFilter, rateLimit(h, h.timeout))...)
}

// perHostConfig gives a virtual host its domain and descriptors.
func (b *builder) perHostConfig(h *hookup) map[string]*anypb.Any {
	config := map[string]*anypb.Any{}
	if h.mode == ExtAuthz {
		config[decideFilter] = b.pack(&authzv3.ExtAuthzPerRoute{Override: &authzv3.ExtAuthzPerRoute_CheckSettings{CheckSettings: &authzv3.CheckSettings{
			ContextExtensions: map[string]string{descriptors.DomainExtension: h.needs.Domain, descriptors.WiringKey: h.wiring.String()},
		}}})
	} else {
		config[decideFilter] = b.pack(&ratelimitv3.RateLimitPerRoute{
			Domain: h.needs.Domain, RateLimits: []*routev3.RateLimit{{Actions: b.actions(h.wiring.Decide())}},
		})
	}
	var reports []*routev3.RateLimit
	for _, entries := range h.wiring.EndReports(h.answers()) {
		reports = append(reports, &routev3.RateLimit{Actions: b.actions(entries), ApplyOnStreamDone: true})
	}
	if len(reports) > 0 {
		config[reportFilter] = b.pack(&ratelimitv3.RateLimitPerRoute{Domain: h.needs.Domain, RateLimits: reports})
	}
	return config
}

func (b *builder) httpFilter(name string, config validated) []*hcmv3.HttpFilter {
	return []*hcmv3.HttpFilter{{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: b.pack(config)}}}
}

func inline(text string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
}

// setRequestID makes an id that, unlike x-request-id, no client can choose.
func setRequestID() *statev3.Config {
	return &statev3.Config{OnRequestHeaders: []*statevaluev3.FilterStateValue{{
		Key:        &statevaluev3.FilterStateValue_ObjectKey{ObjectKey: descriptors.IDState},
		FactoryKey: "envoy.string",
		Value: &statevaluev3.FilterStateValue_FormatString{FormatString: &corev3.SubstitutionFormatString{
			Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline("%UNIQUE_ID%")},
		}},
	}}}
}

// Some servers read an underscore in a header's name as a hyphen.
var eitherSeparator = strings.NewReplacer("-", "[-_]", "_", "[-_]")

func headerMutation(h *hookup) *mutationv3.HeaderMutation {
	mutations := new(mutationv3.Mutations)
	for _, name := range h.wiring.Strips {
		mutations.RequestMutations = append(mutations.RequestMutations, &mutationrulesv3.HeaderMutation{
			Action: &mutationrulesv3.HeaderMutation_RemoveOnMatch_{RemoveOnMatch: &mutationrulesv3.HeaderMutation_RemoveOnMatch{
				KeyMatcher: &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{
					SafeRegex: &matcherv3.RegexMatcher{Regex: eitherSeparator.Replace(regexp.QuoteMeta(name))},
				}},
			}},
		})
	}
	for _, name := range h.wiring.Writes {
		mutations.ResponseMutations = append(mutations.ResponseMutations, &mutationrulesv3.HeaderMutation{
			Action: &mutationrulesv3.HeaderMutation_Append{Append: &corev3.HeaderValueOption{
				Header:       &corev3.HeaderValue{Key: name, Value: "%DYNAMIC_METADATA(" + h.answers() + ":" + descriptors.HeaderKeyPrefix + name + ")%"},
				AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
			}},
		})
	}
	return &mutationv3.HeaderMutation{Mutations: mutations}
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

func grpcService(h *hookup) *corev3.GrpcService {
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: h.cluster}}}
}

func rateLimit(h *hookup, timeout time.Duration) *ratelimitv3.RateLimit {
	return &ratelimitv3.RateLimit{
		Domain:                         h.needs.Domain,
		Timeout:                        durationpb.New(timeout),
		RateLimitService:               &ratelimitconfv3.RateLimitServiceConfig{GrpcService: grpcService(h), TransportApiVersion: corev3.ApiVersion_V3},
		DisableXEnvoyRatelimitedHeader: true,
	}
}

func extAuthz(h *hookup) *authzv3.ExtAuthz {
	service := grpcService(h)
	service.Timeout = durationpb.New(h.timeout)
	send := func(key, format string) {
		service.InitialMetadata = append(service.InitialMetadata, &corev3.HeaderValue{Key: key, Value: format})
	}
	if h.wiring.Sends(model.Fact{Kind: model.FactAddress}) {
		send(descriptors.AddressMetadata, "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%")
	}
	if h.wiring.IDs {
		send(descriptors.IDMetadata, "%FILTER_STATE("+descriptors.IDState+":PLAIN)%")
	}
	config := &authzv3.ExtAuthz{
		Services:            &authzv3.ExtAuthz_GrpcService{GrpcService: service},
		TransportApiVersion: corev3.ApiVersion_V3,
		FailureModeAllow:    true,
		EncodeRawHeaders:    true,
		AllowedHeaders:      new(matcherv3.ListStringMatcher),
	}
	names := h.wiring.Names(model.FactHeader)
	if len(names) == 0 {
		names = []string{":method"} // With no list, Envoy sends them all.
	}
	for _, name := range names {
		config.AllowedHeaders.Patterns = append(config.AllowedHeaders.Patterns, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: name}})
	}
	if h.readsBodies() {
		config.MetadataContextNamespaces = []string{descriptors.Namespace}
	}
	return config
}

func (b *builder) actions(entries []descriptors.Entry) []*routev3.RateLimit_Action {
	actions := make([]*routev3.RateLimit_Action, len(entries))
	for i, e := range entries {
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
				TypedConfig: b.pack(&exprv3.Descriptor{DescriptorKey: e.Key, SkipIfError: !e.Required, ExprSpecifier: &exprv3.Descriptor_Text{Text: e.Text}}),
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
func localReplyConfig(h *hookup) *hcmv3.LocalReplyConfig {
	var mappers []*hcmv3.ResponseMapper
	for _, status := range h.wiring.Statuses {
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
