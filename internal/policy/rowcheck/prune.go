package rowcheck

import (
	"fmt"
	"slices"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/expr"
)

// entry is a rule, with what a walk needs to know of its place in the policy.
type entry struct {
	*policy.Rule
	// inner is what is left of the rule's own block.
	inner []entry
	// inFirst is set for an entry of a `first` block.
	inFirst bool
	// hasFallback is set if a later entry of a `first` block around the rule could decide in its place.
	hasFallback bool
}

func (e entry) denies() bool { return e.Limit != nil && e.Limit.Kind == policy.Deny }

// expressions returns all that a walk evaluates for the entry itself. Some may be nil.
func (e entry) expressions() []*expr.Expr {
	when := []*expr.Expr{e.When}
	if e.Limit == nil {
		return when
	}
	return slices.Concat(when, e.Limit.Per, numbersOf(e.Limit))
}

// signature is the same for two limits of a block if every row fares alike in them, as when they differ only in
// their routes and constant allowances.
func (e entry) signature() string {
	parts := []any{e.Limit.Kind, e.hasFallback}
	for _, expression := range e.expressions() {
		number, isConstant := expression.ConstantNumber()
		switch {
		case expression == nil:
			parts = append(parts, nil)
		case isConstant:
			parts = append(parts, number == 0)
		default:
			parts = append(parts, expression.Meaning)
		}
	}
	return fmt.Sprintln(parts...)
}

// pruner leaves out the rules that cannot change what a walk finds in the rows of one table.
type pruner struct {
	table *directory.Table
	// references collects those from the table that any rule follows.
	references map[expr.Reference]bool
}

// prune returns the rules of a block that can find a mistake, or keep another rule from finding one.
func (p *pruner) prune(list *policy.RuleList, hasFallback bool) []entry {
	var kept []entry
	signatures := map[string]bool{}
	for i := range list.Rules {
		rule := entry{Rule: &list.Rules[i], inFirst: list.First}
		rule.hasFallback = hasFallback || list.First && i < len(list.Rules)-1
		if rule.Limit == nil {
			rule.inner = p.prune(&rule.Inner, rule.hasFallback)
		}

		follows := p.collectReferences(rule)
		canExcuse := rule.When != nil && (rule.inFirst || rule.denies())
		if !follows && !canExcuse && len(rule.inner) == 0 {
			continue
		}
		if rule.Limit != nil {
			signature := rule.signature()
			if signatures[signature] {
				continue
			}
			signatures[signature] = true
		}
		kept = append(kept, rule)
	}
	return kept
}

// collectReferences notes the references from the table that a rule itself follows, and reports whether it has any.
func (p *pruner) collectReferences(rule entry) (found bool) {
	for _, expression := range rule.expressions() {
		if expression == nil {
			continue
		}
		for _, reference := range expression.DependsOn.References {
			if reference.From.Table == p.table {
				p.references[reference] = true
				found = true
			}
		}
	}
	return found
}
