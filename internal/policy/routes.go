package policy

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/route"
)

const defaultMaxBody = 256 << 10

// compileRoutes compiles the top-level `paths` and `routes`.
func (c *compiler) compileRoutes() {
	paths := c.spec.Paths
	c.routes = &route.Table{Prefix: c.compilePrefix(paths.Prefix)}
	if paths.IgnoreCase.Is(false) {
		c.routes.Case = route.CaseIgnored
	} else if paths.IgnoreCase.Set() {
		c.routes.Case = route.CaseMatters
	}
	if paths.FormatSuffix.Is(false) {
		c.routes.Suffix = route.SuffixIsFormat
	} else if paths.FormatSuffix.Set() {
		c.routes.Suffix = route.SuffixIsText
	}
	c.routes.NewlineIsText = paths.FinalNewline.Text() == "text"
	switch paths.EncodedSlash.Text() {
	case "slash":
		c.routes.Slash = route.SlashSeparates
	case "text":
		c.routes.Slash = route.SlashIsText
	}
	c.needs.IgnoreCase = c.routes.Case == route.CaseIgnored
	c.needs.FormatSuffix = c.routes.Suffix == route.SuffixIsFormat

	c.NamedRoutes = map[string]string{}
	for _, entry := range c.spec.Routes {
		name := c.fieldName(entry.Key)
		c.routesByName[name] = c.routeList(entry.Value)
		c.NamedRoutes[name] = RoutesText(c.routesByName[name])
	}
}

// RoutesText returns a text that is the same for two lists with the same routes, in any order.
func RoutesText(routes []*route.Route) string {
	var texts []string
	for _, r := range routes {
		texts = append(texts, r.Text)
	}
	return strings.Join(sortedSet(texts), ", ")
}

// compilePrefix returns the prefix of all routes, or "" if no route could start with it.
func (c *compiler) compilePrefix(v value) string {
	var scratch route.Table
	if _, err := scratch.Add("GET " + v.Text() + "/end"); err != nil {
		c.Errorf(v, "write it like /api/v1", "%v", err)
		return ""
	}
	return v.Text()
}

// routeList resolves routes that are named or written out.
func (c *compiler) routeList(list []value) []*route.Route {
	var routes []*route.Route
	for _, v := range list {
		if isWrittenOut := strings.ContainsAny(v.Text(), "/ "); isWrittenOut {
			routes = append(routes, c.addRoute(v)...)
		} else {
			named, _ := find(c, "route", v, c.routesByName)
			routes = append(routes, named...)
		}
	}
	return routes
}

// addRoute compiles a route that is written out. It returns one Route for each of its methods.
func (c *compiler) addRoute(v value) []*route.Route {
	routes, err := c.routes.Add(v.Text())
	if err != nil {
		c.Errorf(v, "write it like /prices/**, POST /invoices or GET|HEAD /invoices/{id}", "%v", err)
	}
	if prefix := c.routes.Prefix; pathStartsWith(v.Text(), prefix) {
		c.Errorf(v, "leave it out here, since it is put before every route", "the route repeats the prefix %s", prefix)
	}
	return routes
}

// pathStartsWith reports whether the path of a route, such as "GET /api/items", starts with the segments of prefix.
func pathStartsWith(routeText, prefix string) bool {
	prefix = strings.TrimSuffix(prefix, "/")
	return prefix != "" && strings.Contains(" "+routeText+"/", " "+prefix+"/")
}

// needRouteFacts asks the proxy for what routes are matched by.
func (c *compiler) needRouteFacts() []int {
	return []int{c.Env.Need(model.FactMethod, ""), c.Env.Need(model.FactPath, "")}
}

// compileBodies returns the routes whose bodies expressions can read.
func (c *compiler) compileBodies() []*route.Route {
	bodies := c.spec.Bodies
	if bodies == nil {
		return nil
	}
	c.needs.MaxBody = defaultMaxBody
	size, ok := parseSize(bodies.Max.Text())
	if ok && size >= 1 && size <= model.MaxStreamBody {
		c.needs.MaxBody = int(size)
	} else if bodies.Max.Set() {
		c.Errorf(bodies.Max, "write a size up to 32MiB", "`max` cannot be `%s`", bodies.Max.Text())
	}
	return c.routeList(bodies.Routes)
}

// compileMultipart returns the routes on which a multipart body may pass unread.
func (c *compiler) compileMultipart(bodyRoutes []*route.Route) []*route.Route {
	if c.spec.Bodies == nil {
		return nil
	}
	var allowed []*route.Route
	for _, v := range c.spec.Bodies.Multipart {
		routes := c.routeList([]value{v})
		hasBody := func(r *route.Route) bool { return slices.ContainsFunc(bodyRoutes, r.Overlaps) }
		if len(routes) > 0 && !slices.ContainsFunc(routes, hasBody) {
			c.Errorf(v, "list only routes that are among the `routes` of `bodies`", "no body is read on `%s`", v.Text())
		}
		allowed = append(allowed, routes...)
	}
	return allowed
}
