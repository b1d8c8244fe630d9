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
	text := v.Text()
	if v.IsBool() {
		text = strings.ToLower(text) // YAML also has True and TRUE.
	}
	c.expressions[v] = c.expressionIn(v, text, 0, stage, want...)
	return c.expressions[v]
}

// expressionIn compiles text, which stands at a byte offset in v. It returns nil if the text is wrong.
func (c *compiler) expressionIn(v value, text string, offset int, stage expr.Stage, want ...expr.Type) *expr.Expr {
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
	if e != nil && c.enforcing {
		e.Enforce()
	}
}

// maxLets bounds the time to load a policy, since each let makes a new environment for cel-go.
const maxLets = 1000

func (c *compiler) compileLets() {
	c.Lets = map[string]string{}
	for _, let := range c.spec.Let {
		name := let.Key.Text()
		c.Lets[name] = let.Value.Text()
		compiled := c.expression(let.Value, expr.Shared)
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
	return template.Compiler{File: c.File, Expression: c.expressionIn}
}
