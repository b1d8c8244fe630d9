package envoy

import (
	"slices"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	procv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// An ext_proc filter that refuses undecided requests also cuts the responses of a replica that dies. So ours always
// passes. Where undecided requests must be refused, markFilter puts a header on each request, Turnike removes it, and
// strictFilter refuses a request that still has it.
const markFilter = "turnike.mark"

// extProcFilter names a policy's ext_proc filter. Each policy has its own, since a virtual host can change few of
// the settings, and Envoy would merge those anew for each request.
func extProcFilter(domain string) string { return decideFilter + "." + domain }

// enableExtProc enables, for a policy's virtual hosts, the filters that extProcFilters returns.
func (c *filterChain) enableExtProc(config perFilterConfig, needs *model.Needs) {
	asItIs := &procv3.ExtProcPerRoute_Overrides{Overrides: new(procv3.ExtProcOverrides)}
	config[extProcFilter(needs.Domain)] = c.typedConfig(&procv3.ExtProcPerRoute{Override: asItIs})

	isStrict := c.gateway.RefusesUndecided(needs)
	if isStrict {
		mark := []*mutationrulesv3.HeaderMutation{setHeaderMutation(descriptors.UndecidedHeader, "true")}
		mutations := &mutationv3.Mutations{RequestMutations: mark}
		config[markFilter] = c.typedConfig(&mutationv3.HeaderMutationPerRoute{Mutations: mutations})
	}
	// Turnike itself marks a request before it asks for the body, since a flood of bodies could outlast the timeout.
	guardsBodies := needs.MaxBody > 0 && !needs.Shadow && !needs.ShadowBodies && c.gateway.FailureMode != Pass
	if isStrict || guardsBodies {
		config[strictFilter] = c.typedConfig(unavailableFault(descriptors.UndecidedHeader))
	}
}

// extProcFilters returns the filters that call the limiter over ext_proc.
func (c *filterChain) extProcFilters() []*hcmv3.HttpFilter {
	filters := c.filterIfUsed(markFilter, new(mutationv3.HeaderMutation))
	for i, site := range c.sites {
		filters = append(filters, c.filterIfUsed(extProcFilter(site.Needs.Domain), c.extProc(site, c.wirings[i]))...)
	}
	return append(filters, c.filterIfUsed(strictFilter, new(faultv3.HTTPFault))...)
}

// extProc returns the config of a policy's ext_proc filter. It sends a request's headers, and Turnike asks for more.
func (c *filterChain) extProc(site Site, wiring *descriptors.Wiring) *procv3.ExternalProcessor {
	timeout := c.filterTimeout([]Site{site})
	wiring.Timeout = timeout
	service := c.grpcService(timeout)
	service.InitialMetadata = append(c.initialMetadata(),
		&corev3.HeaderValue{Key: descriptors.DomainMetadata, Value: site.Needs.Domain},
		&corev3.HeaderValue{Key: descriptors.WiringMetadata, Value: wiring.String()})

	headers := slices.Concat(descriptors.StreamHeaders, requestHeaders(wiring), wiring.Names(model.FactResponseHeader))
	var requestAttributes []string
	if site.Needs.Lengths {
		requestAttributes = []string{descriptors.ProtocolAttribute}
	}
	return &procv3.ExternalProcessor{
		GrpcService:        service,
		MessageTimeout:     durationpb.New(timeout),
		FailureModeAllow:   true,
		ProcessingMode:     &procv3.ProcessingMode{ResponseHeaderMode: procv3.ProcessingMode_SKIP},
		AllowModeOverride:  true,
		ForwardRules:       &procv3.HeaderForwardingRules{AllowedHeaders: exactMatchers(headers)},
		RequestAttributes:  requestAttributes,
		ResponseAttributes: descriptors.ResponseAttributes,
		MutationRules:      &mutationrulesv3.HeaderMutationRules{AllowEnvoy: wrapperspb.Bool(true)},
		MetadataOptions: &procv3.MetadataOptions{
			ForwardingNamespaces: &procv3.MetadataOptions_MetadataNamespaces{Untyped: identityNamespaces(wiring)},
			ReceivingNamespaces:  &procv3.MetadataOptions_MetadataNamespaces{Untyped: []string{descriptors.Namespace}},
		},
	}
}
