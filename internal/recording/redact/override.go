package redact

import (
	"net/http"
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/route"
)

var standardMethods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut,
	http.MethodPatch, http.MethodDelete, http.MethodOptions,
}

// withOverrides adds to a redacted target the other methods that a request names, in its query or its headers. So a
// request that was refused for them is refused in a replay too. A method that is not standard, and that the policy
// does not name, is written as OTHER.
func (r *redactor) withOverrides(target string, live *model.Request) string {
	methods := route.OverridingMethods(live)
	if len(methods) == 0 || !r.planner.Needs().MethodOverrides || r.env.ReadsQuery(model.MethodOverrideKey) {
		return target
	}
	for i, method := range methods {
		isNamed := r.env.Words()[method] || slices.Contains(r.env.Routes.Methods(), method)
		if !isNamed && !slices.Contains(standardMethods, method) {
			methods[i] = "OTHER"
		}
	}

	separator := "?"
	if strings.Contains(target, "?") {
		separator = "&"
	}
	return target + separator + model.MethodOverrideKey + "=" + strings.Join(methods, ",")
}
