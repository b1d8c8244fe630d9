package expr

import (
	"math"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/model"
)

// Attribute is something that an event can carry. Its name has one type in all of a policy's events.
type Attribute struct{ Name, Type string }

// attributeTypes says, for each type, how a JSON value is read as it; nil means that it does not fit.
var attributeTypes = map[string]struct {
	typ  *types.Type
	zero ref.Val
	read func(gjson.Result) ref.Val
}{
	"string": {types.StringType, emptyText, func(v gjson.Result) ref.Val { return ifOnly(v.Type == gjson.String, text(v.Str)) }},
	"bool":   {types.BoolType, types.False, func(v gjson.Result) ref.Val { return ifOnly(v.IsBool(), types.Bool(v.Bool())) }},
	"double": {types.DoubleType, types.Double(0), func(v gjson.Result) ref.Val { return ifOnly(v.Type == gjson.Number, types.Double(v.Num)) }},
	"int": {types.IntType, types.IntZero, func(v gjson.Result) ref.Val {
		return ifOnly(v.Type == gjson.Number && v.Num == math.Trunc(v.Num), integer(v))
	}},
	// A string holds the JSON text as it was sent; any other value is that text itself.
	"json": {jsonType, jsonVal{}, func(v gjson.Result) ref.Val {
		if v.Type == gjson.String {
			return parseJSON(v.Str)
		}
		return jsonVal{raw: v.Raw}
	}},
}

func ifOnly(fits bool, v ref.Val) ref.Val {
	if fits {
		return v
	}
	return nil
}

// ReadAttributes puts an event's attributes in f. All the required ones must be there, and no others
// but the optional ones. An attribute named body, of type json, is also the event's body.
func (e *Env) ReadAttributes(f *Frame, required, optional []string) error {
	event, raw := f.Request.Event, f.Request.Attributes
	object := gjson.Parse(raw)
	if raw != "" && (!object.IsObject() || !ValidJSON(raw)) {
		return model.BadInput("the attributes of %s must be a JSON object", event)
	}
	f.attributes = append(f.attributes, make([]ref.Val, len(e.Attributes))...)
	for key, value := range object.ForEach {
		if !slices.Contains(required, key.Str) && !slices.Contains(optional, key.Str) {
			return model.BadInput("%s has no attribute %.64q; it has: %s", event, key.Str, strings.Join(slices.Concat(required, optional), ", "))
		}
		if value.Type == gjson.Null {
			continue
		}
		i := e.attribute(key.Str)
		if f.attributes[i] = attributeTypes[e.Attributes[i].Type].read(value); f.attributes[i] == nil {
			return model.BadInput("the attribute %s of %s must be of type %s", key.Str, event, e.Attributes[i].Type)
		}
		if _, isJSON := f.attributes[i].(jsonVal); isJSON && key.Str == "body" {
			f.body = f.attributes[i]
		}
	}
	for _, attribute := range required {
		if f.attributes[e.attribute(attribute)] == nil {
			return model.BadInput("%s needs the attribute %s", event, attribute)
		}
	}
	return nil
}

// AttributeText returns a string attribute of f's event, or "".
func (e *Env) AttributeText(f *Frame, attribute string) string {
	if i := e.attribute(attribute); i >= 0 {
		s, _ := f.attributes[i].(types.String)
		return string(s)
	}
	return ""
}

func (e *Env) attribute(attribute string) int {
	return slices.IndexFunc(e.Attributes, func(a Attribute) bool { return a.Name == attribute })
}
