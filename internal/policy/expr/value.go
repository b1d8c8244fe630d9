package expr

import (
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/turnike/turnike/internal/policy/expr/library"
)

// emptyString is what absent text reads as.
var emptyString ref.Val = types.String("")

func stringVal(text string) ref.Val {
	if text == "" {
		return emptyString
	}
	return types.String(text)
}

// describe writes a value for a person to read.
// Users' recordings hold hashes of its output (see CallSite.DescribeOperands), so that must not change.
func describe(value ref.Val) string {
	switch value := value.(type) {
	case *types.Err:
		return "(" + safeError(value).Error() + ")"
	case *types.Optional:
		if !value.HasValue() {
			return "(no value)"
		}
		return describe(value.GetValue())
	case types.String:
		return strconv.Quote(string(value))
	case library.Address:
		return value.String()
	case library.JSON:
		return value.Describe()
	case rowVal:
		return describeRow(value)
	default:
		return types.Format(value)
	}
}

// describeRow writes a row's id and the fields that are set, as in {id: "ada", quota: 5}.
func describeRow(row rowVal) string {
	if !row.row.Known() {
		return "(not in " + row.table.Name + ")"
	}
	names := []string{idField}
	for _, field := range row.table.Fields {
		names = append(names, field.Name)
	}

	var fields []string
	for _, name := range names {
		read := rowFieldReader(row.table, name)
		if value, present := read(row, nil); present {
			fields = append(fields, name+": "+describe(value))
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// stringsIn returns a value that is a string, or all the strings among a list's items or a map's keys, at any depth.
func stringsIn(value ref.Val) []string {
	if text, isText := value.(types.String); isText {
		return []string{string(text)}
	}
	var texts []string
	if iterable, isIterable := value.(traits.Iterable); isIterable {
		for items := iterable.Iterator(); items.HasNext() == types.True; {
			texts = append(texts, stringsIn(items.Next())...)
		}
	}
	return texts
}
