package policy

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// CORS says how the policy treats the requests of web pages from other origins.
// Its conditions are expressions, so that Envoy sends and a recording keeps what they read.
type CORS struct {
	// AnyOrigin is set if the policy lists "*".
	AnyOrigin bool
	// FromOrigin holds for a request from one of the policy's origins.
	FromOrigin *expr.Expr
	// LikePreflight holds for a request that has the method and the headers of a preflight.
	LikePreflight *expr.Expr
	// PreflightRule is the built-in limit on preflights.
	PreflightRule Rule
	// Exposed lists the policy's headers, as the value of Access-Control-Expose-Headers.
	Exposed string
}

const (
	preflightLimitName = "cors_preflights"
	preflightLimitText = "{name: " + preflightLimitName + ", per: ip, allow: 1200/minute, headers: []}"

	preflightCondition = "method == 'OPTIONS' && headers['access-control-request-method'] != '' && " +
		"headers['content-length'] in ['', '0'] && headers['transfer-encoding'] == '' && " +
		"headers['" + model.BodyFollowsHeader + "'] == '' && headers['authorization'] == '' && headers['cookie'] == ''"
)

// declareCORS makes known what the limit on preflights counts per, as declareRules does for the others.
func (c *compiler) declareCORS() {
	if c.spec.CORS != nil {
		c.declareCaller("ip")
	}
}

// compileCORS comes after the rules, since it must know which credentials they read.
func (c *compiler) compileCORS() {
	spec := c.spec.CORS
	if spec == nil {
		return
	}
	if own := c.limitsByName[preflightLimitName]; own != nil {
		c.Errorf(own.At, "choose another name", "with `cors`, the limit `%s` is built in", preflightLimitName)
		return
	}
	if isEmptyList(spec.Origins) {
		c.Errorf(spec.At, "list at least one, or leave `cors` out", "`origins` is an empty list")
	}

	likePreflight := preflightCondition
	for _, credential := range c.Env.NamedCredentials() {
		likePreflight += " && " + credential + " == ''"
	}
	c.needs.Preflights = true
	c.CORS = &CORS{
		AnyOrigin:     slices.Contains(texts(spec.Origins), "*"),
		FromOrigin:    c.expressionIn(spec.At, c.originCondition(spec.Origins), expr.Shared, expr.Bool),
		LikePreflight: c.expressionIn(spec.At, likePreflight, expr.Shared, expr.Bool),
		PreflightRule: c.compilePreflightRule(),
	}
}

// originPattern matches an origin as browsers send it, except that its host may start with "*.".
var originPattern = regexp.MustCompile(
	`^[a-z][a-z0-9+.-]*://((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:[1-9][0-9]{0,4})?$`)

// originCondition returns an expression that holds for a request from one of the origins.
func (c *compiler) originCondition(origins []value) string {
	var exact, conditions []string
	for _, v := range origins {
		origin := withoutDefaultPort(strings.ToLower(v.Text()))
		switch {
		case origin == "*" && len(origins) > 1:
			c.Errorf(v, "remove it, or the others", "`*` stands for every origin, and so stands alone")
		case origin == "*":
			conditions = append(conditions, "headers.origin != ''")
		case !originPattern.MatchString(origin):
			c.Errorf(v, "write it like https://app.example.com or https://*.example.com, with no path",
				"`%s` is not an origin", v.Text())
		case strings.Contains(origin, "*"):
			pattern := "^" + strings.Replace(regexp.QuoteMeta(origin), `\*`, "[a-z0-9_.-]+", 1) + "$"
			conditions = append(conditions, "headers.origin.matches("+strconv.Quote(pattern)+")")
		default:
			exact = append(exact, strconv.Quote(origin))
		}
	}
	if len(exact) > 0 {
		conditions = append(conditions, "headers.origin in ["+strings.Join(exact, ", ")+"]")
	}
	if len(conditions) == 0 {
		return "false" // The mistake has been reported.
	}
	return strings.Join(conditions, " || ")
}

// withoutDefaultPort drops the port that browsers leave out.
func withoutDefaultPort(origin string) string {
	switch {
	case strings.HasPrefix(origin, "https:"):
		return strings.TrimSuffix(origin, ":443")
	case strings.HasPrefix(origin, "http:"):
		return strings.TrimSuffix(origin, ":80")
	default:
		return origin
	}
}

func (c *compiler) compilePreflightRule() Rule {
	var spec syntax.Rule
	file, document := yamlsrc.Parse("built-in", []byte(preflightLimitText))
	yamlsrc.Decode(file, document, &spec)
	spec.At = c.spec.CORS.At

	// A preflight does not say whose it is, so this limit need not count per the policy's `partition`.
	partition := c.Partition
	c.Partition = nil
	rule := c.compileRule(&spec, &block{settings: syntax.Settings{Outage: c.spec.Outage}, namesOptions: true})
	c.Partition = partition
	return rule
}

func namesOptions(routes []*route.Route) bool {
	return slices.ContainsFunc(routes, func(r *route.Route) bool { return r.Method == http.MethodOptions })
}

// MeetsPreflights reports whether a limit applies to the preflights of the policy's `cors` origins.
func (l *Limit) MeetsPreflights() bool {
	return l.Kind == Deny || l.Kind == Penalty || l.namesOptions || l.Primary != nil && l.Primary.MeetsPreflights()
}
