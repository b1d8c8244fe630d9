package expr

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/tidwall/gjson"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy/rawjson"
)

// Attribute is a value that an event can carry. A name has the same type in all of a policy's events.
type Attribute struct {
	Name string
	// Type is "string", "int", "double", "bool" or "json".
	Type string
}

// attributeVariable returns the variable for the attribute at an index of Declarations.Attributes.
func attributeVariable(index int, attribute Attribute) variable {
	input := inputTypes[attribute.Type]
	read := func(f *Frame) ref.Val {
		if index >= len(f.attributes) || f.attributes[index] == nil {
			return input.zero // The request is not an event, or the event lacks this attribute.
		}
		return f.attributes[index]
	}
	compile := func(c *compiler) *Expr {
		isCredential := model.IsCredentialName(attribute.Name)
		return c.readFrame(Origin{FromClient: true, Credential: isCredential, Keys: []string{attribute.Name}}, read)
	}
	return variable{typ: input.celType, stages: requestStages, compile: compile}
}

// ReadAttributes checks the attributes of f's event, and puts them in f. The event must have all the required ones,
// and may have the optional ones. A null counts as absent. An attribute named body, of type json, is also read as
// `body`.
func (e *Env) ReadAttributes(f *Frame, required, optional []string) error {
	event, raw := f.Request.Event, f.Request.Attributes
	object := gjson.Parse(raw)
	if raw != "" && (!object.IsObject() || !rawjson.Valid(raw)) {
		return model.BadInput("the attributes of %s must be a JSON object", event)
	}

	f.attributes = append(f.attributes, make([]ref.Val, len(e.Attributes))...)
	for key, value := range object.ForEach {
		name := key.Str
		if !slices.Contains(required, name) && !slices.Contains(optional, name) {
			known := strings.Join(slices.Concat(required, optional), ", ")
			return model.BadInput("%s has no attribute %.64q; it has: %s", event, name, known)
		}
		if value.Type == gjson.Null {
			continue
		}
		if err := e.setAttribute(f, name, value); err != nil {
			return err
		}
	}

	for _, name := range required {
		if f.attributes[e.attributeIndex(name)] == nil {
			return model.BadInput("%s needs the attribute %s", event, name)
		}
	}
	return nil
}

func (e *Env) setAttribute(f *Frame, name string, sent gjson.Result) error {
	index := e.attributeIndex(name)
	typeName := e.Attributes[index].Type
	value, ok := inputTypes[typeName].fromJSON(sent)
	if !ok {
		return model.BadInput("the attribute %s of %s must be of type %s", name, f.Request.Event, typeName)
	}

	f.attributes[index] = value
	if name == "body" && typeName == "json" {
		f.cachedBody = value
	}
	return nil
}

// AttributeText returns a string attribute of f's event, or "" if there is none. Call ReadAttributes first.
func (e *Env) AttributeText(f *Frame, name string) string {
	index := e.attributeIndex(name)
	if index < 0 {
		return ""
	}
	text, _ := f.attributes[index].(types.String)
	return string(text)
}

func (e *Env) attributeIndex(name string) int {
	return slices.IndexFunc(e.Attributes, func(attribute Attribute) bool { return attribute.Name == name })
}
