package planner

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/query"
	"github.com/turnike/turnike/internal/policy/rawjson"
	"github.com/turnike/turnike/internal/policy/route"
)

// This file finds requests that an upstream and Turnike may read differently: those that name a second method, as in
// X-HTTP-Method-Override, and those whose content type says that a JSON body is something else.

// methodOverrideChangesRoutes reports whether a request names another method, under which it would match other enforced
// routes. It also reports true if the request names too many methods to check.
func (p *plan) methodOverrideChangesRoutes() bool {
	if !p.policy.Needs().MethodOverrides {
		return false
	}
	req := p.frame.Request
	methods := route.OverridingMethods(req)
	for _, method := range methods {
		if !p.policy.Env.Routes.SameUnder(method, req.Path, &p.frame.Match) {
			return true
		}
	}
	return len(methods) > route.MaxOverrides
}

// isMislabelled reports whether a body is valid JSON, while an upstream that goes by the content type could find other
// keys in it. A body that is not JSON needs no such check, since an expression that reads a key of it fails.
func (p *plan) isMislabelled(contentType, body string) bool {
	isForm := model.MediaType(contentType) == "application/x-www-form-urlencoded"
	suspect := hasForeignCharset(contentType) || isForm && p.hasFormField(body)
	return suspect && rawjson.Valid(body)
}

// asciiCharsets are those in which ASCII text means what it says. In UTF-7, for one, "+AHQAbw-" is "to".
var asciiCharsets = []string{"utf-8", "utf8", "us-ascii", "ascii", "iso-8859-1", "latin1", "windows-1252"}

func hasForeignCharset(contentType string) bool {
	for parameter := range strings.SplitSeq(contentType, ";") {
		name, value, _ := strings.Cut(parameter, "=")
		if !strings.EqualFold(strings.TrimSpace(name), "charset") {
			continue
		}
		charset := strings.Trim(value, " \t\"")
		if !slices.ContainsFunc(asciiCharsets, func(known string) bool { return strings.EqualFold(known, charset) }) {
			return true
		}
	}
	return false
}

// hasFormField reports whether a body, read as a form, has a key that the policy reads, as {"a":"&to=1&"} has "to".
// A form's content type alone proves nothing, since `curl -d` sends JSON with that type.
func (p *plan) hasFormField(body string) bool {
	for pair := range strings.SplitSeq(body, "&") {
		key, _, hasValue := strings.Cut(pair, "=")
		if !hasValue {
			continue
		}
		name, _, _ := strings.Cut(query.Unescape(key), "[")
		if p.policy.Env.ReadsJSONKey(name) {
			return true
		}
	}
	return false
}
