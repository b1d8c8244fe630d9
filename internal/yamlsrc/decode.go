package yamlsrc

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
)

// Decode fills the struct that out points to, and records in f whatever does not fit it.
//
// Each Go type takes one form of YAML:
//
//   - A struct takes a map, with the keys in its fields' `key` tags. A key whose field has a `need` tag must be
//     there, and its `doc` tag is the hint if it is not. A field named At gets the map itself.
//   - A pointer takes what it points to. It is nil if its key is left out.
//   - A slice of Entry takes a map. Any other slice takes a list, or one bare item. It is nil only if its key is
//     left out.
//   - A Value takes a scalar, which an `is` tag may narrow to "bool", "true", "int MIN MAX" or "enum A B…".
//   - A Tree takes anything.
func Decode[T any](f *File, v Value, out *T) { DecodeAs(f, v, "the file", out) }

// DecodeAs is Decode for a part of a file. Mistakes call that part by the given name.
func DecodeAs[T any](f *File, v Value, name string, out *T) {
	f.decode(v.node, reflect.ValueOf(out).Elem(), expectation{name: name})
}

// IsMap reports whether Decode reads a slice type from a map, which it does for a slice of Entry.
func IsMap(slice reflect.Type) bool { return strings.HasPrefix(slice.Elem().Name(), "Entry[") }

// expectation is what the decoder knows of a value from the place that it is in.
type expectation struct {
	// name is what mistakes call the value.
	name string
	// is holds the `is` tag of the field, which narrows each scalar in it.
	is string
}

func (f *File) decode(n *yaml.Node, out reflect.Value, want expectation) {
	switch target := out.Addr().Interface().(type) {
	case *Tree:
		target.node = n
		return
	case *Value:
		target.node = n
		if !f.checkScalar(Value{n}, want) {
			target.node = brokenAt(n)
		}
		return
	}

	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	switch {
	case out.Kind() == reflect.Struct:
		f.decodeStruct(f.asMap(n, want.name), out, want.name)
	case IsMap(out.Type()):
		f.decodeEntries(f.asMap(n, want.name), out, want.is)
	default:
		f.decodeList(n, out, want)
	}
}

// asMap returns n if it is a map, or null, which reads as an empty map. Anything else is a mistake.
func (f *File) asMap(n *yaml.Node, name string) *yaml.Node {
	if kind := (Node{n}).Kind(); kind == Map || kind == Null {
		return n
	}
	f.Errorf(Value{n}, "write it as key: value pairs", "%s needs a map here", name)
	return brokenAt(n)
}

func (f *File) decodeList(n *yaml.Node, out reflect.Value, want expectation) {
	items := Node{n}.oneOrMany()
	out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
	for i, item := range items {
		f.decode(item.written, out.Index(i), want)
	}
}

func (f *File) decodeEntries(mapping *yaml.Node, out reflect.Value, is string) {
	out.Set(reflect.MakeSlice(out.Type(), 0, len(mapping.Content)/2))
	for key, value := range (Node{mapping}).WrittenPairs() {
		entry := reflect.New(out.Type().Elem()).Elem()
		f.decode(key.written, entry.FieldByName("Key"), expectation{name: "a key"})
		f.decode(value.written, entry.FieldByName("Value"), expectation{name: quoted(key.Text()), is: is})
		out.Set(reflect.Append(out, entry))
	}
}

func (f *File) decodeStruct(mapping *yaml.Node, out reflect.Value, name string) {
	if at := out.FieldByName("At"); at.IsValid() {
		at.Set(reflect.ValueOf(Value{mapping}))
	}

	form := formOf(out.Type())
	// mentioned has the keys that are given, and those that a misspelt key was probably meant to be.
	mentioned := map[string]bool{}
	for key, value := range (Node{mapping}).WrittenPairs() {
		field, known := form.fields[key.Text()]
		if !known {
			meant := f.unknownKey(mapping, Pair{Key: key, Value: value}, form.keys, name)
			mentioned[meant] = true
			continue
		}
		mentioned[key.Text()] = true
		want := expectation{name: quoted(key.Text()), is: field.Tag.Get("is")}
		f.decode(value.written, out.FieldByIndex(field.Index), want)
	}

	for _, key := range form.needed {
		if !mentioned[key] {
			f.Errorf(Value{mapping}, "add it: "+form.fields[key].Tag.Get("doc"), "%s needs `%s`", name, key)
		}
	}
}

// structForm is what the tags of a struct type say.
type structForm struct {
	// keys has the `key` tags in order, and needed those whose field has a `need` tag.
	keys, needed []string
	fields       map[string]reflect.StructField
}

// structForms has the *structForm of each reflect.Type, since working one out costs more than decoding a map.
var structForms sync.Map

func formOf(structType reflect.Type) *structForm {
	if known, ok := structForms.Load(structType); ok {
		return known.(*structForm)
	}

	form := &structForm{fields: map[string]reflect.StructField{}}
	for _, field := range reflect.VisibleFields(structType) {
		key := field.Tag.Get("key")
		if _, taken := form.fields[key]; key == "" || taken {
			continue
		}
		form.keys = append(form.keys, key)
		form.fields[key] = field
		if _, needed := field.Tag.Lookup("need"); needed {
			form.needed = append(form.needed, key)
		}
	}
	structForms.Store(structType, form)
	return form
}

// unknownKey records a key that is not among the known ones. It returns the key that its hint suggests, or "".
func (f *File) unknownKey(mapping *yaml.Node, pair Pair, known []string, name string) (meant string) {
	key := pair.Key.Text()
	hint := "inside {…} a comma ends a value; put quotes around a value that holds one"
	// In {a: x, y} the author more likely meant the value "x, y" than a key y with no value.
	splitByComma := mapping.Style&yaml.FlowStyle != 0 && pair.Value.Kind() == Null
	if !splitByComma {
		hint = Suggest(key, known)
		meant = closest(key, known)
	}

	f.Errorf(Value{pair.Key.written}, hint, "there is no key `%s` in %s", key, name)
	f.withUnknownKey[mapping] = true
	return meant
}

// checkScalar reports whether a value is the scalar that is expected, and records a mistake if it is not.
func (f *File) checkScalar(v Value, want expectation) bool {
	n := Node{v.node}
	if !n.IsScalar() {
		const hint = "put quotes around a value that starts with { or [, or holds ': '"
		f.Errorf(v, hint, "%s needs a single value, not a list or a map", want.name)
		return false
	}
	if n.Kind() == Null {
		f.Errorf(v, "give it a value or leave it out", "%s is empty", want.name)
		return false
	}

	hint, fits := fitsTag(v.Text(), want.is)
	if !fits {
		f.Errorf(v, hint, "%s cannot be `%s`", want.name, v.Text())
	}
	return fits
}

// fitsTag reports whether an `is` tag allows a text. The hint is for when it does not.
func fitsTag(text, is string) (hint string, fits bool) {
	kind, rest, _ := strings.Cut(is, " ")
	arguments := strings.Fields(rest)
	switch kind {
	case "bool":
		return "write true or false", strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	case "true":
		return "write true, and put a condition in `when`", strings.EqualFold(text, "true")
	case "enum":
		if slices.Contains(arguments, text) {
			return "", true
		}
		return Suggest(text, arguments), false
	case "int":
		low, high := arguments[0], arguments[1]
		return "write a whole number from " + low + " to " + high, isBetween(text, low, high)
	default:
		return "", true
	}
}

func isBetween(text, low, high string) bool {
	n, err := strconv.Atoi(text)
	least, _ := strconv.Atoi(low)
	most, _ := strconv.Atoi(high)
	return err == nil && least <= n && n <= most
}

func quoted(key string) string { return "`" + key + "`" }
