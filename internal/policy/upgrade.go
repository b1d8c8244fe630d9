package policy

import (
	"net/http"
	"slices"

	"github.com/turnike/turnike/internal/model"
)

// listChangedDefaults names what the policy relies on that release 9baa14b treated otherwise.
// Each name is one that the upgrade steps in CHANGELOG.md use.
func (c *compiler) listChangedDefaults() {
	if c.usesNewFeature() {
		return
	}

	add := func(applies bool, name string) {
		if applies && !slices.Contains(c.ChangedDefaults, name) {
			c.ChangedDefaults = append(c.ChangedDefaults, name)
		}
	}
	methods := c.routes.Methods()
	add(slices.Contains(methods, http.MethodGet) && !slices.Contains(methods, http.MethodHead), "`HEAD`")
	for _, e := range c.guardedExprs {
		add(e.DependsOn.TakesHeadForGet(), "`HEAD`")
	}
	add(c.routes.Strict() && !c.spec.Paths.IgnoreCase.Set(), "`paths.ignore_case`")
	add(c.routes.Strict(), "`paths.format_suffix`")
	add(c.routes.Strict(), "`paths.final_newline`")
	add(c.needs.MethodOverrides, "method overrides")
	add(c.Env.EnforcesBody, "`bodies.multipart`")
	add(c.Env.EnforcesBody, "`bodies.repeated_keys`")
	for _, limit := range c.AllLimits {
		add(limit.NeedsLength(), "`content_length`")
		add(limit.Reserve != nil, "`reserve`")
		add(limit.Release != nil, "`/v1/release`")
	}
}

// usesNewFeature reports whether release 9baa14b could not have loaded the policy, which was then written,
// or gone over, for today's defaults.
func (c *compiler) usesNewFeature() bool {
	bodies := c.spec.Bodies
	hasNewBodiesKey := bodies != nil && (bodies.Multipart != nil || bodies.RepeatedKeys.Set())
	readsResponseBody := slices.Contains(c.Env.Facts, model.Fact{Kind: model.FactResponseBody})
	statesReserve := slices.ContainsFunc(c.AllLimits, func(limit *Limit) bool { return limit.statesReserve })
	hasNewPathsKey := c.spec.Paths.FormatSuffix.Set() || c.spec.Paths.FinalNewline.Set()
	hasNewTopKey := c.spec.CORS != nil || c.spec.WholeToken.Set()
	return hasNewTopKey || hasNewPathsKey || hasNewBodiesKey || readsResponseBody || statesReserve
}
