package policy

import (
	"slices"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/policy/expr"
)

// compileTables makes the policy's directory, with no rows yet.
func (c *compiler) compileTables() {
	var schemas []directory.Schema
	for _, table := range c.spec.Tables {
		schema := directory.Schema{Name: table.Key.Text(), Secret: table.Value.Secret.Is(false)}
		schema.Matched = map[string]bool{} // markMatched fills it.
		for _, field := range table.Value.Fields {
			schema.Fields = append(schema.Fields, directory.Field{Name: c.fieldName(field.Key), Type: fieldType(field.Value)})
		}
		if err := expr.CheckName(schema.Name); err != nil {
			c.refuseName(table.Key, err)
			continue
		}
		schemas = append(schemas, schema)
	}
	c.directory = directory.New(schemas)
}

// fieldType returns the type that v names. A wrong name has been refused already, and gives the first type.
func fieldType(v value) directory.Type {
	index := slices.Index(directory.TypeNames, v.Text())
	return directory.Type(max(index, 0))
}
