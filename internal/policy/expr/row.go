package expr

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/turnike/turnike/internal/directory"
	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/expr/library"
)

// idField reads a row's id, unless the table declares a field of that name.
const idField = "id"

// fieldTypes has the CEL type for each directory.Type.
var fieldTypes = [...]*types.Type{
	directory.String: types.StringType,
	directory.Int:    types.IntType,
	directory.Double: types.DoubleType,
	directory.Bool:   types.BoolType,
	directory.List:   stringListType,
	directory.Date:   types.StringType,
}

// rowVal is a row of the directory as a CEL value. For an id that the table lacks, row is the zero Row.
type rowVal struct {
	library.Opaque
	table *directory.Table
	row   directory.Row
	// missing is set if a look-up did not find the row.
	missing *MissingRow
}

func (v rowVal) Type() ref.Type { return rowType(v.table) }

func (v rowVal) Equal(other ref.Val) ref.Val {
	otherRow, _ := other.(rowVal)
	return types.Bool(v.table == otherRow.table && v.row == otherRow.row)
}

func rowType(table *directory.Table) *types.Type {
	return types.NewObjectType(rowTypePrefix + table.Name)
}

// tableOf returns the table whose rows have a CEL type, or nil if the type is not that of a row.
func (e *Env) tableOf(typeName string) *directory.Table {
	tableName, isRow := strings.CutPrefix(typeName, rowTypePrefix)
	if !isRow {
		return nil
	}
	return e.variables[tableName].table
}

// row compiles table[id].
func (c *compiler) row(table *directory.Table, id *Expr, mode accessMode) *Expr {
	if table.Secret && id.FromClient {
		lookup := &credentialLookup{table: table, credential: id}
		c.env.credentialLookups = append(c.env.credentialLookups, lookup)
		c.whenEnforced(func() { lookup.enforced = true })
	}
	if id.field.Table != nil && mode == asValue {
		c.dependsOn.addReference(Reference{From: id.field, To: table})
	}

	evalID := id.eval
	noID := ref.Val(rowVal{table: table, missing: newMissingRow(table, id.field, false)})
	unknownID := ref.Val(rowVal{table: table, missing: newMissingRow(table, id.field, id.field.Table != nil)})
	notLoaded := tableNotLoaded("the directory's table "+table.Name+" is not loaded", "see /readyz")
	return &Expr{Origin: Origin{Named: true}, eval: func(f *Frame) ref.Val {
		if f.trial != nil && f.trial.table == table {
			return mode.result(rowVal{table: table, row: f.trial.row}, true)
		}
		value, missingForID := f.evalApart(evalID)
		id, ok := value.(types.String)
		if !ok {
			return value // It is a failure.
		}
		if id != "" && !table.Loaded() || f.trial != nil && !table.HasArrived() {
			return notLoaded
		}

		row := findRow(f.Request, table, string(id))
		switch {
		case row.Known():
			return mode.result(rowVal{table: table, row: row}, true)
		case missingForID.IsDangling():
			// In plans[orgs[key.org].plan], it is the missing organization that an operator must hear of.
			return mode.result(rowVal{table: table, missing: missingForID}, false)
		case id == "":
			return mode.result(noID, false)
		default:
			return mode.result(unknownID, false)
		}
	}}
}

// findRow looks up an id that was read from a request. A secret table keeps its rows under the hash of their ids.
// So a redacted request, which has the hash in place of the credential, finds the same row.
func findRow(req *model.Request, table *directory.Table, id string) directory.Row {
	if table.Secret {
		if hash, isStandIn := req.SecretHash(id); isStandIn {
			return table.ByID(hash)
		}
	}
	return table.Find(id)
}

// fieldIndex returns the index of a declared field, or -1.
func fieldIndex(table *directory.Table, name string) int {
	return slices.IndexFunc(table.Fields, func(field directory.Field) bool { return field.Name == name })
}

// rowFieldReader returns the reader of one field of a table's rows. The field is a declared one, or idField.
func rowFieldReader(table *directory.Table, name string) memberReader {
	index := fieldIndex(table, name)
	if index < 0 {
		return func(container, _ ref.Val) (ref.Val, bool) {
			v, _ := container.(rowVal)
			return stringVal(table.ID(v.row)), v.row.Known()
		}
	}

	wrongType := tableNotLoaded("a live row of "+table.Name+" holds "+name+" as another type", "sync the table")
	return func(container, _ ref.Val) (ref.Val, bool) {
		v, _ := container.(rowVal)
		if v.row.Misfit(index) {
			return wrongType, true
		}
		return fieldValue(v.row, index, table.Fields[index].Type), v.row.Has(index)
	}
}

func fieldValue(row directory.Row, index int, typ directory.Type) ref.Val {
	switch typ {
	case directory.Int:
		return types.Int(row.Int(index))
	case directory.Double:
		return types.Double(row.Double(index))
	case directory.Bool:
		return types.Bool(row.Bool(index))
	case directory.List:
		return types.NewStringList(types.DefaultTypeAdapter, row.List(index))
	default:
		return stringVal(row.Text(index))
	}
}
