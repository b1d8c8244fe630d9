package expr

import (
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
	"github.com/turnike/turnike/internal/policy/route"
	"github.com/turnike/turnike/internal/policy/window"
)

// variable is a name that an expression can read, such as ip, headers, limit.remaining, a table or a let.
// Exactly one of compile, compileMember, table and broken is set.
type variable struct {
	typ *types.Type
	// stages are those at which the variable can be read.
	stages Stage

	// compile is set for a variable that is read whole. It is called for each mention, so only facts that the policy
	// mentions are asked of the proxy.
	compile func(*compiler) *Expr
	// compileMember is set for a variable that is read by a constant key, such as headers.
	// The key must be known when the policy is loaded, so that Envoy can be told to send that member.
	compileMember func(c *compiler, key string, mode accessMode) *Expr
	// table is set for a table of the directory, which is read by any key.
	table *directory.Table
	// broken is set for a let that did not compile.
	broken bool
}

func (v variable) isReadByKey() bool { return v.compileMember != nil || v.table != nil }

// The facts that have no name.
var (
	addressFact = model.Fact{Kind: model.FactAddress}
	methodFact  = model.Fact{Kind: model.FactMethod}
	hostFact    = model.Fact{Kind: model.FactHost}
	pathFact    = model.Fact{Kind: model.FactPath}
)

// builtInVariables returns the variables that every policy has. A new one goes here.
func builtInVariables() map[string]variable {
	str, integer, double := types.StringType, types.IntType, types.DoubleType
	return map[string]variable{
		"ip":     frameVariable(library.AddressType, requestStages, readIP, addressFact),
		"method": frameVariable(str, requestStages, readMethod, methodFact),
		"host":   frameVariable(str, requestStages, readHost, hostFact),
		"event":  frameVariable(str, requestStages, readEvent),
		"path":   {typ: str, stages: requestStages, compile: (*compiler).path},
		"body":   {typ: library.JSONType, stages: requestStages, compile: (*compiler).body},

		"auth.scheme":    headerVariable(str, "authorization", authScheme),
		"auth.token":     headerVariable(str, "authorization", authToken),
		"bearer":         headerVariable(str, "authorization", bearerToken),
		"content_length": {typ: integer, stages: requestStages, compile: (*compiler).contentLength},
		"content_type":   headerVariable(str, "content-type", contentType),

		"headers":  stringMapVariable(requestStages, (*compiler).requestHeader),
		"query":    stringMapVariable(requestStages, (*compiler).queryParameter),
		"params":   stringMapVariable(requestStages, (*compiler).capture),
		"entries":  stringMapVariable(requestStages, (*compiler).descriptorEntry),
		"identity": {typ: identityType, stages: requestStages, compileMember: (*compiler).identity},

		"route": {typ: str, stages: limitStages, compile: (*compiler).route},
		"hits":  frameVariable(integer, limitStages, readHits),

		"limit.name":        answerVariable(str, func(a *Subject) ref.Val { return stringVal(a.Limit.Name) }),
		"limit.allow":       answerVariable(integer, func(a *Subject) ref.Val { return types.Int(a.Limit.Allowance) }),
		"limit.remaining":   answerVariable(integer, func(a *Subject) ref.Val { return types.Int(a.Limit.Remaining) }),
		"limit.window":      answerVariable(integer, func(a *Subject) ref.Val { return wholeSeconds(a.Limit.Window) }),
		"limit.reset":       answerVariable(integer, func(a *Subject) ref.Val { return wholeSeconds(a.Limit.ResetAfter) }),
		"limit.reset_after": answerVariable(double, func(a *Subject) ref.Val { return exactSeconds(a.Limit.ResetAfter) }),
		"limit.reset_unix":  answerVariable(double, func(a *Subject) ref.Val { return exactSeconds(a.resetAt()) }),
		"limit.reset_at":    answerVariable(types.TimestampType, func(a *Subject) ref.Val { return timestamp(a.resetAt()) }),
		"wait.seconds":      answerVariable(integer, func(a *Subject) ref.Val { return wholeSeconds(a.Wait) }),
		"wait.exact":        answerVariable(double, func(a *Subject) ref.Val { return exactSeconds(a.Wait) }),

		"response.status":         frameVariable(integer, Settling, readStatus),
		"response.bytes_received": {typ: integer, stages: Settling, compile: (*compiler).bytesReceived},
		"response.duration":       {typ: integer, stages: Settling, compile: (*compiler).responseDuration},
		"response.grpc_status":    {typ: integer, stages: Settling, compile: (*compiler).grpcStatus},
		"response.body":           {typ: library.JSONType, stages: Settling, compile: (*compiler).responseBody},
		"response.headers":        stringMapVariable(Settling, (*compiler).responseHeader),
		"cost":                    frameVariable(integer, Settling, needingOutcome(readCost)),
	}
}

// builtInRoots lists what built-in names have before any dot. A table or a let cannot have such a name.
var builtInRoots = sync.OnceValue(func() []string {
	roots := []string{"routes", "attributes", "with", "turnike"} // The last is the namespace of our types.
	for name := range builtInVariables() {
		root, _, _ := strings.Cut(name, ".")
		roots = append(roots, root)
	}
	return roots
})

// allVariables returns the built-in variables and those that a policy declares.
func allVariables(declared Declarations) map[string]variable {
	variables := builtInVariables()
	// Unlike the other built-in names, a policy may use these for a let or a table of its own.
	if !slices.Contains(declared.Lets, "remaining") {
		variables["remaining"] = variable{typ: remainingType, stages: resultStages, compileMember: (*compiler).remaining}
	}
	if !slices.Contains(declared.Lets, "now") {
		variables["now"] = variable{typ: types.TimestampType, stages: requestStages, compile: (*compiler).now}
	}
	for _, table := range declared.Tables {
		variables[table.Name] = variable{
			typ:    types.NewMapType(types.StringType, rowType(table)),
			stages: requestStages,
			table:  table,
		}
	}
	for name, routes := range declared.Named {
		variables["routes."+name] = routeGroupVariable(routes)
	}
	for i, attribute := range declared.Attributes {
		variables["attributes."+attribute.Name] = attributeVariable(i, attribute)
	}
	for _, key := range declared.With {
		variables["with."+key] = answerVariable(types.StringType, func(a *Subject) ref.Val { return stringVal(a.With[key]) })
	}
	return variables
}

// frameVariable returns a variable that is read straight from the frame, and holds none of a client's text.
func frameVariable(typ *types.Type, stages Stage, read evalFunc, needs ...model.Fact) variable {
	return variable{
		typ:     typ,
		stages:  stages,
		compile: func(c *compiler) *Expr { return c.readFrame(Origin{}, read, needs...) },
	}
}

// answerVariable returns a variable that tells about a limit while a response is rendered.
func answerVariable(typ *types.Type, read func(*Subject) ref.Val) variable {
	return frameVariable(typ, Rendering, func(f *Frame) ref.Val { return read(&f.Subject) })
}

// headerVariable returns a variable that is parsed from one request header.
func headerVariable(typ *types.Type, header string, parse func(value string) ref.Val) variable {
	return variable{
		typ:     typ,
		stages:  requestStages,
		compile: func(c *compiler) *Expr { return c.readHeader(header, parse) },
	}
}

// stringMapVariable returns a variable whose members are strings. An empty one counts as not present.
func stringMapVariable(stages Stage, compileString func(c *compiler, key string) *Expr) variable {
	compileMember := func(c *compiler, key string, mode accessMode) *Expr {
		member := compileString(c, key)
		if member == nil || mode == asValue {
			return member
		}
		return unary(member, func(value ref.Val) ref.Val { return mode.result(value, value != emptyString) })
	}
	return variable{typ: stringMapType, stages: stages, compileMember: compileMember}
}

// routeGroupVariable returns a variable that is true if the request matches any of the routes.
func routeGroupVariable(routes []*route.Route) variable {
	matches := func(f *Frame) ref.Val { return types.Bool(f.Match.First(routes) != nil) }
	compile := func(c *compiler) *Expr {
		c.whenEnforced(func() { route.Enforce(routes) })
		return c.readFrame(Origin{}, matches, methodFact, pathFact)
	}
	return variable{typ: types.BoolType, stages: requestStages, compile: compile}
}

// readFrame compiles a read from the frame, and notes the facts that the proxy must send for it.
// The read fails if the proxy does not send them, and always fails in a frame that has no request (see Env.Assume).
func (c *compiler) readFrame(origin Origin, read evalFunc, needs ...model.Fact) *Expr {
	if len(needs) == 0 {
		return &Expr{Origin: origin, eval: func(f *Frame) ref.Val {
			if f.assumed != nil {
				return failUnavailable
			}
			return read(f)
		}}
	}

	facts := make([]int, len(needs))
	for i, fact := range needs {
		facts[i] = c.env.Need(fact.Kind, fact.Name)
	}
	return &Expr{Origin: origin, eval: func(f *Frame) ref.Val {
		if failure := f.unsent.first(facts...); failure != nil {
			return failure
		}
		return read(f)
	}}
}

// wholeSeconds rounds up.
func wholeSeconds(millis int64) ref.Val { return types.Int(model.Seconds(millis)) }

func exactSeconds(millis int64) ref.Val { return types.Double(float64(millis) / window.Second) }

func timestamp(unixMillis int64) ref.Val {
	return types.Timestamp{Time: time.UnixMilli(unixMillis).UTC()}
}

// now compiles the variable `now`.
func (c *compiler) now() *Expr {
	c.dependsOn.Now = true
	return &Expr{eval: func(f *Frame) ref.Val {
		if !f.hasNow {
			return failUnavailable
		}
		return timestamp(f.now)
	}}
}
