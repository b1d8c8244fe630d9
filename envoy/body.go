package envoy

import (
	_ "embed"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	delayv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/fault/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"

	"github.com/turnike/turnike/descriptors"
	"github.com/turnike/turnike/internal/model"
)

// bodyLua is copied into users' config, comments and all, so any change to the file changes that config.
//
//go:embed body.lua
var bodyLua string

// bodyBudgetLua is the part of the script that turns a flood of large bodies away.
//
//go:embed body_budget.lua
var bodyBudgetLua string

// anyMethod is the method of a route that matches every method.
const anyMethod = "*"

// bodyLuaPerRoute has a Lua filter put the body of each request on the wiring's body routes in dynamic metadata.
func (c *filterChain) bodyLuaPerRoute(needs *model.Needs, wiring *descriptors.Wiring) *luav3.LuaPerRoute {
	return luaPerRoute(bodyScript(needs, wiring, c.answerNamespace()))
}

// bodyScript returns the two Lua files, after the declarations of the settings that they read.
func bodyScript(needs *model.Needs, wiring *descriptors.Wiring, answerNamespace string) string {
	var script strings.Builder
	fmt.Fprintf(&script, "local routes = %s\n", luaRoutes(wiring.Names(model.FactBody)))
	fmt.Fprintf(&script, "local client_headers = %s\n", luaList(clientHeaders(wiring)))
	fmt.Fprintf(&script, "local shed_header = %q\n", shedHeader)
	fmt.Fprintf(&script, "local answer_namespace, status_key = %q, %q\n", answerNamespace, descriptors.StatusKey)
	fmt.Fprintf(&script, "local max_body, ignore_case, format_suffix, shadow = %d, %t, %t, %t\n",
		needs.MaxBody, needs.IgnoreCase, needs.FormatSuffix, needs.ShadowBodies)
	fmt.Fprintf(&script, "local namespace, key = %q, %q\n", descriptors.Namespace, descriptors.BodyKey)
	fmt.Fprintf(&script, "local mark_read, mark_too_large, mark_ambiguous = %q, %q, %q\n\n",
		descriptors.MarkRead, descriptors.MarkTooLarge, descriptors.MarkAmbiguous)
	script.WriteString(bodyBudgetLua)
	script.WriteString(bodyLua)
	return script.String()
}

// shedHeader marks a request for shedFilter. The Lua filter removes a client's own.
const shedHeader = "x-turnike-shed"

// shedFault answers 503 to the requests that the Lua filter has marked, after the delay that it chose.
func shedFault() *faultv3.HTTPFault {
	delay := &delayv3.FaultDelay_HeaderDelay_{HeaderDelay: new(delayv3.FaultDelay_HeaderDelay)}
	fault := unavailableFault(shedHeader)
	fault.Delay = &delayv3.FaultDelay{FaultDelaySecifier: delay, Percentage: always()}
	return fault
}

// clientHeaders returns the request headers that may tell two clients at one address apart.
func clientHeaders(wiring *descriptors.Wiring) []string {
	names := append([]string{"authorization"}, wiring.Names(model.FactHeader)...)
	for _, part := range wiring.Identity {
		names = append(names, part.Header)
	}
	return slices.DeleteFunc(sortedSet(names), func(name string) bool {
		return name == "" || strings.HasPrefix(name, "content-")
	})
}

// luaRoutes returns a Lua table with a list of paths under each method, such as {["POST"] = {{"orders", "*"}}}.
// A route is written as model.FactBody names it, such as "POST /orders/*/notes".
func luaRoutes(routes []string) string {
	pathsByMethod := map[string][]string{}
	for _, route := range routes {
		method, path, _ := strings.Cut(route, " ")
		pathsByMethod[method] = append(pathsByMethod[method], luaPath(path))
		if method == http.MethodGet { // A GET route includes HEAD.
			pathsByMethod[http.MethodHead] = append(pathsByMethod[http.MethodHead], luaPath(path))
		}
	}

	var table strings.Builder
	table.WriteString("{\n")
	for _, method := range slices.Sorted(maps.Keys(pathsByMethod)) {
		// The script looks at one list for a request, so each method's list includes the paths for any method.
		paths := sortedSet(slices.Concat(pathsByMethod[method], pathsByMethod[anyMethod]))
		fmt.Fprintf(&table, "  [%s] = {\n    %s,\n  },\n", luaString(method), strings.Join(paths, ",\n    "))
	}
	table.WriteString("}")
	return table.String()
}

// luaPath returns a Lua list of a path's segments.
func luaPath(path string) string {
	return luaList(strings.FieldsFunc(path, func(char rune) bool { return char == '/' }))
}

func luaList(texts []string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = luaString(text)
	}
	return "{" + strings.Join(literals, ", ") + "}"
}

// luaString returns a Lua string literal in printable ASCII. Any other byte becomes a decimal escape.
func luaString(text string) string {
	var literal strings.Builder
	literal.WriteByte('"')
	for _, char := range []byte(text) {
		if char < ' ' || char > '~' || char == '"' || char == '\\' {
			fmt.Fprintf(&literal, `\%03d`, char)
		} else {
			literal.WriteByte(char)
		}
	}
	literal.WriteByte('"')
	return literal.String()
}
