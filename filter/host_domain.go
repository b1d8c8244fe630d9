package filter

import (
	"strings"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/engine"
	"github.com/turnike/turnike/internal/model"
)

// The filters that Envoy Gateway and Istio make from their supported APIs cannot name a domain.
// The request's host then chooses the policy.

const hostAdvice = "; give each policy its `hosts`, or set the gRPC metadata " + descriptors.DomainMetadata

var (
	errNoPolicyForHost error = model.InputError("the call names no domain, and no policy is for its host" + hostAdvice)
	errHostFitsSeveral error = model.InputError("the call names no domain, and its host fits several" + hostAdvice)
)

// domainOfHost finds the policy whose `hosts` fit a host most closely.
func (s *server) domainOfHost(host string) (engine.Domain, error) {
	var closest engine.Domain
	best, count := 0, 0
	for _, name := range s.Engine.Domains() {
		domain, err := s.Engine.Domain(name)
		if err != nil {
			continue // A reload has just removed it.
		}
		fit := hostFit(domain.Planner.Needs().Hosts, host)
		switch {
		case fit > best, fit == best && count == 0:
			closest, best, count = domain, fit, 1
		case fit == best:
			count++
		}
	}

	switch count {
	case 0:
		return engine.Domain{}, errNoPolicyForHost
	case 1:
		return closest, nil
	default:
		return engine.Domain{}, errHostFitsSeveral
	}
}

// hostFit returns the length of the longest pattern that matches a host, not counting a leading "*".
// It returns -1 if none matches. With no patterns a policy is for every host, and the result is 0.
func hostFit(patterns []string, host string) int {
	if len(patterns) == 0 {
		return 0
	}
	fit := -1
	for i, pattern := range patterns {
		if model.MatchHost(patterns[i:i+1], host) {
			fit = max(fit, len(strings.TrimPrefix(pattern, "*")))
		}
	}
	return fit
}

// enforcesAny reports whether any policy is out of shadow.
func (s *server) enforcesAny() bool {
	return s.anyPolicy(func(needs *model.Needs) bool { return !needs.Shadow })
}

func (s *server) anyPolicy(holds func(*model.Needs) bool) bool {
	for _, name := range s.Engine.Domains() {
		if domain, err := s.Engine.Domain(name); err == nil && holds(domain.Planner.Needs()) {
			return true
		}
	}
	return false
}
