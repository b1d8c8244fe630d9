package policy

import (
	"net/http"
	"slices"
)

// listChangedDefaults names what the policy relies on that release 9baa14b treated otherwise.
// Each name is one that the upgrade steps in CHANGELOG.md use.
func (c *compiler) listChangedDefaults() {
	add := func(applies bool, name string) {
		if applies && !slices.Contains(c.ChangedDefaults, name) {
			c.ChangedDefaults = append(c.ChangedDefaults, name)
		}
	}
	methods := c.routes.Methods()
	add(slices.Contains(methods, http.MethodGet) && !slices.Contains(methods, http.MethodHead), "`HEAD`")
	add(c.routes.Strict() && !c.spec.Paths.IgnoreCase.Set(), "`paths.ignore_case`")
	add(c.routes.Strict() && !c.spec.Paths.FormatSuffix.Set(), "`paths.format_suffix`")
	add(c.needs.MethodOverrides, "method overrides")
	if c.Env.EnforcesBody {
		add(c.spec.Bodies.Multipart == nil, "`bodies.multipart`")
		add(!c.spec.Bodies.RepeatedKeys.Set(), "`bodies.repeated_keys`")
	}
	for _, limit := range c.AllLimits {
		add(limit.NeedsLength(), "`content_length`")
		add(limit.reservesByDefault, "`reserve`")
		add(limit.Release != nil, "`/v1/release`")
	}
}
