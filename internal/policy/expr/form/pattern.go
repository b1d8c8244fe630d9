package form

import (
	"regexp/syntax"
	"slices"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// Stretch is a part of a pattern that matches only a few texts. Every match of the pattern has one of them.
type Stretch struct {
	// Function says where the text must stand: it is ==, startsWith, endsWith or contains.
	Function string
	Texts    []string
}

// RulesOut reports whether a value of this form can have none of a stretch's texts.
func (f *Form) RulesOut(stretch Stretch) bool {
	isAllowed := func(text string) bool { return f.Allows(stretch.Function, types.String(text)) }
	return !slices.ContainsFunc(stretch.Texts, isAllowed)
}

// maxTexts bounds the texts of one stretch.
const maxTexts = 64

// Stretches lists those of a pattern. For "^/a/.*[.](csv|xls)" they are "/a/" at the start, and ".csv" or ".xls".
func Stretches(pattern *syntax.Regexp) []Stretch {
	parts := []*syntax.Regexp{pattern}
	if pattern.Op == syntax.OpConcat {
		parts = pattern.Sub
	}

	var stretches []Stretch
	for start := 0; start < len(parts); {
		texts, count := leadingTexts(parts[start:])
		if count == 0 {
			start++
			continue
		}
		end := start + count
		atStart := start > 0 && parts[start-1].Op == syntax.OpBeginText
		atEnd := end < len(parts) && parts[end].Op == syntax.OpEndText
		if i := slices.Index(texts, "/"); i >= 0 && atEnd && len(stretches) > 0 {
			texts[i] = "…/" // Other text must come first, and "/" can end a path only if it is all of it.
		}
		stretches = append(stretches, Stretch{Function: functionFor(atStart, atEnd), Texts: texts})
		start = end
	}
	return stretches
}

func functionFor(atStart, atEnd bool) string {
	switch {
	case atStart && atEnd:
		return operators.Equals
	case atStart:
		return "startsWith"
	case atEnd:
		return "endsWith"
	default:
		return "contains"
	}
}

// leadingTexts joins as many of the first parts as match only a few texts. It returns those texts, and how many parts.
func leadingTexts(parts []*syntax.Regexp) (texts []string, count int) {
	texts = []string{""}
	for _, part := range parts {
		endings := textsOf(part)
		if endings == nil || len(texts)*len(endings) > maxTexts {
			break
		}
		var longer []string
		for _, text := range texts {
			for _, ending := range endings {
				longer = append(longer, text+ending)
			}
		}
		texts = longer
		count++
	}
	return texts, count
}

// textsOf lists all that a part of a pattern matches, or returns nil if that is not a short list of plain texts.
func textsOf(part *syntax.Regexp) []string {
	switch part.Op {
	case syntax.OpLiteral:
		if part.Flags&syntax.FoldCase == 0 {
			return []string{string(part.Rune)}
		}
	case syntax.OpCapture:
		return textsOf(part.Sub[0])
	case syntax.OpConcat:
		if texts, count := leadingTexts(part.Sub); count == len(part.Sub) {
			return texts
		}
	case syntax.OpAlternate:
		var texts []string
		for _, choice := range part.Sub {
			chosen := textsOf(choice)
			if chosen == nil {
				return nil
			}
			texts = append(texts, chosen...)
		}
		return texts
	}
	return nil
}
