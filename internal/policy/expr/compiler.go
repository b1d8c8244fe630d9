package expr

import (
	"fmt"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/policy/expr/form"
)

// compiler turns the type-checked syntax tree of one expression into closures.
//
// Each node becomes an Expr whose closure calls those of the node's operands. A method that finds a mistake adds it to
// problems and returns nil, and so does, without adding another, each method that then gets that nil.
type compiler struct {
	env   *Env
	stage Stage
	text  string
	tree  *ast.AST

	// current is the node at which fail reports a problem.
	current  ast.Expr
	problems []Problem

	// The rest is gathered from all nodes, for the finished Expr.
	responseFacts []int
	carried       Carried
	lets          []string
	columns       []Column
	dependsOn     Dependencies
	onEnforce     []func()
	// definitions says what each let, capture and part of the identity that is mentioned stands for. See Expr.Meaning.
	definitions []string
}

// fail reports a problem at the current node, and returns nil for the caller to return.
func (c *compiler) fail(hint, causeFormat string, args ...any) *Expr {
	location := c.tree.SourceInfo().GetStartLocation(c.current.ID())
	c.problems = append(c.problems, Problem{
		Offset: byteOffset(c.text, location),
		Cause:  fmt.Sprintf(causeFormat, args...),
		Hint:   hint,
	})
	return nil
}

// whenEnforced adds to what Expr.Enforce does for the expression that is being compiled.
func (c *compiler) whenEnforced(action func()) { c.onEnforce = append(c.onEnforce, action) }

func (c *compiler) typeOf(node ast.Expr) *types.Type { return c.tree.GetType(node.ID()) }

// compile compiles a node and all below it. The result is a new Expr with its type set, which the caller may change.
func (c *compiler) compile(node ast.Expr) *Expr {
	untyped := c.compileByKind(node)
	if untyped == nil {
		return nil
	}
	compiled := untyped.withType(c.typeOf(node))

	if !hasSingleType(compiled) {
		c.current = node
		return c.fail("give the items of a list or a map one type, and do without null and dyn()",
			"this value has no single type")
	}
	if depthOf(compiled.typ) > maxTypeDepth {
		c.current = node
		return c.fail("nest fewer of them", "this value has over %d levels of lists, maps and optionals", maxTypeDepth)
	}
	if compiled.typ.Kind() == types.BoolKind {
		compiled.Origin = Origin{} // A bool cannot hold a credential.
	}
	c.allowAssuming(node, compiled)
	return compiled
}

// hasSingleType reports whether an expression's type is known when it is compiled, as the closures rely on.
func hasSingleType(e *Expr) bool {
	if e.typ.Kind() == types.NullTypeKind {
		return false
	}
	return valueType(e.typ).Kind() != types.DynKind || e.constant == types.OptionalNone
}

func (c *compiler) compileByKind(node ast.Expr) *Expr {
	c.current = node
	switch node.Kind() {
	case ast.LiteralKind:
		return c.literal(node.AsLiteral())
	case ast.IdentKind:
		return c.identifier(node)
	case ast.SelectKind:
		return c.selection(node)
	case ast.ListKind:
		return c.listLiteral(node)
	case ast.MapKind:
		return c.mapLiteral(node)
	case ast.CallKind:
		return c.call(node)
	default:
		return c.unsupported()
	}
}

func (c *compiler) unsupported() *Expr {
	return c.fail("use plain values, lists, maps, operators and functions", "a policy cannot use this part of CEL")
}

func (c *compiler) literal(value ref.Val) *Expr {
	if text, ok := value.(types.String); ok {
		c.env.mentions.strings[string(text)] = true
	}
	return constant(value)
}

// identifier compiles a variable that stands alone. For one that is read by key, such as headers, see member.
func (c *compiler) identifier(node ast.Expr) *Expr {
	v, ok := c.resolve(node)
	if !ok {
		return nil
	}
	if v.isReadByKey() {
		name := node.AsIdent()
		return c.fail("write "+name+"['…']", "`%s` is read one key at a time", name)
	}
	compiled := v.compile(c)
	if compiled == nil {
		return nil
	}
	if known := form.OfVariable(node.AsIdent(), c.env.Events, c.env.Routes); known != nil {
		compiled.form = known
	}
	if node.AsIdent() == "bearer" || node.AsIdent() == "auth.token" {
		compiled.Credential = true
	}
	if node.AsIdent() == "method" {
		compiled.FromMethod = true
	}
	if slices.Contains(unboundedFacts, node.AsIdent()) {
		compiled.Unbounded = true
	}
	return compiled
}

// stageHints tells where a variable can be read, by the variable's stages.
var stageHints = map[Stage]string{
	requestStages: "`refund`, `charge`, `restart` and `release` see only `response`, `cost`, " +
		"and lets that are numbers or conditions; put this in such a `let`",
	limitStages:  "use it in a limit itself",
	Rendering:    "it is known in refusals and header sets",
	resultStages: "it is known in `upstream` headers, refusals and header sets",
	Settling:     "it is known in `refund`, `charge`, `restart` and `release`",
}

// resolve finds the variable that an identifier names, and checks that it can be read at this stage.
func (c *compiler) resolve(node ast.Expr) (v variable, ok bool) {
	c.current = node
	name := node.AsIdent()

	v, ok = c.env.variables[name]
	if !ok {
		// The type checker has accepted the name, and the only other names that it knows are those of types.
		c.fail("use a fact, a table or a let", "`%s` is a type, not a value", name)
		return variable{}, false
	}
	if v.stages&c.stage == 0 {
		c.fail(stageHints[v.stages], "`%s` is not known here", name)
		return variable{}, false
	}
	return v, !v.broken
}

func (c *compiler) listLiteral(node ast.Expr) *Expr {
	list := node.AsList()
	if len(list.OptionalIndices()) > 0 {
		return c.unsupported()
	}
	items, ok := c.compileOperands(node, list.Elements())
	if !ok {
		return nil
	}
	built := variadic(c.metered(items...), newList)
	for _, item := range items {
		built.literalItems = append(built.literalItems, item.constant)
	}
	return c.foldConstants(built, items)
}

func newList(items ...ref.Val) ref.Val { return types.NewRefValList(types.DefaultTypeAdapter, items) }

func (c *compiler) mapLiteral(node ast.Expr) *Expr {
	var keysAndValues []ast.Expr
	for _, entry := range node.AsMap().Entries() {
		entry := entry.AsMapEntry()
		key := entry.Key()
		if key.Kind() != ast.LiteralKind || key.AsLiteral().Type() == types.BytesType || entry.IsOptional() {
			return c.fail("write each key as a plain string or number", "a map's keys must be constants")
		}
		keysAndValues = append(keysAndValues, key, entry.Value())
	}

	operands, ok := c.compileOperands(node, keysAndValues)
	if !ok {
		return nil
	}
	built := variadic(c.metered(operands...), newMap)
	for pair := range slices.Chunk(operands, 2) {
		built.literalItems = append(built.literalItems, pair[0].constant)
	}
	return c.foldConstants(built, operands)
}

func newMap(keysAndValues ...ref.Val) ref.Val {
	entries := map[ref.Val]ref.Val{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		entries[pair[0]] = pair[1]
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, entries)
}

// compileOperands compiles the operands of a parent node. It goes on after a mistake, so that each is reported.
func (c *compiler) compileOperands(parent ast.Expr, nodes []ast.Expr) (operands []*Expr, ok bool) {
	for _, node := range nodes {
		operands = append(operands, c.compile(node))
	}
	c.current = parent
	return operands, !slices.Contains(operands, nil)
}

// foldConstants evaluates an operation now if all its operands are constants. If that fails, it is a mistake.
func (c *compiler) foldConstants(operation *Expr, operands []*Expr) *Expr {
	if operation == nil || !allConstant(operands) {
		return operation
	}
	value := operation.eval(&c.env.loading)
	if isFailure(value) {
		return c.fail("correct the constants", "this always fails: %v", value)
	}
	return constant(value)
}

func allConstant(operands []*Expr) bool {
	return !slices.ContainsFunc(operands, func(operand *Expr) bool { return !operand.Constant() })
}
