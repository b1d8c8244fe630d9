package expr

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"golang.org/x/net/http/httpguts"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/form"
	"github.com/turnike/turnike/internal/policy/expr/library"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// This file has the built-in variables that read the request. builtInVariables gives them their names.

func readIP(f *Frame) ref.Val     { return library.NewAddress(f.Request.Address) }
func readMethod(f *Frame) ref.Val { return stringVal(strings.ToUpper(f.Method)) }
func readHost(f *Frame) ref.Val   { return stringVal(model.CleanHost(f.Request.Host)) }
func readEvent(f *Frame) ref.Val  { return stringVal(f.Request.Event) }

// route compiles `route`, the route that selected the limit at hand.
func (c *compiler) route() *Expr {
	c.whenEnforced(c.env.Routes.EnforceRouteText)
	return c.readFrame(Origin{}, func(f *Frame) ref.Val {
		if f.Scope.Route == nil {
			return emptyString
		}
		return stringVal(f.Scope.Route.Text)
	})
}

func readHits(f *Frame) ref.Val {
	if f.Scope.Descriptor == nil {
		return types.IntOne
	}
	return types.Int(f.Scope.Descriptor.Hits)
}

// path compiles `path`, which is the path as routes see it: decoded, cleaned, and without the query.
func (c *compiler) path() *Expr {
	routes := c.env.Routes
	c.whenEnforced(routes.EnforceWholePath)

	read := func(f *Frame) ref.Val { return stringVal(routes.Path(&f.Match)) }
	return c.readFrame(Origin{FromClient: true, FromPath: true}, read, pathFact)
}

// capture compiles params.NAME, the segment that a route captures as {NAME}.
func (c *compiler) capture(name string) *Expr {
	routes := c.env.Routes
	if !slices.Contains(routes.Captures(), name) {
		return c.fail(yamlsrc.Suggest(name, routes.Captures()), "no route captures {%s}", name)
	}
	c.whenEnforced(func() { routes.EnforceCapture(name) })
	c.dependsOn.add(Dependencies{Captures: []string{name}})
	c.definitions = append(c.definitions, fmt.Sprint(routes.SegmentsBefore(name)))

	read := func(f *Frame) ref.Val { return stringVal(f.Match.Capture(f.Scope.Route, name)) }
	capture := c.readFrame(Origin{FromClient: true, FromPath: true}, read, methodFact, pathFact)
	capture.form = form.OfCapture(name, routes)
	return capture
}

// requestHeader compiles headers.NAME.
func (c *compiler) requestHeader(name string) *Expr {
	if !httpguts.ValidHeaderFieldName(name) {
		return c.invalidHeaderName(name)
	}
	name = strings.ToLower(name)
	if name == "host" {
		return c.fail("write `host`", "Envoy does not keep Host among the headers")
	}
	return c.readHeader(name, stringVal)
}

func (c *compiler) invalidHeaderName(name string) *Expr {
	return c.fail("`method`, `host` and `path` give the pseudo-headers", "`%s` is not a header name", name)
}

// readHeader compiles a value that is parsed from a request header. The name is in lower case.
func (c *compiler) readHeader(name string, parse func(value string) ref.Val) *Expr {
	origin := Origin{FromClient: true, Headers: []string{name}}
	read := func(f *Frame) ref.Val { return parse(f.Request.Headers.Get(name)) }
	return c.readFrame(origin, read, model.Fact{Kind: model.FactHeader, Name: name})
}

// splitAuthorization splits a value such as "Bearer abc" at its first white space.
func splitAuthorization(value string) (scheme, token string) {
	const whiteSpace = " \t"
	value = strings.Trim(value, whiteSpace)
	i := strings.IndexAny(value, whiteSpace)
	if i < 0 {
		return value, ""
	}
	return value[:i], strings.TrimLeft(value[i:], whiteSpace)
}

func authScheme(authorization string) ref.Val {
	scheme, _ := splitAuthorization(authorization)
	return stringVal(strings.ToLower(scheme))
}

func authToken(authorization string) ref.Val {
	_, token := splitAuthorization(authorization)
	return stringVal(token)
}

func bearerToken(authorization string) ref.Val {
	scheme, token := splitAuthorization(authorization)
	if !strings.EqualFold(scheme, "bearer") {
		return emptyString
	}
	return stringVal(token)
}

// contentLength compiles `content_length`.
func (c *compiler) contentLength() *Expr {
	c.dependsOn.ContentLength = true
	length := c.readHeader("content-length", contentLength)
	read := length.eval
	length.eval = func(f *Frame) ref.Val {
		value := read(f)
		if f.lengthFails && !isFailure(value) {
			return failNoLength
		}
		return value
	}
	return length
}

// ReadsLength reports whether the expression needs content_length for the request in f. For example,
// `routes.upload ? content_length : 1` needs it only on that route.
func (e *Expr) ReadsLength(f *Frame) bool {
	f.lengthFails = true
	f.ForgetLets()
	failed := e.eval(f) == failNoLength
	f.lengthFails = false
	f.ForgetLets()
	return failed
}

// contentLength gives 0 for what is not a number, and the largest int for a number that is too large.
func contentLength(value string) ref.Val {
	const positiveIntBits = 63
	length, _ := strconv.ParseUint(strings.TrimSpace(value), 10, positiveIntBits)
	return types.Int(length)
}

func contentType(value string) ref.Val { return stringVal(model.MediaType(value)) }

// descriptorEntry compiles entries.KEY.
func (c *compiler) descriptorEntry(key string) *Expr {
	c.env.mentions.entryKeys[key] = true
	c.dependsOn.Entries = true
	return c.readFrame(Origin{FromClient: true}, func(f *Frame) ref.Val { return stringVal(f.findEntry(key)) })
}

// findEntry looks in the descriptor that selected the limit at hand, and then in each of the request's descriptors.
func (f *Frame) findEntry(key string) string {
	if f.Scope.Descriptor != nil {
		if value, ok := f.Scope.Descriptor.Get(key); ok {
			return value
		}
	}
	for i := range f.Request.Descriptors {
		if value, ok := f.Request.Descriptors[i].Get(key); ok {
			return value
		}
	}
	return ""
}

// body compiles `body`.
func (c *compiler) body() *Expr {
	env, routes := c.env, c.env.BodyRoutes
	if len(routes) == 0 {
		return c.fail("list the routes under `bodies`", "no route's body is read")
	}
	c.whenEnforced(func() {
		env.EnforcesBody = true
		route.Enforce(routes)
		route.Enforce(env.MultipartRoutes)
	})

	// The body on each route is a fact of its own, and a request needs only that of the route which it matches.
	facts := make([]int, len(routes))
	for i, r := range routes {
		facts[i] = env.Need(model.FactBody, r.Pattern())
	}
	parse := func(f *Frame) ref.Val {
		if i := slices.Index(routes, f.Match.First(routes)); i >= 0 {
			if failure := f.unsent.first(facts[i]); failure != nil {
				return failure
			}
		}
		return library.NewJSON(f.Body)
	}

	read := func(f *Frame) ref.Val {
		if f.cachedBody == nil {
			f.cachedBody = parse(f)
		}
		return f.cachedBody
	}
	return c.readFrame(Origin{FromClient: true}, read, methodFact, pathFact)
}
