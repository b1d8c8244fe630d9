package policy

import (
	"reflect"
	"strconv"
	"strings"

	"github.com/turnike/turnike/internal/policy/syntax"
	"github.com/turnike/turnike/internal/yamlsrc"
)

// SchemaNode is the part of JSON Schema that the language needs.
type SchemaNode struct {
	Schema      string                 `json:"$schema,omitempty"`
	Ref         string                 `json:"$ref,omitempty"`
	Description string                 `json:"description,omitempty"`
	Type        []string               `json:"type,omitempty"`
	Enum        []any                  `json:"enum,omitempty"`
	Minimum     int                    `json:"minimum,omitzero"`
	Maximum     int                    `json:"maximum,omitzero"`
	AnyOf       []*SchemaNode          `json:"anyOf,omitempty"`
	Items       *SchemaNode            `json:"items,omitempty"`
	Properties  map[string]*SchemaNode `json:"properties,omitempty"`
	Required    []string               `json:"required,omitempty"`
	Others      any                    `json:"additionalProperties,omitzero"` // false, or a *SchemaNode
	Defs        map[string]*SchemaNode `json:"$defs,omitempty"`
}

// Schema derives the JSON Schema from the same tags that the decoder reads.
func Schema() *SchemaNode {
	root := &SchemaNode{Schema: "https://json-schema.org/draft/2020-12/schema", Description: "A Turnike policy.", Defs: map[string]*SchemaNode{}}
	root.Ref = root.of(reflect.TypeFor[syntax.Policy](), "").Ref
	return root
}

func (root *SchemaNode) of(t reflect.Type, is string) *SchemaNode {
	switch {
	case t == reflect.TypeFor[yamlsrc.Tree]():
		return &SchemaNode{}
	case t == reflect.TypeFor[value]():
		return scalarSchema(strings.Fields(is + " any"))
	case t.Kind() == reflect.Pointer:
		return root.of(t.Elem(), is)
	case t.Kind() == reflect.Slice && yamlsrc.IsMap(t):
		return &SchemaNode{Type: []string{"object"}, Others: root.of(t.Elem().Field(1).Type, is)}
	case t.Kind() == reflect.Slice:
		return &SchemaNode{AnyOf: []*SchemaNode{{Type: []string{"array"}, Items: root.of(t.Elem(), is)}, root.of(t.Elem(), is)}}
	}
	name := strings.ToLower(t.Name())
	if root.Defs[name] == nil {
		object := &SchemaNode{Type: []string{"object"}, Properties: map[string]*SchemaNode{}, Others: false}
		root.Defs[name] = object
		for _, field := range reflect.VisibleFields(t) {
			if key := field.Tag.Get("key"); key != "" {
				object.Properties[key] = root.of(field.Type, field.Tag.Get("is"))
				object.Properties[key].Description = field.Tag.Get("doc")
				if _, needed := field.Tag.Lookup("need"); needed {
					object.Required = append(object.Required, key)
				}
			}
		}
	}
	return &SchemaNode{Ref: "#/$defs/" + name}
}

func scalarSchema(is []string) *SchemaNode {
	node := &SchemaNode{}
	switch is[0] {
	case "bool":
		node.Type = []string{"boolean"}
	case "true":
		node.Enum = []any{true}
	case "int":
		node.Type = []string{"integer"}
		node.Minimum, _ = strconv.Atoi(is[1])
		node.Maximum, _ = strconv.Atoi(is[2])
	case "enum":
		for _, option := range is[1 : len(is)-1] {
			node.Enum = append(node.Enum, option)
		}
	default:
		node.Type = []string{"string", "number", "boolean"}
	}
	return node
}
