package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/yamlsrc"
)

type value = yamlsrc.Value

const defaultIPv6Prefix = 64

// compiler builds a Policy from its spec. It records a mistake in the File and goes on, so that one run finds them all.
// The Policy is whole only if there were none.
type compiler struct {
	*yamlsrc.File
	*Policy
	spec *syntax.Policy

	routes *route.Table

	// These hold what the policy has given a name to.
	routesByName     map[string][]*route.Route
	refusalsByName   map[string]*Refusal
	headerSetsByName map[string]int
	limitsByName     map[string]*Limit

	// expressions holds what each value compiled to, so that the limits of a block share what they inherit.
	expressions map[value]*expr.Expr
	// expressionTexts has the Source of every expression so far.
	expressionTexts map[string]bool
	// shownLets has each let by its name, until markMatched meets it.
	shownLets map[string]shownLet
	// enforcing is set while compiling what can refuse a client, or reaches the upstream.
	enforcing bool
	// guardedExprs has each enforced expression so far that can fail with expr.ErrAmbiguousPath.
	guardedExprs []*expr.Expr
	// refusalEnds has the distinct ways in which limits refuse. It is nil until a charge needs it.
	refusalEnds []refusalEnd
	// statusValues has the results of atEachStatus, under each expression's Source.
	statusValues map[string][]statusValue
	// links are run once every limit and refusal is known. They resolve names that may be declared further down.
	links []func()
}

// compile goes through the policy's parts. Each sees the names that the parts before it declare.
func compile(file *yamlsrc.File, spec *syntax.Policy) *Policy {
	c := newCompiler(file, spec)
	if len(spec.Let) > maxLets {
		c.Errorf(spec.Let[maxLets].Key, "keep lists of values in the directory", "the policy has over %d lets", maxLets)
		return nil
	}
	c.needs.Domain = c.name(spec.Domain)
	c.needs.Hosts = sortedSet(c.compileHosts(spec.Hosts))
	c.compileRoutes()
	c.compileTables()
	if !c.makeEnv() {
		return nil
	}

	c.declareRules(spec.Limits)
	c.declareCORS()
	c.declareTiers()
	for _, rule := range spec.Upstream {
		c.routeList(rule.Route)
	}
	c.compileLets()
	c.compileHeaderSets()
	c.compileRefusals()
	c.Partition = c.expression(spec.Partition, expr.Shared, callerTypes...)

	c.enforcing = true
	c.Shadow = c.expression(spec.Shadow, expr.Shared, expr.Bool)
	c.Rules = c.compileRules(spec.Limits, &block{settings: syntax.Settings{Headers: spec.Headers, Outage: spec.Outage}})
	c.compileUpstream()
	c.enforcing = false
	c.compileCORS()

	c.compilePage()
	for _, link := range c.links {
		link()
	}
	c.checkLimits()
	c.checkPartitionCaptures()
	if c.hasMistakes() {
		return nil
	}

	c.useBuiltInRefusals()
	for _, limit := range c.AllLimits {
		c.compileSettling(limit)
		c.collectClientParts(limit)
	}
	c.setGracePeriods()
	c.sumUpNeeds()
	c.listChangedDefaults()
	return c.Policy
}

func newCompiler(file *yamlsrc.File, spec *syntax.Policy) *compiler {
	return &compiler{
		File: file,
		Policy: &Policy{
			IPv6Prefix:  spec.IPv6Prefix.Int(defaultIPv6Prefix),
			AcceptReset: spec.AcceptReset.Int(0),
			Events:      map[string]*Event{},
			LimitsByID:  map[string]*Limit{},
			domainAt:    file.At(spec.Domain),
		},
		spec:            spec,
		routesByName:    map[string][]*route.Route{},
		refusalsByName:  map[string]*Refusal{},
		limitsByName:    map[string]*Limit{},
		expressions:     map[value]*expr.Expr{},
		expressionTexts: map[string]bool{},
	}
}

func (c *compiler) hasMistakes() bool { return len(c.Mistakes()) > 0 }

// makeEnv declares the policy's own names to the compiler of expressions. It reports whether that worked.
func (c *compiler) makeEnv() bool {
	bodyRoutes := c.compileBodies()
	env, err := expr.NewEnv(expr.Declarations{
		Tables:          c.directory.Tables,
		Routes:          c.routes,
		Named:           c.routesByName,
		Identity:        c.compileIdentity(),
		Lets:            keysOf(c.spec.Let),
		Limits:          limitNames(c.spec.Limits),
		Events:          keysOf(c.spec.Events),
		Attributes:      c.compileEvents(),
		With:            c.withKeys(c.spec.Limits),
		BodyRoutes:      bodyRoutes,
		MultipartRoutes: c.compileMultipart(bodyRoutes),
		LastKeyCounts:   c.spec.Bodies != nil && c.spec.Bodies.RepeatedKeys.Text() == "last",
		WholeToken:      c.spec.WholeToken.Is(false),
	})
	if err != nil {
		c.Errorf(c.spec.At, "rename the table or route", "%v", err)
		return false
	}
	c.Env = env
	return true
}

// checkLimits finds the mistakes that show only once every limit is known.
func (c *compiler) checkLimits() {
	if isEmptyList(c.spec.Limits) {
		c.Errorf(c.spec.At, "add one, such as {name: per-ip, per: ip, allow: 60/minute}", "the policy has no limits")
	}
	for _, limit := range c.AllLimits {
		if limit.Kind == Penalty && !limit.canStart {
			hint := fmt.Sprintf("end a limit's `escalate` steps with `start: %s`", limit.Name)
			c.Errorf(limit.At, hint, "nothing starts this penalty")
		}
	}
}

func (c *compiler) collectClientParts(limit *Limit) {
	for _, part := range limit.Per {
		if part.FromClient && indexOfExpression(c.ClientParts, part) < 0 {
			c.ClientParts = append(c.ClientParts, part)
		}
	}
}

// sumUpNeeds completes what the policy needs of the proxy, and puts its lists in order.
func (c *compiler) sumUpNeeds() {
	if len(c.Env.BodyRoutes) > 0 {
		c.Env.Need(model.FactHeader, "content-type")
	}
	if !c.routes.Empty() {
		c.RouteFacts = c.needRouteFacts()
	}
	c.ReadsPath = slices.Contains(c.Env.Facts, model.Fact{Kind: model.FactPath})

	needs := &c.needs
	needs.MethodOverrides = c.routes.EnforcesMethod() || c.Env.EnforcesMethod
	needs.Lengths = slices.ContainsFunc(c.AllLimits, (*Limit).NeedsLength)
	needs.Facts = slices.SortedFunc(slices.Values(c.Env.Facts), model.Fact.Compare)
	for _, part := range c.Env.Identity {
		if slices.Contains(needs.Facts, part.Fact()) {
			needs.Identity = append(needs.Identity, part.Identity)
		}
	}
	needs.Statuses = sortedSet(needs.Statuses)
	needs.UpstreamHeaders = sortedSet(needs.UpstreamHeaders)
	needs.ClientHeaders = sortedSet(needs.ClientHeaders)
	needs.ClientHeaders = slices.DeleteFunc(needs.ClientHeaders, func(name string) bool { return name == "content-type" })
	if c.CORS != nil {
		c.CORS.Exposed = strings.Join(needs.ClientHeaders, ", ")
	}
}

// isEmptyList reports whether the file has a key with the value [], as opposed to leaving the key out.
func isEmptyList[T any](list []T) bool { return list != nil && len(list) == 0 }

func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
