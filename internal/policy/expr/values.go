package expr

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/directory"
)

const rowPrefix = "turnike.row."

var (
	addressType  = types.NewOpaqueType("turnike.address")
	jsonType     = types.NewObjectType("turnike.json")
	identityType = types.NewObjectType("turnike.identity")
	listType     = types.NewListType(types.StringType)
	// fieldTypes is indexed by directory.Type.
	fieldTypes = []*types.Type{types.StringType, types.IntType, types.DoubleType, types.BoolType, listType, types.StringType}
)

func rowType(t *directory.Table) *types.Type { return types.NewObjectType(rowPrefix + t.Name) }

func (e *Env) tableOf(typeName string) *directory.Table {
	if tableName, isRow := strings.CutPrefix(typeName, rowPrefix); isRow {
		return e.names[tableName].table
	}
	return nil
}

func fieldIndex(t *directory.Table, field string) int {
	return slices.IndexFunc(t.Fields, func(f directory.Field) bool { return f.Name == field })
}

// provider tells the type checker about rows, and that every field of a JSON value is one too.
type provider struct {
	types.Provider
	env *Env
}

func (p provider) FindStructType(typeName string) (*types.Type, bool) {
	if typeName == jsonType.TypeName() || typeName == identityType.TypeName() || p.env.tableOf(typeName) != nil {
		return types.NewTypeTypeWithParam(types.NewObjectType(typeName)), true
	}
	return nil, false
}

func (p provider) FindStructFieldType(typeName, field string) (*types.FieldType, bool) {
	if typeName == jsonType.TypeName() {
		return &types.FieldType{Type: jsonType}, true
	}
	if typeName == identityType.TypeName() {
		part, _ := p.env.identityPart(field) // The builder names one that is not declared.
		return &types.FieldType{Type: cmp.Or(attributeTypes[part.Type].typ, types.DynType)}, true
	}
	if t := p.env.tableOf(typeName); t != nil {
		if i := fieldIndex(t, field); i >= 0 {
			return &types.FieldType{Type: fieldTypes[t.Fields[i].Type]}, true
		}
		return &types.FieldType{Type: types.StringType}, field == "id"
	}
	return nil, false
}

// opaque is the part of ref.Val that our values do without.
type opaque struct{}

func (opaque) ConvertToNative(reflect.Type) (any, error) { return nil, errors.ErrUnsupported }
func (opaque) ConvertToType(ref.Type) ref.Val            { return types.NoSuchOverloadErr() }
func (opaque) Value() any                                { return nil }

type rowVal struct {
	opaque
	table *directory.Table
	row   directory.Row
}

func (v rowVal) Type() ref.Type              { return rowType(v.table) }
func (v rowVal) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(v)) }

// rowField returns a reader of one field. A row's id is a field too, unless the table declares its own.
func rowField(t *directory.Table, field string) func(ref.Val) (value ref.Val, set bool) {
	i := fieldIndex(t, field)
	misfit := types.WrapErr(UnknownError{"a live row of " + t.Name + " holds " + field + " as another type", "sync the table"})
	return func(container ref.Val) (ref.Val, bool) {
		v, _ := container.(rowVal)
		if i < 0 {
			return text(t.ID(v.row)), v.row.Known()
		} else if v.row.Misfit(i) {
			return misfit, true
		}
		switch t.Fields[i].Type {
		case directory.Int:
			return types.Int(v.row.Int(i)), v.row.Has(i)
		case directory.Double:
			return types.Double(v.row.Double(i)), v.row.Has(i)
		case directory.Bool:
			return types.Bool(v.row.Bool(i)), v.row.Has(i)
		case directory.List:
			return types.NewStringList(types.DefaultTypeAdapter, v.row.List(i)), v.row.Has(i)
		default:
			return text(v.row.Text(i)), v.row.Has(i)
		}
	}
}

// addressVal is an IP address with no zone that is not IPv4-mapped, or the zero one.
type addressVal struct {
	opaque
	addr netip.Addr
}

func address(a netip.Addr) ref.Val { return addressVal{addr: a.Unmap().WithZone("")} }

func (v addressVal) Type() ref.Type              { return addressType }
func (v addressVal) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(v)) }

func (v addressVal) String() string {
	if !v.addr.IsValid() {
		return ""
	}
	return v.addr.String()
}

// jsonVal is a JSON value as it was sent. With no text it is absent.
type jsonVal struct {
	opaque
	raw string
	// invalid is set for a body that is not JSON.
	invalid bool
}

var notJSON = types.NewErr("the body is not JSON")

// ValidJSON checks text without recursion, as gjson.Valid does not. More than 10,000 levels are invalid.
func ValidJSON(raw string) bool { return json.Valid([]byte(raw)) }

func parseJSON(raw string) ref.Val { return jsonVal{raw: raw, invalid: raw != "" && !ValidJSON(raw)} }

func (v jsonVal) Type() ref.Type              { return jsonType }
func (v jsonVal) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(v)) }

func (v jsonVal) parsed() gjson.Result {
	if v.invalid {
		return gjson.Result{}
	}
	return gjson.Parse(v.raw)
}

// jsonField returns a reader of one key of an object. Of two equal keys the last counts.
func jsonField(key string) func(ref.Val) (value ref.Val, set bool) {
	return func(container ref.Val) (ref.Val, bool) {
		var found jsonVal
		v, _ := container.(jsonVal)
		if v.invalid {
			return notJSON, true // A more lenient upstream may find the field all the same.
		}
		if object := v.parsed(); object.IsObject() {
			object.ForEach(func(k, value gjson.Result) bool {
				if k.Str == key {
					found.raw = value.Raw
				}
				return true
			})
		}
		return found, found.raw != ""
	}
}

func (v jsonVal) kind() string {
	switch parsed := v.parsed(); {
	case v.invalid:
		return "invalid"
	case v.raw == "":
		return "absent"
	case parsed.IsObject():
		return "object"
	case parsed.IsArray():
		return "list"
	case parsed.IsBool():
		return "bool"
	default:
		return strings.ToLower(parsed.Type.String())
	}
}

func (v jsonVal) count() (items int64) {
	if list := v.parsed(); list.IsArray() {
		list.ForEach(func(_, _ gjson.Result) bool { items++; return true })
	}
	return items
}
