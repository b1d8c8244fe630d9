package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/policy/expr"
	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// PageText is what the author gives for the policy's public page.
type PageText struct {
	Title, Intro, Advice string
	// Words has what the page says in place of an expression, by that expression's Source.
	Words map[string]string
	Tiers []Tier
}

// Tier is a kind of caller whose allowances the page works out, by assuming that Parts[i] has the value Values[i].
// With a Table it stands for one tier for each row. Parts then has one more expression, whose value is that row.
type Tier struct {
	Name   string
	Parts  []*expr.Expr
	Values []string
	Table  *directory.Table
}

// declareTiers makes known the expressions whose values the tiers assume.
func (c *compiler) declareTiers() {
	for _, tier := range c.spec.Page.Tiers {
		for _, assumed := range tier.Assume {
			c.declareCaller(assumed.Key.Text())
		}
		c.declareCaller(tier.As.Text())
	}
}

func (c *compiler) compilePage() {
	spec := &c.spec.Page
	c.PageText = PageText{
		Title:  cmp.Or(spec.Title.Text(), "Rate limits"),
		Intro:  spec.Intro.Text(),
		Advice: spec.Advice.Text(),
		Words:  c.compileWords(spec.Words),
	}
	for i := range spec.Tiers {
		c.PageText.Tiers = append(c.PageText.Tiers, c.compileTier(&spec.Tiers[i]))
	}
}

func (c *compiler) compileWords(entries []yamlsrc.Entry[value]) map[string]string {
	// After another mistake, an expression may be missing only because it did not compile.
	allCompiled := !c.hasMistakes()
	words := map[string]string{}
	for _, entry := range entries {
		written := c.Env.Source(entry.Key.Text())
		words[written] = entry.Value.Text()
		if allCompiled && !c.expressionTexts[written] {
			suggestion := yamlsrc.Suggest(written, slices.Collect(maps.Keys(c.expressionTexts)))
			c.Errorf(entry.Key, "if it was edited, see that the words still hold; "+suggestion,
				"the policy has no such expression")
		}
	}
	return words
}

func (c *compiler) compileTier(spec *syntax.Tier) Tier {
	isNamed := spec.Name.Set() && !spec.Table.Set() && !spec.As.Set()
	isTable := !spec.Name.Set() && spec.Table.Set() && spec.As.Set()
	if !isNamed && !isTable {
		c.Errorf(spec.At, "give it `name` and `assume`, or `table` and `as`", "this is not one kind of tier")
	}

	tier := Tier{Name: spec.Name.Text(), Table: c.findPublicTable(spec.Table)}
	for _, assumed := range spec.Assume {
		tier.Parts = append(tier.Parts, c.expression(assumed.Key, expr.Shared))
		tier.Values = append(tier.Values, assumed.Value.Text())
	}
	if tier.Table != nil {
		tier.Parts = append(tier.Parts, c.expression(spec.As, expr.Shared, expr.Row))
	}
	return tier
}

// findPublicTable returns nil if the name is left out, or is that of no table.
func (c *compiler) findPublicTable(name value) *directory.Table {
	tables := map[string]*directory.Table{}
	for _, table := range c.directory.Tables {
		tables[table.Name] = table
	}
	table, ok := find(c, "table", name, tables)
	if ok && table.Secret {
		c.Errorf(name, "name a table of plans", "a secret table cannot be published")
	}
	return table
}
