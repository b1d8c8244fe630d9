package policy

import (
	"slices"
	"strings"

	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/policy/template"
)

// callerTypes are the types that a limit can count per.
var callerTypes = []expr.Type{expr.String, expr.Int, expr.Address, expr.Row, expr.Bool, expr.Optional}

// expression compiles a value whose whole text is an expression. It returns nil if the value is left out or wrong.
func (c *compiler) expression(v value, stage expr.Stage, want ...expr.Type) *expr.Expr {
	if !v.Sound() {
		return nil
	}
	if compiled, done := c.expressions[v]; done {
		c.markEnforced(compiled)
		return compiled
	}
	c.expressions[v] = c.expressionIn(v, expressionText(v), stage, want...)
	return c.expressions[v]
}

func expressionText(v value) string {
	if v.IsBool() {
		return strings.ToLower(v.Text()) // YAML also has True and TRUE.
	}
	return v.Text()
}

// expressionIn compiles text that comes from v, or stands for it. It returns nil if the text is wrong.
func (c *compiler) expressionIn(v value, text string, stage expr.Stage, want ...expr.Type) *expr.Expr {
	if !c.ForbidLookalikes(v) {
		return nil
	}
	compiled := c.shownExpressionIn(v, text, 0, stage, want...)
	c.markMatched(compiled)
	return compiled
}

// markMatched notes that the lets and the fields that e reads are matched with requests, and not only shown.
// They may then have no character that only looks like another.
func (c *compiler) markMatched(e *expr.Expr) {
	if e == nil {
		return
	}
	for _, column := range e.Columns {
		column.Table.Matched[column.Field] = true
	}
	for _, name := range e.Lets {
		let, found := c.shownLets[name]
		if found {
			delete(c.shownLets, name)
			c.ForbidLookalikes(let.at)
			c.markMatched(let.compiled)
		}
	}
}

// shownLet is a let that no limit has yet been found to decide by.
type shownLet struct {
	at       value
	compiled *expr.Expr
}

// shownExpression is expression for a value that is only shown or passed on, and so may hold any character.
func (c *compiler) shownExpression(v value, stage expr.Stage, want ...expr.Type) *expr.Expr {
	if !v.Sound() {
		return nil
	}
	return c.shownExpressionIn(v, expressionText(v), 0, stage, want...)
}

// shownExpressionIn is shownExpression for text that stands at a byte offset in v.
func (c *compiler) shownExpressionIn(v value, text string, offset int, stage expr.Stage, want ...expr.Type) *expr.Expr {
	compiled, problems := c.Env.Compile(text, stage, want...)
	for _, problem := range problems {
		c.ErrorIn(v, offset+problem.Offset, problem.Hint, problem.Cause)
	}
	if compiled != nil {
		c.expressionTexts[compiled.Source] = true
		c.markEnforced(compiled)
	}
	return compiled
}

func (c *compiler) markEnforced(e *expr.Expr) {
	if e == nil || !c.enforcing {
		return
	}
	e.Enforce()
	if e.DependsOn.CanBeAmbiguous {
		c.guardedExprs = append(c.guardedExprs, e)
	}
}

// maxLets bounds the time to load a policy, since each let makes a new environment for cel-go.
const maxLets = 1000

func (c *compiler) compileLets() {
	c.Lets = map[string]string{}
	c.shownLets = map[string]shownLet{}
	for _, let := range c.spec.Let {
		name := let.Key.Text()
		c.Lets[name] = let.Value.Text()
		compiled := c.shownExpression(let.Value, expr.Shared)
		c.shownLets[name] = shownLet{at: let.Value, compiled: compiled}
		err := expr.CheckName(name)
		if err == nil {
			err = c.Env.Let(name, compiled)
		}
		if err != nil {
			c.refuseName(let.Key, err)
		}
	}
}

// declareRules makes known, before any expression is compiled, every route's captures and all that limits count per.
func (c *compiler) declareRules(rules []syntax.Rule) {
	for i := range rules {
		rule := &rules[i]
		c.routeList(rule.Route)
		for _, per := range rule.Per {
			c.declareCaller(per.Text())
		}
		for _, entry := range rule.Descriptor {
			c.declareCaller(callerOfEntry(entry.Text()))
		}
		c.declareRules(rule.Inner())
	}
}

// declareCaller lets an operator give an expression's value directly, as in `usage show alice`.
// If the expression is the name of a let, the same value stands for the let's own expression.
func (c *compiler) declareCaller(text string) {
	caller := c.Env.Caller(text)
	for _, let := range c.spec.Let {
		if let.Key.Text() == strings.TrimSpace(text) {
			c.Env.SameCaller(let.Value.Text(), caller)
		}
	}
}

// withKeys lists the keys under `with`, in rules and in all below them.
func (c *compiler) withKeys(rules []syntax.Rule) []string {
	var keys []string
	for i := range rules {
		for _, entry := range rules[i].With {
			keys = append(keys, c.fieldName(entry.Key))
		}
		keys = append(keys, c.withKeys(rules[i].Inner())...)
	}
	return keys
}

// limitNames lists the names of the limits, in rules and in all below them.
func limitNames(rules []syntax.Rule) []string {
	var names []string
	for i := range rules {
		if rules[i].Name.Set() {
			names = append(names, rules[i].Name.Text())
		}
		names = append(names, limitNames(rules[i].Inner())...)
	}
	return names
}

// indexOfExpression returns the place of the first expression in a list that is written as wanted is, or -1.
func indexOfExpression(list []*expr.Expr, wanted *expr.Expr) int {
	return slices.IndexFunc(list, func(e *expr.Expr) bool { return e.Source == wanted.Source })
}

func (c *compiler) templates() template.Compiler {
	return template.Compiler{File: c.File, Expression: c.shownExpressionIn}
}
