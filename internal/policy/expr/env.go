package expr

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/decls"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/parser"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
	"github.com/turnike/turnike/internal/policy/route"
)

const (
	// maxExpressionLength is in characters.
	maxExpressionLength = 16 << 10
	// maxTotalLength is the most that all of a policy's expressions may add up to, in bytes.
	maxTotalLength = 1 << 20
	// maxTypeDepth bounds the type checker's work, which grows faster than the depth of a type.
	maxTypeDepth = 8
)

// Stage is the moment at which an expression is evaluated. It decides which variables the expression can read.
type Stage uint8

// The stages. Each is a bit, so a Stage can also be a set of them.
const (
	// Shared is for values that belong to no one limit, such as lets.
	Shared Stage = 1 << iota
	// Limiting is while one limit is planned. It adds `route` and `hits`.
	Limiting
	// Rendering is while the headers and the body of a response are made. It adds `limit`, `wait` and `with`.
	Rendering
	// Settling is when the request has ended. It has `response` and `cost`, but the request itself is gone.
	Settling
	// Forwarding goes with Limiting, while the headers for the upstream are made. It adds `remaining`.
	Forwarding

	// resultStages are those at which the store has answered.
	resultStages = Rendering | Forwarding
	// requestStages are those at which the request is at hand, and limitStages those at which a limit is too.
	requestStages = Shared | Limiting | Rendering
	limitStages   = Limiting | Rendering
)

// Declarations are the names that a policy adds to the built-in ones. Its lets come later, through Env.Let.
type Declarations struct {
	// Tables are the directory's. Each is a map from an id to a row, as in keys[bearer].
	Tables []*directory.Table
	// Routes has all the policy's routes. Their captures are params.NAME.
	Routes *route.Table
	// Named are the named groups of routes. routes.NAME is true if the request matches one in the group.
	Named map[string][]*route.Route
	// Lets are the names of the lets that will come.
	Lets []string
	// Limits are the names of the policy's limits, read as remaining.NAME.
	Limits []string
	// Events are the names of the policy's events.
	Events []string
	// Attributes are those of all the policy's events, read as attributes.NAME.
	Attributes []Attribute
	// Identity has the parts that are read as identity.NAME.
	Identity []Identity
	// With are the keys of the values that limits hand to their refusals, read as with.KEY.
	With []string
	// BodyRoutes are the routes on which `body` can be read.
	BodyRoutes []*route.Route
	// MultipartRoutes are those of them on which a multipart body may pass unread.
	MultipartRoutes []*route.Route
	// LastKeyCounts is set if the upstream reads the last value of a key that a JSON object repeats.
	LastKeyCounts bool
	// WholeToken is set if the upstream never takes one word of Authorization's token for the whole.
	WholeToken bool
}

// Env compiles the expressions of one policy, and keeps account of what they read.
// Once the last expression is compiled it does not change, and is safe for concurrent use.
type Env struct {
	Declarations
	// Facts lists what the policy needs the proxy to send.
	Facts []model.Fact
	// ResponsePaths are the paths that expressions read in the response's body.
	ResponsePaths []string
	// EnforcesBody is set once an expression that reads the body is enforced.
	EnforcesBody bool
	// EnforcesMethod is set once an expression that looks for a constant in the method is enforced.
	EnforcesMethod bool
	// CanFail is set once an expression is compiled that some request could make fail.
	CanFail bool

	cel       *cel.Env
	variables map[string]variable
	// functions is cel.Functions(), which makes a copy each time.
	functions map[string]*decls.FunctionDecl

	// lets are in the order declared. letSlots counts those that are not constant, each of which a Frame caches.
	lets     []NamedLet
	letSlots int
	// sought has the constants that enforced tests of the path look for.
	sought map[soughtKey][]string
	// callers numbers the expressions that limits count per, by their canonical text. See Env.Caller.
	callers map[string]int
	// allUnsent caches nothingSent.
	allUnsent atomic.Pointer[Unsent]

	// loading is the frame in which constants are worked out. totalLength adds up the expressions so far.
	loading     Frame
	totalLength int

	credentialLookups []*credentialLookup
	callSites         []*CallSite
	mentions          mentions
	// jsonMembers has each key of a JSON object that an expression reads.
	jsonMembers map[jsonMember]bool
}

// baseEnv is the language without any policy's names. Of CEL's macros it keeps only has(), since the others are loops.
var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	options := append(library.Functions(),
		cel.OptionalTypes(),
		ext.Strings(),
		cel.CrossTypeNumericComparisons(true),
		cel.ClearMacros(),
		cel.Macros(parser.HasMacro),
		cel.ParserExpressionSizeLimit(maxExpressionLength),
	)
	return cel.NewEnv(options...)
})

// NewEnv returns the Env of a policy. The names of its tables must have passed CheckName.
func NewEnv(declarations Declarations) (*Env, error) {
	base, err := baseEnv()
	if err != nil {
		return nil, err
	}
	e := &Env{
		Declarations: declarations,
		variables:    allVariables(declarations),
		callers:      map[string]int{},
		mentions:     newMentions(),
		sought:       map[soughtKey][]string{},
		jsonMembers:  map[jsonMember]bool{},
	}

	options := []cel.EnvOption{cel.CustomTypeProvider(typeProvider{Provider: base.CELTypeProvider(), env: e})}
	for name, v := range e.variables {
		options = append(options, cel.Variable(name, v.typ))
	}
	for _, table := range e.Tables {
		// row.or(other) is the row if that is known, and otherwise the other.
		row := rowType(table)
		overload := cel.MemberOverload("row_or_"+table.Name, []*cel.Type{row, row}, row)
		options = append(options, cel.Function("or", overload))
	}
	e.cel, err = base.Extend(options...)
	if err != nil {
		return nil, err
	}
	e.functions = e.cel.Functions()
	return e, nil
}

// Compile compiles an expression for a stage. It must have one of the wanted types, if any are given.
// If it has mistakes, Compile returns nil and the problems. There are none if the cause was reported earlier.
func (e *Env) Compile(text string, stage Stage, want ...Type) (*Expr, []Problem) {
	if strings.TrimSpace(text) == "" {
		return nil, []Problem{{Cause: "the expression is empty", Hint: "write a value, or leave the key out"}}
	}
	if e.totalLength > maxTotalLength || e.loading.work.Exhausted() {
		return nil, nil // An earlier expression has reported it.
	}
	e.totalLength += len(text)
	if e.totalLength > maxTotalLength {
		cause := fmt.Sprintf("the policy's expressions add up to over %d MiB", maxTotalLength>>20)
		return nil, []Problem{{Cause: cause, Hint: "name what repeats with `let`, and keep lists in the directory"}}
	}
	checked, issues := e.cel.Compile(text)
	if issues.Err() != nil {
		return nil, e.problemsOf(text, issues)
	}

	c := &compiler{env: e, stage: stage, text: text, tree: checked.NativeRep()}
	compiled := c.compile(c.tree.Expr())
	if compiled == nil {
		return nil, c.problems
	}
	if len(want) > 0 && !compiled.isOneOf(want...) {
		return nil, []Problem{typeMismatch(compiled, want)}
	}

	compiled.Source = canonicalText(c.tree, c.tree.Expr())
	compiled.Meaning = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", compiled.Source, c.definitions)))
	compiled.Definition = compiled.Source
	if i := slices.IndexFunc(e.lets, func(let NamedLet) bool { return let.Name == compiled.Source }); i >= 0 {
		compiled.Meaning, compiled.Definition = e.lets[i].Value.Meaning, e.lets[i].Value.Definition
	}
	compiled.DependsOn = c.dependsOn
	e.ResponsePaths = sortedUnion(e.ResponsePaths, c.dependsOn.ResponsePaths)
	compiled.IsAddress = compiled.Is(Address)
	compiled.ResponseFacts = c.responseFacts
	compiled.Carried = c.carried
	compiled.Lets = c.lets
	compiled.Columns = c.columns
	compiled.onEnforce = c.onEnforce
	return withHeadAsGet(compiled), nil
}

// Source returns an expression's text with standard spacing and quotes, without compiling it.
// Text that does not parse is returned as it is.
func (e *Env) Source(text string) string {
	parsed, issues := e.cel.Parse(text)
	if issues.Err() != nil {
		return text
	}
	tree := parsed.NativeRep()
	return canonicalText(tree, tree.Expr())
}

// canonicalText writes a node of a tree with standard spacing and quotes.
func canonicalText(tree *ast.AST, node ast.Expr) string {
	text, _ := parser.Unparse(node, tree.SourceInfo()) // It fails only on loops, and the language has none.
	return text
}

// Need notes that the policy needs the proxy to send a fact.
// It returns the fact's index in Facts, for Frame.CheckSent.
func (e *Env) Need(kind model.FactKind, name string) int {
	fact := model.Fact{Kind: kind, Name: name}
	if i := slices.Index(e.Facts, fact); i >= 0 {
		return i
	}
	e.Facts = append(e.Facts, fact)
	return len(e.Facts) - 1
}

var (
	identifierPattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

	// celKeywords cannot be used even after a dot.
	celKeywords = []string{"in", "true", "false", "null"}
	// celReservedNames are CEL's reserved words, types and namespaces.
	celReservedNames = strings.Fields(`
		as break const continue else false for function if import in let loop namespace null package return true var
		void while bool bytes double dyn int list map null_type optional string strings type uint`)
)

// CheckField returns an error if a name cannot follow a dot in an expression.
func CheckField(name string) error {
	if !identifierPattern.MatchString(name) || slices.Contains(celKeywords, name) {
		return fmt.Errorf("`%s` cannot be used in expressions", name)
	}
	return nil
}

// CheckName returns an error if a table or a let cannot have a name.
func CheckName(name string) error {
	if slices.Contains(celReservedNames, name) || slices.Contains(builtInRoots(), name) {
		return fmt.Errorf("the name `%s` is built in", name)
	}
	return CheckField(name)
}

// Functions returns the functions and operators that expressions can call, by name.
func (e *Env) Functions() map[string]*decls.FunctionDecl { return e.functions }
