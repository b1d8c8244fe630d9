// Package policy compiles Turnike's policy language, from YAML to a read-only Policy.
//
// It only compiles and describes a policy. Package planner reads a Policy, and decides requests by it.
// The language's keys are in package syntax, and compile.go has the order in which its parts are compiled.
package policy

import (
	"fmt"
	"slices"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// Policy is a compiled policy. Once it decides requests, only its directory's rows change, and it is safe for
// concurrent use. An expression that the file leaves out is nil, here and in every type of this package.
type Policy struct {
	// Env has the names that the policy's expressions can read.
	Env *expr.Env

	// Rules is the tree of blocks and limits, as the file has it.
	Rules RuleList
	// AllLimits lists the limits in Rules, in the file's order, and then any built-in limit on CORS preflights.
	// A limit's Index is its place here.
	AllLimits []*Limit
	// LimitsByID finds the limits that a receipt or a stored key names.
	LimitsByID map[string]*Limit
	Events     map[string]*Event
	Upstream   []UpstreamRule

	// Lets and NamedRoutes have the text of the top-level `let` and `routes`, by name.
	Lets, NamedRoutes map[string]string

	// Shadow is the condition under which the whole policy refuses nobody.
	Shadow *expr.Expr
	// Partition is the expression whose value chooses a shard of the store. Every limit but a denial has it in its Per.
	Partition *expr.Expr
	// AcceptReset is a number that the author raises to accept an edit that loses counts.
	AcceptReset int
	// IPv6Prefix is how many bits of an IPv6 address make one caller.
	IPv6Prefix int

	// ReadsPath is set if a route or an expression looks at the request's path.
	ReadsPath bool
	// RouteFacts are the facts that Envoy must send for routes to be matched, as indexes into Env.Facts.
	RouteFacts []int
	// ClientParts are the expressions, in any limit's Per, whose value can hold text that the client sent.
	ClientParts []*expr.Expr

	// KeepsHistory is set if any limit keeps history.
	KeepsHistory bool

	// CORS is nil if the policy has no `cors`.
	CORS *CORS

	HeaderSets []HeaderSet
	BuiltIn    BuiltInRefusals
	// BuiltInNames are the names of the built-in refusals that a client of this policy can get.
	BuiltInNames []string
	// BodyTooLarge denies a body over the size that the policy allows. It is nil if no enforced limit reads bodies.
	BodyTooLarge *Limit

	PageText PageText
	// ChangedDefaults names the upgrade steps in CHANGELOG.md that concern the policy.
	ChangedDefaults []string

	needs         model.Needs
	directory     *directory.Directory
	releaseWindow int64
	// domainAt is where the file names its domain.
	domainAt yamlsrc.Mistake
}

// Parse compiles one policy. Its error is a yamlsrc.Mistakes with everything that is wrong.
func Parse(name string, src []byte) (*Policy, error) {
	file, document := yamlsrc.Parse(name, src)
	if !document.Set() {
		return nil, file.Mistakes()
	}
	var spec syntax.Policy
	yamlsrc.Decode(file, document, &spec)
	compiled := compile(file, &spec)
	if mistakes := file.Mistakes(); len(mistakes) > 0 {
		return nil, mistakes
	}
	return compiled, nil
}

// Needs returns what the policy asks of the proxy.
func (p *Policy) Needs() *model.Needs { return &p.needs }

// Directory returns the policy's tables, which are empty until they are loaded.
func (p *Policy) Directory() *directory.Directory { return p.directory }

// LongestReleaseTimeout returns the longest timeout, in milliseconds, of the limits that have `release`.
func (p *Policy) LongestReleaseTimeout() int64 { return p.releaseWindow }

// Names lists every limit and built-in refusal that a decision can name.
func (p *Policy) Names() []string {
	names := slices.Clone(p.BuiltInNames)
	for _, limit := range p.AllLimits {
		names = append(names, limit.Name)
	}
	return sortedSet(names)
}

// CountingLimits returns the limits that keep a count, which are all but the denials.
func (p *Policy) CountingLimits() []*Limit {
	return slices.DeleteFunc(slices.Clone(p.AllLimits), func(limit *Limit) bool { return limit.Kind == Deny })
}

// Clash returns a mistake if one of the other policies has the same domain.
func (p *Policy) Clash(others []*Policy) error {
	for _, other := range others {
		if other.needs.Domain == p.needs.Domain {
			mistake := p.domainAt
			mistake.Cause = fmt.Sprintf("%s has the domain `%s` too", other.domainAt.File, p.needs.Domain)
			mistake.Hint = "give each policy its own"
			return yamlsrc.Mistakes{mistake}
		}
	}
	return nil
}

// Enforce drops the top-level `shadow`, so that a test sees the policy's refusals. Call it before the first request.
func (p *Policy) Enforce() { p.Shadow = nil }
